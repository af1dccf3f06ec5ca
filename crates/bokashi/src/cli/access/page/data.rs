//! The report as the page's scripts read it. Thousands of columns have the same answers, so each is stored once.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use bokashi_jobs::live::access::{ColumnAccess, LoginReader, Reader, Report, TableAccess, TagTier};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::subjects::Subjects;
use crate::cli::access::sight::{in_words, shade};

/// What a subject gets of a column, and why.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct Way<'a> {
    sees: &'a str,
    tier: Option<&'a str>,
    /// The role that has that tier.
    giver: Option<usize>,
    /// The tag that the giver `sees`, if the tier is only for that.
    tag: Option<&'a str>,
    /// The role whose pattern matches the table.
    reader: Option<usize>,
    privileges: &'a [String],
    rows: Option<&'a [String]>,
    bypass: Option<&'a str>,
    on_request: bool,
}

/// Numbers values in the order in which they first come.
#[derive(Default)]
struct Numbered<T>(HashMap<T, usize>);

impl<T: Hash + Eq> Numbered<T> {
    fn number(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert(next)
    }

    fn in_order(self) -> impl Iterator<Item = T> {
        BTreeMap::from_iter(self.0.into_iter().map(|(value, number)| (number, value))).into_values()
    }
}

pub fn of(report: &Report) -> Json {
    let subjects = Subjects::of(report);
    let (mut ways, mut audiences) = (Numbered::default(), Numbered::default());
    let mut tables = Vec::new();
    for table in &report.tables {
        let columns = table.columns.iter().map(|column| {
            // An audience is everyone who reads a column: a subject, its way, the next subject, and so on.
            let audience = subjects.ways(table, column).flat_map(|(subject, way)| [subject, ways.number(way)]);
            json!([column.column, column.tag, audiences.number(Vec::from_iter(audience))])
        });
        tables.push(json!([table.table, table.masked_view, Vec::from_iter(columns)]));
    }
    let ways = ways.in_order().map(|way: Way| {
        let mut described = json!(way);
        (described["sees"], described["shade"]) = (json!(in_words(way.sees)), json!(shade(way.sees)));
        described
    });
    json!({
        "hasPlace": report.place.is_some(),
        "subjects": subjects.all,
        "layout": subjects.layout(),
        "ways": Vec::from_iter(ways),
        "audiences": Vec::from_iter(audiences.in_order()),
        "tables": tables,
        "findings": report.findings,
        "privileged": report.privileged,
    })
}

impl Subjects<'_> {
    /// Each subject's way as it stands, and its way on request if that shows something else.
    fn ways<'a>(&self, table: &'a TableAccess, column: &'a ColumnAccess) -> impl Iterator<Item = (usize, Way<'a>)> {
        let of_role = move |name: &String| Some(self.of_role(table.readers.get(name)?, column.sees.get(name)?, column));
        let of_login = move |name: &String| self.of_login(table.logins.get(name)?, column);
        let on_request = move |reader, standing: Option<Way<'a>>| {
            let way = Way { on_request: true, ..self.of_login(reader, column)? };
            standing.is_none_or(|it| (it.sees, it.rows) != (way.sees, way.rows)).then_some(way)
        };
        let roles = table.readers.keys().map(move |name| (name, of_role(name)));
        let roles =
            roles.chain(table.on_request.roles.iter().map(move |(name, it)| (name, on_request(it, of_role(name)))));
        let logins = table.logins.keys().map(move |name| (name, of_login(name)));
        let logins =
            logins.chain(table.on_request.logins.iter().map(move |(name, it)| (name, on_request(it, of_login(name)))));
        let logins = logins.filter_map(|(name, way)| self.logins.get(name.as_str()).copied().zip(way));
        logins.chain(roles.filter_map(|(name, way)| self.role(Some(name)).zip(way)))
    }

    fn role(&self, name: Option<&String>) -> Option<usize> {
        self.roles.get(name?.as_str()).copied()
    }

    fn of_role<'a>(&self, reader: &'a Reader, sees: &'a str, column: &'a ColumnAccess) -> Way<'a> {
        let way = Way {
            sees,
            tier: reader.tier.as_deref(),
            giver: self.role(reader.tier_through.last()),
            reader: self.role(reader.through.last()),
            privileges: &reader.privileges,
            rows: reader.rows.as_deref(),
            ..Way::default()
        };
        self.with_tag(way, &reader.tags, column)
    }

    fn of_login<'a>(&self, reader: &'a LoginReader, column: &'a ColumnAccess) -> Option<Way<'a>> {
        let way = Way {
            sees: reader.sees.get(&column.column)?,
            tier: reader.tier.as_deref(),
            giver: self.role(reader.tier_from.as_ref()),
            reader: self.role(reader.through.as_ref()),
            rows: reader.rows.as_deref(),
            bypass: reader.bypass.as_deref().filter(|_| reader.bypassed.contains(&column.column)),
            ..Way::default()
        };
        Some(self.with_tag(way, &reader.tags, column))
    }

    fn with_tag<'a>(&self, way: Way<'a>, tags: &'a BTreeMap<String, TagTier>, column: &ColumnAccess) -> Way<'a> {
        match column.tag.as_ref().and_then(|tag| tags.get_key_value(tag)) {
            Some((tag, it)) => Way { tier: Some(&it.tier), giver: self.role(Some(&it.from)), tag: Some(tag), ..way },
            None => way,
        }
    }
}
