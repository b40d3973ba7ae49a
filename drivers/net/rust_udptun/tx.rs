// SPDX-License-Identifier: GPL-2.0

//! Sending, and telling the inner sender what went wrong.

use crate::{
    config::{
        Config,
        Field, //
    },
    gre::{
        self,
        Protocol, //
    },
    outer::Outer,
    packet::{
        Inner,
        PREFIX_LEN, //
    }, //
};
use kernel::{
    net::{
        context::Bh,
        dev::Loss,
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        },
        udp_tunnel::{
            IcmpError,
            IcmpReport,
            LinkLayer,
            Tunnel, //
        }, //
    },
    prelude::*,
    sync::published::Published, //
};

/// Why a packet is not sent.
#[derive(Clone, Copy)]
enum Refusal {
    Invalid(DropReason),
    NoRoute,
    Loop,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            ELOOP => Self::Loop,
            ERANGE => Self::Invalid(DropReason::TUNNEL_TXINFO),
            _ => Self::NoRoute,
        }
    }
}

impl Refusal {
    fn loss(self) -> Loss {
        match self {
            Self::Invalid(_) => Loss::TxInvalid,
            Self::NoRoute => Loss::TxNoRoute,
            Self::Loop => Loss::TxLoop,
        }
    }
}

/// What a packet of the device holds.
#[derive(Clone, Copy)]
struct Packet {
    protocol: Protocol,
    /// The length of what comes before `inner`.
    link_len: u32,
    /// A frame need not hold IP.
    inner: Option<Inner>,
}

impl Packet {
    #[inline(always)]
    fn parse(
        config: &Config,
        tunnel: &Tunnel,
        skb: &mut SkBuff<Tx<'_>>,
    ) -> Result<Self, DropReason> {
        let is_frame = config.mode == LinkLayer::Ethernet;
        let offset = match is_frame {
            true => tunnel.ip_offset(skb)?,
            false => Some(0),
        };
        let inner = match offset.map(|offset| ip_header(skb, offset)) {
            Some(Err(reason)) if !is_frame => return Err(reason),
            inner => inner.and_then(Result::ok),
        };
        Ok(Self {
            protocol: (inner.filter(|_| !is_frame)).map_or(Protocol::ETHERNET, |ip| ip.protocol()),
            link_len: offset
                .and_then(|offset| offset.try_into().ok())
                .unwrap_or(0),
            inner,
        })
    }

    /// Tells whether the IP packet, or each of its segments, is at most `mtu` bytes long.
    #[inline]
    fn fits(&self, skb: &SkBuff<Tx<'_>>, mtu: u32) -> bool {
        skb.len() <= mtu.saturating_add(self.link_len) as usize || skb.fits(mtu)
    }
}

#[inline(always)]
fn ip_header(skb: &mut SkBuff<Tx<'_>>, at: usize) -> Result<Inner, DropReason> {
    let prefix = skb.header(at.saturating_add(PREFIX_LEN))?.last_chunk();
    Inner::parse(prefix.ok_or(DropReason::PKT_TOO_SMALL)?)
}

#[inline]
pub(crate) fn transmit(
    published: &Published<Config>,
    tunnel: &Tunnel,
    mut skb: SkBuff<Tx<'_>>,
    bh: &Bh,
) {
    let config = published.read(bh);
    if config.external {
        return transmit_by_metadata(config, tunnel, skb, bh);
    }
    let packet = match Packet::parse(config, tunnel, &mut skb) {
        Ok(packet) => packet,
        Err(reason) => return refuse(tunnel, skb, Refusal::Invalid(reason), bh),
    };
    match Outer::to_peer(published, config, tunnel, packet.inner.as_ref(), bh) {
        Ok(outer) => send(config, tunnel, skb, packet, outer, bh),
        Err(error) => refuse(tunnel, skb, error.into(), bh),
    }
}

/// Apart from [`transmit`], which would otherwise copy each [`Outer`] where the two ways join.
#[inline(never)]
fn transmit_by_metadata(config: &Config, tunnel: &Tunnel, mut skb: SkBuff<Tx<'_>>, bh: &Bh) {
    let packet = match Packet::parse(config, tunnel, &mut skb) {
        Ok(packet) => packet,
        Err(reason) => return refuse(tunnel, skb, Refusal::Invalid(reason), bh),
    };
    match Outer::by_metadata(config, tunnel, &skb, packet.inner.as_ref(), bh) {
        Ok(outer) => send(config, tunnel, skb, packet, outer, bh),
        Err(error) => refuse(tunnel, skb, error.into(), bh),
    }
}

