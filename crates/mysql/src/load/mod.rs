//! Loads. Rows are staged in a temporary table, and merged in one transaction.

mod masked;
mod merge;
mod stage;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use bokashi_access::LoadMasks;
use bokashi_connector::load::{
    self, Attempt, Classifying, Counts, Field, Fill, LoadRequest, LoadSchema, Mode, RowEncoder, StagedFlaw, Verdict,
};
use bokashi_mask::{Key, Type};
use bokashi_policy::{
    Class, Code, Load, LoadTable, MaskedValuePatterns, Name, Path, Policy, Problem, Severity, Strength, TableName,
    column_named,
};
use mysql::Value;

use crate::catalog::{Catalog, Column, Kind, Table};
use crate::connect::{Address, Failure, Session};
use crate::destination::{declared, exact_collation};
use crate::literal;
use crate::live::{Store, key_path, read_key};

/// Beside the loaded tables, so that a load needs no other database.
pub(crate) const HISTORY: &str = "bokashi_loads";

pub(crate) struct Loader<'a> {
    session: Session,
    name: &'a str,
    rules: &'a Load,
    is_dry: bool,
    catalog: Catalog,
    table_name: String,
    /// In the catalog. `None` if the table is yet to be created.
    position: Option<usize>,
    masks: LoadMasks,
    key: Option<Key>,
    /// The columns that the files fill.
    staged: RefCell<Vec<Column>>,
    /// The cells that the server refused as they were staged.
    flaws: RefCell<Vec<StagedFlaw>>,
}

/// An operator would need rights on the table, and with those could read it.
pub(crate) fn refuse_operators(name: &str, rules: &Load) -> Result<(), Problem> {
    let problem = Code::Unsupported.error(format!("the load `{name}` has `operators`, which MySQL does not support"));
    let help = "remove them, and run the load as a login that may read and write the table";
    if rules.operators.is_empty() { Ok(()) } else { Err(problem.help(help)) }
}

fn field(column: &Column) -> Field {
    let is_enum = column.declared.starts_with("enum(");
    let ty = match column.kind {
        Kind::Labels | Kind::Address => Type::Other(column.declared.split('(').next().unwrap_or_default().into()),
        Kind::Integer if column.declared == "tinyint(1)" => Type::Boolean,
        Kind::Integer | Kind::Bit if column.range().1 > i64::MAX.into() => Type::Decimal(Some((20, 0))),
        _ => column.ty(),
    };
    let places = match column.kind {
        Kind::Time | Kind::Datetime | Kind::Timestamp => Some(column.size(0).unwrap_or(0)),
        Kind::Decimal => column.size(1),
        _ => None,
    };
    Field {
        name: Name::new(&column.name),
        ty,
        is_required: column.is_required,
        has_default: column.has_default,
        is_generated: column.is_generated,
        labels: is_enum.then(|| column.labels()),
        signs: MaskedValuePatterns::default(),
        places: places.map(u32::cast_signed),
    }
}

