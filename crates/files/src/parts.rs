//! A table whose rows are in several files, and some of whose columns may be the names of their folders.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use bokashi_mask::{CellMasker, Cells, Conventions, Key, MaskMismatch, Type};
use bokashi_policy::{Mention, Name, Problem};

use super::filter::{FileColumn, FileFilter};
use super::layout::{Membership, Partition};
use super::sample::Take;
use super::{FileTable, MaskedTable, ReadOptions, Rows, SourceFile, rows};
use bokashi_connector::rows::{Append, Encode, TableRows, row_count};
use bokashi_connector::sample::RowChoice;
use bokashi_connector::{ColumnMask, MaskMismatches, Progress, maskers};

pub(super) struct Table {
    pub parts: Vec<Part>,
    pub columns: Vec<Name>,
    pub types: Vec<Type>,
    /// For the dates and numbers in folders' names.
    conventions: Conventions,
}

pub(super) struct Part {
    pub file: FileTable,
    /// The position in the table of each of the file's columns.
    positions: Vec<usize>,
    partitions: PartitionValues,
}

/// By the position of each one's column in the table, in the order of their folders.
type PartitionValues = Vec<(usize, Option<String>)>;

pub(super) struct Masked<'a> {
    table: &'a Table,
    pub parts: Vec<MaskedPart<'a>>,
    pub masks_partitions: bool,
}

pub(super) struct MaskedPart<'a> {
    pub file: MaskedTable<'a>,
    partitions: PartitionValues,
    /// Its path within a copy, without the extension.
    pub relative_stem: PathBuf,
}

impl Table {
    pub fn open(
        files: &[SourceFile],
        options: ReadOptions,
        mention: &dyn Fn(&Name) -> Mention,
    ) -> Result<Table, Problem> {
        let files = files.iter().map(|file| FileTable::open(file, options, mention)).collect::<Result<Vec<_>, _>>()?;
        let distinct = |names: &[Name]| HashSet::<&str>::from_iter(names.iter().map(Name::folded)).len();
        // `Mail` in one part is `mail` in another, unless some part has both.
        let is_case_telling = files.iter().any(|file| distinct(&file.columns) < file.columns.len());
        let (mut columns, mut types, mut known) = (Vec::new(), Vec::<Type>::new(), HashMap::new());
        let mut position = |name: Name, ty: Option<Type>| {
            let key = if is_case_telling { name.as_str() } else { name.folded() };
            let position = *known.entry(key.to_owned()).or_insert(columns.len());
            if position == columns.len() {
                columns.push(name);
                types.push(ty.unwrap_or(Type::TEXT));
            } else if ty.is_some_and(|ty| ty != types[position]) {
                // Only text holds the values of both.
                types[position] = Type::TEXT;
            }
            position
        };
        let mut parts = Vec::new();
        for file in files {
            let positions = file.columns.iter().zip(file.types()).map(|(name, ty)| position(name.clone(), Some(ty)));
            parts.push(Part { positions: positions.collect(), file, partitions: Vec::new() });
        }
        for part in &mut parts {
            let partitions = folders(&part.file.file).filter_map(Partition::parse);
            part.partitions = partitions.map(|it| (position(Name::new(it.column), None), it.value)).collect();
        }
        Ok(Table { parts, columns, types, conventions: options.conventions() })
    }

