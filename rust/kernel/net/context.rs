// SPDX-License-Identifier: GPL-2.0

//! Tokens that say what is true where a callback runs.
//!
//! A callback receives a reference to a token, and a call that needs that context asks for one.
//! Drivers cannot make a token, keep it past the callback or send it to another thread.
//!
//! No token stops code from sleeping where it must not. `CONFIG_DEBUG_ATOMIC_SLEEP` finds that.

use crate::{
    sync::published::ReadSection,
    types::NotThreadSafe, //
};

/// Proof that this task holds the RTNL, the lock over network configuration.
///
/// # Invariants
///
/// The current task holds the RTNL while a reference to this exists.
#[doc(alias = "ASSERT_RTNL")]
pub struct Rtnl(NotThreadSafe);

impl Rtnl {
    /// Makes the token.
    ///
    /// # Safety
    ///
    /// The current task must hold the RTNL for all of `'a`.
    #[inline]
    pub(crate) unsafe fn assume_held<'a>() -> &'a Self {
        // INVARIANT: The caller holds the RTNL for all of `'a`.
        &Self(NotThreadSafe)
    }
}

/// Runs `work` under the RTNL, which the caller must not hold. The lock is private to C, and so is
/// no [`Mutex`](crate::sync::Mutex).
#[doc(alias = "rtnl_lock")]
#[allow(dead_code, reason = "only some frameworks take the lock themselves")]
pub(crate) fn with_rtnl<R>(work: impl FnOnce(&Rtnl) -> R) -> R {
    // SAFETY: We hold the lock for as long as the token can be used.
    unsafe {
        crate::bindings::rtnl_lock();
        let result = work(Rtnl::assume_held());
        crate::bindings::rtnl_unlock();
        result
    }
}

/// Proof that bottom halves cannot run on this CPU. The holder must not sleep.
///
/// # Invariants
///
/// While a reference to this exists, the current CPU serves a softirq, or has bottom halves or
/// interrupts disabled. That also makes it an RCU read-side critical section.
#[doc(alias = "local_bh_disable", alias = "softirq")]
pub struct Bh(NotThreadSafe);

// SAFETY: By the type's invariant. A grace period waits for every region of code in which bottom
// halves or interrupts are disabled.
unsafe impl ReadSection for Bh {}

impl Bh {
    /// Makes the token.
    ///
    /// # Safety
    ///
    /// The type's invariant must hold for all of `'a`.
    #[inline]
    pub(crate) unsafe fn assume_disabled<'a>() -> &'a Self {
        // INVARIANT: The caller keeps bottom halves off for all of `'a`.
        &Self(NotThreadSafe)
    }
}

/// Tells whether interrupts are off, as they are under a `SpinLockIrq` that a driver holds.
///
/// A [`Bh`] allows that, but most of the stack does not: it turns bottom halves off and on.
#[inline]
pub(crate) fn irqs_disabled() -> bool {
    // SAFETY: This only reads the CPU's flags.
    unsafe { crate::bindings::irqs_disabled() }
}
