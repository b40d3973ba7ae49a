// SPDX-License-Identifier: GPL-2.0

//! Binding a queue to the memory of AF_XDP sockets, and waking it for them.
//!
//! A bound queue always sends from that memory. It receives into it only while there is an XDP
//! program, as no frame could reach the sockets otherwise. When a binding is refused, the core
//! falls back to copying, unless the user has asked for `XDP_ZEROCOPY`.

use super::netdev::{
    Control,
    NetDeviceOps,
    Private, //
};
use crate::{
    bindings,
    dma::streaming::mappings_are_scarce,
    net::{
        context::Rtnl,
        xsk::Binding, //
    },
    prelude::*, //
};
use core::ptr::NonNull;

/// Tells whether a device of `T` can use the memory of a socket.
pub(super) const fn is_supported<T: NetDeviceOps>() -> bool {
    cfg!(CONFIG_XDP_SOCKETS) && T::HAS_XDP_XMIT
}

impl<T: NetDeviceOps> Control<'_, T> {
    /// Tells whether an AF_XDP socket is bound to a queue with no copy. Its process then decides
    /// how long the receive ring stays empty, so that must not hold up the other queues.
    pub fn has_socket(&self, queue: usize) -> bool {
        (self.state.bindings.iter()).any(|binding| usize::from(binding.queue) == queue)
    }

    /// Gives the queue numbered `index` a pool.
    ///
    /// # Safety
    ///
    /// The core must be offering the pool for that queue, which has none. It must take it back with
    /// [`Control::unbind`], before the device is unregistered.
    pub(super) unsafe fn bind(
        &mut self,
        index: u16,
        pool: NonNull<bindings::xsk_buff_pool>,
        _rtnl: &Rtnl,
    ) -> Result {
        let (dev, netdev) = (self.private.bus.device(), self.device());
        let queue = self.queues().get(usize::from(index)).ok_or(EINVAL)?;
        // All of the memory stays mapped for as long as the process likes.
        if mappings_are_scarce(dev) {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: By the safety requirements. It is dropped here or in `unbind()`, under the RTNL.
        let binding = unsafe { Binding::new(dev, netdev, index, pool) }?;
        if binding.is_unaligned() && !T::BUFFERS_MAY_CROSS_PAGES {
            return Err(EOPNOTSUPP);
        }
        if netdev.mtu() > T::SINGLE_BUFFER_MTU || binding.capacity() < self.layout().rx_buffer_len {
            return Err(EINVAL);
        }
        // INVARIANT: A chunk has room for a buffer of the layout.
        self.state.bindings.push(binding, GFP_KERNEL)?;
        self.refit(queue);
        Ok(())
    }

    /// Takes the pool from the queue numbered `index`. This cannot fail.
    pub(super) fn unbind(&mut self, index: u16, _rtnl: &Rtnl) {
        let bindings = &mut self.state.bindings;
        let place = bindings.iter().position(|binding| binding.queue == index);
        // INVARIANT: It is dropped only after the queue has let go of its pool.
        let _binding = place.and_then(|place| bindings.remove(place).ok());
        if let Some(queue) = self.queues().get(usize::from(index)) {
            self.refit(queue);
        }
    }
}

pub(super) const fn ndo_xsk_wakeup<T: NetDeviceOps>(
) -> Option<unsafe extern "C" fn(*mut bindings::net_device, u32, u32) -> c_int> {
    match is_supported::<T>() {
        true => Some(wakeup::<T>),
        false => None,
    }
}

/// Polls the queue on the caller's CPU, with no interrupt. While the device is still sending the
/// socket's last frames, more wait for the poll that frees those.
///
/// # Safety
///
/// The private data of `dev` must be a live `Private<T>`, and a socket must have been bound to its
/// queue numbered `index`. Interrupts must be on.
unsafe extern "C" fn wakeup<T: NetDeviceOps>(
    dev: *mut bindings::net_device,
    index: u32,
    flags: u32,
) -> c_int {
    // SAFETY: The private data is live.
    let private = unsafe { Private::<T>::from_netdev(dev) };
    let Some(queue) = private.queue(|| index as usize) else {
        return EINVAL.to_errno();
    };
    if flags & bindings::XDP_WAKEUP_RX != 0 || !queue.expects_poll() {
        // SAFETY: Only a queue that is in use can be bound.
        unsafe { queue.napi.schedule_from_task() };
    }
    0
}
