//! Random policies for the tables of `Place`.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::place::LOGINS;

const RULES: &str = "version: 1
tiers: [weak, strong]
clear: { '*': [id, yen] }
";
pub const PLAIN: &str = "version: 1
tags: { mail: { default: hash } }
columns: { '*': { mail: mail, phone: mail } }
clear: { '*': [id, yen] }
roles: { bi: { tier: masked, read: [mart.*, hr.*] } }
tiers: [masked]
";
const MASKS: &[&str] = &["keep", "email", "hash", "redact", "nullify"];
const PATTERNS: &[&str] = &["mart.*", "hr.*", "mart.users", "mart.sales", "*.s*"];

fn role(index: usize) -> impl Strategy<Value = String> {
    let tier = select(&["tier: raw, ", "tier: weak, ", "tier: strong, ", ""][..]);
    let parents = subsequence(Vec::from_iter((0..index).map(|it| format!("r{it}"))), 0..=index.min(1));
    (tier, subsequence(PATTERNS, 0..=2), subsequence(&LOGINS[..], 0..=2), parents).prop_map(
        move |(tier, read, members, parents)| {
            format!("  r{index}: {{ {tier}read: {read:?}, members: {members:?}, inherits: {parents:?} }}\n")
        },
    )
}

pub fn policy() -> impl Strategy<Value = String> {
    let tag =
        || (select(MASKS), select(MASKS)).prop_map(|(weak, strong)| format!("{{ weak: {weak}, strong: {strong} }}"));
    let roles = (1..=4usize).prop_flat_map(|count| Vec::from_iter((0..count).map(role)));
    (tag(), tag(), select(&["one", "two"][..]), roles).prop_map(|(one, two, phone, roles)| {
        let columns = format!("columns: {{ '*': {{ mail: one, phone: {phone} }} }}");
        format!("{RULES}tags: {{ one: {one}, two: {two} }}\n{columns}\nroles:\n{}", roles.concat())
    })
}
