// SPDX-License-Identifier: GPL-2.0

//! What a tunnel's device holds: the socket, the routes, the receive queues and the deferred calls.

use super::{
    binding::SocketConfig,
    framing::{
        FindKey,
        Framing,
        LinkLayer,
        Payload,
        SharedFraming, //
    },
    sharing::{
        Applicant,
        Member, //
    },
    socket::Callbacks, //
};
use crate::{
    bindings,
    net::{
        context::{
            irqs_disabled,
            Bh,
            Rtnl, //
        },
        dev::{
            Device,
            Setup,
            SoftDevice, //
        },
        gro_cells::GroCells,
        namespace::Dependency,
        route::{
            Flow,
            Route,
            RouteCache,
            Transforms, //
        }, //
    },
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        rcu, //
    },
    time::{
        msecs_to_jiffies,
        Msecs, //
    },
    types::Opaque, //
};
use core::{
    net::SocketAddr,
    ptr, //
};

/// A device whose transport is a UDP socket.
pub type Tunnel = SoftDevice<UdpTransport>;

/// The transport of a [`Tunnel`].
///
/// Its namespace is the request's `link-netns`, or else that of the process that created the
/// device, and stays the same when the device is moved.
///
/// # Invariants
///
/// - It is the transport of the `Private<T>` in `home.dev()`, and `callbacks`, `find_key`, `timer`
///   and `work` are for that `T`.
/// - `member` is null, or is from a `KBox` that we own, and has this transport as its owner. It
///   changes under the RTNL, and the old one lasts for a grace period. It has not left its socket
///   until the transport is shut down.
/// - `retired` is null, or is the member before, which has left and which we still own.
/// - While `running` is set, and for an RCU grace period after, the device is registered, its data
///   is whole and the transport is not shut down.
/// - Whoever has it together with an `Rtnl` or a `Bh` has it before it is shut down. Until then
///   `home` is attached, so its namespace is valid, and `cells` is not destroyed.
pub struct UdpTransport {
    pub(super) running: Atomic<bool>,
    pub(super) framing: SharedFraming,
    pub(super) member: Atomic<*mut c_void>,
    pub(super) retired: Atomic<*mut c_void>,
    pub(super) callbacks: Callbacks,
    pub(super) find_key: FindKey,
    pub(super) routes: RouteCache,
    pub(super) cells: GroCells,
    pub(super) home: Dependency,
    /// Not an `HrTimer`, which calls back in a hard interrupt and is not merged with other timers.
    pub(super) timer: Opaque<bindings::timer_list>,
    /// Not a `DelayedWork`, which must own a reference to what it runs on, and cannot be cancelled.
    /// A device's private area has no reference count.
    pub(super) work: Opaque<bindings::delayed_work>,
    /// How long `work` last waited for the RTNL.
    pub(super) work_backoff: Atomic<Msecs>,
}

// SAFETY: Nothing in it is tied to a thread.
unsafe impl Send for UdpTransport {}

// SAFETY: Each part is constant, is atomic, has a lock of its own, or is reached only with a token.
unsafe impl Sync for UdpTransport {}

