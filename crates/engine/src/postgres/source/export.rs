//! A database's tables as files.

use std::io::Write;

use bokashi_mask::Type;
use bokashi_policy::{Name, Problem};

use super::Copy;
use super::rows::{Rows, Wire};
use super::table::Reading;
use crate::Progress;
use crate::files::{Output, sink};

impl Copy<'_> {
    /// Writes a table with all its partitions as one file. Returns the rows of each part.
    pub fn export(
        &self,
        whole: usize,
        to: &mut (dyn Write + Send),
        output: &Output,
        progress: Progress,
    ) -> Result<Vec<(usize, u64)>, Problem> {
        let columns = || self.source.relations()[whole].stored_columns();
        let names: Vec<Name> = columns().map(|column| Name::new(&column.name)).collect();
        let types: Vec<Type> = columns().map(|column| column.full_type()).collect();
        let header: Vec<&str> = names.iter().map(Name::as_str).collect();
        let (mut sink, encoder) = sink::open(Box::new(to), output.format, &names, &types, &header, None)?;
        let (session, charset) = (&self.source.session, self.source.session.charset()?);
        let mut counts = Vec::new();
        for part in self.tables.iter().filter(|part| self.source.whole(part.index) == whole) {
            // A partition may hold the same columns in another order.
            let order: Vec<usize> =
                header.iter().filter_map(|name| part.columns.iter().position(|it| it.name == *name)).collect();
            let encode = |rows: &Rows| {
                let mut cells = part.cells(rows)?;
                charset.map_or(Ok(()), |charset| part.check_translatable(&cells, charset))?;
                encoder.encode(order.iter().map(|&field| std::mem::take(&mut cells[field])).collect())
            };
            let reading =
                Reading { session, portion: &self.portions[part.index], progress, charset, keeps_encoding: false };
            let rows =
                part.read(reading, (Wire::Text, sink::chunk_bytes(output.format)), encode, |piece| sink.append(piece));
            counts.push((part.index, rows.map_err(|problem| problem.within(&self.source.relations()[whole]))?));
        }
        sink.finish().map(|()| counts)
    }
}
