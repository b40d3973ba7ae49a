// SPDX-License-Identifier: GPL-2.0

//! Taking over an Ethernet interface, to receive and send its frames in batches.
//!
//! A [`Port`] diverts what an interface receives into a queue, as a bridge would take it from the
//! stack. A task takes a [`Batch`] from there, and can send it on any port. No code of the user
//! runs in a softirq, so it may sleep.
//!
//! A port holds no count on its interface. It lets go when the interface is deleted or leaves its
//! namespace.
//!
//! # Examples
//!
//! ```
//! use kernel::{net::port::Port, sync::Arc};
//!
//! fn forward(from: &Port, to: &Port) -> Result {
//!     loop {
//!         let dropped = to.send(from.receive(32)?);
//!         pr_debug!("dropped {dropped} frames\n");
//!     }
//! }
//!
//! let claim = |name| Arc::pin_init(Port::claim(name), GFP_KERNEL);
//! assert_eq!(claim(c"no such name").err(), Some(ENODEV));
//! assert_eq!(claim(c"lo").err(), Some(EINVAL));
//! ```

use crate::{
    bindings,
    container_of,
    error::to_result,
    net::{
        context::Rtnl,
        skb::DropReason, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        new_condvar,
        new_mutex,
        new_spinlock_irq,
        CondVar,
        Mutex,
        SpinLockIrq, //
    },
    types::Opaque, //
};
use core::ptr;

mod batch;
mod poller;
mod rx;
mod tx;

pub use self::{
    batch::{
        Batch,
        Frame, //
    },
    poller::Poller, //
};

/// Received frames that no task has taken yet.
#[derive(Default)]
struct Backlog {
    frames: Batch,
    lost: u64,
    /// The interface has gone.
    closed: bool,
}

/// An Ethernet interface whose frames come to us and not to the stack.
///
/// # Invariants
///
/// - `notifier` is registered.
/// - `dev` is null, or a registered Ethernet device whose receive handler is `Port::divert` with
///   this port, and on whose promiscuity we have a count.
/// - `dev` is written only with both the RTNL and `sending` held, so either keeps the device.
#[pin_data(PinnedDrop)]
pub struct Port {
    dev: Atomic<*mut c_void>,
    #[pin]
    sending: Mutex<()>,
    #[pin]
    backlog: SpinLockIrq<Backlog>,
    #[pin]
    arrived: CondVar,
    #[pin]
    notifier: Opaque<bindings::notifier_block>,
}

// SAFETY: Any task may drop a port. Its frames may be freed in any context.
unsafe impl Send for Port {}

// SAFETY: All state is behind a lock or atomic. Frames come out only through `receive()`, which
// sleeps, and so never to an interrupt handler.
unsafe impl Sync for Port {}

/// Runs `work` under the RTNL.
fn with_rtnl<T>(work: impl FnOnce(&Rtnl) -> T) -> T {
    // SAFETY: We hold the lock for as long as the token can be used.
    unsafe {
        bindings::rtnl_lock();
        let result = work(Rtnl::assume_held());
        bindings::rtnl_unlock();
        result
    }
}

impl Port {
    /// How many received frames can wait. More are dropped, and counted.
    pub const BACKLOG: usize = 1024;

