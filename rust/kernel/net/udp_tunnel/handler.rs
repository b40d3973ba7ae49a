// SPDX-License-Identifier: GPL-2.0

//! The driver's callbacks, and the life of the transport that makes them.

use super::{
    events,
    framing::{
        Framing,
        KeyedHeader,
        Payload,
        SharedFraming, //
    },
    icmp::{
        IcmpReport,
        Quote, //
    },
    rx::Datagram,
    sharing::{
        Member,
        Socket, //
    },
    socket::Callbacks,
    table::Selector,
    transport::{
        Tunnel,
        UdpTransport, //
    },
    tx, //
};
use crate::{
    bindings,
    container_of,
    net::{
        context::{
            Bh,
            Rtnl, //
        },
        dev::{
            ops::{
                sealed::{
                    LifeCycle,
                    Token, //
                },
                Private, //
            },
            Device,
            Loss,
            Operations,
            Setup,
            Transport, //
        },
        gro_cells::GroCells,
        namespace::{
            self,
            Dependency, //
        },
        route::RouteCache,
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        }, //
    },
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        Relaxed,
        Release, //
    },
    types::Opaque, //
};

/// What a [`UdpTransport`] calls. A method that gets a [`Bh`] is called only while the device is
/// up, and can run on many CPUs at once. What it sends or delivers with interrupts off is dropped.
pub trait Handler: Operations<Transport = UdpTransport> {
    /// Reads the header of a datagram for a port whose tunnels have [keys](Selector::Key). `start`
    /// is the payload, or its first [`KeyedHeader::MAX_LEN`] bytes. After an error the datagram is
    /// for no tunnel.
    ///
    /// It is called for GRO and for ICMP errors too, so it must not count anything.
    fn find_key(_start: &[u8]) -> Result<KeyedHeader, DropReason> {
        Err(DropReason::UNHANDLED_PROTO)
    }

    /// Handles a datagram that the tunnel's [`Selector`] takes, or took until just now. If it has
    /// a checksum, that was right.
    ///
    /// One that is for no tunnel counts as a drop of the socket, and of the device if only one uses
    /// the port.
    #[doc(alias = "encap_rcv")]
    fn receive(&self, tunnel: &Tunnel, datagram: Datagram<'_>, bh: &Bh);

    /// Handles an ICMP error about a datagram that held an IP packet for this device. Anyone can
    /// send one, so check that the tunnel would have sent the datagram that `report` describes.
    ///
    /// `inner` is a copy of as much of that packet as the error quotes, and is fit to be passed to
    /// [`Tunnel::icmp_send`]. The kernel has already lowered the outer route's MTU if the error
    /// asks for it. For an Ethernet device that is all, and this is not called.
    #[doc(alias = "encap_err_rcv")]
    fn receive_error(
        &self,
        _tunnel: &Tunnel,
        inner: SkBuff<Tx<'_>>,
        _report: &IcmpReport,
        _bh: &Bh,
    ) {
        inner.consume();
    }

    /// Called when the time given to [`UdpTransport::start_timer`] has passed, and soon after
    /// [`UdpTransport::has_device`] has changed.
    fn timer(&self, _tunnel: &Tunnel, _bh: &Bh) {}

    /// Does what [`UdpTransport::schedule_work`] was called for, such as a change to the device
    /// that a packet has asked for. It may sleep, and the device may be down.
    ///
    /// Afterwards the stack acts on a change of the carrier at once. By itself it takes up to a
    /// second over a loss, and handles only a hundred devices in each.
    fn work(&self, _tunnel: &Tunnel, _rtnl: &Rtnl) {}
}

/// Returns the driver's data and the device, if the device is up.
///
/// # Safety
///
/// `T` must be the type of the data of the transport's device.
#[inline]
unsafe fn enter<'a, T: Handler>(
    transport: &'a UdpTransport,
    _bh: &'a Bh,
) -> Option<(&'a T, &'a Tunnel)> {
    // SAFETY: By the invariant on `running`. The token shows that no grace period ends in `'a`.
    let parts = || unsafe { Private::<T>::parts(transport.home.dev()) };
    transport.running.load(Acquire).then(parts)
}

