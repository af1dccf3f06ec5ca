//! JSON Lines: an object to a line, whose keys are the columns.
//!
//! ```text
//! open: every line --> the keys, and what kinds of values each has
//! copy: chunks of whole lines --> workers: parse, mask, splice --> in order to the file
//! ```

mod batch;
mod masked;
mod members;
mod recorded;
mod spell;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use batch::{Batch, Fault, Kinds};
use bokashi_connector::rows::SMALL_BATCH_BYTES;
use bokashi_connector::{Progress, ReadOptions, parallel};
use bokashi_mask::{Conventions, Type};
use bokashi_policy::{Code, Name, Problem};
use bokashi_scan::is_no_header;
pub(super) use masked::Masked;
pub(super) use spell::Speller;

use crate::delimited::Input;
use crate::record::RecordedFile;
use crate::{SourceFile, rows, unreadable};

const MAX_LINE_BYTES: usize = 64 << 20;
/// More would be data, such as ids, and each is a column of every row.
const MAX_KEYS: usize = 10_000;

pub(super) struct Table {
    /// In the order in which they first appear.
    keys: Vec<String>,
    positions: HashMap<String, usize>,
    /// By key.
    kinds: Vec<Kinds>,
    /// By key, if it is a copy of a database.
    recorded_types: Vec<Option<Type>>,
    options: ReadOptions,
}

/// Whole lines.
struct Chunk {
    bytes: Vec<u8>,
    /// Whether they came through a decoder, which marks bad bytes with U+FFFD.
    is_transcoded: bool,
}

fn too_many_keys() -> Problem {
    Code::TooLarge
        .error(format!("the objects have more than {MAX_KEYS} different keys"))
        .help("put keys that are data under one key, and give that a `json` mask")
}

impl Table {
    /// Reads the whole file, since any line may bring a key. If a copy wrote it, it has the `recorded` keys too, and may be empty.
    pub fn open(file: &SourceFile, options: ReadOptions, recorded: Option<&RecordedFile>) -> Result<Table, Problem> {
        let keys = recorded.map(|it| it.keys.clone()).unwrap_or_default();
        let recorded_types = recorded.iter().flat_map(|it| &it.types).map(|it| Type::parse(it)).collect();
        let (positions, kinds) = (keys.iter().cloned().zip(0..).collect(), vec![Kinds::default(); keys.len()]);
        let mut table = Table { keys, positions, kinds, recorded_types, options };
        each_chunk(file, (options, SMALL_BATCH_BYTES), &|_| {}, batch::keys_of, |keys, _| {
            for (key, kinds) in keys {
                let position = *table.positions.entry(key.clone()).or_insert(table.keys.len());
                if position == table.keys.len() {
                    table.keys.push(key);
                    table.kinds.push(Kinds::default());
                }
                table.kinds[position].add(kinds);
            }
            if table.keys.len() > MAX_KEYS { Err(too_many_keys()) } else { Ok(true) }
        })?;
        if table.keys.is_empty() && recorded.is_none() {
            let problem = Code::MalformedFile.error("the file is empty: no line has a key");
            return Err(problem.help("export it again, or leave it out with `--only`"));
        }
        Ok(table)
    }

    pub fn columns(&self) -> Vec<Name> {
        self.keys.iter().map(Name::new).collect()
    }

    /// Keys are shown and copied as names, unmasked.
    pub fn doubt_about_keys(&self) -> Option<Problem> {
        let at = self.keys.iter().position(|key| self.options.header_row.is_none() && is_no_header(&[(key, key)]))?;
        let problem = Code::MalformedFile
            .error(format!("key {} looks like data, which would be copied unmasked as a name", at + 1));
        Some(
            problem.help("put such keys under one key with a `json` mask; if it is only a name, pass `--header-row 1`"),
        )
    }

    pub fn conventions(&self) -> Conventions {
        self.options.conventions()
    }

    /// Few enough for the cells of rows with many absent keys to fit in memory.
    fn chunk_bytes(&self, wanted: usize) -> usize {
        wanted.min((32 << 20) / self.keys.len().max(1))
    }

    pub fn read<T: Send>(
        &self,
        file: &SourceFile,
        work: rows::Work<T>,
        consume: rows::Consume<T>,
    ) -> Result<(), Problem> {
        let work = |number, chunk: &Chunk| Ok(work(number, Batch::read(chunk, self)?.into_rows()?));
        let reading = (self.options, self.chunk_bytes(SMALL_BATCH_BYTES));
        each_chunk(file, reading, &|_| {}, work, |done, lines| consume(lines + 1, done))
    }
}

/// `work` runs on any core, and is told the chunk's number. `consume` takes the results in order, each with the number
/// of lines before it, and says whether to go on.
fn each_chunk<T: Send>(
    file: &SourceFile,
    (options, bytes): (ReadOptions, usize),
    progress: Progress,
    work: impl Fn(usize, &Chunk) -> Result<T, Fault> + Sync,
    mut consume: impl FnMut(T, usize) -> Result<bool, Problem>,
) -> Result<(), Problem> {
    let Input { text, is_transcoded, .. } = Input::open(file, options.encoding, progress)?;
    let mut text = BufReader::new(text);
    let mut next = move || {
        let mut chunk = Vec::with_capacity(bytes + 1024);
        text.by_ref().take(bytes as u64).read_to_end(&mut chunk).map_err(|cause| Fault::anywhere(unreadable(cause)))?;
        let rest = text.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut chunk);
        if rest.map_err(|cause| Fault::anywhere(unreadable(cause)))? == MAX_LINE_BYTES {
            let problem =
                Code::TooLarge.error(format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20));
            return Err(Fault::at(memchr::memchr_iter(b'\n', &chunk).count(), problem.help(batch::ONE_TO_A_LINE)));
        }
        Ok((!chunk.is_empty()).then_some(Chunk { bytes: chunk, is_transcoded }))
    };
    let work = |(number, chunk): (usize, Result<Chunk, Fault>)| {
        let chunk = chunk?;
        Ok::<_, Fault>((work(number, &chunk)?, memchr::memchr_iter(b'\n', &chunk.bytes).count()))
    };
    parallel::ordered(std::iter::from_fn(|| next().transpose()).enumerate(), work, |results| {
        let mut lines = 0;
        for result in results {
            let (done, line_count) = result.map_err(|fault| fault.explain(lines))?;
            if !consume(done, lines)? {
                break;
            }
            lines += line_count;
        }
        Ok(())
    })
}
