//! One step from what is to what is wanted.

use std::collections::BTreeSet;
use std::fmt;

use super::{Carrier, ColumnChange, MaskFunction, Membership, Object, Path, GrantScope, Record, GrantOptions, shown};
use crate::listed;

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
    /// If it `is_incidental`, it only notes the masks that other changes set.
    Record {
        role: String,
        record: Box<Record>,
        reorders_tiers: bool,
        is_incidental: bool,
    },
    CreateKey(Path),
    CreateSchema(String),
    /// One in which dbt is yet to build, so that grants on it can come first.
    CreateModelSchema(String),
    /// If `is_recreated`, the view loses its grants, and the plan gives them again.
    SetMasks {
        view: Path,
        reason: MaskReason,
        is_recreated: bool,
        columns: Vec<ColumnChange>,
    },
    /// The ids of the scopes that each of these tables and schemas is in.
    SetScopes(Vec<(Object, String)>),
    SetMaskFunction(Path, MaskFunction),
    DropMaskFunction(Path),
    /// `is_new` is false where it gives back part of what a `Revoke` or a new view took.
    Grant {
        object: Object,
        privileges: Vec<String>,
        reach: GrantScope,
        grantees: Vec<String>,
        is_new: bool,
    },
    SetOwner {
        relation: Path,
        owner: String,
    },
    AddMember {
        membership: Membership,
        is_new: bool,
    },
    DropRole(String),
    Step(Step),
}

/// A change to objects that only one engine has.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Step {
    pub action: &'static str,
    pub sign: char,
    pub object: String,
    pub description: String,
    pub widens: bool,
    pub columns: Vec<ColumnChange>,
    pub sql: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MaskReason {
    Missing,
    Altered,
    Outdated,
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
            Change::SetMasks { .. } => "set_masks",
            Change::SetScopes(_) => "set_scopes",
            Change::SetMaskFunction(..) => "set_mask_function",
            Change::DropMaskFunction(_) => "drop_mask_function",
            Change::Grant { .. } => "grant",
            Change::SetOwner { .. } => "set_owner",
            Change::AddMember { .. } => "add_member",
            Change::DropRole(_) => "drop_role",
            Change::Step(step) => step.action,
        }
    }

    /// Whether a plan lists it.
    pub fn is_shown(&self) -> bool {
        !matches!(self, Change::Record { is_incidental: true, .. })
    }

    /// Whether it weakens or removes a mask that exists.
    pub fn weakens(&self) -> bool {
        !self.weakened().is_empty()
    }

    /// The columns whose masks it weakens or removes.
    pub fn weakened(&self) -> BTreeSet<String> {
        let weaker = |relation: &dyn fmt::Display, columns: &[ColumnChange]| {
            columns.iter().filter(|it| it.is_weaker).map(|it| format!("{relation}.{}", it.column)).collect()
        };
        match self {
            Change::DropMasks { view, exposed } => exposed.iter().map(|column| format!("{view}.{column}")).collect(),
            Change::SetMasks { view, columns, .. } => weaker(view, columns),
            Change::Step(step) => weaker(&step.object, &step.columns),
            Change::Record { reorders_tiers: true, .. } => ["*".into()].into(),
            _ => BTreeSet::new(),
        }
    }

    pub fn widens(&self) -> bool {
        match self {
            Change::Grant { is_new, .. } | Change::AddMember { is_new, .. } => *is_new,
            Change::SetMasks { reason, columns, .. } if *reason != MaskReason::Missing => {
                columns.iter().any(ColumnChange::widens)
            }
            Change::Step(step) => step.widens || step.columns.iter().any(ColumnChange::widens),
            _ => self.weakens(),
        }
    }

    pub fn columns(&self) -> &[ColumnChange] {
        match self {
            Change::SetMasks { columns, .. } | Change::Step(Step { columns, .. }) => columns,
            _ => &[],
        }
    }

    pub fn sign(&self) -> char {
        match self {
            Change::RemoveMember { .. } | Change::Revoke { .. } => '-',
            Change::DropMasks { .. } | Change::DropSchema(_) | Change::DropRole(_) | Change::DropMaskFunction(_) => '-',
            Change::Record { .. } | Change::SetOwner { .. } | Change::SetScopes(_) => '~',
            Change::SetMasks { reason, .. } if *reason != MaskReason::Missing => '~',
            Change::Step(step) => step.sign,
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
            Change::DropMasks { view, exposed } if exposed.is_empty() => write!(f, "drop the masked view {view}"),
            Change::DropMasks { view, exposed } => {
                write!(f, "drop the masked view {view}, and show {} unmasked", joined(exposed))
            }
            Change::SetMasks { view, reason, .. } => match reason {
                MaskReason::Missing => {
                    write!(f, "create the masked view {view}, which is missing: its table is new here, or was rebuilt")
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
            Change::SetMaskFunction(path, _) => write!(f, "create the function {path}, which runs a `sql` mask"),
            Change::DropMaskFunction(path) => write!(f, "drop the function {path}"),
            Change::DropRole(name) => write!(f, "drop the role {name}"),
            Change::Step(step) => f.write_str(&step.description),
            Change::CreateKey(path) => write!(f, "store a key in {path}"),
            Change::Record { record, reorders_tiers: true, .. } => {
                write!(f, "reorder the tiers: {}", joined(&record.tiers))
            }
            Change::Record { record, .. } => {
                write!(
                    f,
                    "record what is governed: schemas [{}], external roles [{}]",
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
