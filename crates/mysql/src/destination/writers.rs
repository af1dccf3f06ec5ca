//! Rows go in as prepared INSERTs, on several connections.
//!
//! LOAD DATA LOCAL is off on most servers, turns errors into warnings, and locks a table that has a counter.

use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex, OnceLock};

use bokashi_connector::parallel::cores;
use bokashi_connector::{joined, locked};
use bokashi_policy::{Code, Problem};

use crate::connect::{Address, Failure, Session, Values};
use crate::ident;

/// Well below the 4 MB of the smallest usual `max_allowed_packet`.
pub(crate) const BATCH_BYTES: usize = 1 << 20;
const MOST_PARAMETERS: usize = 65_535;
const MOST_ROWS: usize = 256;
/// One reader can feed no more.
const MOST_WRITERS: usize = 8;

pub(crate) type Job<'a> = Box<dyn FnOnce(&Session) -> Result<(), Problem> + Send + 'a>;
pub(crate) type Dispatch<'s, 'a> = &'s mut dyn FnMut(Job<'a>) -> Result<(), Problem>;

pub(crate) struct Insert {
    head: String,
    row: String,
}

impl Insert {
    /// Takes each column's name, and the expression with its parameters.
    pub fn new<'a>(table: &str, columns: impl Iterator<Item = (&'a str, &'a str)>) -> Insert {
        let (names, places): (Vec<_>, Vec<_>) = columns.map(|(name, place)| (ident(name), place)).unzip();
        Insert {
            head: format!("insert into {} ({}) values ", ident(table), joined(names)),
            row: format!("({})", places.join(",")),
        }
    }

    /// Returns the number of rows. Each statement takes a power of two, so that few are ever prepared.
    pub fn run(&self, session: &Session, values: Values) -> Result<u64, Failure> {
        let (total, most) =
            (values.first().map_or(0, Vec::len), (MOST_PARAMETERS / values.len().max(1)).min(MOST_ROWS));
        let (mut columns, mut left) = (Vec::from_iter(values.into_iter().map(Vec::into_iter)), total);
        while left > 0 {
            let rows = 1 << left.min(most).ilog2();
            let mut parameters = Vec::with_capacity(rows * columns.len());
            (0..rows).for_each(|_| parameters.extend(columns.iter_mut().filter_map(Iterator::next)));
            session.change(&format!("{}{}", self.head, vec![self.row.as_str(); rows].join(",")), parameters)?;
            left -= rows;
        }
        Ok(total as u64)
    }

    /// The same, in a transaction of its own.
    pub fn commit(&self, session: &Session, values: Values) -> Result<u64, Problem> {
        session.execute("begin")?;
        // Other writers may be waiting for its locks.
        let rows = self.run(session, values).inspect_err(|_| drop(session.execute("rollback")))?;
        Ok(session.execute("commit").map(|()| rows)?)
    }
}

/// Connections to one database. One more than the cores keeps those busy while another waits for the disk.
pub(crate) struct Writers(Vec<Session>);

impl Writers {
    /// A login may be allowed fewer connections.
    pub fn open(address: &Address, database: &str) -> Result<Writers, Problem> {
        let open = || {
            let session = Session::on_server(address)?;
            session.execute(&format!("use {}; set foreign_key_checks = 0", ident(database)))?;
            Ok::<_, Problem>(session)
        };
        let first = open()?;
        Ok(Writers([first].into_iter().chain((0..cores().min(MOST_WRITERS - 1)).map_while(|_| open().ok())).collect()))
    }

    /// Returns once all the jobs that `feed` has sent are done, or else with the first error.
    pub fn run<'a>(&mut self, feed: impl FnOnce(Dispatch<'_, 'a>) -> Result<(), Problem>) -> Result<(), Problem> {
        let failure = OnceLock::new();
        let fed = std::thread::scope(|scope| {
            let ((queue, jobs), failure) = (sync_channel::<Job<'a>>(1), &failure);
            let jobs = Arc::new(Mutex::new(jobs));
            for (session, jobs) in self.0.iter_mut().zip(std::iter::repeat_n(jobs, MOST_WRITERS)) {
                scope.spawn(move || {
                    let next = || locked(&jobs).recv().ok();
                    while let Some(job) = next() {
                        if let Some(Err(problem)) = failure.get().is_none().then(|| job(session)) {
                            failure.get_or_init(|| problem);
                        }
                    }
                });
            }
            let stopped = || Code::Internal.error("the writers have stopped");
            feed(&mut |job| {
                if failure.get().is_none() { queue.send(job).map_err(|_| stopped()) } else { Err(stopped()) }
            })
        });
        failure.into_inner().map_or(fed, Err)
    }
}
