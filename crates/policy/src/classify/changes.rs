//! Whether a tag's masks still serve for a value that SQL has changed a little.

use std::collections::BTreeSet;

use bokashi_mask::{Mask, Type};

use crate::{Change, Policy, TagId};

/// Whether each of its masks fits the result, and shows no more of it than of the value itself.
pub(super) fn keep_masks(policy: &Policy, tag: TagId, changes: &BTreeSet<Change>) -> bool {
    let mut masks = policy.masked_tiers().map(|tier| &policy.tag(tag).mask(tier).value);
    masks.all(|mask| changes.iter().all(|change| survives(mask, change)))
}

fn survives(mask: &Mask, change: &Change) -> bool {
    match (change, mask) {
        (_, Mask::Keep | Mask::Nullify) => true,
        (_, Mask::When { branches, .. }) => branches.iter().all(|branch| survives(branch, change)),
        // A date that the reader knows would show how far that row's other dates have moved.
        (Change::Filled, _) => !matches!(mask, Mask::Shift { by: Some(_), .. }),
        (Change::Stripped, _) => {
            matches!(mask, Mask::Redact | Mask::Constant(_) | Mask::Hash { .. } | Mask::Fake { .. } | Mask::Template(_))
        }
        (Change::Truncated, _) => matches!(mask, Mask::Redact | Mask::Constant(_) | Mask::Truncate(_)),
        (Change::Cast(name), _) => Type::parse(name).is_some_and(|ty| survives_cast(mask, &ty)),
    }
}

/// Each mask fits few types, so one that fits both sides of a cast finds the same value there, unless the cast cuts or
/// rounds it.
fn survives_cast(mask: &Mask, ty: &Type) -> bool {
    let loses_nothing = match (mask, ty.element()) {
        (Mask::Redact | Mask::Constant(_) | Mask::Partial { last: 0, .. }, _) => true,
        // The end of a shorter text is a part that the mask hid, and its digest is easier to guess.
        (Mask::Partial { .. } | Mask::Scramble { .. } | Mask::Digest { .. }, Type::Text { width: Some(_), .. }) => {
            false
        }
        // Half of a name or a number is not found.
        (Mask::Scrub(_), Type::Text { width: Some(_), .. }) => false,
        // The results for short beginnings would tell which values begin alike.
        (_, Type::Text { width: Some(width), .. }) => *width >= Mask::HASH_DIGITS,
        (Mask::Bucket(size), Type::Integer { .. }) => is_coarser(size, 0),
        (Mask::Bucket(size), Type::Decimal(Some((_, scale)))) => is_coarser(size, *scale),
        _ => true,
    };
    loses_nothing && mask.check(ty, &Type::TEXT).is_ok()
}

/// Rounding to the bucket's own size would tell in which half of it a value lies.
fn is_coarser(size: &bokashi_mask::Decimal, scale: u8) -> bool {
    size.to_string().parse::<f64>().is_ok_and(|size| size > 10_f64.powi(-i32::from(scale)))
}
