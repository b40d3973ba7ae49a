// SPDX-License-Identifier: GPL-2.0

//! Packets as Ethernet frames, on their way to a driver and back.
//!
//! C header: [`include/linux/if_vlan.h`](srctree/include/linux/if_vlan.h)

use super::{
    DropReason,
    Editable,
    SkBuff, //
};
use crate::bindings;

const ETH_HLEN: usize = bindings::ETH_HLEN as usize;
const VLAN_HLEN: usize = bindings::VLAN_HLEN as usize;

/// What the bytes of a frame say. The types are in host order.
pub(crate) struct LinkHeader {
    /// The EtherType that follows the addresses.
    outer: u16,
    /// The one that follows the VLAN tags.
    pub(crate) inner: u16,
    /// The length, with those tags.
    pub(crate) len: usize,
}

#[inline]
fn is_vlan(ether_type: u16) -> bool {
    matches!(
        ether_type.into(),
        bindings::ETH_P_8021Q | bindings::ETH_P_8021AD
    )
}

#[inline]
fn is_ip(ether_type: u16) -> bool {
    matches!(ether_type.into(), bindings::ETH_P_IP | bindings::ETH_P_IPV6)
}

impl<S> SkBuff<S> {
    /// Reads the link-layer header of the frame that starts `at` bytes into the packet, and makes
    /// it linear. A tag that is cut short, or is one more than the core follows, counts as payload.
    #[inline]
    pub(crate) fn link_header(&mut self, at: usize) -> Result<LinkHeader, DropReason> {
        const MAX_LEN: usize = ETH_HLEN + (bindings::VLAN_MAX_DEPTH as usize - 1) * VLAN_HLEN;

        let whole = self.len().saturating_sub(at);
        let mut type_before = |len: usize| {
            let bytes = self.header(at.saturating_add(len))?.last_chunk().copied();
            bytes
                .map(u16::from_be_bytes)
                .ok_or(DropReason::PKT_TOO_SMALL)
        };
        let outer = type_before(ETH_HLEN)?;
        let (mut inner, mut len) = (outer, ETH_HLEN);
        while is_vlan(inner) && len + VLAN_HLEN <= whole.min(MAX_LEN) {
            len += VLAN_HLEN;
            inner = type_before(len)?;
        }
        Ok(LinkHeader { outer, inner, len })
    }
}

impl<S: Editable> SkBuff<S> {
    /// Records that the packet starts with a link-layer header of `len` bytes.
    ///
    /// # Safety
    ///
    /// The skb must not be shared, and `len` must come from its `link_header()`. Its offloads must
    /// be of the network header that follows.
    #[inline]
    pub(crate) unsafe fn set_link_header(&mut self, len: usize, ether_type: u16) {
        // CAST: An EtherType has 16 bits.
        let protocol = match u32::from(ether_type) {
            bindings::ETH_P_802_3_MIN.. => ether_type,
            // A length. Taken for a type, it would be one of those that the kernel uses itself.
            _ => bindings::ETH_P_802_2 as u16,
        };
        // CAST: The headroom is kept well within 16 bits, and the header is short.
        // SAFETY: The skb is ours alone.
        unsafe {
            (*self.fields()).protocol = protocol.to_be();
            (*self.fields()).mac_header = self.headroom() as u16;
            (*self.fields()).network_header = (self.headroom() + len) as u16;
            (*self.as_raw()).mac_len = len as u16;
        }
    }

    /// Readies a frame that a driver may have edited to go back to the core.
    ///
    /// On success the skb is not shared, its link-layer header is linear, and its protocol and
    /// header offsets are what its bytes say. If they no longer lead to the network header that its
    /// offloads are for, the checksum is filled in, or a packet that needs segmenting is refused.
    /// It keeps its route only if that is of the same family.
    pub(crate) fn start_at_ethernet_header(&mut self) -> Result<(), DropReason> {
        let link = self.link_header(0)?;
        self.unshare()?;
        // SAFETY: The skb is valid.
        let before = u16::from_be(unsafe { (*self.fields()).protocol });
        // The type behind a VLAN tag was never recorded, so only the usual ones are believed.
        let same_packet = self.link_header_len() == Some(link.len)
            && (before == link.inner || (is_vlan(before) && is_ip(link.inner)));
        if !same_packet {
            self.end_offloads()?;
            // SAFETY: `end_offloads()` has succeeded.
            unsafe { self.forget_headers() };
        }
        // SAFETY: The skb is not shared. It has no offloads, or is the same packet as before, with
        // its network header where the link-layer header ends.
        unsafe { self.set_link_header(link.len, link.outer) };

        // A tunnel beneath would cast the route by the frame's type.
        // SAFETY: The skb is not shared. In an `Editable` state it has no route, or a valid one.
        unsafe {
            let dst = bindings::skb_dst(self.as_raw());
            let family = (!dst.is_null()).then(|| u32::from((*(*dst).ops).family));
            match (family, link.inner.into()) {
                (None | Some(bindings::AF_UNSPEC), _)
                | (Some(bindings::AF_INET), bindings::ETH_P_IP)
                | (Some(bindings::AF_INET6), bindings::ETH_P_IPV6) => (),
                _ => bindings::skb_dst_drop(self.as_raw()),
            }
        }
        Ok(())
    }
}