    /// Takes the interface of that name in the caller's namespace, and makes it promiscuous.
    ///
    /// Gives [`ENODEV`] if there is none, [`EINVAL`] if it is not Ethernet, and [`EBUSY`] if a
    /// bridge, a bond or another port has it. Making or dropping a port takes the RTNL.
    pub fn claim(name: &CStr) -> impl PinInit<Self, Error> + '_ {
        try_pin_init!(Self {
            dev: Atomic::new(ptr::null_mut()),
            sending <- new_mutex!(()),
            backlog <- new_spinlock_irq!(Backlog::default()),
            arrived <- new_condvar!(),
            // Last, as it is called at once and uses the other fields.
            notifier <- Opaque::try_ffi_init(|slot: *mut bindings::notifier_block| {
                // INVARIANT: Registered on success.
                // SAFETY: `slot` is valid for writing, and is pinned until `drop()` unregisters it.
                to_result(unsafe {
                    slot.write(bindings::notifier_block {
                        notifier_call: Some(Self::notify),
                        ..pin_init::zeroed()
                    });
                    bindings::register_netdevice_notifier(slot)
                })
            }),
        })
        .pin_chain(move |port| with_rtnl(|rtnl| port.as_ref().attach(name, rtnl)))
    }

    fn attach(self: Pin<&Self>, name: &CStr, _rtnl: &Rtnl) -> Result {
        let task = current!().as_ptr();
        // SAFETY: Only a task itself changes its `nsproxy`, which is null while it exits.
        let proxy = unsafe { (*task).nsproxy.as_ref() }.ok_or(ESRCH)?;
        // SAFETY: The proxy has a count on the namespace, and the RTNL is held.
        let dev = unsafe { bindings::__dev_get_by_name(proxy.net_ns, name.as_char_ptr()) };
        if dev.is_null() {
            return Err(ENODEV);
        }
        let this = ptr::from_ref(self.get_ref()).cast_mut().cast();
        // SAFETY: The RTNL keeps the device registered. The port is pinned, and `release()` removes
        // the handler before the port is freed.
        unsafe {
            if u32::from((*dev).type_) != bindings::ARPHRD_ETHER {
                return Err(EINVAL);
            }
            to_result(bindings::netdev_rx_handler_register(
                dev,
                Some(Self::divert),
                this,
            ))?;
            to_result(bindings::dev_set_promiscuity(dev, 1))
                .inspect_err(|_| bindings::netdev_rx_handler_unregister(dev))?;
            // What the card has merged cannot be segmented, and would be dropped.
            bindings::dev_disable_lro(dev);
        }
        let _sending = self.sending.lock();
        // INVARIANT: By the steps above. Both locks are held.
        self.dev.store(dev.cast(), Relaxed);
        Ok(())
    }

    /// Gives the interface back, if we still have it.
    fn release(&self, _rtnl: &Rtnl) {
        let sending = self.sending.lock();
        // INVARIANT: Both locks are held.
        let dev = self.dev.xchg(ptr::null_mut(), Relaxed);
        drop(sending);
        if !dev.is_null() {
            // SAFETY: By the invariant, the handler and the count are ours. The RTNL is held. The
            // first call waits for handlers that are running.
            unsafe {
                bindings::netdev_rx_handler_unregister(dev.cast());
                bindings::dev_set_promiscuity(dev.cast(), -1);
            }
        }
        self.backlog.lock().closed = true;
        self.arrived.notify_all();
    }

    /// # Safety
    ///
    /// Only for the core to call, with the `notifier` of a port.
    unsafe extern "C" fn notify(
        notifier: *mut bindings::notifier_block,
        event: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        // SAFETY: The port is whole while its notifier is registered. The core passes a
        // `netdev_notifier_info`.
        let (port, dev) = unsafe {
            (
                &*container_of!(Opaque::cast_from(notifier), Self, notifier),
                (*info.cast::<bindings::netdev_notifier_info>()).dev,
            )
        };
        // CAST: Events and verdicts are small constants.
        if port.dev.load(Relaxed) == dev.cast() {
            match event as bindings::netdev_cmd {
                bindings::netdev_cmd_NETDEV_PRE_TYPE_CHANGE => {
                    return bindings::NOTIFY_BAD as c_int
                }
                bindings::netdev_cmd_NETDEV_UNREGISTER => {
                    // SAFETY: The core sends this event under the RTNL.
                    port.release(unsafe { Rtnl::assume_held() });
                }
                _ => (),
            }
        }
        bindings::NOTIFY_DONE as c_int
    }

    /// # Safety
    ///
    /// Only for the core to call, as the receive handler of a port's device.
    unsafe extern "C" fn divert(skb: *mut *mut bindings::sk_buff) -> bindings::rx_handler_result {
        // SAFETY: The core passes a packet of the device, under RCU. `release()` waits for a grace
        // period before the handler's data changes or the port is freed.
        let (skb, port) = unsafe {
            let dev = *batch::device_of(*skb);
            let data = (&raw const (*dev).rx_handler_data).read_volatile();
            (*skb, &*data.cast::<Self>())
        };
        // SAFETY: The packet is valid.
        if !unsafe { rx::came_by_ethernet(skb) } {
            return bindings::rx_handler_result_RX_HANDLER_PASS;
        }
        let mut frames = Batch::new();
        // SAFETY: As just checked. Returning `RX_HANDLER_CONSUMED` takes over the core's count.
        let whole = unsafe { rx::unpack(skb, &mut frames) };

        let mut backlog = port.backlog.lock();
        let waiting = backlog.frames.len();
        backlog
            .frames
            .take_from(&mut frames, Self::BACKLOG - waiting);
        backlog.lost += frames.len() as u64 + u64::from(!whole);
        drop(backlog);
        frames.discard(DropReason::FULL_RING);
        if waiting == 0 {
            port.arrived.notify_all();
        }
        bindings::rx_handler_result_RX_HANDLER_CONSUMED
    }

    /// Waits for a frame, and returns those that have arrived, up to `limit`.
    ///
    /// The wait ends with [`EINTR`] if the task has a signal or its [`Poller`] is being dropped,
    /// and with [`ENODEV`] once the interface has gone.
    pub fn receive(&self, limit: usize) -> Result<Batch> {
        crate::task::might_sleep();
        let mut backlog = self.backlog.lock();
        while backlog.frames.is_empty() {
            if backlog.closed {
                return Err(ENODEV);
            }
            if self.arrived.wait_interruptible(&mut backlog) {
                return Err(EINTR);
            }
        }
        let mut batch = Batch::new();
        batch.take_from(&mut backlog.frames, limit);
        Ok(batch)
    }

    /// Returns how many received frames were dropped, because the backlog was full or they could
    /// not be segmented or checksummed.
    pub fn lost(&self) -> u64 {
        self.backlog.lock().lost
    }

    /// Sends frames in order, on the interface's first queue and past its queueing discipline.
    /// Returns how many were dropped before they reached the driver, which may drop more.
    ///
    /// This sleeps while the queue is full. It drops frames that exceed the MTU, and all that are
    /// left if the link is down or the queue has not moved for a second.
    #[must_use]
    pub fn send(&self, batch: Batch) -> usize {
        // SAFETY: The caller may sleep. One that is never made to wait must still give way.
        unsafe { bindings::cond_resched() };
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

#[pinned_drop]
impl PinnedDrop for Port {
    fn drop(self: Pin<&mut Self>) {
        with_rtnl(|rtnl| self.release(rtnl));
        // SAFETY: The notifier is registered, by the invariant. It is not called afterwards.
        unsafe { bindings::unregister_netdevice_notifier(self.notifier.get()) };
    }
}
