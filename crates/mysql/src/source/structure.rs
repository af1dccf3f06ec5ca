//! The statements that create a copy. They name no raw value, no other database and no file of the source's server.

use std::collections::BTreeSet;

use bokashi_connector::copy::{CopyMark, CopyPlan};
use bokashi_connector::joined;
use bokashi_connector::structure::{Kind, Token, edited, quoted};
use bokashi_policy::{Code, Problem, listed};

use super::scrub::Statement;
use super::{MaskedTable, Source};
use crate::catalog::{Definition, Entry, EntryKind, Object, ObjectKind, ObjectName};
use crate::destination::marks::{self, TAG};
use crate::destination::{Blueprint, TablePlan};
use crate::statement::{Quoting, closing, code, dynamic_texts, qualifiers, quoted_names, relations_read, unqualified};
use crate::{ident, literal};

/// Any other engine may keep its rows in another table, a file or a server, where the copy's would then go.
const LOCAL_ENGINES: [&str; 8] = ["InnoDB", "MyISAM", "Aria", "MEMORY", "ARCHIVE", "CSV", "ROCKSDB", "BLACKHOLE"];
/// From so many rows on, an index is built faster after them.
const MANY_ROWS: u64 = 5_000;

pub(crate) struct Structure {
    pub blueprint: Blueprint,
    pub warnings: Vec<Problem>,
}

/// What the copy does not take as it is.
#[derive(Default)]
struct Departures {
    foreign: Vec<String>,
    broken: Vec<String>,
    parts: Vec<String>,
    retyped: Vec<String>,
}

impl Structure {
    pub fn of(source: &Source, plan: &CopyPlan, tables: &[MaskedTable]) -> Result<Structure, Problem> {
        let (catalog, mut departures) = (&source.catalog, Departures::default());
        let mut objects = own_objects(source, &mut departures)?;
        let mut statements =
            Vec::from_iter(tables.iter().map(|it| adapted(it, &mut departures).statement(&it.table.name)));
        let of_tables = statements.iter_mut().zip(tables).map(|(sql, it)| Statement {
            label: format!("table {}", it.table.name),
            sql,
            owner: Some(it.index),
            view: None,
        });
        let of_objects = objects.iter_mut().map(|Object { id, sql, .. }| Statement {
            label: id.label(),
            sql,
            owner: catalog.tables.iter().position(|table| table.name == id.table),
            view: (id.kind == ObjectKind::View).then(|| id.name.clone()),
        });
        let changes = source.scrub(plan, of_tables.chain(of_objects).collect())?;
        let table_plan = |(sql, masked): (&String, &MaskedTable)| {
            let mark = CopyMark {
                provenance: plan.relations[masked.index].provenance.clone(),
                from: source.schema.clone(),
                table: masked.table.name.clone(),
                columns: CopyMark::digest_of(masked.table.columns.iter().map(|it| &it.name)),
                checksum: None,
            };
            in_steps(Definition::parse(sql).unwrap_or_default(), masked, mark)
        };
        let collation = source.session.value("select @@collation_database")?;
        Ok(Structure {
            blueprint: Blueprint {
                tables: statements.iter().zip(tables).map(table_plan).collect(),
                objects,
                collation,
            },
            warnings: changes.warnings().into_iter().chain(departures.warnings()).collect(),
        })
    }
}

impl Departures {
    fn warnings(&self) -> impl Iterator<Item = Problem> {
        let all = [
            (Code::NotCopied, "not copied, since they reach into another database", &self.foreign),
            (Code::NotCopied, "not copied, since what they read is missing", &self.broken),
            (Code::NotCopied, "copied without these, which need raw values or what is not copied", &self.parts),
            (
                Code::TypeChanged,
                "stored as text, since their types cannot hold masked values, or list raw ones",
                &self.retyped,
            ),
        ];
        all.into_iter()
            .filter(|it| !it.2.is_empty())
            .map(|(code, what, names)| code.warning(format!("{what}: {}", listed(names))))
    }
}

