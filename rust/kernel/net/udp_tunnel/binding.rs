// SPDX-License-Identifier: GPL-2.0

//! Addresses and ports to listen to, and who else has them.

use super::table::Selector;
use crate::{
    bindings,
    error::to_result,
    net::route::{
        from_be32,
        to_be32,
        to_in6, //
    },
    prelude::*, //
};
use core::net::IpAddr;

/// What a tunnel's socket listens to.
#[doc(alias = "udp_port_cfg")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SocketConfig {
    /// The address, which the host need not have yet. An unspecified address stands for all of its
    /// family, and `None` for all of both families.
    pub address: Option<IpAddr>,
    /// The port, or zero to have the kernel choose a free one.
    pub port: u16,
    /// The device or VRF that datagrams must arrive by, or zero.
    pub ifindex: u32,
    /// Which of the port's datagrams are for this tunnel.
    pub selector: Selector,
    /// The firewall mark that the tunnel sends with, so that ICMP errors update the right route.
    pub mark: u32,
    /// Whether to accept IPv6 datagrams that have no checksum.
    pub accept_zero_checksum6: bool,
}

impl SocketConfig {
    /// Takes every datagram for `port`, on every address.
    pub fn new(port: u16) -> Self {
        Self {
            address: None,
            port,
            ifindex: 0,
            selector: Selector::Any,
            mark: 0,
            accept_zero_checksum6: false,
        }
    }

    /// Returns the part that an open socket cannot change.
    pub(super) fn binding(&self) -> Binding {
        Binding {
            address: self.address,
            port: self.port,
            ifindex: self.ifindex,
        }
    }
}

/// What a socket is bound to. The fields are those of a [`SocketConfig`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Binding {
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
    pub(super) ifindex: u32,
}

impl Binding {
    /// Tells whether the socket listens to `address`.
    pub(super) fn covers(&self, address: IpAddr) -> bool {
        self.address.is_none_or(|ours| {
            ours == address || (ours.is_unspecified() && ours.is_ipv6() == address.is_ipv6())
        })
    }

    /// Tells whether the socket listens to the device, or the VRF, that `skb` came by.
    ///
    /// # Safety
    ///
    /// `skb` must be valid, and must be in IP input, of the version that `ipv6` says.
    pub(super) unsafe fn covers_device_of(&self, skb: *mut bindings::sk_buff, ipv6: bool) -> bool {
        // CAST: An interface index is an `int` that is not negative.
        // SAFETY: IP input has filled in the route and the `cb`, and keeps the packet's device.
        unsafe {
            let (dif, sdif) = match ipv6 {
                false => (bindings::inet_iif(skb), bindings::inet_sdif(skb)),
                true => (bindings::inet6_iif(skb), bindings::inet6_sdif(skb)),
            };
            let link = (*skb).__bindgen_anon_1.__bindgen_anon_1.__bindgen_anon_1;
            let net = bindings::dev_net(link.dev);
            bindings::udp_sk_bound_dev_eq(net, self.ifindex as c_int, dif, sdif)
        }
    }

