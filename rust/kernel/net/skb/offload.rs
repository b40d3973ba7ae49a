// SPDX-License-Identifier: GPL-2.0

//! What the stack asks a device to do to a packet.
//!
//! Offsets count from the first byte of the packet. They can come from user space, through a
//! packet socket or a tap device, so a driver checks them against what its device can do.
//!
//! Reference: <https://docs.kernel.org/networking/checksum-offloads.html>

use super::{
    DropReason,
    Rx,
    SkBuff,
    Tx, //
};
use crate::bindings;

/// A request to sum the bytes from `start` to the end, and store the checksum at `field`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChecksumRequest {
    /// The offset of the first byte to sum. For a packet to be segmented, its transport header.
    pub start: usize,
    /// The offset of the checksum field.
    pub field: usize,
}

/// A request to cut a packet into segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segmentation {
    /// The number of payload bytes in each segment; never 0.
    pub size: u16,
}

impl<S> SkBuff<S> {
    /// Returns an offset from the head of the buffer as one from the start of the packet.
    #[inline]
    pub(super) fn offset_of(&self, from_head: u16) -> usize {
        usize::from(from_head).wrapping_sub(self.headroom())
    }

    #[inline]
    pub(super) fn ip_summed(&self) -> u32 {
        // SAFETY: The skb is valid.
        unsafe { bindings::skb_ip_summed_get(self.as_raw()) }
    }

    /// Returns `csum_start`, if the packet has `CHECKSUM_PARTIAL`.
    #[inline]
    pub(crate) fn checksum_start(&self) -> Option<u16> {
        // SAFETY: The skb is valid, and the members of the union are plain integers.
        let start = unsafe {
            (*self.fields())
                .__bindgen_anon_1
                .__bindgen_anon_1
                .csum_start
        };
        (self.ip_summed() == bindings::CHECKSUM_PARTIAL).then_some(start)
    }

    /// Returns the length of a TCP packet's headers, or 0 if they are not in its linear part.
    #[doc(alias = "skb_tcp_all_headers")]
    #[inline]
    pub fn tcp_headers_len(&self) -> u32 {
        // SAFETY: The packet is valid, and only we may write to it.
        let tcp = self.offset_of(unsafe { (*self.fields()).transport_header });
        let data_offset = self.linear().get(tcp..).and_then(|header| header.get(12));
        // CAST: `tcp` is an offset in the packet, whose length is an `unsigned int`.
        data_offset.map_or(0, |&byte| tcp as u32 + u32::from(byte >> 4) * 4)
    }
}

impl SkBuff<Rx<'_>> {
    /// Tells the stack that the device has found the TCP or UDP checksum to be right.
    #[doc(alias = "CHECKSUM_UNNECESSARY")]
    #[inline]
    pub fn set_checksum_verified(&mut self) {
        // SAFETY: The packet is valid, and in this state we are its only user.
        unsafe { bindings::skb_ip_summed_set(self.as_raw(), bindings::CHECKSUM_UNNECESSARY) };
    }

    /// Records the device's hash of the packet's flow, and whether that `covers_ports`.
    #[doc(alias = "skb_set_hash")]
    #[inline]
    pub fn set_hash(&mut self, hash: u32, covers_ports: bool) {
        let kind = match covers_ports {
            true => bindings::pkt_hash_types_PKT_HASH_TYPE_L4,
            false => bindings::pkt_hash_types_PKT_HASH_TYPE_L3,
        };
        // SAFETY: The packet is valid, and in this state we are its only user.
        unsafe { bindings::skb_set_hash(self.as_raw(), hash, kind) };
    }

    /// Records the tag control information of an 802.1Q tag that the device has stripped.
    #[doc(alias = "__vlan_hwaccel_put_tag")]
    #[inline]
    pub fn set_vlan_tag(&mut self, tci: u16) {
        // CAST: An EtherType has 16 bits.
        let protocol = (bindings::ETH_P_8021Q as u16).to_be();
        // SAFETY: The packet is valid, and in this state we are its only user.
        unsafe { bindings::__vlan_hwaccel_put_tag(self.as_raw(), protocol, tci) };
    }
}

