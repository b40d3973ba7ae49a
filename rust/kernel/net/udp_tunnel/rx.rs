// SPDX-License-Identifier: GPL-2.0

//! Receiving and decapsulating.

use super::{
    binding::Binding,
    framing::{
        KeyedHeader,
        LinkLayer,
        UDP_HEADER_LEN, //
    },
    inner::{
        self,
        Network,
        Version,
        ECN_MASK, //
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
        dev::{
            Device,
            Loss, //
        },
        ratelimit::net_ratelimit,
        route::family_of,
        skb::{
            DropReason,
            SkBuff, //
        }, //
    },
    prelude::*, //
};
use core::{
    marker::PhantomData,
    net::{
        IpAddr,
        Ipv6Addr,
        SocketAddr,
        SocketAddrV6, //
    }, //
};

/// The state of a packet that a tunnel's socket has received. It cannot leave that callback.
struct UdpRx<'a>(PhantomData<*mut &'a ()>);

/// A UDP datagram that a tunnel's socket has received.
///
/// GRO may have merged several, of one flow, so that the payload is one long inner packet.
///
/// # Invariants
///
/// - The packet is not shared. Its data starts with the UDP header, which is linear.
/// - `skb->protocol` is IPv4 or IPv6, and the network header is a whole header of that kind.
/// - It has the route and the `skb->cb` that IP input gave it.
pub struct Datagram<'a>(SkBuff<UdpRx<'a>>);

