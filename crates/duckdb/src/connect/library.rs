//! Where DuckDB's library may be.

use std::error::Error;
use std::path::PathBuf;

use bokashi_connector::variable;
use bokashi_policy::{Code, Problem};

pub(super) const INSTALL: &str = "install libduckdb with `conda install -c conda-forge libduckdb` or `brew install duckdb`, or set \
    BOKASHI_DUCKDB to its file (1.3 or later); bokashi's released wheels include it";
/// Homebrew's, where the system's loader does not look.
const HOMEBREW: [&str; 3] = ["/opt/homebrew/lib", "/usr/local/lib", "/home/linuxbrew/.linuxbrew/lib"];

/// In the order in which they are tried. The bare name leaves the search to the system's loader.
pub(super) fn candidates() -> Vec<PathBuf> {
    let name = PathBuf::from(libloading::library_filename("duckdb"));
    if let Some(given) = variable("BOKASHI_DUCKDB").map(PathBuf::from) {
        return vec![if given.is_dir() { given.join(name) } else { given }];
    }
    // pipx and uv link to the program from another folder.
    let program = std::env::current_exe().and_then(|it| it.canonicalize()).ok();
    let own = program.iter().filter_map(|it| it.parent()).flat_map(|it| [it.join("../lib/bokashi"), it.into()]);
    let conda = variable("CONDA_PREFIX").map(|it| PathBuf::from(it).join("lib"));
    let in_folder = |folder: PathBuf| Some(folder.join(&name)).filter(|it| it.is_file());
    let (first, last) = (own.chain(conda).filter_map(in_folder), HOMEBREW.map(|it| in_folder(it.into())));
    first.chain([name.clone()]).chain(last.into_iter().flatten()).collect()
}

/// `failure` is that of the first candidate.
pub(super) fn missing(failure: Option<&libloading::Error>) -> Problem {
    let cause = failure.map(|it| it.source().map_or(it.to_string(), ToString::to_string)).unwrap_or_default();
    Code::MissingProgram
        .error(format!("a .duckdb file needs DuckDB's library, which cannot be loaded: {cause}"))
        .help(INSTALL)
}
