// SPDX-License-Identifier: GPL-2.0

//! A driver's operations on a device, the device's private data, and the [`Control`] that lends it.
//!
//! Each of the three names the others. What is done with them is in the sibling modules.

use super::{
    bus::Bus,
    counters::Counters,
    filters::RxMode,
    irq::{
        Channels,
        Interrupt,
        Irq,
        Vector, //
    },
    queue::{
        poll::RxQueue,
        rings::{
            IdleRings,
            LiveRings, //
        },
        Queue, //
    },
    ring::{
        ops::RingOps,
        storage::{
            Layout,
            Rings, //
        }, //
    },
    spread::Rss, //
};
use crate::{
    bindings,
    error::VTABLE_DEFAULT_ERROR,
    net::{
        addr::MacAddr,
        dev::{
            Device,
            Features,
            LinkStats,
            Setup, //
        },
        skb::{
            SkBuff,
            Tx, //
        },
        xdp,
        xsk, //
    },
    prelude::*,
    sync::{
        Mutex,
        MutexGuard, //
    },
    time::{
        Instant,
        Monotonic, //
    },
    types::Opaque, //
};

/// What a driver does for one device.
///
/// Methods that get a [`Control`] or the settings hold the control mutex and may sleep.
/// [`NetDeviceOps::setup`] runs before registration, and may sleep too. All others may run in any
/// context, even with interrupts off, and must not sleep.
#[doc(alias = "net_device_ops")]
#[vtable]
pub trait NetDeviceOps: RingOps {
    /// The configuration, which outlives resets.
    type Settings: Send;
    /// What [`NetDeviceOps::receive`] remembers between the polls of a queue, until the next start.
    type PollState: Send;

    /// The largest MTU at which a received frame takes one buffer. Above it, an XDP program must
    /// accept fragments, and AF_XDP copies.
    const SINGLE_BUFFER_MTU: u32 = bindings::ETH_DATA_LEN;

    /// The length of the key of the Toeplitz hash, for a device with [`NetDeviceOps::set_rss`].
    const RSS_KEY_LEN: usize = 0;

    /// The number of entries in such a device's indirection table.
    const RSS_TABLE_LEN: usize = 0;

