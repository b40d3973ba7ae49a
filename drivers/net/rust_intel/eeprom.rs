// SPDX-License-Identifier: GPL-2.0

//! What every EEPROM holds alike, however it is reached.

use core::ops::Range;

use kernel::prelude::*;

/// The number of words that the checksum covers. The last of them is the checksum.
pub(crate) const SUMMED_WORDS: usize = 64;

/// The sum of those words in a sound image.
pub(crate) const SUM: u16 = 0xbaba;

/// The address of the word that has the default flow control.
pub(crate) const INIT_CONTROL2: usize = 0x0f;

pub(crate) fn sum(words: &[u16]) -> u16 {
    words.iter().fold(0, |sum, word| sum.wrapping_add(*word))
}

/// Gets the words that the checksum covers from `read`.
#[inline(never)]
pub(crate) fn summed_words(read: impl Fn(usize) -> Result<u16>) -> Result<[u16; SUMMED_WORDS]> {
    let mut image = [0; SUMMED_WORDS];
    for (index, word) in image.iter_mut().enumerate() {
        *word = read(index)?;
    }
    Ok(image)
}

/// Returns the MAC address in three words. That of a `second_port` differs in the last bit.
pub(crate) fn address(words: [u16; 3], second_port: bool) -> [u8; 6] {
    let [[a, b], [c, d], [e, f]] = words.map(u16::to_le_bytes);
    [a, b, c, d, e, f ^ u8::from(second_port)]
}

/// Cuts the `len` bytes at `offset` in the EEPROM at the boundaries of its 16-bit words.
///
/// Yields each word's index, the part of the word that is covered, and its place among the bytes.
pub(crate) fn words(
    offset: usize,
    len: usize,
) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    let end = offset.saturating_add(len);
    (offset / 2..end.div_ceil(2)).map(move |index| {
        let word = 2 * index;
        let (from, to) = (word.max(offset), end.min(word.saturating_add(2)));
        (index, from - word..to - word, from - offset..to - offset)
    })
}

/// Fills `bytes` from `offset` on, with the words that `read` gives.
pub(crate) fn read_bytes(
    offset: usize,
    bytes: &mut [u8],
    read: impl Fn(usize) -> Result<u16>,
) -> Result {
    for (index, in_word, in_bytes) in words(offset, bytes.len()) {
        bytes[in_bytes].copy_from_slice(&read(index)?.to_le_bytes()[in_word]);
    }
    Ok(())
}

#[cfg(rust_intel_tests)]
#[kunit_tests(rust_intel_eeprom)]
mod tests {
    use super::*;

    #[test]
    fn eeprom_bytes_fall_into_words() {
        assert!(words(3, 4).eq([(1, 1..2, 0..1), (2, 0..2, 1..3), (3, 0..1, 3..4)]));
        assert!(words(4, 2).eq([(2, 0..2, 0..2)]));
        assert!(words(4, 1).eq([(2, 0..1, 0..1)]));
    }
}
