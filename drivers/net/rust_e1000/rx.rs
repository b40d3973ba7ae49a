// SPDX-License-Identifier: GPL-2.0

//! Receive descriptors, and turning frames into packets.

use kernel::{
    dma::streaming::Span,
    net::nic::{
        RingOps,
        RxQueue,
        RxStatus, //
    },
    sync::atomic::{
        Atomic,
        AtomicFlag,
        Relaxed, //
    }, //
};

use crate::{
    hw::{
        RxConfig,
        STANDARD_FRAME, //
    },
    intel::mac::FCS_LEN, //
};

/// A buffer's address, then a word that the device writes. Both are little-endian.
pub(crate) type Descriptor = [u64; 2];

/// Frames up to this length are copied by default, as in the C driver. A socket is charged for the
/// whole buffer of any other, and would hold less than half as many.
const DEFAULT_COPYBREAK: u32 = 256;

/// The size of a buffer, as the device is told it.
pub(crate) const FULL_BUFFER: u32 = 2048;

kernel::bitfield! {
    /// The second word of a descriptor. All but the first three fields are valid only in the last
    /// descriptor of a frame.
    struct WriteBack(u64) {
        15:0 length;
        /// The descriptor is done.
        32:32 dd => bool;
        /// It ends a frame.
        33:33 eop => bool;
        /// Ignore what it says of checksums.
        34:34 ixsm => bool;
        /// A VLAN tag was stripped.
        35:35 vp => bool;
        /// The TCP or UDP checksum was checked.
        37:37 tcpcs => bool;
        /// Errors of the CRC, of a symbol and of the sequence.
        42:40 ce_se_seq;
        /// A carrier extension error.
        44:44 cxe => bool;
        /// The TCP or UDP checksum is wrong.
        45:45 tcpe => bool;
        /// A data error.
        47:47 rxe => bool;
        /// The VLAN tag.
        63:48 special;
    }
}

impl WriteBack {
    #[inline]
    fn of([_, word]: Descriptor) -> Self {
        Self::from_raw(u64::from_le(word))
    }

    #[inline]
    fn is_damaged(self) -> bool {
        (self.ce_se_seq().get() != 0) | self.cxe() | self.rxe()
    }

    /// Tells whether the TCP or UDP checksum is right, if the device has checked and is `trusted`.
    #[inline]
    fn checksum(self, trusted: bool) -> Option<bool> {
        let is_known = !self.ixsm() && (self.tcpe() | self.tcpcs());
        (is_known && trusted).then_some(!self.tcpe())
    }
}

/// Returns how many bytes the device may write to a buffer.
///
/// While it refuses long and damaged frames, it writes no more than a standard frame with a tag,
/// whatever it is told, and then an skb can be built around half a page. No buffer crosses a page,
/// which also satisfies the parts that cannot cross a multiple of 64 KiB.
pub(crate) fn buffer_len(config: &RxConfig) -> u32 {
    if config.max_frame > STANDARD_FRAME || config.accept_all {
        FULL_BUFFER
    } else {
        1536
    }
}

#[inline]
pub(crate) fn descriptor(buffer: Span) -> Descriptor {
    [buffer.address().to_le(), 0]
}

#[inline]
pub(crate) fn status(descriptor: Descriptor) -> RxStatus {
    let word = WriteBack::of(descriptor);
    let len = u16::from(word.length()).into();
    match (word.dd(), word.eop()) {
        (false, _) => RxStatus::Empty,
        (true, false) => RxStatus::More(len),
        (true, true) => RxStatus::Last(len),
    }
}

/// The settings of the receive path that change without a restart.
pub(crate) struct Receiver {
    /// Packets keep their frame check sequence.
    pub(crate) keep_fcs: AtomicFlag,
    /// The stack is told of the checksums that the device has found right.
    pub(crate) trust_checksums: AtomicFlag,
    /// Frames of up to this many bytes are copied.
    pub(crate) copybreak: Atomic<u32>,
}

impl Receiver {
    pub(crate) fn new() -> Self {
        Self {
            keep_fcs: AtomicFlag::new(false),
            trust_checksums: AtomicFlag::new(true),
            copybreak: Atomic::new(DEFAULT_COPYBREAK),
        }
    }

    /// Delivers the frames in `queue`; the damaged ones too if `accept_all`.
    #[inline]
    pub(crate) fn receive<T>(&self, queue: &mut RxQueue<'_, T>, accept_all: bool)
    where
        T: RingOps<RxDescriptor = Descriptor>,
    {
        let trailer = if self.keep_fcs.load(Relaxed) {
            0
        } else {
            FCS_LEN
        };
        let copybreak = self.copybreak.load(Relaxed);
        let trust_checksums = self.trust_checksums.load(Relaxed);
        let (mut right, mut wrong) = (0u32, 0u32);

        queue.for_each(
            #[inline(always)]
            |mut frame| {
                let word = WriteBack::of(frame.descriptor());
                if word.is_damaged() && !accept_all {
                    // The device has counted it.
                    return None;
                }
                frame.trim(trailer);
                let mut skb = match frame.len() <= copybreak {
                    true => frame.copy_to_skb(),
                    false => frame.into_skb(),
                }?;

                match word.checksum(trust_checksums) {
                    Some(true) => {
                        skb.set_checksum_verified();
                        right = right.wrapping_add(1);
                    }
                    Some(false) => wrong = wrong.wrapping_add(1),
                    None => {}
                }
                if word.vp() {
                    skb.set_vlan_tag(word.special().into());
                }
                Some(skb)
            },
        );
        queue.count_checksums(right, wrong);
    }
}

#[cfg(CONFIG_RUST_E1000_KUNIT_TEST)]
#[kernel::macros::kunit_tests(rust_e1000_rx)]
mod tests {
    use super::*;

    #[test]
    fn status_follows_the_flags() {
        let of = |word: u64| status([0, word.to_le()]);
        assert_eq!(of(0x02_0000_0040), RxStatus::Empty);
        assert_eq!(of(0x01_0000_0800), RxStatus::More(2048));
        assert_eq!(of(0x03_ffff_0040), RxStatus::Last(64));
    }

    #[test]
    fn checksums_count_only_while_they_are_trusted() {
        let (checked, wrong, ignore) = (1 << 37, 1 << 45, 1 << 34);
        let words = [0, checked, checked | wrong, checked | ignore].map(WriteBack::from_raw);
        assert_eq!(
            words.map(|word| word.checksum(true)),
            [None, Some(true), Some(false), None]
        );
        assert_eq!(words.map(|word| word.checksum(false)), [None; 4]);
    }

    #[test]
    fn a_wrong_checksum_is_not_damage() {
        let damaged = (0..8).filter(|bit| WriteBack::from_raw(1 << (40 + bit)).is_damaged());
        assert!(damaged.eq([0, 1, 2, 4, 7]));
    }
}
