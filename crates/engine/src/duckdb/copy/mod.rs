//! A file as the source of a copy.

mod destination;
mod import;
mod macros;
mod objects;
mod run;
mod scrub;
mod structure;

use std::path::PathBuf;

use bokashi_mask::{Cells, Ident, Key, Mask, Type};
use bokashi_policy::access::{LOAD_SCHEMA, Occupant};
use bokashi_policy::{Catalog, ColumnId, Name, Origin, Policy, Problem, Table, TableName, listed};
pub(super) use import::{Import, create_from_parquet};

use super::catalog::{Column, Relation, links};
use super::connect::{PLACE, Session};
use super::types::to_text;
use super::{Address, ident, joined, masks};
use crate::sample::{LENGTH, SampledColumn, VALUES};
use crate::warehouse::{self, Export, Order, Rows, Selection, Transfer, Warehouse};
use crate::{Location, Misfits, Provenance, Treatment, agreed_key, key_for_one_run, maskers};

/// Of an export, so much text goes out at a time, and becomes a row group.
const PIECE_BYTES: usize = 8 << 20;

pub(super) struct Source {
    session: Session,
    path: PathBuf,
    database: String,
    tables: Vec<Relation>,
    views: Vec<Relation>,
    /// What holds K, or raw values under names that no rule would know.
    withheld: Vec<Relation>,
    key_table: Option<String>,
    key: Key,
    has_dbt: bool,
}

impl Source {
    pub fn open(address: &Address, policy: &Policy) -> Result<Source, Problem> {
        let (key_table, session) = (policy.key_table.clone()?, Session::reading(&address.path)?);
        let mut tables = Relation::all(&session)?;
        let holds_key = |it: &Relation| {
            let parts = key_table.iter().rev().map(Ident::name);
            parts.zip([&it.name, &it.schema]).all(|(wanted, own)| wanted.eq_ignore_ascii_case(own))
        };
        let key_table = tables.iter().find(|it| holds_key(it)).map(|it| it.path(PLACE));
        let is_leftover = |it: &Relation| ["__dbt_tmp", "__dbt_backup"].iter().any(|mark| it.name.contains(mark));
        // A full-text index keeps every word of its table.
        let text_indexes = tables.iter().filter(|it| it.schema.starts_with("fts_") && it.name == "dict");
        let mut closed = Vec::from_iter(text_indexes.map(|it| it.schema.clone()));
        closed.extend(["bokashi", LOAD_SCHEMA].map(String::from));
        let withheld = tables.extract_if(.., |it| holds_key(it) || is_leftover(it) || closed.contains(&it.schema));
        let withheld = withheld.collect();
        let has_manifest = policy.targets.iter().any(|(_, it)| it.as_ref().is_ok_and(|it| it.manifest.is_some()));
        Ok(Source {
            views: tables.extract_if(.., |it| !it.is_table()).collect(),
            path: address.path.clone(),
            database: address.database.clone(),
            key: Key::random().map_err(|cause| Problem::error(cause.to_string()).help("try again"))?,
            has_dbt: has_manifest || !matches!(policy.dbt, Ok(None)),
            session,
            tables,
            withheld,
            key_table,
        })
    }

    fn stored_key(&self) -> Result<Option<Key>, Problem> {
        let Some(table) = &self.key_table else { return Ok(None) };
        let problem =
            |cause: &str| Problem::error(format!("the key table {cause}")).help("store K in it, as its one row");
        match &self.session.values::<String>("k", &format!("from {table} limit 2"))?[..] {
            [] => Ok(None),
            [key] => Key::from_hex(key).map(Some).map_err(|_| problem("does not hold 64 hex digits")),
            _ => Err(problem("has several rows")),
        }
    }

    /// The masked rows, with the table's own names, and NULL in the `nulled` columns. It may be asked for once.
    fn query(&self, selection: &Selection, nulled: &[usize]) -> Result<String, Problem> {
        let table = &self.tables[selection.table];
        masks::provide(&self.session, table, selection, &self.key)?;
        let value = |(at, column): (usize, &Column)| {
            let value = selection.masks[at].clone().unwrap_or_else(|| ident(&column.name).to_string());
            if nulled.contains(&at) { format!("case when false then {value} end") } else { value }
        };
        let (values, filter) = (joined(table.stored_columns().map(value)), selection.rows.filter());
        Ok(format!("(select {values} from {}{filter}) as masked({})", table.path(PLACE), table.stored_names()))
    }

