//! Some of a table's raw rows, as text.

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::parallel;
use bokashi_connector::sample::{RowChoice, RowRequest, SampledColumn, TakeRows};
use bokashi_policy::Problem;

use super::rows::{Codec, Rows, Wire};
use super::table::garbled;
use super::{Relation, Source};
use crate::connect::Session;
use crate::destination::MAX_SESSIONS;
use crate::ident;

const CHUNK_BYTES: usize = 256 << 10;
/// A sample takes one row in so many of each page that it reads, and so reaches that many more pages.
const THINNING: u64 = 8;
/// A further session costs about as much as a few samples do.
const SAMPLES_PER_SESSION: usize = 8;

impl Relation {
    /// The statistics may be missing, or older than most of the rows.
    fn likely_rows(&self) -> u64 {
        if self.estimated_rows > 0.0 { (self.estimated_rows as u64).max(self.bytes / 8192) } else { self.bytes / 100 }
    }

    /// What follows the table's name, to take about one row in so many. The same rows give the same sample.
    fn sampling(&self, stride: u64) -> String {
        match (&self.extension_filter, stride.min(THINNING)) {
            (Some(filter), _) => filter.clone(),
            (None, 1) => String::new(),
            (None, thinning) => format!(
                "tablesample system ({}) repeatable (0) where hashtext(ctid::text) % {thinning} = 0",
                100.0 * thinning as f64 / stride as f64
            ),
        }
    }
}

impl Source {
    pub fn may_sample(&self, table: usize) -> bool {
        let relation = &self.relations()[table];
        relation.is_readable && !relation.hides_rows && !relation.is_only_on_primary
    }

    /// A failure leaves the snapshot fit for use.
    pub fn read_rows(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        let is_sample = requests.iter().all(|it| it.rows != RowChoice::All);
        let sessions = if is_sample { requests.len() / SAMPLES_PER_SESSION } else { 1 };
        let sessions = sessions.min(parallel::cores()).min(MAX_SESSIONS);
        parallel::drain(requests.iter().enumerate().collect(), sessions, |is_first, requests| {
            let spare = (!is_first).then(|| self.spare_session()).flatten();
            let Some(session) = spare.as_ref().or(is_first.then_some(&self.session)) else { return Ok(()) };
            let read_all = || {
                for (at, request) in requests {
                    let table = &self.relations()[request.table];
                    self.read_request(session, request, (at, take)).map_err(|it| it.within(table))?;
                }
                Ok(())
            };
            session.aside(|| Ok(read_all()))?
        })
    }

    /// The rows that a copy keeps. A subset is worked out for it, and again for the copy, in the same snapshot.
    pub fn read_kept_rows(&self, plan: &CopyPlan, request: &RowRequest, take: TakeRows) -> Result<(), Problem> {
        let (portions, _) = self.portions(plan)?;
        let parts = self.parts(request.table).filter(|&part| plan.relations[part].is_read);
        let sources = parts.flat_map(|at| {
            let part = &self.relations()[at];
            portions[at].sources(part).map(move |rows| (part, rows))
        });
        self.read_from((&self.session, request), sources, (0, take))
            .map_err(|it| it.within(&self.relations()[request.table]))
    }

    fn read_request(&self, session: &Session, request: &RowRequest, taker: (usize, TakeRows)) -> Result<(), Problem> {
        let is_partitioned = self.relations()[request.table].kind == 'p';
        let members = if is_partitioned { self.family(request.table) } else { vec![request.table] };
        let parts = members.into_iter().map(|it| &self.relations()[it]);
        let parts = Vec::from_iter(parts.filter(|it| it.stores_rows() || it.is_filled_view));
        let stride = request.rows.stride(parts.iter().map(|it| it.likely_rows()).sum());
        let rows = |part: &Relation| format!("only {} {}{}", part.sql(), part.sampling(stride), request.rows.limit());
        self.read_from((session, request), parts.into_iter().map(|part| (part, rows(part))), taker)
    }

    /// Each of the `sources` is a relation, and what follows FROM for it.
    fn read_from<'a>(
        &self,
        (session, request): (&Session, &RowRequest),
        sources: impl Iterator<Item = (&'a Relation, String)>,
        (at, take): (usize, TakeRows),
    ) -> Result<(), Problem> {
        let (table, charset) = (&self.relations()[request.table], session.charset()?);
        let cells = request.select_list(|column| format!("cast({} as text)", ident(&table.columns[column].name)));
        let (width, encoding) = (request.columns.len() + request.conditions.len(), &self.session.encoding);
        let work = |chunk: Result<Vec<u8>, _>| {
            let (mut chunk, mut buffer) = (chunk?, Vec::new());
            charset.inspect(|charset| chunk = charset.decode(&chunk, false).into_bytes());
            let rows = Rows::split(&chunk, Wire::Text, width).ok_or_else(garbled)?;
            let column = |field| Some(rows.column(field, Codec::Utf8, &mut buffer)?.into_iter().collect());
            take(at, (0..width).map(column).collect::<Option<_>>().ok_or_else(garbled)?)
        };
        for (part, rows) in sources {
            let query = format!("copy (select {cells} from {rows}) to stdout (encoding '{encoding}')");
            let mut chunks = session.copy_out(&query, CHUNK_BYTES)?;
            match request.rows == RowChoice::All && part.bytes > CHUNK_BYTES as u64 {
                true => parallel::ordered(chunks, work, |results| results.collect::<Result<(), Problem>>()),
                false => chunks.try_for_each(work),
            }?;
        }
        Ok(())
    }

    pub fn unsampled(&self, table: usize) -> Vec<SampledColumn> {
        let family = Vec::from_iter(self.family(table).into_iter().map(|member| self.relations()[member].oid));
        let indexes =
            Vec::from_iter(self.catalog.unique_indexes.iter().filter(|index| family.contains(&index.relation)));
        let column = |it: &super::Column| SampledColumn {
            is_required: it.is_required,
            is_unique: indexes.iter().any(|index| index.columns.contains(&it.name)),
            is_enum: it.labels.is_some(),
            is_generated: it.is_generated,
            ..SampledColumn::new(&it.name, it.full_type())
        };
        self.relations()[table].columns.iter().map(column).collect()
    }
}
