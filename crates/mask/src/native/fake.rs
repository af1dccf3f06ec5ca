//! The `fake` and `template` masks on a batch of text.

use sha2::{Digest, Sha256};

use super::Cells;
use crate::compile::fake::TOKEN;
use crate::fake::{Draw, Person, Recipe};
use crate::{Key, Mask};

pub(super) struct FakeKernel {
    recipe: Recipe,
    has_by: bool,
    width: Option<u32>,
    padded: bool,
    keyed: Sha256,
}

struct Seeded<'a> {
    keyed: &'a Sha256,
    own: &'a str,
    seed: &'a str,
}

impl Seeded<'_> {
    fn first_bits(&self, name: Draw, text: &str) -> u128 {
        let digest = self.keyed.clone().chain_update(name).chain_update(":").chain_update(text).finalize();
        digest.first_chunk().map_or(0, |bytes| u128::from_be_bytes(*bytes))
    }
}

impl Person for Seeded<'_> {
    fn draw(&self, name: Draw) -> u64 {
        (self.first_bits(name, self.seed) >> 68) as u64
    }

    fn token(&self) -> u128 {
        self.first_bits(TOKEN, self.own)
    }

    fn length(&self) -> usize {
        self.own.chars().count()
    }
}

impl FakeKernel {
    pub fn new(mask: &Mask, width: Option<u32>, padded: bool, key: &Key) -> Option<FakeKernel> {
        let keyed = Sha256::new_with_prefix(key.expose());
        Some(FakeKernel { recipe: mask.recipe()?, has_by: mask.by().is_some(), width, padded, keyed })
    }

    pub fn apply(&self, cells: &[Option<&str>], by: &[Option<&str>]) -> Cells {
        let mut made = Cells::with_capacity(cells.len(), cells.len() * 24);
        for (row, cell) in cells.iter().enumerate() {
            let own = cell.map(|text| if self.padded { text.trim_end_matches(' ') } else { text });
            match (own, if self.has_by { by.get(row).copied().flatten() } else { own }) {
                (Some(""), _) => made.push(own),
                (Some(own), Some(seed)) => made.push_with(|out| {
                    let start = out.len();
                    self.recipe.write(&Seeded { keyed: &self.keyed, own, seed }, out);
                    if let Some((end, _)) = self.width.and_then(|width| out[start..].char_indices().nth(width as usize))
                    {
                        out.truncate(start + end);
                    }
                }),
                _ => made.push(None),
            }
        }
        made
    }
}
