// SPDX-License-Identifier: GPL-2.0

//! Encapsulating and sending.

use super::{
    framing::{
        LinkLayer,
        MAX_PAYLOAD, //
    },
    inner::{
        self,
        Network, //
    },
    transport::Tunnel, //
};
use crate::{
    bindings,
    net::{
        context::{
            irqs_disabled,
            Bh, //
        },
        dev::Loss,
        route::{
            self,
            udp_overhead,
            Route, //
        },
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        }, //
    },
    prelude::*, //
};
use core::{
    net::{
        IpAddr,
        SocketAddr, //
    },
    ops::RangeInclusive,
    ptr, //
};

/// The kinds of segmentation that the core can do beneath outer headers. It has one set of inner
/// offsets, and so cannot for a packet that is already in a tunnel. For a chain of datagrams it
/// would write the outer headers in front of each without making room.
const SEGMENTABLE: u32 = (bindings::SKB_GSO_TCPV4
    | bindings::SKB_GSO_TCPV6
    | bindings::SKB_GSO_TCP_ECN
    | bindings::SKB_GSO_TCP_ACCECN
    | bindings::SKB_GSO_TCP_FIXEDID
    | bindings::SKB_GSO_TCP_FIXEDID_INNER
    | bindings::SKB_GSO_UDP_L4
    | bindings::SKB_GSO_DODGY) as u32;

#[cfg(CONFIG_IPV6)]
const FLOW_LABEL_MASK: u32 = 0xf_ffff;

/// Returns the room for the outer headers and an Ethernet header. IP output makes more if the
/// route needs it.
#[inline]
pub(super) const fn headroom(ipv6: bool) -> u32 {
    udp_overhead(ipv6) + bindings::HH_DATA_MOD
}

/// What the outer headers of a packet say, besides the source address, which is the route's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Headers {
    /// The destination address and port.
    pub destination: SocketAddr,
    /// The source port.
    pub source_port: u16,
    /// The TTL or hop limit.
    pub hop_limit: u8,
    /// The TOS or traffic class, with the ECN bits.
    pub dsfield: u8,
    /// The 20 bits of an IPv6 flow label. `None` takes them from the hash of the packet's flow, as
    /// far as `net.ipv6.auto_flowlabels` allows.
    pub flow_label: Option<u32>,
    /// Whether to drop the datagram, and not fragment it, where it is too long.
    pub dont_fragment: bool,
    /// Whether the datagram has a checksum.
    pub checksum: bool,
    /// The firewall mark. It replaces that of the inner packet.
    pub mark: u32,
}

impl Headers {
    /// Describes a datagram that has a checksum and may be fragmented.
    #[inline]
    pub fn new(destination: SocketAddr, source_port: u16, hop_limit: u8) -> Self {
        Self {
            destination,
            source_port,
            hop_limit,
            dsfield: 0,
            flow_label: Some(0),
            dont_fragment: false,
            checksum: true,
            mark: 0,
        }
    }
}

impl Tunnel {
    /// Returns the TOS or traffic class of a packet, with its ECN bits, or 0 if it is not IP.
    #[doc(alias = "ip_tunnel_get_dsfield")]
    pub fn dsfield(&self, skb: &mut SkBuff<Tx<'_>>) -> u8 {
        let network = Network::find(skb, 0, self.transport().framing().link_layer);
        (network.ok().and_then(|network| network.ip)).map_or(0, |(_, dsfield)| dsfield)
    }

    /// Returns the length of the Ethernet header and the VLAN tags in front of an IP packet, which
    /// is 0 on a device that has none. Returns `None` if the packet is not IP.
    #[doc(alias = "skb_vlan_inet_prepare")]
    pub fn ip_offset(&self, skb: &mut SkBuff<Tx<'_>>) -> Result<Option<usize>, DropReason> {
        let network = Network::find(skb, 0, self.transport().framing().link_layer)?;
        Ok(network.ip.map(|_| network.offset.into()))
    }

    /// Picks a port by the packet's flow, so that the network can spread flows over its paths.
    #[doc(alias = "udp_flow_src_port")]
    pub fn flow_port(&self, skb: &mut SkBuff<Tx<'_>>, ports: RangeInclusive<u16>) -> u16 {
        let (min, max) = ports.into_inner();
        // The C function takes a range of one port to mean the host's ephemeral ports.
        if min >= max || skb.unshare().is_err() {
            return min;
        }
        // SAFETY: The packet is not shared, so its hash may be stored. Its device is valid, by its
        // state, and so is the namespace of ours.
        u16::from_be(unsafe {
            bindings::udp_flow_src_port(self.net(), skb.as_raw(), min.into(), max.into(), false)
        })
    }