    /// Whether the copy of the column would hold times that are finer than other places' timestamps.
    fn has_nanoseconds(&self, selection: &Selection, at: usize) -> bool {
        let table = &self.tables[selection.table];
        let (column, mask) = (&table.columns[at], &selection.treatments[at].mask);
        let finer = || {
            format!(
                r"from {} where regexp_matches(cast({} as varchar), '\.\d{{7}}')",
                table.path(PLACE),
                ident(&column.name)
            )
        };
        column.declared == "TIMESTAMP_NS"
            && matches!(mask, Mask::Keep | Mask::Shift { .. } | Mask::Sql { .. })
            && !matches!(self.session.value("count(*)", &finer()), Ok(0))
    }

    fn sample_of(&self, table: &Relation, depth: usize) -> Result<Vec<SampledColumn>, Problem> {
        let uniques = table.uniques();
        let mut columns = Vec::from_iter(table.columns.iter().enumerate().map(|(at, column)| SampledColumn {
            is_required: column.is_required,
            is_unique: uniques.iter().any(|it| it.columns.contains(&at)),
            is_generated: column.is_generated,
            ..SampledColumn::new(&column.name, column.ty())
        }));
        let mut read = Vec::from_iter(columns.iter_mut().filter(|it| depth > 0 && it.is_worth_reading()));
        if !read.is_empty() {
            let cell = |it: &&mut SampledColumn| to_text(&ident(it.name.as_str()).to_string(), &it.ty);
            let cells = joined(read.iter().map(|it| format!("left({}, {LENGTH})", cell(it))));
            for chunk in self.session.chunks(&format!("select {cells} from {} limit {depth}", table.path(PLACE)))? {
                read.iter_mut().zip(chunk?).for_each(|(column, cells)| column.keep(cells.iter().flatten()));
                if read.iter().all(|column| column.values.len() == VALUES) {
                    break;
                }
            }
        }
        Ok(columns)
    }
}

/// Parquet files are written with no narrower integer, and with none that is unsigned.
fn exported(ty: Type) -> Type {
    match ty {
        Type::Integer { max: ..=0x7fff, .. } => Type::SMALLINT,
        Type::Integer { max: ..=0x7fff_ffff, .. } => Type::INTEGER,
        Type::Integer { .. } => Type::BIGINT,
        ty => ty,
    }
}

impl warehouse::Source for Source {
    fn describe(&self, _: bool) -> Catalog {
        let mut catalog = Catalog { links: links(&self.tables), ..Catalog::default() };
        for (index, table) in self.tables.iter().enumerate() {
            let computed = Vec::from_iter((0..table.columns.len()).filter(|&at| table.columns[at].is_generated));
            let id = |column| ColumnId { table: index, column };
            // A copy computes them afresh, but a model may have stored what it read of one.
            let derived = computed.iter().filter(|_| self.has_dbt);
            catalog
                .derivations
                .extend(derived.map(|&at| (id(at), Origin::computed_from(table.inputs(at).into_iter().map(id)))));
            catalog.tables.push(Table {
                name: TableName::in_schema(&self.database, &table.schema, &table.name),
                columns: table.columns.iter().map(|column| Name::new(&column.name)).collect(),
                computed,
                is_read: false,
            });
        }
        catalog
    }

    fn occupants(&self, names: &[[&str; 2]]) -> Result<Vec<Occupant>, Problem> {
        let named = self.tables.iter().chain(&self.views).filter(|it| names.contains(&[&it.schema, &it.name]));
        let occupant = |it: &Relation| Occupant {
            schema: it.schema.clone(),
            name: it.name.clone(),
            kind: it.kind.clone(),
            owner: String::new(),
            // Nothing tells, and no grant is at stake.
            is_built_by_dbt: Some(true),
            grantees: Vec::new(),
        };
        Ok(named.map(occupant).collect())
    }

    fn provenance(&self, table: usize) -> Option<Provenance> {
        self.tables[table].copy_mark().map(|mark| mark.provenance)
    }

