// SPDX-License-Identifier: GPL-2.0

//! A poll for sent packets, in place of the interrupt that a driver has masked.

use crate::{
    bindings,
    container_of,
    net::napi::Napi,
    prelude::*,
    sync::atomic::{
        Atomic,
        AtomicFlag,
        Full,
        Relaxed, //
    },
    time::NSEC_PER_USEC,
    types::Opaque, //
};

const MODE: bindings::hrtimer_mode = bindings::hrtimer_mode_HRTIMER_MODE_REL;

/// A timer that schedules a poll. The driver chooses whether it runs, and its delay.
///
/// [`HrTimer`](crate::time::hrtimer::HrTimer) does not serve: each start gives a handle that must
/// be kept, and whose drop waits for the callback. This is started from any context, for any
/// packet.
///
/// # Invariants
///
/// `timer` is initialised, and `napi` outlives this value. Whenever `usecs` is not 0, `napi` has
/// been added to its device.
#[pin_data(PinnedDrop)]
pub(super) struct TxTimer {
    #[pin]
    timer: Opaque<bindings::hrtimer>,
    napi: *const Napi,
    /// The delay, or 0 while the device interrupts for sent packets.
    usecs: Atomic<u32>,
    /// The timer runs for a packet that is in the ring, so a later packet must not put it off.
    is_needed: AtomicFlag,
}

impl TxTimer {
    /// Makes a timer that is off.
    ///
    /// # Safety
    ///
    /// `napi` must be valid until the result has been dropped, and must have been added to its
    /// device before the timer is first switched on.
    pub(super) unsafe fn new(napi: *const Napi) -> impl PinInit<Self> {
        // INVARIANT: By the safety requirement.
        pin_init!(Self {
            timer <- Opaque::ffi_init(|timer: *mut bindings::hrtimer| {
                let clock = bindings::CLOCK_MONOTONIC as bindings::clockid_t;
                // SAFETY: `timer` is pinned and ours to write.
                unsafe { bindings::hrtimer_setup(timer, Some(Self::expired), clock, MODE) };
            }),
            napi,
            usecs: Atomic::new(0),
            is_needed: AtomicFlag::new(false),
        })
    }

    /// Sets the delay. 0 switches the timer off.
    #[inline]
    pub(super) fn set(&self, usecs: u32) {
        if self.usecs.xchg(usecs, Relaxed) != usecs {
            // A timer that runs has the old delay.
            self.is_needed.store(false, Relaxed);
        }
        // For a packet whose sender has just found the timer off. That spares senders a barrier.
        self.watch();
    }

    /// Sees to it that a poll comes, if the timer is on. To be called after a packet is queued.
    #[inline]
    pub(super) fn watch(&self) {
        match self.usecs.load(Relaxed) {
            0 => {}
            usecs => self.start(usecs),
        }
    }

    #[inline(never)]
    fn start(&self, usecs: u32) {
        // The barrier pairs with that in `expired()`: if we find the flag still set, then the poll
        // which follows its clearing sees our packet.
        if !self.is_needed.xchg(true, Full) {
            let delay = i64::from(usecs) * NSEC_PER_USEC;
            // SAFETY: The timer is initialised and pinned, and is cancelled before it is dropped.
            unsafe { bindings::hrtimer_start_range_ns(self.timer.get(), delay, 0, MODE) };
        }
    }

    /// To be called at the end of a poll, which says whether it leaves packets in the ring.
    #[inline]
    pub(super) fn polled(&self, is_pending: impl FnOnce() -> bool) {
        match self.usecs.load(Relaxed) {
            0 => {}
            usecs if is_pending() => self.start(usecs),
            // Putting the timer off for the next packet is cheaper than cancelling it as well.
            _ => self.is_needed.store(false, Relaxed),
        }
    }

    /// # Safety
    ///
    /// `timer` must be that of a `TxTimer`.
    unsafe extern "C" fn expired(timer: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: A `TxTimer` waits for this call before it is dropped.
        let this = unsafe { &*container_of!(Opaque::cast_from(timer), Self, timer) };
        this.is_needed.xchg(false, Full);
        // SAFETY: The instance outlives `this`, by the invariant, and the timer has been on.
        unsafe { (*this.napi).schedule() };
        bindings::hrtimer_restart::HRTIMER_NORESTART
    }
}

#[pinned_drop]
impl PinnedDrop for TxTimer {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The timer is initialised, and nothing can start it again.
        unsafe { bindings::hrtimer_cancel(self.timer.get()) };
    }
}
