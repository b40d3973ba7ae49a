// SPDX-License-Identifier: GPL-2.0

//! The route to the peer, and the address to answer it from.

use crate::config::{
    Config,
    ReachedAt,
    WayBack, //
};
use core::net::{
    IpAddr,
    SocketAddr, //
};
use kernel::{
    net::{
        context::Bh,
        route::Route,
        udp_tunnel::Tunnel, //
    },
    prelude::*,
    sync::published::{
        Draft,
        Published, //
    }, //
};

/// Returns the route to `peer`, which is that of `config`.
#[inline(always)]
pub(crate) fn to_peer<'a>(
    published: &Published<Config>,
    config: &Config,
    tunnel: &'a Tunnel,
    peer: SocketAddr,
    dscp: u8,
    bh: &'a Bh,
) -> Result<Route<'a>> {
    let usual = || match tunnel.cached_route(&peer, bh) {
        Some(route) => Ok(route),
        None => refresh(published, config, tunnel, peer, bh),
    };
    // Rules can route by DSCP, so the cache serves one value only.
    if dscp == config.tos.given(0) {
        return usual();
    }
    if config.reached_at.is_some() {
        // This notices a source address that has stopped working.
        let _ = usual();
    }
    let mut flow = published.read(bh).flow(peer);
    flow.dsfield = dscp;
    tunnel.route(&flow, bh)
}

/// Looks the usual route up and caches it. The kernel empties the cache when routes or links
/// change, so this is where to see whether the address that the peer chose still works.
#[cold]
fn refresh<'a>(
    published: &Published<Config>,
    config: &Config,
    tunnel: &'a Tunnel,
    peer: SocketAddr,
    bh: &'a Bh,
) -> Result<Route<'a>> {
    let route = tunnel.route(&config.flow(peer), bh);
    let changed = |at: ReachedAt| way_back(tunnel, &route, at.ifindex, bh) != at.way_back;
    if config.reached_at.is_some_and(changed) {
        // Let the route choose. If the address does work, the peer's next datagram brings it back.
        let new = Config {
            reached_at: None,
            ..*config
        };
        replace(published, config, new, tunnel);
        return tunnel.route(&new.flow(peer), bh);
    }

    let route = route?;
    tunnel.cache_route(&route, bh);
    // Whoever replaced `config` may have flushed the cache before we filled it.
    if !published.is_current(config) {
        tunnel.transport().flush_routes();
    }
    Ok(route)
}

fn way_back(tunnel: &Tunnel, route: &Result<Route<'_>>, came_by: u32, bh: &Bh) -> Option<WayBack> {
    let route = route.as_ref().ok()?;
    let is_up = |ifindex| tunnel.transport().link_is_up(ifindex, bh);
    Some(WayBack {
        source: route.source(),
        ifindex: route.ifindex(),
        links_up: is_up(came_by) && is_up(route.ifindex()),
    })
}

/// Returns `old` with its peer at `peer`, which has just reached `address` by the device `ifindex`.
pub(crate) fn with_peer(
    old: &Config,
    tunnel: &Tunnel,
    peer: SocketAddr,
    address: IpAddr,
    ifindex: u32,
    bh: &Bh,
) -> Config {
    let mut reached_at = ReachedAt {
        address,
        ifindex,
        way_back: None,
    };
    let mut new = Config {
        peer: Some(peer),
        roamed: true,
        reached_at: Some(reached_at),
        ..*old
    };
    reached_at.way_back = way_back(tunnel, &tunnel.route(&new.flow(peer), bh), ifindex, bh);
    new.reached_at = Some(reached_at);
    new
}

/// Replaces `old` from the data path, and tells whether it did. If there is no memory, or another
/// CPU or `ip link set` was first, the next packet tries again.
pub(crate) fn replace(
    published: &Published<Config>,
    old: &Config,
    new: Config,
    tunnel: &Tunnel,
) -> bool {
    let replaced = Draft::new(new, GFP_NOWAIT).is_ok_and(|new| published.publish_over(old, new));
    if replaced {
        tunnel.transport().flush_routes();
    }
    replaced
}
