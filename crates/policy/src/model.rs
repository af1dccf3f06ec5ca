//! A policy that has been read and found valid.

use std::collections::HashMap;

use bokashi_mask::{Dialect, Ident, Mask, Predicate, Type};

use crate::catalog::fold;
use crate::index::RuleIndex;
use crate::{Class, Code, Load, Name, Pattern, Problem, Span, TableName, TablePattern};

/// A setting that is an error only when it is used: one that needs an unset `${VARIABLE}`.
pub type Deferred<T> = Result<T, Problem>;

#[derive(Debug, Clone)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct Policy {
    pub targets: Vec<(String, Deferred<Target>)>,
    /// `raw`, then the policy's own, most revealing first.
    pub tiers: Vec<String>,
    pub tags: Vec<Tag>,
    pub rules: Vec<TableRules>,
    pub references: Vec<crate::Reference>,
    pub unclassified: Unclassified,
    pub roles: Vec<(String, Deferred<Role>)>,
    /// The tables whose row filters let readers' conditions use any index, in place of joins on the key.
    pub range_scans: Vec<Spanned<TablePattern>>,
    /// A schema of tables, and that of their masked views.
    pub masked_schemas: Vec<(Spanned<String>, String)>,
    pub copy: Deferred<CopySettings>,
    pub copies: Vec<(String, Deferred<NamedCopy>)>,
    pub loads: Vec<(String, Deferred<Load>)>,
    pub dbt: Deferred<Option<DbtSettings>>,
    pub key_table: Deferred<Vec<Ident>>,
    pub snowflake: Deferred<SnowflakeSettings>,
    /// The label of `Class::Masked`, for each tier.
    pub(crate) masked_labels: Vec<String>,
    pub(crate) index: RuleIndex,
    /// By their folded names.
    pub(crate) tags_by_name: HashMap<String, Vec<TagId>>,
}

#[derive(Debug, Clone, Default)]
pub struct DbtSettings {
    pub project: String,
    /// The key of a column's `meta` that names its tag, if it is not `masking_policy`.
    pub meta_key: Option<String>,
    /// The project's own functions that read nothing but their arguments.
    pub functions: Vec<Pattern>,
}

#[derive(Debug, Clone, Default)]
pub struct SnowflakeSettings {
    /// The database and schema of bokashi's own objects.
    pub home: Option<[Ident; 2]>,
    /// That edition has no masking policies.
    pub is_standard: bool,
    /// The schemas that may be governed although their new columns cannot be hidden.
    pub unguarded: Vec<Ident>,
    /// Those of `doctor` whose failure is not to stop `apply`.
    pub waived_probes: Vec<String>,
}

/// A position in `Policy::tiers`. Smaller is more revealing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tier(pub(crate) usize);

impl Tier {
    pub const RAW: Tier = Tier(0);
}

/// A position in `Policy::tags`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TagId(pub(crate) usize);

#[derive(Clone, Default)]
pub struct Target {
    pub url: String,
    pub holds: Option<Tier>,
    pub role_prefix: Option<String>,
    pub manifest: Option<String>,
}

/// Leaves out the URL, which may hold a password.
impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Target").field("holds", &self.holds).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone)]
pub struct Tag {
    pub name: String,
    /// How to read the tag's cells in a file that has only text.
    pub cell_type: Option<Type>,
    /// One for each tier.
    pub(crate) masks: Vec<Spanned<Mask>>,
}

/// One entry of `columns` or `clear`.
#[derive(Debug, Clone)]
pub struct TableRules {
    pub table: Spanned<TablePattern>,
    pub columns: Vec<ColumnRule>,
}

