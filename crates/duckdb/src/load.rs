//! Loads. Rows are staged in memory, and merged in one transaction.

mod masked;
mod sequences;

use std::borrow::Cow;
use std::cell::RefCell;

use bokashi_access::{LOAD_SCHEMA, LoadMasks, Path, Platform};
use bokashi_mask::Type;
use bokashi_policy::{Code, Load, LoadTable, MaskedValuePatterns, Name, Problem, Severity, TableName, column_named};

use super::catalog::{Column, Relation};
use super::connect::{Failure, PLACE, Session};
use super::tokens::{tokens, unquoted};
use super::types::{from_text, holding};
use super::{DatabaseFile, ident, joined, literal, qualified};
use bokashi_connector::load::{
    self, Attempt, Classifying, Counts, Field, Fill, LoadSchema, MOST_FLAWS, Mode, RowEncoder, StagedFlaw, Verdict,
};

pub(super) struct Loader<'a> {
    session: Session,
    database: &'a str,
    name: &'a str,
    rules: &'a Load,
    is_dry: bool,
    path: Path,
    tables: Vec<Relation>,
    /// Among those. `None` if it is yet to be created.
    position: Option<usize>,
    masks: LoadMasks,
    fields: RefCell<Vec<Field>>,
}

fn field(column: &Column) -> Field {
    let is_enum = column.declared.starts_with("ENUM(") && column.declared.ends_with(')');
    Field {
        name: Name::new(&column.name),
        ty: if is_enum { Type::Other("enum".into()) } else { column.ty() },
        is_required: column.is_required,
        has_default: column.expression.is_some(),
        is_generated: column.is_generated,
        labels: is_enum.then(|| tokens(&column.declared).filter_map(|token| unquoted(token, "'")).collect()),
        signs: MaskedValuePatterns::default(),
        places: load::places_of(&column.declared, 6),
    }
}

/// Whether the cell is no value of the type, or would lose a fraction. Of a nested type, only DuckDB sees the numbers.
///
/// `try` would be simpler, but beside other tests it makes libduckdb 1.5 crash, or take all memory.
fn is_mistyped(cell: &str, ty: &Type, declared: &str, may_round: bool) -> String {
    let value = format!("try_cast({} as {declared})", from_text(cell, ty));
    let (kept, mut tests) = (format!("cast({value} as varchar)"), vec![format!("{value} is null")]);
    if matches!(ty, Type::Array(_) | Type::Other(_)) {
        // A bad element becomes NULL. So does a field that a struct leaves out, whose bad ones stop the later cast.
        let nulls = |text: &str| format!("len(string_split(upper({text}), 'NULL'))");
        tests.extend((!declared.contains("STRUCT")).then(|| format!("{} > {}", nulls(&kept), nulls(cell))));
        let is_inexact = ["FLOAT", "DOUBLE", "TIME", "INTERVAL"].iter().any(|name| declared.contains(name));
        let digits = |text: &str| format!(r"length(regexp_replace({text}, '(\.\d*[1-9])|[^.]+|\.', '\1', 'g'))");
        tests.extend((!is_inexact && !may_round).then(|| format!("{} < {}", digits(&kept), digits(cell))));
    }
    format!("{cell} is not null and ({})", tests.join(" or "))
}

fn both(conditions: impl Iterator<Item = String>) -> String {
    Vec::from_iter(conditions).join(" and ")
}

fn same_key(key: &[&Field]) -> String {
    both(key.iter().map(|it| format!("kept.{0} is not distinct from given.{0}", ident(it.name.as_str()))))
}

