// SPDX-License-Identifier: GPL-2.0

//! How tunnels share sockets, and sockets share a port.
//!
//! A tunnel is a [`Member`] of the [`Socket`] that has its very address, port and device. Sockets
//! of one [`Port`] may overlap, as one for an address does with one for all. UDP gives a datagram
//! to only one of them, so a datagram that is for no member there is offered to the others.
//!
//! All of it is changed under the RTNL and read under RCU. Memory is held by the members, and each
//! is freed a grace period after it has left, so leaving waits for nothing.

use super::{
    binding::{
        find_on_port,
        Binding,
        SocketConfig, //
    },
    framing::Payload,
    gro,
    socket::{
        self,
        Callbacks, //
    },
    table::{
        Entry,
        Selector,
        Table, //
    }, //
};
use crate::{
    bindings,
    container_of,
    net::context::Rtnl,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        published::ReadSection,
        rcu,
        Arc,
        ArcBorrow, //
    },
    types::Opaque, //
};
use core::{
    cell::Cell,
    iter,
    ptr, //
};

/// The open sockets that are bound to a device, in all namespaces. The RTNL protects it.
static mut BOUND: bindings::list_head = bindings::list_head {
    next: &raw mut BOUND,
    prev: &raw mut BOUND,
};

/// Yields the entries of a list.
///
/// # Safety
///
/// `head` must be the head of a list that does not change while the result is used.
unsafe fn entries(
    head: *mut bindings::list_head,
) -> impl Iterator<Item = *const Opaque<bindings::list_head>> {
    // SAFETY: By the safety requirement, each entry is valid.
    let next = move |entry: &*mut bindings::list_head| Some(unsafe { (**entry).next });
    iter::successors(next(&head), next)
        .take_while(move |&entry| entry != head)
        .map(|entry| Opaque::cast_from(entry))
}

/// Who asks for a socket.
pub(super) struct Applicant {
    pub(super) net: *mut bindings::net,
    /// Tunnels share only with those of the same kind, and so with the same callbacks.
    pub(super) kind: *const bindings::rtnl_link_ops,
    pub(super) callbacks: Callbacks,
    pub(super) payload: Payload,
    /// What [`Member::owner`] is to be.
    pub(super) owner: *const c_void,
}

/// The sockets of one kind of tunnel that have one port number in one namespace.
///
/// A socket whose number the kernel has chosen starts a port of its own, even if another address
/// has that number. Sockets of different ports never overlap.
///
/// # Invariants
///
/// `first`, and then the `next` of each, lead to every open [`Socket`] whose `port` this is. Each
/// is null, or comes from `Arc::as_ptr()`. `zero_checksum_users` is used only under the RTNL.
struct Port {
    kind: *const bindings::rtnl_link_ops,
    first: Atomic<*mut c_void>,
    /// How many members accept IPv6 datagrams that have no checksum.
    zero_checksum_users: Cell<usize>,
}

impl Port {
    fn new(kind: *const bindings::rtnl_link_ops) -> Result<Arc<Self>> {
        // INVARIANT: It has no socket yet.
        let this = Self {
            kind,
            first: Atomic::new(ptr::null_mut()),
            zero_checksum_users: Cell::new(0),
        };
        Ok(Arc::new(this, GFP_KERNEL)?)
    }

    /// Returns the port in which the applicant's kind has sockets with the number of `binding`, if
    /// any. Of several, it is one that overlaps `binding`.
    ///
    /// # Safety
    ///
    /// The applicant's namespace must be valid.
    unsafe fn find(applicant: &Applicant, binding: &Binding, _rtnl: &Rtnl) -> Option<Arc<Self>> {
        let _rcu = rcu::read_lock();
        // SAFETY: The namespace is valid, and whoever holds a mutex has interrupts on. `sk` is a
        // UDP socket, and we hold the guard. A `Payload` in its user data starts a `Socket`.
        let find = |anywhere: bool| unsafe {
            find_on_port(applicant.net, binding.port, |sk| {
                let socket = gro::payload_of(sk).cast::<Socket>().as_ref()?;
                let suits = anywhere || socket.binding().overlaps(binding);
                (suits && socket.port.kind == applicant.kind).then(|| socket.port.clone())
            })
        };
        find(false).or_else(|| find(true))
    }

