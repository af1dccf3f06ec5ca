//! The `fake` and `template` masks on a batch of text.

use super::Cells;
use super::sha::KeyedSha;
use crate::compile::fake::TOKEN;
use crate::fake::{Draw, Person, Recipe};
use crate::{Key, Mask};

pub(super) struct FakeKernel {
    recipe: Recipe,
    /// Those that every value needs, and that are therefore hashed a batch at a time.
    draws: Vec<Draw>,
    has_by: bool,
    width: Option<u32>,
    padded: bool,
    sha: KeyedSha,
}

struct Seeded<'a> {
    sha: &'a KeyedSha,
    /// The digests of each of the kernel's draws, by person.
    drawn: &'a [(Draw, Vec<[u8; 16]>)],
    position: usize,
    own: &'a str,
    seed: &'a str,
}

impl Seeded<'_> {
    fn first_bits(&self, name: Draw, text: &str) -> u128 {
        u128::from_be_bytes(match self.drawn.iter().find(|(draw, _)| *draw == name) {
            Some((_, digests)) => digests[self.position],
            None => self.sha.half_digest([name, ":", text].concat().as_bytes()),
        })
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
        let (recipe, has_by) = (mask.recipe()?, mask.by().is_some());
        Some(FakeKernel { draws: recipe.draws(), recipe, has_by, width, padded, sha: KeyedSha::new(key) })
    }

    pub fn apply(&self, cells: &[Option<&str>], by: &[Option<&str>]) -> Cells {
        let inputs = Vec::from_iter(cells.iter().enumerate().map(|(row, cell)| {
            let own = cell.map(|text| if self.padded { text.trim_end_matches(' ') } else { text });
            (own, if self.has_by { by.get(row).copied().flatten() } else { own })
        }));
        let people = Vec::from_iter(inputs.iter().filter_map(|(own, seed)| own.filter(|it| !it.is_empty()).zip(*seed)));
        let drawn = Vec::from_iter(self.draws.iter().map(|&draw| (draw, self.digests(draw, &people))));
        let (mut made, mut position) = (Cells::with_capacity(cells.len(), cells.len() * 24), 0);
        for input in inputs {
            match input {
                (Some(""), _) => made.push(Some("")),
                (Some(own), Some(seed)) => made.push_with(|out| {
                    let start = out.len();
                    self.recipe.write(&Seeded { sha: &self.sha, drawn: &drawn, position, own, seed }, out);
                    position += 1;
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

    /// Each person is their own value and their seed.
    fn digests(&self, draw: Draw, people: &[(&str, &str)]) -> Vec<[u8; 16]> {
        let (prefix, mut messages) = (format!("{draw}:"), Cells::with_capacity(people.len(), people.len() * 48));
        for &(own, seed) in people {
            messages.push_with(|out| out.extend([prefix.as_str(), if draw == TOKEN { own } else { seed }]));
        }
        let bytes = messages.text().as_bytes();
        self.sha.half_digests(&Vec::from_iter((0..people.len()).map(|at| &bytes[messages.span(at)])))
    }
}
