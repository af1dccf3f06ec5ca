//! A dbt project, and the package for it. Internal to bokashi: not a stable interface.
//!
//! ```text
//! manifest + catalog --> Project --bind to a place--> Graph --classify--+--> a report of each column's lineage
//!                                  trace each model                     `--> the package's frozen classes
//! ```
#![doc(hidden)]

mod binding;
mod branches;
mod checks;
mod declared;
mod fetches;
mod freshness;
mod grants;
mod graph;
mod jinja;
mod manifest;
mod node;
pub mod package;
mod project;
mod report;
mod tracing;

pub use checks::REBUILD_FIRST;
pub use graph::{Graph, Reach};
pub use project::{Project, project_name};
pub use report::{ColumnLineage, Status};

fn md5(text: &str) -> String {
    use md5::Digest;
    const_hex::encode(md5::Md5::digest(text))
}

/// The same whichever system saved the file.
fn normalized(code: &str) -> String {
    code.replace("\r\n", "\n").trim_matches(['\u{feff}', ' ', '\t', '\n', '\r']).into()
}
