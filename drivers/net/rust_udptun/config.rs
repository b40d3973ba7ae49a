// SPDX-License-Identifier: GPL-2.0

//! What a tunnel is set to.

use crate::{
    gre,
    packet::IPV6_MIN_MTU, //
};
use core::net::{
    IpAddr,
    Ipv4Addr,
    Ipv6Addr,
    SocketAddr, //
};
use kernel::net::{
    addr::IpPrefix,
    context::Rtnl,
    route::{
        Flow,
        Source, //
    },
    udp_tunnel::{
        Framing,
        LinkLayer,
        Selector,
        SocketConfig,
        UdpTransport, //
    }, //
};

/// A field of the outer header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field<T> {
    /// It always has this value.
    Fixed(T),
    /// It is copied from the inner header.
    Inherit,
}

impl<T> Field<T> {
    /// Returns the outer value for a packet whose own is `inner`.
    pub(crate) fn given(self, inner: T) -> T {
        match self {
            Self::Fixed(value) => value,
            Self::Inherit => inner,
        }
    }
}

/// The flow label of an outer IPv6 header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FlowLabel {
    /// It comes from the hash of the inner flow (RFC 6438).
    Auto,
    Fixed(u32),
    /// It is that of an inner IPv6 packet, or else zero.
    Inherit,
}

/// The addresses that a peer may roam to.
#[derive(Clone, Copy)]
pub(crate) struct Roaming {
    /// `None` is any address.
    pub(crate) from: Option<IpPrefix>,
}

/// Our address that a roaming peer sends to. A NAT lets only replies from that one through.
#[derive(Clone, Copy)]
pub(crate) struct ReachedAt {
    pub(crate) address: IpAddr,
    /// The device that the peer's datagram came by.
    pub(crate) ifindex: u32,
    /// The way back at that time, when the address was known to work.
    pub(crate) way_back: Option<WayBack>,
}

/// What can be seen from here of whether replies from an address get through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WayBack {
    pub(crate) source: IpAddr,
    /// The device that they leave by.
    pub(crate) ifindex: u32,
    /// That device is up, and so is the one that the peer's datagram came by.
    pub(crate) links_up: bool,
}

/// The settings, named as `ip link` names them, and the peer that follows from them.
#[derive(Clone, Copy)]
pub(crate) struct Config {
    /// Where we send: `remote` and `dstport`, until the peer roams.
    pub(crate) peer: Option<SocketAddr>,
    /// `peer` has come from a packet.
    pub(crate) roamed: bool,
    pub(crate) reached_at: Option<ReachedAt>,

    pub(crate) local: Option<IpAddr>,
    pub(crate) remote: Option<IpAddr>,
    /// Zero only until the kernel has chosen one.
    pub(crate) port: u16,
    /// `None` follows `port`.
    pub(crate) dstport: Option<u16>,
    pub(crate) srcport: Option<(u16, u16)>,
    pub(crate) key: Option<u32>,
    pub(crate) mode: LinkLayer,
    /// Each packet's metadata has its peer and key.
    pub(crate) external: bool,
    /// An interface index, or zero.
    pub(crate) dev: u32,
    pub(crate) fwmark: u32,
    /// Zero stands for the route's.
    pub(crate) ttl: Field<u8>,
    /// The ECN bits are clear.
    pub(crate) tos: Field<u8>,
    pub(crate) df: Field<bool>,
    pub(crate) flowlabel: FlowLabel,
    pub(crate) udpcsum: bool,
    pub(crate) udp6zerocsumtx: bool,
    pub(crate) udp6zerocsumrx: bool,
    /// In seconds, or zero.
    pub(crate) keepalive: u16,
    /// In seconds, or zero.
    pub(crate) timeout: u16,
    pub(crate) roaming: Option<Roaming>,
    /// RFC 6040's normal mode, and not its compatibility mode.
    pub(crate) ecn: bool,
}

impl Config {
    /// What a new tunnel starts from. It is not valid until it has a port.
    pub(crate) const DEFAULT: Self = Self {
        peer: None,
        roamed: false,
        reached_at: None,
        local: None,
        remote: None,
        port: 0,
        dstport: None,
        srcport: None,
        key: None,
        mode: LinkLayer::Ip,
        external: false,
        dev: 0,
        fwmark: 0,
        ttl: Field::Fixed(0),
        tos: Field::Fixed(0),
        df: Field::Inherit,
        flowlabel: FlowLabel::Auto,
        udpcsum: true,
        udp6zerocsumtx: false,
        udp6zerocsumrx: false,
        keepalive: 0,
        timeout: 0,
        roaming: None,
        ecn: true,
    };

