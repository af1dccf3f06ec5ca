//! A Bloom filter that takes its size once all its digests are known.

/// In words of 64 bits.
const LARGEST: usize = 1 << 22;
/// So many digests wait in a list, from which a small filter is made at once.
const FEW: usize = 1 << 19;

#[derive(Default)]
pub(super) struct Filter {
    /// Empty while the digests are waiting.
    words: Vec<u64>,
    waiting: Vec<u64>,
}

#[inline]
fn bits(digest: u64) -> u64 {
    1 << (digest >> 58) | 1 << (digest >> 52 & 63) | 1 << (digest >> 46 & 63)
}

impl Filter {
    pub fn add(&mut self, digests: &[u64]) {
        self.waiting.extend(digests);
        if !self.words.is_empty() || self.waiting.len() > FEW {
            self.mark(LARGEST);
        }
    }

    /// `words` is its size, if it has none yet.
    fn mark(&mut self, words: usize) {
        if self.words.is_empty() {
            self.words = vec![0; words];
        }
        let last = self.words.len() - 1;
        self.waiting.drain(..).for_each(|digest| self.words[digest as usize & last] |= bits(digest));
    }

    /// Makes it as small as it can be, so that it stays in the processor's cache. One look-up in 100 is then a false match.
    pub fn close(&mut self) {
        self.mark((self.waiting.len() / 2).next_power_of_two());
        let ones: usize = self.words.iter().map(|it| it.count_ones() as usize).sum();
        while self.words.len() / 2 > ones / 14 {
            let upper = self.words.split_off(self.words.len() / 2);
            self.words.iter_mut().zip(upper).for_each(|(word, other)| *word |= other);
        }
        self.words.shrink_to_fit();
        self.waiting = Vec::new();
    }

    #[inline]
    pub fn may_have(&self, digest: u64) -> bool {
        self.words[digest as usize & (self.words.len() - 1)] & bits(digest) == bits(digest)
    }
}