#[derive(Debug, Clone)]
pub struct ColumnRule {
    pub column: Spanned<Pattern>,
    /// `None` is `clear`.
    pub tag: Option<TagId>,
    /// Whether it stands in a list under `clear`, which is often written in bulk.
    pub is_listed: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Unclassified {
    #[default]
    Error,
    Nullify,
    Keep,
}

#[derive(Debug, Clone, Default)]
pub struct Role {
    pub tier: Option<Tier>,
    /// The tags that it sees at a more revealing tier than its own.
    pub sees: Vec<(Spanned<TagId>, Tier)>,
    pub inherits: Vec<Spanned<String>>,
    pub read: Vec<Spanned<TablePattern>>,
    pub write: Vec<Spanned<TablePattern>>,
    /// The `!` patterns of both, which their other patterns know of.
    pub excluded: Vec<Spanned<TablePattern>>,
    pub create: Vec<Spanned<TablePattern>>,
    pub privileges: Vec<(Spanned<TablePattern>, Vec<String>)>,
    /// The most specific first.
    pub rows: Vec<RowRule>,
    pub on_request: Option<OnRequest>,
    pub members: Vec<String>,
    pub granted_to: Vec<String>,
    pub warehouses: Vec<String>,
    /// `None` is every target.
    pub targets: Option<Vec<String>>,
    pub external: bool,
}

/// Who may have a role for a while.
#[derive(Debug, Clone)]
pub struct OnRequest {
    /// Roles of the policy.
    pub from: Vec<String>,
    pub max: Spanned<std::time::Duration>,
    /// Likewise. With none, a request needs no approval.
    pub approvers: Vec<String>,
    pub span: Span,
}

/// One entry of a role's `rows`.
#[derive(Debug, Clone)]
pub struct RowRule {
    pub tables: Spanned<TablePattern>,
    /// `None` is `all`.
    pub condition: Option<Spanned<Predicate>>,
}

#[derive(Debug, Clone, Default)]
pub struct CopySettings {
    pub empty: Vec<Spanned<TablePattern>>,
    /// Tables, and the condition that their rows must meet, or a share such as `5%`.
    pub subset: Vec<(Spanned<TablePattern>, String)>,
    /// The fewest rows that may share their quasi-identifiers.
    pub min_group: Option<u32>,
    /// Tables, and the columns that could together single someone out. Other tables' are proposed.
    pub quasi_identifiers: Vec<(Spanned<TablePattern>, Vec<Spanned<Pattern>>)>,
}

#[derive(Debug, Clone, Default)]
pub struct NamedCopy {
    /// A place. For Snowflake's procedures, it may be just a database and perhaps a schema.
    pub from: String,
    pub to: String,
    pub only: Vec<TablePattern>,
    /// They hold beside the policy's.
    pub settings: CopySettings,
    pub has_own_key: bool,
    /// Files of SQL, by their paths from the policy.
    pub after: Vec<String>,
    pub tier: Option<Tier>,
    pub operators: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mention {
    None,
    Wildcard,
    Exact,
}

impl Policy {
    pub fn tier(&self, name: &str) -> Result<Tier, Problem> {
        find("tier", name, self.tiers.iter().map(String::as_str)).map(Tier)
    }

    pub fn load(&self, name: &str) -> Result<&Load, Problem> {
        let index = find("load", name, self.loads.iter().map(|(name, _)| name.as_str()))?;
        self.loads[index].1.as_ref().map_err(Problem::clone)
    }

    pub fn named_copy(&self, name: &str) -> Result<&NamedCopy, Problem> {
        let index = find("copy", name, self.copies.iter().map(|(name, _)| name.as_str()))?;
        self.copies[index].1.as_ref().map_err(Problem::clone)
    }

    /// Those of `copy`, with a named copy's own.
    pub fn copy_settings(&self, named: Option<&NamedCopy>) -> Deferred<CopySettings> {
        let mut settings = self.copy.clone()?;
        if let Some(NamedCopy { settings: own, .. }) = named {
            settings.empty.extend_from_slice(&own.empty);
            settings.subset.extend_from_slice(&own.subset);
            settings.min_group = settings.min_group.max(own.min_group);
            settings.quasi_identifiers.extend_from_slice(&own.quasi_identifiers);
        }
        Ok(settings)
    }

    pub fn key_table_in(&self, dialect: Dialect) -> Deferred<Vec<Ident>> {
        let home = if dialect == Dialect::Snowflake { self.snowflake.clone()?.home } else { None };
        home.map_or_else(
            || self.key_table.clone(),
            |[database, schema]| {
                Ok(vec![database, Ident::exact(&format!("{}_PRIVATE", schema.in_snowflake())), Ident::typed("key")])
            },
        )
    }

    pub fn tier_name(&self, tier: Tier) -> &str {
        &self.tiers[tier.0]
    }

    /// The tiers below `raw`, most revealing first.
    pub fn masked_tiers(&self) -> impl Iterator<Item = Tier> + use<> {
        (1..self.tiers.len()).map(Tier)
    }

    /// The names of the tiers that show more than this one.
    pub fn tiers_above(&self, tier: Tier) -> &[String] {
        &self.tiers[..tier.0]
    }

