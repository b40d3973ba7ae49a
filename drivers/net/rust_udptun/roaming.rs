// SPDX-License-Identifier: GPL-2.0

//! Following the peer, at a cost that is bounded however fast it moves.

use crate::{
    config::{
        is_unicast,
        Config, //
    },
    route, //
};
use kernel::{
    net::{
        context::Bh,
        dev::Device,
        ratelimit::net_ratelimit,
        skb::DropReason,
        udp_tunnel::{
            Datagram,
            Tunnel,
            UdpTransport, //
        }, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        published::Published, //
    },
    time::Msecs, //
};

/// In the long run the peer is followed at most once in this time. It is also how long after a
/// move that is announced, and the MTU follows.
const INTERVAL: Msecs = 100;
/// How many moves are followed at once after a quiet time.
const BURST: u64 = 20;

/// How the peer has moved.
pub(crate) struct Moves {
    count: Atomic<u64>,
    /// The time by which the moves so far would have been made, at one in each `INTERVAL`.
    paid_at: Atomic<u64>,
    /// There has been one since the last was announced.
    is_news: Atomic<bool>,
    /// The peer's address family has changed what the default MTU is.
    has_new_path: Atomic<bool>,
}

impl Moves {
    pub(crate) fn new() -> Self {
        Self {
            count: Atomic::new(0),
            paid_at: Atomic::new(0),
            is_news: Atomic::new(false),
            has_new_path: Atomic::new(false),
        }
    }

    /// Returns how often the peer has gone from one address or port to another.
    pub(crate) fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// Tells whether the peer has been found, or has moved, since the last call.
    pub(crate) fn take_news(&self) -> bool {
        self.is_news.xchg(false, Relaxed)
    }

    /// Tells whether a move since the last call has changed the default MTU.
    pub(crate) fn take_new_path(&self) -> bool {
        self.has_new_path.xchg(false, Relaxed)
    }

    fn can_afford_one(&self) -> bool {
        let (now, paid_at) = (UdpTransport::now(), self.paid_at.load(Relaxed));
        let next = paid_at.max(now).saturating_add(INTERVAL.into());
        next - now <= BURST * u64::from(INTERVAL)
            && self.paid_at.cmpxchg(paid_at, next, Relaxed).is_ok()
    }

    /// Makes the source of a valid datagram the peer, unless it is already. A datagram that cannot
    /// be followed now is still good, and a later one will move the peer.
    #[inline(always)]
    pub(crate) fn follow(
        &self,
        published: &Published<Config>,
        config: &Config,
        tunnel: &Tunnel,
        datagram: &Datagram<'_>,
        bh: &Bh,
    ) -> Result<(), DropReason> {
        let reached_at = config.reached_at.map(|reached_at| reached_at.address);
        if config.peer == Some(datagram.source()) && reached_at == Some(datagram.destination()) {
            return Ok(());
        }
        self.roam(published, config, tunnel, datagram, bh)
    }

    #[cold]
    fn roam(
        &self,
        published: &Published<Config>,
        old: &Config,
        tunnel: &Tunnel,
        datagram: &Datagram<'_>,
        bh: &Bh,
    ) -> Result<(), DropReason> {
        let (source, destination) = (datagram.source(), datagram.destination());
        if source.port() == 0 || !is_unicast(source.ip()) {
            return Err(DropReason::IP_INVALID_SOURCE);
        }
        // While the socket is being changed, one of the old family can still deliver.
        let other_family = (old.family()).is_some_and(|ours| ours.is_ipv6() != source.is_ipv6());
        if !is_unicast(destination) || datagram.is_broadcast() || other_family {
            return Err(DropReason::IP_INVALID_DEST);
        }
        // Its source address may have been damaged on the way (RFC 6936, section 3.1).
        if (source.is_ipv6() && !datagram.has_checksum()) || !self.can_afford_one() {
            return Ok(());
        }

        let new = route::with_peer(old, tunnel, source, destination, datagram.ifindex(), bh);
        if !route::replace(published, old, new, tunnel) || old.peer == new.peer {
            return Ok(());
        }
        if let Some(was) = old.peer {
            self.count.add(1, Relaxed);
            if net_ratelimit() {
                let dev: &Device = tunnel;
                pr_info!("{dev}: the peer has moved from {was:?} to {source:?}\n");
            }
        }
        if new.path() != old.path() {
            self.has_new_path.store(true, Relaxed);
        }
        self.is_news.store(true, Relaxed);
        tunnel.transport().schedule_work(INTERVAL);
        Ok(())
    }
}