    pub fn read<T: Send>(&self, work: rows::Work<T>, consume: rows::Consume<T>) -> Result<(), Problem> {
        let (mut pieces, mut goes_on) = (0, true);
        for part in &self.parts {
            let first = pieces;
            let work = |number: usize, rows: Rows| {
                work(first + number, Rows { columns: self.spread(part, &part.partitions, rows.columns), ..rows })
            };
            part.file.read(&work, &mut |line, done| {
                (pieces, goes_on) = (pieces + 1, consume(line, done)?);
                Ok(goes_on)
            })?;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Every part gives some rows, so that each folder's name is among them.
    pub fn read_columns(&self, columns: &[usize], choice: RowChoice, take: Take) -> Result<(), Problem> {
        let share = |rows: u64| rows.div_ceil(self.parts.len() as u64);
        let choice = match choice {
            RowChoice::All => choice,
            RowChoice::First(rows) => RowChoice::First(share(rows)),
            RowChoice::Spread(rows) => RowChoice::Spread(share(rows)),
        };
        for part in &self.parts {
            let located = Vec::from_iter(columns.iter().map(|&column| part.locate(column)));
            let mut own = Vec::from_iter(located.iter().filter_map(FileColumn::position));
            // Only a column of the file can tell how many rows it has.
            own.extend(own.is_empty().then_some(0));
            part.file.read_columns(&own, choice, &|cells| {
                let rows = row_count(&cells);
                take(FileColumn::gather(&located, cells, rows))
            })?;
        }
        Ok(())
    }

    /// A part's columns as the table's. Those that it lacks are NULL.
    fn spread(&self, part: &Part, partitions: &PartitionValues, own: Vec<Cells>) -> Vec<Cells> {
        let rows = own.first().map_or(0, |cells| cells.iter().len());
        let repeated = |value: Option<&str>| Cells::from_iter(std::iter::repeat_n(value, rows));
        let mut all: Vec<Option<Cells>> = self.columns.iter().map(|_| None).collect();
        partitions.iter().for_each(|(position, value)| all[*position] = Some(repeated(value.as_deref())));
        part.positions.iter().zip(own).for_each(|(position, cells)| all[*position] = Some(cells));
        all.into_iter().map(|cells| cells.unwrap_or_else(|| repeated(None))).collect()
    }

    pub fn mask(
        &self,
        column_masks: &[ColumnMask],
        key: &Key,
        filter: Option<FileFilter>,
    ) -> Result<Masked<'_>, MaskMismatches> {
        let mut is_partition = vec![false; self.columns.len()];
        self.parts.iter().flat_map(|part| &part.partitions).for_each(|(position, _)| is_partition[*position] = true);
        let maskers = maskers(column_masks, |position, column_mask| {
            let masker = || CellMasker::new(&column_mask.mask, column_mask.cell_type.as_ref(), key, self.conventions);
            is_partition[position].then(masker).transpose()
        })?;
        let maskers = Vec::from_iter(maskers.into_iter().map(Option::flatten));
        let masks_partitions = maskers.iter().any(Option::is_some);
        let mut parts = Vec::new();
        for (number, part) in self.parts.iter().enumerate() {
            let partitions = part.masked_partitions(column_masks, &maskers).map_err(|mismatch| vec![mismatch])?;
            let relative_stem = match masks_partitions {
                true => self.masked_stem(&part.file.file, &partitions, number),
                false => part.file.file.relative_stem.clone(),
            };
            let filter = filter.as_ref().map(|it| it.in_part(|column| part.locate(column)));
            parts.push(MaskedPart { file: part.mask(column_masks, key, filter)?, partitions, relative_stem });
        }
        Ok(Masked { table: self, parts, masks_partitions })
    }

    /// A mask can merge two partitions, so their files are numbered afresh.
    fn masked_stem(&self, file: &SourceFile, partitions: &PartitionValues, number: usize) -> PathBuf {
        let mut masked = partitions.iter().map(|(position, value)| {
            Partition { column: self.columns[*position].to_string(), value: value.clone() }.folder_name()
        });
        let mut stem = PathBuf::new();
        for folder in folders(file) {
            stem.push(Partition::parse(folder).and_then(|_| masked.next()).map_or(folder.to_owned(), Into::into));
        }
        let is_named_after_table = !Membership::by_name(&file.relative_stem).is_part;
        let is_partitioned = !partitions.is_empty();
        stem.extend(file.relative_stem.file_name().filter(|_| is_named_after_table && is_partitioned));
        stem.join(format!("part-{number:05}"))
    }
}

fn folders(file: &SourceFile) -> impl Iterator<Item = &std::ffi::OsStr> {
    file.relative_stem.parent().into_iter().flatten()
}

fn out_of_reach() -> MaskMismatch {
    MaskMismatch {
        reason: "it and the columns that its mask reads are not all in each file, or all in the folders' names".into(),
        help: "choose another `by` or `if`, or export the table without partitions".into(),
    }
}

impl Part {
    fn locate(&self, column: usize) -> FileColumn {
        let constant = || self.partitions.iter().find(|(at, _)| *at == column).and_then(|(_, value)| value.clone());
        self.positions
            .iter()
            .position(|it| *it == column)
            .map_or_else(|| FileColumn::Constant(constant()), FileColumn::At)
    }

