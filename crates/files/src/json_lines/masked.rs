//! JSON Lines with a mask for each key that needs one.

use bokashi_connector::rows::{Append, Encode, Encoded, decoded, first_refused_row};
use bokashi_connector::{ColumnMask, ColumnSchema, MaskMismatches, Progress, maskers};
use bokashi_mask::{CellMasker, Cells, Conventions, DecimalMark, JsonPath, Key, Mask, MaskMismatch, Type};
use bokashi_policy::{Name, Problem};

use super::batch::{Batch, Fault, Kinds, Row};
use super::spell::{is_json, write_string};
use super::{Chunk, Table, each_chunk};
use crate::delimited::bad_cell;
use crate::filter::FileFilter;
use crate::pieces::Joined;
use crate::writer::{self, Stream};
use crate::{Format, SourceFile};

pub(crate) struct Masked<'a> {
    table: &'a Table,
    maskers: Vec<Option<KeyMasker>>,
    column_masks: Vec<ColumnMask>,
    filter: Option<FileFilter>,
}

struct KeyMasker {
    strings: CellMasker,
    /// JSON's own numbers have a point, whatever those in its strings have.
    numbers: Option<CellMasker>,
    /// For arrays and objects, which `strings` would take for text.
    leaves: Option<CellMasker>,
    /// Whether a number can stay a number.
    keeps_kind: bool,
    gives_json: bool,
}

/// The mask for every leaf of a document.
fn for_leaves(mask: &Mask, declared: Option<&Type>) -> Result<Mask, MaskMismatch> {
    let whole = |branch: &Mask| match (branch, JsonPath::parse("$")) {
        (Mask::Keep | Mask::Nullify | Mask::Json { .. }, _) => Ok(branch.clone()),
        (_, Some(root)) if branch.by().is_none() && declared.is_none_or(|it| *it == Type::TEXT) => {
            Ok(Mask::Json { paths: vec![(root, branch.clone())], keep_rest: false })
        }
        _ => Err(MaskMismatch {
            reason: "it holds arrays or objects, which a mask with `by` or a tag with a `type` cannot reach".into(),
            help: "give it a `json` mask, or `nullify`".into(),
        }),
    };
    match mask {
        Mask::When { condition, branches } => Ok(Mask::When {
            condition: condition.clone(),
            branches: [whole(&branches[0])?, whole(&branches[1])?].into(),
        }),
        _ => whole(mask),
    }
}

impl Table {
    pub fn mask(
        &self,
        column_masks: &[ColumnMask],
        key: &Key,
        filter: Option<FileFilter>,
    ) -> Result<Masked<'_>, MaskMismatches> {
        let conventions = self.conventions();
        let of_json = Conventions { decimal_mark: DecimalMark::Point, ..conventions };
        let maskers = maskers(column_masks, |at, ColumnMask { mask, cell_type, .. }| {
            let leaves = self.kinds[at]
                .has_nested()
                .then(|| CellMasker::new(&for_leaves(mask, cell_type.as_ref())?, None, key, of_json));
            let keeps_kind = |it: &Mask| {
                matches!(it, Mask::Keep | Mask::Nullify | Mask::Permute | Mask::Bucket(_) | Mask::Json { .. })
            };
            Ok(KeyMasker {
                strings: CellMasker::new(mask, cell_type.as_ref(), key, conventions)?,
                numbers: (conventions.decimal_mark != DecimalMark::Point)
                    .then(|| CellMasker::new(mask, cell_type.as_ref(), key, of_json))
                    .transpose()?,
                leaves: leaves.transpose()?,
                keeps_kind: mask.branches().iter().all(keeps_kind),
                gives_json: matches!(mask, Mask::Json { .. }),
            })
        })?;
        Ok(Masked { table: self, maskers, column_masks: column_masks.into(), filter })
    }
}

