//! Puts something else in the place of each raw value in a statement.

use std::ops::Range;

use bokashi_mask::Type;

use super::context::{Bond, Constant, Reading, Reference};
use super::schema::{PLACEHOLDER, Scope};
use super::values::{Rarity, RawValue, lookalikes};
use super::{Definition, Fate, Kind, Relabelled, Scrubber, Subject, Token, edited, is_commonplace, quoted, tokens};
use crate::array::map_elements;

/// Any text is a value of these types.
const TEXT_TYPES: [&str; 7] = ["text", "character", "varchar", "bpchar", "citext", "name", "string"];

pub struct Rewritten {
    pub sql: String,
    pub has_lifted_check: bool,
}

/// Which columns a constant has to do with.
pub(super) struct Place {
    /// Only with a masked column.
    pub bond: Option<(usize, Bond)>,
    is_clear_value: bool,
    /// Those that are not clear.
    pub near: Vec<usize>,
    /// The type of any column that it is bound to.
    ty: Option<Type>,
}

/// A constant's new value, or NULL.
struct Substitute {
    value: Option<String>,
    /// Whether each row meets the expression as it did before.
    is_exact: bool,
}

/// The addresses in a function's body, whose language may have quotes that SQL lacks.
pub(super) fn foreign_addresses(sql: &str, tokens: &[Token]) -> Vec<Range<usize>> {
    let Some(body) = tokens.iter().find(|it| it.kind == Kind::Fence).map(|it| it.span.end) else { return Vec::new() };
    let is_read =
        |at: usize| tokens.iter().any(|it| it.span.contains(&at) && matches!(it.kind, Kind::Text | Kind::Comment));
    lookalikes(sql, false).into_iter().filter(|span| span.start >= body && !is_read(span.start)).collect()
}

impl Scrubber {
    /// `None` if it holds no raw value.
    pub fn rewrite(&self, definition: Definition) -> Option<Rewritten> {
        let (sql, tokens) = (definition.sql, tokens(definition.sql));
        let reading = Reading::of(&tokens);
        let scope = self.schema.scope(&tokens, definition.owners, &reading);
        let (mut edits, mut has_lifted_check) = (Vec::new(), false);
        for constant in reading.constants.iter().filter(|it| !it.is_syntax) {
            let check = reading.checks.iter().find(|it| !definition.is_filter && it.contains(&constant.span.start));
            let place = self.place_of(constant, &scope, definition);
            match (self.substitute(constant, &place, definition.is_filter, check.is_some()), check) {
                (None, _) => {}
                (Some(Substitute { is_exact: false, .. }), Some(check)) => {
                    has_lifted_check = true;
                    edits.push((check.clone(), "(true)".into()));
                }
                (Some(Substitute { value, .. }), _) => edits.push((constant.span.clone(), spelt(value, constant))),
            }
        }
        for token in tokens.iter().filter(|it| it.kind == Kind::Name) {
            let name = token.value();
            let is_it = |(_, value): &(_, &RawValue)| value.text == name && value.rarity >= Rarity::Word;
            if self.aliases.contains(&name) && self.values.within(&name).iter().any(is_it) {
                edits.push((token.span.clone(), format!("\"{}\"", self.placeholder(&name))));
            }
        }
        let subject = Subject { relations: scope.relations().collect(), columns: Vec::new() };
        for comment in tokens.iter().filter(|it| it.kind == Kind::Comment) {
            // Asterisks could end a comment that has them in its brackets.
            let text = self.comment(comment.spelling, &subject);
            edits.extend((text != comment.spelling).then(|| (comment.span.clone(), text.replace("***/", "*** /"))));
        }
        for span in
            foreign_addresses(sql, &tokens).into_iter().filter(|it| !self.values.within(&sql[it.clone()]).is_empty())
        {
            edits.push((span.clone(), self.placeholder(&sql[span])));
        }
        (!edits.is_empty()).then(|| Rewritten { sql: edited(sql, edits), has_lifted_check })
    }

