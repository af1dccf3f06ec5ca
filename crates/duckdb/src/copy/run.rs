//! A copy from one file to another. No row leaves DuckDB but to be masked.

use std::cell::RefCell;

use bokashi_policy::{Code, Problem, listed};

use super::destination::{COPY, Destination, mark};
use super::macros::Macro;
use super::structure::Structure;
use super::{Source, objects};
use crate::catalog::{Constraint, Object, Relation};
use crate::connect::{Failure, PLACE};
use crate::tokens::{portable, tokens};
use crate::{DatabaseFile, ident, qualified};
use bokashi_connector::copy::{CopyPlan, TableQuery};
use bokashi_connector::structure::Definition;
use bokashi_connector::{Monitor, Provenance, Source as _, Transfer, Written, parents_first};

pub(super) struct Run<'a> {
    source: &'a Source,
    /// Their positions in the source.
    tables: &'a [usize],
    /// For the views.
    provenance: Provenance,
    structure: Structure<'a>,
    objects: Vec<Object>,
    macros: Vec<Macro>,
    destination: Destination,
    warnings: RefCell<Vec<Problem>>,
}

impl<'a> Run<'a> {
    pub fn plan(source: &'a Source, plan: &'a CopyPlan, to: &DatabaseFile) -> Result<Run<'a>, Problem> {
        to.refuse_as_source(&source.file)?;
        let tables = Vec::from_iter(plan.tables.iter().map(|&table| source.tables[table].to_string()));
        let (objects, macros) = (Object::all(&source.session)?, Macro::all(&source.session)?);
        let destination = Destination::open(to, plan.target, &tables, &objects)?;
        let structure = Structure::of(source, plan, (&objects, &macros))?;
        let warnings = Vec::from_iter(destination.replacement.warning.clone()).into();
        let provenance = Provenance { tier: plan.target.tier_name().into(), ..Provenance::default() };
        Ok(Run { source, tables: &plan.tables, provenance, structure, objects, macros, destination, warnings })
    }

    fn execute(&self, sql: &str) -> Result<(), Failure> {
        self.source.session.execute(sql)
    }

    fn use_schema(&self, database: &str, schema: &str) -> Result<(), Failure> {
        self.execute(&format!("use {}", qualified([database, schema])))
    }

    fn warn(&self, what: &str, names: &[String]) {
        self.warnings
            .borrow_mut()
            .extend((!names.is_empty()).then(|| Code::NotCopied.warning(format!("{what}: {}", listed(names)))));
    }

    /// `table` is its position, unless it is a view.
    fn describe(&self, relation: &Relation, table: Option<usize>, provenance: &Provenance) -> Result<(), Problem> {
        for (at, column) in relation.columns.iter().enumerate() {
            let (path, name) =
                (format!("{}.{}", relation.path(COPY), ident(&column.name)), format!("{relation}.{}", column.name));
            let comment = self.structure.comment(&column.comment, &name, table.map(|table| (table, Some(at))));
            self.source.session.comment("column", &path, &comment)?;
        }
        let comment =
            self.structure.comment(&relation.comment, &relation.to_string(), table.map(|table| (table, None)));
        mark(&self.source.session, relation, comment.as_deref(), provenance)
    }

    /// Returns the number of rows.
    fn copy_table(&self, query: &TableQuery, rows: &str) -> Result<u64, Problem> {
        let (session, table) = (&self.source.session, &self.source.tables[query.table]);
        // The user's own SQL names what the source has.
        self.use_schema(PLACE, &table.schema)?;
        let create = self.structure.create_table(query, rows);
        self.use_schema(COPY, &table.schema)?;
        self.execute(&create).map_err(Failure::of_structure)?;
        self.use_schema(PLACE, &table.schema)?;
        let insert = format!("insert into {} by name", table.path(COPY));
        let own_keys = table.parents(&self.source.tables).filter(|(_, parent)| *parent == query.table);
        let count = match Vec::from_iter(own_keys.map(|(key, _)| key))[..] {
            [] => session.change(&format!("{insert} from {rows}"))?,
            ref keys => self.insert_by_generation(table, keys, &insert, rows)?,
        };
        self.use_schema(COPY, &table.schema)?;
        self.describe(table, Some(query.table), &query.provenance)?;
        self.create_indexes(table, query).map(|()| count)
    }

    fn create_indexes(&self, table: &Relation, query: &TableQuery) -> Result<(), Problem> {
        let is_changed = |at: usize| {
            let declared = &table.columns[at].declared;
            query.masks[at].is_some() || self.structure.without_raw_enums(declared) != *declared
        };
        let mut unfit = Vec::new();
        for index in &table.indexes {
            let (name, owners) = (format!("index {}.{}", table.schema, index.name), &[query.table]);
            let sql = self
                .structure
                .scrubbed(Definition { sql: &index.sql, owners, is_filter: true, ..Default::default() }, &name);
            match self.execute(&sql) {
                Err(failure) if failure.is_mismatch() && table.named_in(&sql).into_iter().any(is_changed) => {
                    unfit.push(name)
                }
                outcome => {
                    let comment = self.structure.comment(&index.comment, &name, Some((query.table, None)));
                    outcome?;
                    self.source.session.comment("index", &qualified([COPY, &table.schema, &index.name]), &comment)?;
                }
            }
        }
        self.warn("not copied, since only raw values fit their expressions", &unfit);
        Ok(())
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

    /// Without raw values, and without the source's own name.
    fn portable(&self, sql: &str, object: &str) -> String {
        let Source { database, tables, views, .. } = self.source;
        let schemas = Vec::from_iter(self.objects.iter().map(|it| it.schema.as_str()));
        let in_main =
            Vec::from_iter(tables.iter().chain(views).filter(|it| it.schema == "main").map(|it| it.name.as_str()));
        self.structure
            .scrubbed(Definition { sql: &portable(sql, database, &schemas, &in_main), ..Default::default() }, object)
    }

    /// Creates those that the copy has all the parts for, and leaves the others `waiting`. Returns whether there was any.
    fn create_macros(&self, waiting: &mut Vec<&Macro>) -> Result<bool, Failure> {
        let name = |it: &Macro| format!("macro {}.{}", it.schema, it.name);
        let create = |it: &mut &Macro| {
            self.use_schema(COPY, &it.schema).and_then(|()| self.execute(&self.portable(&it.sql, &name(it)))).is_ok()
        };
        let created = Vec::from_iter(waiting.extract_if(.., create));
        for it in &created {
            let comment = self.structure.comment(&it.comment, &name(it), None);
            self.source.session.comment(it.kind(), &qualified([COPY, &it.schema, &it.name]), &comment)?;
        }
        self.execute(&format!("use {COPY}")).map(|()| !created.is_empty())
    }

    /// Each is bound afresh with nothing but the copy in reach, so none leads back to raw rows.
    fn create_views(&self, mut macros: Vec<&Macro>) -> Result<(), Problem> {
        self.execute(&format!("use {COPY}"))?;
        self.execute(&format!("detach {PLACE}"))?;
        self.execute("set enable_external_access = false")?;
        let mut waiting = Vec::from_iter(&self.source.views);
        loop {
            let has_new_macros = self.create_macros(&mut macros)?;
            let create =
                |view: &mut &Relation| self.execute(&self.portable(&view.sql, &format!("view {view}"))).is_ok();
            let created = Vec::from_iter(waiting.extract_if(.., create));
            if created.is_empty() && !has_new_macros {
                break;
            }
            created
                .iter()
                .try_for_each(|view| self.describe(view, None, &self.provenance).map_err(|it| it.within(view)))?;
        }
        let names =
            waiting.iter().map(|it| it.to_string()).chain(macros.iter().map(|it| format!("{}.{}", it.schema, it.name)));
        self.warn("views and macros not copied, since they need files, or what the copy lacks", &Vec::from_iter(names));
        Ok(())
    }
}

