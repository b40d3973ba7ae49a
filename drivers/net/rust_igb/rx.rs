// SPDX-License-Identifier: GPL-2.0

//! Receive descriptors, and turning frames into packets.

use kernel::{
    dma::streaming::Span,
    net::{
        dev::Features,
        nic::{
            RingOps,
            RxQueue,
            RxStatus, //
        }, //
    }, //
};

/// Two little-endian words: a buffer's address and 0, both of which the device writes over.
pub(crate) type Descriptor = [u64; 2];

kernel::bitfield! {
    /// The first word as the device leaves it, in the last descriptor of a frame.
    struct Flow(u64) {
        /// Which headers were hashed.
        3:0 rss_type;
        63:32 rss_hash;
    }
}

impl Flow {
    /// Returns the hash, if there is one, and whether it covers the ports.
    #[inline]
    fn hash(self) -> Option<(u32, bool)> {
        // 2, 4 and 5 are the addresses alone: of IPv4, and of IPv6 with and without extension
        // headers. The others add the ports of TCP or UDP.
        let covers_ports = match self.rss_type().get() {
            0 => return None,
            2 | 4 | 5 => false,
            _ => true,
        };
        Some((self.rss_hash().into(), covers_ports))
    }
}

kernel::bitfield! {
    /// The second word. All but `dd`, `eop` and `length` are valid only in the last descriptor.
    struct WriteBack(u64) {
        /// The descriptor is done.
        0:0 dd => bool;
        /// It ends a frame.
        1:1 eop => bool;
        /// Ignore what it says of checksums.
        2:2 ixsm => bool;
        /// A VLAN tag was stripped.
        3:3 vp => bool;
        /// The UDP checksum was checked.
        4:4 udpcs => bool;
        /// The checksum of the transport protocol was checked.
        5:5 l4cs => bool;
        /// That checksum is wrong.
        29:29 l4e => bool;
        /// The checksum of the IPv4 header is wrong.
        30:30 ipe => bool;
        /// The frame is damaged.
        31:31 rxe => bool;
        47:32 length;
        63:48 vlan_tag;
    }
}

impl WriteBack {
    #[inline]
    fn of([_, word]: Descriptor) -> Self {
        Self::from_raw(u64::from_le(word))
    }

    /// Tells whether the checksums are right, if the device has checked.
    #[inline]
    fn checksum(self) -> Option<bool> {
        let is_wrong = self.l4e() | self.ipe();
        (!self.ixsm() && (is_wrong | self.l4cs() | self.udpcs())).then_some(!is_wrong)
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

/// Delivers the frames in `queue`, with as much of what the device found as `features` asks for.
#[inline]
pub(crate) fn receive<T>(queue: &mut RxQueue<'_, T>, features: Features)
where
    T: RingOps<RxDescriptor = Descriptor>,
{
    let trust_checksums = features.contains(Features::RXCSUM);
    let trust_hashes = features.contains(Features::RXHASH);
    let (mut right, mut wrong) = (0u32, 0u32);

    queue.for_each(
        #[inline(always)]
        |frame| {
            let flow = Flow::from_raw(u64::from_le(frame.descriptor()[0]));
            let word = WriteBack::of(frame.descriptor());
            if word.rxe() {
                // The device has counted it.
                return None;
            }
            let mut skb = frame.into_skb()?;

            match word.checksum().filter(|_| trust_checksums) {
                Some(true) => {
                    skb.set_checksum_verified();
                    right = right.wrapping_add(1);
                }
                Some(false) => wrong = wrong.wrapping_add(1),
                None => {}
            }
            if let Some((hash, covers_ports)) = flow.hash().filter(|_| trust_hashes) {
                skb.set_hash(hash, covers_ports);
            }
            if word.vp() {
                skb.set_vlan_tag(word.vlan_tag().into());
            }
            Some(skb)
        },
    );
    queue.count_checksums(right, wrong);
}

#[cfg(CONFIG_RUST_IGB_KUNIT_TEST)]
#[kernel::macros::kunit_tests(rust_igb_rx)]
mod tests {
    use super::*;

    #[test]
    fn status_follows_the_flags() {
        let of = |word: u64| status([0, word.to_le()]);
        assert_eq!(of(0x0040_0000_0002), RxStatus::Empty);
        assert_eq!(of(0x0800_0000_0001), RxStatus::More(2048));
        assert_eq!(of(0xffff_0040_ffff_ffff), RxStatus::Last(64));
    }

    #[test]
    fn either_wrong_checksum_spoils_a_frame() {
        let words = [0, 0x20, 0x10, 0x2000_0020, 0x4000_0020, 0x24].map(WriteBack::from_raw);
        assert_eq!(
            words.map(WriteBack::checksum),
            [None, Some(true), Some(true), Some(false), Some(false), None]
        );
    }

    #[test]
    fn a_hash_says_whether_it_covers_ports() {
        let hash = |kind: u64| Flow::from_raw(7 << 32 | 0x110 | kind).hash();
        assert_eq!(hash(0), None);
        assert!((1..10)
            .filter(|kind| hash(*kind) == Some((7, true)))
            .eq([1, 3, 6, 7, 8, 9]));
    }
}