    fn mask(
        &self,
        column_masks: &[ColumnMask],
        key: &Key,
        filter: Option<FileFilter>,
    ) -> Result<MaskedTable<'_>, MaskMismatches> {
        let own = |&position: &usize| {
            let find =
                |by| self.positions.iter().position(|it| *it == by).ok_or_else(|| vec![(position, out_of_reach())]);
            let how = &column_masks[position];
            let tested = how.tested.iter().copied().map(find).collect::<Result<_, _>>()?;
            Ok(ColumnMask { by: how.by.map(find).transpose()?, tested, ..how.clone() })
        };
        let own = self.positions.iter().map(own).collect::<Result<Vec<_>, MaskMismatches>>()?;
        let in_table = |mismatches: MaskMismatches| {
            mismatches.into_iter().map(|(at, mismatch)| (self.positions[at], mismatch)).collect()
        };
        self.file.mask(&own, key, filter).map_err(in_table)
    }

    fn masked_partitions(
        &self,
        column_masks: &[ColumnMask],
        maskers: &[Option<CellMasker>],
    ) -> Result<PartitionValues, (usize, MaskMismatch)> {
        let masked = |(position, value): &(usize, Option<String>)| {
            let Some(masker) = &maskers[*position] else { return Ok((*position, value.clone())) };
            let find = |by| self.partitions.iter().find(|(it, _)| *it == by).ok_or_else(|| (*position, out_of_reach()));
            let how = &column_masks[*position];
            let inputs =
                how.inputs().into_iter().map(|it| find(it).map(|(_, value)| Cells::from_iter([value.as_deref()])));
            let by = how.by_cells(inputs.collect::<Result<_, _>>()?, 1);
            let cells = masker.mask(&[value.as_deref()], &Vec::from_iter(by.iter())).map_err(|bad| {
                let reason = format!("a folder of {} does not name a valid {}", self.file.file, bad.expected);
                (*position, MaskMismatch { reason, help: "rename that folder, or choose another mask".into() })
            })?;
            Ok((*position, cells.get(0).map(String::from)))
        };
        self.partitions.iter().map(masked).collect()
    }
}

impl Masked<'_> {
    /// Those on which the parts agree, and else text.
    pub fn json_types(&self) -> Vec<Option<Type>> {
        let mut types = vec![None; self.table.columns.len()];
        for (part, masked) in self.table.parts.iter().zip(&self.parts) {
            let own =
                part.positions.iter().copied().zip(masked.file.json_types()).filter_map(|(at, ty)| Some((at, ty?)));
            for (at, ty) in own {
                types[at] = Some(if types[at].as_ref().is_none_or(|it| *it == ty) { ty } else { Type::TEXT });
            }
        }
        // A folder's name is text.
        let named = self.parts.iter().flat_map(|part| &part.partitions);
        named.for_each(|(at, _)| types[*at] = None);
        types
    }

    /// In them the partitions are columns.
    pub fn batches(&self, bytes: usize, encode: Encode, append: Append, progress: Progress) -> Result<u64, Problem> {
        let rows_of = |(part, masked): (&Part, &MaskedPart)| {
            let encode = |own| encode(self.table.spread(part, &masked.partitions, own));
            (&masked.file).batches(bytes, &encode, append, progress)
        };
        self.table.parts.iter().zip(&self.parts).map(rows_of).sum()
    }
}
