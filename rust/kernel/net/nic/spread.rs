// SPDX-License-Identifier: GPL-2.0

//! Spreading work: received flows over the queues, and the queues over the CPUs.
//!
//! The CPUs are taken in order of their distance from the device. Queue `n` interrupts the `n`th,
//! and a CPU sends on a queue that interrupts it, if there is one.
//!
//! Reference: <https://docs.kernel.org/networking/scaling.html>

use crate::{
    bindings,
    cpu::CpuId,
    cpumask::CpumaskVar,
    device,
    error::to_result,
    net::{
        context::Rtnl,
        dev::Device, //
    },
    prelude::*, //
};

/// The settings of receive side scaling. Both are empty for a device without it.
pub(super) struct Rss {
    pub(super) key: KVec<u8>,
    /// The queue for each remainder of the hash.
    pub(super) table: KVec<u32>,
}

impl Rss {
    /// Takes the host's key, and spreads the flows evenly.
    pub(super) fn new(key_len: usize, table_len: usize, queues: u16) -> Result<Self> {
        if key_len > bindings::NETDEV_RSS_KEY_LEN as usize {
            return Err(EINVAL);
        }
        let mut this = Self {
            key: KVec::from_elem(0, key_len, GFP_KERNEL)?,
            table: KVec::from_elem(0, table_len, GFP_KERNEL)?,
        };
        // SAFETY: The key has that many bytes, and the host's has no fewer.
        unsafe { bindings::netdev_rss_key_fill(this.key.as_mut_ptr().cast(), key_len) };
        this.spread(queues);
        Ok(this)
    }

    /// Gives each queue an equal share of the table.
    #[doc(alias = "ethtool_rxfh_indir_default")]
    pub(super) fn spread(&mut self, queues: u16) {
        for (entry, queue) in self.table.iter_mut().zip((0..queues).cycle()) {
            *entry = queue.into();
        }
    }
}

/// Returns the CPUs that have these `places` in the order of their distance from `parent`.
fn cpus(parent: &device::Device, places: impl Iterator<Item = u32>) -> Result<CpumaskVar> {
    let mut mask = CpumaskVar::new_zero(GFP_KERNEL)?;
    for place in places {
        // SAFETY: The device is valid. Any place is allowed: the order starts again at its end.
        let cpu = unsafe {
            bindings::cpumask_local_spread(place, bindings::dev_to_node(parent.as_raw()))
        };
        mask.set(CpuId::from_u32(cpu).ok_or(ENODEV)?);
    }
    Ok(mask)
}

/// Sends the interrupt `irq` of a queue to its CPU. That lasts until the user chooses another.
pub(super) fn set_affinity(parent: &device::Device, queue: u16, irq: u32) -> Result {
    let mask = cpus(parent, [queue.into()].into_iter())?;
    // SAFETY: The mask is valid, and is copied. The callee checks the number.
    to_result(unsafe { bindings::irq_set_affinity(irq, mask.as_raw().cast()) })
}

/// Shares the CPUs out among the transmit queues that are in use (XPS), if there are several.
pub(super) fn set_xps(parent: &device::Device, dev: &Device, _rtnl: &Rtnl) -> Result {
    // SAFETY: The RTNL keeps the number of queues steady.
    let (queues, online) = unsafe {
        (
            (*dev.as_raw()).real_num_tx_queues,
            bindings::num_online_cpus(),
        )
    };
    if queues < 2 {
        return Ok(());
    }
    for queue in 0..queues {
        let places = (queue..online.max(queues)).filter(|place| place % queues == queue);
        let (mask, index) = (cpus(parent, places)?, queue.try_into()?);
        // SAFETY: The device has that queue. The mask is valid, and is copied.
        to_result(unsafe {
            bindings::netif_set_xps_queue(dev.as_raw(), mask.as_raw().cast(), index)
        })?;
    }
    Ok(())
}

#[cfg(CONFIG_KUNIT)]
#[kunit_tests(rust_net_nic_spread)]
mod tests {
    use super::*;

    #[test]
    fn the_table_names_each_queue_in_turn() -> Result {
        let mut rss = Rss::new(40, 8, 3)?;
        assert_eq!(rss.table, [0, 1, 2, 0, 1, 2, 0, 1]);
        assert!(rss.key.iter().any(|byte| *byte != 0));
        rss.spread(1);
        assert_eq!(rss.table, [0; 8]);
        assert!(Rss::new(4096, 8, 1).is_err());
        Ok(())
    }
}
