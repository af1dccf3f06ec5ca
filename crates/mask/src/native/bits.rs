//! Up to 128 binary digits as FF1's numeral string. The library's own kinds compute with big integers, many times more slowly.

use fpe::ff1::{NumeralString, Operations};

#[derive(Clone, Copy)]
pub(super) struct Bits {
    pub value: u128,
    pub count: usize,
}

impl Bits {
    /// The last `count` digits of the value. It is at most half of 128.
    fn last(value: u128, count: usize) -> Bits {
        Bits { value: value & ((1 << count) - 1), count }
    }
}

/// What a longer number loses here is a multiple of every modulus.
fn number(bytes: impl Iterator<Item = u8>) -> u128 {
    bytes.fold(0, |number, byte| number << 8 | u128::from(byte))
}

impl NumeralString for Bits {
    type Ops = Bits;

    fn is_valid(&self, radix: u32) -> bool {
        radix == 2
    }

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn split(&self) -> (Bits, Bits) {
        let second = self.count.div_ceil(2);
        (Bits::last(self.value >> second, self.count - second), Bits::last(self.value, second))
    }

    fn concat(first: Bits, second: Bits) -> Bits {
        Bits { value: first.value << second.count | second.value, count: first.count + second.count }
    }
}

impl Operations for Bits {
    type Bytes = Vec<u8>;

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn to_be_bytes(&self, _: u32, length: usize) -> Vec<u8> {
        self.value.to_be_bytes()[16 - length..].into()
    }

    fn add_mod_exp(self, other: impl Iterator<Item = u8>, _: u32, count: usize) -> Bits {
        Bits::last(self.value.wrapping_add(number(other)), count)
    }

    fn sub_mod_exp(self, other: impl Iterator<Item = u8>, _: u32, count: usize) -> Bits {
        Bits::last(self.value.wrapping_sub(number(other)), count)
    }
}

#[cfg(test)]
mod tests {
    use fpe::ff1::{FF1, FlexibleNumeralString};

    use super::Bits;

    #[test]
    fn it_encrypts_as_the_library_s_own_strings_do() {
        let cipher = FF1::<aes::Aes256>::new(&[7; 32], 2).unwrap();
        for count in 20..=128 {
            let value = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c834u128 >> (128 - count);
            let digits = |value: u128| Vec::from_iter((0..count).rev().map(|bit| (value >> bit & 1) as u16));
            let own = cipher.encrypt(b"tweak", &Bits { value, count }).unwrap();
            let theirs = cipher.encrypt(b"tweak", &FlexibleNumeralString::from(digits(value))).unwrap();
            assert_eq!(digits(own.value), Vec::from(theirs));
            assert_eq!(cipher.decrypt(b"tweak", &own).unwrap().value, value);
        }
    }
}
