// SPDX-License-Identifier: GPL-2.0

//! Reading a request, and saying what is wrong with it.

use super::Attrs;
use crate::{
    config::{
        is_unicast,
        Config,
        Field,
        FlowLabel,
        Roaming, //
    },
    packet::{
        ECN_MASK,
        FLOW_LABEL_MASK, //
    }, //
};
use core::net::{
    IpAddr,
    Ipv4Addr,
    Ipv6Addr,
    SocketAddr, //
};
use kernel::{
    net::{
        context::Rtnl,
        netlink::attr::{
            Attr,
            Be16,
            Be32,
            Reader,
            Value, //
        },
        udp_tunnel::{
            LinkLayer,
            UdpTransport, //
        }, //
    },
    prelude::*,
    uapi, //
};

type Request<'a> = Reader<'a, Attrs>;

/// One end of the tunnel: its two attributes, and what can be wrong with them.
struct End {
    v4: Attr<Attrs, Ipv4Addr>,
    v6: Attr<Attrs, Ipv6Addr>,
    twice: &'static CStr,
    not_unicast: &'static CStr,
    needs_dev: &'static CStr,
}

const LOCAL: End = End {
    v4: Attrs::LOCAL,
    v6: Attrs::LOCAL6,
    twice: c"local is given as both IPv4 and IPv6",
    not_unicast: c"local must be a unicast address, not multicast, broadcast or IPv4-mapped",
    needs_dev: c"local is link-local, so dev is required",
};

const REMOTE: End = End {
    v4: Attrs::REMOTE,
    v6: Attrs::REMOTE6,
    twice: c"remote is given as both IPv4 and IPv6",
    not_unicast: c"remote must be a unicast address, not multicast, broadcast or IPv4-mapped",
    needs_dev: c"remote is link-local, so dev is required",
};

impl End {
    fn is_in(&self, request: &Request<'_>) -> bool {
        request.get(self.v4).is_some() || request.get(self.v6).is_some()
    }

    fn reject(&self, request: &Request<'_>, error: Error, message: &'static CStr) -> Error {
        match request.get(self.v6) {
            Some(_) => request.reject(self.v6, error, message),
            None => request.reject(self.v4, error, message),
        }
    }

    /// Returns the address that this end has after the request.
    fn parse(
        &self,
        request: &Request<'_>,
        old: Option<IpAddr>,
        dev: u32,
    ) -> Result<Option<IpAddr>> {
        let address = match (request.get(self.v4), request.get(self.v6)) {
            (Some(_), Some(_)) => return Err(self.reject(request, EINVAL, self.twice)),
            (Some(v4), None) => Some(IpAddr::V4(v4)),
            (None, Some(v6)) => Some(IpAddr::V6(v6)),
            (None, None) => old,
        };
        match address.filter(|address| !address.is_unspecified()) {
            Some(address) if !is_unicast(address) => {
                Err(self.reject(request, EINVAL, self.not_unicast))
            }
            Some(IpAddr::V6(v6)) if v6.is_unicast_link_local() && dev == 0 => {
                Err(self.reject(request, EINVAL, self.needs_dev))
            }
            address => Ok(address),
        }
    }
}

/// Returns the settings as the request would leave them. `old` is `None` for a new tunnel.
pub(crate) fn config(request: &Request<'_>, old: Option<&Config>) -> Result<Config> {
    refuse_state(request)?;
    let (is_new, old) = (old.is_none(), old.unwrap_or(&Config::DEFAULT));
    let mut new = *old;

    new.dev = request.get(Attrs::LINK).unwrap_or(old.dev);
    new.fwmark = request.get(Attrs::FWMARK).unwrap_or(old.fwmark);
    for (attr, switch) in [
        (Attrs::UDP_CSUM, &mut new.udpcsum),
        (Attrs::UDP_ZERO_CSUM6_TX, &mut new.udp6zerocsumtx),
        (Attrs::UDP_ZERO_CSUM6_RX, &mut new.udp6zerocsumrx),
        (Attrs::ECN, &mut new.ecn),
        (Attrs::COLLECT_METADATA, &mut new.external),
    ] {
        *switch = request.get(attr).unwrap_or(*switch);
    }
    let seconds = |attr, old, message| match request.get(attr) {
        Some(seconds) => u16::try_from(seconds).map_err(|_| request.reject(attr, ERANGE, message)),
        None => Ok(old),
    };
    let message = c"keepalive must be 0 to 65535 seconds";
    new.keepalive = seconds(Attrs::KEEPALIVE, old.keepalive, message)?;
    let message = c"timeout must be 0 to 65535 seconds";
    new.timeout = seconds(Attrs::TIMEOUT, old.timeout, message)?;

    parse_framing(request, &mut new, is_new)?;
    if new.key != old.key {
        // Another key may be another site's, whose traffic is not for the one that we have found.
        new.roamed = false;
    }
    parse_header_fields(request, &mut new)?;
    parse_flow_label(request, &mut new)?;
    parse_ports(request, &mut new)?;
    parse_roaming(request, &mut new, old)?;
    parse_ends(request, &mut new)?;
    check_together(request, &new)?;
    Ok(new)
}

