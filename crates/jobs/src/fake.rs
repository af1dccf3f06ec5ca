//! Writes a table of made-up people.

use std::collections::HashSet;
use std::path::Path;

use bokashi_connector::rows::{Append, Encode, TableRows};
use bokashi_connector::{ColumnSchema, NewTable, Progress, TableSchema, parallel};
use bokashi_mask::People;
use bokashi_policy::{Code, Name, Problem, TableName};
use chrono::NaiveDate;
use serde::Serialize;

use super::place::Place;
use super::project::Project;

pub const USER_INFO: &str = "name=ja.name,name_hira=ja.name_hira,name_kana=ja.name_kana,age=age,mail=ja.email,\
    birth_day=ja.birth_date,gender=ja.gender,blood_type=blood_type,tel_number=ja.phone,cell_phone_number=ja.mobile,\
    postal_code=ja.postal_code,address=ja.address,company_name=ja.company,expire_date=card_expiry,my_number=ja.my_number";

pub struct Request<'a> {
    pub out: &'a Path,
    pub table: &'a str,
    /// As `USER_INFO`.
    pub columns: &'a str,
    pub rows: u64,
    pub seed: u64,
    pub today: NaiveDate,
    pub replace: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub destination: String,
    pub rows: u64,
    pub seed: u64,
    pub columns: Vec<String>,
}

pub fn fake(project: &Project, request: &Request) -> Result<Report, Problem> {
    let (names, generated) = generated(request)?;
    let (schema, table) =
        request.table.split_once('.').map_or((None, request.table), |(schema, name)| (Some(schema), name));
    let name =
        TableName { database: None, schema: schema.map(Name::new), table: Name::new(table), aliases: Vec::new() };
    let columns = names.iter().zip(generated.people.types()).map(|(name, ty)| ColumnSchema::new(name.as_str(), ty));
    let place = Place::resolve(request.out, project)?.connector;
    place.add_table(&NewTable {
        schema: &TableSchema::new(name, columns),
        rows: &generated,
        replaces_file: request.replace,
    })?;
    let destination = place.database().map_or(place.to_string(), |_| format!("{} in {place}", request.table));
    let columns = names.iter().map(Name::to_string).collect();
    Ok(Report { destination, rows: request.rows, seed: request.seed, columns })
}

fn generated(request: &Request) -> Result<(Vec<Name>, Generated), Problem> {
    let entries = request.columns.split(',').map(str::trim);
    let pairs =
        entries.map(|entry| entry.split_once('=').unwrap_or((entry.rsplit('.').next().unwrap_or(entry), entry)));
    let (columns, kinds): (Vec<Name>, Vec<&str>) =
        pairs.map(|(name, kind)| (Name::new(name.trim()), kind.trim())).unzip();
    let people = People::new(kinds.into_iter(), request.seed, request.today).map_err(|kind| {
        Code::UnknownName
            .error(format!("unknown kind `{kind}`"))
            .suggest(kind, People::kinds().iter().map(String::as_str))
    })?;
    let mut seen = HashSet::new();
    match columns.iter().find(|name| name.as_str().is_empty() || !seen.insert(name.folded())) {
        Some(name) => Err(Code::InvalidArgument
            .error(format!("the column name `{name}` is empty, or is there twice"))
            .help("write `--columns name=kind,...`")),
        None => Ok((columns, Generated { people, rows: request.rows })),
    }
}

struct Generated {
    people: People,
    rows: u64,
}

impl TableRows for Generated {
    fn batches(&self, bytes: usize, encode: Encode, append: Append, _: Progress) -> Result<u64, Problem> {
        let (Generated { people, rows }, size) = (self, (bytes / 16 / self.people.types().len().max(1)).max(1));
        let ranges = (0..*rows).step_by(size).map(|first| first..first.saturating_add(size as u64).min(*rows));
        parallel::ordered(
            ranges,
            |numbers| encode(people.rows(numbers)),
            |batches| {
                for batch in batches {
                    append(batch?)?;
                }
                Ok(*rows)
            },
        )
    }
}