    pub(super) fn place_of(&self, constant: &Constant, scope: &Scope, definition: Definition) -> Place {
        let columns = &self.schema.columns;
        let resolve = |reference: &Reference| match definition.users {
            [_, ..] if reference.name == "value" => definition.users.to_vec(),
            _ => scope.resolve(reference),
        };
        let (bound, bond) = constant.bond.as_ref().map_or((Vec::new(), Bond::Alike), |(it, bond)| (resolve(it), *bond));
        let is_clear = |column: &usize| matches!(columns[*column].fate, Fate::Clear);
        let fits = |column: &&usize| {
            let column = &columns[**column];
            // A document is tested by its parts, which are no values of the column.
            let is_whole = column.ty != Type::Json || bond == Bond::Default;
            column.masking().is_some() && is_whole && (!constant.is_number || column.holds_figures())
        };
        let masked = bound.iter().find(fits).copied();
        let bond = match definition.users {
            // A name that may also be a clear column's proves nothing.
            [] => masked.filter(|_| !bound.iter().any(is_clear)).map(|column| (column, bond)),
            // One image cannot serve all of a domain's columns.
            _ => masked.map(|column| (column, if bond == Bond::Equal { Bond::Alike } else { bond })),
        };
        let near = bound.iter().copied().chain(constant.near.iter().flat_map(resolve));
        Place {
            bond,
            is_clear_value: !bound.is_empty() && bound.iter().all(is_clear),
            near: near.filter(|column| !is_clear(column)).collect(),
            ty: bound.first().map(|&column| columns[column].ty.clone()),
        }
    }

    fn substitute(&self, constant: &Constant, place: &Place, is_filter: bool, is_check: bool) -> Option<Substitute> {
        let relabelled = self.enum_of(constant, place);
        let one = |value: &str| match (place.bond, relabelled) {
            (Some((column, bond)), _) => self.bound(value, (column, bond), relabelled, is_filter, is_check),
            (None, Some(it)) => {
                let label = it.labels.get(value).filter(|label| *label != value)?;
                Some(Substitute { value: Some(label.clone()), is_exact: place.is_clear_value })
            }
            (None, None) => self.found(value, constant, place, is_filter),
        };
        let is_list =
            constant.is_array || (matches!(place.ty, Some(Type::Array(_))) && constant.value.starts_with('{'));
        if !is_list {
            return one(&constant.value);
        }
        let (mut is_changed, mut is_exact) = (false, true);
        let list = map_elements(&constant.value, |element| {
            let Some(substitute) = one(element) else { return Some(element.into()) };
            (is_changed, is_exact) = (true, is_exact && substitute.is_exact);
            substitute.value
        });
        is_changed.then_some(Substitute { value: Some(list), is_exact })
    }

    fn enum_of(&self, constant: &Constant, place: &Place) -> Option<&Relabelled> {
        self.enums.iter().find(|it| match &constant.cast[..] {
            [] => place.bond.is_some_and(|(column, _)| it.users.contains(&column)),
            [name] => *name == it.name,
            [.., schema, name] => (schema, name) == (&it.schema, &it.name),
        })
    }

    /// For a value that a masked column is given, or is tested against.
    fn bound(
        &self,
        value: &str,
        (column, bond): (usize, Bond),
        relabelled: Option<&Relabelled>,
        is_filter: bool,
        is_check: bool,
    ) -> Option<Substitute> {
        let masking = self.schema.columns[column].masking()?;
        let (image, label) = (masking.image(value), relabelled.and_then(|it| it.labels.get(value)));
        let is_harmless = is_commonplace(value) && label.is_none_or(|label| label == value);
        let is_text = matches!(self.schema.columns[column].ty.element(), Type::Text { .. });
        let stand_in = || label.cloned().or_else(|| is_text.then(|| self.placeholder(value)));
        let value = match image {
            _ if !value.contains(char::is_alphanumeric) => return None,
            Some(Some(image)) if image == value => return None,
            _ if is_harmless && bond == Bond::Default => return None,
            Some(Some(image)) if masking.is_one_to_one() => {
                return Some(Substitute { value: Some(image), is_exact: bond == Bond::Equal });
            }
            // Masked text would break a list of what is allowed, however harmless.
            _ if is_harmless && !(is_check && is_text && image != Some(None)) => return None,
            image if bond == Bond::Default => image.unwrap_or_else(stand_in),
            _ if is_filter => None,
            image => stand_in().or(image.flatten()),
        };
        Some(Substitute { value, is_exact: false })
    }

