//! A copy from one file to another. No row leaves DuckDB but to be masked.

use std::cell::RefCell;

use bokashi_mask::{Mask, Type};
use bokashi_policy::{Problem, listed};

use super::destination::{COPY, Destination, mark};
use super::structure::Structure;
use super::{Source, objects};
use crate::duckdb::catalog::{Constraint, Object, Relation, parents_first};
use crate::duckdb::connect::{Failure, PLACE};
use crate::duckdb::tokens::{portable, tokens, unquoted};
use crate::duckdb::{Address, ident, literal, qualified};
use crate::warehouse::{Order, Selection, Source as _, Transfer};
use crate::{Progress, Provenance};

pub(super) struct Run<'a> {
    source: &'a Source,
    selections: &'a [(Selection, Provenance)],
    /// For the views.
    provenance: Provenance,
    structure: Structure<'a>,
    objects: Vec<Object>,
    destination: Destination,
    warnings: RefCell<Vec<Problem>>,
}

impl<'a> Run<'a> {
    pub fn plan(source: &'a Source, to: &Address, order: &Order<'a>) -> Result<Run<'a>, Problem> {
        if source.path == to.path {
            return Err(Problem::error(format!("{to} is the source itself")).help("copy to another file"));
        }
        let tables = Vec::from_iter(order.selections.iter().map(|(it, _)| source.tables[it.table].to_string()));
        let (objects, structure) = (Object::all(&source.session)?, Structure::of(source, order.selections));
        let destination = Destination::open(to, order.overwrite, &tables, &objects)?;
        let warnings = [destination.warnings.clone(), structure.warnings()].concat().into();
        let provenance = Provenance { tier: order.policy.tier_name(order.tier).into(), ..Provenance::default() };
        Ok(Run { source, selections: order.selections, provenance, structure, objects, destination, warnings })
    }

    fn execute(&self, sql: &str) -> Result<(), Failure> {
        self.source.session.execute(sql)
    }

    fn describe(&self, relation: &Relation, provenance: &Provenance) -> Result<(), Problem> {
        for column in &relation.columns {
            let path = format!("{}.{}", relation.path(COPY), ident(&column.name));
            self.source.session.comment("column", &path, &column.comment)?;
        }
        mark(&self.source.session, relation, provenance)
    }

    /// Returns the number of rows.
    fn copy_table(&self, selection: &Selection, provenance: &Provenance) -> Result<u64, Problem> {
        let (session, table) = (&self.source.session, &self.source.tables[selection.table]);
        let use_schema = |database| self.execute(&format!("use {}", qualified([database, &table.schema])));
        use_schema(COPY)?;
        self.execute(&self.structure.create_table(selection)).map_err(Failure::of_structure)?;
        // The user's own SQL names what the source has.
        use_schema(PLACE)?;
        let (rows, insert) = (self.source.query(selection)?, format!("insert into {} by name", table.path(COPY)));
        let own_keys = table.parents(&self.source.tables).filter(|(_, parent)| *parent == selection.table);
        let count = match Vec::from_iter(own_keys.map(|(key, _)| key))[..] {
            [] => session.change(&format!("{insert} from {rows}"))?,
            ref keys => self.insert_by_generation(table, keys, &insert, &rows)?,
        };
        use_schema(COPY)?;
        self.describe(table, provenance)?;
        for index in &table.indexes {
            self.execute(&self.structure.scrubbed(&index.sql))?;
            session.comment("index", &qualified([COPY, &table.schema, &index.name]), &index.comment)?;
        }
        self.warn_of_sequences(table, selection)?;
        Ok(count)
    }

    /// DuckDB cannot add a foreign key later, and finds a parent only if an earlier statement wrote it.
    fn insert_by_generation(
        &self,
        table: &Relation,
        keys: &[&Constraint],
        insert: &str,
        rows: &str,
    ) -> Result<u64, Failure> {
        let session = &self.source.session;
        let has_parent = |key: &&Constraint| {
            let pairs = || key.columns.iter().zip(&key.parent_columns).map(|(own, theirs)| (ident(own), ident(theirs)));
            let is_null = String::from_iter(pairs().map(|(own, _)| format!("child.{own} is null or ")));
            let is_it = Vec::from_iter(pairs().map(|(own, theirs)| format!("parent.{theirs} = child.{own}")));
            format!("({is_null}exists (from {} as parent where {}))", table.path(COPY), is_it.join(" and "))
        };
        let is_ready = Vec::from_iter(keys.iter().map(has_parent)).join(" and ");
        self.execute(&format!(
            "create or replace temp table bokashi_rest as select row_number() over () as bokashi_row, * from {rows}"
        ))?;
        let (columns, mut count) = (table.stored_names(), 0);
        loop {
            self.execute(&format!(
                "create or replace temp table bokashi_next as from bokashi_rest as child where {is_ready}"
            ))?;
            match session.change(&format!("{insert} select {columns} from bokashi_next order by bokashi_row"))? {
                // Any that are left have no parent, and fail.
                0 => return Ok(count + session.change(&format!("{insert} select {columns} from bokashi_rest"))?),
                added => count += added,
            }
            self.execute("delete from bokashi_rest where bokashi_row in (select bokashi_row from bokashi_next)")?;
        }
    }

    /// Of each that will one day draw a key that `permute` has used already.
    fn warn_of_sequences(&self, table: &Relation, selection: &Selection) -> Result<(), Failure> {
        for (at, column) in table.stored_columns().filter(|(_, it)| matches!(it.ty(), Type::Integer { .. })) {
            let default = column.expression.as_deref().filter(|it| it.starts_with("nextval("));
            let sequence = default.and_then(|it| tokens(it).find_map(|token| unquoted(token, "'")));
            let Some(sequence) = sequence.filter(|_| selection.treatments[at].mask == Mask::Permute) else { continue };
            let name = literal(sequence.rsplit('.').next().unwrap_or_default().trim_matches('"'));
            let next = format!(
                "select min(start_value) from duckdb_sequences() where database_name = '{COPY}' and sequence_name = {name}"
            );
            let is_ahead = format!("count(*) filter ({} >= ({next})) > 0", ident(&column.name));
            if self.source.session.value(&is_ahead, &format!("from {}", table.path(COPY)))? {
                let message = format!(
                    "`permute` left keys ahead of the sequence `{sequence}`, so a later insert can collide with one"
                );
                self.warnings.borrow_mut().push(Problem::warning(message).help("give new rows their keys yourself"));
            }
        }
        Ok(())
    }

    /// Each is bound afresh with nothing but the copy in reach, so none leads back to raw rows.
    fn create_views(&self) -> Result<(), Problem> {
        let Source { database, tables, views, .. } = self.source;
        self.execute(&format!("use {COPY}"))?;
        self.execute(&format!("detach {PLACE}"))?;
        self.execute("set enable_external_access = false")?;
        let schemas = Vec::from_iter(self.objects.iter().map(|it| it.schema.as_str()));
        let in_main =
            Vec::from_iter(tables.iter().chain(views).filter(|it| it.schema == "main").map(|it| it.name.as_str()));
        let mut waiting = Vec::from_iter(views);
        loop {
            let create = |view: &mut &Relation| {
                self.execute(&self.structure.scrubbed(&portable(&view.sql, database, &schemas, &in_main))).is_ok()
            };
            let created = Vec::from_iter(waiting.extract_if(.., create));
            if created.is_empty() {
                break;
            }
            created.iter().try_for_each(|view| self.describe(view, &self.provenance).map_err(|it| it.within(view)))?;
        }
        let message = format!("views not copied, since they need files, or what the copy lacks: {}", listed(&waiting));
        self.warnings.borrow_mut().extend((!waiting.is_empty()).then(|| Problem::warning(message)));
        Ok(())
    }
}

