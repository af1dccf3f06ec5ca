//! SHA-256 of the key followed by a message, resumed from the key's precomputed block.

use sha2::block_api::compress256;
use zeroize::Zeroizing;

use super::lanes::{self, LANES};
use crate::Key;

pub(super) type Block = [u8; 64];
pub(super) type State = [u32; 8];

const INITIAL: State = [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];
/// What fits one block beside the end marker and the 8-byte length.
const SHORT: usize = 55;

pub(super) struct KeyedSha {
    after_key: Zeroizing<State>,
    lanes: Option<lanes::Compress>,
}

impl KeyedSha {
    pub fn new(key: &Key) -> KeyedSha {
        let mut after_key = Zeroizing::new(INITIAL);
        compress256(&mut after_key, key.expose().as_bytes().as_chunks().0);
        KeyedSha { after_key, lanes: lanes::available().first().copied() }
    }

    /// The first 16 bytes of each message's digest.
    pub fn half_digests(&self, messages: &[&[u8]]) -> Vec<[u8; 16]> {
        let Some(compress) = self.lanes.filter(|_| messages.len() > 2) else {
            return messages.iter().map(|message| self.half_digest(message)).collect();
        };
        let mut digests = Vec::with_capacity(messages.len());
        for group in messages.chunks(LANES) {
            let mut blocks = [[0; 64]; LANES];
            for (block, message) in blocks.iter_mut().zip(group).filter(|(_, message)| message.len() <= SHORT) {
                pad(block, message, message.len());
            }
            let words = compress(&self.after_key, &blocks);
            digests.extend(group.iter().enumerate().map(|(lane, message)| match message.len() {
                ..=SHORT => to_bytes(&words.each_ref().map(|word| word[lane])),
                _ => self.half_digest(message),
            }));
        }
        digests
    }

    /// Uses the processor's SHA instructions where it has them.
    pub fn half_digest(&self, message: &[u8]) -> [u8; 16] {
        let mut state = *self.after_key;
        let (whole, rest) = message.as_chunks();
        if !whole.is_empty() {
            compress256(&mut state, whole);
        }
        let mut tail = [[0; 64]; 2];
        let tail = &mut tail[..if rest.len() <= SHORT { 1 } else { 2 }];
        pad(tail.as_flattened_mut(), rest, message.len());
        compress256(&mut state, tail);
        to_bytes(&state)
    }
}

#[inline]
fn pad(zeroed: &mut [u8], rest: &[u8], message_length: usize) {
    zeroed[..rest.len()].copy_from_slice(rest);
    zeroed[rest.len()] = 0x80;
    let bits_with_key = (64 + message_length as u64) * 8;
    let length_at = zeroed.len() - 8;
    zeroed[length_at..].copy_from_slice(&bits_with_key.to_be_bytes());
}

#[inline]
fn to_bytes(words: &[u32]) -> [u8; 16] {
    let mut bytes = [0; 16];
    for (four, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
        *four = word.to_be_bytes();
    }
    bytes
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn every_backend_agrees_with_plain_sha256_at_every_length() {
        let key = Key::from_pepper(b"0123456789abcdef").unwrap();
        let bytes: Vec<u8> = (0..=255).collect();
        let messages: Vec<&[u8]> = (0..200).map(|length| &bytes[length % 50..][..length]).collect();
        let backends = lanes::available().into_iter().map(Some).chain([None]);
        for lanes in backends {
            let digests = KeyedSha { lanes, ..KeyedSha::new(&key) }.half_digests(&messages);
            assert_eq!(digests.len(), messages.len());
            for (digest, message) in digests.iter().zip(&messages) {
                assert_eq!(digest[..], Sha256::new_with_prefix(key.expose()).chain_update(message).finalize()[..16]);
            }
        }
    }
}
