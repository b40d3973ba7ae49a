// SPDX-License-Identifier: GPL-2.0

//! Taking over an Ethernet interface, to receive and send its frames in batches.
//!
//! A [`Port`] diverts what an interface receives into a queue, as a bridge would take it from the
//! stack. A task, such as a [`Kthread`](crate::kthread::Kthread), takes a [`Batch`] from there, and
//! can send it on any port. No code of the user runs in a softirq, so it may sleep.
//!
//! A port holds no reference to its interface. It lets go when the interface is deleted or leaves
//! its namespace, and takes the next one that is up under that name there.
//!
//! C header: [`include/linux/netdevice.h`](srctree/include/linux/netdevice.h)
//!
//! # Examples
//!
//! ```
//! use kernel::net::port::Port;
//!
//! fn forward(from: &Port, to: &Port) -> Result {
//!     loop {
//!         let dropped = to.send(from.receive(32)?);
//!         pr_debug!("dropped {dropped} frames\n");
//!     }
//! }
//!
//! assert_eq!(Port::claim(c"no such name").err(), Some(ENODEV));
//! assert_eq!(Port::claim(c"lo").err(), Some(EINVAL));
//! ```

use crate::{
    bindings,
    prelude::*,
    sync::Arc, //
};

mod backlog;
mod batch;
mod claim;
mod rx;
mod tx;

pub use self::batch::{
    Batch,
    Batched, //
};
#[cfg(MODULE)]
pub(crate) use self::claim::wait_for_claims;

use self::claim::Claim;

/// An Ethernet interface whose frames come to us and not to the stack.
///
/// Dropping a port gives the interface back: at once if the RTNL is free, and otherwise as soon as
/// it is. So a port may be dropped under the RTNL.
#[doc(alias = "rx_handler")]
pub struct Port(Arc<Claim>);

impl Port {
    /// How many received frames can wait. More are dropped, and counted.
    pub const BACKLOG: usize = backlog::CAPACITY;

    /// Takes the interface of that name in the caller's namespace, and makes it promiscuous.
    ///
    /// Gives [`ENODEV`] if there is none, [`EINVAL`] if it is not Ethernet, and [`EBUSY`] if a
    /// bridge, a bond or another port has it.
    ///
    /// This needs the RTNL, and gives [`EAGAIN`] if that is not free within five seconds. So it
    /// always fails in a callback that has an [`Rtnl`](super::context::Rtnl), and may while a
    /// device is being freed. Elsewhere, try again.
    #[doc(alias = "netdev_rx_handler_register")]
    pub fn claim(name: &CStr) -> Result<Self> {
        // SAFETY: `drop()` gives the claim up.
        unsafe { Claim::new(name) }.map(Self)
    }

    /// Waits for a frame, and returns those that have arrived, up to `limit`.
    ///
    /// The wait ends with [`EINTR`] if the task has a signal, or is a kernel thread that is being
    /// stopped. It goes on while there is no interface.
    pub fn receive(&self, limit: usize) -> Result<Batch> {
        self.0.backlog.take(limit)
    }

    /// Returns how many received frames were dropped, because the backlog was full or they could
    /// not be segmented or checksummed.
    pub fn lost(&self) -> u64 {
        self.0.backlog.lost()
    }

    /// Sends frames in order, on the interface's first queue and past its queueing discipline.
    /// Returns how many were dropped before they reached the driver, which may drop more.
    ///
    /// This sleeps while the queue is full. It drops frames that exceed the MTU, and all that are
    /// left if the link is down or gone, the queue has not moved for a second, or it would have to
    /// sleep in a task that has a signal or is being stopped.
    #[must_use]
    #[doc(alias = "dev_hard_start_xmit")]
    pub fn send(&self, batch: Batch) -> usize {
        // SAFETY: The caller may sleep. One that is never made to wait must still give way.
        unsafe { bindings::cond_resched() };
        self.0.send(batch)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // SAFETY: Only this port has the claim to give up, and it is dropped once.
        unsafe { Claim::give_up(&self.0) };
    }
}

#[cfg(CONFIG_KUNIT)]
#[kunit_tests(rust_net_port)]
mod tests {
    use super::*;
    use crate::net::context::with_rtnl;
    use crate::{
        error::to_result,
        types::ScopeGuard, //
    };

    const NAME: &CStr = c"rust_port0";

    /// Runs `test` while there is an Ethernet device called `NAME`, which stays down.
    fn with_device(test: impl FnOnce() -> Result) -> Result {
        let ops = KBox::new(pin_init::zeroed::<bindings::net_device_ops>(), GFP_KERNEL)?;
        // SAFETY: The name is a C string, and `ether_setup()` is a setup function.
        let dev = unsafe {
            let (name, kind) = (NAME.as_char_ptr(), bindings::NET_NAME_USER as u8);
            bindings::alloc_netdev_mqs(0, name, kind, Some(bindings::ether_setup), 1, 1)
        };
        if dev.is_null() {
            return Err(ENOMEM);
        }
        // SAFETY: The device is ours, and is not registered when this runs.
        let _free = ScopeGuard::new(move || unsafe { bindings::free_netdev(dev) });
        // SAFETY: The device is ours, and `ops` outlives it. A device that is down needs no ops.
        to_result(unsafe {
            (*dev).netdev_ops = &*ops;
            bindings::register_netdev(dev)
        })?;
        let result = test();
        // SAFETY: We registered the device, and do not hold the RTNL.
        unsafe { bindings::unregister_netdev(dev) };
        result
    }

    #[test]
    fn a_holder_of_the_rtnl_does_not_wait_for_it() -> Result {
        let mut errors = [None; 3];
        with_device(|| {
            errors[0] = with_rtnl(|_| Port::claim(NAME)).err();
            let port = Port::claim(NAME)?;
            errors[1] = Port::claim(NAME).err();
            with_rtnl(|_| drop(port));
            errors[2] = Port::claim(NAME).err();
            Ok(())
        })?;
        assert_eq!(errors, [Some(EAGAIN), Some(EBUSY), None]);
        Ok(())
    }
}