/// Returns the member that `datagram` is for.
#[inline(always)]
fn select<'a, T: Handler>(
    socket: &Socket,
    datagram: &mut Datagram<'_>,
    bh: &'a Bh,
) -> Result<&'a Member, DropReason> {
    // Each arm has its own search, which then compares only a key or an address.
    match socket.payload {
        Payload::Plain(_) => {
            let selector = Selector::Source(datagram.source().ip());
            (socket.find(selector, bh))
                .or_else(|| find_beside(socket, selector, datagram, bh))
                .ok_or(DropReason::IP_INVALID_SOURCE)
        }
        Payload::Keyed(_) => {
            let selector = Selector::Key(T::find_key(datagram.payload_start()?)?.key);
            (socket.find(selector, bh))
                .or_else(|| find_beside(socket, selector, datagram, bh))
                .ok_or(DropReason::NO_SOCKET)
        }
    }
}

/// Offers a datagram to the other sockets of the port.
#[cold]
fn find_beside<'a>(
    socket: &Socket,
    selector: Selector,
    datagram: &Datagram<'_>,
    bh: &'a Bh,
) -> Option<&'a Member> {
    socket.find_beside(selector, &|other| datagram.could_reach(other), bh)
}

/// Drops a datagram that has reached `sk`, and that no tunnel takes. It is a loss of `nearest`.
///
/// # Safety
///
/// `sk` must be a valid UDP socket.
#[cold]
unsafe fn drop_stray(
    sk: *mut bindings::sock,
    nearest: Option<&Tunnel>,
    datagram: Datagram<'_>,
    reason: DropReason,
    bh: &Bh,
) {
    // SAFETY: By the safety requirement.
    unsafe { bindings::udp_drops_inc(sk) };
    match (nearest, reason) {
        (Some(tunnel), DropReason::PKT_TOO_SMALL) => tunnel.count_loss(Loss::RxLength, bh),
        (Some(tunnel), _) => tunnel.count_loss(Loss::RxDropped, bh),
        (None, _) => (),
    }
    datagram.discard(reason);
}

/// # Safety
///
/// Only for UDP to call, on a `Socket` whose members are of devices whose data is a `T`.
unsafe extern "C" fn encap_rcv<T: Handler>(
    sk: *mut bindings::sock,
    skb: *mut bindings::sk_buff,
) -> c_int {
    // SAFETY: UDP input runs with bottom halves off. Returning 0 takes over its reference to the
    // skb.
    let (mut datagram, bh) = unsafe { (Datagram::from_raw(skb), Bh::assume_disabled()) };
    // SAFETY: By the safety requirement.
    let Some(socket) = (unsafe { Socket::of(sk, bh) }) else {
        datagram.discard(DropReason::DEV_READY);
        return 0;
    };
    // SAFETY: All sockets of a port are of one kind.
    let enter = |member| unsafe { enter::<T>(UdpTransport::of(member), bh) };

    let (nearest, reason) = match select::<T>(socket, &mut datagram, bh) {
        // Another member has asked the socket for those.
        Ok(member) if datagram.is_unchecked() && !member.accept_zero_checksum6.load(Relaxed) => {
            (Some(member), DropReason::UDP_CSUM)
        }
        Ok(member) => {
            match enter(member) {
                Some((data, tunnel)) => data.receive(tunnel, datagram, bh),
                None => datagram.discard(DropReason::DEV_READY),
            }
            return 0;
        }
        Err(reason) => (socket.only_on_port(bh), reason),
    };
    let nearest = nearest.and_then(enter).map(|(_, tunnel)| tunnel);
    // SAFETY: UDP keeps the socket for this call.
    unsafe { drop_stray(sk, nearest, datagram, reason, bh) };
    0
}

