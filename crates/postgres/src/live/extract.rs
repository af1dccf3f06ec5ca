//! Reads the cells of any relation for `verify`, as a role and within a time.

use std::time::Duration;

use bokashi_mask::Type;
use bokashi_policy::Problem;

use super::elevation::ONLY_TRIAL_LEASES;
use super::prober::{Reply, borrowing, by_column, questions};
use super::{Snapshot, path_sql};
use crate::{ident, joined, literal};
use bokashi_connector::prober::{Answer, Asker, Extract, Part};

/// A table is taken to have so many rows on a page.
const ROWS_PER_PAGE: u32 = 50;
/// The server extends a table in bulk, and so may leave this many empty pages at its end.
const SPARE_PAGES: u32 = 512;

impl Snapshot<'_> {
    /// Each call has a transaction of its own, so that a borrowed role never keeps `apply` waiting for long.
    pub(super) fn extracted(
        &self,
        asker: Option<Asker>,
        extracts: &[Extract],
        limit: Duration,
    ) -> Result<Option<Vec<Answer>>, Problem> {
        let session = &self.live.session;
        let borrow = borrowing(asker.iter().filter(|it| it.may_borrow).map(|it| it.role));
        session.execute(&format!("begin; {borrow}; set local row_security = on; {ONLY_TRIAL_LEASES}"))?;
        let replies = match asker {
            Some(Asker { role, .. }) if !self.may_assume(role)? => None,
            _ => Some(self.confined(asker, extracts, limit)?),
        };
        session.execute("rollback")?;
        let answer = |(extract, reply): (&Extract, Reply)| match reply {
            Ok(rows) => Answer::Rows(by_column(&rows, extract.columns.len()).into_iter().map(Some).collect()),
            Err(refusal) => refusal,
        };
        Ok(replies.map(|replies| extracts.iter().zip(replies).map(answer).collect()))
    }

    /// Anyone's view may call anyone's function. Inside a SECURITY DEFINER function, that cannot reset the role to the
    /// connected one.
    fn confined(&self, asker: Option<Asker>, extracts: &[Extract], limit: Duration) -> Result<Vec<Reply>, Problem> {
        const AT_ONCE: usize = 200;
        let (session, milliseconds) = (&self.live.session, limit.as_millis().clamp(1, i32::MAX as u128));
        // It stops early, so that each query has nearly all of the limit.
        let is_enough = format!(
            "bytes > {} or pg_catalog.clock_timestamp() > pg_catalog.statement_timestamp() + interval '{} ms'",
            Extract::BYTES,
            milliseconds / 10
        );
        let body = literal(&questions(extracts.iter().take(AT_ONCE).map(|it| self.extract_query(it)), &is_enough));
        let create =
            format!("create function pg_temp.bokashi_ask() returns void language plpgsql security definer as {body}");
        // A standby, or a role without TEMPORARY, cannot have one.
        let create = format!(
            "begin execute {}; exception when insufficient_privilege or read_only_sql_transaction then null; end",
            literal(&create)
        );
        let assume = asker.map(|it| format!("set local role {};", ident(it.role))).unwrap_or_default();
        session.execute(&format!("{assume} do {}; set transaction read only", literal(&create)))?;
        let call = match session.value("to_regproc('pg_temp.bokashi_ask') is not null")? {
            true => "select pg_temp.bokashi_ask()".into(),
            false => format!("do {body}"),
        };
        session.execute(&format!("set local search_path to default; set local statement_timeout = {milliseconds}"))?;
        match session
            .execute(&format!("{call}; set local statement_timeout = 0; set local search_path = pg_catalog, pg_temp"))
        {
            Err(failure) if failure.is(&tokio_postgres::error::SqlState::QUERY_CANCELED) => {
                Ok(vec![Err(Answer::TooSlow)])
            }
            result => result.map_err(Problem::from).and_then(|()| self.replies()),
        }
    }

    fn extract_query(&self, Extract { relation, path, columns, part, rows }: &Extract) -> String {
        let (relation, name) = (&self.catalog.relations[*relation], path_sql(path));
        let cell = |&column: &usize| match (&relation.columns[column], relation.columns[column].full_type()) {
            (column, Type::Boolean) => format!("case when {} then null::text end", ident(&column.name)),
            (column, Type::Binary) => format!(
                "pg_catalog.encode(pg_catalog.substr({}, 1, {}), 'escape')",
                ident(&column.name),
                Extract::LENGTH
            ),
            (column, _) => format!("pg_catalog.left(cast({} as text), {})", ident(&column.name), Extract::LENGTH),
        };
        let cells = format!(
            "array[{}]::text[] as cells",
            joined(columns.iter().map(|it| format!("{} collate \"C\"", cell(it))))
        );
        let (pages, own) = (rows.div_ceil(ROWS_PER_PAGE), format!("{}::pg_catalog.regclass", literal(&name)));
        let size =
            |of: &str| format!("pg_catalog.pg_relation_size({of}) / pg_catalog.current_setting('block_size')::integer");
        let from = match part {
            Part::First => name,
            _ if !matches!(relation.kind, 'r' | 'p' | 'm') || relation.schema != path.schema => {
                return "select null".into();
            }
            Part::Scattered => {
                let parts =
                    format!("(select pg_catalog.sum({}) from pg_catalog.pg_partition_tree({own}))", size("relid"));
                let share = format!("least(100, 100.0 * {pages} / greatest(1, {parts}, {}))", size(&own));
                format!("{name} tablesample system ({share}) order by pg_catalog.random()")
            }
            Part::Last if relation.kind == 'p' => return "select null".into(),
            Part::Last => {
                let pages = pages + SPARE_PAGES;
                let first =
                    format!("pg_catalog.format('(%s,0)', greatest(0, {} - {pages}))::pg_catalog.tid", size(&own));
                format!("only {name} where ctid >= (select {first}) order by ctid desc")
            }
        };
        let bytes = "pg_catalog.octet_length(pg_catalog.array_to_string(cells, ''))";
        format!(
            "select pg_catalog.array_agg(cells) from (select cells, pg_catalog.sum({bytes}) over \
            (rows between unbounded preceding and 1 preceding) as bytes from (select {cells} from {from} limit {rows}) as t) as t \
            where coalesce(bytes, 0) < {}",
            Extract::BYTES
        )
    }
}
