//! What each role and each login sees of one table, in words.

mod holders;

use std::collections::BTreeMap;

use bokashi_access::{Bound, EffectiveAccess, Login, Model};
use bokashi_mask::Mask;
use bokashi_policy::{Class, Tier, listed, mask_among};

use super::{
    AskedColumns, CLEAR, COPY, ColumnAccess, INHERITED, NULL, OnRequest, RAW, Reader, TableAccess, TagTier, UNKNOWN,
    UP_TO,
};
use holders::Holder;

pub(super) struct Answers<'a> {
    model: &'a Model<'a>,
    logins: Vec<Holder<'a>>,
    /// Those who may ask for roles, as they are once they have them all.
    elevated_roles: Vec<Holder<'a>>,
    elevated_logins: Vec<Holder<'a>>,
    /// `None` without a place.
    standings: Option<&'a EffectiveAccess<'a>>,
}

impl<'a> Answers<'a> {
    pub fn new(model: &'a Model<'a>, logins: &'a [Login], standings: Option<&'a EffectiveAccess<'a>>) -> Answers<'a> {
        let logins = Vec::from_iter(logins.iter().map(|login| Holder {
            name: &login.name,
            sessions: login.sessions.clone(),
            held: standings.map(|it| it.held_by(&login.name)).unwrap_or_default(),
        }));
        let roles = model.roles.iter().map(|role| Holder {
            name: &role.name,
            sessions: vec![role.lineage.iter().copied().collect()],
            held: Default::default(),
        });
        let elevated_roles = roles.filter_map(|it| it.elevated(model)).collect();
        let elevated_logins = logins.iter().filter_map(|it| it.elevated(model)).collect();
        Answers { model, logins, elevated_roles, elevated_logins, standings }
    }

    pub fn names(&self, roles: impl IntoIterator<Item = usize>) -> Vec<String> {
        roles.into_iter().map(|role| self.model.roles[role].name.clone()).collect()
    }

    pub fn tier_name(&self, tier: Option<Tier>) -> Option<String> {
        tier.map(|tier| self.model.policy.tier_name(tier).into())
    }

    /// `None` if none of its columns was asked for.
    pub fn table(&self, relation: usize, asked: &[AskedColumns]) -> Option<TableAccess> {
        let (model, table) = (self.model, &self.model.inventory.catalog.tables[relation]);
        let is_asked = |at: &usize| asked.is_empty() || asked.iter().any(|it| it.has(model, relation, *at));
        let columns = Some(Vec::from_iter((0..table.columns.len()).filter(is_asked))).filter(|it| !it.is_empty())?;
        let roles = Vec::from_iter(
            (0..model.roles.len()).filter_map(|role| Some((role, self.bound(&[role], relation, None)?))),
        );
        let mut access = TableAccess {
            table: table.name.to_string(),
            masked_view: model.view_of(relation).filter(|_| self.standings.is_some()).map(|it| it.to_string()),
            readers: roles
                .iter()
                .map(|&(role, it)| (model.roles[role].name.clone(), self.reader(role, relation, it)))
                .collect(),
            logins: self.holders(&self.logins, relation, &columns),
            on_request: OnRequest {
                roles: self.holders(&self.elevated_roles, relation, &columns),
                logins: self.holders(&self.elevated_logins, relation, &columns),
            },
            columns: Vec::new(),
        };
        for &column in &columns {
            let label = model.policy.label(model.classes[relation][column]).filter(|_| !model.is_masked_copy());
            let sees = |&(role, _): &(usize, Bound)| {
                Some((
                    model.roles[role].name.clone(),
                    self.word(relation, column, self.bound(&[role], relation, Some(column))?),
                ))
            };
            access.columns.push(ColumnAccess {
                column: table.columns[column].to_string(),
                tag: label.filter(|_| !self.is_inherited(relation, column)).map(String::from),
                sees: roles.iter().filter_map(sees).collect(),
            });
        }
        Some(access)
    }

    /// On a column, or else on those whose tag no role `sees`.
    fn bound(&self, roles: &[usize], relation: usize, column: Option<usize>) -> Option<Bound> {
        let model = self.model;
        if self.standings.is_none() {
            return model.bound(roles, relation, column.and_then(|it| model.tag_of(relation, it)));
        }
        let tier =
            column.map_or_else(|| model.tier_on(roles, relation), |it| model.tier_of_column(roles, relation, it));
        let bound = Bound { tier: tier.map(|(tier, _)| tier), is_exact: true };
        roles.iter().any(|&role| model.can_read(role, relation)).then_some(bound)
    }

    fn rows(&self, roles: &[usize], relation: usize) -> Option<Vec<String>> {
        self.model.rows_of(roles, relation).map(|rules| rules.into_keys().map(String::from).collect())
    }

    /// The role that gives these roles their tier on a column, or else on those whose tag no role `sees`.
    fn tier_source(&self, roles: &[usize], relation: usize, column: Option<usize>) -> Option<(Tier, usize)> {
        let model = self.model;
        if self.standings.is_some() {
            return column
                .map_or_else(|| model.tier_on(roles, relation), |it| model.tier_of_column(roles, relation, it));
        }
        let (tier, tag) =
            (self.bound(roles, relation, column)?.tier?, column.and_then(|it| model.tag_of(relation, it)));
        let gives = |&role: &usize| {
            let own = &model.roles[role];
            own.rules.tier_for(tag) == Some(tier) && (own.scope.is_none() || self.may_read(role, relation))
        };
        roles.iter().flat_map(|&role| &model.roles[role].lineage).copied().find(gives).map(|role| (tier, role))
    }

    fn may_read(&self, role: usize, relation: usize) -> bool {
        self.bound(&[role], relation, None).is_some()
    }

    /// The roles from this one to the one whose pattern matches the relation.
    fn reads_through(&self, role: usize, relation: usize) -> Option<Vec<usize>> {
        if self.standings.is_some() {
            return self.model.reads_through(role, relation);
        }
        let parent = |&it: &usize| self.model.roles[it].parents.iter().copied().find(|&it| self.may_read(it, relation));
        self.may_read(role, relation).then(|| std::iter::successors(Some(role), parent).collect())
    }

    /// The relation's tags of which one of the `sessions` sees more than the `usual` tier shows.
    fn tags(&self, sessions: &[&[usize]], relation: usize, usual: Option<Tier>) -> BTreeMap<String, TagTier> {
        let model = self.model;
        let seen = |column| {
            let tag = model.policy.tag(model.tag_of(relation, column)?).name.clone();
            let sources = sessions.iter().filter_map(|roles| self.tier_source(roles, relation, Some(column)));
            let (tier, role) = sources.min().filter(|(it, _)| Some(*it) != usual)?;
            Some((tag, TagTier { tier: model.policy.tier_name(tier).into(), from: model.roles[role].name.clone() }))
        };
        (0..model.classes[relation].len()).filter_map(seen).collect()
    }

    fn reader(&self, role: usize, relation: usize, bound: Bound) -> Reader {
        let model = self.model;
        let source = self.tier_source(&[role], relation, None);
        let privileges = model.rights[role].relations.get(&relation).into_iter().flatten();
        Reader {
            through: self.names(self.reads_through(role, relation).unwrap_or(vec![role])),
            privileges: privileges.map(|it| (*it).into()).collect(),
            tier: self.tier_name(bound.tier),
            tags: self.tags(&[&[role]], relation, bound.tier),
            rows: self.rows(&[role], relation),
            tier_through: self.names(source.and_then(|(_, it)| model.inherits_through(role, it)).unwrap_or_default()),
        }
    }

    fn is_inherited(&self, relation: usize, column: usize) -> bool {
        self.model.passes_masks_on(relation) && !self.model.is_secret(relation, column)
    }

    /// Whether nobody has said if it is personal, and nothing hides it.
    fn is_unreviewed(&self, relation: usize, column: usize) -> bool {
        self.model.classes[relation][column] == Class::Unclassified
            && (self.standings.is_none() || !self.model.is_secret(relation, column))
    }

    fn word(&self, relation: usize, column: usize, Bound { tier, is_exact }: Bound) -> String {
        let model = self.model;
        let names = &model.inventory.catalog.tables[relation].columns;
        let mask = match model.mask(relation, column, tier) {
            mask if self.standings.is_some() => mask_among(mask, names),
            mask => mask,
        };
        let word = match mask {
            _ if model.may_be_raw(relation) => return UNKNOWN.into(),
            _ if model.is_masked_copy() => COPY.into(),
            _ if self.is_inherited(relation, column) => INHERITED.into(),
            _ if self.is_unreviewed(relation, column) => return UNKNOWN.into(),
            Mask::Keep if model.is_secret(relation, column) => RAW.into(),
            Mask::Keep => CLEAR.into(),
            Mask::Nullify => NULL.into(),
            mask => mask.to_string(),
        };
        if is_exact || [CLEAR, COPY].contains(&&*word) { word } else { format!("{UP_TO}{word}") }
    }

    pub fn unknowns(&self, relations: &[usize]) -> Vec<String> {
        let model = self.model;
        let has_unreviewed = |relation: &&usize| {
            let is_read = self.standings.is_none() || model.inventory.catalog.tables[**relation].is_read;
            is_read && (0..model.classes[**relation].len()).any(|column| self.is_unreviewed(**relation, column))
        };
        let path = |relation: &usize| &model.inventory.relations[*relation].path;
        let (unreviewed, unproved) =
            (listed(relations.iter().filter(has_unreviewed).map(path)), listed(model.unproved.iter().map(path)));
        let has_dbt = !matches!(model.policy.dbt, Ok(None));
        let unknowns = [
            (self.standings.is_none() && has_dbt).then(|| {
                "The dbt project's tags and lineage are not here, and may make any other column personal.".into()
            }),
            (!unreviewed.is_empty() && (self.standings.is_some() || !has_dbt)).then(|| {
                format!("Columns of {unreviewed} that have no rule are shown as they are, and may be personal.")
            }),
            (!unproved.is_empty()).then(|| format!("No copy wrote {unproved}, which may hold raw personal data.")),
            (model.is_masked_copy() && self.standings.is_some())
                .then(|| "Rows that were written since the copy have not been looked at.".into()),
        ];
        unknowns.into_iter().flatten().collect()
    }
}