/// Returns the member that would have sent the quoted datagram, and the datagram's framing.
fn select_sender<'a>(
    socket: &Socket,
    quote: &Quote<'_>,
    bh: &'a Bh,
) -> Option<(&'a Member, Framing)> {
    let (selector, framing) = match socket.payload {
        Payload::Plain(framing) => (Selector::Source(quote.destination.ip()), framing),
        Payload::Keyed(find_key) => {
            let header = find_key(quote.payload_start(&mut [0; KeyedHeader::MAX_LEN])?).ok()?;
            (Selector::Key(header.key), header.framing)
        }
    };
    let beside = || socket.find_beside(selector, &|other| quote.could_reach(other), bh);
    Some((socket.find(selector, bh).or_else(beside)?, framing))
}

/// # Safety
///
/// Only for UDP to call, on a `Socket` whose members are of devices whose data is a `T`.
unsafe extern "C" fn encap_err_rcv<T: Handler>(
    sk: *mut bindings::sock,
    skb: *mut bindings::sk_buff,
    _errno: c_int,
    _port: u16,
    info: u32,
    payload: *mut u8,
) {
    // SAFETY: ICMP input runs with bottom halves off, and the arguments are UDP's. All sockets of a
    // port are of one kind.
    let relay = || unsafe {
        let bh = Bh::assume_disabled();
        let quote = Quote::new(skb, info, payload)?;
        let (member, framing) = select_sender(Socket::of(sk, bh)?, &quote, bh)?;
        let (data, tunnel) = enter::<T>(UdpTransport::of(member), bh)?;
        let (inner, report) = tunnel.take_error(&quote, member, framing, bh)?;
        data.receive_error(tunnel, inner, &report, bh);
        Some(())
    };
    relay();
}

/// # Safety
///
/// Only for the core to call, for the timer of a transport whose device's data is a `T`.
unsafe extern "C" fn expired<T: Handler>(timer: *mut bindings::timer_list) {
    // SAFETY: The timer is in a transport, which waits for this call before it goes. Timers run in
    // a softirq.
    let (transport, bh) = unsafe {
        let transport = container_of!(Opaque::cast_from(timer), UdpTransport, timer);
        (&*transport, Bh::assume_disabled())
    };
    // The output path expects lockdep to know of the read-side critical section.
    let _rcu = crate::sync::rcu::read_lock();
    // SAFETY: By the safety requirement.
    if let Some((data, tunnel)) = unsafe { enter::<T>(transport, bh) } {
        data.timer(tunnel, bh);
    }
}

/// # Safety
///
/// Only for the core to call, for the work item of a transport whose device's data is a `T`.
unsafe extern "C" fn run_work<T: Handler>(work: *mut bindings::work_struct) {
    // SAFETY: The item is in a transport, which waits for this call before it goes.
    let transport = unsafe {
        let work = container_of!(work, bindings::delayed_work, work);
        &*container_of!(Opaque::cast_from(work), UdpTransport, work)
    };
    // `shut_down()` waits for us under the RTNL, so we must not wait for that. Thousands of tunnels
    // may be trying, so each waits longer every time.
    // SAFETY: A work item may take a mutex.
    if unsafe { bindings::rtnl_trylock() } == 0 {
        let delay = (transport.work_backoff.load(Relaxed) * 2).clamp(2, 512);
        transport.work_backoff.store(delay, Relaxed);
        return transport.schedule_work(delay);
    }
    transport.work_backoff.store(0, Relaxed);
    // SAFETY: We hold the RTNL until the driver has returned. The transport is built under it, and
    // before it is next released the device is registered with whole data, or the transport is shut
    // down. That has not happened, as it waits for this call under the RTNL.
    unsafe {
        let (data, tunnel) = Private::<T>::parts(transport.home.dev());
        data.work(tunnel, Rtnl::assume_held());
        // It is the only way to `linkwatch_sync_dev()` that is exported.
        bindings::ethtool_op_get_link(tunnel.as_raw());
        bindings::rtnl_unlock();
    }
}

