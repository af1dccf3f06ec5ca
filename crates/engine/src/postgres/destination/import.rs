//! Files as the tables of a database.

use std::collections::BTreeSet;

use bokashi_mask::Type;
use bokashi_policy::{Name, Problem, TableName};

use super::{Contents, CopyRecord, Destination, Site, Written};
use crate::postgres::{LONGEST_NAME, ident, joined, literal, qualified};
use crate::{CsvRows, Progress, Provenance};

/// A file or another engine's table, and the table that it becomes.
pub struct Imported<'a> {
    pub name: &'a TableName,
    pub columns: &'a [Name],
    /// Each column's type in the file.
    pub types: Vec<Type>,
    /// Each column's type in the database from which the file was copied, if it was.
    pub recorded_types: &'a [String],
    pub provenance: &'a Provenance,
    pub rows: &'a dyn CsvRows,
    pub with_rows: bool,
}

impl Imported<'_> {
    pub fn schema(&self) -> &str {
        self.name.schema.as_ref().map_or("public", Name::as_str)
    }

    /// What the files put in a database, unless a name cannot be a table's.
    pub fn contents(files: &[Imported]) -> Result<Contents, Problem> {
        let mut tables = BTreeSet::new();
        for file in files {
            let names =
                [file.schema(), file.name.table.as_str()].into_iter().chain(file.columns.iter().map(Name::as_str));
            if let Some(name) = names.into_iter().find(|name| name.len() > LONGEST_NAME) {
                return Err(Problem::error(format!("`{name}` is longer than PostgreSQL's {LONGEST_NAME} bytes"))
                    .within(file.name)
                    .help("shorten it"));
            }
            if !tables.insert((file.schema(), file.name.table.as_str())) {
                return Err(Problem::error(format!("two files would become the table `{}`", file.name))
                    .help("rename one, or pick with `--only`"));
            }
        }
        let schemas: BTreeSet<&str> = tables.into_iter().map(|(schema, _)| schema).collect();
        Ok(Contents {
            schemas: schemas.into_iter().map(String::from).collect(),
            relations: Default::default(),
            source: None,
        })
    }

    fn load(&self, site: &Site, progress: Progress) -> Result<u64, Problem> {
        let table = qualified(self.schema(), self.name.table.as_str());
        let types = match Some(self.recorded_types).filter(|types| types.len() == self.columns.len()) {
            Some(recorded) => {
                // The server accepts only a type's name here, so nothing else can reach the DDL.
                site.session.execute(&format!(
                    "select {}",
                    joined(recorded.iter().map(|name| format!("{}::regtype", literal(name))))
                ))?;
                recorded.to_vec()
            }
            None => self.types.iter().map(column_type).collect(),
        };
        let columns =
            joined(self.columns.iter().zip(types).map(|(name, ty)| format!("{} {ty}\n", ident(name.as_str()))));
        site.in_transaction(|| {
            site.session.execute(&format!("create table {table} ({columns})"))?;
            let mut writer = site.session.copy_in(&format!("copy {table} from stdin (format csv, header, freeze)"))?;
            self.rows.write_csv(&mut writer, self.with_rows, progress)?;
            Ok(writer.finish()?)
        })
    }
}

/// Nested values arrive as JSON.
pub fn column_type(ty: &Type) -> String {
    match ty {
        Type::Array(_) | Type::Json => "jsonb".into(),
        Type::Other(name) if ["struct", "map"].contains(&name.as_str()) => "jsonb".into(),
        Type::Other(_) => "text".into(),
        Type::Integer { max, .. } => [Type::SMALLINT, Type::INTEGER]
            .into_iter()
            .find(|it| matches!(it, Type::Integer { max: most, .. } if most >= max))
            .unwrap_or(Type::BIGINT)
            .to_string(),
        Type::Double => "double precision".into(),
        Type::Binary => "bytea".into(),
        known => known.to_string(),
    }
}

impl Destination {
    /// The result has the rows of each file, in order.
    pub fn import(
        self,
        files: &[Imported],
        tier: &str,
        progress: Progress,
        final_check: crate::FinalCheck,
    ) -> Result<Written, Problem> {
        let schemas: String = self
            .contents
            .schemas
            .iter()
            .map(|schema| format!("create schema if not exists {};", ident(schema)))
            .collect();
        let recorded = |file: &Imported| (format!("{}.{}", file.schema(), file.name.table), file.provenance.clone());
        self.write(&CopyRecord { tier: tier.into(), tables: files.iter().map(recorded).collect() }, &|site| {
            site.session.execute(&schemas)?;
            let rows = files.iter().map(|file| file.load(site, progress).map_err(|problem| problem.within(file.name)));
            let rows = rows.collect::<Result<_, _>>()?;
            final_check().map(|()| Written { rows, warnings: Vec::new() })
        })
    }
}
