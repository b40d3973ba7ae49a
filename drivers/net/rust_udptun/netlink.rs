// SPDX-License-Identifier: GPL-2.0

//! The tunnel's netlink attributes.

use core::net::{
    Ipv4Addr,
    Ipv6Addr, //
};
use kernel::{
    net::{
        addr::IpPrefix,
        netlink::attr::{
            Be16,
            Be32, //
        }, //
    },
    uapi, //
};

pub(crate) mod fill;
pub(crate) mod parse;

kernel::netlink_attrs! {
    /// The attributes of `include/uapi/linux/if_udptun.h`.
    pub(crate) struct Attrs {
        LOCAL: Ipv4Addr = uapi::IFLA_UDPTUN_LOCAL,
        LOCAL6: Ipv6Addr = uapi::IFLA_UDPTUN_LOCAL6,
        REMOTE: Ipv4Addr = uapi::IFLA_UDPTUN_REMOTE,
        REMOTE6: Ipv6Addr = uapi::IFLA_UDPTUN_REMOTE6,
        PORT: Be16 = uapi::IFLA_UDPTUN_PORT,
        DSTPORT: Be16 = uapi::IFLA_UDPTUN_DSTPORT,
        LINK: u32 = uapi::IFLA_UDPTUN_LINK,
        TTL: u8 = uapi::IFLA_UDPTUN_TTL,
        TTL_INHERIT: bool = uapi::IFLA_UDPTUN_TTL_INHERIT,
        TOS: u8 = uapi::IFLA_UDPTUN_TOS,
        TOS_INHERIT: bool = uapi::IFLA_UDPTUN_TOS_INHERIT,
        DF: u8 = uapi::IFLA_UDPTUN_DF,
        FWMARK: u32 = uapi::IFLA_UDPTUN_FWMARK,
        SRCPORT_MIN: Be16 = uapi::IFLA_UDPTUN_SRCPORT_MIN,
        SRCPORT_MAX: Be16 = uapi::IFLA_UDPTUN_SRCPORT_MAX,
        UDP_CSUM: bool = uapi::IFLA_UDPTUN_UDP_CSUM,
        UDP_ZERO_CSUM6_TX: bool = uapi::IFLA_UDPTUN_UDP_ZERO_CSUM6_TX,
        UDP_ZERO_CSUM6_RX: bool = uapi::IFLA_UDPTUN_UDP_ZERO_CSUM6_RX,
        KEEPALIVE: u32 = uapi::IFLA_UDPTUN_KEEPALIVE,
        ROAMING: bool = uapi::IFLA_UDPTUN_ROAMING,
        FROM: Option<IpPrefix> = uapi::IFLA_UDPTUN_FROM,
        ECN: bool = uapi::IFLA_UDPTUN_ECN,
        KEY: Be32 = uapi::IFLA_UDPTUN_KEY,
        KEYED: bool = uapi::IFLA_UDPTUN_KEYED,
        MODE: u8 = uapi::IFLA_UDPTUN_MODE,
        TIMEOUT: u32 = uapi::IFLA_UDPTUN_TIMEOUT,
        COLLECT_METADATA: bool = uapi::IFLA_UDPTUN_COLLECT_METADATA,
        LABEL: Be32 = uapi::IFLA_UDPTUN_LABEL,
        LABEL_POLICY: u8 = uapi::IFLA_UDPTUN_LABEL_POLICY,
        PEER: Ipv4Addr = uapi::IFLA_UDPTUN_PEER,
        PEER6: Ipv6Addr = uapi::IFLA_UDPTUN_PEER6,
        PEER_PORT: Be16 = uapi::IFLA_UDPTUN_PEER_PORT,
        LAST_HEARD: u64 = uapi::IFLA_UDPTUN_LAST_HEARD,
        MOVES: u64 = uapi::IFLA_UDPTUN_MOVES,
    }
}
