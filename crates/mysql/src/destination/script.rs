//! The scripts of `after`, as the `mysql` client would send them.

use bokashi_policy::{Code, Problem};

use crate::statement::{Quoting, code, unqualified};

/// What to send, one after another. A script that changes the DELIMITER is cut where it says.
fn pieces(script: &str) -> Vec<String> {
    let (mut pieces, mut current, mut delimiter) = (Vec::new(), String::new(), ";");
    for line in script.lines() {
        let mut words = line.split_whitespace();
        if let (Some(word), Some(next), None) = (words.next(), words.next(), words.next())
            && word.eq_ignore_ascii_case("delimiter")
        {
            pieces.push(std::mem::take(&mut current));
            delimiter = next;
        } else if let Some(last) = line.trim_end().strip_suffix(delimiter).filter(|_| delimiter != ";") {
            pieces.push(std::mem::take(&mut current) + last);
        } else {
            current.extend([line, "\n"]);
        }
    }
    pieces.push(current);
    pieces
}

/// The script for the staging database, even where it names the destination, which still holds the earlier copy.
pub(super) fn statements(script: &str, database: &str, objects: &[String]) -> Result<Vec<String>, Problem> {
    let (quoting, mut statements) = (Quoting::default(), Vec::new());
    for piece in pieces(script) {
        let standard = quoting.standard(&piece);
        let code = code(&standard);
        if (0..code.len()).any(|at| code[at].is("use") && (at == 0 || code[at - 1].is(";"))) {
            return Err(Code::Unsupported
                .error("a script cannot leave the copy with USE")
                .help("remove that statement"));
        }
        let own = unqualified(&standard, database, objects);
        statements.extend((!code.is_empty()).then(|| if own == standard { piece } else { quoting.native(&own) }));
    }
    Ok(statements)
}
