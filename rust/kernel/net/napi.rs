// SPDX-License-Identifier: GPL-2.0

//! NAPI, the stack's way of polling a device.
//!
//! Adding, enabling, disabling and deleting an instance hang or crash if done in any other order,
//! so drivers are not given these calls. A framework makes them, and lends the driver its
//! receive queue for the length of each poll.
//!
//! Reference: <https://docs.kernel.org/networking/napi.html>

use super::{
    dev::Device,
    skb::SkBuff, //
};
use crate::{
    bindings,
    container_of,
    prelude::*,
    sync::atomic::{
        AtomicFlag,
        Relaxed, //
    },
    types::Opaque, //
};
use core::ptr;

pub(crate) type PollFn = unsafe extern "C" fn(*mut bindings::napi_struct, c_int) -> c_int;

/// Says which instance, if any, serves the queues numbered `index`.
///
/// # Safety
///
/// `dev` must have those queues, and either be unregistered or have the caller hold the RTNL.
/// `napi` must be null or added to it.
unsafe fn link_queues(dev: &Device, index: u16, napi: *mut bindings::napi_struct) {
    for kind in [
        bindings::netdev_queue_type_NETDEV_QUEUE_TYPE_RX,
        bindings::netdev_queue_type_NETDEV_QUEUE_TYPE_TX,
    ] {
        // SAFETY: By the safety requirements.
        unsafe { bindings::netif_queue_set_napi(dev.as_raw(), index.into(), kind, napi) };
    }
}

/// A `struct napi_struct` that serves a transmit queue and a receive queue of the same index.
///
/// # Invariants
///
/// While `is_added`, the instance is on the list of a device that outlives it. It is disabled when
/// it is dropped.
#[doc(alias = "napi_struct")]
#[pin_data(PinnedDrop)]
pub(crate) struct Napi {
    #[pin]
    inner: Opaque<bindings::napi_struct>,
    is_added: AtomicFlag,
}

impl Napi {
    /// Makes an instance that belongs to no device.
    pub(crate) fn new() -> impl PinInit<Self> {
        // INVARIANT: It is not added.
        pin_init!(Self {
            inner <- pin_init::init_zeroed(),
            is_added: AtomicFlag::new(false),
        })
    }

    /// Returns the instance around a C structure.
    ///
    /// # Safety
    ///
    /// `raw` must be that of a `Napi`.
    #[inline]
    pub(crate) unsafe fn container_of(raw: *mut bindings::napi_struct) -> *const Self {
        // SAFETY: By the safety requirement.
        unsafe { container_of!(Opaque::cast_from(raw), Self, inner) }
    }

    /// Adds the instance to `dev`, disabled, for the queues numbered `index`. It has the ID and the
    /// user's settings that the last instance for them had.
    ///
    /// # Safety
    ///
    /// The instance must be pinned, and not be added. `dev` must have those queues, and either be
    /// unregistered or have the caller hold the RTNL. It must outlive the instance, and be
    /// unregistered by the time that is dropped. `poll` must be safe to call whenever the instance
    /// is enabled.
    #[doc(alias = "netif_napi_add_config")]
    pub(crate) unsafe fn add(&self, dev: &Device, index: u16, irq: c_int, poll: PollFn) {
        let napi = self.as_raw();
        // SAFETY: The structure is zeroed, or was deleted a grace period ago. The caller vouches
        // for the rest.
        unsafe {
            bindings::netif_napi_add_config(dev.as_raw(), napi, Some(poll), index.into());
            bindings::netif_napi_set_irq(napi, irq);
            link_queues(dev, index, napi);
        }
        // INVARIANT: It has just been added.
        self.is_added.store(true, Relaxed);
    }