/// Refuses the attributes that only a reply has.
fn refuse_state(request: &Request<'_>) -> Result {
    fn refuse<V: Value>(request: &Request<'_>, attr: Attr<Attrs, V>) -> Result {
        let message = c"peer, peer-port, last-heard and moves are read-only";
        (request.get(attr)).map_or(Ok(()), |_| Err(request.reject(attr, EINVAL, message)))
    }

    refuse(request, Attrs::PEER)?;
    refuse(request, Attrs::PEER6)?;
    refuse(request, Attrs::PEER_PORT)?;
    refuse(request, Attrs::LAST_HEARD)?;
    refuse(request, Attrs::MOVES)
}

fn parse_framing(request: &Request<'_>, config: &mut Config, is_new: bool) -> Result {
    let key = request.get(Attrs::KEY).map(|Be32(key)| key);
    config.key = match (request.get(Attrs::KEYED), key) {
        (Some(false), Some(_)) => {
            return Err(request.reject(Attrs::KEY, EINVAL, c"key cannot be both given and off"))
        }
        (Some(false), None) => None,
        (Some(true), None) if config.key.is_none() => {
            return Err(request.reject(Attrs::KEYED, EINVAL, c"key needs a number"))
        }
        _ => key.or(config.key),
    };

    let mode = match request.get(Attrs::MODE).map(u32::from) {
        None => config.mode,
        Some(uapi::ifla_udptun_mode_UDPTUN_MODE_IP) => LinkLayer::Ip,
        Some(uapi::ifla_udptun_mode_UDPTUN_MODE_ETHERNET) => LinkLayer::Ethernet,
        Some(_) => return Err(request.reject(Attrs::MODE, ERANGE, c"mode must be ip or ethernet")),
    };
    if mode != config.mode && !is_new {
        let message = c"mode cannot be changed: delete the tunnel, and add it again";
        return Err(request.reject(Attrs::MODE, EOPNOTSUPP, message));
    }
    config.mode = mode;
    if mode == LinkLayer::Ethernet && !config.is_keyed() {
        let message = c"mode ethernet needs a key, or external";
        return Err(request.reject(Attrs::MODE, EINVAL, message));
    }
    Ok(())
}

fn parse_flow_label(request: &Request<'_>, config: &mut Config) -> Result {
    use uapi::{
        ifla_udptun_label_policy_UDPTUN_LABEL_AUTO as AUTO,
        ifla_udptun_label_policy_UDPTUN_LABEL_FIXED as FIXED,
        ifla_udptun_label_policy_UDPTUN_LABEL_INHERIT as INHERIT, //
    };

    let policy = request.get(Attrs::LABEL_POLICY).map(u32::from);
    config.flowlabel = match (policy, request.get(Attrs::LABEL)) {
        (None, None) => config.flowlabel,
        (None | Some(FIXED), Some(Be32(label @ ..=FLOW_LABEL_MASK))) => FlowLabel::Fixed(label),
        (Some(AUTO), None) => FlowLabel::Auto,
        (Some(INHERIT), None) => FlowLabel::Inherit,
        (_, label) => {
            let message = c"flowlabel must be one of auto, inherit and 0 to 0xfffff";
            return Err(match label {
                Some(_) => request.reject(Attrs::LABEL, ERANGE, message),
                None => request.reject(Attrs::LABEL_POLICY, ERANGE, message),
            });
        }
    };
    Ok(())
}

