//! The lexicon's entries by their digests, in 12 bytes each.
//!
//! The standard map would take 17, and doubles as it grows. That is twice the memory at the worst count.

use super::lexicon::{Entry, Role};

/// The table grows a part at a time, so that it never needs twice its room.
const SHARDS: usize = 256;
/// In slots. The allocator can use a freed page again, whereas ever larger blocks would leave holes.
const PAGE: usize = 256;
/// So many words stand for any more.
pub(super) const MOST_WORDS: u8 = 15;
const ROLES: [Role; 7] =
    [Role::Code, Role::Number, Role::FullName, Role::Phrase, Role::Family, Role::Given, Role::Word];

#[derive(Clone, Copy, Default)]
struct Slot {
    /// These are the digest's upper 48 bits. Its lowest eight choose the shard.
    high: u32,
    middle: u16,
    at: u32,
    length: u8,
    /// The count of words, the role and the script. It is zero in an empty slot.
    traits: u8,
}

#[derive(Clone)]
struct Shard {
    #[expect(clippy::vec_box, reason = "each page must be an allocation of its own")]
    pages: Vec<Box<[Slot; PAGE]>>,
    count: usize,
}

pub(super) struct Table(Vec<Shard>);

impl Slot {
    fn of(digest: u64, entry: &Entry) -> Slot {
        let traits = entry.words.clamp(1, MOST_WORDS) << 4 | (entry.role as u8) << 1 | u8::from(entry.is_hiragana);
        Slot { high: (digest >> 32) as u32, middle: (digest >> 16) as u16, at: entry.at, length: entry.length, traits }
    }

    fn entry(&self) -> Option<Entry> {
        Some(Entry {
            at: self.at,
            length: self.length,
            role: *ROLES.get(usize::from(self.traits >> 1 & 7)).filter(|_| self.traits != 0)?,
            words: if self.traits >> 4 == MOST_WORDS { u8::MAX } else { self.traits >> 4 },
            is_hiragana: self.traits & 1 == 1,
        })
    }
}

impl Shard {
    fn with_pages(count: usize) -> Shard {
        Shard { pages: vec![Box::new([Slot::default(); PAGE]); count], count: 0 }
    }

    /// The page and the place of the slot that has this digest, or else of the empty one that would take it.
    #[inline]
    fn position(&self, high: u32, middle: u16) -> (usize, usize) {
        let home = ((u64::from(high) * (self.pages.len() * PAGE) as u64) >> 32) as usize;
        let (mut page, mut first) = (home / PAGE, home % PAGE);
        loop {
            let fits = |it: &Slot| it.traits == 0 || (it.high, it.middle) == (high, middle);
            if let Some(at) = self.pages[page][first..].iter().position(fits) {
                return (page, first + at);
            }
            (page, first) = ((page + 1) % self.pages.len(), 0);
        }
    }

    fn put(&mut self, slot: Slot) {
        let (page, at) = self.position(slot.high, slot.middle);
        self.count += usize::from(std::mem::replace(&mut self.pages[page][at], slot).traits == 0);
    }
}

impl Default for Table {
    fn default() -> Table {
        Table(vec![Shard::with_pages(1); SHARDS])
    }
}

impl Table {
    #[inline]
    pub fn get(&self, digest: u64) -> Option<Entry> {
        let shard = &self.0[digest as usize % SHARDS];
        let (page, at) = shard.position((digest >> 32) as u32, (digest >> 16) as u16);
        shard.pages[page][at].entry()
    }

    pub fn set(&mut self, digest: u64, entry: &Entry) {
        let shard = &mut self.0[digest as usize % SHARDS];
        shard.put(Slot::of(digest, entry));
        let pages = shard.pages.len();
        if shard.count * 7 > pages * PAGE * 6 {
            let full = std::mem::replace(shard, Shard::with_pages(pages + pages.div_ceil(5)));
            full.pages.iter().flat_map(|it| it.iter()).filter(|it| it.traits != 0).for_each(|it| shard.put(*it));
        }
    }
}
