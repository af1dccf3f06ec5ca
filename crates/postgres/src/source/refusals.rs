//! What would break a copy, found from the catalog before a row moves.

use bokashi_policy::{Code, Problem, listed};

use super::{Relation, Source};
use crate::connect::{Charset, UTF8};

impl Source {
    /// `is_read` says whose rows are copied. pg_dump locks every table, so needs SELECT on them all.
    pub fn access_problems(&self, is_read: &[bool], with_structure: bool) -> Vec<Problem> {
        let tables = || self.relations().iter().zip(is_read).filter(|(it, _)| matches!(it.kind, 'r' | 'p'));
        let closed =
            listed(tables().filter(|(it, is_read)| !it.is_readable && (**is_read || with_structure)).map(|(it, _)| it));
        // Partitions are read one by one, so only their own row security counts.
        let guarded = listed(tables().filter(|(it, is_read)| it.hides_rows && **is_read).map(|(it, _)| it));
        let is_garbled = |it: &Relation| {
            let mut names = [&it.schema, &it.name].into_iter().chain(it.columns.iter().map(|column| &column.name));
            self.session.encoding != UTF8 && names.any(|name| Charset::is_untranslatable(name))
        };
        let garbled = listed(tables().filter(|(it, _)| is_garbled(it)).map(|(it, _)| it));
        let problems = [
            (!garbled.is_empty()).then(|| {
                Code::InvalidName
                    .error(format!("the names of {garbled}, or of their columns, have no spelling in UTF-8"))
                    .help("rename them, so that a policy can name them")
            }),
            (!closed.is_empty()).then(|| {
                Code::PermissionDenied
                    .error(format!("this role may not read {closed}"))
                    .help("grant it SELECT on them and USAGE on their schemas, or pg_read_all_data")
            }),
            (!guarded.is_empty()).then(|| {
                Code::PermissionDenied
                    .error(format!("row security could hide rows of {guarded} from this role"))
                    .help("connect as their owner or a role with BYPASSRLS, or list them under `copy.empty`")
            }),
        ];
        problems.into_iter().flatten().collect()
    }
}
