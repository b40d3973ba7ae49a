// SPDX-License-Identifier: GPL-2.0

//! Attaching to an interface, following it as it goes and comes, and giving it back.
//!
//! All of that needs the RTNL or `pernet_ops_rwsem`, and nothing can tell whether the caller
//! already holds those. So work items take them, and a caller waits for one only so long.
//!
//! The port and each work item own a [`Claim`] together, through an `Arc`. The notifier and the
//! receive handler only borrow it, so a work item keeps its reference until both are removed.

use super::{
    backlog::Backlog,
    batch::{
        device_of,
        Batch, //
    },
    rx,
    tx, //
};
use crate::{
    bindings,
    container_of,
    error::to_result,
    module::this_module,
    net::{
        context::{
            with_rtnl,
            Rtnl, //
        },
        skb::DropReason, //
    },
    prelude::*,
    str::CString,
    sync::{
        atomic::{
            Atomic,
            AtomicFlag,
            Relaxed, //
        },
        new_mutex,
        Arc,
        ArcBorrow,
        Mutex, //
    },
    time::{
        delay::fsleep,
        Delta,
        Instant,
        Monotonic, //
    },
    types::Opaque,
    workqueue::{
        self,
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    }, //
};
use core::ptr;

/// How long a caller waits for locks that it may itself be holding.
const PATIENCE: Delta = Delta::from_secs(5);
const PAUSE: Delta = Delta::from_millis(1);

/// The IDs of a claim's work items.
const LISTEN: u64 = 0;
const LEAVE: u64 = 1;

/// How many claims have been given up, and are still to be seen to by their work item.
static LEAVING: Atomic<usize> = Atomic::new(0);

/// Runs `work` under the RTNL, if that is free.
fn try_with_rtnl(work: impl FnOnce(&Rtnl)) {
    // SAFETY: We make the token and unlock only if we have got the lock.
    unsafe {
        if bindings::rtnl_trylock() != 0 {
            work(Rtnl::assume_held());
            bindings::rtnl_unlock();
        }
    }
}

/// A reference to a network namespace.
///
/// # Invariants
///
/// This value owns a reference to the namespace that it points to.
struct NetRef(*mut bindings::net);

// SAFETY: Any task may use a namespace, and give a reference to it up.
unsafe impl Send for NetRef {}

impl NetRef {
    fn current() -> Result<Self> {
        let task = current!().as_ptr();
        // INVARIANT: `get_net()` adds the reference.
        // SAFETY: Only a task itself changes its `nsproxy`, which is null while it exits, and
        // otherwise has a reference to the namespace.
        Ok(Self(unsafe {
            bindings::get_net((*task).nsproxy.as_ref().ok_or(ESRCH)?.net_ns.cast())
        }))
    }
}

impl Drop for NetRef {
    fn drop(&mut self) {
        // SAFETY: We own a reference, by the invariant.
        unsafe { bindings::put_net(self.0) };
    }
}

/// A reference to the module that holds this code, if it is not built in.
///
/// # Invariants
///
/// This value owns one such reference.
struct CodeRef(());

/// Not a constant, which would name a driver's module where it is inlined into the driver.
static MODULE: &ThisModule = this_module::<crate::LocalModule>();

/// Whether there has ever been a [`CodeRef`].
static WAS_CLAIMED: AtomicFlag = AtomicFlag::new(false);

/// Waits for the work items that have given up their reference to this module, but have not yet
/// returned. It waits for others' too, so it is left out where no port was ever used.
#[cfg(MODULE)]
pub(crate) fn wait_for_claims() {
    if WAS_CLAIMED.load(Relaxed) {
        // SAFETY: The queue is never destroyed.
        unsafe { bindings::__flush_workqueue(bindings::system_dfl_wq) };
    }
}

impl CodeRef {
    fn new() -> Result<Self> {
        WAS_CLAIMED.store(true, Relaxed);
        // SAFETY: The pointer of a `ThisModule` is a valid module, or null for built-in code.
        match unsafe { bindings::try_module_get(MODULE.as_ptr()) } {
            // INVARIANT: The call has added the reference.
            true => Ok(Self(())),
            false => Err(ENODEV),
        }
    }
}

impl Drop for CodeRef {
    fn drop(&mut self) {
        // SAFETY: We own a reference, by the invariant. The module is not freed under our caller,
        // which is a module that uses it or a work item that its exit waits for.
        unsafe { bindings::module_put(MODULE.as_ptr()) };
    }
}

