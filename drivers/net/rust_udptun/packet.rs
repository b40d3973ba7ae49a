// SPDX-License-Identifier: GPL-2.0

//! The header of an inner packet.

use crate::gre::Protocol;
use kernel::net::skb::DropReason;

pub(crate) const ECN_MASK: u8 = 0x03;
pub(crate) const FLOW_LABEL_MASK: u32 = 0xf_ffff;
pub(crate) const IPV6_MIN_MTU: u32 = 1280;
const IPV4_MIN_MTU: u32 = 68;

const IPV4_HEADER_LEN: usize = 20;
const IPV6_HEADER_LEN: usize = 40;

/// No IP packet is shorter, and all that we read is within it.
pub(crate) const PREFIX_LEN: usize = IPV4_HEADER_LEN;

/// The start of an IPv4 or IPv6 packet.
#[derive(Clone, Copy)]
pub(crate) struct Inner {
    ipv6: bool,
    header_len: usize,
    /// The length field: the whole length for IPv4, that of the payload for IPv6.
    len_field: u16,
    /// A hop-by-hop header follows.
    has_options: bool,
    pub(crate) dsfield: u8,
    pub(crate) ttl: u8,
    /// Zero for IPv4.
    pub(crate) flow_label: u32,
    /// Routers must not fragment it: an IPv4 packet with DF, or any IPv6 packet.
    pub(crate) dont_fragment: bool,
}

impl Inner {
    #[inline(always)]
    pub(crate) fn parse(bytes: &[u8; PREFIX_LEN]) -> Result<Self, DropReason> {
        const DF: u8 = 0x40;
        const HOP_BY_HOP: u8 = 0;

        match bytes[0] >> 4 {
            4 => Ok(Self {
                ipv6: false,
                header_len: usize::from(bytes[0] & 0x0f) * 4,
                len_field: u16::from_be_bytes([bytes[2], bytes[3]]),
                has_options: false,
                dsfield: bytes[1],
                ttl: bytes[8],
                flow_label: 0,
                dont_fragment: bytes[6] & DF != 0,
            }),
            6 => Ok(Self {
                ipv6: true,
                header_len: IPV6_HEADER_LEN,
                len_field: u16::from_be_bytes([bytes[4], bytes[5]]),
                has_options: bytes[6] == HOP_BY_HOP,
                dsfield: (bytes[0] << 4) | (bytes[1] >> 4),
                ttl: bytes[7],
                flow_label: u32::from_be_bytes([0, bytes[1], bytes[2], bytes[3]]) & FLOW_LABEL_MASK,
                dont_fragment: true,
            }),
            _ => Err(DropReason::UNHANDLED_PROTO),
        }
    }

    #[inline]
    pub(crate) fn protocol(&self) -> Protocol {
        match self.ipv6 {
            true => Protocol::IPV6,
            false => Protocol::IPV4,
        }
    }

    /// Returns the length of the packet, as its header gives it.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        usize::from(self.len_field) + if self.ipv6 { IPV6_HEADER_LEN } else { 0 }
    }

    /// Checks that all of the packet is within `available` bytes. One that is `merged` from several
    /// has a length field of zero if it is longer than that can say.
    #[inline(always)]
    pub(crate) fn check_len(&self, available: usize, merged: bool) -> Result<(), DropReason> {
        const OPTIONS_MIN_LEN: usize = 8;

        let len = match self.len_field {
            0 if merged => available,
            _ => self.len(),
        };
        let headers = self.header_len + if self.has_options { OPTIONS_MIN_LEN } else { 0 };
        if len > available {
            Err(DropReason::PKT_TOO_SMALL)
        } else if self.header_len < IPV4_HEADER_LEN || len < headers {
            Err(DropReason::IP_INHDR)
        } else {
            Ok(())
        }
    }

    /// Returns the length below which the sender cannot be asked to go.
    #[inline]
    pub(crate) fn min_mtu(&self) -> u32 {
        if self.ipv6 {
            IPV6_MIN_MTU
        } else {
            IPV4_MIN_MTU
        }
    }
}