    /// Describes the Ethernet device, and returns the first settings and sizes of the rings.
    fn setup(&self, setup: &mut Setup<'_>) -> Result<(Self::Settings, Layout)>;

    /// Makes the device forget any rings that it knew, and programs it with `settings`, with its
    /// interrupts masked. Then follow [`NetDeviceOps::set_rss`], [`NetDeviceOps::start_queue`] for
    /// each queue, bus mastering, the doorbells for the receive buffers, and
    /// [`NetDeviceOps::enable_interrupts`] for each vector.
    ///
    /// It is called on open, and after each reset, reconfiguration and resume. If a step fails,
    /// [`NetDeviceOps::stop`] is called all the same.
    #[doc(alias = "ndo_open")]
    fn start(&self, settings: &mut Self::Settings, channels: Channels) -> Result;

    /// Starts one queue on two empty rings, and returns the state that it alone will be lent.
    fn start_queue(
        &self,
        settings: &mut Self::Settings,
        queue: usize,
        rings: &Rings,
    ) -> Result<(Self::TxState, Self::PollState)>;

    /// Makes the device forget the rings of one queue while the others, and the link, run on.
    /// [`NetDeviceOps::start_queue`] follows.
    ///
    /// This lets a queue change to and from the memory of an AF_XDP socket. The device must be done
    /// with all of the queue's buffers. Without this, or if it fails, the whole device is
    /// restarted.
    fn stop_queue(&self, _settings: &mut Self::Settings, _queue: usize) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Has the started device put each frame in the queue that `table` gives for its hash.
    ///
    /// The framework keeps both arguments, answers `ethtool -x` and `-X`, and fits the table to the
    /// number of queues.
    #[doc(alias = "set_rxfh")]
    fn set_rss(&self, _settings: &mut Self::Settings, _key: &[u8], _table: &[u32]) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Masks the device's interrupts and stops its transfers. It may have been unplugged.
    #[doc(alias = "ndo_stop")]
    fn stop(&self, settings: &mut Self::Settings);

    /// Called when the stopped device has given up its rings and interrupts: the user has brought
    /// the interface down, it has failed to start on opening, or a self-test has ended while it is
    /// down.
    fn close(&self, _settings: &mut Self::Settings) {}

    /// Prepares the stopped device for a system sleep or a shutdown. Returns whether it is armed
    /// to wake the system.
    fn suspend(&self, _settings: &mut Self::Settings) -> bool {
        false
    }

    /// Brings the device back to where [`NetDeviceOps::setup`] left it, after a system sleep or a
    /// reset of its slot. [`NetDeviceOps::start`] follows if the interface is up.
    fn resume(&self, _settings: &mut Self::Settings) -> Result {
        Ok(())
    }

    /// Does the slow work of a running device, such as following the link and reading counters.
    ///
    /// It is called after each start, every two seconds, and when an [`Interrupt`] asks.
    fn service(control: &mut Control<'_, Self>);

    /// Handles an interrupt. Unless that is not ours, it must have lowered the line. If it asks for
    /// a poll, it may have masked the vector.
    fn interrupt(&self, vector: Vector) -> Interrupt;

    /// Unmasks a vector, if it is masked.
    fn enable_interrupts(&self, vector: Vector);

    /// Tells whether the link partner has paused the transmitter, which is then not hung.
    fn tx_is_paused(&self) -> bool {
        false
    }

    /// Takes frames from `queue` until it has no more. `state` is that queue's. Not called for
    /// netpoll.
    #[doc(alias = "napi_poll")]
    fn receive(&self, state: &mut Self::PollState, queue: &mut RxQueue<'_, Self>);

    /// Removes from `features` those that the device cannot apply to this packet. The stack then
    /// does that work itself.
    #[doc(alias = "ndo_features_check")]
    fn features_check(&self, _skb: &SkBuff<Tx<'_>>, features: Features) -> Features {
        features
    }

    /// Turns the features that the user asks for into a set that the device can have together.
    #[doc(alias = "ndo_fix_features")]
    fn fix_features(&self, features: Features) -> Features {
        features
    }

    /// Applies a new set of features.
    #[doc(alias = "ndo_set_features")]
    fn set_features(_control: &mut Control<'_, Self>, _features: Features) -> Result {
        Ok(())
    }

    /// Applies a new MTU, from the range given in [`NetDeviceOps::setup`].
    #[doc(alias = "ndo_change_mtu")]
    fn change_mtu(_control: &mut Control<'_, Self>, _mtu: u32) -> Result {
        Ok(())
    }

    /// Applies a new, valid station address.
    #[doc(alias = "ndo_set_mac_address")]
    fn set_mac_address(_control: &mut Control<'_, Self>, _addr: MacAddr) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Applies the other addresses to receive. On an error the core tries again later.
    #[doc(alias = "ndo_set_rx_mode_async")]
    fn set_rx_mode(_control: &mut Control<'_, Self>, _mode: &RxMode<'_>) -> Result {
        Ok(())
    }

    /// Starts or stops receiving a VLAN, for [`Features::VLAN_FILTER`].
    #[doc(alias("ndo_vlan_rx_add_vid", "ndo_vlan_rx_kill_vid"))]
    fn set_vlan(_control: &mut Control<'_, Self>, _id: u16, _wanted: bool) -> Result {
        Ok(())
    }

    /// Fills in the device's own counters. It may be called at any time, even while it is stopped.
    #[doc(alias = "ndo_get_stats64")]
    fn get_stats64(&self, _stats: &mut LinkStats) {}
}

pub(super) type QueueOf<T> = Queue<T, <T as NetDeviceOps>::PollState>;

/// What lives in the private area of the `net_device`.
///
/// # Invariants
///
/// - This is the private area of `netdev`, an Ethernet device. `queues` has one entry for each of
///   its queues in either direction, in their order, and so at least one.
/// - `bus` is bound until this is dropped. Neither it nor `netdev` is really `'static`, so neither
///   leaves the framework with a longer life than that of `self`.
/// - `link_irq` and the interrupts of `queues` stay the device's until this is dropped.
/// - `program` is set only under the control mutex, which is `state`.
/// - `work` is initialised, and is disabled before this is dropped.
#[doc(alias = "netdev_priv")]
#[pin_data]
pub(super) struct Private<T: NetDeviceOps> {
    pub(super) queues: Pin<KBox<[QueueOf<T>]>>,
    /// The number of [`Vector::Link`], if the device has that.
    pub(super) link_irq: Option<u32>,
    pub(super) program: xdp::Attachment,
    /// The service work. A [`DelayedWork`](crate::workqueue::DelayedWork) must be in an allocation
    /// that the workqueue can own, and can be neither brought forward nor waited for.
    #[pin]
    pub(super) work: Opaque<bindings::delayed_work>,
    #[pin]
    pub(super) state: Mutex<State<T>>,
    pub(super) bus: &'static dyn Bus,
    pub(super) netdev: &'static Device,
    #[pin]
    pub(super) nic: T,
}

impl<T: NetDeviceOps> Private<T> {
    /// Borrows the private data of a device.
    ///
    /// # Safety
    ///
    /// `dev` must be a live NIC of `T` during `'a`: its private data is a `Private<T>` that has not
    /// been dropped. That holds in every callback that the core makes on a device of `T`.
    #[inline]
    pub(super) unsafe fn from_netdev<'a>(dev: *const bindings::net_device) -> &'a Self {
        // SAFETY: The private area is a live `Private<T>`, by the safety requirement.
        unsafe { &*Device::from_raw(dev).private_area() }
    }

    /// Returns the queue whose number `index` gives. A device with one queue does not ask.
    #[inline(always)]
    pub(super) fn queue(&self, index: impl FnOnce() -> usize) -> Option<&QueueOf<T>> {
        if T::MAX_QUEUES > 1 {
            return self.queues.get(index());
        }
        // SAFETY: There is at least one queue, by the invariant.
        Some(unsafe { self.queues.get_unchecked(0) })
    }

    /// Returns the sum of the counters of the queues from the one numbered `first` on.
    pub(super) fn counters_from(&self, first: usize) -> Counters {
        let mut sum = Counters::default();
        for queue in self.queues.iter().skip(first) {
            sum.include(&queue.counters);
        }
        sum
    }

    /// Takes the control mutex.
    pub(super) fn control(&self) -> Control<'_, T> {
        Control {
            private: self,
            state: self.state.lock(),
        }
    }
}

/// What a queue holds while its device is open.
///
/// # Invariants
///
/// The queue's rings are in `idle`, in `live` or in the queue. While they are in `idle`, the device
/// does not use them.
pub(super) struct Resources<T: NetDeviceOps> {
    pub(super) idle: Option<IdleRings<T>>,
    /// Rings that the device has and the stack has not: on their way, or during a self-test.
    pub(super) live: Option<LiveRings<T, T::PollState>>,
    /// The number of packets sent, and since when it has been that with more waiting.
    pub(super) stalled: Option<(u64, Instant<Monotonic>)>,
    pub(super) _irq: Irq,
}

/// What the control mutex protects.
///
/// # Invariants
///
/// - The first `count` queues, and at least one, are in use. Either all are started or none is,
///   except within a method of [`Control`] that starts or stops them.
/// - While the device is open, each of them has its entry in `resources`. While it is closed, there
///   is neither that nor a `link_irq`, except during [`Control::offline`].
/// - Each of `bindings` is for another of those queues, and its chunks have room for the buffers of
///   `layout`. It is dropped only when no rings have its pool.
pub(super) struct State<T: NetDeviceOps> {
    pub(super) settings: T::Settings,
    pub(super) layout: Layout,
    /// The largest MTU that the driver allows.
    pub(super) max_mtu: u32,
    pub(super) count: u16,
    pub(super) rss: Rss,
    pub(super) resources: KVec<Resources<T>>,
    pub(super) link_irq: Option<Irq>,
    pub(super) bindings: KVec<xsk::Binding>,
    pub(super) is_open: bool,
    /// The device is asleep, shut down or recovering from a bus error, and must not be started.
    pub(super) is_paused: bool,
}

// Nothing in the state is ever pinned.
impl<T: NetDeviceOps> Unpin for State<T> {}

impl<T: NetDeviceOps> State<T> {
    /// Makes the state of a closed device, of whose queues the first `count` are to be in use.
    pub(super) fn new(
        (settings, layout): (T::Settings, Layout),
        max_mtu: u32,
        count: u16,
    ) -> Result<Self> {
        // INVARIANT: The device is closed.
        Ok(Self {
            settings,
            layout,
            max_mtu,
            count,
            rss: Rss::new(T::RSS_KEY_LEN, T::RSS_TABLE_LEN, count)?,
            resources: KVec::new(),
            link_irq: None,
            bindings: KVec::new(),
            is_open: false,
            is_paused: false,
        })
    }
}

/// Exclusive access to a device's configuration. The holder may sleep.
///
/// # Examples
///
/// ```
/// use kernel::net::nic::{Control, NetDeviceOps};
///
/// fn resize<T: NetDeviceOps>(control: &mut Control<'_, T>, rx_len: u32) -> Result {
///     let mut layout = control.layout();
///     layout.rx_len = rx_len;
///     // If this fails, the old rings are still running.
///     control.restart(layout, |_settings| {})
/// }
/// ```
pub struct Control<'a, T: NetDeviceOps> {
    pub(super) private: &'a Private<T>,
    pub(super) state: MutexGuard<'a, State<T>>,
}

impl<'a, T: NetDeviceOps> Control<'a, T> {
    /// Takes the control mutex of a device.
    ///
    /// # Safety
    ///
    /// `dev` must be a live NIC of `T` during `'a`: its private data is a `Private<T>` that has not
    /// been dropped. That holds in every callback that the core makes on a device of `T`.
    pub(super) unsafe fn from_netdev(dev: *const bindings::net_device) -> Self {
        // SAFETY: The private data is a live `Private<T>`, by the safety requirement.
        unsafe { Private::<T>::from_netdev(dev) }.control()
    }

    /// Returns the driver's state for this device.
    #[inline]
    pub fn nic(&self) -> &'a T {
        &self.private.nic
    }

    /// Returns the network device.
    #[inline]
    pub fn device(&self) -> &'a Device {
        self.private.netdev
    }

    /// Returns what the framework has counted so far, for all queues together.
    #[inline]
    pub fn counters(&self) -> Counters {
        self.private.counters_from(0)
    }

    /// Returns the number of queues that are in use, and how they interrupt.
    #[inline]
    pub fn channels(&self) -> Channels {
        Channels {
            queues: self.state.count.into(),
            has_msix: self.private.link_irq.is_some(),
        }
    }

    /// Returns the queues that are in use.
    #[inline]
    pub(super) fn queues(&self) -> &'a [QueueOf<T>] {
        let all = &*self.private.queues;
        all.get(..self.state.count.into()).unwrap_or(all)
    }

    /// Returns the driver's settings.
    #[inline]
    pub fn settings(&mut self) -> &mut T::Settings {
        &mut self.state.settings
    }

    /// Returns the sizes of the rings.
    #[inline]
    pub fn layout(&self) -> Layout {
        self.state.layout
    }
}
