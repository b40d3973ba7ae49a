// SPDX-License-Identifier: GPL-2.0

//! Handing a batch to a driver.
//!
//! `dev_queue_xmit()` takes one packet at a time, and drops it if the queue is full. Here the
//! driver gets a list, for which it rings its doorbell once, and a full queue makes the sender
//! wait.

use super::batch::{
    device_of,
    link,
    Batch, //
};
use crate::{
    bindings,
    current,
    net::skb::DropReason,
    time::{
        delay::fsleep,
        Delta, //
    }, //
};
use core::ptr;

/// A driver that wakes its queue tells only the queueing discipline, so there is nothing to wait on
/// with a `CondVar`, and we poll.
const PAUSE: Delta = Delta::from_micros(50);
/// So many pauses in a row last a second or more.
const MAX_PAUSES: u32 = 20_000;

/// Runs `work` with bottom halves off, as the transmit path expects.
fn transmitting<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: The two calls are paired.
    unsafe {
        bindings::local_bh_disable();
        let result = work();
        bindings::local_bh_enable();
        result
    }
}

/// Tells whether a device has finished opening, has not begun to close, and has a link. The core
/// waits for a grace period before it stops a device that has a queue.
///
/// # Safety
///
/// `dev` must be registered.
unsafe fn is_up(dev: *mut bindings::net_device) -> bool {
    // SAFETY: `dev` is registered. The core's data path also reads these with no lock.
    unsafe {
        bindings::netif_running(dev)
            && (&raw const (*dev).flags).read_volatile() & bindings::net_device_flags_IFF_UP != 0
            && bindings::netif_carrier_ok(dev)
    }
}

/// Sends a batch, and returns how many frames were dropped.
///
/// # Safety
///
/// `dev` must be an Ethernet device that stays registered during the call.
pub(super) unsafe fn send(dev: *mut bindings::net_device, mut batch: Batch) -> usize {
    let count = batch.len();
    // SAFETY: The caller keeps `dev` registered.
    if !unsafe { is_up(dev) } {
        batch.discard(DropReason::DEV_READY);
        return count;
    }
    batch.filter(|frame| {
        let skb = frame.as_raw();
        // SAFETY: The frame has no other user. It is sent or freed before we return, so it does not
        // outlast the device in our hands.
        unsafe {
            *device_of(skb) = dev;
            (*skb).queue_mapping = 0;
            bindings::is_skb_forwardable(dev, skb)
                .then_some(())
                .ok_or(DropReason::PKT_TOO_BIG)
        }
    });

    // This does in software what the device cannot, such as inserting a VLAN tag.
    // SAFETY: We own the list, whose packets are for `dev`, and bottom halves are off. The flag is
    // for IPsec, whose state a frame does not have.
    let mut list = transmitting(|| unsafe {
        bindings::validate_xmit_skb_list(batch.into_raw(), dev, &mut false)
    });
    // SAFETY: We own the list. It has not grown, as no frame is to be segmented.
    let dropped = count.saturating_sub(unsafe { length(list) });

    let mut pauses = 0;
    let reason = loop {
        if list.is_null() {
            return dropped;
        }
        // SAFETY: We own the validated list, and bottom halves are off.
        let Some(rest) = transmitting(|| unsafe { is_up(dev).then(|| offer(dev, list)) }) else {
            break DropReason::DEV_READY;
        };
        pauses = if ptr::eq(rest, list) { pauses + 1 } else { 0 };
        list = rest;
        if pauses > MAX_PAUSES || (!list.is_null() && current!().signal_pending()) {
            break DropReason::FULL_RING;
        }
        if !list.is_null() {
            fsleep(PAUSE);
        }
    };
    // SAFETY: We own what is left of the list.
    unsafe {
        let left = length(list);
        bindings::kfree_skb_list_reason(list, reason.as_raw());
        dropped + left
    }
}

/// Gives the driver as many packets as it takes, and returns the rest.
///
/// # Safety
///
/// Bottom halves must be off, and [`is_up`] true since they went off. The caller gives up `list`,
/// which must come from `validate_xmit_skb_list()` for the first queue of `dev`.
unsafe fn offer(
    dev: *mut bindings::net_device,
    mut list: *mut bindings::sk_buff,
) -> *mut bindings::sk_buff {
    // SAFETY: The device was up, and bottom halves are still off, which is all that
    // `dev_queue_xmit()` knows when it calls a driver. Every device has a first queue, and we hold
    // its lock for the calls that take the validated packets.
    unsafe {
        let queue = (*dev)._tx;
        bindings::HARD_TX_LOCK(dev, queue, bindings::raw_smp_processor_id());
        let is_tapped = bindings::dev_nit_active_rcu(dev);
        let mut is_open = !list.is_null() && !bindings::netif_xmit_frozen_or_stopped(queue);
        while is_open {
            let next = link(list).replace(ptr::null_mut());
            if is_tapped {
                bindings::dev_queue_xmit_nit(list, dev);
            }
            let status = bindings::netdev_start_xmit(list, dev, queue, !next.is_null());
            if status != bindings::netdev_tx::NETDEV_TX_OK && !bindings::dev_xmit_complete(status.0)
            {
                // The driver has not taken the packet.
                *link(list) = next;
                break;
            }
            list = next;
            // A driver that was promised more rings its doorbell only if it stops the queue itself.
            is_open = !list.is_null() && !bindings::netif_tx_queue_stopped(queue);
        }
        bindings::HARD_TX_UNLOCK(dev, queue);
    }
    list
}

/// Counts a list of packets.
///
/// # Safety
///
/// The caller must own the list.
unsafe fn length(mut skb: *mut bindings::sk_buff) -> usize {
    let mut count = 0;
    while !skb.is_null() {
        // SAFETY: The caller owns the list, and so each packet on it.
        skb = unsafe { *link(skb) };
        count += 1;
    }
    count
}
