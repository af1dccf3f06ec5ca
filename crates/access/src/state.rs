//! Roles, grants and masks as plain data: those that are wanted, and those that a place has.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    Carrier, Elevation, HookConfig, MaskPolicies, Masking, Path, Routine, RowPolicies, Store, Strength, TimedGrant,
};

/// The grantee that stands for everyone. No role can have this name.
pub const PUBLIC: &str = "public";
pub const SELECT: &str = "SELECT";
pub const USAGE: &str = "USAGE";
pub const WRITES: [&str; 3] = ["INSERT", "UPDATE", "DELETE"];

#[derive(Debug, Default)]
pub struct State {
    /// Those that bokashi creates for this database.
    pub roles: BTreeSet<String>,
    /// Those among them that carry a tier. A place shows only the ones that are for a pattern.
    pub carriers: BTreeMap<String, Carrier>,
    pub record: Record,
    pub memberships: BTreeMap<Membership, GrantOptions>,
    pub grants: BTreeMap<Object, Acl>,
    /// Those that hold masked views.
    pub schemas: BTreeSet<String>,
    /// By the masked view's path.
    pub masks: BTreeMap<Path, Masking>,
    /// For masks in place, which many tables share: the ids of the scopes that each table and schema is in.
    pub scopes: BTreeMap<Object, String>,
    /// The definitions of the functions through which masked views run `sql` masks.
    pub mask_functions: BTreeMap<Path, MaskFunction>,
    /// `None` where the engine has none, or where they cannot be worked out and so stay as they are.
    pub mask_policies: Option<MaskPolicies>,
    /// Likewise.
    pub row_policies: Option<RowPolicies>,
    /// Where the engine reads its access rules from a file.
    pub configuration: Option<crate::Configuration>,
    pub routines: BTreeMap<Path, Routine>,
    pub elevation: Option<Elevation>,
    /// The wanted ones.
    pub stores: BTreeMap<Path, Store>,
    pub has_key: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct MaskFunction {
    pub body: String,
    pub has_owner_s_rights: bool,
}

/// What the last `apply` governed, so that the next can revoke what has left the policy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub target: Option<String>,
    pub externals: BTreeSet<String>,
    pub schemas: BTreeSet<String>,
    /// Those among them that only a rule names.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unclaimed: BTreeSet<String>,
    pub tiers: Vec<String>,
    /// Whether the masks honour carriers for patterns. In earlier releases each tier held on every table.
    pub has_scopes: bool,
    /// By relation and column, the label of each that is masked.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, BTreeMap<String, String>>,
    /// By label and tier.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub masks: BTreeMap<String, BTreeMap<String, Strength>>,
    /// By the engine's own number, the relations that have secrets or filters.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub protected: BTreeMap<u32, ProtectedRelation>,
    #[serde(alias = "dbt_2", skip_serializing_if = "Option::is_none")]
    pub dbt: Option<HookConfig>,
}

/// What must not be lost in passing when a relation or a column gets another name, or a partition is detached.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProtectedRelation {
    /// By the engine's own number, the label of each column that is masked.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<i16, String>,
    /// The roles that read only some of its rows.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub filtered_for: BTreeSet<String>,
    /// If there are such: its name, and those of the tables that it is a part of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// Whether it can wait for the next change to be recorded, as a new day's partition can.
    #[serde(skip)]
    pub can_wait: bool,
}

impl Record {
    /// Whether it can stay as long as nothing else changes.
    pub(crate) fn is_good_for(&self, wanted: &Record) -> bool {
        let has_hook_config = match (&self.dbt, &wanted.dbt) {
            (Some(old), Some(new)) => old.is_good_for(new),
            (old, new) => old == new,
        };
        let remembers = wanted.labels.iter().all(|(relation, labels)| self.labels.get(relation) == Some(labels))
            && wanted.masks.iter().all(|(label, masks)| self.masks.get(label) == Some(masks))
            && wanted.protected.iter().all(|(id, it)| it.can_wait || self.protected.get(id) == Some(it));
        let rest = |it: &Record| Record { dbt: None, ..it.without_masks() };
        has_hook_config && remembers && rest(self) == rest(wanted)
    }

    pub(crate) fn without_masks(&self) -> Record {
        Record { labels: BTreeMap::new(), masks: BTreeMap::new(), protected: BTreeMap::new(), ..self.clone() }
    }

