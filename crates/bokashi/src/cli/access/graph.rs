//! Draws the roles: each stands to the left of those that it inherits, and members to the left of their roles.

use std::collections::BTreeMap;

use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use bokashi_jobs::live::access::RoleAccess;

const HEIGHT: usize = 44;
const ROW_GAP: usize = 14;
const LAYER_GAP: usize = 64;
const CHARACTER: usize = 8;
const PADDING: usize = 14;

struct Node<'a> {
    name: &'a str,
    caption: String,
    class: &'static str,
    /// The positions of the nodes that it holds.
    holds: Vec<usize>,
}

pub fn render(roles: &[RoleAccess]) -> Markup {
    let nodes = nodes(roles);
    let layers = layers(&nodes);
    let width_of = |node: &Node| node.name.width().max(node.caption.width()) * CHARACTER + 2 * PADDING;
    let (mut boxes, mut left) = (vec![(0, 0, 0); nodes.len()], 1);
    for layer in &layers {
        let width = layer.iter().map(|&node| width_of(&nodes[node])).max().unwrap_or_default();
        for (row, &node) in layer.iter().enumerate() {
            boxes[node] = (left, 1 + row * (HEIGHT + ROW_GAP), width);
        }
        left += width + LAYER_GAP;
    }
    let height = layers.iter().map(Vec::len).max().unwrap_or_default() * (HEIGHT + ROW_GAP);
    let edge = |from: usize, to: usize| {
        let ((x, y, width), (end_x, end_y, _)) = (boxes[from], boxes[to]);
        let (x, y, end_y) = (x + width, y + HEIGHT / 2, end_y + HEIGHT / 2);
        let bend = end_x.saturating_sub(LAYER_GAP);
        let middle = bend + LAYER_GAP / 2;
        // An edge that skips a layer runs between its rows, so that it is not taken for one of theirs.
        let lane = y + (HEIGHT + ROW_GAP) / 2;
        match bend > x {
            true => format!(
                "M{x} {y}C{} {y} {} {lane} {} {lane}H{bend}C{middle} {lane} {middle} {end_y} {end_x} {end_y}",
                x + 24,
                x + 24,
                x + 48
            ),
            false => format!("M{x} {y}C{middle} {y} {middle} {end_y} {end_x} {end_y}"),
        }
    };
    html! {
        svg width=(left) height=(height) role="img" aria-label="Which role holds which" {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto" {
                path d="M0 0L8 4L0 8z" {}
            }
            @for (from, node) in nodes.iter().enumerate() {
                @for &to in &node.holds { path .edge d=(edge(from, to)) marker-end="url(#arrow)" {} }
            }
            @for (node, (x, y, width)) in nodes.iter().zip(&boxes) {
                g class=(node.class) transform={ "translate(" (x) " " (y) ")" } {
                    rect width=(width) height=(HEIGHT) rx=(if node.class == "member" { HEIGHT / 2 } else { 6 }) {}
                    text .name x=(PADDING) y="19" { (node.name) }
                    text .caption x=(PADDING) y="35" { (node.caption) }
                }
            }
        }
    }
}

fn nodes(roles: &[RoleAccess]) -> Vec<Node<'_>> {
    let position = |name: &String| roles.iter().position(|role| role.role == *name);
    let mut members: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, role) in roles.iter().enumerate() {
        role.members.iter().for_each(|member| members.entry(member).or_default().push(index));
    }
    let roles = roles.iter().map(|role| {
        let tier = role.tier.as_ref().map_or("no tier".into(), |tier| format!("tier {tier}"));
        Node {
            name: &role.role,
            caption: if role.external { format!("{tier}, external") } else { tier },
            class: match role.tier.as_deref() {
                Some("raw") => "raw",
                Some(_) => "masked",
                None => "null",
            },
            holds: role.inherits.iter().filter_map(position).collect(),
        }
    });
    roles
        .chain(members.into_iter().map(|(name, holds)| Node { name, caption: "member".into(), class: "member", holds }))
        .collect()
}

/// From left to right. Within a layer, each node stands near those that it holds.
fn layers(nodes: &[Node]) -> Vec<Vec<usize>> {
    let (mut layers, mut rows) = (Vec::new(), vec![None; nodes.len()]);
    for class_is_member in [false, true] {
        loop {
            let is_ready = |node: &usize| {
                rows[*node].is_none()
                    && (nodes[*node].class == "member") == class_is_member
                    && nodes[*node].holds.iter().all(|&held| rows[held].is_some())
            };
            let mut layer: Vec<usize> = (0..nodes.len()).filter(is_ready).collect();
            if layer.is_empty() {
                break;
            }
            let is_held = |node: usize| nodes.iter().any(|it| it.holds.contains(&node));
            layer.sort_by_key(|&node| (nodes[node].holds.iter().filter_map(|&held| rows[held]).min(), !is_held(node)));
            layer.iter().enumerate().for_each(|(row, &node)| rows[node] = Some(row));
            layers.insert(0, layer);
        }
    }
    layers
}