impl UdpTransport {
    /// Says what the device's datagrams hold, and sets its link layer, headroom and range of MTUs
    /// to match. An Ethernet device gets a random address, unless the user has given one.
    ///
    /// # Errors
    ///
    /// - [`EINVAL`] if the header's length is odd, the device's MTU leaves no room for it, the
    ///   framing has already been set, or there already is a socket.
    /// - [`EADDRNOTAVAIL`] if the user's address is not fit for an Ethernet device.
    #[doc(alias = "ether_setup")]
    pub fn set_framing(&self, setup: &mut Setup<'_>, framing: Framing) -> Result {
        let dev = setup.as_raw();
        // SAFETY: A `Setup` has the unregistered device to itself.
        let (mtu, queue_len) = unsafe { ((*dev).mtu, (*dev).tx_queue_len) };
        if dev != self.home.dev()
            || self.framing() != Framing::BARE_IP
            || !self.member.load(Acquire).is_null()
            || framing.header_len % 2 != 0
            || mtu > framing.max_mtu()
        {
            return Err(EINVAL);
        }

        if framing.link_layer == LinkLayer::Ethernet {
            // SAFETY: As above. `dev_addr` has room for an address of any length.
            unsafe {
                let has_address = u32::from((*dev).addr_assign_type) == bindings::NET_ADDR_SET;
                if has_address && bindings::eth_validate_addr(dev) != 0 {
                    return Err(EADDRNOTAVAIL);
                }
                bindings::ether_setup(dev);
                // The core has already applied what the user asked for.
                ((*dev).mtu, (*dev).tx_queue_len) = (mtu, queue_len);
                if !has_address {
                    bindings::eth_hw_addr_random(dev);
                }
            }
            setup.change_private_flags(
                bindings::netdev_priv_flags_IFF_LIVE_ADDR_CHANGE,
                bindings::netdev_priv_flags_IFF_TX_SKB_SHARING,
            );
        }
        setup.add_headroom(framing.header_len);
        self.framing.set(framing);
        setup.set_mtu_range(bindings::ETH_MIN_MTU..=framing.max_mtu())
    }

    #[inline]
    pub(super) fn framing(&self) -> Framing {
        self.framing.get()
    }

    /// Returns the transport that `member` is of.
    #[inline]
    pub(super) fn of(member: &Member) -> &Self {
        // SAFETY: Only `bind()` makes a member, and names its own transport, which outlasts it.
        unsafe { &*member.owner.cast() }
    }

    /// # Safety
    ///
    /// For as long as it uses the result, the caller must be in one RCU read-side critical section,
    /// or must hold the RTNL and not call `bind()`.
    #[inline]
    pub(super) unsafe fn member(&self) -> Option<&Member> {
        // SAFETY: By the invariant and the safety requirement.
        unsafe { self.member.load(Acquire).cast::<Member>().as_ref() }
    }

    /// Gives the tunnel a socket, or changes to another before it lets go of the old. Tunnels with
    /// the same address, port and device get one socket. On failure nothing has changed.
    ///
    /// # Errors
    ///
    /// - [`EADDRINUSE`] if the port is another owner's, even one that has offered to share it.
    /// - [`EEXIST`] if a tunnel that could get the same datagrams has the same selector, or
    ///   [`EBUSY`] if either's selector takes all.
    /// - [`EPROTOTYPE`] if only one of two tunnels on the port has keys, or if neither has and
    ///   their framings differ.
    /// - [`EACCES`] if the port is privileged.
    /// - [`ENODEV`] if there is no device `ifindex`, or [`ELOOP`] if it is the tunnel itself.
    /// - [`EAFNOSUPPORT`] for an IPv6 address on a kernel without IPv6.
    #[doc(alias = "udp_sock_create", alias = "setup_udp_tunnel_sock")]
    pub fn bind(&self, config: &SocketConfig, rtnl: &Rtnl) -> Result {
        let old = self.member.load(Acquire).cast::<Member>();
        // SAFETY: The RTNL keeps the member until we replace it below.
        match unsafe { old.as_ref() }.filter(|old| old.socket.binding() == config.binding()) {
            Some(old) if old.selector == config.selector => {
                // SAFETY: It has not left, by the invariants.
                unsafe { old.set_options(config, rtnl) };
                return Ok(());
            }
            None if config.ifindex != 0 => drop(self.device(config.ifindex, rtnl)?),
            _ => (),
        }

        let applicant = Applicant {
            net: self.home.net(),
            // SAFETY: The device is allocated, and the core has set this before `newlink`.
            kind: unsafe { (*self.home.dev()).rtnl_link_ops },
            callbacks: self.callbacks,
            payload: match config.selector.is_keyed() {
                true => Payload::Keyed(self.find_key),
                false => Payload::Plain(self.framing()),
            },
            owner: ptr::from_ref(self).cast(),
        };
        // SAFETY: By the invariants, the namespace is valid until we are shut down. All devices of
        // a kind have one `T`, and so the same callbacks. The new member leaves here or when we are
        // shut down, and is freed a grace period later.
        let new = unsafe { Member::join(&applicant, config, old, rtnl) }?;
        // INVARIANT: We own the new member, and hold the RTNL.
        self.member.store(new.cast(), Release);
        if !old.is_null() {
            // SAFETY: After the grace period nothing sends by the old member, and nothing receives
            // by the one before it. The old one is kept for another, without holding the driver up.
            unsafe {
                bindings::synchronize_net();
                (*old).leave(rtnl);
                free(self.retired.xchg(old.cast(), Relaxed));
            }
        }
        Ok(())
    }

