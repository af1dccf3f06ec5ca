//! dbt's artifacts, as far as bokashi reads them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use bokashi_policy::{Code, Problem};
use flate2::read::MultiGzDecoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::node::Node;

const MAX_BYTES: u64 = 1 << 30;
const VERSIONS: RangeInclusive<u32> = 7..=12;
pub(crate) const COMPILE: &str = "run `dbt compile`; or `bokashi dbt build`, if dbt may not yet read a new source";

#[derive(Deserialize)]
pub(crate) struct Manifest {
    pub metadata: Metadata,
    pub nodes: BTreeMap<String, Node>,
    pub sources: BTreeMap<String, Node>,
    #[serde(default)]
    pub macros: BTreeMap<String, Macro>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    dbt_schema_version: String,
    pub adapter_type: Option<String>,
    /// The MD5 of the root project's name.
    pub project_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Macro {
    pub name: String,
    pub package_name: String,
    pub original_file_path: String,
    pub macro_sql: String,
    pub depends_on: Dependencies,
}

impl Macro {
    pub fn id(&self) -> String {
        format!("macro.{}.{}", self.package_name, self.name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Dependencies {
    pub nodes: Vec<String>,
    pub macros: Vec<String>,
}

#[derive(Deserialize)]
struct Catalog {
    nodes: BTreeMap<String, Listed>,
    sources: BTreeMap<String, Listed>,
}

#[derive(Deserialize)]
struct Listed {
    columns: BTreeMap<String, ListedColumn>,
}

#[derive(Deserialize)]
struct ListedColumn {
    index: u32,
}

/// dbt writes `null` for much that is empty.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

struct Artifact<'a> {
    path: &'a Path,
    kind: &'static str,
    help: &'static str,
}

impl Artifact<'_> {
    fn problem(&self, cause: impl std::fmt::Display) -> Problem {
        Code::StaleProject
            .error(format!("cannot read the {} {}: {cause}", self.kind, self.path.display()))
            .help(self.help)
    }

    fn text(&self) -> Result<String, Problem> {
        let is_packed = self.path.extension().is_some_and(|it| it == "gz");
        let open = || {
            let file = File::open(self.path)?;
            let reader: Box<dyn Read> = if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
            io::Result::Ok(reader.take(MAX_BYTES + 1))
        };
        // Measured first, so that refusing it takes no memory.
        let size = match is_packed {
            true => open().and_then(|mut reader| io::copy(&mut reader, &mut io::sink())),
            false => self.path.metadata().map(|it| it.len()),
        };
        if size.map_err(|cause| self.problem(cause))? > MAX_BYTES {
            return Err(self.problem("it is larger than 1 GiB"));
        }
        open().and_then(io::read_to_string).map_err(|cause| self.problem(cause))
    }

    fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T, Problem> {
        // The library's own words may quote a model's SQL.
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| {
            let what = if cause.is_data() { format!("dbt's {}", self.kind) } else { "whole JSON".into() };
            self.problem(format!("it is not {what}, at line {} column {}", cause.line(), cause.column()))
        })
    }
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Manifest, Problem> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        let artifact = Artifact { path, kind: "manifest", help: "run `dbt compile`" };
        let check = |metadata: &Metadata| {
            let number = metadata.dbt_schema_version.split_once("/manifest/v").map(|(_, rest)| rest);
            match number.and_then(|it| it.trim_end_matches(".json").parse().ok()) {
                Some(version) if VERSIONS.contains(&version) => Ok(()),
                Some(version) => Err(artifact
                    .problem(format!("its format is v{version}, and this release reads v7 to v12"))
                    .help("use dbt 1.3 or later, or upgrade bokashi")),
                None => Err(artifact.problem("it is another kind of file").help("name dbt's manifest.json")),
            }
        };
        let text = artifact.text()?;
        match artifact.parse::<Manifest>(&text) {
            Ok(manifest) => check(&manifest.metadata).map(|()| manifest),
            Err(problem) => artifact.parse::<Head>(&text).map_or(Ok(()), |it| check(&it.metadata)).and(Err(problem)),
        }
    }
}

/// Any of dbt's files.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Problem> {
    let artifact = Artifact { path, kind: "artifact", help: COMPILE };
    artifact.parse(&artifact.text()?)
}

/// Each node's columns in their order, without BigQuery's nested fields.
pub(crate) fn read_catalog(path: &Path) -> Result<BTreeMap<String, Vec<String>>, Problem> {
    let artifact = Artifact { path, kind: "catalog", help: "run `dbt docs generate`" };
    let Catalog { nodes, sources } = artifact.parse(&artifact.text()?)?;
    let names = |Listed { columns }: Listed| {
        let is_field = |name: &str| name.split_once('.').is_some_and(|(whole, _)| columns.contains_key(whole));
        let mut own = Vec::from_iter(columns.iter().filter(|(name, _)| !is_field(name)));
        own.sort_by_key(|(_, column)| column.index);
        own.into_iter().map(|(name, _)| name.clone()).collect()
    };
    Ok(nodes.into_iter().chain(sources).map(|(id, listed)| (id, names(listed))).collect())
}