    /// Sends a packet of the device as the payload of a datagram, without copying it. Segmentation
    /// and the outer checksum are left to the device beneath, or are done just before it.
    ///
    /// The packet is counted, as sent or as lost.
    ///
    /// The datagram keeps the packet's socket and time of departure, and has the hash of the
    /// packet's flow, so that a fair queue tells the flows apart. It keeps the priority unless it
    /// changes namespace.
    #[doc(alias = "udp_tunnel_xmit_skb", alias = "udp_tunnel6_xmit_skb")]
    #[inline]
    pub fn send(&self, skb: SkBuff<Tx<'_>>, route: Route<'_>, headers: &Headers, bh: &Bh) {
        self.send_with_header(skb, &[], route, headers, bh);
    }

    /// As [`Tunnel::send`], with `header` in front of the packet, or of each of its segments. The
    /// packet is also lost if the header's length is odd or above 254.
    #[inline(always)]
    pub fn send_with_header(
        &self,
        mut skb: SkBuff<Tx<'_>>,
        header: &[u8],
        route: Route<'_>,
        headers: &Headers,
        bh: &Bh,
    ) {
        if let Err(reason) = self.prepare(&mut skb, header, headers) {
            let loss = match reason {
                DropReason::NOMEM | DropReason::DEV_READY => Loss::TxDropped,
                _ => Loss::TxInvalid,
            };
            self.count_loss(loss, bh);
            return skb.discard(reason);
        }
        // SAFETY: `prepare()` has made it so.
        unsafe { self.output(skb, self.as_raw(), route, headers, bh) };
    }

    /// Sends a datagram whose payload is `header`, with no packet after it. It is counted as a
    /// packet of no bytes, or as lost, as it is if `header` is longer than 255 bytes.
    pub fn send_empty(&self, header: &[u8], route: Route<'_>, headers: &Headers, bh: &Bh) {
        let Ok(len) = u8::try_from(header.len()).map(u32::from) else {
            return self.count_loss(Loss::TxInvalid, bh);
        };
        if irqs_disabled() {
            return self.count_loss(Loss::TxDropped, bh);
        }
        // SAFETY: Any length may be asked for.
        let skb = unsafe { bindings::alloc_skb(headroom(true) + len, GFP_ATOMIC.as_raw()) };
        if skb.is_null() {
            return self.count_loss(Loss::TxDropped, bh);
        }
        // CAST: The headroom is small.
        // SAFETY: The packet is new, so it is ours and has no route, and it has that much room. It
        // has no device because the C code would count a packet of no bytes as dropped.
        let sent = unsafe {
            bindings::skb_reserve(skb, headroom(true) as c_int);
            bindings::skb_put_data(skb, header.as_ptr().cast(), len);
            self.output(<SkBuff>::from_raw(skb), ptr::null_mut(), route, headers, bh)
        };
        if sent {
            self.count_tx(0, bh);
        }
    }

    /// Finds the network header of `skb`, and checks that it can be sent behind `header_len` bytes.
    #[inline(always)]
    fn check(&self, skb: &mut SkBuff<Tx<'_>>, header_len: u8) -> Result<Network, DropReason> {
        let link_layer = self.transport().framing().link_layer;
        if link_layer == LinkLayer::Ethernet {
            // An edit may have made the header lead elsewhere than the offloads do.
            skb.start_at_ethernet_header()?;
        }
        let network = Network::find(skb, 0, link_layer)?;
        if link_layer == LinkLayer::Ip {
            // Otherwise these bytes only look like IP, as those of an Ethernet frame can.
            // SAFETY: The skb is valid.
            if network.protocol != unsafe { (*skb.fields()).protocol } {
                return Err(DropReason::UNHANDLED_PROTO);
            }
            if skb.network_offset() != 0 {
                return Err(DropReason::DEV_HDR);
            }
        }

        let mut room = MAX_PAYLOAD - u32::from(header_len);
        if skb.segmentation().is_some() {
            // SAFETY: The shared information is valid, and is not changed while it is shared.
            if unsafe { (*skb.shared_info()).gso_type } & !SEGMENTABLE != 0 {
                return Err(DropReason::DEV_HDR);
            }
            room -= u32::from(network.offset);
        }
        // An odd header would spoil the checksum of each segment.
        match (header_len % 2, skb.fits(room)) {
            (0, true) => Ok(network),
            (0, false) => Err(DropReason::PKT_TOO_BIG),
            _ => Err(DropReason::DEV_HDR),
        }
    }