impl<T: Handler> Transport<T> for UdpTransport {}

impl<T: Handler> LifeCycle<T> for UdpTransport {
    fn register(_: Token) -> Result {
        namespace::register()?;
        events::register()
    }

    fn setup(setup: &mut Setup<'_>, _: Token) {
        // Keep each packet's route, which an ICMP error needs.
        setup.change_private_flags(
            0,
            bindings::netdev_priv_flags_IFF_XMIT_DST_RELEASE
                | bindings::netdev_priv_flags_IFF_XMIT_DST_RELEASE_PERM,
        );
        let dev = setup.as_raw();
        // CAST: These constants are all small.
        // SAFETY: A `Setup` has the unregistered device to itself.
        unsafe {
            (*dev).type_ = bindings::ARPHRD_NONE as u16;
            (*dev).flags = bindings::net_device_flags_IFF_POINTOPOINT
                | bindings::net_device_flags_IFF_NOARP
                | bindings::net_device_flags_IFF_MULTICAST;
            // Tells packet sockets the protocol of what they send.
            (*dev).header_ops = &raw const bindings::ip_tunnel_header_ops;
            (*dev).needed_headroom = tx::headroom(true) as u16;
            (*dev).min_mtu = bindings::ETH_MIN_MTU;
            (*dev).max_mtu = Framing::BARE_IP.max_mtu();
            (*dev).mtu = bindings::ETH_DATA_LEN - Framing::BARE_IP.overhead(true);
            // BIG TCP: the user may raise `gso_max_size` beyond 64 KiB.
            bindings::netif_set_tso_max_size(dev, bindings::GSO_MAX_SIZE);
        }
    }

    unsafe fn init(slot: *mut Self, dev: &Device, net: *mut bindings::net) -> Result {
        let routes = RouteCache::new()?;
        // SAFETY: Nothing below can fail, so the caller will call `shut_down()`, which destroys the
        // cells.
        let cells = unsafe { GroCells::new(dev) }?;
        // INVARIANT: `slot` is in `dev`, the callbacks are for `T`, and it is not running.
        // SAFETY: `slot` is valid for writing and does not move. `shut_down()` detaches `home`
        // under the RTNL, in `ndo_uninit` or when the device has failed to register.
        unsafe {
            slot.write(Self {
                running: Atomic::new(false),
                framing: SharedFraming::new(Framing::BARE_IP),
                member: Atomic::new(core::ptr::null_mut()),
                retired: Atomic::new(core::ptr::null_mut()),
                callbacks: Callbacks {
                    encap_rcv: Some(encap_rcv::<T>),
                    encap_err_rcv: Some(encap_err_rcv::<T>),
                },
                find_key: T::find_key,
                routes,
                cells,
                home: Dependency::new(dev, net),
                timer: Opaque::uninit(),
                work: Opaque::uninit(),
                work_backoff: Atomic::new(0),
            });
            bindings::timer_setup((*slot).timer.get(), Some(expired::<T>), 0);
            bindings::INIT_DELAYED_WORK((*slot).work.get(), Some(run_work::<T>));
            (*slot).home.attach();
        }
        Ok(())
    }

    unsafe fn set_running(&self, running: bool) {
        // INVARIANT: By the safety requirement.
        self.running.store(running, Release);
    }

    fn net(&self) -> Option<*mut bindings::net> {
        Some(self.home.net())
    }

    unsafe fn shut_down(&self) {
        // The routes and the socket belong to the namespace, so they cannot wait for the
        // destructor.
        // SAFETY: The RTNL is held, and nothing uses the parts any more. Callbacks that have still
        // found the member read only `running`, and the caller waits for them.
        unsafe {
            bindings::timer_shutdown_sync(self.timer.get());
            bindings::disable_delayed_work_sync(self.work.get());
            if let Some(member) = self.member() {
                member.leave(Rtnl::assume_held());
            }
            self.cells.destroy();
            self.routes.clear();
            self.home.detach();
        }
    }
}