    /// # Safety
    ///
    /// For all of `'a`, the caller must be in one RCU read-side critical section, or must hold the
    /// RTNL and close no socket.
    unsafe fn sockets<'a>(&'a self) -> impl Iterator<Item = ArcBorrow<'a, Socket>> + Clone {
        let follow = |link: &Atomic<*mut c_void>| {
            let socket = link.load(Acquire).cast::<Socket>();
            // SAFETY: By the invariant. A socket is freed a grace period after it is closed.
            (!socket.is_null()).then(|| unsafe { ArcBorrow::from_raw(socket) })
        };
        iter::successors(follow(&self.first), move |socket| follow(&socket.next))
    }
}

/// A UDP socket, and the tunnels that use it.
///
/// # Invariants
///
/// - It is open from when `Socket::open` returns it until `close()`, and has a member whenever the
///   RTNL is free in that time. It is freed no sooner than an RCU grace period after `close()`.
/// - While it is open, we own `sk`, whose user data is this value, and `net` is valid. It is then
///   on the list of its `port`, and on `BOUND` if it has a device.
/// - `sk` and `binding` are written only before it is open. `members` and `bound` are used only
///   under the RTNL.
/// - `table` and `members` hold the same members, and `only` is the member if there is just one.
#[pin_data]
#[repr(C)]
pub(super) struct Socket {
    /// First, so that GRO finds it at the socket's user data. It is the same for a whole port.
    pub(super) payload: Payload,
    only: Atomic<*mut c_void>,
    next: Atomic<*mut c_void>,
    port: Arc<Port>,
    net: *mut bindings::net,
    sk: Cell<*mut bindings::sock>,
    binding: Cell<Binding>,
    has_device: Atomic<bool>,
    #[pin]
    table: Table,
    #[pin]
    members: Opaque<bindings::list_head>,
    #[pin]
    bound: Opaque<bindings::list_head>,
}

impl Socket {
    /// Returns what `sk` belongs to, unless it has been released.
    ///
    /// # Safety
    ///
    /// `sk` must be valid, and must have been opened for a `Socket`.
    #[inline]
    pub(super) unsafe fn of(sk: *mut bindings::sock, _: &impl ReadSection) -> Option<&Self> {
        // SAFETY: The user data is null or a `Socket`, which outlasts it by a grace period.
        unsafe {
            let data: *mut c_void = bindings::rcu_dereference_sk_user_data(sk);
            data.cast::<Self>().as_ref()
        }
    }

    /// Returns the socket of `port` that has this binding, after opening it if there is none. The
    /// new socket may overlap those of `rivals`.
    ///
    /// # Safety
    ///
    /// The requirements of [`Member::join`] must be met. The caller must close a socket that it
    /// leaves with no member, and then keep it for a grace period.
    unsafe fn open(
        applicant: &Applicant,
        binding: Binding,
        port: Arc<Port>,
        rivals: Option<&Port>,
        _rtnl: &Rtnl,
    ) -> Result<Arc<Self>> {
        // SAFETY: We hold the RTNL, and close no socket.
        if let Some(same) = unsafe { port.sockets() }.find(|other| other.binding() == binding) {
            return Ok(same.into());
        }

        // SAFETY: `slot` is valid for writing.
        let empty = || Opaque::ffi_init(|slot| unsafe { bindings::INIT_LIST_HEAD(slot) });
        let init = try_pin_init!(Self {
            payload: applicant.payload,
            only: Atomic::new(ptr::null_mut()),
            next: Atomic::new(port.first.load(Relaxed)),
            port,
            net: applicant.net,
            sk: Cell::new(ptr::null_mut()),
            binding: Cell::new(binding),
            has_device: Atomic::new(true),
            table <- Table::new(),
            members <- empty(),
            bound <- empty(),
        });
        let this: Arc<Self> = Arc::pin_init(init, GFP_KERNEL)?;
        let raw = Arc::as_ptr(&this);

        // SAFETY: We hold the RTNL, and close no socket.
        let rivals = rivals.map(|port| unsafe { port.sockets() });
        let rivals = rivals.into_iter().flatten();
        let rivals = rivals.filter(|other| other.binding().overlaps(&binding));
        let rivals = rivals.map(|other| other.sk.get());
        // SAFETY: By our own requirements. A `Socket` starts with its payload, and outlasts a
        // failure by a grace period. Callbacks read neither `sk` nor `binding` of their own socket.
        unsafe {
            let sk = socket::open(
                applicant.net,
                &binding,
                rivals,
                applicant.callbacks,
                raw.cast(),
            )
            .inspect_err(|_| bindings::synchronize_net())?;
            this.sk.set(sk);
            this.binding.set(binding.with_port_of(sk));
        }

        // INVARIANT: It is open from here on.
        this.port.first.store(raw.cast_mut().cast(), Release);
        if binding.ifindex != 0 {
            // SAFETY: The RTNL protects the list, and `close()` takes the entry off it.
            unsafe { bindings::list_add_tail(this.bound.get(), &raw mut BOUND) };
        }
        Ok(this)
    }

