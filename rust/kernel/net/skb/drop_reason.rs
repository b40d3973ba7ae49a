// SPDX-License-Identifier: GPL-2.0

//! Why a packet was dropped.
//!
//! C header: [`include/net/dropreason-core.h`](srctree/include/net/dropreason-core.h)

use crate::bindings;

/// Why a packet was dropped, as the `kfree_skb` tracepoint and the drop monitor report it.
///
/// # Invariants
///
/// The value is an `enum skb_drop_reason` that stands for a drop.
#[doc(alias = "skb_drop_reason")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DropReason(bindings::skb_drop_reason);

impl DropReason {
    /// The device is not ready for traffic.
    pub const DEV_READY: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_DEV_READY);
    /// The device cannot handle the packet's headers or offload requests.
    pub const DEV_HDR: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_DEV_HDR);
    /// A ring has no room for the packet.
    pub const FULL_RING: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_FULL_RING);
    /// Memory or a DMA mapping could not be had.
    pub const NOMEM: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_NOMEM);
    /// The packet is shorter than the headers that it must have.
    pub const PKT_TOO_SMALL: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_PKT_TOO_SMALL);
    /// The queue that held the packet was emptied.
    pub const QUEUE_PURGE: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_QUEUE_PURGE);
    /// The packet is longer than the path can carry.
    pub const PKT_TOO_BIG: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_PKT_TOO_BIG);
    /// The packet is of a protocol that the device does not carry.
    pub const UNHANDLED_PROTO: Self =
        Self(bindings::skb_drop_reason_SKB_DROP_REASON_UNHANDLED_PROTO);
    /// The IP header contradicts itself.
    pub const IP_INHDR: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_IP_INHDR);
    /// The packet comes from an address that is not accepted.
    pub const IP_INVALID_SOURCE: Self =
        Self(bindings::skb_drop_reason_SKB_DROP_REASON_IP_INVALID_SOURCE);
    /// The packet goes to an address that is not accepted.
    pub const IP_INVALID_DEST: Self =
        Self(bindings::skb_drop_reason_SKB_DROP_REASON_IP_INVALID_DEST);
    /// There is no route to send the packet by.
    pub const IP_OUTNOROUTES: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_IP_OUTNOROUTES);
    /// The packet met congestion in a tunnel, and cannot be marked.
    pub const IP_TUNNEL_ECN: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_IP_TUNNEL_ECN);
    /// The packet's route leads back into the device that is sending it.
    pub const RECURSION_LIMIT: Self =
        Self(bindings::skb_drop_reason_SKB_DROP_REASON_RECURSION_LIMIT);
    /// Nothing listens for the packet's port or key.
    pub const NO_SOCKET: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_NO_SOCKET);
    /// The UDP checksum is wrong, or is missing where it is required.
    pub const UDP_CSUM: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_UDP_CSUM);
    /// Another checksum is wrong.
    pub const SKB_CSUM: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_SKB_CSUM);
    /// The packet has no tunnel metadata that says where to send it.
    pub const TUNNEL_TXINFO: Self = Self(bindings::skb_drop_reason_SKB_DROP_REASON_TUNNEL_TXINFO);

    /// The packet went out of scope. Not public: a driver that can name it can name a better one.
    pub(super) const NOT_SPECIFIED: Self =
        Self(bindings::skb_drop_reason_SKB_DROP_REASON_NOT_SPECIFIED);

    #[inline]
    pub(crate) const fn as_raw(self) -> bindings::skb_drop_reason {
        self.0
    }
}