fn parse_header_fields(request: &Request<'_>, config: &mut Config) -> Result {
    let field = |value, inherit, old, conflict| match (request.get(value), request.get(inherit)) {
        (Some(1..), Some(true)) => Err(request.reject(value, EINVAL, conflict)),
        (_, Some(true)) => Ok(Field::Inherit),
        (Some(value), _) => Ok(Field::Fixed(value)),
        (None, Some(false)) if old == Field::Inherit => Ok(Field::Fixed(0)),
        (None, _) => Ok(old),
    };

    let conflict = c"ttl cannot be both a number and inherited";
    config.ttl = field(Attrs::TTL, Attrs::TTL_INHERIT, config.ttl, conflict)?;

    let conflict = c"tos cannot be both a number and inherited";
    config.tos = field(Attrs::TOS, Attrs::TOS_INHERIT, config.tos, conflict)?;
    if config.tos.given(0) & ECN_MASK != 0 {
        return Err(request.reject(Attrs::TOS, EINVAL, c"tos must have its two ECN bits clear"));
    }

    config.df = match request.get(Attrs::DF).map(u32::from) {
        None => config.df,
        Some(uapi::ifla_udptun_df_UDPTUN_DF_UNSET) => Field::Fixed(false),
        Some(uapi::ifla_udptun_df_UDPTUN_DF_SET) => Field::Fixed(true),
        Some(uapi::ifla_udptun_df_UDPTUN_DF_INHERIT) => Field::Inherit,
        Some(_) => {
            return Err(request.reject(Attrs::DF, ERANGE, c"df must be set, unset or inherit"))
        }
    };
    Ok(())
}

fn parse_ports(request: &Request<'_>, config: &mut Config) -> Result {
    config.port = (request.get(Attrs::PORT)).map_or(config.port, |Be16(port)| port);
    config.dstport = match request.get(Attrs::DSTPORT) {
        Some(Be16(0)) => {
            return Err(request.reject(Attrs::DSTPORT, ERANGE, c"dstport must be 1 to 65535"))
        }
        port => port.map(|Be16(port)| port).or(config.dstport),
    };

    config.srcport = match (
        request.get(Attrs::SRCPORT_MIN),
        request.get(Attrs::SRCPORT_MAX),
    ) {
        (None, None) => config.srcport,
        (Some(Be16(0)), Some(Be16(0))) => None,
        (Some(Be16(min @ 1..)), Some(Be16(max))) if min <= max => Some((min, max)),
        _ => {
            let message = c"srcport must be MIN and MAX, with 1 <= MIN <= MAX, or 0 and 0";
            return Err(request.reject(Attrs::SRCPORT_MIN, EINVAL, message));
        }
    };
    Ok(())
}

fn parse_roaming(request: &Request<'_>, config: &mut Config, old: &Config) -> Result {
    let on = request.get(Attrs::ROAMING);
    let given = request.get(Attrs::FROM).map(|from| Roaming { from });
    // To move the peer of a tunnel that has a key, a stranger must at least know that. So "any" is
    // the default with a key, and is not kept when the key goes.
    let loses_key = old.is_keyed() && !config.is_keyed();
    let kept = (old.roaming).filter(|roaming| roaming.from.is_some() || !loses_key);
    let default = config.is_keyed().then_some(Roaming { from: None });
    config.roaming = match (on.unwrap_or(old.roaming.is_some()), given) {
        (true, _) => Some(given.or(kept).or(default).ok_or_else(|| {
            let message = c"roaming must say who may roam: add \"from PREFIX\", or \"from any\"";
            request.reject(Attrs::ROAMING, EINVAL, message)
        })?),
        (false, None) => None,
        (false, Some(_)) => return Err(request.reject(Attrs::FROM, EINVAL, c"from needs roaming")),
    };
    Ok(())
}

