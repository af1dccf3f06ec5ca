//! The `template` mask's text as a recipe.

use super::{Draw, Part, Recipe, kinds};

const MOST_HEX_DIGITS: u32 = 32;
const MOST_DIGITS: u32 = 15;
/// One for each `{digits:N}`, so that they differ.
const DRAWS: [Draw; 8] = ["digits1", "digits2", "digits3", "digits4", "digits5", "digits6", "digits7", "digits8"];

impl Recipe {
    /// The error says what is wrong with it.
    pub fn of_template(template: &str) -> Result<Recipe, String> {
        let (mut parts, mut text, mut draws, mut rest) = (Vec::new(), String::new(), DRAWS.into_iter(), template);
        while let Some(at) = rest.find(['{', '}']) {
            text.push_str(&rest[..at]);
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                text.push_str(brace);
                rest = after;
                continue;
            }
            let (field, after) = after.split_once('}').filter(|_| brace == "{").ok_or("a brace has no partner")?;
            parts.extend((!text.is_empty()).then(|| Part::Text(std::mem::take(&mut text).into())));
            let count = |written: &str, most: u32| {
                let count = written.parse().ok().filter(|it| (1..=most).contains(it));
                count.ok_or(format!("`{{{field}}}` needs a number from 1 to {most}"))
            };
            match field.split_once(':').map(|(name, value)| (name.trim(), value.trim())) {
                Some(("hash", length)) => parts.push(Part::Token(count(length, MOST_HEX_DIGITS)?)),
                Some(("digits", length)) => {
                    let draw = draws.next().ok_or(format!("it has `digits` more than {} times", DRAWS.len()))?;
                    parts.push(Part::Digits(draw, count(length, MOST_DIGITS)?));
                }
                Some(("fake", kind)) => {
                    let unknown = || format!("`{kind}` is none of {}", kinds().join(", "));
                    parts.extend(Recipe::of(kind).ok_or_else(unknown)?.parts);
                }
                _ => return Err(format!("`{{{field}}}` is no field")),
            }
            rest = after;
        }
        text.push_str(rest);
        parts.extend((!text.is_empty()).then(|| Part::Text(text.into())));
        Ok(Recipe { parts, is_prose: false })
    }
}
