// SPDX-License-Identifier: GPL-2.0

//! The inner packet: finding its headers, and what of its skb passes through a tunnel.

use super::framing::LinkLayer;
use crate::{
    bindings,
    net::{
        dev::Device,
        skb::{
            DropReason,
            SkBuff, //
        }, //
    }, //
};

/// The ECN bits of a TOS or traffic class.
pub(super) const ECN_MASK: u8 = 0x03;

/// The version of an IP packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V4,
    V6,
}

impl Version {
    /// Reads the first byte of a packet.
    #[inline]
    pub(super) fn of(first: u8) -> Option<Self> {
        match first >> 4 {
            4 => Some(Self::V4),
            6 => Some(Self::V6),
            _ => None,
        }
    }

    /// Returns the value for `skb->protocol`.
    #[inline]
    pub(super) const fn protocol(self) -> u16 {
        // CAST: An EtherType has 16 bits.
        match self {
            Self::V4 => (bindings::ETH_P_IP as u16).to_be(),
            Self::V6 => (bindings::ETH_P_IPV6 as u16).to_be(),
        }
    }

    /// Returns the length of the header without options.
    #[inline]
    pub(super) const fn header_len(self) -> usize {
        match self {
            Self::V4 => 20,
            Self::V6 => 40,
        }
    }

    /// Reads the TOS or traffic class from the first two bytes of a packet.
    #[inline]
    pub(super) fn dsfield(self, [first, second]: [u8; 2]) -> u8 {
        match self {
            Self::V4 => second,
            Self::V6 => (first << 4) | (second >> 4),
        }
    }
}

/// What follows the link-layer headers of an inner packet.
#[derive(Clone, Copy)]
pub(super) struct Network {
    /// How far it is from the start of the inner packet.
    pub(super) offset: u16,
    /// Its EtherType, big-endian.
    pub(super) protocol: u16,
    /// Set if it is IP, with its TOS or traffic class.
    pub(super) ip: Option<(Version, u8)>,
}

impl Network {
    /// Reads the packet that starts `at` bytes into `skb`. Its link-layer headers, and an IP header
    /// without its options, are linear afterwards.
    #[inline(always)]
    pub(super) fn find<S>(
        skb: &mut SkBuff<S>,
        at: usize,
        link_layer: LinkLayer,
    ) -> Result<Self, DropReason> {
        match link_layer {
            LinkLayer::Ip => {
                let first = skb.header(at + 1)?.last().copied();
                let version = first.and_then(Version::of);
                Self::ip(skb, at, 0, version.ok_or(DropReason::UNHANDLED_PROTO)?)
            }
            LinkLayer::Ethernet => Self::in_frame(skb, at),
        }
    }

    #[inline(always)]
    fn ip<S>(
        skb: &mut SkBuff<S>,
        at: usize,
        offset: u16,
        version: Version,
    ) -> Result<Self, DropReason> {
        let start = at + usize::from(offset);
        let header = skb.header(start + version.header_len())?.get(start..);
        let first = header.and_then(|header| header.first_chunk());
        let dsfield = version.dsfield(*first.ok_or(DropReason::PKT_TOO_SMALL)?);
        Ok(Self {
            offset,
            protocol: version.protocol(),
            ip: Some((version, dsfield)),
        })
    }

    #[inline(never)]
    fn in_frame<S>(skb: &mut SkBuff<S>, at: usize) -> Result<Self, DropReason> {
        let link = skb.link_header(at)?;
        // CAST: It has at most a few tags.
        let offset = link.len as u16;
        match link.inner.into() {
            bindings::ETH_P_IP => Self::ip(skb, at, offset, Version::V4),
            bindings::ETH_P_IPV6 => Self::ip(skb, at, offset, Version::V6),
            _ => Ok(Self {
                offset,
                protocol: link.inner.to_be(),
                ip: None,
            }),
        }
    }

    /// Makes `skb` a packet of `dev` with this network header.
    ///
    /// # Safety
    ///
    /// - `skb` must not be shared, and must start with the packet that `self` was found in.
    /// - Nothing may follow `skb->dev` after `dev` is freed.
    #[inline]
    pub(super) unsafe fn describe<S>(self, skb: &mut SkBuff<S>, dev: &Device) {
        // CAST: As in `skb_reset_mac_header()`; the core keeps the headers within 16 bits.
        let start = skb.headroom() as u16;
        // SAFETY: The skb is ours to write to, and has these headers. The caller answers for
        // `skb->dev`.
        unsafe {
            (*skb.fields()).mac_header = start;
            (*skb.fields()).network_header = start.wrapping_add(self.offset);
            (*skb.fields()).protocol = self.protocol;
            skb.set_dev(dev.as_raw());
        }
    }
}

/// Clears what `skb_scrub_packet()` leaves, though it was said of the packet on the other side of
/// the tunnel. It is the same in both directions.
///
/// # Safety
///
/// `skb` must not be shared.
#[inline]
pub(super) unsafe fn scrub<S>(skb: &mut SkBuff<S>) {
    // SAFETY: The skb is ours to write to, and each field is a plain integer.
    unsafe {
        (*skb.as_raw()).queue_mapping = 0;
        #[cfg(CONFIG_NET_SCHED)]
        {
            (*skb.fields()).tc_index = 0;
        }
        #[cfg(CONFIG_NETWORK_SECMARK)]
        {
            (*skb.fields()).secmark = 0;
        }
        bindings::skb_reset_redirect(skb.as_raw());
    }
}