    /// Returns the port of the socket, which the kernel may have chosen, or zero if there is none.
    pub fn port(&self, _rtnl: &Rtnl) -> u16 {
        // SAFETY: We hold the RTNL.
        unsafe { self.member() }.map_or(0, |member| member.socket.binding().port)
    }

    /// Tells whether the device that the socket is bound to, if any, is still there.
    /// [`Handler::timer`](super::Handler::timer) is called when that changes.
    pub fn has_device(&self) -> bool {
        let _rcu = rcu::read_lock();
        // SAFETY: We hold the guard.
        unsafe { self.member() }.is_none_or(|member| member.socket.has_device())
    }

    /// Returns the device `ifindex` of the transport's namespace. It is valid under the RTNL.
    fn device(&self, ifindex: u32, _rtnl: &Rtnl) -> Result<*mut bindings::net_device> {
        let ifindex = ifindex.try_into().map_err(|_| ENODEV)?;
        // SAFETY: The namespace is valid, by the invariant, and the RTNL is held.
        let dev = unsafe { bindings::__dev_get_by_index(self.home.net(), ifindex) };
        match dev {
            _ if dev.is_null() => Err(ENODEV),
            _ if dev == self.home.dev() => Err(ELOOP),
            _ => Ok(dev),
        }
    }

    /// Tells whether the device `ifindex` of the transport's namespace is up and has its carrier.
    #[doc(alias = "netif_running", alias = "netif_carrier_ok")]
    pub fn link_is_up(&self, ifindex: u32, _bh: &Bh) -> bool {
        let Ok(ifindex) = ifindex.try_into() else {
            return false;
        };
        let _rcu = rcu::read_lock();
        // SAFETY: The namespace is valid, by the invariant. The device is null, or is valid while
        // we hold the guard.
        unsafe {
            let dev = bindings::dev_get_by_index_rcu(self.home.net(), ifindex);
            !dev.is_null() && bindings::netif_running(dev) && Device::from_raw(dev).has_carrier()
        }
    }

    /// Returns the time by the timer's clock, in milliseconds. It is never zero, moves in ticks,
    /// and is cheap enough to read for each packet.
    #[doc(alias = "get_jiffies_64")]
    #[inline]
    pub fn now() -> u64 {
        // SAFETY: These only read the clock, and compute.
        unsafe { bindings::jiffies64_to_msecs(bindings::get_jiffies_64()) }
    }

    /// Has [`Handler::timer`](super::Handler::timer) called once, about `delay` milliseconds from
    /// now, or sooner if the timer is already set to expire sooner. The call is left out if the
    /// device is down by then.
    #[doc(alias = "timer_reduce")]
    pub fn start_timer(&self, delay: Msecs) {
        // SAFETY: `jiffies` is declared `volatile`, to be read in this way.
        let now = unsafe { (&raw const bindings::jiffies).read_volatile() };
        let expires = now.wrapping_add(msecs_to_jiffies(delay));
        // SAFETY: The timer is set up and does not move. Once it is shut down, this does nothing.
        unsafe { bindings::timer_reduce(self.timer.get(), expires) };
    }

    /// Has [`Handler::work`](super::Handler::work) called once, about `delay` milliseconds from
    /// now, unless a call is already due.
    #[doc(alias = "queue_delayed_work")]
    pub fn schedule_work(&self, delay: Msecs) {
        let delay = msecs_to_jiffies(delay);
        // SAFETY: The item is set up and does not move. Once it is disabled, this does nothing.
        unsafe { bindings::queue_delayed_work(bindings::system_dfl_wq, self.work.get(), delay) };
    }

