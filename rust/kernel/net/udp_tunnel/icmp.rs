// SPDX-License-Identifier: GPL-2.0

//! ICMP errors, from the path beneath and to the inner sender.

use super::{
    binding::Binding,
    framing::{
        Framing,
        LinkLayer,
        UDP_HEADER_LEN, //
    },
    inner::{
        Network,
        Version, //
    },
    sharing::Member,
    transport::Tunnel, //
};
use crate::{
    bindings,
    net::{
        context::{
            irqs_disabled,
            Bh, //
        },
        route::{
            family_of,
            Flow,
            Route,
            Source,
            Transforms, //
        },
        skb::{
            SkBuff,
            Tx, //
        }, //
    },
    prelude::*,
    sync::{
        atomic::Relaxed,
        rcu, //
    }, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    net::{
        IpAddr,
        SocketAddr, //
    }, //
};

/// Why a packet could not be delivered, in the terms that ICMP and ICMPv6 share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IcmpError {
    /// There is no way to the destination, or nothing listens there.
    Unreachable,
    /// The TTL or hop limit ran out.
    TimeExceeded,
    /// The packet is too long. Inner packets of up to this length would pass.
    TooBig(u32),
}

/// What an ICMP error says of a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IcmpReport {
    /// Where the datagram came from.
    pub source: SocketAddr,
    /// Where it was going.
    pub destination: SocketAddr,
    /// What went wrong.
    pub error: IcmpError,
}

/// No ICMP error may be longer than the least MTU of IPv6, so none can pass on more than this.
const MAX_QUOTE: usize = bindings::IPV6_MIN_MTU as usize;

/// An ICMP error, and the datagram that it quotes.
///
/// # Invariants
///
/// `icmp` is valid during `'a`, and is only read, and not freed, through this value. Its linear
/// part starts with a whole IP header of `version`, and the quoted payload is at `payload`.
pub(super) struct Quote<'a> {
    icmp: ManuallyDrop<SkBuff>,
    version: Version,
    kind: u8,
    code: u8,
    info: u32,
    payload: usize,
    pub(super) source: SocketAddr,
    pub(super) destination: SocketAddr,
    _callback: PhantomData<&'a ()>,
}

impl Quote<'_> {
    /// # Safety
    ///
    /// The arguments must be those of `encap_err_rcv`, and the result must not outlive that call.
    pub(super) unsafe fn new(
        skb: *mut bindings::sk_buff,
        info: u32,
        payload: *mut u8,
    ) -> Option<Self> {
        // SAFETY: The skb is valid, and is only read, and not freed, through this value.
        let icmp = ManuallyDrop::new(unsafe { <SkBuff>::from_raw(skb) });
        // SAFETY: The transport header is the ICMP header, which ICMP input has pulled.
        let (version, [kind, code]) = unsafe {
            let header = (*skb).head.add((*icmp.fields()).transport_header.into());
            let version = match (*icmp.fields()).protocol == Version::V6.protocol() {
                true => Version::V6,
                false => Version::V4,
            };
            (version, header.cast::<[u8; 2]>().read())
        };

        // The data starts with the quoted outer headers.
        let quote = icmp.linear();
        let payload = payload.addr().checked_sub(quote.as_ptr().addr())?;
        let [s0, s1, d0, d1, ..] = *quote.get(..payload)?.last_chunk::<UDP_HEADER_LEN>()?;
        // INVARIANT: This finds the whole header.
        let (source, destination) = addresses(version, quote)?;
        Some(Self {
            icmp,
            version,
            kind,
            code,
            info,
            payload,
            source: SocketAddr::new(source, u16::from_be_bytes([s0, s1])),
            destination: SocketAddr::new(destination, u16::from_be_bytes([d0, d1])),
            _callback: PhantomData,
        })
    }

    /// Tells whether UDP could have given the error to a socket with this binding.
    pub(super) fn could_reach(&self, binding: &Binding) -> bool {
        let ipv6 = self.version == Version::V6;
        // SAFETY: The error is valid, and is in IP input of this version.
        let by_its_device = unsafe { binding.covers_device_of(self.icmp.as_raw(), ipv6) };
        by_its_device && binding.covers(self.source.ip())
    }

    /// Copies as much of the quoted payload as fits in `room`, and returns that.
    pub(super) fn payload_start<'a>(&self, room: &'a mut [u8]) -> Option<&'a [u8]> {
        let len = self.icmp.len().checked_sub(self.payload)?.min(room.len());
        let start = room.get_mut(..len)?;
        self.icmp.copy_bits(self.payload, start).ok()?;
        Some(start)
    }
}

