//! Tells a cell of several lines from rows that two stray quotes have joined.
//!
//! Both are valid CSV. Joined rows would be lost, and their raw values copied within a clear cell. They show by their
//! lines: read without the quotes, those have the table's number of cells, which look like the cells around them.

use super::scan::unquote;
use crate::labels::Shape;

/// `cells` are a record's, with their quotes. The one at `position` has a line break.
pub(super) fn holds_rows(cells: &[&str], position: usize, separator: char) -> bool {
    let (width, Some(text)) = (cells.len(), cells[position].strip_prefix('"').and_then(|it| it.strip_suffix('"')))
    else {
        return false;
    };
    if !text.contains(separator) {
        return false;
    }
    let shape = |cell: &str| Shape::of(unquote(cell).unwrap_or_default().trim());
    let is_padded = || cells.iter().any(|cell| cell.starts_with(' '));
    let (mut lines, mut rows) = (0, 0);
    let mut parts = text.split(['\n', '\r']).enumerate().peekable();
    while let Some((index, line)) = parts.next() {
        // The first line would end a row, and the last would start one.
        let (is_first, is_last) = (index == 0, parts.peek().is_none());
        let columns = if is_first { position..width } else { 0..if is_last { position + 1 } else { width } };
        if columns.len() < 2 || (line.trim().is_empty() && !is_first && !is_last) {
            continue;
        }
        // An address's line ends in a comma as often as a row of two cells does, so that tells nothing.
        if width == 2 && separator == ',' && !is_first && !is_last && line.ends_with(',') && !line.contains('@') {
            continue;
        }
        lines += 1;
        // What is left of a quoted cell that was cut off may hold separators.
        let spare = (line.matches(separator).count() + 1).checked_sub(columns.len());
        let Some(spare) = spare.filter(|&spare| spare == 0 || is_first) else { continue };
        let found = Vec::from_iter(columns.zip(line.split(separator).skip(spare)));
        let (mut alike, mut unlike) = (0, 0);
        for &(column, cell) in found.iter().filter(|(column, _)| *column != position) {
            match (shape(cell), shape(cells[column])) {
                (Shape::Email, Shape::Email) if !cell.starts_with(' ') || is_padded() => return true,
                (Shape::Empty, _) => {}
                _ if cell.starts_with(' ') && !is_padded() => unlike += 1,
                (found, own) if found == own || own == Shape::Empty => alike += 1,
                _ => unlike += 1,
            }
        }
        let spaces = found[1..].iter().filter(|(_, cell)| cell.starts_with(' ')).count();
        let is_prose = spaces * 2 > found.len() - 1 && !is_padded();
        rows += usize::from(alike > 0 && alike >= unlike && !is_prose);
    }
    // Many rows among lines that are none are still rows.
    (rows * 2 > lines || (rows >= 2 && rows * 3 >= lines)) && !is_json(text)
}

/// No stray quotes enclose exactly one document.
fn is_json(text: &str) -> bool {
    text.starts_with(['[', '{']) && serde_json::from_str::<serde::de::IgnoredAny>(&text.replace("\"\"", "\"")).is_ok()
}

#[cfg(test)]
mod tests {
    use super::holds_rows;

    fn judge(cells: &[&str]) -> bool {
        holds_rows(cells, cells.iter().position(|cell| cell.contains('\n')).unwrap(), ',')
    }

    #[test]
    fn joined_rows_are_found_in_any_column() {
        for cells in [
            &["1", "\"big,Ann\n2,5 inch\"", "Bob"][..],
            &["1", "\"Hello, world,Ann\r\n2,5 inch\"", "Bob"],
            &["1", "Ann", "\"big\n2,Bob,x\n\n3,Cy\n4,Di,5 inch\""],
            &["\"big,Ann\n5 inch\"", "Bob"],
            &["1", "\",Ann\n2,\"", "Bob"],
            &["a@example.com", "\"cut off\nb@example.com,5 inch\"", "2"],
            &["Ann", "\"big\nBob,\nCy,\nDi,5 inch\""],
            &["", "\"big\nBob,5 inch\""],
        ] {
            assert!(judge(cells), "{cells:?}");
        }
    }

    #[test]
    fn cells_of_several_lines_are_left_alone() {
        for cells in [
            &["Ann", "\"Flat 2\nLondon, UK\""][..],
            &["1", "\"Flat 2\nLondon,UK\""],
            &["Ann", "\"Flat 2,\nHigh Street,\nSoho,\nLondon\""],
            &["1", "a@example.com", "\"Dear Ann,\nred, green, blue\nThanks, and bye, Bob\""],
            &["Ann", "\"{\n  \"\"a\"\": 1,\n  \"\"b\"\": 2,\n  \"\"c\"\": 3\n}\""],
            &["Ann", "\"合計\n1,200円\""],
            &["1", "\"a,b\nc,d\ne,f\"", "x", "y"],
            &["1", "Ann", "\"[\n[1,2],\n[3,4],\n[5,6]\n]\""],
            &["\"one,\ntwo\""],
        ] {
            assert!(!judge(cells), "{cells:?}");
        }
    }
}