    /// Whoever holds two tiers gets the earlier one, so a new order can show more.
    pub(crate) fn reorders(&self, old: &Record) -> bool {
        let shared = |one: &Record, other: &Record| {
            Vec::from_iter(one.tiers.iter().filter(|it| other.tiers.contains(it)).cloned())
        };
        shared(self, old) != shared(old, self)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Membership {
    pub role: String,
    pub member: String,
}

/// How a right was given.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GrantOptions {
    /// Those in whose name it must be revoked.
    pub grantors: BTreeSet<String>,
    /// Not as bokashi gives it: its holder may pass it on, say.
    pub is_irregular: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Object {
    Database(String),
    Schema(String),
    Relation(Path),
    Sequence(Path),
    /// The tables that `creator` will make, in one schema or in any.
    FutureTables {
        schema: Option<String>,
        creator: String,
    },
    /// Whoever's `tables` or `views` that are yet to come, in one schema or in any.
    Future {
        schema: Option<String>,
        kind: String,
    },
    Warehouse(String),
    /// One that bokashi created.
    Procedure(Path),
    /// Where a load's operators put its files.
    Stage(Path),
    /// The loads' history, where it is in no schema of theirs.
    History(Path),
    /// A `masking policy` or a `tag` that bokashi created.
    Protection {
        kind: String,
        name: String,
    },
}

/// By grantee and privilege. An owner's own rights are left out.
pub type Acl = BTreeMap<(String, String), (GrantScope, GrantOptions)>;

/// How much of an object a privilege covers.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GrantScope {
    pub is_whole: bool,
    pub columns: BTreeSet<String>,
}

/// A place as it is, with everyone's grants and memberships.
#[derive(Debug, Default)]
pub struct Observed {
    pub state: State,
    /// The role that is connected.
    pub operator: String,
    pub principals: BTreeMap<String, Principal>,
    /// The memberships that give a role's rights only once it is set.
    pub uninherited: BTreeSet<Membership>,
    pub owners: BTreeMap<Object, String>,
    pub key: Path,
    /// One of bokashi's own, on which nobody is to have a grant.
    pub private_schema: Option<String>,
    pub routines: Vec<DefinerRoutine>,
    /// The schemas for masked views in which people have put objects of their own.
    pub shared_schemas: BTreeSet<String>,
    /// The views that open nothing: they read with their reader's own rights, or their owner may read none of their tables.
    pub powerless_views: BTreeSet<Path>,
    /// The columns that have a mask in place, whoever's, and whether it is bokashi's for this database.
    pub covered: BTreeMap<Path, BTreeMap<String, bool>>,
    pub stores: BTreeSet<Path>,
    /// How many loads operators have rolled back after their answer, if that has closed the loads.
    pub rolled_back_loads: Option<u64>,
    /// By login.
    pub search_paths: BTreeMap<String, crate::SearchPath>,
    /// Those who are elevated now.
    pub elevated: Vec<crate::Privileged>,
    /// They are not among the memberships.
    pub timed_grants: Vec<TimedGrant>,
    /// The sessions that were open when their login lost a role, and still are.
    pub lingering: Vec<StaleSession>,
    /// The ways round the masks that only the engine can tell.
    pub findings: Vec<crate::Finding>,
}

/// A session that keeps a role which it had set before that was taken from its login. The server does not say whether it had.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StaleSession {
    pub pid: i32,
    pub login: String,
    pub application: String,
    pub roles: BTreeSet<String>,
}

/// A role or user of the server.
#[derive(Debug, Default, Deserialize)]
pub struct Principal {
    pub name: String,
    /// The database for which bokashi created it.
    pub home: Option<String>,
    pub can_log_in: bool,
    /// Whether it has the rights of a role that it is given only once it sets that.
    pub is_noinherit: bool,
    pub is_superuser: bool,
    pub is_built_in: bool,
    /// Whether it is built in, and its members can read any table.
    pub reads_everything: bool,
    /// Another way in which it is above the masks, in words.
    pub power: Option<String>,
    /// Whether it owns something or has rights that bokashi cannot see, so that it cannot be dropped.
    pub is_in_use: bool,
    /// Whether the operator has its rights.
    pub is_within_reach: bool,
}

/// A function, or anything else that runs with its owner's rights.
#[derive(Debug, Deserialize)]
pub struct DefinerRoutine {
    pub path: Path,
    pub owner: String,
    pub runners: Vec<String>,
    /// Such as `procedure`.
    pub kind: Option<String>,
}

impl State {
    /// The schemas in which a mask in place hides each table that is yet to come.
    pub fn guarded(&self) -> impl Iterator<Item = &String> {
        self.mask_policies.iter().flat_map(|it| &it.guarded)
    }

    /// Whether the member is the role, or holds it by any way.
    pub fn holds(&self, member: &str, role: &str) -> bool {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![role]);
        while let Some(role) = pending.pop() {
            let from = Membership { role: role.into(), member: String::new() };
            let members = self.memberships.range(from..).map(|(it, _)| it).take_while(|it| it.role == role);
            pending.extend(members.map(|it| it.member.as_str()).filter(|member| seen.insert(*member)));
        }
        member == role || seen.contains(member)
    }
}

impl GrantScope {
    pub const WHOLE: GrantScope = GrantScope { is_whole: true, columns: BTreeSet::new() };

    pub fn covers(&self, other: &GrantScope) -> bool {
        self.is_whole || (!other.is_whole && self.columns.is_superset(&other.columns))
    }

    pub fn is_empty(&self) -> bool {
        !self.is_whole && self.columns.is_empty()
    }
}

impl Object {
    pub fn schema(&self) -> Option<&String> {
        match self {
            Object::Database(_) | Object::Warehouse(_) | Object::Procedure(_) | Object::Protection { .. } => None,
            Object::Stage(_) | Object::History(_) => None,
            Object::Schema(schema) => Some(schema),
            Object::Relation(path) | Object::Sequence(path) => Some(&path.schema),
            Object::FutureTables { schema, .. } | Object::Future { schema, .. } => schema.as_ref(),
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Object::Database(name) => write!(f, "database {name}"),
            Object::Schema(name) => write!(f, "schema {name}"),
            Object::Relation(path) | Object::History(path) => path.fmt(f),
            Object::Stage(path) => write!(f, "stage {path}"),
            Object::Warehouse(name) => write!(f, "warehouse {name}"),
            Object::Procedure(path) => write!(f, "procedure {path}"),
            Object::Protection { kind, name } => write!(f, "{kind} {name}"),
            Object::Future { schema, kind } => {
                write!(f, "future {kind} in {}", schema.as_deref().unwrap_or("the database"))
            }
            Object::Sequence(path) => write!(f, "sequence {path}"),
            Object::FutureTables { schema: Some(schema), creator } => write!(f, "{creator}'s new tables in {schema}"),
            Object::FutureTables { schema: None, creator } => write!(f, "{creator}'s new tables"),
        }
    }
}

/// A grantee as people write it.
pub fn shown(grantee: &str) -> &str {
    if grantee == PUBLIC { "PUBLIC" } else { grantee }
}