impl Datagram<'_> {
    /// # Safety
    ///
    /// `skb` must be what UDP has passed to `encap_rcv`, which gives up its reference. The result
    /// must not outlive that call.
    #[inline]
    pub(super) unsafe fn from_raw(skb: *mut bindings::sk_buff) -> Self {
        // INVARIANT: IP input has unshared the skb and checked its header, and UDP has pulled its
        // own.
        // SAFETY: By the safety requirement.
        Self(unsafe { SkBuff::from_raw(skb) })
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::sk_buff {
        self.0.as_raw()
    }

    #[inline]
    pub(super) fn is_ipv6(&self) -> bool {
        self.version() == Version::V6
    }

    #[inline]
    fn version(&self) -> Version {
        // SAFETY: The packet is valid.
        match unsafe { (*self.0.fields()).protocol } == Version::V4.protocol() {
            true => Version::V4,
            false => Version::V6,
        }
    }

    /// Reads bytes of the outer IP header.
    ///
    /// # Safety
    ///
    /// They must lie within `self.version().header_len()`.
    #[inline]
    unsafe fn outer<const N: usize>(&self, at: usize) -> [u8; N] {
        // SAFETY: The network header is whole, by the invariant, and is an offset from `head`.
        unsafe {
            let header = usize::from((*self.0.fields()).network_header);
            (*self.0.as_raw())
                .head
                .add(header + at)
                .cast::<[u8; N]>()
                .read()
        }
    }

    /// Returns where the datagram came from. A link-local address has its device as its scope.
    #[inline(always)]
    pub fn source(&self) -> SocketAddr {
        // SAFETY: The data starts with the UDP header, by the invariant.
        let port = u16::from_be_bytes(unsafe { (*self.0.as_raw()).data.cast::<[u8; 2]>().read() });
        match self.version() {
            // SAFETY: This is the source address of an IPv4 header.
            Version::V4 => (unsafe { self.outer::<4>(12) }, port).into(),
            Version::V6 => {
                // SAFETY: This is the source address of an IPv6 header.
                let address = Ipv6Addr::from(unsafe { self.outer::<16>(8) });
                let scope = match address.is_unicast_link_local() {
                    true => self.ifindex(),
                    false => 0,
                };
                SocketAddrV6::new(address, port, 0, scope).into()
            }
        }
    }

    /// Returns the address that the datagram was sent to.
    #[inline]
    pub fn destination(&self) -> IpAddr {
        match self.version() {
            // SAFETY: This is the destination address of an IPv4 header.
            Version::V4 => unsafe { self.outer::<4>(16) }.into(),
            // SAFETY: This is the destination address of an IPv6 header.
            Version::V6 => unsafe { self.outer::<16>(24) }.into(),
        }
    }

    /// Returns the index of the device that the datagram came by.
    #[doc(alias = "inet_iif", alias = "inet6_iif")]
    #[inline]
    pub fn ifindex(&self) -> u32 {
        // SAFETY: By the invariant, IP input of this version has filled in the route and the `cb`.
        let ifindex = unsafe {
            match self.version() {
                Version::V4 => bindings::inet_iif(self.0.as_raw()),
                Version::V6 => bindings::inet6_iif(self.0.as_raw()),
            }
        };
        ifindex.unsigned_abs()
    }

    /// Tells whether the datagram was sent to many hosts: to a multicast address, or to the
    /// broadcast address of the link or of a subnet.
    #[doc(alias = "RTCF_BROADCAST")]
    pub fn is_broadcast(&self) -> bool {
        // SAFETY: The route is null or valid until we pass the skb on, by the invariant. It is read
        // as an `rtable` only if it is one, and an `rtable`'s flags are constant.
        let flags = unsafe {
            let dst = bindings::skb_dst(self.0.as_raw());
            match !dst.is_null() && family_of(dst) == bindings::AF_INET {
                true => (*dst.cast::<bindings::rtable>()).rt_flags,
                false => 0,
            }
        };
        flags & bindings::RTCF_BROADCAST != 0 || self.destination().is_multicast()
    }

    /// Tells whether UDP could have given the datagram to a socket with this binding, and has not.
    /// It gives a broadcast to every such socket.
    pub(super) fn could_reach(&self, binding: &Binding) -> bool {
        // SAFETY: By the invariant, it is in IP input of this version.
        let by_its_device = unsafe { binding.covers_device_of(self.as_raw(), self.is_ipv6()) };
        by_its_device && binding.covers(self.destination()) && !self.is_broadcast()
    }

    /// Tells whether no checksum at all covers the datagram's addresses.
    #[inline]
    pub(super) fn is_unchecked(&self) -> bool {
        self.is_ipv6() && !self.has_checksum()
    }

    /// Tells whether the datagram has a checksum. Over IPv6, nothing else covers its addresses.
    #[inline]
    pub fn has_checksum(&self) -> bool {
        self.0.linear().get(6..UDP_HEADER_LEN) != Some(&[0, 0])
    }

    /// Returns the length of the payload.
    #[inline]
    pub fn payload_len(&self) -> usize {
        self.0.len().saturating_sub(UDP_HEADER_LEN)
    }

    /// Tells whether this stands for several datagrams.
    #[inline]
    pub fn is_merged(&self) -> bool {
        // SAFETY: The shared information is valid, and is not changed while it is shared.
        unsafe { (*self.0.shared_info()).gso_size != 0 }
    }

    /// Returns the first `N` bytes of the payload, after moving them to the linear part if need be.
    #[inline]
    pub fn payload<const N: usize>(&mut self) -> Result<&[u8; N], DropReason> {
        let bytes = self.0.header(const { UDP_HEADER_LEN + N })?;
        bytes.last_chunk().ok_or(DropReason::PKT_TOO_SMALL)
    }

    /// As [`Datagram::payload`], for the `N` bytes that follow the first `offset`.
    #[inline]
    pub fn payload_at<const N: usize>(&mut self, offset: u8) -> Result<&[u8; N], DropReason> {
        let end = const { UDP_HEADER_LEN + N }.saturating_add(offset.into());
        let bytes = self.0.header(end)?;
        bytes.last_chunk().ok_or(DropReason::PKT_TOO_SMALL)
    }

    /// Returns the payload, or its first [`KeyedHeader::MAX_LEN`] bytes if it is longer.
    #[inline]
    pub fn payload_start(&mut self) -> Result<&[u8], DropReason> {
        let end = self.0.len().min(UDP_HEADER_LEN + KeyedHeader::MAX_LEN);
        let bytes = self.0.header(end)?;
        bytes.get(UDP_HEADER_LEN..).ok_or(DropReason::PKT_TOO_SMALL)
    }

    /// Checks a payload that holds its own Internet checksum, as one of GRE can.
    #[doc(alias = "skb_checksum_simple_validate")]
    pub fn validate_payload_checksum(&mut self) -> Result<(), DropReason> {
        // It comes from this host, which has yet to fill in a checksum within the payload.
        let start = self.0.checksum_start().map(usize::from);
        if start.is_some_and(|start| start >= self.0.headroom() + UDP_HEADER_LEN) {
            return Ok(());
        }
        let len = c_int::try_from(self.payload_len()).map_err(|_| DropReason::PKT_TOO_BIG)?;
        // CAST: The UDP header is short.
        // SAFETY: The skb is valid and not shared, and the payload is within it.
        let sum = unsafe {
            // If the card has vouched for one more checksum, it may have meant this one.
            bindings::__skb_reset_checksum_unnecessary(self.as_raw());
            bindings::csum_fold(bindings::skb_checksum(
                self.as_raw(),
                UDP_HEADER_LEN as c_int,
                len,
                0,
            ))
        };
        (sum == 0).then_some(()).ok_or(DropReason::SKB_CSUM)
    }

    /// Drops the datagram, and tells the drop monitor why.
    #[inline]
    pub fn discard(self, reason: DropReason) {
        self.0.discard(reason);
    }

    /// Frees a datagram that has served its purpose. This does not count as a drop.
    #[inline]
    pub fn consume(self) {
        self.0.consume();
    }
}