#[inline(always)]
fn send(
    config: &Config,
    tunnel: &Tunnel,
    mut skb: SkBuff<Tx<'_>>,
    packet: Packet,
    mut outer: Outer<'_>,
    bh: &Bh,
) {
    if let Some((min, max)) = config.srcport {
        outer.headers.source_port = tunnel.flow_port(&mut skb, min..=max);
    }

    let gre = outer.key.map(|key| gre::header(packet.protocol, key));
    let gre = gre.as_ref().map_or(&[][..], |header| header);
    let overhead = u32::from(config.header_len()).saturating_add(packet.link_len);
    let room = outer.route.max_payload().saturating_sub(overhead);
    if !packet.fits(&skb, room) {
        let mtu = (packet.inner).and_then(|inner| mtu_to_report(config, &inner, room));
        if let Some(mtu) = mtu.filter(|&mtu| !packet.fits(&skb, mtu)) {
            match tunnel.refuse_too_big(skb, mtu, &outer.route, bh) {
                Some(unrefused) => skb = unrefused,
                None => return,
            }
        }
        // The sender cannot or need not make it shorter, so the datagram is fragmented.
        outer.headers.dont_fragment = false;
    }
    tunnel.send_with_header(skb, gre, outer.route, &outer.headers, bh);
}

#[cold]
fn refuse(tunnel: &Tunnel, mut skb: SkBuff<Tx<'_>>, refusal: Refusal, bh: &Bh) {
    tunnel.count_loss(refusal.loss(), bh);
    let reason = match refusal {
        Refusal::Invalid(reason) => reason,
        Refusal::Loop => DropReason::RECURSION_LIMIT,
        Refusal::NoRoute => {
            tunnel.icmp_send(&mut skb, IcmpError::Unreachable, bh);
            DropReason::IP_OUTNOROUTES
        }
    };
    skb.discard(reason);
}

/// Returns the MTU to tell the sender of `inner` when the path has `room`, unless it is not told.
fn mtu_to_report(config: &Config, inner: &Inner, room: u32) -> Option<u32> {
    (inner.dont_fragment && config.df != Field::Fixed(false)).then(|| room.max(inner.min_mtu()))
}

/// Sends a keepalive, if there is a peer.
pub(crate) fn keep_alive(published: &Published<Config>, tunnel: &Tunnel, bh: &Bh) {
    let config = published.read(bh);
    if config.peer.is_none() {
        return;
    }
    match Outer::to_peer(published, config, tunnel, None, bh) {
        Ok(outer) => {
            let gre = outer.key.map(|key| gre::header(Protocol::KEEPALIVE, key));
            let gre = gre.as_ref().map_or(&[][..], |header| header);
            tunnel.send_empty(gre, outer.route, &outer.headers, bh);
        }
        Err(error) => tunnel.count_loss(Refusal::from(error).loss(), bh),
    }
}

/// Tells whether we would have sent the datagram that `report` describes as `outer`.
fn is_ours(config: &Config, outer: &Outer<'_>, report: &IcmpReport) -> bool {
    let (from, to, peer) = (report.source, report.destination, outer.headers.destination);
    let (min, max) = config.srcport.unwrap_or((config.port, config.port));
    (peer.ip(), peer.port()) == (to.ip(), to.port())
        && (min..=max).contains(&from.port())
        && outer.route.source() == from.ip()
}

/// Passes an ICMP error about a datagram on to the sender of the IP packet that it carried.
pub(crate) fn relay(
    published: &Published<Config>,
    tunnel: &Tunnel,
    skb: &mut SkBuff<Tx<'_>>,
    report: &IcmpReport,
    bh: &Bh,
) {
    let config = published.read(bh);
    let Ok(Some(inner)) = Packet::parse(config, tunnel, skb).map(|packet| packet.inner) else {
        return;
    };
    let outer = match config.external {
        false => Outer::to_peer(published, config, tunnel, Some(&inner), bh),
        true => Outer::by_metadata(config, tunnel, skb, Some(&inner), bh),
    };
    if !outer.is_ok_and(|outer| is_ours(config, &outer, report)) {
        return;
    }

    let error = match report.error {
        IcmpError::TooBig(room) => match mtu_to_report(config, &inner, room) {
            Some(mtu) if inner.len() > mtu as usize => IcmpError::TooBig(mtu),
            _ => return,
        },
        // Unless the TTL was the sender's, it is the tunnel that is broken (RFC 2003, section 4.4).
        IcmpError::TimeExceeded if config.ttl == Field::Inherit => report.error,
        _ => IcmpError::Unreachable,
    };
    tunnel.icmp_send(skb, error, bh);
}
