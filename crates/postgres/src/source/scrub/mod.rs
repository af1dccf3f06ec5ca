//! Takes the raw values of masked columns out of a dump.

mod enums;
mod outside;
mod partitions;
mod renames;

use std::collections::{BTreeSet, HashMap};

use bokashi_mask::Type;
use bokashi_policy::Problem;
pub(super) use partitions::Partitioning;
use serde::Deserialize;

use super::catalog::Oid;
use super::rows::{Codec, Rows, Wire};
use super::script::{Entry, Script};
use super::table::{garbled, masking_of};
use super::{MaskedTable, Source};
use crate::{USER_SCHEMA, ident, joined, qualified};
use bokashi_connector::copy::CopyPlan;
use bokashi_connector::structure::{
    Changes, Column, Definition, Fate, Kind, RawValue, Schema, Scrubber, Search, edited, quoted, tokens,
};
use bokashi_connector::{ColumnMask, parallel};

const CHUNK_BYTES: usize = 256 << 10;
/// Their constants are words of the system, or they are not restored.
const UNREAD: [&str; 9] = [
    "ACL",
    "COLLATION",
    "DEFAULT ACL",
    "EVENT TRIGGER",
    "EXTENSION",
    "SEQUENCE",
    "TEXT SEARCH DICTIONARY",
    "USER MAPPING",
    super::script::SETTING,
];

/// What a copy masks, which its structure must not give away.
pub struct Secrets<'a> {
    pub plan: &'a CopyPlan<'a>,
    /// The tables that give rows.
    pub tables: &'a [MaskedTable<'a>],
    /// A dry run reads none, and so finds only the values that their place gives away.
    pub reads_rows: bool,
}

/// An enum or a domain.
#[derive(Deserialize)]
struct UserType {
    schema: String,
    name: String,
    labels: Option<Vec<String>>,
    users: Vec<(Oid, i16)>,
}

struct Scrub<'a> {
    source: &'a Source,
    secrets: &'a Secrets<'a>,
    scrubber: Scrubber,
    /// The scrubber's number for each relation's first column.
    first_columns: Vec<usize>,
    changes: Changes,
}

/// What a statement's own words do not tell.
#[derive(Default)]
struct Ties {
    /// By a trigger function's name, as SQL.
    triggered: HashMap<String, Vec<usize>>,
    /// By a domain's.
    domain_users: HashMap<String, Vec<usize>>,
}

/// The first name in it that has a schema, as the dump spells it.
fn first_qualified(sql: &str) -> &str {
    let tokens = tokens(sql);
    let found = tokens.windows(3).find(|it| it[0].kind == Kind::Name && it[1].is(".") && it[2].kind == Kind::Name);
    found.map_or("", |it| &sql[it[0].span.start..it[2].span.end])
}

impl Ties {
    fn definition<'a>(&'a self, kind: &str, sql: &'a str) -> Definition<'a> {
        let find = |map: &'a HashMap<String, Vec<usize>>| map.get(first_qualified(sql)).map_or(&[][..], Vec::as_slice);
        Definition {
            sql,
            owners: if kind == "FUNCTION" { find(&self.triggered) } else { &[] },
            users: if ["DOMAIN", "CHECK CONSTRAINT"].contains(&kind) { find(&self.domain_users) } else { &[] },
            is_filter: ["INDEX", "CONSTRAINT", "POLICY"].contains(&kind),
        }
    }
}

/// Enums and partition bounds have rules of their own.
fn is_general(entry: &Entry, statement: &str) -> bool {
    let is_enum = entry.kind == "TYPE" && statement.contains("\" AS ENUM (");
    // Every database has these, and each comment that is searched for costs a read of the masked columns.
    let is_built_in = entry.kind == "COMMENT"
        && (entry.name.starts_with("EXTENSION ") || statement.ends_with(" IS 'standard public schema';"));
    !(UNREAD.contains(&&*entry.kind) || is_enum || is_built_in || partitions::is_attachment(statement))
}

