// SPDX-License-Identifier: GPL-2.0

//! Reporting the settings, and what is known of the peer.

use super::Attrs;
use crate::config::{
    Config,
    Field,
    FlowLabel, //
};
use core::net::{
    IpAddr,
    Ipv4Addr,
    Ipv6Addr,
    SocketAddr, //
};
use kernel::{
    net::{
        netlink::attr::{
            Attr,
            Be16,
            Be32,
            Writer, //
        },
        udp_tunnel::LinkLayer, //
    },
    prelude::*,
    uapi, //
};

fn put_address(
    out: &mut Writer<'_, Attrs>,
    v4: Attr<Attrs, Ipv4Addr>,
    v6: Attr<Attrs, Ipv6Addr>,
    address: Option<IpAddr>,
) -> Result {
    match address {
        Some(IpAddr::V4(address)) => out.put(v4, address),
        Some(IpAddr::V6(address)) => out.put(v6, address),
        None => Ok(()),
    }
}

/// Reports the settings, as a request that would make the same tunnel.
pub(crate) fn config(out: &mut Writer<'_, Attrs>, config: &Config) -> Result {
    put_address(out, Attrs::LOCAL, Attrs::LOCAL6, config.local)?;
    put_address(out, Attrs::REMOTE, Attrs::REMOTE6, config.remote)?;
    out.put(Attrs::PORT, Be16(config.port))?;
    out.put(Attrs::DSTPORT, Be16(config.dstport()))?;
    if let Some((min, max)) = config.srcport {
        out.put(Attrs::SRCPORT_MIN, Be16(min))?;
        out.put(Attrs::SRCPORT_MAX, Be16(max))?;
    }

    if let Some(roaming) = config.roaming {
        out.put(Attrs::FROM, roaming.from)?;
    }

    if let Some(key) = config.key {
        out.put(Attrs::KEY, Be32(key))?;
    }
    let mode = match config.mode {
        LinkLayer::Ethernet => uapi::ifla_udptun_mode_UDPTUN_MODE_ETHERNET,
        _ => uapi::ifla_udptun_mode_UDPTUN_MODE_IP,
    };
    out.put(Attrs::MODE, mode.try_into()?)?;

    let policy = match config.flowlabel {
        FlowLabel::Auto => uapi::ifla_udptun_label_policy_UDPTUN_LABEL_AUTO,
        FlowLabel::Inherit => uapi::ifla_udptun_label_policy_UDPTUN_LABEL_INHERIT,
        FlowLabel::Fixed(label) => {
            out.put(Attrs::LABEL, Be32(label))?;
            uapi::ifla_udptun_label_policy_UDPTUN_LABEL_FIXED
        }
    };
    out.put(Attrs::LABEL_POLICY, policy.try_into()?)?;

    let df = match config.df {
        Field::Fixed(false) => uapi::ifla_udptun_df_UDPTUN_DF_UNSET,
        Field::Fixed(true) => uapi::ifla_udptun_df_UDPTUN_DF_SET,
        Field::Inherit => uapi::ifla_udptun_df_UDPTUN_DF_INHERIT,
    };
    out.put(Attrs::DF, df.try_into()?)?;
    out.put(Attrs::TTL, config.ttl.given(0))?;
    out.put(Attrs::TOS, config.tos.given(0))?;
    out.put(Attrs::LINK, config.dev)?;
    out.put(Attrs::FWMARK, config.fwmark)?;
    out.put(Attrs::KEEPALIVE, config.keepalive.into())?;
    out.put(Attrs::TIMEOUT, config.timeout.into())?;

    for (attr, on) in [
        (Attrs::TTL_INHERIT, config.ttl == Field::Inherit),
        (Attrs::TOS_INHERIT, config.tos == Field::Inherit),
        (Attrs::UDP_CSUM, config.udpcsum),
        (Attrs::UDP_ZERO_CSUM6_TX, config.udp6zerocsumtx),
        (Attrs::UDP_ZERO_CSUM6_RX, config.udp6zerocsumrx),
        (Attrs::ROAMING, config.roaming.is_some()),
        (Attrs::ECN, config.ecn),
        (Attrs::KEYED, config.key.is_some()),
        (Attrs::COLLECT_METADATA, config.external),
    ] {
        out.put(attr, on)?;
    }
    Ok(())
}

/// Reports the read-only attributes. `silence` is in milliseconds.
pub(crate) fn peer(
    out: &mut Writer<'_, Attrs>,
    peer: Option<SocketAddr>,
    silence: Option<u64>,
    moves: u64,
) -> Result {
    if let Some(peer) = peer {
        put_address(out, Attrs::PEER, Attrs::PEER6, Some(peer.ip()))?;
        out.put(Attrs::PEER_PORT, Be16(peer.port()))?;
    }
    if let Some(silence) = silence {
        out.put(Attrs::LAST_HEARD, silence)?;
    }
    out.put(Attrs::MOVES, moves)
}
