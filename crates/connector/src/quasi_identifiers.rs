//! The columns of a table of people that could together single someone out.

use bokashi_mask::Mask;
use bokashi_policy::{Code, CopySettings, Name, Problem, Tier, mask_among};
use bokashi_scan::{Kind, Trait, kind_named};

use crate::Survey;

pub struct QuasiIdentifiers {
    pub columns: Vec<usize>,
    /// Whether the policy names them. Otherwise they are proposed.
    pub are_named: bool,
}

/// Whether its results are facts that an outsider could match with what they know.
fn tells_the_truth(mask: &Mask) -> bool {
    let tells = |it: &Mask| {
        matches!(it, Mask::Keep | Mask::Truncate(_) | Mask::Bucket(_) | Mask::Partial { .. } | Mask::Sql { .. })
    };
    mask.branches().iter().any(tells)
}

impl Survey<'_> {
    /// What the name of a column or of its tag says.
    pub fn trait_of(&self, table: usize, column: usize) -> Option<Trait> {
        self.names_of(table, column).find_map(Trait::named)
    }

    fn names_of(&self, table: usize, column: usize) -> impl Iterator<Item = &str> {
        let tag = self.classification.classes[table][column].tag().map(|it| self.policy.tag(it).name.as_str());
        [self.catalog.tables[table].columns[column].as_str()].into_iter().chain(tag)
    }

    /// Those that are left in a copy at this tier.
    pub fn quasi_identifiers(
        &self,
        table: usize,
        tier: Tier,
        settings: &CopySettings,
    ) -> Result<QuasiIdentifiers, Problem> {
        let (described, classes) = (&self.catalog.tables[table], &self.classification.classes[table]);
        let mask = |at: usize| mask_among(self.policy.mask_for(classes[at], tier), &described.columns);
        let all = 0..described.columns.len();
        let entries =
            Vec::from_iter(settings.quasi_identifiers.iter().filter(|(it, _)| it.value.matches(&described.name)));
        let mut named = Vec::new();
        for (tables, pattern) in entries.iter().flat_map(|(tables, columns)| columns.iter().map(move |it| (tables, it)))
        {
            let fits = |name: &Name| {
                pattern.value.matches(name) || (described.name.is_file() && pattern.value.matches_unspaced(name))
            };
            let before = named.len();
            named.extend(all.clone().filter(|&at| fits(&described.columns[at])));
            if named.len() == before && tables.value.is_exact() {
                let problem = Code::UnmatchedName
                    .error(format!("`{}` of `quasi_identifiers` is no column of `{}`", pattern.value, described.name));
                return Err(problem
                    .at(&pattern.span)
                    .suggest(&pattern.value.to_string(), described.columns.iter().map(Name::as_str)));
            }
        }
        if !named.is_empty() || entries.iter().any(|(it, _)| it.value.is_exact()) {
            let columns = all.filter(|at| named.contains(at) && *mask(*at) != Mask::Nullify).collect();
            return Ok(QuasiIdentifiers { columns, are_named: true });
        }
        let traits = Vec::from_iter(all.clone().map(|at| self.trait_of(table, at)));
        let is_left =
            |at: &usize| traits[*at].is_some() && tells_the_truth(mask(*at)) && !described.computed.contains(at);
        let mut columns = Vec::from_iter(all.clone().filter(is_left));
        let is_of_people = || {
            let is_a_persons =
                |kind| [Kind::Name, Kind::Email, Kind::Phone, Kind::IdNumber, Kind::Username].contains(&kind);
            let mut tagged =
                all.clone().filter(|&at| classes[at].is_personal()).flat_map(|at| self.names_of(table, at));
            traits.contains(&Some(Trait::Personal)) || tagged.any(|it| kind_named(it).is_some_and(is_a_persons))
        };
        if !columns.is_empty() && !is_of_people() {
            columns.clear();
        }
        Ok(QuasiIdentifiers { columns, are_named: false })
    }
}
