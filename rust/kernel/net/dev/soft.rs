// SPDX-License-Identifier: GPL-2.0

//! A registered software device, and its counters.

use super::Device;
use crate::{
    bindings,
    error::to_result,
    net::{
        context::{
            irqs_disabled,
            Bh,
            Rtnl, //
        },
        skb::{
            DropReason,
            Editable,
            SkBuff, //
        }, //
    },
    prelude::*, //
};
use core::{
    marker::PhantomData,
    ops::Deref, //
};

/// Why a packet was lost, as `ip -s -s link` shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// Received, but not wanted, or there was no memory: `rx_dropped`.
    RxDropped,
    /// Received with a wrong length: `rx_errors` and `rx_length_errors`.
    RxLength,
    /// Received with headers that contradict each other: `rx_errors` and `rx_frame_errors`.
    RxFrame,
    /// Not sent for want of resources: `tx_dropped`.
    TxDropped,
    /// Not fit to be sent: `tx_errors`.
    TxInvalid,
    /// There is no way to the other end: `tx_errors` and `tx_carrier_errors`.
    TxNoRoute,
    /// The way to the other end leads back into the device: `tx_errors` and `collisions`.
    TxLoop,
}

/// A registered software device with the transport `X`.
///
/// # Invariants
///
/// The device has its `dstats`, and its private area starts with a whole `X`.
#[repr(transparent)]
pub struct SoftDevice<X>(Device, PhantomData<X>);

impl<X> Deref for SoftDevice<X> {
    type Target = Device;

    #[inline]
    fn deref(&self) -> &Device {
        &self.0
    }
}

