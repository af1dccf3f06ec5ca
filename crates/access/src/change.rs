//! One step from what is to what is wanted.

use std::collections::BTreeSet;
use std::fmt;

use crate::mask_policies::adopted;
use crate::{
    Carrier, ColumnChange, ColumnMove, Descriptions, FormerGrant, GrantOptions, GrantScope, MaskFunction, Membership,
    Model, Object, Path, PolicyChange, Record, Routine, RowFilter, Store, StoreKind, shown,
};
use bokashi_policy::listed;

/// In a plan, whatever narrows access comes before whatever widens it, and masks before the grants on them.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    RemoveMember {
        membership: Membership,
        terms: GrantOptions,
    },
    Revoke {
        object: Object,
        privileges: Vec<String>,
        reach: GrantScope,
        grantees: Vec<String>,
        terms: GrantOptions,
    },
    /// `exposed` are the masked columns that will be read as they are.
    DropMasks {
        view: Path,
        exposed: Vec<String>,
    },
    DropSchema(String),
    CreateRole(String),
    /// A role that carries a tier on one table pattern.
    CreateCarrier(String, Carrier),
    /// If it `is_incidental`, it only notes the masks that other changes set. It forgets the filters that are `lifted`.
    Record {
        role: String,
        record: Box<Record>,
        reorders_tiers: bool,
        lifted: Vec<Path>,
        is_incidental: bool,
    },
    CreateKey(Path),
    CreateSchema(String),
    /// Notes whose masked views a schema holds, where its name does not say.
    MarkSchema {
        views: String,
        tables: String,
    },
    Describe {
        view: Path,
        descriptions: Descriptions,
    },
    /// In this database. `None` leaves the login what it has elsewhere.
    SetSearchPath {
        login: String,
        schemas: Option<Vec<String>>,
    },
    /// One in which dbt is yet to build, so that grants on it can come first.
    CreateModelSchema(String),
    /// If `is_recreated`, the view loses its grants, and the plan gives them again.
    SetMasks {
        view: Path,
        reason: MaskReason,
        is_recreated: bool,
        columns: Vec<ColumnChange>,
        rows: RowChange,
    },
    /// The ids of the scopes that each of these tables and schemas is in.
    SetScopes(Vec<(Object, String)>),
    SetMaskFunction(Path, MaskFunction),
    DropMaskFunction(Path),
    SetElevation {
        definition: Vec<String>,
        is_new: bool,
    },
    DropElevation,
    /// `is_new` is false where it gives back part of what a `Revoke` or a new view took.
    Grant {
        object: Object,
        privileges: Vec<String>,
        reach: GrantScope,
        grantees: Vec<String>,
        is_new: bool,
    },
    GiveBack(FormerGrant),
    SetOwner {
        relation: Path,
        owner: String,
    },
    AddMember {
        membership: Membership,
        is_new: bool,
    },
    DropRole(String),
    /// With those of its own policies that are missing or outdated.
    SetGuard {
        name: String,
        is_new: bool,
        policies: Vec<PolicyChange>,
    },
    /// For columns that leave a policy whose body changes, so that they never have its new one.
    HideColumns {
        table: Path,
        columns: Vec<String>,
    },
    SetMaskPolicy(PolicyChange),
    /// If it `is_new`, no column of the table has a class yet.
    SetColumnMasks {
        table: Path,
        is_new: bool,
        moves: Vec<ColumnMove>,
        columns: Vec<ColumnChange>,
    },
    GuardSchema(String),
    UnguardSchema {
        schema: String,
        columns: Vec<ColumnChange>,
    },
    DropMaskPolicy(String),
    SetRowPolicy(PolicyChange),
    /// `old` is the policy that the table has.
    SetRowFilter {
        table: Path,
        old: Option<String>,
        new: Option<RowFilter>,
        rows: RowChange,
    },
    DropRowPolicy(String),
    CreateStore(Path, Store),
    SetRoutine {
        path: Path,
        routine: Box<Routine>,
        is_new: bool,
        has_wider_scope: bool,
        columns: Vec<ColumnChange>,
    },
    DropRoutine {
        path: Path,
        title: String,
    },
    /// Forgets so many loads that were rolled back.
    ReopenLoads(u64),
    /// `opened` is what it no longer closes, and what it newly leaves above the masks.
    SetConfiguration {
        reason: MaskReason,
        opened: Vec<String>,
    },
    DropConfiguration {
        opened: Vec<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MaskReason {
    Missing,
    Altered,
    Outdated,
}

/// What becomes of a relation's row filters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowChange {
    Kept,
    /// Whoever gains rows by it does so through a new membership.
    Changed,
    /// A role that read some rows will read all.
    Lifted,
}

