// SPDX-License-Identifier: GPL-2.0

//! Offload features.
//!
//! C header: [`include/linux/netdev_features.h`](srctree/include/linux/netdev_features.h)

use crate::bindings;
use core::ops::{
    BitAnd,
    BitOr,
    Sub, //
};

/// A set of offload features, `netdev_features_t`.
///
/// A feature is a promise to the core about every packet, and the core checks few of them. So a
/// device gets only those that its framework can keep, whatever its driver asks for. The stack does
/// the work of the others in software.
///
/// | Features | NIC | Software device |
/// |---|---|---|
/// | `SG`, `HW_CSUM`, `HIGHDMA`, `TSO`, `TSO6`, `RXCSUM` | yes | yes |
/// | `VLAN_TX`, `VLAN_RX`, `VLAN_FILTER`, `RXFCS`, `RXALL`, `RXHASH` | yes | no |
/// | `FRAGLIST`, the rest of `GSO_SOFTWARE` | no | yes |
/// | the rest of `ALL_GSO`, and what has no name here | no | no |
///
/// # Examples
///
/// ```
/// use kernel::net::dev::Features;
///
/// let offered = Features::SG | Features::HW_CSUM | Features::TSO;
/// assert!(offered.contains(Features::SG | Features::TSO));
/// assert!(!offered.contains(Features::SG | Features::RXCSUM));
/// assert_eq!(offered - Features::ALL_GSO, Features::SG | Features::HW_CSUM);
/// ```
#[doc(alias = "netdev_features_t")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(bindings::netdev_features_t);

impl Features {
    /// No feature.
    pub const NONE: Self = Self(0);
    /// Transmits packets that have page fragments.
    #[doc(alias = "NETIF_F_SG")]
    pub const SG: Self = Self::bit(bindings::NETIF_F_SG_BIT);
    /// Transmits packets that are chains of other packets.
    #[doc(alias = "NETIF_F_FRAGLIST")]
    pub const FRAGLIST: Self = Self::bit(bindings::NETIF_F_FRAGLIST_BIT);
    /// Computes any Internet checksum on transmit.
    #[doc(alias = "NETIF_F_HW_CSUM")]
    pub const HW_CSUM: Self = Self::bit(bindings::NETIF_F_HW_CSUM_BIT);
    /// Can transmit from high memory.
    #[doc(alias = "NETIF_F_HIGHDMA")]
    pub const HIGHDMA: Self = Self::bit(bindings::NETIF_F_HIGHDMA_BIT);
    /// Segments TCP over IPv4.
    #[doc(alias = "NETIF_F_TSO")]
    pub const TSO: Self = Self::bit(bindings::NETIF_F_TSO_BIT);
    /// Segments TCP over IPv6.
    #[doc(alias = "NETIF_F_TSO6")]
    pub const TSO6: Self = Self::bit(bindings::NETIF_F_TSO6_BIT);
    /// Gives a hash of each received packet's flow.
    #[doc(alias = "NETIF_F_RXHASH")]
    pub const RXHASH: Self = Self::bit(bindings::NETIF_F_RXHASH_BIT);
    /// Checks checksums on receive.
    #[doc(alias = "NETIF_F_RXCSUM")]
    pub const RXCSUM: Self = Self::bit(bindings::NETIF_F_RXCSUM_BIT);
    /// Inserts 802.1Q tags on transmit.
    #[doc(alias = "NETIF_F_HW_VLAN_CTAG_TX")]
    pub const VLAN_TX: Self = Self::bit(bindings::NETIF_F_HW_VLAN_CTAG_TX_BIT);
    /// Strips 802.1Q tags on receive.
    #[doc(alias = "NETIF_F_HW_VLAN_CTAG_RX")]
    pub const VLAN_RX: Self = Self::bit(bindings::NETIF_F_HW_VLAN_CTAG_RX_BIT);
    /// Filters by 802.1Q VLAN ID.
    #[doc(alias = "NETIF_F_HW_VLAN_CTAG_FILTER")]
    pub const VLAN_FILTER: Self = Self::bit(bindings::NETIF_F_HW_VLAN_CTAG_FILTER_BIT);
    /// Leaves the frame check sequence on received frames.
    #[doc(alias = "NETIF_F_RXFCS")]
    pub const RXFCS: Self = Self::bit(bindings::NETIF_F_RXFCS_BIT);
    /// Receives damaged frames too.
    #[doc(alias = "NETIF_F_RXALL")]
    pub const RXALL: Self = Self::bit(bindings::NETIF_F_RXALL_BIT);
    /// The kinds of segmentation that the stack can do later, on behalf of a software device.
    ///
    /// Unlike the C constant, it lacks the two kinds whose segments are a chain of skbs. To segment
    /// `NETIF_F_GSO_FRAGLIST` the core copies all headers in front of each, and checks no headroom.
    /// For `NETIF_F_GSO_SCTP` it crashes if an edited header has made it pull from the chain.
    #[doc(alias = "NETIF_F_GSO_SOFTWARE")]
    pub const GSO_SOFTWARE: Self = Self(
        Self::TSO.0
            | Self::TSO6.0
            | Self::bit(bindings::NETIF_F_TSO_ECN_BIT).0
            | Self::bit(bindings::NETIF_F_TSO_MANGLEID_BIT).0
            | Self::bit(bindings::NETIF_F_GSO_ACCECN_BIT).0
            | Self::bit(bindings::NETIF_F_GSO_UDP_L4_BIT).0,
    );
    /// Every kind of segmentation, to take out of a set.
    #[doc(alias = "NETIF_F_GSO_MASK")]
    pub const ALL_GSO: Self =
        Self((2 << bindings::NETIF_F_GSO_LAST) - (1 << bindings::NETIF_F_GSO_SHIFT));

    const fn bit(bit: u32) -> Self {
        Self(1 << bit)
    }

    #[inline]
    pub(crate) const fn from_raw(raw: bindings::netdev_features_t) -> Self {
        Self(raw)
    }

    #[inline]
    pub(crate) const fn as_raw(self) -> bindings::netdev_features_t {
        self.0
    }

    /// Returns all that is in any of `sets`. Unlike `|`, it can make a constant.
    pub const fn union(mut sets: &[Self]) -> Self {
        let mut all = 0;
        while let [set, rest @ ..] = sets {
            all |= set.0;
            sets = rest;
        }
        Self(all)
    }

    /// Tells whether all of `other` is in the set.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Features {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Features {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Features {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