impl Transfer for Run<'_> {
    fn destinations(&self) -> Vec<(String, bool)> {
        vec![(self.destination.shown.clone(), false); self.selections.len()]
    }

    fn run(&self, progress: Progress) -> Result<Vec<u64>, Problem> {
        let Source { session, tables, .. } = self.source;
        // Whatever reads the source can read the copy.
        let storage: Option<String> = session.value(
            "rtrim(tags['storage_version'], '+')",
            &format!("from duckdb_databases() where database_name = '{PLACE}'"),
        )?;
        self.destination.write(session, storage.as_deref().filter(|it| !it.contains(' ')), |_| {
            let warning =
                objects::create(self.source, &self.objects, &self.structure).map_err(Failure::of_structure)?;
            self.warnings.borrow_mut().extend(warning);
            let mut rows = vec![0; self.selections.len()];
            for table in parents_first(tables) {
                let Some(at) = self.selections.iter().position(|(it, _)| it.table == table) else { continue };
                let (selection, provenance) = &self.selections[at];
                rows[at] = self.copy_table(selection, provenance).map_err(|problem| problem.within(&tables[table]))?;
                progress(self.source.bytes(table));
            }
            self.create_views().map(|()| rows)
        })
    }

    fn warnings(&self) -> Vec<Problem> {
        self.warnings.borrow().clone()
    }
}
