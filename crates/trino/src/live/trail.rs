//! The audit trail, as lines of JSON beside the rules file.

use std::fs::File;
use std::io::{ErrorKind, Write};

use bokashi_connector::trail::{Deed, Event, Trail};
use bokashi_policy::{Code, Problem};
use serde::{Deserialize, Serialize};

use super::Cluster;

const SUFFIX: &str = ".trail";

#[derive(Serialize, Deserialize)]
struct Line {
    catalog: String,
    event: Event,
}

impl Cluster {
    pub(super) fn add_to_trail(&self, deed: &Deed) -> Result<(), Problem> {
        let [at] = self.session.texts("select date_format(now(), '%Y-%m-%dT%H:%i:%sZ')")?.pop().unwrap_or_default();
        let (Deed { kind, summary, detail }, path) = (deed.clone(), self.file.beside(SUFFIX));
        let event = Event { at, login: self.operator.clone(), kind, summary, detail };
        let line = format!("{}\n", serde_json::json!(Line { catalog: self.catalog().into(), event }));
        let written =
            File::options().create(true).append(true).open(&path).and_then(|mut it| it.write_all(line.as_bytes()));
        written.map_err(|cause| Code::CannotWrite.error(format!("cannot write {}: {cause}", path.display())))
    }

    pub(super) fn read_trail(&self) -> Result<Trail, Problem> {
        let path = self.file.beside(SUFFIX);
        let bytes = std::fs::read(&path).or_else(|cause| match cause.kind() {
            ErrorKind::NotFound => Ok(Vec::new()),
            _ => Err(Code::CannotRead.error(format!("cannot read {}: {cause}", path.display()))),
        })?;
        let lines = bytes.split(|it| *it == b'\n').filter(|it| !it.is_empty());
        let lines = Vec::from_iter(lines.map(|it| serde_json::from_slice::<Line>(it).ok()));
        Ok(Trail {
            is_unsealed: lines.iter().any(Option::is_none),
            events: lines.into_iter().flatten().filter(|it| it.catalog == self.catalog()).map(|it| it.event).collect(),
            ..Trail::default()
        })
    }
}