impl Tunnel {
    /// Sends an ICMP error to the sender of an inner packet. For [`IcmpError::TooBig`] it also
    /// lowers the MTU of the packet's route, so that a sender on this host needs no ICMP. An MTU is
    /// raised to the least that the packet's version of IP allows.
    ///
    /// The usual rules apply: errors are rate-limited, and none is sent about another error. Nor is
    /// one sent about an IPv4 packet that was not routed here, such as from a packet socket.
    #[doc(alias = "icmp_ndo_send", alias = "icmpv6_ndo_send")]
    #[doc(alias = "skb_dst_update_pmtu_no_confirm")]
    pub fn icmp_send(&self, skb: &mut SkBuff<Tx<'_>>, error: IcmpError, _bh: &Bh) {
        let Ok(Network {
            offset,
            ip: Some((version, _)),
            ..
        }) = Network::find(skb, 0, self.transport().framing().link_layer)
        else {
            return;
        };
        // ICMPv6 would read tables that were never made.
        // SAFETY: This reads a boot parameter.
        if version == Version::V6 && !unsafe { bindings::ipv6_mod_enabled() } {
            return;
        }
        if irqs_disabled() || skb.network_offset() != usize::from(offset) || skb.unshare().is_err()
        {
            return;
        }

        let (family, kind, code, info) = match (version, error) {
            (Version::V4, IcmpError::Unreachable) => (
                bindings::AF_INET,
                bindings::ICMP_DEST_UNREACH,
                bindings::ICMP_HOST_UNREACH,
                0,
            ),
            (Version::V4, IcmpError::TimeExceeded) => (
                bindings::AF_INET,
                bindings::ICMP_TIME_EXCEEDED,
                bindings::ICMP_EXC_TTL,
                0,
            ),
            (Version::V4, IcmpError::TooBig(mtu)) => {
                let mtu = mtu.clamp(bindings::IPV4_MIN_MTU, u16::MAX.into());
                (
                    bindings::AF_INET,
                    bindings::ICMP_DEST_UNREACH,
                    bindings::ICMP_FRAG_NEEDED,
                    mtu,
                )
            }
            (Version::V6, IcmpError::Unreachable) => (
                bindings::AF_INET6,
                bindings::ICMPV6_DEST_UNREACH,
                bindings::ICMPV6_ADDR_UNREACH,
                0,
            ),
            (Version::V6, IcmpError::TimeExceeded) => (
                bindings::AF_INET6,
                bindings::ICMPV6_TIME_EXCEED,
                bindings::ICMPV6_EXC_HOPLIMIT,
                0,
            ),
            (Version::V6, IcmpError::TooBig(mtu)) => {
                let mtu = mtu.max(bindings::IPV6_MIN_MTU);
                (bindings::AF_INET6, bindings::ICMPV6_PKT_TOOBIG, 0, mtu)
            }
        };

        let _rcu = rcu::read_lock();
        let skb = skb.as_raw();
        // CAST: Types and codes have 8 bits.
        // SAFETY: The packet's device and route are valid, by its state. It is not shared, no slice
        // of it exists, and its network header is whole. The senders take its route to be of their
        // own family, which is checked here.
        unsafe {
            let dst = bindings::skb_dst(skb);
            if !dst.is_null() && family_of(dst) != family {
                return;
            }
            if matches!(error, IcmpError::TooBig(_)) {
                bindings::skb_dst_update_pmtu_no_confirm(skb, info);
            }
            match version {
                Version::V4 => {
                    bindings::icmp_ndo_send(skb, kind as c_int, code as c_int, info.to_be())
                }
                Version::V6 => bindings::icmpv6_ndo_send(skb, kind as u8, code as u8, info),
            }
        }
    }