impl Tunnel {
    /// Passes the payload to the stack, as a packet that this device has received. Congestion marks
    /// are carried inwards as RFC 6040 says.
    ///
    /// The packet is counted, as received or as lost. It is lost if it does not start with the
    /// headers of the device's link layer, or if it met congestion and cannot be marked.
    ///
    /// Of what the host has said about the datagram, such as its mark, priority, hash and
    /// connection, nothing passes to the packet.
    #[doc(alias = "iptunnel_pull_header", alias = "gro_cells_receive")]
    #[inline]
    pub fn deliver(&self, datagram: Datagram<'_>, bh: &Bh) {
        self.deliver_after_header(datagram, 0, bh);
    }

    /// As [`Tunnel::deliver`], for a payload that starts with `header_len` bytes of the driver's
    /// own. The packet is also lost if that number is odd, or if the datagram
    /// [is merged](Datagram::is_merged) and GRO or its sender found the packet elsewhere.
    #[inline]
    pub fn deliver_after_header(&self, datagram: Datagram<'_>, header_len: u8, bh: &Bh) {
        self.deliver_after(datagram, header_len, |_| (), bh);
    }

    /// `finish` gets the packet last, when it is not shared and has no route.
    #[inline]
    pub(super) fn deliver_after(
        &self,
        mut datagram: Datagram<'_>,
        header_len: u8,
        finish: impl FnOnce(*mut bindings::sk_buff),
        bh: &Bh,
    ) {
        if let Err((loss, reason)) = self.decapsulate(&mut datagram, header_len) {
            self.count_loss(loss, bh);
            return datagram.discard(reason);
        }
        finish(datagram.as_raw());
        let len = datagram.0.len();
        // SAFETY: The skb is not shared and is ready for this device. With a `Bh` we have the
        // transport before it is shut down.
        if unsafe { self.transport().cells.receive(datagram.0.into_raw(), bh) } {
            self.count_rx(len, bh);
        }
    }

