//! The kinds of problem. Programs go by these, so a released one keeps its name and its meaning.

use serde::Serialize;

macro_rules! codes {
    ($($code:ident)+) => {
        /// docs/problems.md says what each means.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Code {
            $($code),+
        }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$code),+];
        }
    };
}

codes! {
    InvalidPolicy UnknownName MissingVariable InvalidArgument InvalidPlace Unsupported Cancelled Internal

    Unclassified UnclassifiedWaived UnmatchedName AmbiguousName IdleRule ConflictingRules InvalidTag DerivedColumn
    LooksPersonal PersonalName NotExamined

    MaskMismatch WeakMask JsonPathMissed NotConformant CheckupFailed InvalidKey KeyMismatch NoKey KeyReplaced

    CannotRead CannotWrite MalformedFile NoTable TooLarge InvalidName InvalidValue AmbiguousValue ValueTooLong
    MissingValue MaskedValue DuplicateKey ConstraintViolated DoubtfulRow HeaderMismatch LeftOut MoreProblems

    DestinationExists UnsafeDestination TierMismatch UnprovenCopy RawValuesExposed MissingParents NotCopied
    TypeChanged SequenceChanged Dropped NotCleanedUp SlowRoute ChangedMeanwhile UnknownOutcome LoadOutdated
    LoadRefused

    Drift Widening HeldBack UnsafeGrant Bypass VerifyFailed RoleConflict InUse AccessGap Revoked StaleSession

    InvalidProject StaleProject UnknownLineage NotBuilt DbtFailed

    CannotConnect SignInFailed PermissionDenied Locked MissingProgram EngineError
}

#[cfg(test)]
mod tests {
    use super::Code;

    #[test]
    fn the_manual_lists_every_code_and_no_other() {
        let rows = include_str!("../../../docs/problems.md").lines().filter_map(|line| line.strip_prefix("| `"));
        let listed = Vec::from_iter(rows.filter_map(|row| row.split('`').next()));
        assert_eq!(serde_json::json!(listed), serde_json::json!(Code::ALL));
    }
}
