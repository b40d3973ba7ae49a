// SPDX-License-Identifier: GPL-2.0

//! What the driver and the transport of a software device implement.

use super::{
    Device,
    Setup,
    SoftDevice, //
};
use crate::{
    bindings,
    net::{
        context::{
            Bh,
            Rtnl, //
        },
        ethtool::LinkSettings,
        skb::{
            SkBuff,
            Tx, //
        }, //
    },
    prelude::*, //
};

/// The operations of a device that has no hardware. `Self` is the device's private data.
///
/// Such a device has no queue and keeps its statistics for each CPU. It is created and deleted
/// through [`rtnl::link`](crate::net::rtnl::link), which has an example.
#[doc(alias = "net_device_ops", alias = "ethtool_ops")]
pub trait Operations: Send + Sync + Sized + 'static {
    /// What lies beneath the device.
    type Transport: Transport<Self>;

    /// The names of the counters that `ethtool -S` shows, each of up to 31 bytes.
    #[doc(alias = "get_strings", alias = "get_sset_count")]
    const STAT_NAMES: &'static [&'static CStr] = &[];

    /// Called when the device is brought up.
    #[doc(alias = "ndo_open")]
    fn open(&self, _dev: &SoftDevice<Self::Transport>, _rtnl: &Rtnl) -> Result {
        Ok(())
    }

    /// Called when the device is taken down. Transmits that have begun may still be running.
    #[doc(alias = "ndo_stop")]
    fn stop(&self, _dev: &SoftDevice<Self::Transport>, _rtnl: &Rtnl) {}

    /// Sends or drops a packet.
    ///
    /// No lock is held: this runs on many CPUs at once, and within itself if routes form a loop.
    #[doc(alias = "ndo_start_xmit")]
    fn transmit(&self, dev: &SoftDevice<Self::Transport>, skb: SkBuff<Tx<'_>>, bh: &Bh);

    /// Called before the MTU changes to `mtu`, which is in the device's range. An error refuses it.
    #[doc(alias = "ndo_change_mtu")]
    fn change_mtu(&self, _dev: &SoftDevice<Self::Transport>, _mtu: u32, _rtnl: &Rtnl) -> Result {
        Ok(())
    }

    /// Amends what `ethtool DEV` shows. `settings` has the speed and duplex of the lower device, if
    /// there is one. The driver's name, the link state and the timestamps need no code.
    fn get_link_ksettings(&self, _settings: &mut LinkSettings) -> Result {
        Ok(())
    }

    /// Fills in a value for each of [`Operations::STAT_NAMES`].
    fn get_ethtool_stats(&self, _values: &mut [u64]) {}
}

/// What lies beneath a software device whose private data is a `T`.
///
/// A transport holds all that calls back into the driver, such as a socket or a timer. It lives in
/// the device, not in the driver's data, so that no driver can leak it and leave it running.
///
/// The transports are [`Ethernet`](super::Ethernet), `lower::Lower` and `udp_tunnel::UdpTransport`.
pub trait Transport<T>: sealed::LifeCycle<T> {}

pub(crate) mod sealed {
    use super::*;

    /// Keeps drivers from calling the safe steps, which a trait bound would bring into their scope.
    pub struct Token(pub(crate) ());

    /// What a request for a new device says of its place among the others.
    pub struct Placement {
        /// The namespace that `link` is in.
        pub(crate) net: *mut bindings::net,
        /// `IFLA_LINK`.
        pub(crate) link: Option<u32>,
        /// `IFLA_MTU`.
        pub(crate) mtu: Option<u32>,
    }

    /// The steps in the life of a transport, in their order.
    pub trait LifeCycle<T>: Send + Sync + Sized + 'static {
        /// Whether packets leave the stack here, so that this device takes their timestamps.
        const LAST_HOP: bool = false;

        /// Whether `lower()` ever returns a device.
        const STACKED: bool = false;

        /// Prepares what all devices of the kind share. The RTNL is not held.
        fn register(_: Token) -> Result {
            Ok(())
        }

        /// Gives the device its link layer. The device may be freed with no further step.
        fn setup(setup: &mut Setup<'_>, _: Token);

        /// Builds the transport in `slot`, or leaves nothing behind.
        ///
        /// # Safety
        ///
        /// - The RTNL must be held, and the caller must have a reference to `net`.
        /// - `slot` must be the transport of the `Private<T>` in `dev`, which is not registered.
        /// - After success the caller must call `shut_down()` once, wait for an RCU grace period,
        ///   and drop the transport in place, all before `dev` is freed.
        unsafe fn init(slot: *mut Self, dev: &Device, net: *mut bindings::net) -> Result;

        /// Takes what it needs from the request, before the driver sees that. An error comes with a
        /// message for the user.
        ///
        /// # Safety
        ///
        /// `setup` must be of the transport's device, and the caller must have a reference to
        /// `request.net`. The RTNL must be held from now until `registered()` or `shut_down()`.
        unsafe fn configure(
            &self,
            _setup: &mut Setup<'_>,
            _request: &Placement,
        ) -> Result<(), (Error, &'static CStr)> {
            Ok(())
        }

        /// Takes the steps that need a registered device. On an error it is unregistered again.
        ///
        /// # Safety
        ///
        /// Only once, after `configure()` and the registration have succeeded, under the RTNL.
        /// `extack` must be null or valid for writing.
        unsafe fn registered(&self, _extack: *mut bindings::netlink_ext_ack) -> Result {
            Ok(())
        }

        /// Lets the transport call the driver, or stops it from starting further calls.
        ///
        /// # Safety
        ///
        /// The RTNL must be held. While it is `true`, the device must be registered and the
        /// driver's data whole; and for an RCU grace period after it has been `true`.
        unsafe fn set_running(&self, _running: bool) {}

        /// Returns the namespace of the transport, if it has one of its own.
        fn net(&self) -> Option<*mut bindings::net> {
            None
        }

        /// Returns the device that this one is stacked on, or null. It stays registered while the
        /// RTNL is held, and allocated until an RCU read-side critical section ends.
        fn lower(&self) -> *mut bindings::net_device {
            core::ptr::null_mut()
        }

        /// Gives up all that could call back.
        ///
        /// # Safety
        ///
        /// The RTNL must be held. The transport must not have been running for an RCU grace period,
        /// and no driver may be given it together with an `Rtnl` or a `Bh` again.
        unsafe fn shut_down(&self) {}
    }
}

/// The private area of a software device.
#[repr(C)]
pub(crate) struct Private<T: Operations> {
    /// First, so that `SoftDevice` finds it without knowing `T`.
    pub(crate) transport: T::Transport,
    pub(crate) data: T,
}

impl<T: Operations> Private<T> {
    /// Borrows the driver's data and the device.
    ///
    /// # Safety
    ///
    /// For all of `'a`, `dev` must hold a whole `Private<T>` and its per-CPU statistics.
    #[inline]
    pub(crate) unsafe fn parts<'a>(
        dev: *const bindings::net_device,
    ) -> (&'a T, &'a SoftDevice<T::Transport>) {
        // SAFETY: The device has its statistics, and a `Private<T>` starts with the transport.
        let dev = unsafe { SoftDevice::from_raw(dev) };
        // SAFETY: The data is whole for `'a`. Nothing makes a `&mut` to the data until it drops.
        (unsafe { &(*dev.private_area::<Self>()).data }, dev)
    }
}
