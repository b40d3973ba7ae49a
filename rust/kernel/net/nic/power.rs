// SPDX-License-Identifier: GPL-2.0

//! Finding a NIC from its device on the bus, to suspend it or to recover it from an error.
//!
//! The device's `drvdata` does not serve. It is guarded by the device's lock, and Xen's pcifront
//! reports errors without that, even during a probe or a removal.

use crate::{
    bindings,
    net::context::{
        with_rtnl,
        Rtnl, //
    },
    prelude::*, //
};
use core::{
    cell::UnsafeCell,
    mem,
    ptr, //
};

/// What the bus can ask of a NIC of any driver.
pub(super) trait Power {
    /// Stops the device, and keeps the stack and the user away from it.
    fn pause(&self);

    /// Pauses the device for a system sleep. Returns whether it is armed to wake the system.
    fn suspend(&self) -> bool;

    /// Stops the device for good. Returns whether it is armed to wake the system.
    fn shut_down(&self) -> bool;

    /// Brings a paused device back to its first state.
    fn resume(&self) -> Result;

    /// Undoes [`Power::pause`].
    fn unpause(&self, rtnl: &Rtnl);
}

/// # Invariants
///
/// The vector belongs to the holder of the RTNL. Each NIC in it is valid.
struct Nics(UnsafeCell<KVec<(*mut bindings::device, *const dyn Power)>>);

// SAFETY: The RTNL guards the vector, and a NIC's methods take its control mutex.
unsafe impl Sync for Nics {}

static NICS: Nics = Nics(UnsafeCell::new(KVec::new()));

/// Lets [`with_nic`] find `nic` by `parent`.
///
/// # Safety
///
/// If this succeeds, `nic` must stay valid until [`remove`] has returned for `parent`.
pub(super) unsafe fn add(parent: *mut bindings::device, nic: &dyn Power) -> Result {
    // SAFETY: Only the lifetime changes, and the caller vouches for that.
    let nic = unsafe { mem::transmute::<*const (dyn Power + '_), *const dyn Power>(nic) };
    // INVARIANT: `nic` is valid until it is removed.
    // SAFETY: We hold the RTNL.
    with_rtnl(|_| Ok(unsafe { &mut *NICS.0.get() }.push((parent, nic), GFP_KERNEL)?))
}

/// Undoes [`add`], if that was done, and waits for any call of [`with_nic`].
pub(super) fn remove(parent: *mut bindings::device) {
    with_rtnl(|_| {
        // SAFETY: We hold the RTNL.
        let nics = unsafe { &mut *NICS.0.get() };
        nics.retain(|(other, _)| !ptr::eq(*other, parent));
        // A static is never dropped, even if it is in a module that is unloaded.
        if nics.is_empty() {
            *nics = KVec::new();
        }
    });
}

/// Calls `f` with the NIC of `parent`, or gives [`ENODEV`]. It holds the RTNL, under which the core
/// tests whether a device is present.
pub(super) fn with_nic<R>(
    parent: *mut bindings::device,
    f: impl FnOnce(&dyn Power, &Rtnl) -> Result<R>,
) -> Result<R> {
    with_rtnl(|rtnl| {
        // SAFETY: We hold the RTNL.
        let nics = unsafe { &*NICS.0.get() };
        let &(_, nic) = nics
            .iter()
            .find(|(other, _)| ptr::eq(*other, parent))
            .ok_or(ENODEV)?;
        // SAFETY: It is valid, by the invariant, and `remove()` needs the RTNL.
        f(unsafe { &*nic }, rtnl)
    })
}