impl<'a> Loader<'a> {
    pub fn open(
        address: &'a DatabaseFile,
        name: &'a str,
        rules: &'a Load,
        is_dry: bool,
    ) -> Result<Loader<'a>, Problem> {
        let session = match (address.path.exists(), is_dry) {
            (false, true) if rules.create => Session::open()?,
            (true, false) => Session::writing(&address.path)?,
            (false, false) if rules.create => Session::writing(&address.path)?,
            _ => Session::reading(&address.path)?,
        };
        // A time without a zone is read as DuckDB's own client would read it.
        let zone = rules.timezone.as_ref().map(|zone| format!("set timezone = {}", literal(zone)));
        session.execute(zone.as_deref().unwrap_or("reset timezone"))?;
        let mut tables = Relation::all(&session)?;
        if let Some(mark) =
            tables.iter().filter_map(Relation::copy_mark).map(|mark| mark.provenance).find(|it| it.tier != "raw")
        {
            return Err(Code::TierMismatch
                .error(format!("{address} is a copy at tier `{}`, and the files are raw", mark.tier))
                .help("load them where the raw data is, and copy that again"));
        }
        tables.retain(Relation::is_table);
        let database = &address.database;
        let names = Vec::from_iter(tables.iter().map(|it| TableName::in_schema(database, &it.schema, &it.name)));
        let found = rules.find(database, names.iter(), Platform::default().new_name);
        let (path, position) = match found.map_err(|problem| Problem { severity: Severity::Error, ..problem })? {
            LoadTable::At(at) => (Path { schema: tables[at].schema.clone(), name: tables[at].name.clone() }, Some(at)),
            LoadTable::Missing(path) => (path, None),
        };
        let (masks, fields) = Default::default();
        Ok(Loader { session, database, name, rules, is_dry, path, tables, position, masks, fields })
    }

    fn table(&self) -> Option<&Relation> {
        self.tables.get(self.position?)
    }

    /// The type of the field at this position.
    fn declared(&self, at: usize, field: &Field) -> Result<String, Failure> {
        Ok(match self.column(field) {
            Some(column) => column.declared.clone(),
            None => holding(
                &self.session,
                &field.ty,
                &format!("from (select cells[{}] as cell from bokashi_cells)", at + 2),
            )?
            .unwrap_or("varchar".into()),
        })
    }

    fn column(&self, field: &Field) -> Option<&Column> {
        self.table()?.columns.iter().find(|column| column.name == field.name.as_str())
    }

    fn bad_rows(&self, rest: &str) -> Result<Vec<u64>, Failure> {
        self.session.values("bokashi_row", &format!("from {rest} order by bokashi_row limit {}", MOST_FLAWS + 1))
    }

    /// The row, and the position of the test that it meets, in one pass however many tests there are.
    fn bad_cells(&self, tests: &[String], rows: &str) -> Result<Vec<(u64, usize)>, Failure> {
        if tests.is_empty() {
            return Ok(Vec::new());
        }
        let hits = joined(tests.iter().enumerate().map(|(at, test)| format!("case when {test} then {at} end")));
        let rows =
            format!("from (select bokashi_row, [{hits}] as hits from {rows} offset 0) where list_count(hits) > 0");
        let cells = format!("from (select bokashi_row, unnest(hits) as hit {rows}) where hit is not null");
        self.session
            .values("[bokashi_row, hit]", &format!("{cells} order by bokashi_row, hit limit {}", MOST_FLAWS + 1))
    }

    /// Makes `bokashi_rows`, which has the table's names and types, and each key once.
    ///
    /// Without a key it has a row as often as any one file does, and `bokashi_nth` numbers those.
    fn check(&self, fields: &[Field], key: &[&Field], file_starts: &[u64]) -> Result<Vec<StagedFlaw>, Failure> {
        let (mut tested, mut tests, mut values) = (Vec::new(), Vec::new(), Vec::new());
        // The offset keeps each cell from being picked out of its list again by every expression that uses it.
        let cells = joined((0..fields.len()).map(|at| format!("cells[{}] as cell_{at}", at + 2)));
        let cells = &format!("(select cast(cells[1] as ubigint) as bokashi_row, {cells} from bokashi_cells offset 0)");
        for (at, field) in fields.iter().enumerate() {
            let (cell, declared) = (format!("cell_{at}"), self.declared(at, field)?);
            let value = format!("cast({} as {declared})", from_text(&cell, &field.ty));
            if !matches!(field.ty, Type::Text { .. }) {
                tests.push(is_mistyped(&cell, &field.ty, &declared, self.rules.lets_round(&field.name)));
                tested.push(field);
            }
            let collation = self
                .column(field)
                .and_then(|it| it.collation.as_ref())
                .filter(|_| !self.rules.key.is_empty() && key.iter().any(|it| it.name == field.name));
            values.push(format!(
                "{value}{} as {}",
                collation.map(|it| format!(" collate {it}")).unwrap_or_default(),
                ident(field.name.as_str())
            ));
        }
        let mistyped = |(row, at): (u64, usize)| StagedFlaw::Type {
            row,
            column: tested[at].name.to_string(),
            expected: tested[at].ty.to_string(),
        };
        let mut flaws = Vec::from_iter(self.bad_cells(&tests, cells)?.into_iter().map(mistyped));
        if !flaws.is_empty() {
            return Ok(flaws);
        }
        let names = |fields: &mut dyn Iterator<Item = &Field>| joined(fields.map(|field| ident(field.name.as_str())));
        let (whole, key) = (format!("row({})", names(&mut fields.iter())), names(&mut key.iter().copied()));
        let is_given = |name: &String| fields.iter().any(|field| field.name.as_str().eq_ignore_ascii_case(name));
        let rules =
            || self.table().into_iter().flat_map(|it| &it.constraints).filter(|it| it.columns.iter().all(is_given));
        // A unique constraint says that equal rows are one.
        let unique = rules().filter(|it| ["PRIMARY KEY", "UNIQUE"].contains(&it.kind.as_str()));
        let unique = unique.map(|rule| both(rule.columns.iter().map(|it| format!("{} is not null", ident(it)))));
        let is_unique = String::from_iter(unique.map(|test| test + " or ")) + "false";
        let later_files = file_starts.iter().enumerate().rev();
        let file = String::from_iter(later_files.map(|(at, start)| format!("when bokashi_row >= {start} then {at} ")));
        let nth = match self.rules.key.is_empty() {
            true => format!(
                "if({is_unique}, 1, row_number() over (partition by {key}, case {file}end order by bokashi_row))"
            ),
            false => "1".into(),
        };
        self.session.execute(&format!(
            "create temp table bokashi_typed as
            select *, min(bokashi_row) over (partition by {key}, bokashi_nth) as bokashi_first
            from (select *, {nth} as bokashi_nth from (select bokashi_row, {} from {cells}))",
            joined(values)
        ))?;
        self.session
            .execute("create temp view bokashi_rows as from bokashi_typed where bokashi_row = bokashi_first")?;
        for rule in rules() {
            let Some(expression) = &rule.expression else { continue };
            let bad = self.bad_rows(&format!("bokashi_typed where not ({expression})"))?;
            flaws.extend(bad.into_iter().map(|row| StagedFlaw::Check {
                row,
                name: rule.name.clone(),
                columns: rule.columns.clone(),
            }));
        }
        let clashes: Vec<[u64; 2]> = self.session.values(
            "[bokashi_row, bokashi_first]",
            &format!(
                "from bokashi_typed where bokashi_first in (select bokashi_first from bokashi_typed where bokashi_row <> bokashi_first)
                qualify {whole} is distinct from first_value({whole}) over (partition by bokashi_first order by bokashi_row)
                order by bokashi_row limit {}",
                MOST_FLAWS + 1
            ),
        )?;
        flaws.extend(clashes.into_iter().map(|[row, first]| StagedFlaw::Clash { row, first }));
        Ok(flaws)
    }

    /// Within a transaction, if it `writes`.
    fn apply(&self, fields: &[Field], key: &[&Field], writes: bool) -> Result<Counts, Failure> {
        let (session, table) = (&self.session, qualified([PLACE, &self.path.schema, &self.path.name]));
        let name = |field: &Field| ident(field.name.as_str());
        let names = joined(fields.iter().map(name));
        if self.position.is_none() {
            if !writes {
                return Ok(Counts { inserted: session.value("count(*)", "from bokashi_rows")?, updated: 0 });
            }
            let mut entries = Vec::new();
            for (at, field) in fields.iter().enumerate() {
                entries.push(format!("{} {}", name(field), self.declared(at, field)?));
            }
            entries.extend(
                (!self.rules.key.is_empty())
                    .then(|| format!("primary key ({})", joined(key.iter().map(|it| name(it))))),
            );
            session.execute(&format!("create schema if not exists {}", qualified([PLACE, &self.path.schema])))?;
            session.execute(&format!("create table {table} ({})", joined(entries)))?;
        }
        let is_it = same_key(key);
        let differs = |field: &Field| match self.column(field).is_some_and(|it| it.collation.is_some()) {
            true => format!("encode(kept.{0}) is distinct from encode(given.{0})", name(field)),
            false => format!("kept.{0} is distinct from given.{0}", name(field)),
        };
        let pairs = format!("from bokashi_rows as given join {table} as kept on {is_it}");
        // To set an indexed column, even to its own value, is to delete the row, which its children forbid.
        let mut changed = Vec::from_iter(fields.iter().filter(|field| !key.iter().any(|it| it.name == field.name)));
        let differences =
            joined(changed.iter().map(|it| format!("bool_or({})", differs(it))).chain(["bool_or(true)".into()]));
        let mut differences = session.value::<Vec<Option<bool>>>(&format!("[{differences}]"), &pairs)?.into_iter();
        changed.retain(|_| differences.next() == Some(Some(true)));
        let is_changed = String::from_iter(changed.iter().map(|it| format!("{} or ", differs(it)))) + "false";
        let new = match self.rules.key.is_empty() {
            true => self.lacking_rows(fields, &table),
            false => format!("from bokashi_rows as given anti join {table} as kept on {is_it}"),
        };
        let updated = session.value("count(distinct given.bokashi_row)", &format!("{pairs} where {is_changed}"))?;
        if !writes {
            return Ok(Counts { inserted: session.value("count(*)", &new)?, updated });
        }
        if updated > 0 {
            let values = joined(changed.iter().map(|it| format!("{0} = given.{0}", name(it))));
            session.execute(&format!(
                "update {table} as kept set {values} from bokashi_rows as given where {is_it} and ({is_changed})"
            ))?;
        }
        let inserted =
            session.change(&format!("insert into {table} ({names}) select {names} {new} order by bokashi_row"))?;
        Ok(Counts { inserted, updated })
    }

    /// Without a key: the rows that the table has less often than a file does. No collation makes two of them one.
    fn lacking_rows(&self, fields: &[Field], table: &str) -> String {
        let value = |table: &str, field: &Field| {
            let value = format!("{table}.{}", ident(field.name.as_str()));
            if self.column(field).is_some_and(|it| it.collation.is_some()) { format!("encode({value})") } else { value }
        };
        let stored = joined(fields.iter().enumerate().map(|(at, it)| format!("{} as bokashi_{at}", value("kept", it))));
        let is_equal = |(at, field)| format!("kept.bokashi_{at} is not distinct from {}", value("given", field));
        format!(
            "from bokashi_rows as given
            anti join (select {stored}, count(*) as bokashi_copies from {table} as kept group by all) as kept
            on {} and given.bokashi_nth <= kept.bokashi_copies",
            both(fields.iter().enumerate().map(is_equal))
        )
    }

    /// With `counts` if the rows were loaded.
    fn record(&self, attempt: &Attempt, counts: Option<Counts>) -> Result<(), Failure> {
        let history = qualified([PLACE, LOAD_SCHEMA, "history"]);
        self.session.execute(&format!("create schema if not exists {}", qualified([PLACE, LOAD_SCHEMA])))?;
        self.session.execute(&format!(
            "create table if not exists {history} (\"at\" timestamptz, who text, load text, files text[], digests text[],
            is_loaded boolean, rows_read bigint, inserted bigint, updated bigint)"
        ))?;
        let [files, digests] = [&attempt.files, &attempt.digests].map(|all| joined(all.iter().map(|it| literal(it))));
        let [who, load] = [&whoami::username().unwrap_or_default(), self.name].map(literal);
        let outcome = match counts {
            Some(Counts { inserted, updated }) => format!("true, {}, {inserted}, {updated}", attempt.rows_read),
            None => format!("false, {}, null, null", attempt.rows_read),
        };
        self.session
            .execute(&format!("insert into {history} values (now(), {who}, {load}, [{files}], [{digests}], {outcome})"))
    }
}

