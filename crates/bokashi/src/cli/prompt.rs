//! Asks before a change.

use std::io::Write;

use bokashi_policy::{Code, Problem};

pub fn confirm(question: &str) -> Result<(), Problem> {
    let mut answer = String::new();
    let asked = write!(std::io::stderr(), "{question} [y/N] ").and_then(|()| std::io::stdin().read_line(&mut answer));
    match (asked, answer.trim().to_lowercase().as_str()) {
        (Ok(_), "y" | "yes") => Ok(()),
        (Ok(1..), _) => Err(Code::Cancelled.error("cancelled; nothing was changed")),
        _ => {
            let _ = writeln!(std::io::stderr());
            Err(Code::Cancelled.error("nobody answered; nothing was changed").help("in a script, add `--yes`"))
        }
    }
}
