// SPDX-License-Identifier: GPL-2.0

//! The functions that the interrupt, NAPI and the workqueue call.

use super::{
    irq::{
        Interrupt,
        Vector, //
    },
    netdev::{
        NetDeviceOps,
        Private,
        QueueOf, //
    }, //
};
use crate::{
    bindings,
    container_of,
    prelude::*,
    types::Opaque, //
};

/// # Safety
///
/// `queue` must be of a live `Private<T>`, and in use.
#[inline(always)]
unsafe fn handle<T: NetDeviceOps>(queue: &QueueOf<T>, vector: Vector) -> bindings::irqreturn {
    // SAFETY: The private data of the queue's device is a live `Private<T>`.
    let private = unsafe { Private::<T>::from_netdev(queue.netdev.as_raw()) };
    let (poll, service) = match private.nic.interrupt(vector) {
        Interrupt::NotOurs => return bindings::irqreturn::IRQ_NONE,
        Interrupt::Poll => (true, false),
        Interrupt::Service => (false, true),
        Interrupt::PollAndService => (true, true),
    };
    if service {
        private.service_now();
    }
    if poll {
        // SAFETY: The queue is in use, so its instance is added.
        unsafe { queue.napi.schedule() };
    }
    bindings::irqreturn::IRQ_HANDLED
}

/// # Safety
///
/// `queue` must be a queue of a live `Private<T>`, and in use.
pub(super) unsafe extern "C" fn interrupt<T: NetDeviceOps>(
    _: c_int,
    queue: *mut c_void,
) -> bindings::irqreturn {
    // SAFETY: By the safety requirement.
    unsafe {
        let queue = &*queue.cast::<QueueOf<T>>();
        handle(queue, queue.vector)
    }
}

/// # Safety
///
/// `queue` must be a queue of a live `Private<T>`, and in use.
pub(super) unsafe extern "C" fn link_interrupt<T: NetDeviceOps>(
    _: c_int,
    queue: *mut c_void,
) -> bindings::irqreturn {
    // SAFETY: By the safety requirement.
    unsafe { handle(&*queue.cast::<QueueOf<T>>(), Vector::Link) }
}

/// # Safety
///
/// `napi` must be that of a queue of a live `Private<T>`, and the caller must own it:
/// `NAPI_STATE_SCHED` excludes other polls, and `poll_owner` excludes netpoll's.
pub(super) unsafe extern "C" fn poll<T: NetDeviceOps>(
    napi: *mut bindings::napi_struct,
    budget: c_int,
) -> c_int {
    // SAFETY: The instance is in a queue, whose device has a live `Private<T>`.
    let (private, queue) = unsafe {
        (
            Private::<T>::from_netdev((*napi).dev),
            QueueOf::<T>::from_napi(napi),
        )
    };
    let nic = &private.nic;
    // SAFETY: We are the queue's poll.
    let work = unsafe {
        queue.poll(
            nic,
            &private.program,
            budget,
            #[inline(always)]
            |state, frames| nic.receive(state, frames),
        )
    };
    // SAFETY: We are the queue's poll, and no longer borrow its rings.
    if work < budget && unsafe { queue.napi.complete(work) } {
        nic.enable_interrupts(queue.vector);
    }
    work
}

/// # Safety
///
/// `work` must be that of a `Private<T>`, and the caller must be the workqueue.
pub(super) unsafe extern "C" fn service<T: NetDeviceOps>(work: *mut bindings::work_struct) {
    // SAFETY: `work` is inside a `Private<T>`, which waits for it to end before it is dropped.
    let private = unsafe {
        let work = container_of!(work, bindings::delayed_work, work);
        &*container_of!(Opaque::cast_from(work), Private<T>, work)
    };
    private.control().service();
}