    /// Releases the UDP socket if it has no member, without waiting for its callbacks.
    ///
    /// # Safety
    ///
    /// It must be open, and must not be freed for a grace period. If it has no member, no former
    /// one may be using `sk`.
    unsafe fn close(&self, rtnl: &Rtnl) {
        if self.members(rtnl).next().is_some() {
            return;
        }
        let is_us = |link: &Atomic<*mut c_void>| ptr::eq(link.load(Relaxed).cast(), self);
        let next = self.next.load(Relaxed);
        if is_us(&self.port.first) {
            self.port.first.store(next, Release);
        // SAFETY: We hold the RTNL, and the list is walked before anything is closed.
        } else if let Some(before) = unsafe { self.port.sockets() }.find(|s| is_us(&s.next)) {
            before.next.store(next, Release);
        }
        // SAFETY: The entry is on `BOUND`, which the RTNL protects, or is a list by itself. We own
        // the socket, and nothing uses it.
        unsafe {
            bindings::list_del(self.bound.get());
            bindings::udp_tunnel_sock_release(self.sk.get());
        }
    }

    /// Returns what the socket is bound to.
    pub(super) fn binding(&self) -> Binding {
        self.binding.get()
    }

    /// Tells whether the device that the socket is bound to, if any, exists.
    #[inline]
    pub(super) fn has_device(&self) -> bool {
        self.has_device.load(Relaxed)
    }

    /// Yields the members. None may join or leave meanwhile, which is why this is private.
    fn members<'a>(&'a self, _rtnl: &'a Rtnl) -> impl Iterator<Item = *const Member> + 'a {
        // SAFETY: The RTNL keeps others from changing the list, whose entries are in members.
        unsafe { entries(self.members.get()).map(|link| container_of!(link, Member, link)) }
    }

    /// Sets `only`, after a member has come or gone.
    fn count_members(&self, rtnl: &Rtnl) {
        let mut members = self.members(rtnl);
        let only = members.next().filter(|_| members.next().is_none());
        let only = only.unwrap_or(ptr::null());
        self.only.store(only.cast_mut().cast(), Release);
    }

    /// Gives the socket the mark of its oldest member. UDP applies redirects to the route of that,
    /// and errors that quote too little to show whose they are.
    ///
    /// # Safety
    ///
    /// It must be open.
    unsafe fn set_mark(&self, rtnl: &Rtnl) {
        if let Some(oldest) = self.members(rtnl).next() {
            // SAFETY: The RTNL keeps the member. The socket is valid, and we have not locked it.
            unsafe { bindings::sock_set_mark(self.sk.get(), (*oldest).mark.load(Relaxed)) };
        }
    }