/// The hold of a port on whichever interface has its name.
///
/// # Invariants
///
/// - `dev` is null, or a registered Ethernet device whose receive handler is `Claim::divert` with
///   this claim. We have raised its promiscuity by one if `is_listening`, which the RTNL guards.
/// - `dev` is written only with both the RTNL and `sending` held, so either keeps the device.
/// - `notifier` is registered whenever `dev` is not null, and is unregistered before this is freed.
#[pin_data]
pub(super) struct Claim {
    name: CString,
    /// The `net_cookie` of the namespace. A reference would keep that from being deleted.
    net_cookie: u64,
    /// What [`Claim::new`] returns, as soon as it or its work item has decided that.
    #[pin]
    outcome: Mutex<Option<Result>>,
    /// Whether to attach to an interface that turns up.
    is_wanted: AtomicFlag,
    is_listening: AtomicFlag,
    dev: Atomic<*mut c_void>,
    #[pin]
    sending: Mutex<()>,
    #[pin]
    pub(super) backlog: Backlog,
    #[pin]
    notifier: Opaque<bindings::notifier_block>,
    #[pin]
    listen: Work<Claim, LISTEN>,
    #[pin]
    leave: Work<Claim, LEAVE>,
    /// A port that is leaked leaves its callbacks registered.
    _code: CodeRef,
}

// SAFETY: The notifier is not tied to a thread, and the other fields are `Send`.
unsafe impl Send for Claim {}

// SAFETY: Only the core uses the notifier, under the RTNL. The other fields are `Sync`.
unsafe impl Sync for Claim {}

impl Claim {
    /// Attaches to the interface of that name in the caller's namespace.
    ///
    /// # Safety
    ///
    /// The caller must call [`Claim::give_up`] before it drops the result.
    pub(super) unsafe fn new(name: &CStr) -> Result<Arc<Self>> {
        let net = NetRef::current()?;
        let init = try_pin_init!(Self {
            name: name.try_into()?,
            // SAFETY: We have a reference to the namespace.
            net_cookie: unsafe { (*net.0).net_cookie },
            outcome <- new_mutex!(None),
            is_wanted: AtomicFlag::new(false),
            // INVARIANT: There is no device yet.
            is_listening: AtomicFlag::new(false),
            dev: Atomic::new(ptr::null_mut()),
            sending <- new_mutex!(()),
            backlog <- Backlog::new(),
            notifier: Opaque::new(bindings::notifier_block {
                notifier_call: Some(Self::notify),
                ..pin_init::zeroed()
            }),
            listen <- new_work!("Claim::listen"),
            leave <- new_work!("Claim::leave"),
            _code: CodeRef::new()?,
        });
        let this: Arc<Self> = Arc::pin_init(init, GFP_KERNEL)?;

        let worker = this.clone();
        system_dfl().try_spawn(GFP_KERNEL, move || worker.join(net))?;

        // `CondVar` has no timed wait that a signal does not end.
        let start = Instant::<Monotonic>::now();
        while !this.is_decided() && start.elapsed() < PATIENCE {
            fsleep(PAUSE);
        }
        let result = *this.outcome.lock().get_or_insert(Err(EAGAIN));
        result.map(|()| this)
    }

    fn is_decided(&self) -> bool {
        self.outcome.lock().is_some()
    }

    /// Does the work of [`Claim::new`], and undoes it unless that returns the claim.
    fn join(&self, net: NetRef) {
        // An interface that has been given up must be free to claim.
        while LEAVING.load(Relaxed) != 0 {
            if self.is_decided() {
                return;
            }
            fsleep(PAUSE);
        }
        // SAFETY: The claim is whole and pinned. We unregister it below, or else `leave` does.
        let status = unsafe { bindings::register_netdevice_notifier(self.notifier.get()) };
        if let Err(error) = to_result(status) {
            self.outcome.lock().get_or_insert(Err(error));
            return;
        }
        let is_claimed = with_rtnl(|rtnl| {
            // SAFETY: We have a reference to the namespace, and the RTNL is held.
            let dev = unsafe { bindings::__dev_get_by_name(net.0, self.name.as_char_ptr()) };
            let result = match dev.is_null() || self.is_decided() {
                true => Err(ENODEV),
                // SAFETY: The RTNL keeps the device registered, and the notifier is registered
                // too.
                false => unsafe { self.attach(dev, rtnl) }.and_then(|()| self.listen(rtnl)),
            };
            // Attaching calls the device's driver, so the caller may have given up meanwhile.
            let mut outcome = self.outcome.lock();
            let is_claimed = outcome.get_or_insert(result).is_ok();
            self.is_wanted.store(is_claimed, Relaxed);
            drop(outcome);
            if !is_claimed {
                self.detach(rtnl);
            }
            is_claimed
        });
        if !is_claimed {
            // SAFETY: We registered the notifier above, and `dev` is null.
            unsafe { bindings::unregister_netdevice_notifier(self.notifier.get()) };
        }
    }