impl Source {
    pub(super) fn scrub(
        &self,
        script: &mut Script,
        secrets: &Secrets,
    ) -> Result<(Partitioning, Vec<Problem>), Problem> {
        if secrets.plan.relations.iter().all(|it| !it.provenance.is_masked()) {
            return Ok(Default::default());
        }
        let cut_off = outside::cut_off(script);
        let types: Vec<UserType> =
            self.session.rows(&include_str!("../sql/user_types.sql").replace("USER_SCHEMA", USER_SCHEMA))?;
        let mut scrub = Scrub::new(self, secrets, script);
        let ties = scrub.ties(script, &types);
        scrub.note(script, &ties);
        scrub.note_labels(&types);
        if secrets.reads_rows {
            let first_columns = &scrub.first_columns;
            scrub.scrubber.search(|search| self.search(search, first_columns))?;
        }
        // Labels and bounds fit the rows, so they are raw only where those are.
        let has_raw_rows = scrub.scrubber.schema.columns.iter().filter_map(Column::masking).any(|it| !it.is_applied);
        has_raw_rows.then(|| scrub.relabel(script, &types)).transpose()?;
        let (partitioning, warning) = if has_raw_rows { scrub.repartition(script) } else { Default::default() };
        scrub.rewrite(script, &ties);
        Ok((partitioning, scrub.changes.warnings().into_iter().chain(warning).chain(cut_off).collect()))
    }

    /// The values are compared here, since a query that held the texts could put them in the server's log.
    fn search(&self, search: &Search, first_columns: &[usize]) -> Result<BTreeSet<RawValue>, Problem> {
        let (mut found, charset) = (BTreeSet::new(), self.session.charset()?);
        for (table, relation) in
            self.relations().iter().enumerate().filter(|(at, it)| it.stores_rows() && self.may_sample(*at))
        {
            let numbered = relation.columns.iter().zip(first_columns[table]..);
            let (columns, numbers): (Vec<_>, Vec<_>) = numbered.filter(|(_, number)| search.needs(*number)).unzip();
            if columns.is_empty() {
                continue;
            }
            let look = |chunk: Result<Vec<u8>, _>| {
                let (mut chunk, mut found, mut buffer) = (chunk?, BTreeSet::new(), Vec::new());
                charset.inspect(|charset| chunk = charset.decode(&chunk, true).into_bytes());
                let rows = Rows::split(&chunk, Wire::Text, numbers.len()).ok_or_else(garbled)?;
                for (field, &number) in numbers.iter().enumerate() {
                    let cells = rows.column(field, Codec::Utf8, &mut buffer).ok_or_else(garbled)?;
                    cells.into_iter().flatten().for_each(|cell| search.look_for(number, cell, &mut found));
                }
                Ok::<_, Problem>(found)
            };
            // Long texts need not leave the disk.
            let cell = |column: &&super::Column| match (ident(&column.name), column.full_type()) {
                (name, Type::Text { padded: false, .. }) => format!(
                    "case when octet_length({name}::text) <= {} or substr({name}::text, 1, 1) collate \"C\" in ('\"', '[', '{{') \
                    then {name} end",
                    search.longest()
                ),
                (name, _) => name.to_string(),
            };
            let (cells, encoding) = (joined(columns.iter().map(cell)), &self.session.encoding);
            let sql = format!("copy (select {cells} from only {}) to stdout (encoding '{encoding}')", relation.sql());
            let chunks = self.session.copy_out(&sql, CHUNK_BYTES)?;
            parallel::ordered(chunks, look, |results| {
                for more in results {
                    found.extend(more?);
                }
                Ok::<_, Problem>(())
            })?;
        }
        Ok(found)
    }
}