    /// Tells whether one datagram could be for both sockets.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let addresses = (self.address.zip(other.address))
            .is_none_or(|(ours, its)| self.covers(its) || other.covers(ours));
        let devices = self.ifindex == other.ifindex || self.ifindex == 0 || other.ifindex == 0;
        self.port == other.port && addresses && devices
    }

    /// Returns what a socket of any owner is bound to.
    ///
    /// # Safety
    ///
    /// `sk` must be a valid UDP socket.
    unsafe fn of(sk: *const bindings::sock) -> Self {
        // SAFETY: The socket is valid. Its owner can change the address and the device at any time,
        // so each is read once, as `udp_lib_lport_inuse()` does. All are plain integers, as are the
        // other members of their unions.
        unsafe {
            let common = &raw const (*sk).__sk_common;
            let ports = &raw const (*common).__bindgen_anon_3.__bindgen_anon_1;
            let addresses = &raw const (*common).__bindgen_anon_1.__bindgen_anon_1;
            let v4 = from_be32((&raw const (*addresses).skc_rcv_saddr).read_volatile());

            #[cfg_attr(not(CONFIG_IPV6), expect(unused_mut))]
            let mut binding = Self {
                address: Some(v4.into()),
                port: (&raw const (*ports).skc_num).read_volatile(),
                ifindex: (&raw const (*common).skc_bound_dev_if)
                    .read_volatile()
                    .unsigned_abs(),
            };
            #[cfg(CONFIG_IPV6)]
            if u32::from((&raw const (*common).skc_family).read_volatile()) == bindings::AF_INET6 {
                let v6 = (&raw const (*common).skc_v6_rcv_saddr).read_volatile();
                let v6 = crate::net::route::from_in6(v6);
                let both = v6.is_unspecified() && !bindings::ipv6_only_sock(sk);
                binding.address = (!both).then(|| v6.to_canonical());
            }
            binding
        }
    }

    /// Returns this with the port that `sk` has got.
    ///
    /// # Safety
    ///
    /// `sk` must be a valid UDP socket.
    pub(super) unsafe fn with_port_of(self, sk: *const bindings::sock) -> Self {
        // SAFETY: By the safety requirement.
        let port = unsafe { Self::of(sk) }.port;
        Self { port, ..self }
    }

    /// Tells whether a socket of `net` other than `ours` overlaps this, even one that has offered
    /// to share its port. `bind()` cannot tell, as long as it is asked to pass over one of ours.
    ///
    /// # Safety
    ///
    /// `net` must be valid, and interrupts must be on.
    pub(super) unsafe fn is_taken(
        &self,
        net: *mut bindings::net,
        ours: impl Iterator<Item = *mut bindings::sock> + Clone,
    ) -> bool {
        // SAFETY: By the safety requirement. The closure is given valid sockets.
        let other = unsafe {
            find_on_port(net, self.port, |sk| {
                let overlaps = self.overlaps(&Self::of(sk));
                (overlaps && ours.clone().all(|own| own != sk)).then_some(())
            })
        };
        other.is_some()
    }
}

/// Returns the first result that `look` gives for a UDP socket of `net` that has `port`. `look`
/// runs under a spinlock, which keeps the socket.
///
/// # Safety
///
/// `net` must be valid, and interrupts must be on.
pub(super) unsafe fn find_on_port<R>(
    net: *mut bindings::net,
    port: u16,
    look: impl Fn(*mut bindings::sock) -> Option<R>,
) -> Option<R> {
    let mut found = None;
    // SAFETY: The table lives as long as `net`. We hold the slot's lock while we follow its list,
    // which keeps each socket, and take it with bottom halves off as UDP does.
    unsafe {
        let slot = bindings::udp_hashslot(bindings::net_udp_table(net), net, port.into());
        bindings::spin_lock_bh(&raw mut (*slot).lock);
        let mut sk = bindings::sk_head(&raw const (*slot).__bindgen_anon_1.head);
        while !sk.is_null() && found.is_none() {
            if Binding::of(sk).port == port && bindings::sock_net(sk) == net {
                found = look(sk);
            }
            sk = bindings::sk_next(sk);
        }
        bindings::spin_unlock_bh(&raw mut (*slot).lock);
    }
    found
}

/// # Safety
///
/// `socket` must be valid and not locked.
pub(super) unsafe fn bind(socket: *mut bindings::socket, address: IpAddr, port: u16) -> Result {
    // SAFETY: By the safety requirement. Both callers below pass an address of `len` bytes.
    let bind = |address: *mut c_void, len: usize| unsafe {
        // CAST: A socket address is short.
        to_result(bindings::kernel_bind(socket, address.cast(), len as c_int))
    };
    // CAST: The address families are small.
    match address {
        IpAddr::V4(address) => {
            let mut sin = bindings::sockaddr_in {
                sin_family: bindings::AF_INET as u16,
                sin_port: port.to_be(),
                ..pin_init::zeroed()
            };
            sin.sin_addr.s_addr = to_be32(address);
            bind((&raw mut sin).cast(), size_of_val(&sin))
        }
        IpAddr::V6(address) => {
            let mut sin6 = bindings::sockaddr_in6 {
                sin6_family: bindings::AF_INET6 as u16,
                sin6_port: port.to_be(),
                sin6_addr: to_in6(address),
                ..pin_init::zeroed()
            };
            bind((&raw mut sin6).cast(), size_of_val(&sin6))
        }
    }
}