/// The views, routines and triggers that need nothing beyond the database, each for whichever database it is in.
fn own_objects(source: &Source, departures: &mut Departures) -> Result<Vec<Object>, Problem> {
    let (catalog, session) = (&source.catalog, &source.session);
    let mut ids = ObjectName::all(session, &catalog.database)?;
    let names = Vec::from_iter(catalog.tables.iter().map(|it| &it.name).chain(ids.iter().map(|it| &it.name)).cloned());
    // The catalog has no columns of a view that cannot run.
    let is_broken = |id: &mut ObjectName| {
        id.kind == ObjectKind::View && catalog.views.iter().any(|it| it.name == id.name && it.columns.is_empty())
    };
    let mut missing = Vec::from_iter(ids.extract_if(.., is_broken));
    departures.broken.extend(missing.iter().map(ObjectName::label));
    let mut others = session.column(&format!(
        "select schema_name from information_schema.schemata where schema_name not in ('information_schema', {})",
        literal(&catalog.database)
    ))?;
    others.retain(|it| !it.eq_ignore_ascii_case(&catalog.database));
    let mut objects = Vec::new();
    for mut object in Object::read_all(session, &ids)? {
        object.sql = with_caller_s_rights(&unqualified(&object.sql, &catalog.database, &names), object.id.kind);
        let words = BTreeSet::from_iter(code(&object.sql).iter().filter(|it| it.is_name()).map(Token::value));
        let is_missing = |id: &ObjectName| match (object.id.kind, id.kind) {
            (ObjectKind::View, ObjectKind::View) => relations_read(&object.sql).contains(&id.name),
            (ObjectKind::View | ObjectKind::Trigger, ObjectKind::Function | ObjectKind::Procedure) => {
                words.contains(&id.name)
            }
            _ => false,
        };
        let reads_sequence =
            object.id.kind == ObjectKind::View && catalog.sequences.iter().any(|it| words.contains(it));
        if names_other_database(&object.sql, &others) {
            departures.foreign.push(object.id.label());
        } else if missing.iter().any(is_missing) || reads_sequence {
            departures.broken.push(object.id.label());
        } else {
            objects.push(object);
            continue;
        }
        missing.push(object.id);
    }
    Ok(objects)
}

/// The login may not see every database, so a name of three parts, or of two where a table stands, is enough too.
fn names_other_database(sql: &str, others: &[String]) -> bool {
    let in_one = |sql: &str| {
        let (code, lower) = (code(sql), sql.to_lowercase());
        let is = |at: usize, words: &[&str]| code.get(at).is_some_and(|it| words.iter().any(|word| it.is(word)));
        let is_table = |at: usize| {
            let is_operand = |from: usize| {
                (from.saturating_sub(4)..from).any(|it| is(it, &["extract", "trim", "substring", "substr"]))
            };
            is(at - 1, &["join", "call"])
                || (is(at - 1, &["from"]) && !is_operand(at - 1))
                || (at > 1 && is(at - 1, &["into"]) && is(at - 2, &["insert", "ignore", "replace"]))
        };
        let qualified = (1..code.len()).filter(|&at| code[at].is_name() && is(at + 1, &["."]) && !is(at - 1, &["."]));
        let mut qualified = qualified.filter(|&at| !code[at].value().eq_ignore_ascii_case("information_schema"));
        qualified.any(|at| is(at + 3, &["."]) || is_table(at))
            || others.iter().any(|it| lower.contains(&it.to_lowercase()) && !qualifiers(sql, it, &[]).is_empty())
    };
    in_one(sql) || dynamic_texts(sql).iter().any(|text| in_one(&Quoting::default().standard(&text.value())))
}