    /// Undoes [`Napi::add`], and waits for a grace period.
    ///
    /// # Safety
    ///
    /// The instance must be disabled, and added with these arguments. The RTNL must be held.
    #[doc(alias = "netif_napi_del")]
    pub(crate) unsafe fn delete(&self, dev: &Device, index: u16) {
        // INVARIANT: It is deleted below.
        self.is_added.store(false, Relaxed);
        // SAFETY: By the safety requirements.
        unsafe {
            link_queues(dev, index, ptr::null_mut());
            bindings::netif_napi_del(self.as_raw());
        }
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut bindings::napi_struct {
        self.inner.get()
    }

    /// Allows polls.
    ///
    /// # Safety
    ///
    /// The instance must be added and disabled, and must be disabled again before it is dropped.
    #[doc(alias = "napi_enable")]
    pub(crate) unsafe fn enable(&self) {
        // SAFETY: The instance is added and disabled.
        unsafe { bindings::napi_enable(self.as_raw()) };
    }

    /// Forbids polls of `all`, and waits until the last has returned.
    ///
    /// # Safety
    ///
    /// Each instance must be enabled, and be there only once.
    #[doc(alias = "napi_disable")]
    pub(crate) unsafe fn disable<'a>(all: impl IntoIterator<Item = &'a Self>) {
        for napi in all {
            // SAFETY: The instance is added and enabled.
            unsafe { bindings::napi_disable(napi.as_raw()) };
        }
        // That waits only until a poll has completed, and not for the rest of it, which re-arms
        // interrupts.
        // SAFETY: We may sleep, as above.
        unsafe { bindings::synchronize_net() };
    }

    /// Asks for a poll, in any context. Does nothing if the instance is disabled or deleted.
    ///
    /// # Safety
    ///
    /// The instance must have been added at some time.
    #[doc(alias = "napi_schedule")]
    #[inline]
    pub(crate) unsafe fn schedule(&self) {
        // SAFETY: From the first adding on, `NAPI_STATE_SCHED` is set unless it is enabled.
        unsafe { bindings::napi_schedule(self.as_raw()) };
    }

    /// Like [`Napi::schedule`], for process context, where nothing else would run the softirq.
    ///
    /// # Safety
    ///
    /// The instance must have been added at some time.
    pub(crate) unsafe fn schedule_from_task(&self) {
        // SAFETY: By the safety requirement, and the two calls around it are balanced.
        unsafe {
            bindings::local_bh_disable();
            self.schedule();
            bindings::local_bh_enable();
        }
    }

    /// Hands an Ethernet frame to the stack, through GRO.
    ///
    /// # Safety
    ///
    /// The caller must be this instance's poll, with a budget and with interrupts on. `skb` must
    /// not be shared, must have no route, and must start with an Ethernet header in its linear
    /// part.
    #[doc(alias = "napi_gro_receive")]
    #[inline]
    pub(crate) unsafe fn receive<S>(&self, skb: SkBuff<S>) {
        let fields = skb.fields();
        let skb = skb.into_raw();
        // SAFETY: By the safety requirements. `eth_type_trans()` also sets the packet's device.
        unsafe {
            (*fields).protocol = bindings::eth_type_trans(skb, (*self.as_raw()).dev);
            bindings::napi_gro_receive(self.as_raw(), skb);
        }
    }

    /// Ends a poll that did less work than its budget. Returns whether to re-arm interrupts.
    ///
    /// # Safety
    ///
    /// The caller must be this instance's poll. Another may start at once on another CPU, so the
    /// caller must have finished with all that a poll owns.
    #[doc(alias = "napi_complete_done")]
    #[inline]
    pub(crate) unsafe fn complete(&self, work: c_int) -> bool {
        // SAFETY: By the safety requirements.
        unsafe { bindings::napi_complete_done(self.as_raw(), work) }
    }
}

#[pinned_drop]
impl PinnedDrop for Napi {
    fn drop(self: Pin<&mut Self>) {
        if self.is_added.load(Relaxed) {
            // SAFETY: The instance is added and disabled, and its device is alive, by the
            // invariant. The queues still point here, but nobody looks at those of an unregistered
            // device.
            unsafe { bindings::netif_napi_del(self.as_raw()) };
        }
    }
}
