//! A copy from one file to another. No row leaves DuckDB but to be masked.

use std::cell::RefCell;

use bokashi_mask::{Mask, Type};
use bokashi_policy::{Problem, listed};

use super::Source;
use super::destination::{COPY, Destination, mark};
use super::structure::Structure;
use crate::Progress;
use crate::duckdb::catalog::{Constraint, Object, Relation};
use crate::duckdb::connect::{Failure, PLACE};
use crate::duckdb::tokens::{portable, tokens, unquoted};
use crate::duckdb::{Address, ident, literal, qualified};
use crate::warehouse::{Order, Selection, Source as _, Transfer};

pub(super) struct Run<'a> {
    source: &'a Source,
    selections: &'a [(Selection, &'a str)],
    tier: &'a str,
    structure: Structure<'a>,
    objects: Vec<Object>,
    destination: Destination,
    warnings: RefCell<Vec<Problem>>,
}

/// The positions of the tables, each after those that it references.
fn parents_first(tables: &[Relation]) -> Vec<usize> {
    let (mut order, mut is_placed) = (Vec::new(), vec![false; tables.len()]);
    loop {
        let before = order.len();
        for (at, table) in tables.iter().enumerate() {
            if !is_placed[at] && table.parents(tables).all(|(_, parent)| parent == at || is_placed[parent]) {
                is_placed[at] = true;
                order.push(at);
            }
        }
        if order.len() == before {
            // DuckDB allows no cycle. If there were one, creating its tables would fail.
            order.extend((0..tables.len()).filter(|&at| !is_placed[at]));
            return order;
        }
    }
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
        let tier = order.policy.tier_name(order.tier);
        Ok(Run { source, selections: order.selections, tier, structure, objects, destination, warnings })
    }

    fn execute(&self, sql: &str) -> Result<(), Failure> {
        self.source.session.execute(sql)
    }

    fn comment(&self, kind: &str, path: &str, comment: &Option<String>) -> Result<(), Failure> {
        comment.iter().try_for_each(|text| self.execute(&format!("comment on {kind} {path} is {}", literal(text))))
    }

    /// Schemas, sequences, macros and types. Only DuckDB can copy a macro whole, and it then copies all the
    /// structure, so that is pruned in memory first.
    fn create_objects(&self) -> Result<(), Failure> {
        let Source { session, tables, views, withheld, .. } = self.source;
        let types = || self.objects.iter().filter(|it| it.kind == "type");
        self.execute(&format!("copy from database {PLACE} to memory (schema)"))?;
        let children_first = |all| parents_first(all).into_iter().rev().map(move |at| &all[at]);
        for relation in views.iter().chain(children_first(withheld)).chain(children_first(tables)) {
            self.execute(&format!("drop {} if exists {} cascade", relation.kind, relation.path("memory")))?;
        }
        for Object { schema, name, .. } in types() {
            self.execute(&format!("drop type if exists {} cascade", qualified(["memory", schema, name])))?;
        }
        self.execute(&format!("copy from database memory to {COPY} (schema)"))?;
        for Object { schema, name, comment, .. } in types() {
            let spelt: String =
                session.value(&format!("typeof(cast(null as {}))", qualified([PLACE, schema, name])), "")?;
            let path = qualified([COPY, schema, name]);
            self.execute(&format!("create type {path} as {}", self.structure.scrubbed(&spelt)))?;
            self.comment("type", &path, comment)?;
        }
        Ok(())
    }

    fn describe(&self, relation: &Relation, tier: &str) -> Result<(), Problem> {
        for column in &relation.columns {
            self.comment("column", &format!("{}.{}", relation.path(COPY), ident(&column.name)), &column.comment)?;
        }
        mark(&self.source.session, relation, tier)
    }

    /// Returns the number of rows.
    fn copy_table(&self, selection: &Selection, tier: &str) -> Result<u64, Problem> {
        let (session, table) = (&self.source.session, &self.source.tables[selection.table]);
        let use_schema = |database| self.execute(&format!("use {}", qualified([database, &table.schema])));
        use_schema(COPY)?;
        self.execute(&self.structure.create_table(selection))?;
        self.describe(table, tier)?;
        // The user's own SQL names what the source has.
        use_schema(PLACE)?;
        let (rows, insert) = (self.source.query(selection)?, format!("insert into {} by name", table.path(COPY)));
        let own_keys = table.parents(&self.source.tables).filter(|(_, parent)| *parent == selection.table);
        let count = match Vec::from_iter(own_keys.map(|(key, _)| key))[..] {
            [] => session.change(&format!("{insert} from {rows}"))?,
            ref keys => self.insert_by_generation(table, keys, &insert, &rows)?,
        };
        use_schema(COPY)?;
        for index in &table.indexes {
            self.execute(&self.structure.scrubbed(&index.sql))?;
            self.comment("index", &qualified([COPY, &table.schema, &index.name]), &index.comment)?;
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
            created.iter().try_for_each(|view| self.describe(view, self.tier).map_err(|it| it.within(view)))?;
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
            self.create_objects()?;
            let mut rows = vec![0; self.selections.len()];
            for table in parents_first(tables) {
                let Some(at) = self.selections.iter().position(|(it, _)| it.table == table) else { continue };
                let (selection, tier) = &self.selections[at];
                rows[at] = self.copy_table(selection, tier).map_err(|problem| problem.within(&tables[table]))?;
                progress(self.source.bytes(table));
            }
            self.create_views().map(|()| rows)
        })
    }

    fn warnings(&self) -> Vec<Problem> {
        self.warnings.borrow().clone()
    }
}