    /// Afterwards the invariants of `datagram` no longer hold: only its skb may be used.
    #[inline(always)]
    fn decapsulate(&self, datagram: &mut Datagram<'_>, header_len: u8) -> Result<(), Lost> {
        if irqs_disabled() {
            return Err((Loss::RxDropped, DropReason::DEV_READY));
        }
        let link_layer = self.transport().framing().link_layer;
        let at = UDP_HEADER_LEN + usize::from(header_len);
        let network = Network::find(&mut datagram.0, at, link_layer).map_err(|why| match why {
            DropReason::PKT_TOO_SMALL => (Loss::RxLength, why),
            _ => (Loss::RxDropped, why),
        })?;
        // Taking an odd number of bytes out would spoil the sum of the rest.
        if at % 2 != 0 || (datagram.is_merged() && !is_merged_at(&datagram.0, at, &network)) {
            return Err((Loss::RxFrame, DropReason::DEV_HDR));
        }

        // SAFETY: Both kinds of header are longer than that.
        let outer = datagram.version().dsfield(unsafe { datagram.outer(0) }) & ECN_MASK;
        let marked = (network.ip).filter(|(_, inner)| outer != 0 && outer != inner & ECN_MASK);
        if let Some((_, inner)) = marked {
            log_unused_ecn(self, datagram, outer, inner & ECN_MASK);
        }

        let skb = &mut datagram.0;
        let raw = skb.as_raw();
        // CAST: `at` is less than 300.
        // SAFETY: The skb is not shared, and `&mut` shows that no slice of it exists. It then
        // starts with the packet. The stack flushes what it has queued for a device before it frees
        // the device.
        unsafe {
            // It is scrubbed as if it changed namespace, which also clears its mark.
            if bindings::__iptunnel_pull_header(raw, at as c_int, 0, true, true) != 0 {
                return Err((Loss::RxDropped, DropReason::NOMEM));
            }
            network.describe(skb, self);
            inner::scrub(skb);
            (*skb.fields()).priority = 0;
            // All inner flows have one outer flow.
            bindings::skb_clear_hash(raw);
            // UDP set this for the outer checksum. Packet sockets would take it for the inner.
            bindings::skb_csum_valid_set(raw, false);
        }

        if let Some((version, inner)) = marked {
            let end = usize::from(network.offset) + version.header_len();
            skb.make_writable(end)
                .map_err(|why| (Loss::RxDropped, why))?;
            // SAFETY: The network header is whole and writable, and no slice of it is in use.
            if unsafe { bindings::INET_ECN_decapsulate(raw, outer, inner) } > 1 {
                return Err((Loss::RxFrame, DropReason::IP_TUNNEL_ECN));
            }
        }

        if link_layer == LinkLayer::Ethernet {
            // SAFETY: The skb is not shared, and starts with a linear Ethernet header, which stays
            // where it is when it is pulled. The device is an Ethernet device.
            unsafe {
                let header = (*raw).data;
                (*skb.fields()).protocol = bindings::eth_type_trans(raw, self.as_raw());
                bindings::skb_postpull_rcsum(raw, header.cast(), bindings::ETH_HLEN);
                bindings::skb_reset_network_header(raw);
            }
        }
        Ok(())
    }
}

/// How a packet is counted and dropped.
type Lost = (Loss, DropReason);

/// Tells whether whoever merged `skb` found the inner packet `at` bytes in, with the headers that
/// we have found. GRO goes by a header's own word, and the driver may not have checked that.
#[inline]
fn is_merged_at(skb: &SkBuff<UdpRx<'_>>, at: usize, network: &Network) -> bool {
    let start = skb.headroom() + at;
    // SAFETY: The skb is valid, and is not shared.
    let [link, inner] = unsafe {
        let fields = skb.fields();
        [(*fields).inner_mac_header, (*fields).inner_network_header].map(usize::from)
    };
    let ours = start + usize::from(network.offset);
    match (network.offset, network.ip) {
        (0, _) => inner == ours,
        (_, Some(_)) => link == start && inner == ours,
        // Behind MPLS labels, it is the IP header that is noted.
        (_, None) => link == start && inner >= ours,
    }
}

/// Logs the pairs of ECN fields that no standard sender or router makes (RFC 6040, section 4.2).
#[cold]
fn log_unused_ecn(dev: &Device, datagram: &Datagram<'_>, outer: u8, inner: u8) {
    const NOT_ECT: u8 = 0;
    const ECT_1: u8 = 1;
    const ECT_0: u8 = 2;
    const CE: u8 = 3;

    let unused = matches!((inner, outer), (NOT_ECT, _) | (ECT_1, ECT_0) | (CE, ECT_1));
    if unused && net_ratelimit() {
        let source = datagram.source().ip();
        pr_info!("{dev}: unused ECN combination from {source:?}: outer {outer}, inner {inner}\n");
    }
}