impl SkBuff<Tx<'_>> {
    /// Returns the checksum that the device is to fill in, if any.
    #[doc(alias = "CHECKSUM_PARTIAL", alias = "skb_checksum_start_offset")]
    #[inline]
    pub fn checksum_request(&self) -> Option<ChecksumRequest> {
        // SAFETY: The packet is valid.
        if unsafe { bindings::skb_ip_summed_get(self.as_raw()) } != bindings::CHECKSUM_PARTIAL {
            return None;
        }
        // SAFETY: The packet is valid, and `CHECKSUM_PARTIAL` selects this member of the union.
        let csum = unsafe { (*self.fields()).__bindgen_anon_1.__bindgen_anon_1 };
        let start = self.offset_of(csum.csum_start);
        Some(ChecksumRequest {
            start,
            field: start.wrapping_add(csum.csum_offset.into()),
        })
    }

    /// Returns the segmentation that the device is to do, if any.
    ///
    /// It is of a kind that the device's [features](crate::net::dev::Features) include.
    #[doc(alias = "skb_is_gso", alias = "gso_size")]
    #[inline]
    pub fn segmentation(&self) -> Option<Segmentation> {
        // SAFETY: The shared information is valid, and is not changed while it is shared.
        let size = unsafe { (*self.shared_info()).gso_size };
        (size != 0).then_some(Segmentation { size })
    }

    /// Tells whether the packet, or else each segment that it is to be cut into, is at most `mtu`
    /// bytes long. For a device with no link-layer header.
    #[doc(alias = "skb_gso_validate_network_len")]
    #[inline]
    pub fn fits(&self, mtu: u32) -> bool {
        // SAFETY: The packet is valid, and the stack has set the headers of one to be segmented.
        let segments_fit = || unsafe { bindings::skb_gso_validate_network_len(self.as_raw(), mtu) };
        self.len() <= mtu as usize || (self.segmentation().is_some() && segments_fit())
    }

    /// Returns a hash of the packet's flow, which is the same for all of its packets.
    #[doc(alias = "skb_get_hash")]
    #[inline]
    pub fn hash(&mut self) -> Result<u32, DropReason> {
        self.unshare()?;
        // SAFETY: The skb is not shared, so the hash may be stored in it. Its device is valid, by
        // its state, and the flow dissector checks each header against the length.
        Ok(unsafe { bindings::skb_get_hash(self.as_raw()) })
    }

    /// Returns the offset of the network header.
    #[doc(alias = "skb_network_offset")]
    #[inline]
    pub fn network_offset(&self) -> usize {
        // SAFETY: The packet is valid, and only we may write to it.
        self.offset_of(unsafe { (*self.fields()).network_header })
    }

    /// Returns the tag control information of the VLAN tag that the device is to insert, if any.
    #[doc(alias = "skb_vlan_tag_get")]
    #[inline]
    pub fn vlan_tag(&self) -> Option<u16> {
        // SAFETY: The packet is valid, and both members of the union are plain integers.
        unsafe {
            let vlan = (*self.fields()).__bindgen_anon_2;
            (vlan.vlan_all != 0).then_some(vlan.__bindgen_anon_1.vlan_tci)
        }
    }

    /// Tells whether the frame already ends in its check sequence, so that the device adds none.
    #[doc(alias = "no_fcs")]
    #[inline]
    pub fn omits_fcs(&self) -> bool {
        // SAFETY: The packet is valid.
        unsafe { bindings::skb_no_fcs_get(self.as_raw()) }
    }
}

/// Returns the folded sum, not inverted, of an IPv4 pseudo-header, in the order of the wire.
///
/// A device that segments TCP expects it in the checksum field, usually with a `len` of 0.
///
/// # Examples
///
/// ```
/// use kernel::net::skb::ipv4_pseudo_header_sum;
///
/// // 0xc000 + 0x0201 + 0xc000 + 0x0202 + 6 + 20, with the carry added back in.
/// assert_eq!(ipv4_pseudo_header_sum([192, 0, 2, 1], [192, 0, 2, 2], 6, 20), [0x84, 0x1e]);
/// ```
#[doc(alias = "csum_tcpudp_magic")]
#[inline]
pub fn ipv4_pseudo_header_sum(source: [u8; 4], dest: [u8; 4], protocol: u8, len: u16) -> [u8; 2] {
    let (source, dest) = (u32::from_ne_bytes(source), u32::from_ne_bytes(dest));
    // SAFETY: This only computes.
    let checksum = unsafe { bindings::csum_tcpudp_magic(source, dest, len.into(), protocol, 0) };
    (!checksum).to_ne_bytes()
}