/// Its definer would be whoever made the copy, and that login can read the source.
fn with_caller_s_rights(sql: &str, kind: ObjectKind) -> String {
    let (code, mut edits) = (code(sql), Vec::new());
    let start = code.iter().position(|it| it.is(kind.word())).unwrap_or(0);
    if let Some(at) = code[..start].iter().position(|it| it.is("definer")) {
        let rest = if kind == ObjectKind::View { "SQL SECURITY INVOKER " } else { "" };
        edits.push((code[at].span.start..code[start].span.start, rest.into()));
    }
    let is_routine = matches!(kind, ObjectKind::Function | ObjectKind::Procedure);
    if is_routine && !code.windows(2).any(|it| it[0].is("security") && it[1].is("invoker")) {
        // The server ends the line after the parameters and the result's type.
        let parameters = code.iter().position(|it| it.is("(")).and_then(|open| closing(&code, open));
        let end = parameters.and_then(|at| Some(code[at].span.end + sql[code[at].span.end..].find('\n')?));
        edits.extend(end.map(|at| (at..at, "\n    SQL SECURITY INVOKER".into())));
    }
    edited(sql, edits)
}

/// The table as the masked rows need it.
fn adapted(masked: &MaskedTable, departures: &mut Departures) -> Definition {
    let (table, mut definition) = (masked.table, masked.table.definition.clone().unwrap_or_default());
    let foreign = definition.entries.extract_if(.., |it| it.kind == EntryKind::ForeignKey && it.parent().len() > 1);
    departures.foreign.extend(foreign.map(|it| format!("foreign key {}.{}", table.name, it.name)));
    for entry in definition.entries.iter_mut().filter(|it| it.kind == EntryKind::Column) {
        let (code, mut edits, name) = (code(&entry.sql), Vec::new(), format!("{}.{}", table.name, entry.name));
        let end_of =
            |word: usize| code.get(word + 1).filter(|it| it.is("(")).and(closing(&code, word + 1)).unwrap_or(word);
        if let Some(ty) = table.position(&entry.name).and_then(|at| masked.new_type(at)).filter(|_| code.len() > 1) {
            edits.push((code[1].span.start..code[end_of(1)].span.end, ty.into()));
            departures.retyped.push(name.clone());
        }
        let draws = code.windows(2).any(|it| it[0].is("nextval") && it[1].is("("));
        if let Some(at) = code.windows(2).position(|it| draws && it[0].is("default")) {
            let end = if code[at + 1].is("(") { end_of(at) } else { end_of(at + 1) };
            edits.push((code[at].span.start..code[end].span.end, String::new()));
            departures.parts.push(format!("default of {name}"));
        }
        entry.sql = edited(&entry.sql, edits);
    }
    definition.options = adapted_options(&definition.options, masked, departures);
    definition
}

fn adapted_options(options: &str, masked: &MaskedTable, departures: &mut Departures) -> String {
    let (table, code) = (masked.table, code(options));
    // Where each `NAME = value` stands.
    let settings = |name: &str| {
        let found = (0..code.len().saturating_sub(2)).filter(|&at| code[at].is(name) && code[at + 1].is("="));
        Vec::from_iter(found.map(|at| (at, code[at].span.start..code[at + 2].span.end)))
    };
    if !LOCAL_ENGINES.contains(&table.engine.as_str()) {
        departures.parts.push(format!("engine {} of {}", table.engine, table.name));
        let kept = ["charset", "collate"].into_iter().flat_map(settings).map(|(_, span)| &options[span]);
        return format!(" ENGINE=InnoDB {}", Vec::from_iter(kept).join(" "));
    }
    let mut removed = Vec::from_iter(settings("connection").into_iter().map(|(_, span)| span));
    removed.extend(settings("directory").into_iter().map(|(at, span)| code[at.saturating_sub(1)].span.start..span.end));
    for (at, _) in code.iter().enumerate().filter(|(_, it)| it.is("tablespace")) {
        let name = code[at + 1..].iter().find(|it| !it.is("="));
        removed.extend(name.map(|name| code[at].span.start..name.span.end));
    }
    if table.stored_columns().any(|(at, column)| column.has_counter && masked.is_masked(at)) {
        removed.extend(settings("auto_increment").into_iter().map(|(_, span)| span));
    }
    // Bounds are raw values, and the masked rows may lie beyond them. The clause starts a line, which may open a comment.
    if let Some(start) = code.iter().find(|it| it.is("partition")).map(|it| it.span.start) {
        let words = Vec::from_iter(code.iter().filter(|it| it.span.start > start && it.is_name()).map(Token::value));
        let named = table.positions(&words).into_iter().flat_map(|at| table.inputs(at).into_iter().chain([at]));
        if code.iter().any(|it| it.is("values")) && { named }.any(|at| masked.is_masked(at)) {
            removed.push(options[..start].rfind('\n').unwrap_or(start)..options.len());
            departures.parts.push(format!("partitions of {}", table.name));
        }
    }
    edited(options, removed.into_iter().map(|span| (span, String::new())).collect())
}