    /// Returns the member, if the whole port has just one.
    pub(super) fn only_on_port<'a>(&self, section: &'a impl ReadSection) -> Option<&'a Member> {
        // SAFETY: `section` lasts for as long as the sockets are borrowed.
        let has_company = unsafe { self.port.sockets() }.nth(1).is_some();
        self.only(section).filter(|_| !has_company)
    }

    /// Returns the member, if there is just one.
    #[inline]
    fn only<'a>(&self, _: &'a impl ReadSection) -> Option<&'a Member> {
        // SAFETY: By the invariant. A member is freed a grace period after it has left.
        unsafe { self.only.load(Acquire).cast::<Member>().as_ref() }
    }

    /// Returns the member that takes the datagrams which have this source or key.
    #[inline(always)]
    pub(super) fn find<'a>(
        &self,
        selector: Selector,
        section: &'a impl ReadSection,
    ) -> Option<&'a Member> {
        match self.only(section) {
            Some(only) => {
                (only.selector.is_wildcard() || only.selector == selector).then_some(only)
            }
            // A wildcard has company only while its tunnel changes.
            None => (self.look_up(selector, section))
                .or_else(|| self.look_up(selector.wildcard(), section)),
        }
    }

    fn look_up<'a>(&self, selector: Selector, _: &'a impl ReadSection) -> Option<&'a Member> {
        let entry = self.table.find(selector, &rcu::read_lock());
        // SAFETY: A member starts with its entry, and is freed a grace period after it has left.
        unsafe { entry.cast::<Member>().as_ref() }
    }

    /// As [`Socket::find`], in the other sockets of the port whose binding `suits`.
    pub(super) fn find_beside<'a>(
        &self,
        selector: Selector,
        suits: &dyn Fn(&Binding) -> bool,
        section: &'a impl ReadSection,
    ) -> Option<&'a Member> {
        // SAFETY: `section` lasts for as long as the sockets are borrowed.
        unsafe { self.port.sockets() }
            .filter(|other| !ptr::eq(&**other, self) && suits(&other.binding()))
            .find_map(|other| other.find(selector, section))
    }

    /// Checks that no member but `old` would take a datagram that `selector` takes.
    fn has_room(&self, selector: Selector, old: *const Member, rtnl: &Rtnl) -> Result {
        let Some(other) = self.members(rtnl).find(|&member| member != old) else {
            return Ok(());
        };
        // A wildcard is alone, so one other member speaks for all.
        // SAFETY: It is a member for as long as we hold the RTNL.
        if selector.is_wildcard() || unsafe { (*other).selector }.is_wildcard() {
            return Err(EBUSY);
        }
        match self.look_up(selector, &rcu::read_lock()) {
            Some(member) if !ptr::eq(member, old) => Err(EEXIST),
            _ => Ok(()),
        }
    }
}

/// Notes that the device `ifindex` of `net` has come or gone, and calls `tell` for each member of
/// a socket that is bound to it.
///
/// # Safety
///
/// `tell` must not make a member join or leave.
pub(super) unsafe fn device_changed(
    net: *mut bindings::net,
    ifindex: c_int,
    rtnl: &Rtnl,
    tell: impl Fn(&Member),
) {
    // SAFETY: The RTNL keeps the list, its sockets, their namespaces and their members.
    unsafe {
        for entry in entries(&raw mut BOUND) {
            let socket = &*container_of!(entry, Socket, bound);
            if socket.net == net && socket.binding().ifindex == ifindex.unsigned_abs() {
                // The core repeats its last event for a device, even once the index is another's.
                let exists = !bindings::__dev_get_by_index(net, ifindex).is_null();
                socket.has_device.store(exists, Relaxed);
                socket.members(rtnl).for_each(|member| tell(&*member));
            }
        }
    }
}

/// A tunnel's use of a socket.
///
/// # Invariants
///
/// From `join()` until `leave()` it is a member of `socket`, which is open and whose `sk` this is.
/// It does not move, and it and its owner last until an RCU grace period after `leave()`.
#[repr(C)]
pub(super) struct Member {
    /// First, so that the table finds the member.
    entry: Entry,
    link: Opaque<bindings::list_head>,
    pub(super) selector: Selector,
    pub(super) owner: *const c_void,
    pub(super) sk: *mut bindings::sock,
    pub(super) mark: Atomic<u32>,
    pub(super) accept_zero_checksum6: Atomic<bool>,
    pub(super) socket: Arc<Socket>,
}

