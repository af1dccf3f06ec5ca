//! Rows for tables that an application's migrations have made, in one transaction.

use bokashi_connector::rows::TableRows;
use bokashi_connector::{ColumnSchema, Monitor, Overwrite, Sink, SinkOptions, Written, records_migrations};
use bokashi_policy::{Code, Problem, listed};

use super::import::{Shape, table_names};
use crate::catalog::{Catalog, ObjectKind, ObjectName, Privileges, Table};
use crate::connect::{Address, Session};
use crate::{all_of, ident};

pub(crate) struct RowsOnly {
    session: Session,
    place: String,
    catalog: Catalog,
    /// For each of the copy's tables, unless it keeps its own rows: its position in the catalog, and its columns.
    targets: Vec<Option<(usize, Shape)>>,
    warnings: Vec<Problem>,
}

fn unsupported(cause: String) -> Problem {
    Code::Unsupported.error(cause).help("leave out `--rows-only`, so that the copy brings its own tables")
}

impl RowsOnly {
    pub fn plan(to: &Address, options: SinkOptions) -> Result<RowsOnly, Problem> {
        if !options.target.after.is_empty() {
            return Err(unsupported("on MySQL a script cannot share the transaction of `--rows-only`".into()));
        }
        let session = Session::open(to)?;
        let (catalog, mut targets) = (Catalog::read_whole(&session).map_err(|problem| problem.within(to))?, Vec::new());
        super::refuse_source(&session, to)?;
        if Privileges::of(&session)?.hidden_triggers().is_some() {
            let problem =
                Code::PermissionDenied.error(format!("the login may not list the triggers of {to}, which would fire"));
            return Err(problem.help("grant it TRIGGER"));
        }
        let (objects, mut filled, mut ledgers) =
            (ObjectName::all(&session, &catalog.database)?, Vec::new(), Vec::new());
        for ((table, _), name) in options.tables.iter().zip(table_names(&options)?) {
            let lacking = |what: String| {
                Code::UnmatchedName
                    .error(format!("the destination lacks {what} of `{}`", table.name))
                    .help("run the same migrations there as in the source, or leave the table out with `--only`")
            };
            let at = catalog.tables.iter().position(|it| it.name == name).ok_or_else(|| lacking("the table".into()))?;
            let own = &catalog.tables[at];
            if !own.is_transactional() || objects.iter().any(|it| it.kind == ObjectKind::Trigger && it.table == name) {
                return Err(unsupported(format!(
                    "`{name}` has triggers, which would fire, or an engine that cannot roll back"
                )));
            }
            let column = |it: &ColumnSchema| match own.position(it.name.as_str()) {
                Some(at) => Ok((own.columns[at].clone(), it.ty.clone())),
                None => Err(lacking(listed([&it.name]))),
            };
            let shape = Shape::new(&name, table.columns.iter().map(column).collect::<Result<_, _>>()?);
            let has_rows = session.has_any(&ident(&name))?;
            // Its rows describe the destination's own schema.
            let is_ledger = has_rows && records_migrations(&name);
            if is_ledger { &mut ledgers } else { &mut filled }.extend(has_rows.then_some(name));
            targets.push((!is_ledger).then_some((at, shape)));
        }
        if !filled.is_empty() && options.target.overwrite != Overwrite::Everything {
            return Err(Code::DestinationExists
                .error(format!("the copy would erase the rows of {}", listed(filled)))
                .help(format!("pass `--replace --destroy {}`, which empties only the copied tables", to.database)));
        }
        let warning = Code::NotCopied.warning(format!("these keep the destination's migrations: {}", listed(&ledgers)));
        let warnings = Vec::from_iter((!ledgers.is_empty()).then_some(warning));
        Ok(RowsOnly { session, place: to.to_string(), catalog, targets, warnings })
    }

    /// The server does not check a key again when `foreign_key_checks` is turned back on.
    fn check_references(&self) -> Result<(), Problem> {
        let is_filled = |table: usize| self.targets.iter().flatten().any(|(at, _)| *at == table);
        for (at, child) in self.catalog.tables.iter().enumerate() {
            for key in child.foreign_keys.iter().filter(|key| is_filled(at) || is_filled(key.parent)) {
                let parent = &self.catalog.tables[key.parent];
                let name = |table: &Table, at: usize| ident(&table.columns[at].name);
                let is_given =
                    all_of(key.columns.iter().map(|&(own, _)| format!("child.{} is not null", name(child, own))));
                let is_it = all_of(
                    key.columns
                        .iter()
                        .map(|&(own, it)| format!("child.{} = parent.{}", name(child, own), name(parent, it))),
                );
                let parents = format!("select 1 from {} as parent where {is_it}", ident(&parent.name));
                if self
                    .session
                    .has_any(&format!("{} as child where {is_given} and not exists ({parents})", ident(&child.name)))?
                {
                    let problem = Code::MissingParents
                        .error(format!("rows of `{}` would lack theirs in `{}`", child.name, parent.name));
                    return Err(problem.help("copy both tables, and give both ends of their key the same tag"));
                }
            }
        }
        Ok(())
    }
}

impl Sink for RowsOnly {
    fn places(&self) -> Vec<String> {
        vec![self.place.clone(); self.targets.len()]
    }

    fn warnings(&self) -> Vec<Problem> {
        self.warnings.clone()
    }

    fn write(self: Box<Self>, rows: &[Box<dyn TableRows + '_>], monitor: Monitor) -> Result<Written, Problem> {
        let (session, mut counts) = (&self.session, Vec::new());
        session.execute("set foreign_key_checks = 0; begin")?;
        for (target, rows) in self.targets.iter().zip(rows) {
            counts.push(target.as_ref().map_or(Ok(0), |(at, shape)| {
                let name = &self.catalog.tables[*at].name;
                session.execute(&format!("delete from {}", ident(name))).map_err(|it| it.within(name))?;
                shape.fill(&**rows, monitor.progress, |insert, values| {
                    insert.run(session, values).map(drop).map_err(|it| it.within(name))
                })
            })?);
        }
        self.check_references()?;
        (monitor.final_check)()?;
        session.execute("commit")?;
        Ok(Written::of(counts, Vec::new()))
    }
}
