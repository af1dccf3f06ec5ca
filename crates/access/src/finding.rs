//! What `verify` reports.

use serde::Serialize;

use crate::{Change, Object, shown};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub role: String,
    pub object: String,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    RawValue,
    CopiedValue,
    HiddenRow,
    WrongValue,
    NotDenied,
    LostAccess,
    Grant,
    Partition,
    View,
    Rows,
    DefaultPrivilege,
    ReadsEverything,
    Function,
    QueryHistory,
    Impersonation,
    Member,
    Session,
    Privileged,
    Key,
    Unmaskable,
    Drift,
}

/// Someone whom no mask binds, and who is meant to be so.
#[derive(Debug, Clone, Serialize)]
pub struct Privileged {
    pub role: String,
    pub reason: String,
}

impl FindingKind {
    /// Whether a person can judge it harmless. A place that differs from its policy never is.
    pub fn is_acceptable(self) -> bool {
        !matches!(
            self,
            Self::RawValue
                | Self::HiddenRow
                | Self::WrongValue
                | Self::LostAccess
                | Self::Member
                | Self::Session
                | Self::Drift
        )
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::RawValue => "Leak of raw values",
            Self::CopiedValue => "Leak through a copy of raw values",
            Self::HiddenRow => "Leak of hidden rows",
            Self::Rows => "Way round a row filter",
            Self::WrongValue => "Wrong values",
            Self::NotDenied => "Not denied",
            Self::LostAccess => "Lost access",
            Self::Grant => "Leak through a grant",
            Self::Partition => "Leak through a partition",
            Self::View => "Leak through a view",
            Self::DefaultPrivilege => "Leak through default privileges",
            Self::ReadsEverything => "Leak through a built-in role",
            Self::Function => "Possible leak through a function",
            Self::QueryHistory => "Possible leak through query history",
            Self::Impersonation => "Possible leak by acting as another user",
            Self::Member => "Member that the policy lacks",
            Self::Session => "Session that may keep a revoked role",
            Self::Privileged => "Masked role that is above the masks",
            Self::Key => "Leak of the key",
            Self::Unmaskable => "Column without the policy's mask",
            Self::Drift => "Drift",
        }
    }

    pub fn help(self) -> &'static str {
        match self {
            Self::RawValue => "run `bokashi plan`; if that is empty, the role has a tier through another role",
            Self::Rows => "revoke it, or build the view on the masked view",
            Self::HiddenRow | Self::WrongValue | Self::LostAccess | Self::Member | Self::Drift => {
                "run `bokashi plan`, and apply it"
            }
            Self::CopiedValue => "drop or revoke it, or tag those columns; if it is meant, `verify --accept` it",
            Self::NotDenied => "run `bokashi plan`; if that is empty, the right comes from PUBLIC or another role",
            Self::Grant | Self::Partition => {
                "revoke it, or name the role in the policy with `external: true` and `tier: raw`"
            }
            Self::View => "revoke it, build the view on the masked view, or clear its columns by name",
            Self::DefaultPrivilege => "revoke it; `apply` grants on new tables once they are classified",
            Self::ReadsEverything => "revoke it; a role that your provider manages, as on Supabase, goes in the policy",
            Self::Function => {
                "revoke it, or have it run with its caller's rights; if it is harmless, `verify --accept` it"
            }
            Self::QueryHistory => "revoke MONITOR and OPERATE on it, or have the loads run on another warehouse",
            Self::Impersonation => "close that way; if only trusted services have it, `verify --accept` it",
            Self::Session => "end it with `bokashi apply --revoke-only --end-sessions`",
            Self::Privileged => "take that away, or give the role `tier: raw`",
            Self::Unmaskable => "`apply --adopt` replaces others' policies; else move the column to a table of its own",
            Self::Key => "revoke it, and run `bokashi key rotate`",
        }
    }
}

impl Change {
    /// Whether it is of a kind that takes some findings away.
    pub fn may_mend(&self) -> bool {
        self.sign() == '-'
            || matches!(self, Change::SetColumnMasks { .. } | Change::SetRoutine { .. } | Change::GuardSchema(_))
    }
}

impl Finding {
    /// Whether the change takes away what was found.
    pub fn is_mended_by(&self, change: &Change) -> bool {
        match change {
            Change::RemoveMember { membership, .. } => membership.member == self.role && membership.role == self.object,
            Change::Revoke { object, grantees, .. } => {
                grantees.iter().any(|it| shown(it) == self.role)
                    && match object {
                        Object::Procedure(path) => path.to_string() == self.object,
                        _ => object.to_string() == self.object,
                    }
            }
            _ if self.kind == FindingKind::Unmaskable => false,
            Change::SetColumnMasks { table: path, .. }
            | Change::SetRoutine { path, .. }
            | Change::DropRoutine { path, .. } => path.to_string() == self.object,
            Change::GuardSchema(schema) => *schema == self.object,
            _ => false,
        }
    }
}