impl Change {
    /// A name for programs.
    pub fn action(&self) -> &'static str {
        match self {
            Change::RemoveMember { .. } => "remove_member",
            Change::Revoke { .. } => "revoke",
            Change::DropMasks { .. } => "drop_masks",
            Change::DropSchema(_) => "drop_schema",
            Change::CreateRole(_) | Change::CreateCarrier(..) => "create_role",
            Change::Record { .. } => "record",
            Change::CreateKey(_) => "create_key",
            Change::CreateSchema(_) | Change::CreateModelSchema(_) => "create_schema",
            Change::SetMasks { .. } | Change::SetColumnMasks { .. } => "set_masks",
            Change::SetScopes(_) => "set_scopes",
            Change::SetMaskFunction(..) => "set_mask_function",
            Change::DropMaskFunction(_) => "drop_mask_function",
            Change::SetElevation { .. } => "set_elevation",
            Change::DropElevation => "drop_elevation",
            Change::MarkSchema { .. } => "record",
            Change::Describe { .. } => "describe",
            Change::SetSearchPath { .. } => "set_search_path",
            Change::Grant { .. } | Change::GiveBack(_) => "grant",
            Change::SetOwner { .. } => "set_owner",
            Change::AddMember { .. } => "add_member",
            Change::DropRole(_) => "drop_role",
            Change::SetGuard { .. } => "set_guard",
            Change::HideColumns { .. } => "hide",
            Change::SetMaskPolicy(_) | Change::SetRowPolicy(_) => "set_policy",
            Change::SetRowFilter { .. } => "set_rows",
            Change::GuardSchema(_) => "guard_schema",
            Change::UnguardSchema { .. } => "unguard_schema",
            Change::DropMaskPolicy(_) | Change::DropRowPolicy(_) => "drop_policy",
            Change::CreateStore(_, Store { kind: StoreKind::Stage, .. }) => "create_stage",
            Change::CreateStore(_, Store { kind: StoreKind::History, .. }) => "create_history",
            Change::SetRoutine { .. } | Change::ReopenLoads(_) => "set_procedure",
            Change::DropRoutine { .. } => "drop_procedure",
            Change::SetConfiguration { .. } => "set_rules",
            Change::DropConfiguration { .. } => "drop_rules",
        }
    }

    /// Whether a plan lists it.
    pub fn is_shown(&self) -> bool {
        !matches!(self, Change::Record { is_incidental: true, .. })
    }

    /// Whether it has no bearing on who can see what.
    pub fn is_cosmetic(&self) -> bool {
        matches!(self, Change::Describe { .. } | Change::SetSearchPath { .. })
    }

    /// Whether it weakens or removes a mask that exists.
    pub fn weakens(&self) -> bool {
        !self.weakened().is_empty()
    }

    /// The columns whose masks it weakens or removes.
    pub fn weakened(&self) -> BTreeSet<String> {
        let weaker = |relation: &dyn fmt::Display, columns: &[ColumnChange]| -> BTreeSet<String> {
            columns.iter().filter(|it| it.is_weaker).map(|it| format!("{relation}.{}", it.column)).collect()
        };
        match self {
            Change::DropMasks { view, exposed } => exposed.iter().map(|column| format!("{view}.{column}")).collect(),
            Change::SetMasks { view, columns, rows: RowChange::Lifted, .. } => {
                weaker(view, columns).into_iter().chain([format!("{view} (its row filter)")]).collect()
            }
            Change::SetRowFilter { table, rows: RowChange::Lifted, .. } => [format!("{table} (its row filter)")].into(),
            Change::SetMasks { view: relation, columns, .. }
            | Change::SetColumnMasks { table: relation, columns, .. } => weaker(relation, columns),
            Change::UnguardSchema { schema, columns } => weaker(schema, columns),
            Change::SetRoutine { path, columns, .. } => weaker(&path.name, columns),
            Change::Record { reorders_tiers: true, .. } => ["*".into()].into(),
            Change::Record { lifted, .. } => lifted.iter().map(|it| format!("{it} (its row filter)")).collect(),
            Change::SetConfiguration { opened, .. } | Change::DropConfiguration { opened } => {
                opened.iter().cloned().collect()
            }
            _ => BTreeSet::new(),
        }
    }

    pub fn widens(&self) -> bool {
        match self {
            Change::Grant { is_new, .. } | Change::AddMember { is_new, .. } => *is_new,
            Change::SetMasks { rows: RowChange::Lifted, .. } | Change::SetRowFilter { rows: RowChange::Lifted, .. } => {
                true
            }
            Change::SetMasks { reason, columns, .. } if *reason != MaskReason::Missing => {
                columns.iter().any(ColumnChange::widens)
            }
            Change::SetColumnMasks { moves, columns, .. } => {
                adopted(moves).next().is_some() || columns.iter().any(ColumnChange::widens)
            }
            Change::SetRoutine { has_wider_scope, columns, .. } => {
                *has_wider_scope || columns.iter().any(ColumnChange::widens)
            }
            Change::UnguardSchema { .. } | Change::GiveBack(_) => true,
            _ => self.weakens(),
        }
    }

    pub fn columns(&self) -> &[ColumnChange] {
        match self {
            Change::SetMasks { columns, .. }
            | Change::SetColumnMasks { columns, .. }
            | Change::UnguardSchema { columns, .. }
            | Change::SetRoutine { columns, .. } => columns,
            _ => &[],
        }
    }

    pub fn sign(&self) -> char {
        match self {
            Change::RemoveMember { .. } | Change::Revoke { .. } => '-',
            Change::DropMasks { .. } | Change::DropSchema(_) | Change::DropRole(_) | Change::DropMaskFunction(_) => '-',
            Change::Record { .. } | Change::SetOwner { .. } | Change::SetScopes(_) => '~',
            Change::SetMasks { reason, .. } if *reason != MaskReason::Missing => '~',
            Change::UnguardSchema { .. } | Change::DropMaskPolicy(_) | Change::DropRoutine { .. } => '-',
            Change::MarkSchema { .. } | Change::Describe { .. } | Change::SetSearchPath { .. } => '~',
            Change::DropElevation | Change::DropRowPolicy(_) => '-',
            Change::SetRowFilter { .. } | Change::SetRowPolicy(PolicyChange { is_new: false, .. }) => '~',
            Change::HideColumns { .. } | Change::ReopenLoads(_) | Change::SetElevation { is_new: false, .. } => '~',
            Change::SetGuard { is_new: false, .. }
            | Change::SetMaskPolicy(PolicyChange { is_new: false, .. })
            | Change::SetColumnMasks { is_new: false, .. }
            | Change::SetRoutine { is_new: false, .. } => '~',
            Change::SetConfiguration { reason, .. } if *reason != MaskReason::Missing => '~',
            Change::DropConfiguration { .. } => '-',
            _ => '+',
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rights = |privileges: &[String], reach: &GrantScope| match reach.is_whole {
            true => privileges.join(", "),
            false => format!("{} ({})", privileges.join(", "), joined(&reach.columns)),
        };
        let names = |grantees: &[String]| joined(grantees.iter().map(|it| shown(it)));
        let verb = |is_new: &bool| if *is_new { "create" } else { "update" };
        match self {
            Change::RemoveMember { membership: Membership { role, member }, .. } => {
                write!(f, "take {role} from {member}")
            }
            Change::AddMember { membership: Membership { role, member }, .. } => write!(f, "give {role} to {member}"),
            Change::Revoke { object, privileges, reach, grantees, .. } => {
                write!(f, "revoke {} on {object} from {}", rights(privileges, reach), names(grantees))
            }
            Change::Grant { object, privileges, reach, grantees, .. } => {
                write!(f, "grant {} on {object} to {}", rights(privileges, reach), names(grantees))
            }
            Change::GiveBack(FormerGrant { object, grantee, privilege, reach, .. }) => {
                write!(
                    f,
                    "give {} on {object} back to {}",
                    rights(std::slice::from_ref(privilege), reach),
                    shown(grantee)
                )
            }
            Change::DropMasks { view, exposed } if exposed.is_empty() => write!(f, "drop the masked view {view}"),
            Change::DropMasks { view, exposed } => {
                write!(f, "drop the masked view {view}, and show {} unmasked", joined(exposed))
            }
            Change::SetMasks { view, rows: RowChange::Lifted, .. } => {
                write!(f, "update the masked view {view}, and show all its rows")
            }
            Change::SetMasks { view, reason: MaskReason::Outdated, rows: RowChange::Changed, .. } => {
                write!(f, "update the masked view {view}, and its row filters")
            }
            Change::SetMasks { view, reason, .. } => match reason {
                MaskReason::Missing => {
                    write!(f, "create the masked view {view}")
                }
                MaskReason::Altered => {
                    write!(f, "restore the masked view {view}, which was altered or reads another table")
                }
                MaskReason::Outdated => write!(f, "update the masked view {view}"),
            },
            Change::SetOwner { relation, owner } => write!(f, "make {owner} the owner of {relation}"),
            Change::CreateSchema(name) => write!(f, "create the schema {name}"),
            Change::CreateModelSchema(name) => write!(f, "create the schema {name}, in which dbt will build"),
            Change::DropSchema(name) => write!(f, "drop the empty schema {name}"),
            Change::CreateRole(name) | Change::CreateCarrier(name, _) => write!(f, "create the role {name}"),
            Change::SetScopes(objects) => {
                write!(f, "note whose tiers hold on {}", listed(objects.iter().map(|(object, _)| object)))
            }
            Change::SetMaskFunction(path, _) if Model::is_row_function(path) => {
                write!(f, "create the function {path}, which asks a table's row security")
            }
            Change::SetMaskFunction(path, _) => write!(f, "create the function {path}, which runs a `sql` mask"),
            Change::DropMaskFunction(path) => write!(f, "drop the function {path}"),
            Change::SetElevation { is_new, .. } => {
                write!(f, "{} the functions by which logins are elevated", verb(is_new))
            }
            Change::DropElevation => f.write_str("drop the functions by which logins are elevated"),
            Change::MarkSchema { views, tables } => write!(f, "record that {views} has the masked views of {tables}"),
            Change::Describe { view, .. } => write!(f, "give {view} the descriptions of its table"),
            Change::SetSearchPath { login, schemas: Some(schemas) } => {
                write!(f, "set the search_path of {login} to {}", joined(schemas))
            }
            Change::SetSearchPath { login, schemas: None } => write!(f, "reset the search_path of {login}"),
            Change::DropRole(name) => write!(f, "drop the role {name}"),
            Change::SetGuard { name, is_new, .. } => {
                write!(f, "{} the tag {name}, whose policies hide columns that have no class", verb(is_new))
            }
            Change::HideColumns { table, .. } => {
                write!(f, "hide the columns of {table} that move between policies, while those change")
            }
            Change::SetMaskPolicy(PolicyChange { name, is_new, has_new_comment, .. }) => {
                let verb = if *is_new || *has_new_comment { verb(is_new) } else { "restore" };
                write!(f, "{verb} the masking policy {name}")
            }
            Change::SetColumnMasks { table, is_new, moves, .. } => match listed(adopted(moves)) {
                adopted if !adopted.is_empty() => write!(f, "set the masks of {table}, in place of {adopted}"),
                _ if *is_new => write!(f, "classify {table}, which is new here, or was rebuilt"),
                _ => write!(f, "update the masks of {table}"),
            },
            Change::GuardSchema(schema) => {
                write!(f, "hide the new tables and columns of {schema} until they are classified")
            }
            Change::UnguardSchema { schema, .. } => write!(f, "stop hiding the unclassified columns of {schema}"),
            Change::DropMaskPolicy(name) => write!(f, "drop the masking policy {name}"),
            Change::SetRowPolicy(PolicyChange { name, is_new, .. }) => {
                write!(f, "{} the row access policy {name}", if *is_new { "create" } else { "restore" })
            }
            Change::SetRowFilter { table, new: None, .. } => write!(f, "show all the rows of {table}"),
            Change::SetRowFilter { table, old: None, .. } => write!(f, "filter the rows of {table}"),
            Change::SetRowFilter { table, .. } => write!(f, "update the row filters of {table}"),
            Change::DropRowPolicy(name) => write!(f, "drop the row access policy {name}"),
            Change::CreateStore(_, store) => write!(f, "create {}", store.title),
            Change::SetRoutine { routine, is_new, .. } => {
                write!(f, "{} {}, which {}", verb(is_new), routine.title, routine.job)
            }
            Change::DropRoutine { title, .. } => write!(f, "drop {title}"),
            Change::ReopenLoads(count) => {
                write!(f, "let operators load again, who rolled back {count} loads after their answer")
            }
            Change::SetConfiguration { reason, opened } => {
                f.write_str(match reason {
                    MaskReason::Missing => "add bokashi's rules to the rules file",
                    MaskReason::Altered => "restore bokashi's rules, which were altered or are not in force",
                    MaskReason::Outdated => "update what bokashi's rules close",
                })?;
                opened.first().map_or(Ok(()), |_| write!(f, ", and open {}", joined(opened)))
            }
            Change::DropConfiguration { opened } => {
                write!(f, "take bokashi's rules out, and leave {} to the other rules of the file", joined(opened))
            }
            Change::CreateKey(path) => write!(f, "store a key in {path}"),
            Change::Record { record, reorders_tiers: true, .. } => {
                write!(f, "reorder the tiers: {}", joined(&record.tiers))
            }
            Change::Record { lifted, .. } if !lifted.is_empty() => {
                write!(f, "record that roles which read some rows of {} read all", listed(lifted))
            }
            Change::Record { record, .. } => {
                write!(
                    f,
                    "record the current masks and what is governed: schemas [{}], external roles [{}]",
                    joined(&record.schemas),
                    joined(&record.externals)
                )?;
                record.target.iter().try_for_each(|target| write!(f, ", target {target}"))?;
                record.dbt.iter().try_for_each(|_| f.write_str(", and what dbt's hooks must know"))
            }
        }
    }
}

fn joined(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| name.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}
