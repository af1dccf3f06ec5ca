//! What only MySQL has to refuse of a copy, or to say about it.

use bokashi_connector::Source as _;
use bokashi_connector::copy::{CopyPlan, orphans};
use bokashi_mask::Mask;
use bokashi_policy::{Code, Problem, listed};

use super::{Source, is_identical};
use crate::catalog::{Column, Kind, Privileges};
use crate::{exact_text, ident, literal};

impl Source {
    pub(super) fn refusals_and_omissions(&self, plan: &CopyPlan) -> Result<Vec<Problem>, Problem> {
        self.require_whole_view(&plan.tables)?;
        let read = Vec::from_iter(plan.tables.iter().copied().filter(|&at| plan.has_rows(at)));
        let mut problems = Vec::from_iter(if plan.is_dry { None } else { self.lock_beside_snapshot(&read)? });
        for &table in &read {
            problems.extend(self.texts_beyond_unicode(plan, table)?);
        }
        let privileges = Privileges::of(&self.session)?;
        // A whole copy would pass for all that the source has, and its `--replace` drops what it lacks.
        let is_whole = plan.target.is_whole;
        let refusal = |lack: Problem| {
            let help = format!("{}, or pass `--only '*'` to copy just what it sees", lack.help.unwrap_or_default());
            Code::PermissionDenied.error(lack.message).help(help)
        };
        problems.extend(privileges.hidden_tables().filter(|_| is_whole).map(refusal));
        if plan.is_within_engine {
            problems.extend(orphans(plan, self, |_, _| false).problems);
            let lacks = privileges.hidden_triggers().into_iter().chain(privileges.hidden_routines());
            problems.extend(lacks.map(|lack| if is_whole { refusal(lack) } else { lack }));
            for &table in &read {
                problems.extend(self.keys_parted_by_masks(plan, table)?);
            }
        }
        if (plan.is_within_engine || plan.target.is_rows_only) && !problems.iter().any(Problem::is_error) {
            problems.extend(self.joins_parted_by_masks(plan, &read)?);
        }
        let omitted = listed(self.omissions(plan)?);
        problems.extend((!omitted.is_empty()).then(|| Code::NotCopied.warning(format!("not copied: {omitted}"))));
        Ok(problems)
    }

    /// The server gives `?` for a code that has no character in Unicode, such as a company's own kanji in sjis.
    fn texts_beyond_unicode(&self, plan: &CopyPlan, index: usize) -> Result<Vec<Problem>, Problem> {
        let (table, mut problems) = (&self.catalog.tables[index], Vec::new());
        for (at, column) in table.stored_columns().filter(|(_, column)| column.has_legacy_text()) {
            let mask = &plan.relations[index].column_masks[at].mask;
            let keeps_text = mask.branches().contains(&Mask::Keep) || mask.scrubs();
            if !keeps_text || (plan.is_within_engine && *mask == Mask::Keep) {
                continue;
            }
            let [own, converted] = [ident(&column.name), exact_text(&ident(&column.name))]
                .map(|text| format!("char_length(replace({text}, '?', ''))"));
            if self.session_of(index).has_any(&format!("{} where {own} <> {converted}", ident(&table.name)))? {
                let problem = Code::InvalidValue.error(format!(
                    "`{}.{}` has {} codes for which Unicode has no character, and which would become `?`",
                    table.name,
                    column.name,
                    column.character_set()
                ));
                problems.push(
                    problem.help(
                        "correct them, mask the column whole, or copy it unchanged to MySQL, which keeps the bytes",
                    ),
                );
            }
        }
        Ok(problems)
    }

    /// A row may reference `ann` as `Ann`, and their masks would differ.
    fn keys_parted_by_masks(&self, plan: &CopyPlan, index: usize) -> Result<Vec<Problem>, Problem> {
        let (table, mut problems) = (&self.catalog.tables[index], Vec::new());
        let mask_of =
            |column: &Column| table.position(&column.name).map(|at| &plan.relations[index].column_masks[at].mask);
        let stays_same = |column: &Column, names: [&str; 2]| match (mask_of(column), names) {
            (Some(Mask::Keep | Mask::Nullify), [own, theirs]) => format!("{theirs} = {own}"),
            (Some(Mask::Hash { fold: true, .. }), [own, theirs]) => {
                let [one, other] = names.map(|it| format!("lower(trim({}))", exact_text(it)));
                format!("{theirs} = {own} and {one} = {other}")
            }
            _ => is_identical(column, names),
        };
        for key in table.foreign_keys.iter().filter(|key| plan.has_rows(key.parent)) {
            let mut columns = key.columns.iter().map(|&(at, _)| &table.columns[at]);
            let is_at_risk =
                |it: &&Column| it.kind == Kind::Text && !matches!(mask_of(it), Some(Mask::Keep | Mask::Nullify));
            let Some(column) = columns.find(is_at_risk) else { continue };
            // Rows that have no parent even now are the source's own affair.
            if self.has_strays(index, key, stays_same)?
                && !self.has_strays(index, key, |_, [own, theirs]| format!("{theirs} = {own}"))?
            {
                let problem = Code::MaskMismatch.error(format!(
                    "`{}.{}` matches `{}` only by its collation in some rows, so their masks would differ",
                    table.name, column.name, self.catalog.tables[key.parent].name
                ));
                problems.push(problem.help("use `{hash: {fold: true}}`, or spell those values alike"));
            }
        }
        Ok(problems)
    }

    fn omissions(&self, plan: &CopyPlan) -> Result<Vec<String>, Problem> {
        let (catalog, database) = (&self.catalog, literal(&self.catalog.database));
        let mut omitted = Vec::from_iter(catalog.sequences.iter().map(|name| format!("sequence {name}")));
        let copied = || plan.tables.iter().map(|&at| &catalog.tables[at]);
        omitted.extend(copied().filter(|it| it.keeps_history).map(|it| format!("history of {}", it.name)));
        if plan.is_within_engine {
            // An event would start to run in the copy.
            omitted.extend(self.session.column(&format!(
                "select concat('event ', event_name) from information_schema.events where event_schema = {database}"
            ))?);
            omitted.extend(self.session.column(&format!(
                "select concat('package ', routine_name) from information_schema.routines \
                 where routine_type = 'PACKAGE' and routine_schema = {database}"
            ))?);
        } else if !plan.target.is_rows_only {
            omitted.extend(catalog.views.iter().map(|it| format!("view {}", it.name)));
            for table in copied() {
                let generated = table.columns.iter().filter(|it| it.is_generated);
                omitted.extend(generated.map(|it| format!("generated column {}.{}", table.name, it.name)));
            }
        }
        Ok(omitted)
    }
}