    /// Forgets the routes that [`Tunnel::cache_route`] has stored, on every CPU.
    #[doc(alias = "dst_cache_reset")]
    pub fn flush_routes(&self) {
        self.routes.flush();
    }

    /// # Safety
    ///
    /// The caller must hold the RTNL, or have a `Bh`, for `'a`.
    pub(super) unsafe fn lookup<'a>(
        &self,
        flow: &Flow,
        transforms: Transforms,
    ) -> Result<Route<'a>> {
        // SAFETY: By the safety requirement and the invariants, the socket is valid for this call,
        // and its namespace for `'a`.
        let route = unsafe {
            let sk = self.member().ok_or(ENOTCONN)?.sk;
            Route::lookup(self.home.net(), sk, flow, transforms)?
        };
        if route.dev(&rcu::read_lock()) == self.home.dev() {
            return Err(ELOOP);
        }
        Ok(route)
    }

    /// Returns the MTU of the device that `flow` would leave by. If there is no flow or it has no
    /// route, returns that of the device that the socket is bound to, if any.
    pub fn underlay_mtu(&self, flow: Option<&Flow>, rtnl: &Rtnl) -> Option<u32> {
        // While IPsec waits for keys, its route leads to the loopback device.
        // SAFETY: The RTNL is held until the route is dropped.
        let route = flow.and_then(|flow| unsafe { self.lookup(flow, Transforms::Ignore) }.ok());
        let dev = match route {
            Some(route) => route.dev(&rcu::read_lock()),
            None => {
                // SAFETY: We hold the RTNL.
                let ifindex = unsafe { self.member() }?.socket.binding().ifindex;
                self.device(ifindex, rtnl).ok()?
            }
        };
        // SAFETY: No device is unregistered while we hold the RTNL, and one that was earlier is
        // not found by a lookup. The MTU of a VRF says nothing of its ports.
        unsafe { (!bindings::netif_is_l3_master(dev)).then(|| Device::from_raw(dev).mtu()) }
    }
}

/// # Safety
///
/// `member` must be null, or a [`Member`] that the caller owns and that left a grace period ago.
unsafe fn free(member: *mut c_void) {
    if !member.is_null() {
        // SAFETY: It is from a `KBox`, and nobody else can still reach it.
        drop(unsafe { KBox::from_raw(member.cast::<Member>()) });
    }
}

impl Drop for UdpTransport {
    fn drop(&mut self) {
        // SAFETY: We own both. The later one left when we were shut down, a grace period ago.
        unsafe {
            free(*self.member.get_mut());
            free(*self.retired.get_mut());
        }
    }
}

impl Tunnel {
    /// Looks up the route for `flow`, in the socket's namespace. Gives [`ELOOP`] if it leads into
    /// this device, [`ENOTCONN`] if there is no socket, and [`EAGAIN`] if interrupts are off.
    #[doc(alias = "ip_route_output_flow", alias = "ip6_dst_lookup_flow")]
    pub fn route<'a>(&'a self, flow: &Flow, _bh: &'a Bh) -> Result<Route<'a>> {
        if irqs_disabled() {
            return Err(EAGAIN);
        }
        // SAFETY: We have a `Bh` for `'a`.
        unsafe { self.transport().lookup(flow, Transforms::Apply) }
    }

    /// Remembers `route` for this CPU, in place of the one before.
    #[doc(alias = "dst_cache_set_ip4", alias = "dst_cache_set_ip6")]
    pub fn cache_route(&self, route: &Route<'_>, bh: &Bh) {
        self.transport().routes.set(route, bh);
    }

    /// Returns the route that this CPU has cached, if it is still good and is of the family of
    /// `destination`. Nothing else is compared: call [`UdpTransport::flush_routes`] when the flow
    /// changes.
    #[doc(alias = "dst_cache_get_ip4", alias = "dst_cache_get_ip6")]
    #[inline(always)]
    pub fn cached_route<'a>(&'a self, destination: &SocketAddr, bh: &'a Bh) -> Option<Route<'a>> {
        self.transport().routes.get(destination.is_ipv6(), bh)
    }
}
