// SPDX-License-Identifier: GPL-2.0

//! Tunnel metadata, by which routes, tc and BPF drive one device that serves many peers.
//!
//! C header: [`include/net/dst_metadata.h`](srctree/include/net/dst_metadata.h)

use super::{
    rx::Datagram,
    transport::Tunnel, //
};
use crate::{
    bindings,
    net::{
        context::Bh,
        dev::Loss,
        route::from_be32,
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        }, //
    },
    prelude::*,
    types::ScopeGuard, //
};
use core::net::IpAddr;

// The flags are one word.
static_assert!(bindings::__IP_TUNNEL_FLAG_NUM <= c_ulong::BITS);

/// What the outer headers of a packet are to say. A number that is zero was not given.
#[doc(alias = "ip_tunnel_info", alias = "ip_tunnel_key")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TunnelInfo {
    /// The key or network identifier.
    #[doc(alias = "tun_id")]
    pub id: u64,
    /// The address to send from, if one is given.
    pub source: Option<IpAddr>,
    /// The address to send to.
    pub destination: IpAddr,
    /// The port to send to.
    pub port: u16,
    /// The TOS or traffic class.
    pub dsfield: u8,
    /// The TTL or hop limit.
    pub hop_limit: u8,
    /// The flow label.
    pub flow_label: u32,
    /// Whether Don't Fragment is asked for.
    pub dont_fragment: bool,
    /// Whether a checksum is asked for.
    pub checksum: bool,
}

impl SkBuff<Tx<'_>> {
    /// Returns where the packet's route, a tc action or a BPF program has said to send it.
    #[doc(alias = "skb_tunnel_info")]
    pub fn tunnel_info(&self) -> Option<TunnelInfo> {
        // SAFETY: The packet's route is valid, by its state, and holds the result. That of a BPF
        // program belongs to this CPU, and no program runs during the copy.
        let (mode, key) = unsafe {
            let info = bindings::skb_tunnel_info(self.as_raw()).as_ref()?;
            (u32::from(info.mode), info.key)
        };
        // A packet that was received keeps what its own datagram said.
        if mode & bindings::IP_TUNNEL_INFO_TX == 0 {
            return None;
        }
        // SAFETY: Each member of the unions is plain integers, and the key is zeroed when made.
        let [source, destination]: [IpAddr; 2] = unsafe {
            match mode & bindings::IP_TUNNEL_INFO_IPV6 {
                0 => [key.u.ipv4.src, key.u.ipv4.dst].map(|addr| from_be32(addr).into()),
                _ => [key.u.ipv6.src, key.u.ipv6.dst].map(|addr| addr.in6_u.u6_addr8.into()),
            }
        };
        let [flags] = key.tun_flags;
        Some(TunnelInfo {
            id: u64::from_be(key.tun_id),
            source: (!source.is_unspecified()).then_some(source),
            destination,
            port: u16::from_be(key.tp_dst),
            dsfield: key.tos,
            hop_limit: key.ttl,
            flow_label: u32::from_be(key.label),
            dont_fragment: flags & (1 << bindings::IP_TUNNEL_DONT_FRAGMENT_BIT) != 0,
            checksum: flags & (1 << bindings::IP_TUNNEL_CSUM_BIT) != 0,
        })
    }
}

impl Tunnel {
    /// Returns the firewall mark of a packet, or zero if it is not that of the socket's namespace.
    pub fn mark(&self, skb: &SkBuff<Tx<'_>>) -> u32 {
        match self.net() == self.transport().home.net() {
            // SAFETY: The packet is valid, and both members of the union are plain integers.
            true => unsafe { (*skb.fields()).__bindgen_anon_4.mark },
            false => 0,
        }
    }

    /// As [`Tunnel::deliver_after_header`], and the packet takes `id` and what the outer headers
    /// said along, for rules, tc and BPF to match.
    #[doc(alias = "udp_tun_rx_dst", alias = "collect_md")]
    pub fn deliver_with_metadata(&self, datagram: Datagram<'_>, header_len: u8, id: u64, bh: &Bh) {
        let family = match datagram.is_ipv6() {
            true => bindings::AF_INET6,
            false => bindings::AF_INET,
        };
        let flags: c_ulong = 1 << bindings::IP_TUNNEL_KEY_BIT;
        // CAST: An address family is small, and a `metadata_dst` starts with its `dst_entry`.
        // SAFETY: By the invariants of a datagram, its IP header is of this family, and both that
        // and its UDP header are linear.
        let dst: *mut bindings::dst_entry = unsafe {
            bindings::udp_tun_rx_dst(datagram.as_raw(), family as u16, &flags, id.to_be(), 0).cast()
        };
        if dst.is_null() {
            self.count_loss(Loss::RxDropped, bh);
            return datagram.discard(DropReason::NOMEM);
        }
        // SAFETY: We own the reference, unless the guard is dismissed.
        let dst = ScopeGuard::new_with_data(dst, |dst| unsafe { bindings::dst_release(dst) });
        // SAFETY: The packet is not shared and has no route. It takes over our reference.
        let attach = |skb| unsafe { bindings::skb_dst_set(skb, dst.dismiss()) };
        self.deliver_after(datagram, header_len, attach, bh);
    }
}
