//! Chooses masks that suit a kind, and that a column can take.

use bokashi_mask::{Mask, Type, Unit};

use crate::Kind;

/// A shorter digest would soon collide.
const SHORTEST_UNIQUE: u32 = 8;
const HASH: Mask = Mask::Hash { length: Mask::HASH_DIGITS, fold: false };

/// What a column asks of its mask.
#[derive(Debug, Clone)]
pub struct Constraints {
    pub ty: Type,
    pub is_required: bool,
    /// Whether it is in a unique index or a foreign key.
    pub is_key: bool,
    pub is_enum: bool,
    /// Whether it holds text that the masks of dates, numbers and UUIDs could not read.
    pub is_unreadable: bool,
}

/// What stands for nothing in some of an engine's own types.
fn blank(ty: &Type) -> Option<String> {
    let Type::Other(declared) = ty else { return None };
    let (name, modifiers) = declared.trim_end_matches(')').split_once('(').unwrap_or((declared, ""));
    // An extension's type comes with its schema.
    let text = match name.rsplit('.').next()? {
        "inet" => "0.0.0.0",
        "cidr" => "0.0.0.0/32",
        "macaddr" => "00:00:00:00:00:00",
        "point" => "(0,0)",
        "polygon" | "path" | "box" | "lseg" | "line" => "((0,0),(1,1))",
        "circle" => "<(0,0),0>",
        "tsvector" | "hstore" | "xml" | "ltree" => "",
        "geometry" | "geography" => return Some(empty_geometry(modifiers)),
        _ => return None,
    };
    Some(text.into())
}

/// For PostGIS's modifiers, such as `PolygonZ,4326`.
fn empty_geometry(modifiers: &str) -> String {
    let (shape, system) = modifiers.split_once(',').unwrap_or((modifiers, "0"));
    let flat = shape.trim_end_matches(['Z', 'M']);
    let name = if ["", "Geometry"].contains(&flat) { "Point" } else { flat };
    format!("SRID={system};{name}{} EMPTY", &shape[flat.len()..])
}

/// Whether it reads a value as a date, a number or a UUID.
fn parses(mask: &Mask, ty: &Type) -> bool {
    match mask {
        Mask::Truncate(_) | Mask::Shift { .. } | Mask::Bucket(_) | Mask::Permute => true,
        Mask::Fake { kind, .. } => kind.ends_with(".birth_date"),
        _ => (mask.is_digest() || matches!(mask, Mask::Scramble { .. })) && *ty == Type::Uuid,
    }
}

/// Whether columns that hold the same values can all take the mask.
pub fn fits(mask: &Mask, columns: &[Constraints]) -> bool {
    let keeps_apart = match mask {
        Mask::Hash { length, .. } => *length >= SHORTEST_UNIQUE,
        Mask::Permute | Mask::Scramble { .. } => true,
        _ => mask.token_digits().is_some_and(|digits| digits >= SHORTEST_UNIQUE),
    };
    let fits_one = |column: &Constraints| match mask {
        Mask::Keep => false,
        Mask::Nullify => !column.is_required,
        _ if column.is_key && !keeps_apart => false,
        _ if column.is_unreadable && parses(mask, &column.ty) => false,
        Mask::Redact if column.is_enum => true,
        Mask::Constant(text) => blank(&column.ty).as_ref() == Some(text),
        Mask::Fake { kind, by: None } if kind.ends_with(".ip") && column.ty == Type::Other("inet".into()) => true,
        _ => mask.by().is_none() && mask.check(&column.ty, &Type::TEXT).is_ok(),
    };
    columns.iter().all(fits_one)
}

impl Kind {
    /// For a tier that may see a little, and for one that may not.
    pub fn usual_masks(self) -> [Mask; 2] {
        let partial = |first, last| Mask::Partial { first, last, with: Mask::PARTIAL_FILLER.into() };
        match self {
            Kind::Name => [partial(1, 0), Mask::Redact],
            Kind::Email => [Mask::Email, HASH],
            Kind::Phone | Kind::PostalCode => [partial(3, 0), Mask::Redact],
            Kind::CardNumber => [partial(0, 4), Mask::Redact],
            Kind::BirthDate => [Mask::Truncate(Unit::Year), Mask::Nullify],
            Kind::IdNumber | Kind::BankAccount | Kind::IpAddress | Kind::Username | Kind::Unknown => [HASH, HASH],
            Kind::Address | Kind::FreeText => [Mask::Redact, Mask::Redact],
            Kind::Credential | Kind::Location | Kind::Income | Kind::Sensitive => [Mask::Nullify, Mask::Nullify],
        }
    }

    /// Masks that run in SQL too, the best first. Not all of them need fit.
    pub fn fallbacks(self, columns: &[Constraints]) -> Vec<Mask> {
        let width = |it: &Constraints| if let Type::Text { width, .. } = it.ty.element() { *width } else { None };
        let length = columns.iter().filter_map(width).fold(Mask::HASH_DIGITS, u32::min);
        let ([_, usual], hash) = (self.usual_masks(), Mask::Hash { length, fold: false });
        let blanks = columns.iter().filter_map(|it| blank(&it.ty)).take(1).map(Mask::Constant);
        let is_key = columns.iter().any(|it| it.is_key);
        // NULL would undo a key's joins, so it comes last for one.
        let first = Some(usual).filter(|it| !(is_key && *it == Mask::Nullify));
        first.into_iter().chain([Mask::Redact, hash, Mask::Permute, Mask::Nullify]).chain(blanks).collect()
    }
}