impl Transfer for Run<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.destination.replacement.file.to_string(); self.tables.len()]
    }

    fn run(self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let Source { session, tables, .. } = self.source;
        // Whatever reads the source can read the copy.
        let storage: Option<String> = session.value(
            "rtrim(tags['storage_version'], '+')",
            &format!("from duckdb_databases() where database_name = '{PLACE}'"),
        )?;
        self.destination.write(session, storage.as_deref().filter(|it| !it.contains(' ')), |_| {
            let (selected, rows) = (&self.structure.selected, |it: &TableQuery| {
                self.source.masked_rows(it, &self.structure.severed[it.table])
            });
            let rows = selected.iter().map(|it| it.as_ref().map(rows).transpose()).collect::<Result<Vec<_>, _>>()?;
            self.execute(&format!("use {PLACE}"))?;
            let warning = objects::create(self.source, &self.objects, &self.structure, &rows)?;
            self.warnings.borrow_mut().extend(warning);
            // Tables may call these, which read nothing.
            let (mut scalars, late): (Vec<_>, Vec<_>) =
                self.macros.iter().partition(|it| !it.is_table && tokens(&it.sql).all(|token| token != "SELECT"));
            while self.create_macros(&mut scalars)? {}
            let mut counts = vec![0; tables.len()];
            for table in parents_first(tables.len(), |at| tables[at].parents(tables).map(|(_, parent)| parent)) {
                let Some((query, rows)) = selected[table].as_ref().zip(rows[table].as_ref()) else { continue };
                counts[table] = self.copy_table(query, rows).map_err(|problem| problem.within(&tables[table]))?;
                (monitor.progress)(self.source.info(table).bytes);
            }
            (monitor.final_check)()?;
            self.create_views([scalars, late].concat())?;
            Ok(Written::of(self.tables.iter().map(|&table| counts[table]), self.warnings()))
        })
    }

    fn warnings(&self) -> Vec<Problem> {
        [self.structure.warnings(), self.warnings.borrow().clone()].concat()
    }
}
