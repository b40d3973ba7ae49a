// SPDX-License-Identifier: GPL-2.0

//! What the payload of a tunnel's datagrams is made of.

use crate::{
    bindings,
    net::{
        route::udp_overhead,
        skb::DropReason, //
    },
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

pub(super) const UDP_HEADER_LEN: usize = 8;

/// The longest payload that fits in a datagram of either family.
pub(super) const MAX_PAYLOAD: u32 = u16::MAX as u32 - udp_overhead(true);

/// What a tunnel's device sends and receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkLayer {
    /// IPv4 and IPv6 packets, on a point-to-point link.
    #[doc(alias = "ARPHRD_NONE")]
    Ip,
    /// Ethernet frames.
    #[doc(alias = "ARPHRD_ETHER")]
    Ethernet,
}

/// The layout of a datagram's payload: the driver's own header, and then a packet of the device.
///
/// # Examples
///
/// ```
/// use kernel::net::udp_tunnel::{Framing, LinkLayer};
///
/// let vxlan = Framing::new(LinkLayer::Ethernet, 8);
/// assert_eq!(1500 - vxlan.overhead(false), 1450);
/// assert_eq!(1500 - Framing::BARE_IP.overhead(true), 1452);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Framing {
    pub(super) link_layer: LinkLayer,
    pub(super) header_len: u8,
}

impl Framing {
    /// An IP packet with nothing before it.
    pub const BARE_IP: Self = Self::new(LinkLayer::Ip, 0);

    /// Describes payloads whose header is usually `header_len` bytes long.
    ///
    /// GRO merges datagrams before the driver sees them if their headers are of this length and the
    /// same, provided that the length is a multiple of 4, and at most 52.
    pub const fn new(link_layer: LinkLayer, header_len: u8) -> Self {
        Self {
            link_layer,
            header_len,
        }
    }

    /// Returns by how much the tunnel's MTU is less than that of the device beneath.
    pub const fn overhead(self, ipv6: bool) -> u32 {
        let link_header = match self.link_layer {
            LinkLayer::Ip => 0,
            LinkLayer::Ethernet => bindings::ETH_HLEN,
        };
        udp_overhead(ipv6) + self.header_len as u32 + link_header
    }

    /// Returns the largest MTU that a device can have.
    pub const fn max_mtu(self) -> u32 {
        u16::MAX as u32 - self.overhead(true)
    }

    /// Packs the framing into nine bits.
    #[inline]
    fn into_bits(self) -> u32 {
        (u32::from(self.header_len) << 1) | u32::from(self.link_layer == LinkLayer::Ethernet)
    }

    #[inline]
    fn from_bits(bits: u32) -> Self {
        let link_layer = match bits & 1 {
            0 => LinkLayer::Ip,
            _ => LinkLayer::Ethernet,
        };
        // CAST: Only eight bits are left.
        Self::new(link_layer, (bits >> 1) as u8)
    }
}

/// What the header of a datagram says, where tunnels are told apart by a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyedHeader {
    /// The key.
    pub key: u32,
    /// The length of this header, and what follows it.
    pub framing: Framing,
    /// Whether GRO may merge the datagram with others that have the same header. It must not if the
    /// header has a checksum that is still to be checked.
    pub may_merge: bool,
}

impl KeyedHeader {
    /// How much of a payload [`Handler::find_key`](super::Handler::find_key) is given.
    pub const MAX_LEN: usize = 16;

    /// Describes a header that GRO may merge by.
    #[inline]
    pub fn new(key: u32, framing: Framing) -> Self {
        Self {
            key,
            framing,
            may_merge: true,
        }
    }
}

/// A driver's [`Handler::find_key`](super::Handler::find_key).
pub(super) type FindKey = fn(&[u8]) -> Result<KeyedHeader, DropReason>;

/// How the datagrams of a port are read, before their tunnel is known.
#[derive(Clone, Copy)]
pub(super) enum Payload {
    /// All have this framing.
    Plain(Framing),
    /// Each has a header with a key.
    Keyed(FindKey),
}

impl Payload {
    /// Tells whether two tunnels of one kind read their datagrams alike.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Plain(ours), Self::Plain(its)) => ours == its,
            (Self::Keyed(_), Self::Keyed(_)) => true,
            _ => false,
        }
    }
}

/// A [`Framing`] that can be set through a shared reference.
pub(super) struct SharedFraming(Atomic<u32>);

impl SharedFraming {
    pub(super) fn new(framing: Framing) -> Self {
        Self(Atomic::new(framing.into_bits()))
    }

    #[inline]
    pub(super) fn get(&self) -> Framing {
        Framing::from_bits(self.0.load(Relaxed))
    }

    pub(super) fn set(&self, framing: Framing) {
        self.0.store(framing.into_bits(), Relaxed);
    }
}
