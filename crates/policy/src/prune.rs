//! Takes entries out of a policy's text, and leaves every other byte where it is.

use std::collections::HashSet;

use crate::yaml::{self, Content, Node};
use crate::{Problem, Span};

/// Each key or list item goes by where it starts. A table that loses all its entries goes too.
pub fn prune(text: &str, starts: &HashSet<usize>) -> Result<String, Problem> {
    let mut cuts = Vec::new();
    if let Content::Map(sections) = &yaml::parse(text)?.content {
        sections.iter().for_each(|(_, section)| cut_entries(text, section, starts, &mut cuts));
    }
    cuts.sort_by_key(|it| it.start);
    let (mut pruned, mut copied) = (String::new(), 0);
    for cut in cuts {
        pruned.push_str(&text[copied..cut.start.max(copied)]);
        copied = cut.end.max(copied);
    }
    Ok(pruned + &text[copied..])
}

/// Each entry's place, with its value if it has a key.
fn entries(node: &Node) -> Vec<(Span, Option<&Node>)> {
    match &node.content {
        Content::Map(pairs) => {
            pairs.iter().map(|(key, it)| (key.span.start..it.span.end.max(key.span.end), Some(it))).collect()
        }
        Content::List(items) => items.iter().map(|it| (it.span.clone(), None)).collect(),
        Content::Scalar(_) | Content::Null => Vec::new(),
    }
}

fn cut_entries(text: &str, node: &Node, starts: &HashSet<usize>, cuts: &mut Vec<Span>) {
    let is_emptied = |value: &Node| match &entries(value)[..] {
        [] => starts.contains(&value.span.start),
        inner => inner.iter().all(|(it, _)| starts.contains(&it.start)),
    };
    let all = entries(node);
    let goes =
        Vec::from_iter(all.iter().map(|(it, value)| starts.contains(&it.start) || value.is_some_and(is_emptied)));
    let last_kept = goes.iter().rposition(|goes| !goes);
    for (at, (span, value)) in all.iter().enumerate() {
        cuts.push(match (goes[at], all.get(at + 1)) {
            (false, _) => {
                // An alias has its anchor's entries, which stand elsewhere.
                value
                    .filter(|it| !text[it.span.start..].starts_with('*'))
                    .inspect(|it| cut_entries(text, it, starts, cuts));
                continue;
            }
            _ if !text[node.span.start..].starts_with(['{', '[']) => {
                let end = text[..span.end].trim_end().len();
                text[..span.start].rfind('\n').map_or(0, |it| it + 1)
                    ..text[end..].find('\n').map_or(text.len(), |it| end + it + 1)
            }
            (_, Some((next, _))) if last_kept > Some(at) => span.start..next.start,
            _ => last_kept.map_or(all[0].0.start, |kept| all[kept].0.end)..span.end,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::prune;

    #[test]
    fn entries_go_from_every_layout() {
        for (before, after) in [
            ("clear:\n  t: [a, X, b, X]\n  u: [X]\n", "clear:\n  t: [a, b]\n"),
            ("columns:\n  t:\n    X: mail # why\n    a: mail\n# end\n", "columns:\n  t:\n    a: mail\n# end\n"),
            ("clear:\n  t:\n  - a\n  - X\n  u: X\n", "clear:\n  t:\n  - a\n"),
            (r#"{clear: {t: [X], u: [a]}, columns: {t: {a: b, X: b}}}"#, "{clear: {u: [a]}, columns: {t: {a: b}}}"),
        ] {
            assert_eq!(prune(before, &before.match_indices('X').map(|(at, _)| at).collect()).unwrap(), after);
        }
    }
}
