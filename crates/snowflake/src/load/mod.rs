//! Loads. One procedure checks and merges the rows, for an operator's CALL and for `bokashi load` alike.
//!
//! ```text
//! files in a stage --COPY--------.
//!                                 +--> text --checks--> typed rows --MERGE--> table, history
//! local files --PUT and COPY-----'
//! ```

mod call;
mod local;
mod portal;
mod procedure;
mod stage;

use bokashi_mask::Ident;
pub(super) use call::Loader;
pub(super) use portal::Portal;
pub(super) use procedure::{Procedure, history_statement};
pub(super) use stage::Stage;

const PROCEDURE_PREFIX: &str = "LOAD_";

/// The home schema serves every database, so a target's `role_prefix` keeps its loads apart.
pub(super) fn procedure_name(role_prefix: &str, load: &str) -> String {
    format!("{PROCEDURE_PREFIX}{}", Ident::typed(&format!("{role_prefix}{load}")).in_snowflake())
}

/// The procedure that looks for keyed masks on behalf of one with its caller's rights.
pub(super) fn checker_name(procedure: &str) -> String {
    format!("{procedure}$MASKS")
}

pub(super) fn is_load(procedure: &str) -> bool {
    procedure.starts_with(PROCEDURE_PREFIX)
}

/// One for each database, since its counts are for that database's tier `raw`.
pub(super) fn history_name(database: &str) -> String {
    format!("BOKASHI_LOADS_{database}")
}
