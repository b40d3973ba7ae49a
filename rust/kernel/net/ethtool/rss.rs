// SPDX-License-Identifier: GPL-2.0

//! What goes into the hash that chooses a receive queue: `ethtool -n DEV rx-flow-hash`.

use crate::bindings;

/// A kind of packet for which the fields of the hash are chosen.
#[doc(alias = "flow_type")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlowType {
    /// TCP over IPv4.
    Tcp4,
    /// TCP over IPv6.
    Tcp6,
    /// UDP over IPv4.
    Udp4,
    /// UDP over IPv6.
    Udp6,
    /// Any other protocol over either.
    OtherIp,
}

impl FlowType {
    pub(crate) fn from_raw(raw: u32) -> Option<Self> {
        match raw {
            bindings::TCP_V4_FLOW => Some(Self::Tcp4),
            bindings::TCP_V6_FLOW => Some(Self::Tcp6),
            bindings::UDP_V4_FLOW => Some(Self::Udp4),
            bindings::UDP_V6_FLOW => Some(Self::Udp6),
            bindings::SCTP_V4_FLOW
            | bindings::SCTP_V6_FLOW
            | bindings::AH_ESP_V4_FLOW
            | bindings::AH_ESP_V6_FLOW
            | bindings::AH_V4_FLOW
            | bindings::AH_V6_FLOW
            | bindings::ESP_V4_FLOW
            | bindings::ESP_V6_FLOW
            | bindings::IPV4_FLOW
            | bindings::IPV6_FLOW => Some(Self::OtherIp),
            _ => None,
        }
    }
}

/// The fields of a packet that are hashed.
#[doc(alias = "ethtool_rxfh_fields")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HashFields {
    /// The two IP addresses: `sd`.
    Addresses,
    /// Those and the two ports: `sdfn`.
    AddressesAndPorts,
}

const ADDRESSES: u32 = bindings::RXH_IP_SRC | bindings::RXH_IP_DST;
const ADDRESSES_AND_PORTS: u32 = ADDRESSES | bindings::RXH_L4_B_0_1 | bindings::RXH_L4_B_2_3;

impl HashFields {
    #[inline]
    pub(crate) fn from_raw(raw: u32) -> Option<Self> {
        match raw {
            ADDRESSES => Some(Self::Addresses),
            ADDRESSES_AND_PORTS => Some(Self::AddressesAndPorts),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn into_raw(self) -> u32 {
        match self {
            Self::Addresses => ADDRESSES,
            Self::AddressesAndPorts => ADDRESSES_AND_PORTS,
        }
    }
}
