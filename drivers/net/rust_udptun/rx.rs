// SPDX-License-Identifier: GPL-2.0

//! Receiving: whom to believe, and what.

use crate::{
    config::Config,
    gre::{
        self,
        Protocol, //
    },
    liveness::Liveness,
    packet::Inner,
    roaming::Moves, //
};
use kernel::{
    net::{
        context::Bh,
        dev::Loss,
        skb::DropReason,
        udp_tunnel::{
            Datagram,
            LinkLayer,
            Tunnel, //
        }, //
    },
    sync::published::Published, //
};

const ETHERNET_HEADER_LEN: usize = 14;

#[inline]
pub(crate) fn receive(
    published: &Published<Config>,
    liveness: &Liveness,
    moves: &Moves,
    tunnel: &Tunnel,
    mut datagram: Datagram<'_>,
    bh: &Bh,
) {
    let config = published.read(bh);
    let admitted = admit(config, &mut datagram).and_then(|header| {
        if config.roaming.is_some() {
            moves.follow(published, config, tunnel, &datagram, bh)?;
        }
        Ok(header)
    });
    let header = match admitted {
        Ok(header) => header,
        Err(reason) => return refuse(tunnel, datagram, reason, bh),
    };
    if !config.external {
        liveness.hear(published, tunnel);
    }

    let len = header.map_or(0, |header| header.len);
    if datagram.payload_len() == usize::from(len) {
        tunnel.count_rx(0, bh);
        datagram.consume();
    } else if let Some(header) = header.filter(|_| config.external) {
        tunnel.deliver_with_metadata(datagram, len, header.key.into(), bh);
    } else {
        tunnel.deliver_after_header(datagram, len, bh);
    }
}

#[cold]
fn refuse(tunnel: &Tunnel, datagram: Datagram<'_>, reason: DropReason, bh: &Bh) {
    let loss = match reason {
        DropReason::PKT_TOO_SMALL | DropReason::IP_INHDR => Loss::RxLength,
        DropReason::SKB_CSUM => Loss::RxFrame,
        _ => Loss::RxDropped,
    };
    tunnel.count_loss(loss, bh);
    datagram.discard(reason);
}

/// Accepts a keepalive, a whole IP packet or a frame, from the peer or from where it may roam to.
/// Returns its GRE header, if the tunnel has a key.
#[inline(always)]
fn admit(config: &Config, datagram: &mut Datagram<'_>) -> Result<Option<gre::Header>, DropReason> {
    // Any port will do, as bareudp and fou pick theirs by flow.
    if !config.admits(datagram.source().ip()) {
        return Err(DropReason::IP_INVALID_SOURCE);
    }
    if !config.is_keyed() {
        if datagram.payload_len() != 0 {
            whole_packet(datagram, 0)?;
        }
        return Ok(None);
    }

    let header = gre::Header::parse(datagram.payload_start()?)?;
    // While the key is being changed, the port gives us both.
    if config.key.is_some_and(|key| key != header.key) {
        return Err(DropReason::NO_SOCKET);
    }
    if header.has_checksum {
        datagram.validate_payload_checksum()?;
    }
    let len = datagram.payload_len().saturating_sub(header.len.into());
    let is_as_it_says = match (header.protocol, config.mode) {
        (Protocol::KEEPALIVE, _) => len == 0,
        (Protocol::IPV4 | Protocol::IPV6, LinkLayer::Ip) => {
            whole_packet(datagram, header.len)?.protocol() == header.protocol
        }
        (Protocol::ETHERNET, LinkLayer::Ethernet) if len < ETHERNET_HEADER_LEN => {
            return Err(DropReason::PKT_TOO_SMALL)
        }
        (Protocol::ETHERNET, LinkLayer::Ethernet) => true,
        _ => false,
    };
    (is_as_it_says.then_some(Some(header))).ok_or(DropReason::UNHANDLED_PROTO)
}

/// Returns the header of the IP packet that follows the first `at` bytes, if all of it is there.
#[inline(always)]
fn whole_packet(datagram: &mut Datagram<'_>, at: u8) -> Result<Inner, DropReason> {
    let len = datagram.payload_len().saturating_sub(at.into());
    let inner = Inner::parse(datagram.payload_at(at)?)?;
    inner.check_len(len, datagram.is_merged())?;
    Ok(inner)
}