impl Member {
    /// Joins the socket that `config` describes, as if `old` had already left. Returns a pointer
    /// from `KBox::into_raw()`.
    ///
    /// # Safety
    ///
    /// - The applicant's namespace must be valid until the member leaves. Its callbacks must be fit
    ///   for a `Socket` of which each member's owner is of its kind.
    /// - `old` must be null, or a member in that namespace and of that kind. It must leave before
    ///   the RTNL is released, if this succeeds.
    /// - The caller must uphold the member's invariants.
    pub(super) unsafe fn join(
        applicant: &Applicant,
        config: &SocketConfig,
        old: *const Self,
        rtnl: &Rtnl,
    ) -> Result<*mut Self> {
        let binding = config.binding();
        // SAFETY: By the safety requirements. Port 0 asks for a free one, and has no sockets.
        let present = match unsafe { old.as_ref() }.map(|old| &old.socket) {
            Some(socket) if socket.binding().port == binding.port => Some(socket.port.clone()),
            // SAFETY: As above.
            _ => unsafe { Port::find(applicant, &binding, rtnl) },
        };

        let mut fits = true;
        // SAFETY: We hold the RTNL, and close no socket in this loop.
        for socket in present.iter().flat_map(|port| unsafe { port.sockets() }) {
            if !socket.payload.is_like(&applicant.payload) {
                fits = false;
                if socket.members(rtnl).any(|member| member != old) {
                    return Err(EPROTOTYPE);
                }
            } else if socket.binding().overlaps(&binding) {
                socket.has_room(config.selector, old, rtnl)?;
            }
        }

        let port = match present.clone().filter(|_| fits) {
            Some(port) => port,
            None => Port::new(applicant.kind)?,
        };
        let room = KBox::<Self>::new_uninit(GFP_KERNEL)?;
        // SAFETY: By our own requirements. If the socket gets no member, it is closed below.
        let socket = unsafe { Socket::open(applicant, binding, port, present.as_deref(), rtnl) }?;
        let this = KBox::into_raw(room.write(Self {
            entry: Entry::new(config.selector),
            link: Opaque::uninit(),
            selector: config.selector,
            owner: applicant.owner,
            sk: socket.sk.get(),
            mark: Atomic::new(config.mark),
            accept_zero_checksum6: Atomic::new(false),
            socket: socket.clone(),
        }));

        // SAFETY: The member is whole, starts with its entry, and is freed here only if nobody has
        // seen it. The RTNL protects the list. The socket is open, and lasts for the grace period.
        unsafe {
            if let Err(error) = socket.table.insert(this.cast()) {
                socket.close(rtnl);
                bindings::synchronize_net();
                drop(KBox::from_raw(this));
                return Err(error);
            }
            // INVARIANT: It is now a member.
            bindings::list_add_tail(
                Opaque::cast_into(&raw const (*this).link),
                socket.members.get(),
            );
            socket.count_members(rtnl);
            (*this).set_options(config, rtnl);
        }
        Ok(this)
    }

    /// Takes over the part of `config` that needs no other socket or selector.
    ///
    /// # Safety
    ///
    /// It must not have left.
    pub(super) unsafe fn set_options(&self, config: &SocketConfig, rtnl: &Rtnl) {
        self.mark.store(config.mark, Relaxed);
        self.accept_zero_checksums(config.accept_zero_checksum6, rtnl);
        // SAFETY: The socket is open, by the invariant.
        unsafe { self.socket.set_mark(rtnl) };
    }

    /// Any socket of the port can get a member's datagrams, so all let these through if one member
    /// wants them.
    fn accept_zero_checksums(&self, accept: bool, _rtnl: &Rtnl) {
        let port = &self.socket.port;
        let before = self.accept_zero_checksum6.xchg(accept, Relaxed);
        let users = port.zero_checksum_users.get() + usize::from(accept) - usize::from(before);
        port.zero_checksum_users.set(users);
        // SAFETY: We hold the RTNL and close no socket, and those on the list are open.
        unsafe {
            for socket in port.sockets() {
                bindings::udp_set_no_check6_rx(socket.sk.get(), users != 0);
            }
        }
    }

    /// Gets no more datagrams after a grace period. The last to leave closes the socket.
    ///
    /// # Safety
    ///
    /// Only once, and its owner must be done with `sk`.
    pub(super) unsafe fn leave(&self, rtnl: &Rtnl) {
        // SAFETY: It is still a member, and the RTNL protects the list. It keeps the socket's
        // memory for a grace period, by the invariant.
        unsafe {
            self.accept_zero_checksums(false, rtnl);
            bindings::list_del(self.link.get());
            self.socket.count_members(rtnl);
            self.socket.set_mark(rtnl);
            self.socket.table.remove(&self.entry);
            self.socket.close(rtnl);
        }
    }
}