impl<X> SoftDevice<X> {
    /// Borrows a device from C.
    ///
    /// # Safety
    ///
    /// For all of `'a`, `dev` must be allocated and must meet the type's invariants.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(dev: *const bindings::net_device) -> &'a Self {
        // CAST: `Self` is a transparent wrapper of `Device`, and that of `net_device`.
        // SAFETY: The caller guarantees the validity, the lifetime and the invariants.
        unsafe { &*dev.cast() }
    }

    /// Returns what lies beneath the device.
    #[inline]
    pub fn transport(&self) -> &X {
        // SAFETY: By the invariant. Nothing makes a `&mut` to the transport until it drops.
        unsafe { &*self.private_area() }
    }

    /// Changes the MTU, as `ip link set` does.
    #[doc(alias = "dev_set_mtu")]
    pub fn set_mtu(&self, mtu: u32, _rtnl: &Rtnl) -> Result {
        // SAFETY: The device is registered, and the RTNL is held. The device does not ask for the
        // instance lock, so it does not matter whether we are inside one of its operations.
        to_result(unsafe { bindings::dev_set_mtu(self.as_raw(), mtu.try_into()?) })
    }

    /// Tells `ip monitor link` and its like that what `fill_info()` reports has changed.
    #[doc(alias = "NETDEV_CHANGEINFODATA")]
    pub fn notify_info_changed(&self, _rtnl: &Rtnl) {
        let event = bindings::netdev_cmd_NETDEV_CHANGEINFODATA;
        // SAFETY: The device is registered, and the RTNL is held.
        unsafe { bindings::call_netdevice_notifiers(event as c_ulong, self.as_raw()) };
    }

    /// Tells the stack whether the link is up. A new device has a carrier.
    #[doc(alias = "netif_carrier_on", alias = "netif_carrier_off")]
    pub fn set_carrier(&self, up: bool) {
        // SAFETY: A driver borrows its device only in callbacks, and the last of those has returned
        // a grace period after `ndo_uninit`. The core waits for the link watcher later than that.
        unsafe { self.0.set_carrier(up) };
    }

    /// Passes an Ethernet frame to the stack, as one that this device has received. It may be one
    /// that the device was to transmit, one from its lower device, or one that the driver built.
    ///
    /// The frame is counted, as received or as lost. It is lost if the device is down or is not
    /// Ethernet, if interrupts are off, if it is shorter than a header, or if it is to be segmented
    /// and its header no longer leads to its IP packet.
    #[doc(
        alias = "netif_rx",
        alias = "eth_type_trans",
        alias = "dev_forward_skb"
    )]
    pub fn receive<S: Editable>(&self, mut skb: SkBuff<S>, bh: &Bh) {
        let ready = match (irqs_disabled(), self.is_ethernet()) {
            // Scrubbing the skb can take locks that turn bottom halves on.
            (true, _) => Err(DropReason::DEV_READY),
            (false, false) => Err(DropReason::UNHANDLED_PROTO),
            (false, true) => skb.start_at_ethernet_header(),
        };
        if let Err(reason) = ready {
            let loss = match reason {
                DropReason::PKT_TOO_SMALL => Loss::RxLength,
                DropReason::DEV_HDR => Loss::RxFrame,
                _ => Loss::RxDropped,
            };
            self.count_loss(loss, bh);
            return skb.discard(reason);
        }
        let len = skb.len();
        // SAFETY: We pass on our reference. `start_at_ethernet_header()` has succeeded, and in an
        // `Editable` state `skb->dev` is null or valid. The device is Ethernet.
        if unsafe { forward(self, skb.into_raw(), bh) } {
            self.count_rx(len, bh);
        }
    }

    /// Counts a packet of `len` bytes as received.
    #[doc(alias = "dev_dstats_rx_add")]
    #[inline]
    pub fn count_rx(&self, len: usize, _bh: &Bh) {
        // CAST: The length of a packet is an `unsigned int`.
        // SAFETY: The device has `dstats`, and the token makes this CPU's ours.
        unsafe { bindings::dev_dstats_rx_add(self.as_raw(), len as u32) };
    }

    /// Counts a packet of `len` bytes as sent.
    #[doc(alias = "dev_dstats_tx_add")]
    #[inline]
    pub fn count_tx(&self, len: usize, _bh: &Bh) {
        // CAST: The length of a packet is an `unsigned int`.
        // SAFETY: The device has `dstats`, and the token makes this CPU's ours.
        unsafe { bindings::dev_dstats_tx_add(self.as_raw(), len as u32) };
    }

    /// Counts a packet as lost.
    #[doc(alias = "DEV_STATS_INC")]
    #[cold]
    pub fn count_loss(&self, loss: Loss, _bh: &Bh) {
        let dev = self.as_raw();
        // SAFETY: The device has `dstats`, and the token makes this CPU's ours. The other counters
        // are atomic.
        unsafe {
            match loss {
                Loss::RxDropped => return bindings::dev_dstats_rx_dropped(dev),
                Loss::TxDropped => return bindings::dev_dstats_tx_dropped(dev),
                Loss::RxLength => bindings::dev_stats_inc_rx_length_errors(dev),
                Loss::RxFrame => bindings::dev_stats_inc_rx_frame_errors(dev),
                Loss::TxNoRoute => bindings::dev_stats_inc_tx_carrier_errors(dev),
                Loss::TxLoop => bindings::dev_stats_inc_collisions(dev),
                Loss::TxInvalid => (),
            }
            match loss {
                Loss::RxLength | Loss::RxFrame => bindings::dev_stats_inc_rx_errors(dev),
                _ => bindings::dev_stats_inc_tx_errors(dev),
            }
        }
    }
}

/// Queues a frame for the stack, as `dev_forward_skb()` does but whatever the MTU. On `false` it
/// was dropped, and the core has counted that.
///
/// # Safety
///
/// The caller gives up `skb`, which must be as `start_at_ethernet_header()` leaves it, with a
/// device that is null or valid. `dev` must be Ethernet.
unsafe fn forward(dev: &Device, skb: *mut bindings::sk_buff, _bh: &Bh) -> bool {
    // SAFETY: The skb is ours alone. The core scrubs it, by the namespace of the device that it
    // comes from, and flushes what it has queued for `dev` before it frees that. The Ethernet
    // header is in the linear part.
    unsafe {
        let from = &raw mut (*skb)
            .__bindgen_anon_1
            .__bindgen_anon_1
            .__bindgen_anon_1
            .dev;
        if (*from).is_null() {
            *from = dev.as_raw();
        }
        // It is the number of a queue of another device, or of the other direction.
        (*skb).queue_mapping = 0;
        if bindings::____dev_forward_skb(dev.as_raw(), skb, false) != 0 {
            return false;
        }
        let (header, protocol) = ((*skb).data, bindings::eth_type_trans(skb, dev.as_raw()));
        let skb = <SkBuff>::from_raw(skb);
        (*skb.fields()).protocol = protocol;
        bindings::skb_postpull_rcsum(skb.as_raw(), header.cast(), bindings::ETH_HLEN);
        bindings::netif_rx(skb.into_raw()) == bindings::NET_RX_SUCCESS as c_int
    }
}