impl Masked<'_> {
    /// What each column holds once it is masked, unless that is only nulls.
    pub fn types(&self) -> impl Iterator<Item = Option<Type>> {
        let masked = self.table.kinds.iter().zip(&self.maskers).zip(&self.column_masks);
        masked.enumerate().map(|(at, ((kinds, masker), how))| {
            if let Some(ty) = self.table.recorded_type(at).filter(|it| masker.is_none() || matches!(it, Type::Array(_))) {
                return Some(ty.clone());
            }
            Some(match (kinds.ty()?, masker) {
                (Type::Integer { .. }, _) if matches!(how.mask, Mask::Bucket(size) if size.to_string().contains('.')) => Type::Decimal(None),
                (ty @ Type::Json, _) => ty,
                (Type::Text { .. }, _) => Type::TEXT,
                _ if matches!(how.mask, Mask::Json { .. }) => Type::Json,
                (ty, None | Some(KeyMasker { keeps_kind: true, .. })) => ty,
                _ => Type::TEXT,
            })
        })
    }

    /// As JSON Lines, each as it was but for its masked values.
    pub fn splice(
        &self,
        file: &SourceFile,
        (to, format): (Stream, Format),
        with_rows: bool,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let (mut sink, encoder) = writer::open(to, format, &[] as &[ColumnSchema], None)?;
        let encode = |batch: &Batch, masked: Vec<Option<Cells>>| {
            encoder.encode_text(self.spliced(batch, &masked)).map(|it| Box::new(it) as Encoded).map_err(Fault::anywhere)
        };
        let append = &mut |piece| sink.append(decoded(piece)?);
        let rows =
            with_rows.then(|| self.pieces(file, writer::chunk_bytes(format), encode, append, progress)).transpose()?;
        sink.finish().map(|()| rows.unwrap_or(0))
    }

    pub fn batches(
        &self,
        file: &SourceFile,
        bytes: usize,
        encode: Encode,
        append: Append,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let completed = |batch: &Batch, masked: Vec<Option<Cells>>| -> Result<Vec<Cells>, Fault> {
            masked
                .into_iter()
                .enumerate()
                .map(|(column, cells)| {
                    Ok(self.table.as_recorded(batch, column, cells.map_or_else(|| batch.cells(column), Ok)?))
                })
                .collect()
        };
        let encode = |batch: &Batch, masked| {
            encode(completed(batch, masked)?).or_else(|problem| {
                let culprit = first_refused_row(&completed(batch, self.mask_batch(batch)?)?, encode);
                Err(culprit.map_or(Fault::anywhere(problem), |(row, it)| Fault::at(batch.rows[row].lines, it)))
            })
        };
        self.pieces(file, bytes, encode, append, progress)
    }

    fn pieces(
        &self,
        file: &SourceFile,
        bytes: usize,
        encode: impl Fn(&Batch, Vec<Option<Cells>>) -> Result<Encoded, Fault> + Sync,
        append: Append,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let work = |_, chunk: &Chunk| {
            let mut batch = Batch::read(chunk, self.table)?;
            if let Some(filter) = &self.filter {
                let mut is_kept = filter.keeps(batch.all_cells(filter.columns())?, batch.rows.len()).into_iter();
                batch.rows.retain(|_| is_kept.next() == Some(true));
            }
            for (column, watch) in
                self.column_masks.iter().enumerate().filter_map(|(at, it)| Some((at, it.watch.as_ref()?)))
            {
                let outcome = match batch.plain_texts(column) {
                    Some(texts) => watch.look_within(batch.bytes, texts.flatten().map(|it| batch.span(it))),
                    None => watch.look(batch.texts(column)?.iter().flatten().map(|it| it.as_bytes())),
                };
                outcome.map_err(Fault::anywhere)?;
            }
            Ok((encode(&batch, self.mask_batch(&batch)?)?, batch.rows.len() as u64))
        };
        let mut count = 0;
        each_chunk(file, (self.table.options, self.table.chunk_bytes(bytes)), progress, work, |(piece, rows), _| {
            count += rows;
            append(piece).map(|()| true)
        })?;
        Ok(count)
    }

    fn mask_batch(&self, batch: &Batch) -> Result<Vec<Option<Cells>>, Fault> {
        let masked = |(column, masker): (usize, &Option<KeyMasker>)| {
            masker.as_ref().map(|it| self.mask(batch, column, it)).transpose()
        };
        self.maskers.iter().enumerate().map(masked).collect()
    }

    fn mask(&self, batch: &Batch, column: usize, masker: &KeyMasker) -> Result<Cells, Fault> {
        let (how, texts) = (&self.column_masks[column], batch.texts(column)?);
        let by = how.by_cells(batch.all_cells(how.inputs())?, batch.rows.len());
        let all = [Some(&masker.strings), masker.numbers.as_ref(), masker.leaves.as_ref()];
        let position = |row: &Row| match batch.value(row, column).and_then(|raw| raw.bytes().next()) {
            Some(b'{' | b'[') => 2,
            Some(b'-' | b'0'..=b'9') if masker.numbers.is_some() => 1,
            _ => 0,
        };
        let mut masked: Option<Cells> = None;
        for (at, masker) in all.into_iter().enumerate().filter_map(|(at, it)| Some((at, it?))) {
            let cells =
                texts.iter().zip(&batch.rows).map(|(text, row)| text.as_deref().filter(|_| position(row) == at));
            let those = masker.mask(&Vec::from_iter(cells), &Vec::from_iter(by.iter())).map_err(|bad| {
                Fault::at(batch.rows[bad.row].lines, bad_cell(Name::new(&self.table.keys[column]), bad))
            })?;
            masked = Some(match masked {
                Some(others) => others.iter().zip(those.iter()).map(|(other, own)| other.or(own)).collect(),
                None => those,
            });
        }
        Ok(masked.unwrap_or_default())
    }

    fn spliced(&self, batch: &Batch, masked: &[Option<Cells>]) -> Vec<u8> {
        let columns = masked.iter().zip(&self.maskers).enumerate();
        let columns = Vec::from_iter(columns.filter_map(|(at, (cells, masker))| {
            let has_escapes =
                cells.as_ref()?.text().bytes().fold(false, |any, it| any | matches!(it, ..0x20 | b'"' | b'\\'));
            Some((at, cells.as_ref()?, masker.as_ref()?, has_escapes))
        }));
        // An escape has up to six bytes for one, and a value may gain quotes or become `null`.
        let most =
            |cells: &Cells, has_escapes| cells.text().len() * if has_escapes { 6 } else { 1 } + 4 * batch.rows.len();
        let added = columns.iter().map(|&(_, cells, _, has_escapes)| most(cells, has_escapes)).sum::<usize>();
        let (mut out, mut edits, mut spelt) = (Joined::of_at_most(batch.bytes.len() + added), Vec::new(), Vec::new());
        let offset = |part: &str| batch.span(part).start;
        for (index, row) in batch.rows.iter().enumerate() {
            edits.extend(columns.iter().filter_map(|column| Some((batch.value(row, column.0)?, column))));
            if !edits.is_sorted_by_key(|(raw, _)| raw.as_ptr()) {
                edits.sort_unstable_by_key(|(raw, _)| raw.as_ptr());
            }
            let mut copied_to = offset(row.line);
            for (raw, &(_, cells, masker, has_escapes)) in edits.drain(..) {
                let (start, cell) = (offset(raw), cells.span(index));
                if !has_escapes && !cell.is_empty() && raw.starts_with('"') {
                    // The string's own quotes stay.
                    out.append(batch.bytes, copied_to..start + 1);
                    out.append(cells.text().as_bytes(), cell);
                    copied_to = start + raw.len() - 1;
                    continue;
                }
                out.append(batch.bytes, copied_to..start);
                let is_bare = |text: &str| {
                    let keeps_kind =
                        (masker.keeps_kind || raw.starts_with(['{', '['])) && Kinds::of(text).is_like(Kinds::of(raw));
                    !raw.starts_with('"') && (text == raw || ((keeps_kind || masker.gives_json) && is_json(text)))
                };
                match cells.get(index) {
                    None => out.append_all(b"null"),
                    Some(text) if is_bare(text) => out.append_all(text.as_bytes()),
                    Some(text) => {
                        spelt.clear();
                        write_string(&mut spelt, text);
                        out.append_all(&spelt);
                    }
                }
                copied_to = start + raw.len();
            }
            out.append(batch.bytes, copied_to..offset(row.line) + row.line.len());
        }
        out.finish()
    }
}
