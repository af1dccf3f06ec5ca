//! A dbt project, and the package for it. Internal to bokashi: not a stable interface.
//!
//! ```text
//! manifest + catalog --> Project --bind to a place--> Graph --classify--+--> a report of each column's lineage
//!                                  trace each model                     `--> the package's frozen classes
//! ```
#![doc(hidden)]

mod artifacts;
mod binding;
mod branches;
mod checks;
mod declared;
mod earlier_rows;
mod fetches;
mod freshness;
mod grants;
mod graph;
mod installation;
mod jinja;
mod manifest;
mod node;
pub mod package;
mod project;
mod report;
mod runs;
mod shape;
mod tracing;
mod variables;
mod writes;

pub use artifacts::{Compiled, Results};
pub use checks::REBUILD_FIRST;
pub use graph::{ClassifyScope, Graph};
pub use installation::{is_wired, local_packages, package_folder};
pub use project::{Project, project_name};
pub use report::{ColumnLineage, Status};
pub use runs::{Occasion, RUNS_FILE, Runs};

fn md5(text: &str) -> String {
    use md5::Digest;
    const_hex::encode(md5::Md5::digest(text))
}

/// The same whichever system saved the file.
fn normalized(code: &str) -> String {
    code.replace("\r\n", "\n").trim_matches(['\u{feff}', ' ', '\t', '\n', '\r']).into()
}
