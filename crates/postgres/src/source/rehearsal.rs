//! Keeps values out of the source's log. The server logs each error, and one from the user's own SQL may quote a value.

use crate::connect::{Failure, Session};
use crate::literal;

/// Ends a rehearsal that went well, and so undoes its setting.
const SUCCESS: &str = "BK000";

/// Fails as the query would, without a trace in the log. After that, the query is safe to run in this transaction.
pub(super) fn rehearse(session: &Session, query: &str) -> Result<(), Failure> {
    // It reads no row, so what it says of a misspelt name can be shown.
    session.execute(&format!("select from ({query}) as t where false"))?;
    if session.value("current_setting('is_superuser')::boolean")? {
        // This level leaves out errors, and nothing that an audit records.
        return session.execute("set local log_min_messages = log");
    }
    // A parallel worker would log its error before this block could catch it.
    let block = format!(
        "begin set local max_parallel_workers_per_gather = 0; execute {}; raise sqlstate '{SUCCESS}';
        exception when others or assert_failure then perform set_config('bokashi.outcome', sqlstate, true); end",
        literal(&format!("select count(t.*) from ({query}) as t"))
    );
    session.execute(&format!("do {}", literal(&block)))?;
    match session.value::<String>("current_setting('bokashi.outcome')")?.as_str() {
        SUCCESS => Ok(()),
        code => Err(Failure::of_code(code)),
    }
}