    /// Learns from an ICMP error about a datagram of `framing` that `member` has sent. Returns the
    /// inner packet that it quotes, and what it says of the datagram.
    pub(super) fn take_error<'a>(
        &'a self,
        quote: &Quote<'_>,
        member: &Member,
        framing: Framing,
        bh: &'a Bh,
    ) -> Option<(SkBuff<Tx<'a>>, IcmpReport)> {
        let overhead = framing.overhead(quote.version == Version::V6);
        let error = classify(quote.version, quote.kind, quote.code, quote.info, overhead)?;
        if matches!(error, IcmpError::TooBig(_)) {
            self.lower_path_mtu(quote, member, bh);
        }
        if [framing, self.transport().framing()].map(|its| its.link_layer) != [LinkLayer::Ip; 2] {
            return None;
        }

        let offset = quote.payload + usize::from(framing.header_len);
        let mut inner = self.unquote(&quote.icmp, offset, bh)?;
        if self.route_inner(&mut inner, bh).is_none() {
            inner.consume();
            return None;
        }
        let report = IcmpReport {
            source: quote.source,
            destination: quote.destination,
            error,
        };
        Some((inner, report))
    }

    /// Lowers the MTU of the route that the member's mark and device choose. UDP has done so only
    /// for the route of the socket, which other members may not share.
    fn lower_path_mtu(&self, quote: &Quote<'_>, member: &Member, bh: &Bh) -> Option<()> {
        let mut flow = Flow::to(quote.destination);
        flow.source = Source::Fixed(quote.source.ip());
        flow.source_port = quote.source.port();
        flow.ifindex = member.socket.binding().ifindex;
        flow.mark = member.mark.load(Relaxed);
        flow.dsfield = quote.version.dsfield(*quote.icmp.linear().first_chunk()?);
        if (flow.ifindex, flow.mark) == (0, 0) {
            return None;
        }

        let rcu = rcu::read_lock();
        // SAFETY: We have a `Bh` until the route is given up.
        let route = unsafe { self.transport().lookup(&flow, Transforms::Ignore) }.ok()?;
        let mut outer = self.unquote(&quote.icmp, 0, bh)?;
        // SAFETY: The skb is new, so it is ours and has no route. By the invariant of a quote it
        // starts with a whole IP header, of the route's family. We hold the guard, which keeps the
        // device, until it is freed.
        unsafe {
            bindings::skb_reset_network_header(outer.as_raw());
            (*outer.fields()).__bindgen_anon_4.mark = flow.mark;
            outer.set_dev(route.dev(&rcu));
            bindings::skb_dst_set(outer.as_raw(), route.into_raw());
            bindings::skb_dst_update_pmtu_no_confirm(outer.as_raw(), quote.info);
        }
        outer.consume();
        Some(())
    }

    /// Makes an skb of this device, with no route, of what `icmp` quotes from `offset` on.
    fn unquote<'a>(&'a self, icmp: &SkBuff, offset: usize, _bh: &'a Bh) -> Option<SkBuff<Tx<'a>>> {
        // CAST: The length is at most `MAX_QUOTE`.
        let len = icmp.len().checked_sub(offset)?.min(MAX_QUOTE) as u32;
        let offset = offset.try_into().ok()?;
        // SAFETY: The new skb is ours, and has room for `len` bytes. It is wrapped only once they
        // are written, and cannot outlive our borrow of its device.
        unsafe {
            let raw = bindings::alloc_skb(len, GFP_ATOMIC.as_raw());
            if raw.is_null() {
                return None;
            }
            let to = bindings::skb_put(raw, len);
            if bindings::skb_copy_bits(icmp.as_raw(), offset, to, len as c_int) != 0 {
                bindings::dev_consume_skb_any(raw);
                return None;
            }
            let mut skb = SkBuff::from_raw(raw);
            skb.set_dev(self.as_raw());
            Some(skb)
        }
    }

    /// Gives an skb from `unquote()` its headers and its route, provided that the host would route
    /// it into this device. If not, the error is about a packet that never was in the tunnel.
    fn route_inner(&self, skb: &mut SkBuff<Tx<'_>>, bh: &Bh) -> Option<()> {
        let network = Network::find(skb, 0, LinkLayer::Ip).ok()?;
        let (version, dsfield) = network.ip?;
        let (source, destination) = addresses(version, skb.linear())?;
        let route = Route::into_device(self, source, destination, dsfield, bh)?;
        // SAFETY: The skb is new, so it is ours and has no route. It starts with the packet, cannot
        // outlive our borrow of the device, and takes over our reference to the route.
        unsafe {
            network.describe(skb, self);
            bindings::skb_dst_set(skb.as_raw(), route.into_raw());
        }
        Some(())
    }
}

/// Returns the source and the destination of the IP header that `packet` starts with.
fn addresses(version: Version, packet: &[u8]) -> Option<(IpAddr, IpAddr)> {
    fn last_two<const N: usize>(header: &[u8]) -> Option<(IpAddr, IpAddr)>
    where
        IpAddr: From<[u8; N]>,
    {
        let (rest, &destination) = header.split_last_chunk()?;
        Some(((*rest.last_chunk()?).into(), destination.into()))
    }

    let header = packet.get(..version.header_len())?;
    match version {
        Version::V4 => last_two::<4>(header),
        Version::V6 => last_two::<16>(header),
    }
}

/// Says what an ICMP message means for a packet that is `overhead` bytes shorter than its datagram.
fn classify(version: Version, kind: u8, code: u8, mtu: u32, overhead: u32) -> Option<IcmpError> {
    // An old router gives an MTU of 0. No IPv6 link has less than 1280 (RFC 8201, section 4).
    let too_big = |least| (mtu >= least).then(|| IcmpError::TooBig(mtu.saturating_sub(overhead)));
    match (version, kind.into(), code.into()) {
        (Version::V4, bindings::ICMP_DEST_UNREACH, bindings::ICMP_FRAG_NEEDED) => {
            too_big(bindings::IPV4_MIN_MTU + overhead)
        }
        (Version::V6, bindings::ICMPV6_PKT_TOOBIG, _) => too_big(bindings::IPV6_MIN_MTU),
        (Version::V4, bindings::ICMP_DEST_UNREACH, _)
        | (Version::V6, bindings::ICMPV6_DEST_UNREACH, _) => Some(IcmpError::Unreachable),
        (Version::V4, bindings::ICMP_TIME_EXCEEDED, bindings::ICMP_EXC_TTL)
        | (Version::V6, bindings::ICMPV6_TIME_EXCEED, bindings::ICMPV6_EXC_HOPLIMIT) => {
            Some(IcmpError::TimeExceeded)
        }
        _ => None,
    }
}
