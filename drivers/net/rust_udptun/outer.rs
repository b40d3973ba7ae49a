// SPDX-License-Identifier: GPL-2.0

//! Where a datagram goes, and what its outer headers say.

use crate::{
    config::{
        is_unicast,
        Config,
        FlowLabel, //
    },
    packet::{
        Inner,
        ECN_MASK, //
    },
    route, //
};
use core::net::SocketAddr;
use kernel::{
    net::{
        context::Bh,
        route::{
            Route,
            Source, //
        },
        skb::{
            SkBuff,
            Tx, //
        },
        udp_tunnel::{
            Headers,
            Tunnel, //
        }, //
    },
    prelude::*,
    sync::published::Published, //
};

/// How to send one datagram.
pub(crate) struct Outer<'a> {
    pub(crate) route: Route<'a>,
    pub(crate) headers: Headers,
    pub(crate) key: Option<u32>,
}

impl<'a> Outer<'a> {
    /// Sends `inner`, or what is not IP, to the peer. Gives [`ENOTCONN`] if there is none yet.
    #[inline(always)]
    pub(crate) fn to_peer(
        published: &Published<Config>,
        config: &Config,
        tunnel: &'a Tunnel,
        inner: Option<&Inner>,
        bh: &'a Bh,
    ) -> Result<Self> {
        let peer = config.peer.ok_or(ENOTCONN)?;
        let dscp = dscp(config, inner);
        let route = route::to_peer(published, config, tunnel, peer, dscp, bh)?;
        Ok(Self {
            headers: headers(config, peer, dscp, inner, &route),
            route,
            key: config.key,
        })
    }

    /// Sends it where the metadata of `skb` says. The settings fill in what that leaves open. Gives
    /// [`ERANGE`] if there is none, or it has no key of 32 bits or no unicast address.
    #[inline(never)]
    pub(crate) fn by_metadata(
        config: &Config,
        tunnel: &'a Tunnel,
        skb: &SkBuff<Tx<'_>>,
        inner: Option<&Inner>,
        bh: &'a Bh,
    ) -> Result<Self> {
        let info = skb.tunnel_info().ok_or(ERANGE)?;
        let key = u32::try_from(info.id).ok();
        let key = key.filter(|_| is_unicast(info.destination)).ok_or(ERANGE)?;
        let port = match info.port {
            0 => config.dstport(),
            port => port,
        };
        let peer = SocketAddr::new(info.destination, port);

        let mut flow = config.flow(peer);
        flow.source = info.source.map_or(flow.source, Source::Fixed);
        flow.dsfield = match info.dsfield & !ECN_MASK {
            0 => dscp(config, inner),
            dscp => dscp,
        };
        // Container networks steer their datagrams by the mark of the packet.
        if flow.mark == 0 {
            flow.mark = tunnel.mark(skb);
        }
        let route = tunnel.route(&flow, bh)?;

        let mut headers = headers(config, peer, flow.dsfield, inner, &route);
        headers.mark = flow.mark;
        if info.hop_limit != 0 {
            headers.hop_limit = info.hop_limit;
        }
        if info.flow_label != 0 {
            headers.flow_label = Some(info.flow_label);
        }
        headers.dont_fragment |= info.dont_fragment;
        headers.checksum |= info.checksum;
        Ok(Self {
            route,
            headers,
            key: Some(key),
        })
    }
}

#[inline]
fn dscp(config: &Config, inner: Option<&Inner>) -> u8 {
    config.tos.given(inner.map_or(0, |inner| inner.dsfield)) & !ECN_MASK
}

#[inline(always)]
fn headers(
    config: &Config,
    peer: SocketAddr,
    dscp: u8,
    inner: Option<&Inner>,
    route: &Route<'_>,
) -> Headers {
    let ttl = match config.ttl.given(inner.map_or(0, |inner| inner.ttl)) {
        0 => route.hop_limit(),
        ttl => ttl,
    };
    // RFC 6040: normal mode copies the ECN field, even if it says CE. Compatibility mode clears it.
    let ecn = (inner.filter(|_| config.ecn)).map_or(0, |inner| inner.dsfield & ECN_MASK);

    let mut headers = Headers::new(peer, config.port, ttl);
    headers.dsfield = dscp | ecn;
    headers.flow_label = match config.flowlabel {
        FlowLabel::Auto => None,
        FlowLabel::Fixed(label) => Some(label),
        FlowLabel::Inherit => Some(inner.map_or(0, |inner| inner.flow_label)),
    };
    headers.dont_fragment = (config.df).given(inner.is_some_and(|inner| inner.dont_fragment));
    headers.mark = config.fwmark;
    headers.checksum = match peer {
        SocketAddr::V4(_) => config.udpcsum,
        SocketAddr::V6(_) => !config.udp6zerocsumtx,
    };
    headers
}