/// Adds the tag of a copy to the table's comment.
fn tagged(options: &str) -> String {
    let code = code(options);
    let mut own = code.windows(3).take_while(|it| !it[0].is("partition"));
    match own.find(|it| it[0].is("comment") && it[2].kind == Kind::Text) {
        Some(it) => edited(options, vec![(it[2].span.clone(), quoted(&marks::tagged(&it[2].value())))]),
        None => format!(" COMMENT={}{options}", quoted(TAG)),
    }
}

/// Foreign keys come last, since each needs an index on both its tables.
fn in_steps(mut definition: Definition, masked: &MaskedTable, mark: CopyMark) -> TablePlan {
    let (table, native) = (masked.table, |sql: &str| Quoting::default().native(sql));
    let is_large = masked.is_read
        && table.engine == "InnoDB"
        && table.estimated_rows >= MANY_ROWS
        && !table.primary_key().is_empty();
    // A counter's column must start an index at all times.
    let can_wait = |entry: &mut Entry| {
        let has_counter = table.positions(&quoted_names(&entry.sql)).iter().any(|&at| table.columns[at].has_counter);
        let is_needed = has_counter && !table.primary_key().first().is_some_and(|&at| table.columns[at].has_counter);
        is_large && !is_needed && matches!(entry.kind, EntryKind::UniqueKey | EntryKind::Index)
    };
    let adding = |entries: Vec<Entry>| {
        let clauses = joined(entries.iter().map(|it| format!("add {}", native(&it.sql))));
        (!entries.is_empty()).then(|| format!("alter table {} {clauses}", ident(&table.name)))
    };
    let indexes = adding(definition.entries.extract_if(.., can_wait).collect());
    let references = adding(definition.entries.extract_if(.., |it| it.kind == EntryKind::ForeignKey).collect());
    // A masked default may have become NULL.
    for entry in definition.entries.iter_mut().filter(|it| it.kind == EntryKind::Column) {
        let code = code(&entry.sql);
        let null =
            code.windows(4).find(|it| it.iter().zip(["not", "null", "default", "null"]).all(|(it, word)| it.is(word)));
        let is_adjacent = |it: &&[Token]| entry.sql[it[2].span.end..it[3].span.start].trim().is_empty();
        let edits =
            Vec::from_iter(null.filter(is_adjacent).map(|it| (it[2].span.start..it[3].span.end, String::new())));
        entry.sql = edited(&entry.sql, edits);
    }
    definition.options = tagged(&definition.options);
    let counter = table.stored_columns().find(|(at, column)| column.has_counter && masked.is_masked(*at));
    TablePlan {
        create: native(&definition.statement(&table.name)),
        indexes,
        references,
        masked_counter: counter.map(|(_, column)| column.clone()),
        mark,
    }
}