impl<'a> Scrub<'a> {
    fn new(source: &'a Source, secrets: &'a Secrets<'a>, script: &Script) -> Scrub<'a> {
        let (mut schema, mut first_columns) = (Schema::default(), Vec::new());
        for (index, relation) in source.relations().iter().enumerate() {
            let columns = relation.columns.iter().enumerate().filter(|_| !relation.is_view()).map(|(at, column)| {
                let masking = |how: &ColumnMask| masking_of(column, &how.mask, relation, &secrets.plan.key);
                let fate = if column.is_generated { Fate::Unknown } else { secrets.plan.fate(index, at, masking) };
                Column { name: column.name.clone(), ty: column.full_type(), fate }
            });
            first_columns.push(schema.add(&relation.schema, &relation.name, columns));
        }
        let positions = source.positions_by_sql();
        // A dump has each view after those that it reads.
        for entry in script.entries.iter().filter(|it| ["VIEW", "MATERIALIZED VIEW", "RULE"].contains(&&*it.kind)) {
            for sql in entry.statements.iter().filter(|it| it.starts_with("CREATE ") && !it.starts_with("CREATE RULE"))
            {
                positions.get(first_qualified(sql)).map(|&view| schema.trace(view, sql));
            }
        }
        Scrub { source, secrets, scrubber: Scrubber::new(schema), first_columns, changes: Changes::default() }
    }

    /// Each as its relation and its position there.
    fn users(&self, ty: &UserType) -> Vec<(usize, usize)> {
        let find = |&(oid, number): &(Oid, i16)| {
            let relation = self.source.catalog.find(oid)?;
            Some((relation, self.source.relations()[relation].columns.iter().position(|it| it.number == number)?))
        };
        ty.users.iter().filter_map(find).collect()
    }

    fn number(&self, (relation, column): (usize, usize)) -> usize {
        self.first_columns[relation] + column
    }

    fn ties(&self, script: &Script, types: &[UserType]) -> Ties {
        let (mut ties, positions) = (Ties::default(), self.source.positions_by_sql());
        for trigger in script.entries.iter().filter(|it| it.kind == "TRIGGER").flat_map(|it| &it.statements) {
            if let Some((table, (_, call))) =
                positions.get(first_qualified(trigger)).zip(trigger.split_once(" EXECUTE FUNCTION "))
            {
                ties.triggered.entry(first_qualified(call).into()).or_default().push(*table);
            }
        }
        for domain in types.iter().filter(|it| it.labels.is_none()) {
            let users = self.users(domain).into_iter().map(|it| self.number(it)).collect();
            ties.domain_users.insert(qualified(&domain.schema, &domain.name), users);
        }
        ties
    }

    fn note(&mut self, script: &Script, ties: &Ties) {
        for entry in &script.entries {
            for statement in &entry.statements {
                if partitions::is_attachment(statement) || (is_general(entry, statement) && entry.kind == "COMMENT") {
                    let texts = tokens(statement).into_iter().filter(|it| it.kind == Kind::Text);
                    texts.for_each(|text| self.scrubber.note_text(&text.value()));
                } else if is_general(entry, statement) {
                    self.scrubber.note(ties.definition(&entry.kind, statement));
                }
            }
        }
    }

    fn rewrite(&mut self, script: &mut Script, ties: &Ties) {
        for entry in &mut script.entries {
            let name = format!("{} {}", entry.kind.to_lowercase(), entry.name);
            for at in 0..entry.statements.len() {
                let statement = &entry.statements[at];
                let (sql, has_lifted_check) = match entry.kind.as_str() {
                    _ if !is_general(entry, statement) => continue,
                    "COMMENT" => (self.comment(statement), false),
                    kind => match self.scrubber.rewrite(ties.definition(kind, statement)) {
                        Some(rewritten) => (rewritten.sql, rewritten.has_lifted_check),
                        None => continue,
                    },
                };
                if sql != *statement {
                    let Changes { rewritten, lifted_checks } = &mut self.changes;
                    if has_lifted_check { lifted_checks } else { rewritten }.insert(name.clone());
                    entry.statements[at] = sql;
                }
            }
        }
    }

    fn comment(&self, statement: &str) -> String {
        let tokens = tokens(statement);
        let subject = self.scrubber.subject_of(&tokens);
        let texts = tokens
            .iter()
            .filter(|it| it.kind == Kind::Text)
            .map(|it| (it, self.scrubber.comment(&it.value(), &subject)));
        edited(
            statement,
            texts.filter(|(it, text)| it.value() != *text).map(|(it, text)| (it.span.clone(), quoted(&text))).collect(),
        )
    }
}

impl Source {
    fn positions_by_sql(&self) -> HashMap<String, usize> {
        self.relations().iter().enumerate().map(|(at, relation)| (relation.sql(), at)).collect()
    }
}