impl<'a> Loader<'a> {
    pub fn open(
        address: &Address,
        &LoadRequest { name, rules, is_dry, .. }: &LoadRequest<'a>,
    ) -> Result<Loader<'a>, Problem> {
        refuse_operators(name, rules)?;
        let session = Session::open(address)?;
        if !session.lock(&format!("load {}", address.database.to_lowercase()), Duration::from_secs(60))? {
            return Err(Code::Locked.error(format!("another load into {address} is at work")).help("try again"));
        }
        let catalog = Catalog::read_whole(&session).map_err(|problem| problem.within(address))?;
        if let Some(mark) = catalog.tables.iter().flat_map(|it| &it.mark).find(|it| it.provenance.tier != "raw") {
            return Err(Code::TierMismatch
                .error(format!("{address} is a copy at tier `{}`, and the files are raw", mark.provenance.tier))
                .help("load them where the raw data is, and copy that again"));
        }
        let database = &catalog.database;
        let names = Vec::from_iter(catalog.tables.iter().map(|it| TableName::in_schema(database, database, &it.name)));
        let found = rules.find(database, names.iter(), str::to_owned);
        let (table_name, position) = match found.map_err(|problem| Problem { severity: Severity::Error, ..problem })? {
            LoadTable::At(at) => (catalog.tables[at].name.clone(), Some(at)),
            LoadTable::Missing(Path { schema, name }) if schema.eq_ignore_ascii_case(database) => (name, None),
            LoadTable::Missing(path) => {
                let problem = Code::UnmatchedName.error(format!("`{path}` is not in the database `{database}`"));
                return Err(problem.help(format!("write `{database}.{}`", path.name)));
            }
        };
        if position.is_some_and(|at| !catalog.tables[at].is_transactional()) {
            let problem =
                Code::Unsupported.error(format!("the engine of `{table_name}` cannot undo a load that fails"));
            return Err(problem.help("alter the table to `ENGINE = InnoDB`"));
        }
        let (masks, key, staged, flaws) = Default::default();
        Ok(Loader { session, name, rules, is_dry, catalog, table_name, position, masks, key, staged, flaws })
    }

    fn table(&self) -> Option<&Table> {
        self.catalog.tables.get(self.position?)
    }

    /// The positions of the load's key among the staged columns.
    fn key_columns(&self, names: &[Name]) -> Vec<usize> {
        self.rules.key.iter().filter_map(|name| column_named(&Name::new(name), names.iter())).collect()
    }

    /// What the rules ask for, of the columns whose masked view has those masks, or that have no view to lack them.
    fn applied(
        &self,
        policy: &Policy,
        (name, table): (&TableName, &Table),
        classes: &[Class],
    ) -> Result<Option<BTreeMap<String, Vec<String>>>, Problem> {
        let Some(store) = Store::read_if_allowed(&self.session, &self.catalog.database)?.filter(Store::is_in_use)
        else {
            return Ok(None);
        };
        let mut wanted = LoadMasks::by_rules(policy, self.rules, name, &table.names());
        if let Some(view) = store.views.get(&table.name) {
            wanted.retain(|column, _| {
                let is_current = |(tier, mask): (&String, &Strength)| {
                    let class = table.position(column).map(|at| classes[at]);
                    policy
                        .tier(tier)
                        .ok()
                        .zip(class)
                        .is_none_or(|(tier, class)| *mask == Strength::of(policy.mask_for(class, tier)))
                };
                view.mark.masks.get(column).is_some_and(|masks| masks.iter().all(is_current))
            });
        }
        Ok(Some(wanted))
    }

    /// DDL would commit the rows, so it comes before them.
    fn ensure_history(&self) -> Result<(), Failure> {
        if self.session.prepare(&format!("insert into {HISTORY} (who) values ('')")).is_ok() {
            return Ok(());
        }
        self.session.execute(&format!(
            "create table if not exists {HISTORY} (id bigint auto_increment primary key, at datetime(6), who text, \
             name text, files longtext, digests longtext, is_loaded boolean, rows_read bigint, inserted bigint, \
             updated bigint) engine = InnoDB character set utf8mb4"
        ))
    }

    /// With `counts` if the rows were loaded.
    fn record(&self, attempt: &Attempt, counts: Option<Counts>) -> Result<(), Failure> {
        let [files, digests] = [&attempt.files, &attempt.digests].map(|all| serde_json::json!(all).to_string());
        let (inserted, updated) = counts.map(|it| (it.inserted, it.updated)).unzip();
        let sql = format!(
            "insert into {HISTORY} (at, who, name, files, digests, is_loaded, rows_read, inserted, updated) \
             values (utc_timestamp(6), user(), ?, ?, ?, ?, ?, ?, ?)"
        );
        let values: [Value; 7] = [
            self.name.into(),
            files.into(),
            digests.into(),
            counts.is_some().into(),
            attempt.rows_read.into(),
            inserted.into(),
            updated.into(),
        ];
        self.session.change(&sql, values.into()).map(drop)
    }
}