impl load::Loader for Loader<'_> {
    fn form(&mut self, classifying: &Classifying) -> Result<LoadSchema, Problem> {
        let signs = self.find_masks(classifying)?;
        let fields = self.table().map(|table| Vec::from_iter(table.columns.iter().map(field)));
        Ok(LoadSchema { table: LoadSchema::name_of(self.database, &self.path), fields, signs, applied: None })
    }

    fn new_name(&self, name: &str) -> String {
        (Platform::default().new_name)(name)
    }

    fn has_roles(&self) -> bool {
        false
    }

    fn spelling(&self) -> RowEncoder {
        json_row
    }

    fn stage(&self, fields: &[Field], _: bool, fill: Fill) -> Result<(), Problem> {
        self.fields.replace(fields.to_vec());
        self.session.execute("create temp table bokashi_cells (cells varchar[])")?;
        let insert = r#"insert into bokashi_cells select unnest(from_json_strict($1, '[["varchar"]]'))"#;
        fill(&mut |rows| match rows.split_first() {
            Some((_, rows)) => Ok(self.session.execute_with(insert, &[b"[", rows, b"]"].concat())?),
            None => Ok(()),
        })
    }

    fn merge(&self, attempt: &Attempt, mode: Mode) -> Result<Verdict, Problem> {
        let fields = self.fields.borrow();
        let named =
            |name: &String| column_named(&Name::new(name), fields.iter().map(|it| &it.name)).map(|at| &fields[at]);
        let key = Vec::from_iter(self.rules.key.iter().filter_map(named));
        let key = if self.rules.key.is_empty() { fields.iter().collect() } else { key };
        let mut flaws = self.check(&fields, &key, &attempt.file_starts)?;
        if flaws.is_empty() && mode != Mode::Check {
            flaws = self.masked(&fields, &key)?;
        }
        if !flaws.is_empty() || mode == Mode::Check {
            return Ok(Verdict { flaws, ..Verdict::default() });
        }
        self.session.execute("begin")?;
        let counts = self.apply(&fields, &key, mode == Mode::Commit)?;
        if mode == Mode::Commit {
            self.advance_sequences(&fields)?;
            self.record(attempt, Some(counts))?;
        }
        // The log may have been written before the failure.
        let failure = self.session.execute("commit").err().filter(|_| mode == Mode::Commit);
        Ok(Verdict {
            flaws,
            counts: Some(counts),
            doubt: failure.map(|it| load::unknown_outcome(Problem::from(it).message)),
        })
    }

    fn give_up(&self, attempt: &Attempt) -> Result<(), Problem> {
        // It fails if no transaction has begun.
        let _ = self.session.execute("rollback");
        if self.is_dry { Ok(()) } else { Ok(self.record(attempt, None)?) }
    }
}

/// A comma, and an array of the row's number and its cells.
fn json_row(out: &mut Vec<u8>, number: u64, cells: &[Option<Cow<str>>]) {
    out.extend_from_slice(format!(",[\"{number}\"").as_bytes());
    for cell in cells {
        out.push(b',');
        // Writing to a Vec cannot fail.
        let _ = serde_json::to_writer(&mut *out, cell);
    }
    out.push(b']');
}
