// SPDX-License-Identifier: GPL-2.0

//! Opening a tunnel socket.

use super::{
    binding::{
        bind,
        Binding, //
    },
    framing::Payload,
    gro, //
};
use crate::{
    bindings,
    error::to_result,
    prelude::*,
    types::ScopeGuard, //
};
use core::net::{
    IpAddr,
    Ipv4Addr,
    Ipv6Addr, //
};

/// What UDP calls for a socket, besides GRO.
#[derive(Clone, Copy)]
pub(super) struct Callbacks {
    pub(super) encap_rcv: bindings::udp_tunnel_encap_rcv_t,
    pub(super) encap_err_rcv: bindings::udp_tunnel_encap_err_rcv_t,
}

/// Returns a new socket. It may overlap `rivals`, and no other.
///
/// # Safety
///
/// - `net` must be valid, and the RTNL must be held.
/// - `rivals` must yield sockets of `net` that this function has returned, and must not sleep.
/// - The callbacks must be fit for a socket whose user data is `data`. That must stay valid until
///   an RCU grace period after the socket is released, or after this call if it fails.
pub(super) unsafe fn open(
    net: *mut bindings::net,
    binding: &Binding,
    rivals: impl Iterator<Item = *mut bindings::sock> + Clone,
    callbacks: Callbacks,
    data: *const Payload,
) -> Result<*mut bindings::sock> {
    let address = binding.address.unwrap_or_else(|| {
        // SAFETY: This reads a boot parameter.
        match unsafe { bindings::ipv6_mod_enabled() } {
            true => Ipv6Addr::UNSPECIFIED.into(),
            false => Ipv4Addr::UNSPECIFIED.into(),
        }
    });
    let family = match address {
        IpAddr::V4(_) => bindings::AF_INET,
        IpAddr::V6(_) => bindings::AF_INET6,
    };

    // Not `udp_sock_create()`, which binds before any option can be set.
    let mut socket = core::ptr::null_mut();
    // CAST: These constants are small.
    // SAFETY: The namespace is valid, by the safety requirement.
    to_result(unsafe {
        let kind = bindings::sock_type_SOCK_DGRAM as c_int;
        bindings::sock_create_kern(net, family as c_int, kind, 0, &mut socket)
    })?;
    // SAFETY: The socket is new and ours. The guard is its only owner.
    let sk = ScopeGuard::new_with_data(unsafe { (*socket).sk }, |sk| unsafe {
        bindings::udp_tunnel_sock_release(sk)
    });

    let mut hooks = bindings::udp_tunnel_sock_cfg {
        sk_user_data: data.cast_mut().cast(),
        encap_type: 1,
        encap_rcv: callbacks.encap_rcv,
        encap_err_lookup: Some(encap_err_lookup),
        encap_err_rcv: callbacks.encap_err_rcv,
        encap_destroy: None,
        gro_receive: Some(gro::receive),
        gro_complete: Some(gro::complete),
    };

    // SAFETY: The socket is a UDP socket that only we know, and is IPv6 where that is asked about.
    // `data` outlasts it, by the safety requirement.
    unsafe {
        if binding.ifindex != 0 {
            let ifindex = binding.ifindex.try_into()?;
            to_result(bindings::sock_bindtoindex(*sk, ifindex, true))?;
        }
        if address.is_ipv6() {
            bindings::sk_ipv6only_set(*sk, binding.address.is_some());
        }
        bindings::ip_sock_set_freebind(*sk);

        // A datagram can come as soon as the socket is bound, and nobody reads its queue. The rest
        // of the set-up has to wait, as it depends on what the socket is bound to.
        bindings::rcu_assign_sk_user_data(*sk, hooks.sk_user_data);
        bindings::udp_sk_encap_type_set(*sk, hooks.encap_type);
        bindings::udp_sk_encap_rcv_set(*sk, hooks.encap_rcv);
        bindings::udp_allow_gso(*sk);
        bindings::udp_tunnel_encap_enable(*sk);
    }

    // SAFETY: The socket is valid and not locked.
    let bind = || unsafe { bind(socket, address, binding.port) };
    if rivals.clone().next().is_none() {
        bind()?;
    } else {
        // To pass over the rivals, all offer to share the port for a moment. That also lets in any
        // program that has offered to share. Look for one before, to take none of its datagrams,
        // and after, in case it has come meanwhile.
        let ours = rivals.chain([*sk]);
        // SAFETY: The namespace is valid, and we may sleep.
        let check = || match unsafe { binding.is_taken(net, ours.clone()) } {
            true => Err(EADDRINUSE),
            false => Ok(()),
        };
        let set_reuse = |reuse| {
            for sk in ours.clone() {
                // SAFETY: The socket is valid, and only we write its options, under the RTNL.
                unsafe { bindings::sk_reuse_set(sk, reuse) };
            }
        };
        check()?;
        set_reuse(bindings::SK_CAN_REUSE);
        let result = bind();
        set_reuse(bindings::SK_NO_REUSE);
        result.and_then(|()| check())?;
    }

    // SAFETY: The socket is a bound UDP socket of `net`. The callbacks are fit for it, by the
    // safety requirement, and GRO's find a `Payload` at its user data.
    unsafe { bindings::setup_udp_tunnel_sock(net, *sk, &mut hooks) };
    Ok(sk.dismiss())
}

/// Claims every ICMP error that UDP has matched to our port. The driver looks closer.
extern "C" fn encap_err_lookup(_sk: *mut bindings::sock, _skb: *mut bindings::sk_buff) -> c_int {
    0
}