impl load::Loader for Loader<'_> {
    fn form(&mut self, known: &Classifying) -> Result<LoadSchema, Problem> {
        let database = &self.catalog.database;
        let name = TableName::in_schema(database, database, &self.table_name);
        let Some(at) = self.position else {
            return Ok(LoadSchema { table: name, fields: None, signs: BTreeMap::new(), applied: None });
        };
        let (table, policy) = (&self.catalog.tables[at], known.policy);
        let classes = (known.classify)(self.catalog.described(database, false), database).swap_remove(at);
        let has_null_reader = LoadMasks::has_null_reader(policy, known.target, &name);
        self.masks = LoadMasks::of(policy, self.rules, &table.names(), &classes, has_null_reader);
        self.key = match read_key(&self.session, &key_path(policy, database)?) {
            Err(failure) if failure.is_denial() => None,
            stored => stored?,
        }
        .or(known.key.cloned());
        if self.key.is_none() {
            self.masks.forget_keyed();
        }
        Ok(LoadSchema {
            applied: self.applied(policy, (&name, table), &classes)?,
            table: name,
            fields: Some(table.columns.iter().map(field).collect()),
            signs: MaskedValuePatterns::by_column(policy, self.rules, &table.names(), &classes),
        })
    }

    fn new_name(&self, name: &str) -> String {
        name.into()
    }

    fn spelling(&self) -> RowEncoder {
        json_row
    }

    fn stage(&self, fields: &[Field], _: bool, fill: Fill) -> Result<(), Problem> {
        let key = self.key_columns(&Vec::from_iter(fields.iter().map(|it| it.name.clone())));
        let column = |(at, field): (usize, &Field)| {
            let own = self.table().and_then(|table| Some(table.columns[table.position(field.name.as_str())?].clone()));
            own.unwrap_or_else(|| {
                let column =
                    Column::new(field.name.as_str(), &declared(&field.ty, key.contains(&at).then_some(key.len())));
                let collation = if column.kind == Kind::Text { exact_collation(&self.session) } else { "" };
                Column { collation: collation.into(), ..column }
            })
        };
        self.staged.replace(fields.iter().enumerate().map(column).collect());
        let zone = self.rules.timezone.as_deref().map_or("@@global.time_zone".into(), literal);
        self.stage_rows(fields, &zone, fill)
    }

    fn merge(&self, attempt: &Attempt, mode: Mode) -> Result<Verdict, Problem> {
        let columns = self.staged.borrow();
        let key = self.key_columns(&Vec::from_iter(columns.iter().map(|it| Name::new(&it.name))));
        let merge = merge::Merge { loader: self, columns: &columns, key };
        let mut flaws = self.flaws.take();
        if flaws.is_empty() {
            flaws = merge.check(&attempt.file_starts)?;
        }
        if flaws.is_empty() && mode != Mode::Check {
            flaws = merge.masked_rows()?;
        }
        if !flaws.is_empty() || mode == Mode::Check {
            return Ok(Verdict { flaws, ..Verdict::default() });
        }
        if mode == Mode::Count {
            return Ok(Verdict { counts: Some(merge.count()?), ..Verdict::default() });
        }
        self.ensure_history()?;
        let (counts, last) = merge.write()?;
        self.record(attempt, Some(counts))?;
        let doubt = match self.session.execute(&last) {
            Err(failure) if failure.is_lost_connection() => Some(load::unknown_outcome(failure.problem.message)),
            outcome => outcome.map(|()| None)?,
        };
        Ok(Verdict { flaws, counts: Some(counts), doubt })
    }

    fn give_up(&self, attempt: &Attempt) -> Result<(), Problem> {
        self.session.execute("rollback")?;
        if self.is_dry {
            return Ok(());
        }
        if self.position.is_none() {
            self.session.execute(&format!("drop table if exists {}", merge::unfinished(&self.table_name)))?;
        }
        Ok(self.ensure_history().and_then(|()| self.record(attempt, None))?)
    }
}

/// One line, with the row's number and its cells.
fn json_row(out: &mut Vec<u8>, number: u64, cells: &[Option<Cow<str>>]) {
    // Writing to a Vec cannot fail.
    let _ = serde_json::to_writer(&mut *out, &(number, cells));
    out.push(b'\n');
}
