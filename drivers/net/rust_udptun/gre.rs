// SPDX-License-Identifier: GPL-2.0

//! The header of a tunnel that has a key: GRE in UDP (RFC 8086, RFC 2784 and RFC 2890).

use kernel::net::{
    skb::DropReason,
    udp_tunnel::{
        Framing,
        KeyedHeader,
        LinkLayer, //
    }, //
};

/// The length of the header that we send. A peer may add a checksum and a sequence number.
pub(crate) const HEADER_LEN: u8 = 8;

const HAS_CHECKSUM: u16 = 0x8000;
const HAS_KEY: u16 = 0x2000;
const HAS_SEQUENCE: u16 = 0x1000;

/// The protocol type, which is an EtherType.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Protocol(u16);

impl Protocol {
    /// Nothing follows the header.
    pub(crate) const KEEPALIVE: Self = Self(0);
    pub(crate) const IPV4: Self = Self(0x0800);
    pub(crate) const IPV6: Self = Self(0x86dd);
    pub(crate) const ETHERNET: Self = Self(0x6558);
}

/// A header that has come from a peer.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub(crate) protocol: Protocol,
    pub(crate) key: u32,
    pub(crate) has_checksum: bool,
    pub(crate) len: u8,
}

impl Header {
    /// Reads the start of a payload. The sequence number is passed over: the packets within have
    /// no more need to stay in order than on any other link.
    #[inline(always)]
    pub(crate) fn parse(start: &[u8]) -> Result<Self, DropReason> {
        let &[a, b, c, d] = start.first_chunk().ok_or(DropReason::PKT_TOO_SMALL)?;
        let flags = u16::from_be_bytes([a, b]);
        // The version is 0, and no peer may set another bit.
        if flags & !(HAS_CHECKSUM | HAS_SEQUENCE) != HAS_KEY {
            return Err(DropReason::UNHANDLED_PROTO);
        }

        let has_checksum = flags & HAS_CHECKSUM != 0;
        let key_end = HEADER_LEN + 4 * u8::from(has_checksum);
        let len = key_end + 4 * u8::from(flags & HAS_SEQUENCE != 0);
        let key = (start.get(..len.into()))
            .and_then(|header| header.get(..key_end.into())?.last_chunk())
            .ok_or(DropReason::PKT_TOO_SMALL)?;
        Ok(Self {
            protocol: Protocol(u16::from_be_bytes([c, d])),
            key: u32::from_be_bytes(*key),
            has_checksum,
            len,
        })
    }

    /// Returns what the port needs to know of it.
    #[inline(always)]
    pub(crate) fn keyed(self) -> KeyedHeader {
        let (link_layer, is_packet) = match self.protocol {
            Protocol::ETHERNET => (LinkLayer::Ethernet, true),
            other => (
                LinkLayer::Ip,
                [Protocol::IPV4, Protocol::IPV6].contains(&other),
            ),
        };
        let mut keyed = KeyedHeader::new(self.key, Framing::new(link_layer, self.len));
        keyed.may_merge = is_packet && self.len == HEADER_LEN;
        keyed
    }
}

/// Returns the header to send.
#[inline]
pub(crate) fn header(Protocol(protocol): Protocol, key: u32) -> [u8; HEADER_LEN as usize] {
    ((u64::from(HAS_KEY) << 48) | (u64::from(protocol) << 32) | u64::from(key)).to_be_bytes()
}
