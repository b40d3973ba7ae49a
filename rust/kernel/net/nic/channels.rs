// SPDX-License-Identifier: GPL-2.0

//! Changing the number of queues that a device uses.

use super::{
    handlers,
    netdev::{
        Control,
        NetDeviceOps, //
    },
    spread, //
};
use crate::{
    bindings,
    error::to_result,
    net::context::Rtnl,
    prelude::*, //
};

impl<T: NetDeviceOps> Control<'_, T> {
    /// Restarts the device with `count` queues. It gets all that new ones need before it stops, and
    /// frees what old ones had once it runs again. After an error, it has the queues that it had.
    pub(super) fn set_queue_count(&mut self, count: u16, rtnl: &Rtnl) -> Result {
        let (before, all) = (self.state.count, &*self.private.queues);
        let involved = all.get(..count.max(before).into()).ok_or(EINVAL)?;
        if count == before {
            return Ok(());
        }
        for queue in involved.iter().skip(before.into()) {
            // SAFETY: The queue is not in use, by the invariant of `State`, and we hold the RTNL.
            // The poll expects a queue of this private data.
            unsafe { queue.add(handlers::poll::<T>) };
        }

        // SAFETY: Those queues are in use, and lose their resources below before they cease to be.
        let result = unsafe { self.switch_to(count, rtnl) };

        // INVARIANT: Whether or not that worked, only the first `count` queues keep anything.
        let count = self.state.count.into();
        self.state.resources.truncate(count);
        for queue in involved.iter().skip(count) {
            // SAFETY: The queue is in use. It has had no rings since `switch_to()` stopped the
            // device, or was never started. We hold the RTNL.
            unsafe { queue.delete() };
        }
        result
    }

    /// # Safety
    ///
    /// The first `count` queues must be in use for as long as they have resources, and also until
    /// the state's count is next lowered.
    unsafe fn switch_to(&mut self, count: u16, rtnl: &Rtnl) -> Result {
        let (parent, dev) = (self.private.bus.device(), self.private.netdev);
        if self.state.is_open {
            // SAFETY: By the safety requirement.
            unsafe { self.add_resources(count) }?;
        }
        // Flows must not move to running queues, where they would overtake their packets in the
        // rings. Only growing can fail, and a new queue drops what it gets until it is started.
        if count < self.state.count {
            self.stop();
        }
        // SAFETY: We hold the RTNL. The callee refuses 0, and more queues than the device has.
        let result = to_result(unsafe {
            bindings::netif_set_real_num_queues(dev.as_raw(), count.into(), count.into())
        });
        if result.is_ok() {
            self.stop();
            self.state.count = count;
            // The core has checked that a table of the user's names no queue that goes.
            // SAFETY: We hold the RTNL.
            if !unsafe { bindings::netif_is_rxfh_configured(dev.as_raw()) } {
                self.state.rss.spread(count);
            }
            // Without a map, the stack picks a queue by the hash of the flow.
            let _ = spread::set_xps(parent, dev, rtnl);
        }
        self.start_or_log();
        result
    }
}