    /// Puts `header` in front of `skb`, and makes it fit for `output()`.
    #[inline(always)]
    fn prepare(
        &self,
        skb: &mut SkBuff<Tx<'_>>,
        header: &[u8],
        headers: &Headers,
    ) -> Result<(), DropReason> {
        if irqs_disabled() {
            return Err(DropReason::DEV_READY);
        }
        let header_len = header.len().try_into().map_err(|_| DropReason::DEV_HDR)?;
        let network = self.check(skb, header_len)?;
        skb.unshare()?;
        // SAFETY: The skb is not shared, and starts with the packet. We are in a callback of this
        // device, which `skb->dev` is needed for no longer than.
        unsafe { network.describe(skb, self) };
        // Output counts the bytes from the inner network header on, for any packet.
        // SAFETY: The skb is not shared.
        unsafe { bindings::skb_reset_inner_headers(skb.as_raw()) };
        if skb.segmentation().is_none() {
            // SAFETY: The skb is not shared.
            unsafe { finish_checksum(skb) }?;
        } else {
            // SAFETY: The skb is not shared, and its inner headers were set just above.
            unsafe { leave_to_segmentation(skb, network, headers.checksum) }?;
        }

        let ipv6 = headers.destination.is_ipv6();
        let xnet = self.net() != self.transport().home.net();
        let raw = skb.as_raw();
        // SAFETY: The skb is not shared, `&mut` shows that no slice of it exists, and its headers
        // are described. `skb_cow_head()` makes room for all that is pushed, here and later.
        unsafe {
            // IP output keeps only a hash that is said to cover ports.
            let hash = bindings::skb_get_hash(raw);
            bindings::skb_set_hash(raw, hash, bindings::pkt_hash_types_PKT_HASH_TYPE_L4);

            if bindings::skb_cow_head(raw, headroom(ipv6) + u32::from(header_len)) != 0 {
                return Err(DropReason::NOMEM);
            }
            if !header.is_empty() {
                let to = bindings::__skb_push(raw, header_len.into()).cast::<u8>();
                to.copy_from_nonoverlapping(header.as_ptr(), header.len());
            }

            inner::scrub(skb);
            bindings::skb_no_fcs_set(raw, false);
            if xnet {
                (*skb.fields()).priority = 0;
            }
            // IPv4 output scrubs the skb itself, but between namespaces it would clear the mark.
            if ipv6 || xnet {
                bindings::skb_scrub_packet(raw, xnet);
            }
        }
        Ok(())
    }