    /// Gives the interface back and takes no other, without waiting for the RTNL.
    ///
    /// # Safety
    ///
    /// This must be called at most once for a claim.
    pub(super) unsafe fn give_up(this: &Arc<Self>) {
        this.is_wanted.store(false, Relaxed);
        try_with_rtnl(|rtnl| this.detach(rtnl));
        LEAVING.add(1, Relaxed);
        // This is called once, so the work is not queued already.
        let _ = system_dfl().enqueue::<_, LEAVE>(this.clone());
    }

    /// # Safety
    ///
    /// `dev` and `self.notifier` must be registered, and `self.dev` null.
    unsafe fn attach(&self, dev: *mut bindings::net_device, _rtnl: &Rtnl) -> Result {
        let this = ptr::from_ref(self).cast_mut().cast();
        // SAFETY: The RTNL keeps the device registered. The claim is pinned, and `detach()` removes
        // the handler before it goes.
        unsafe {
            if u32::from((*dev).type_) != bindings::ARPHRD_ETHER {
                return Err(EINVAL);
            }
            to_result(bindings::netdev_rx_handler_register(
                dev,
                Some(Self::divert),
                this,
            ))?;
        }
        let _sending = self.sending.lock();
        // INVARIANT: By the steps above. Both locks are held.
        self.dev.store(dev.cast(), Relaxed);
        Ok(())
    }

    /// Has the interface, if we have one, pass on every frame as it was on the wire. This takes its
    /// instance lock, so a notifier leaves it to a work item.
    fn listen(&self, _rtnl: &Rtnl) -> Result {
        let dev = self.dev.load(Relaxed);
        if dev.is_null() || self.is_listening.load(Relaxed) {
            return Ok(());
        }
        // SAFETY: The device is registered, by the invariant, and the RTNL is held.
        unsafe {
            to_result(bindings::dev_set_promiscuity(dev.cast(), 1))?;
            // What the NIC has merged cannot be segmented, and would be dropped.
            bindings::dev_disable_lro(dev.cast());
        }
        // INVARIANT: We have just raised the promiscuity.
        self.is_listening.store(true, Relaxed);
        Ok(())
    }

    fn warn(&self, error: Error) {
        pr_warn!("{:?}: its port cannot take it: {error:?}\n", &*self.name);
    }

    /// Gives the interface back, if we have one.
    fn detach(&self, _rtnl: &Rtnl) {
        let sending = self.sending.lock();
        // INVARIANT: Both locks are held.
        let dev = self.dev.xchg(ptr::null_mut(), Relaxed);
        drop(sending);
        if !dev.is_null() {
            // SAFETY: By the invariant, we undo only what we have done. The RTNL is held. The first
            // call waits for handlers that are running.
            unsafe {
                bindings::netdev_rx_handler_unregister(dev.cast());
                if self.is_listening.xchg(false, Relaxed) {
                    bindings::dev_set_promiscuity(dev.cast(), -1);
                }
            }
        }
    }

    /// Tells whether `dev` is up, and is the interface that we are waiting for.
    ///
    /// # Safety
    ///
    /// `dev` must be registered.
    unsafe fn awaits(&self, dev: *mut bindings::net_device, _rtnl: &Rtnl) -> bool {
        if !self.is_wanted.load(Relaxed) || !self.dev.load(Relaxed).is_null() {
            return false;
        }
        // SAFETY: The RTNL keeps the device registered and in its namespace, and keeps the names.
        unsafe {
            let net = bindings::dev_net(dev);
            bindings::netif_running(dev)
                && (*net).net_cookie == self.net_cookie
                && bindings::__dev_get_by_name(net, self.name.as_char_ptr()) == dev
        }
    }