/// Sets the addresses and the peer. The other settings must be done.
fn parse_ends(request: &Request<'_>, config: &mut Config) -> Result {
    // A peer that has roamed stays where it is, but for what the request says of it.
    let mut roamed = config
        .peer
        .filter(|_| config.roamed && !REMOTE.is_in(request));
    if let (Some(peer), Some(Be16(port))) = (&mut roamed, request.get(Attrs::DSTPORT)) {
        peer.set_port(port);
    }
    if let Some(peer) = roamed.take_if(|_| config.roaming.is_none()) {
        config.remote = Some(peer.ip());
        config.dstport = Some(peer.port());
    }

    config.local = LOCAL.parse(request, config.local, config.dev)?;
    config.remote = REMOTE.parse(request, config.remote, config.dev)?;
    let suits_local = |peer: IpAddr| config.local.is_none_or(|l| l.is_ipv6() == peer.is_ipv6());
    match config.remote {
        None if config.roaming.is_none() && !config.external && config.port != 0 => {
            let message = c"remote is required, unless roaming or external is on";
            return Err(REMOTE.reject(request, EINVAL, message));
        }
        Some(remote) if !suits_local(remote) => {
            let culprit = if REMOTE.is_in(request) { REMOTE } else { LOCAL };
            let message = c"local and remote must be of the same address family";
            return Err(culprit.reject(request, EINVAL, message));
        }
        _ => (),
    }

    let ends = config.local.or(config.remote);
    if (config.roams_within().zip(ends)).is_some_and(|(a, b)| a.addr().is_ipv6() != b.is_ipv6()) {
        let message = c"from must be of the same address family as local and remote";
        return Err(request.reject(Attrs::FROM, EINVAL, message));
    }

    config.peer = roamed.filter(|peer| suits_local(peer.ip()) && config.admits(peer.ip()));
    if config.peer.is_none() {
        let port = config.dstport();
        config.peer = config.remote.map(|remote| SocketAddr::new(remote, port));
        (config.roamed, config.reached_at) = (false, None);
    }
    Ok(())
}

/// Refuses settings that are each right by themselves.
fn check_together(request: &Request<'_>, config: &Config) -> Result {
    // Only a peer that answers to where it was sent from can find a port that nobody has chosen.
    if config.port == 0 && (config.remote.is_none() || config.dstport.is_none()) {
        let message = match request.get(Attrs::PORT) {
            Some(_) => c"port must be 1 to 65535, or auto with remote and dstport",
            None => c"port is required, unless remote and dstport are given",
        };
        return Err(request.reject(Attrs::PORT, EINVAL, message));
    }
    if config.roaming.is_some() && config.srcport.is_some() {
        let message = c"srcport cannot go with roaming: a NAT lets replies in from one port only";
        return Err(request.reject(Attrs::SRCPORT_MIN, EINVAL, message));
    }

    let of_one_peer = [
        (config.key.is_some(), c"external cannot go with key"),
        (config.remote.is_some(), c"external cannot go with remote"),
        (config.roaming.is_some(), c"external cannot go with roaming"),
        (config.keepalive != 0, c"external cannot go with keepalive"),
        (config.timeout != 0, c"external cannot go with timeout"),
    ];
    match of_one_peer
        .iter()
        .find(|(is_set, _)| *is_set && config.external)
    {
        Some((_, message)) => Err(request.reject(Attrs::COLLECT_METADATA, EINVAL, message)),
        None => Ok(()),
    }
}

/// Gives the tunnel the socket that `config` needs, or says which attribute stands in the way.
/// Returns `config` with the port that it has got.
pub(crate) fn bind(
    request: &Request<'_>,
    transport: &UdpTransport,
    config: &Config,
    rtnl: &Rtnl,
) -> Result<Config> {
    let in_use = |message| request.reject(Attrs::PORT, EADDRINUSE, message);
    let result = transport.bind(&config.socket(), rtnl);
    result.map_err(|error| match (error, config.is_keyed()) {
        (EADDRINUSE, _) => in_use(c"port is already in use"),
        (EEXIST, true) => request.reject(Attrs::KEY, error, c"key is already in use on this port"),
        (EEXIST, false) => in_use(c"port is already in use by a tunnel with the same remote"),
        (EBUSY, true) => in_use(c"port is already in use, and external needs one to itself"),
        (EBUSY, false) => in_use(c"port is already in use, and roaming shares one only with a key"),
        (EPROTOTYPE, true) => in_use(c"port is already in use by a tunnel that has no key"),
        (EPROTOTYPE, false) => in_use(c"port is already in use by a tunnel that has a key"),
        (EACCES, _) => request.reject(Attrs::PORT, error, c"port is privileged"),
        (ENODEV, _) => request.reject(Attrs::LINK, error, c"dev does not exist"),
        (ELOOP, _) => request.reject(Attrs::LINK, error, c"dev cannot be the tunnel itself"),
        (EAFNOSUPPORT, _) => REMOTE.reject(
            request,
            error,
            c"local or remote is IPv6, which is disabled",
        ),
        _ => error,
    })?;
    Ok(Config {
        port: transport.port(rtnl),
        ..*config
    })
}