    /// For any other constant, which may hold values among other text.
    fn found(&self, text: &str, constant: &Constant, place: &Place, is_filter: bool) -> Option<Substitute> {
        let cast = constant.cast.last().map(|it| it.to_lowercase());
        if cast.as_ref().is_some_and(|it| it.starts_with("reg")) {
            return None;
        }
        let counts = |text: &str, span: &Range<usize>, value: &RawValue| match value.rarity {
            Rarity::Unique => true,
            Rarity::Name => !(place.is_clear_value && span.len() == text.len()),
            Rarity::Word => {
                let is_all = !text[..span.start].contains(char::is_alphanumeric)
                    && !text[span.end..].contains(char::is_alphanumeric);
                is_all && self.schema.is_among(value.column, &place.near)
            }
            Rarity::Figure | Rarity::Commonplace => false,
        };
        let edits = |text: &str| {
            let found = self.values.within(text).into_iter().filter(|(span, value)| counts(text, span, value));
            let known = found.map(|(span, value)| {
                let masking = self.schema.columns[value.column].masking().filter(|it| it.is_one_to_one());
                (span, masking.and_then(|it| it.image(&value.text)?))
            });
            let examples = if place.near.is_empty() { Vec::new() } else { lookalikes(text, false) };
            Vec::from_iter(known.chain(examples.into_iter().map(|span| (span, None))))
        };
        let plain = text.replace('\\', "");
        let (text, edits) =
            [text, &plain].into_iter().map(|it| (it, edits(it))).find(|(_, edits)| !edits.is_empty())?;
        let is_text = match (&cast, &place.ty) {
            (Some(cast), _) => TEXT_TYPES.contains(&cast.as_str()),
            (None, ty) => !constant.is_number && ty.as_ref().is_none_or(|ty| matches!(ty.element(), Type::Text { .. })),
        };
        let value = match edits.iter().find(|(span, _)| span.len() == text.len()) {
            Some((_, Some(image))) if is_text || cast.as_deref() == Some("uuid") => Some(image.clone()),
            Some(_) if !is_text => None,
            _ if is_filter => None,
            _ => {
                let fill = |(span, image): (Range<usize>, Option<String>)| {
                    (span.clone(), image.unwrap_or_else(|| self.placeholder(&text[span])))
                };
                Some(edited(text, edits.into_iter().map(fill).collect()))
            }
        };
        Some(Substitute { value, is_exact: false })
    }

    /// The same for equal values, and safe inside any pattern or document.
    pub fn placeholder(&self, value: &str) -> String {
        let mut placeholders = self.placeholders.borrow_mut();
        let next = placeholders.len() + 1;
        format!("{PLACEHOLDER}{}", placeholders.entry(value.into()).or_insert(next))
    }
}

fn spelt(value: Option<String>, constant: &Constant) -> String {
    match value {
        None => "NULL".into(),
        Some(number) if constant.is_number && number.starts_with('-') => format!("({number})"),
        Some(number) if constant.is_number && number.parse::<f64>().is_ok_and(f64::is_finite) => number,
        Some(bytes) if constant.is_bytes && bytes.starts_with(r"\x") => format!("x{}", quoted(&bytes[2..])),
        Some(text) => quoted(&text),
    }
}