    /// # Safety
    ///
    /// `notifier` must be that of a `Claim`, and registered. `event` and `info` must come from the
    /// chain of netdevice notifiers, with the locks that the core holds for that event.
    unsafe extern "C" fn notify(
        notifier: *mut bindings::notifier_block,
        event: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        // SAFETY: Whoever is to unregister the notifier has an `Arc` of the claim. The core passes
        // a `netdev_notifier_info`.
        let (this, dev) = unsafe {
            (
                ArcBorrow::from_raw(container_of!(Opaque::cast_from(notifier), Self, notifier)),
                (*info.cast::<bindings::netdev_notifier_info>()).dev,
            )
        };
        let is_ours = this.dev.load(Relaxed) == dev.cast();
        // CAST: Events and verdicts are small constants.
        match event as bindings::netdev_cmd {
            bindings::netdev_cmd_NETDEV_PRE_TYPE_CHANGE if is_ours => {
                return bindings::NOTIFY_BAD as c_int
            }
            bindings::netdev_cmd_NETDEV_UNREGISTER if is_ours => {
                // SAFETY: The core sends this event under the RTNL.
                this.detach(unsafe { Rtnl::assume_held() });
            }
            bindings::netdev_cmd_NETDEV_UP | bindings::netdev_cmd_NETDEV_CHANGENAME => {
                // SAFETY: The core sends these events for a registered device, under the RTNL.
                // `awaits()` has found `this.dev` null.
                let result = unsafe {
                    let rtnl = Rtnl::assume_held();
                    this.awaits(dev, rtnl).then(|| this.attach(dev, rtnl))
                };
                match result {
                    // If the work is queued already, it has yet to look at the device.
                    Some(Ok(())) => drop(system_dfl().enqueue::<Arc<_>, LISTEN>(this.into())),
                    Some(Err(error)) => this.warn(error),
                    None => (),
                }
            }
            _ => (),
        }
        bindings::NOTIFY_DONE as c_int
    }

    /// # Safety
    ///
    /// The caller must be in an RCU read-side critical section, in which it found this to be the
    /// receive handler of the device of `*skb`. It must own a reference to that packet, and give it
    /// up if the result is `RX_HANDLER_CONSUMED`.
    unsafe extern "C" fn divert(skb: *mut *mut bindings::sk_buff) -> bindings::rx_handler_result {
        // SAFETY: The handler's data is a claim, by the invariant. `detach()` waits for a grace
        // period before that data changes or the claim is freed.
        let (skb, this) = unsafe {
            let dev = *device_of(*skb);
            let data = (&raw const (*dev).rx_handler_data).read_volatile();
            (*skb, &*data.cast::<Self>())
        };
        // SAFETY: The packet is valid.
        if !unsafe { rx::came_by_ethernet(skb) } {
            return bindings::rx_handler_result_RX_HANDLER_PASS;
        }
        let mut frames = Batch::new();
        // SAFETY: As just checked. Returning `RX_HANDLER_CONSUMED` takes over the core's reference.
        let whole = unsafe { rx::unpack(skb, &mut frames) };
        this.backlog.add(frames, u64::from(!whole));
        bindings::rx_handler_result_RX_HANDLER_CONSUMED
    }

    /// Sends a batch, and returns how many frames were dropped.
    #[inline]
    pub(super) fn send(&self, batch: Batch) -> usize {
        let _sending = self.sending.lock();
        let dev = self.dev.load(Relaxed);
        if dev.is_null() {
            let count = batch.len();
            batch.discard(DropReason::DEV_READY);
            return count;
        }
        // SAFETY: By the invariant, `sending` keeps this Ethernet device registered.
        unsafe { tx::send(dev.cast(), batch) }
    }
}

impl_has_work! {
    impl HasWork<Self, LISTEN> for Claim { self.listen }
    impl HasWork<Self, LEAVE> for Claim { self.leave }
}

impl WorkItem<LISTEN> for Claim {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        if let Err(error) = with_rtnl(|rtnl| this.listen(rtnl)) {
            this.warn(error);
        }
    }
}

impl WorkItem<LEAVE> for Claim {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        with_rtnl(|rtnl| this.detach(rtnl));
        // INVARIANT: `dev` is null, and stays so as the claim is no longer wanted.
        // SAFETY: `join()` registered the notifier, and this work runs once.
        unsafe { bindings::unregister_netdevice_notifier(this.notifier.get()) };
        LEAVING.fetch_sub(1, Relaxed);
    }
}

/// Returns the unbound system queue. Linux 7.3.4 has no `workqueue::system_dfl()`.
fn system_dfl() -> &'static workqueue::Queue {
    // SAFETY: The queue is made early in boot, before any initcall, and is never destroyed.
    unsafe { workqueue::Queue::from_raw(bindings::system_dfl_wq.cast()) }
}