    /// Adds the headers and sends. On `false` the packet was dropped here, and counted.
    ///
    /// # Safety
    ///
    /// `skb` must not be shared, and must have writable `headroom()` for the destination's family.
    /// For IPv6 it must have no route. `dev` must be `skb->dev`, and be this device or null.
    #[inline(always)]
    #[cfg_attr(not(CONFIG_IPV6), expect(unused_variables))]
    unsafe fn output<S>(
        &self,
        skb: SkBuff<S>,
        dev: *mut bindings::net_device,
        route: Route<'_>,
        headers: &Headers,
        bh: &Bh,
    ) -> bool {
        let (sport, dport) = (
            headers.source_port.to_be(),
            headers.destination.port().to_be(),
        );
        // SAFETY: The packet is not shared.
        unsafe { (*skb.fields()).__bindgen_anon_4.mark = headers.mark };

        // SAFETY: We have a `Bh`.
        let sk = unsafe { self.transport().member() }.map(|member| member.sk);
        match (sk, route.source(), headers.destination.ip()) {
            (Some(sk), IpAddr::V4(from), IpAddr::V4(to)) => {
                // CAST: The flag is in a field of 16 bits.
                let df = (bindings::IP_DF as u16).to_be();
                // CAST: The route is IPv4, so it is an `rtable`.
                // SAFETY: We pass on our references to the route and the skb, which is as the
                // safety requirement says. The socket is valid as we have a `Bh`.
                unsafe {
                    bindings::udp_tunnel_xmit_skb(
                        route.into_raw().cast(),
                        sk,
                        skb.into_raw(),
                        route::to_be32(from),
                        route::to_be32(to),
                        headers.dsfield,
                        headers.hop_limit,
                        if headers.dont_fragment { df } else { 0 },
                        sport,
                        dport,
                        false,
                        !headers.checksum,
                        0,
                    );
                }
            }
            #[cfg(CONFIG_IPV6)]
            (Some(sk), IpAddr::V6(from), IpAddr::V6(to))
                // SAFETY: The socket is valid as we have a `Bh`.
                if unsafe { route::is_ipv6_socket(sk) } =>
            {
                // SAFETY: As for IPv4. The route and the socket are both IPv6, and the namespace is
                // valid as we have a `Bh`. The flow is read only if the packet has no hash.
                unsafe {
                    let label = match headers.flow_label {
                        Some(label) => (label & FLOW_LABEL_MASK).to_be(),
                        None => {
                            let net = self.transport().home.net();
                            let flow = &mut pin_init::zeroed();
                            bindings::ip6_make_flowlabel(net, skb.as_raw(), 0, true, flow)
                        }
                    };
                    bindings::skb_ignore_df_set(skb.as_raw(), !headers.dont_fragment);
                    bindings::udp_tunnel6_xmit_skb(
                        route.into_raw(),
                        sk,
                        skb.into_raw(),
                        dev,
                        &route::to_in6(from),
                        &route::to_in6(to),
                        headers.dsfield,
                        headers.hop_limit,
                        label,
                        sport,
                        dport,
                        !headers.checksum,
                        0,
                    );
                }
            }
            _ => {
                self.count_loss(Loss::TxNoRoute, bh);
                skb.discard(DropReason::IP_OUTNOROUTES);
                return false;
            }
        }
        true
    }
}

/// Marks a GSO packet as the inner one of a UDP tunnel.
///
/// # Safety
///
/// `skb` must not be shared, and its inner headers must be those of `network`.
#[inline(always)]
unsafe fn leave_to_segmentation(
    skb: &mut SkBuff<Tx<'_>>,
    network: Network,
    checksum: bool,
) -> Result<(), DropReason> {
    // CAST: An EtherType has 16 bits.
    let protocol = match network.offset {
        0 => network.protocol,
        _ => (bindings::ETH_P_TEB as u16).to_be(),
    };
    let raw = skb.as_raw();
    // SAFETY: By the safety requirement. `&mut` shows that no slice of the skb exists.
    unsafe {
        if bindings::udp_tunnel_handle_offloads(raw, checksum) != 0 {
            return Err(DropReason::NOMEM);
        }
        bindings::skb_set_inner_protocol(raw, protocol);
    }
    Ok(())
}

/// Computes the checksum that a packet which is not to be segmented has left to the device. It is
/// then a payload like any other, with nothing for the device beneath to do within it.
///
/// An skb can leave only one checksum open, and a NAT takes that to be the one it is changing. So
/// it must be the outer, or a NAT on this host or its hypervisor would corrupt the datagram.
///
/// # Safety
///
/// `skb` must not be shared.
#[inline(always)]
unsafe fn finish_checksum(skb: &mut SkBuff<Tx<'_>>) -> Result<(), DropReason> {
    // SAFETY: The skb is not shared.
    unsafe { bindings::skb_encapsulation_set(skb.as_raw(), false) };
    let Some(request) = skb.checksum_request() else {
        // What was known of a forwarded packet's checksums does not hold for the datagram.
        // SAFETY: As above.
        unsafe { bindings::skb_ip_summed_set(skb.as_raw(), bindings::CHECKSUM_NONE) };
        return Ok(());
    };
    if request.start > request.field {
        return Err(DropReason::DEV_HDR);
    }
    skb.header(request.field.saturating_add(2))?;
    // SAFETY: The skb is not shared, and `&mut` shows that no slice of it exists. The start of the
    // sum and its field are in the linear part.
    match unsafe { bindings::skb_checksum_help(skb.as_raw()) } {
        0 => Ok(()),
        _ => Err(DropReason::NOMEM),
    }
}