    /// Returns the port to send to, unless the peer or the metadata has shown another.
    pub(crate) fn dstport(&self) -> u16 {
        self.dstport.unwrap_or(self.port)
    }

    /// Tells whether the datagrams have a GRE header.
    #[inline]
    pub(crate) fn is_keyed(&self) -> bool {
        self.key.is_some() || self.external
    }

    /// Returns the length of what we put between the UDP header and a packet.
    #[inline]
    pub(crate) fn header_len(&self) -> u8 {
        gre::HEADER_LEN * u8::from(self.is_keyed())
    }

    pub(crate) fn framing(&self) -> Framing {
        Framing::new(self.mode, self.header_len())
    }

    /// Returns the prefix that `from` names, if any.
    pub(crate) fn roams_within(&self) -> Option<IpPrefix> {
        self.roaming.and_then(|roaming| roaming.from)
    }

    /// Returns an address of the outer family, if the settings allow only one.
    pub(crate) fn family(&self) -> Option<IpAddr> {
        let from = self.roams_within().map(IpPrefix::addr);
        self.local.or(self.remote).or(from)
    }

    /// Tells whether the peer may be at `address`.
    #[inline]
    pub(crate) fn admits(&self, address: IpAddr) -> bool {
        let may_roam = |roaming: Roaming| roaming.from.is_none_or(|from| from.contains(address));
        self.remote == Some(address) || self.roaming.is_some_and(may_roam) || self.external
    }

    /// Returns what to listen to. With no address at all, that is both families.
    pub(crate) fn socket(&self) -> SocketConfig {
        let mut socket = SocketConfig::new(self.port);
        socket.address = self.local.or(self.remote.map(|remote| match remote {
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        }));
        socket.ifindex = self.dev;
        socket.selector = match (self.key, self.remote) {
            (Some(key), _) => Selector::Key(key),
            (None, _) if self.external => Selector::AnyKey,
            (None, Some(remote)) if self.roaming.is_none() => Selector::Source(remote),
            (None, _) => Selector::Any,
        };
        socket.mark = self.fwmark;
        socket.accept_zero_checksum6 = self.udp6zerocsumrx;
        socket
    }

    /// Returns what routes to `peer` are chosen by, for a packet with a TOS of zero.
    pub(crate) fn flow(&self, peer: SocketAddr) -> Flow {
        let mut flow = Flow::to(peer);
        flow.source = match (self.local, self.reached_at) {
            (Some(local), _) => Source::Fixed(local),
            (None, Some(reached_at)) => Source::Preferred(reached_at.address),
            (None, None) => Source::Any,
        };
        flow.source_port = self.port;
        flow.ifindex = self.dev;
        flow.mark = self.fwmark;
        flow.dsfield = self.tos.given(0);
        flow
    }

    /// Tells whether the outer headers are, or for all we know may be, those of IPv6.
    fn is_ipv6(&self) -> bool {
        let address = self.family().or(self.peer.map(|peer| peer.ip()));
        address.is_none_or(|address| address.is_ipv6())
    }

    /// Returns what decides the default MTU.
    pub(crate) fn path(&self) -> impl PartialEq {
        (
            self.local,
            self.remote,
            self.dev,
            self.fwmark,
            self.is_keyed(),
            self.is_ipv6(),
        )
    }

    /// Returns the MTU at which packets just fit the device beneath, or Ethernet if that is not
    /// known. It is never so low as to switch IPv6 off.
    pub(crate) fn default_mtu(&self, transport: &UdpTransport, rtnl: &Rtnl) -> u32 {
        const ETHERNET_MTU: u32 = 1500;

        // An end that waits to be found says nothing of where its peer will be.
        let peer = self.peer.filter(|_| self.remote.is_some());
        let underlay = transport.underlay_mtu(peer.map(|peer| self.flow(peer)).as_ref(), rtnl);
        underlay
            .unwrap_or(ETHERNET_MTU)
            .saturating_sub(self.framing().overhead(self.is_ipv6()))
            .clamp(IPV6_MIN_MTU, self.framing().max_mtu())
    }
}

/// Tells whether `address` can be one end of a tunnel.
pub(crate) fn is_unicast(address: IpAddr) -> bool {
    let special = match address {
        IpAddr::V4(v4) => v4.is_broadcast(),
        IpAddr::V6(v6) => v6.to_ipv4_mapped().is_some(),
    };
    !(special || address.is_multicast() || address.is_unspecified())
}