    fn is_unchanged(&self, table: usize) -> Result<bool, Problem> {
        let table = &self.tables[table];
        let checksum = |provenance: &_| destination::checksum(&self.session, &table.path(PLACE), provenance);
        table.copy_mark().map_or(Ok(false), |mark| mark.proves(&table.columns_digest(), checksum))
    }

    fn bytes(&self, table: usize) -> u64 {
        self.tables[table].rows.saturating_mul(8 * self.tables[table].columns.len() as u64)
    }

    fn sample(&self, tables: &[usize], depth: usize) -> Result<Vec<Vec<SampledColumn>>, Problem> {
        let tables = tables.iter().map(|&table| &self.tables[table]);
        tables.map(|table| self.sample_of(table, depth).map_err(|problem| problem.within(table))).collect()
    }

    fn is_local(&self) -> bool {
        true
    }

    fn select(&self, table: usize, treatments: &[Treatment], rows: Rows) -> Result<Selection, Misfits> {
        let (relation, mut treatments) = (&self.tables[table], treatments.to_vec());
        for (_, treatment) in relation.columns.iter().zip(&mut treatments).filter(|(column, _)| column.is_generated) {
            treatment.mask = Mask::Keep;
        }
        let masks = maskers(&treatments, |column, treatment| masks::expression((table, relation), column, treatment))?;
        Ok(Selection { table, rows, masks, treatments })
    }

    fn recomputed_from(&self, table: usize, column: usize) -> Vec<usize> {
        self.tables[table].inputs(column)
    }

    fn review(&self, selections: &[&Selection], to: &Location) -> Result<Vec<Problem>, Problem> {
        let mut omitted = Vec::from_iter(self.withheld.iter().map(Relation::to_string));
        let mut problems = Vec::new();
        if matches!(to, Location::Warehouse(place) if place.of_kind::<Address>().is_some()) {
            problems = structure::broken_constraints(&self.tables, selections);
        } else {
            omitted.extend(self.views.iter().map(|view| format!("view {view}")));
            for table in selections.iter().map(|it| &self.tables[it.table]) {
                let generated = table.columns.iter().filter(|column| column.is_generated);
                omitted.extend(generated.map(|column| format!("generated column {table}.{}", column.name)));
            }
        }
        problems.extend((!omitted.is_empty()).then(|| Problem::warning(format!("not copied: {}", listed(&omitted)))));
        Ok(problems)
    }

    fn settle_key(&mut self, given: Option<Key>, _: &Location) -> Result<Option<Problem>, Problem> {
        let Some(key) = agreed_key(given, self.stored_key()?)? else { return Ok(Some(key_for_one_run())) };
        self.key = key;
        Ok(None)
    }

    fn provide_key(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn export<'a>(&'a self, selection: &'a Selection) -> Export<'a> {
        let table = &self.tables[selection.table];
        let stored = || table.stored_columns().map(|(_, column)| column);
        let texts = joined(stored().map(|column| to_text(&ident(&column.name).to_string(), &column.ty())));
        let ty = |(at, it): (usize, &Column)| {
            if self.has_nanoseconds(selection, at) { Type::TEXT } else { exported(it.ty()) }
        };
        Export {
            name: TableName::in_schema(&self.database, &table.schema, &table.name),
            columns: stored().map(|column| Name::new(&column.name)).collect(),
            types: table.stored_columns().map(ty).collect(),
            bytes: self.bytes(selection.table),
            read: Box::new(move |deliver| {
                let mut piece: Vec<Cells> = Vec::new();
                for chunk in self.session.chunks(&format!("select {texts} from {}", self.query(selection, &[])?))? {
                    let chunk = chunk?;
                    piece.resize_with(chunk.len(), Cells::default);
                    piece.iter_mut().zip(chunk).for_each(|(all, more)| more.iter().for_each(|cell| all.push(cell)));
                    if piece.iter().map(|cells| cells.text().len() + cells.iter().len()).sum::<usize>() > PIECE_BYTES {
                        deliver(std::mem::take(&mut piece))?;
                    }
                }
                deliver(piece)
            }),
        }
    }

    fn transfer<'a>(&'a self, to: &dyn Warehouse, order: &Order<'a>) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Ok(Box::new(run::Run::plan(self, to.of_kind().ok_or_else(|| to.refuses_import())?, order)?))
    }
}
