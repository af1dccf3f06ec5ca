//! The other tables that earlier copies have left in a destination folder.

use std::collections::HashSet;
use std::path::Path;

use bokashi_connector::copy::KeptTable;
use bokashi_policy::{Mention, Name, Problem, TableName};

use super::layout::{Membership, Partition, Shown};
use super::record::{Record, RecordedFile};
use super::{Destination, FileTable, Format, Listing, ReadOptions};

impl Destination {
    /// Of a table in parts, it opens one part for each set of masks.
    pub(super) fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        if !(self.is_folder && self.may_replace && self.is_whole_place) {
            return Ok(Vec::new());
        }
        let table_of = |relative: &Path| {
            let (stem, _) = Format::split(relative.file_name()?.to_str()?)?;
            Some(Membership::of(&self.storage, &self.folder, &relative.with_file_name(stem)).table)
        };
        let written = HashSet::<_>::from_iter(self.outputs.iter().filter_map(|it| table_of(&it.relative)));
        let (mut kept, mut seen) = (Vec::new(), HashSet::new());
        for (relative, recorded) in Record::of(&self.storage, &self.folder).files {
            let Some(table) = table_of(&relative).filter(|it| !written.contains(it)) else { continue };
            let terms = (table.clone(), format!("{:?}", (&recorded.provenance, &recorded.keys)));
            if self.storage.is_file(&self.folder.join(&relative)) && seen.insert(terms) {
                kept.extend(self.tables_in(&relative, &table, &recorded));
            }
        }
        self.storage.checked(Ok(kept))
    }

    /// A file that cannot be opened is not what the copy wrote, and so is the user's own.
    fn tables_in(&self, relative: &Path, table: &Path, recorded: &RecordedFile) -> Vec<KeptTable> {
        let listing = Listing::within(&self.storage, &self.folder.join(relative));
        let files = listing.map(|it| it.tables).unwrap_or_default();
        let (has_sheets, options) = (files.len() > 1, ReadOptions { header_row: Some(1), ..ReadOptions::default() });
        let partitions = relative.parent().into_iter().flatten().filter_map(Partition::parse);
        let partitions = Vec::from_iter(partitions.map(|it| Name::new(it.column)));
        let described = files.into_iter().filter_map(|mut file| {
            // With its record, the whole file would be read for a checksum.
            file.recorded = None;
            let columns = match recorded.keys.is_empty() {
                true => FileTable::open(&file, options, &|_| Mention::None).ok()?.columns,
                false => recorded.keys.iter().map(Name::new).collect(),
            };
            let own_name = TableName::of_file(&self.folder.join(table).file_name()?.to_string_lossy());
            Some(KeptTable {
                label: Shown(&self.folder.join(relative)).to_string(),
                name: if has_sheets { file.name } else { own_name },
                columns: [columns, partitions.clone()].concat(),
                provenance: recorded.provenance.clone(),
            })
        });
        described.collect()
    }
}