    pub fn last_tier(&self) -> Tier {
        Tier(self.tiers.len() - 1)
    }

    pub fn tag_named(&self, name: &str) -> Result<&Tag, Problem> {
        find("tag", name, self.tags.iter().map(|tag| tag.name.as_str())).map(|index| &self.tags[index])
    }

    /// As other tools name a tag: exactly, or else in any letter case.
    pub fn tag_like(&self, name: &str) -> Option<TagId> {
        let alike = self.tags_by_name.get(&fold(name))?;
        alike.iter().find(|id| self.tag(**id).name == name).or(alike.first()).copied()
    }

    /// Each class whose values some tier is not to see, but for `Class::Unclassified`.
    pub fn personal_classes(&self) -> impl Iterator<Item = Class> + use<> {
        let tagged = (0..self.tags.len()).map(|index| Class::Tagged(TagId(index)));
        tagged.chain(self.masked_tiers().map(Class::Masked)).chain([Class::Derived])
    }

    pub fn tag(&self, id: TagId) -> &Tag {
        &self.tags[id.0]
    }

    /// How plainly the rules name a column, which helps to tell a header from the rows above it.
    pub fn mention(&self, table: &TableName, column: &Name) -> Mention {
        let (matching, respelt) = self.rules_for(&self.entries_for(table), column);
        let rules = matching.iter().chain(respelt.iter().filter(|_| table.is_file()));
        let patterns = rules.map(|it| &it.rule.column.value).filter(|it| !it.is_catch_all());
        patterns.map(|it| if it.is_exact() { Mention::Exact } else { Mention::Wildcard }).max().unwrap_or(Mention::None)
    }

    /// Whether a `scrub` may have to learn the values of this table, even if it is not copied.
    pub fn may_teach_scrub(&self, table: &TableName) -> bool {
        let mut tagging = self.rules.iter().filter(|rules| rules.columns.iter().any(|it| it.tag.is_some()));
        self.tags.iter().flat_map(|tag| &tag.masks).any(|it| it.value.scrubs())
            && tagging.any(|rules| rules.table.value.matches(table))
    }

    /// Whether some reader is not to see such a column as it is.
    pub fn is_secret(&self, class: Class) -> bool {
        class.is_personal() || (class == Class::Unclassified && self.unclassified != Unclassified::Keep)
    }

    /// What a reader of the tier gets of a column.
    pub fn mask_for(&self, class: Class, tier: Tier) -> &Mask {
        match class {
            Class::Tagged(id) => &self.tag(id).mask(tier).value,
            Class::Unclassified if self.unclassified != Unclassified::Keep && tier != Tier::RAW => &Mask::Nullify,
            Class::Derived if tier != Tier::RAW => &Mask::Nullify,
            Class::Masked(held) if tier > held => &Mask::Nullify,
            Class::Unclassified | Class::Derived | Class::Masked(_) | Class::Clear => &Mask::Keep,
        }
    }

    /// The tag's name, `clear`, `derived` or `masked:TIER`; `None` if nothing covers the column.
    pub fn label(&self, class: Class) -> Option<&str> {
        match class {
            Class::Tagged(id) => Some(&self.tag(id).name),
            Class::Clear => Some("clear"),
            Class::Derived => Some("derived"),
            Class::Masked(tier) => Some(&self.masked_labels[tier.0]),
            Class::Unclassified => None,
        }
    }
}

impl Role {
    /// Its own, on a column with this tag or with none.
    pub fn tier_for(&self, tag: Option<TagId>) -> Option<Tier> {
        self.sees.iter().find(|(it, _)| Some(it.value) == tag).map(|(_, tier)| *tier).or(self.tier)
    }
}

impl RowRule {
    /// No condition can be written so.
    pub const ALL: &str = "all";

    pub fn text(&self) -> &str {
        self.condition.as_ref().map_or(RowRule::ALL, |it| &it.value.text)
    }
}

impl Tag {
    pub fn mask(&self, tier: Tier) -> &Spanned<Mask> {
        &self.masks[tier.0]
    }
}

/// The position of `name`, or a problem that suggests another.
pub(crate) fn find<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<usize, Problem> {
    let unknown = || {
        Code::UnknownName
            .error(format!("unknown {kind} `{name}`"))
            .help("the policy defines none")
            .suggest(name, known.clone())
    };
    known.clone().position(|candidate| candidate == name).ok_or_else(unknown)
}
