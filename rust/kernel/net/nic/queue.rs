// SPDX-License-Identifier: GPL-2.0

//! A queue: one NAPI instance with its pair of rings, its counters and its DIM.
//!
//! It knows a driver only by its [`RingOps`], and nothing of how the device is configured.

use self::{
    rings::{
        with_tx_lock,
        LiveRings,
        Poller, //
    },
    tx_timer::TxTimer, //
};
use super::{
    counters::Counters,
    irq::Vector,
    ring::{
        ops::RingOps,
        tx::netdev_queue, //
    }, //
};
use crate::{
    bindings,
    container_of,
    net::{
        dev::Device,
        dim::Dim,
        napi::{
            Napi,
            PollFn, //
        },
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        },
        xdp::XdpFrame,
        xsk, //
    },
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        barrier::{
            smp_mb,
            Full, //
        }, //
    }, //
};
use core::{
    cell::UnsafeCell,
    ptr::NonNull, //
};

pub(super) mod frame;
pub(super) mod poll;
pub(super) mod rings;
mod socket;
mod tx_timer;

/// A queue of a driver `T`, whose poll keeps the state `P`. It shares no cache line with another.
///
/// # Invariants
///
/// - `netdev` outlives this, and does not have `lltx`. It has queues numbered `index` in both
///   directions, and `netdev_queue` is the one that transmits.
/// - `rings` is written only with the device's control mutex and the transmit queue's lock held,
///   and with NAPI disabled. So a holder of either lock, and the poll, may read it.
/// - NAPI is enabled exactly when there are `rings`, except within a method that needs the control
///   mutex, and their pool is linked to it.
/// - `dim` belongs to the poll.
#[pin_data]
#[repr(align(128))]
pub(super) struct Queue<T: RingOps, P> {
    rings: UnsafeCell<Option<LiveRings<T, P>>>,
    pub(super) counters: Counters,
    // This points to `napi`, so it is dropped first.
    #[pin]
    tx_timer: TxTimer,
    #[pin]
    pub(super) napi: Napi,
    #[pin]
    dim: Dim,
    pub(super) netdev: &'static Device,
    netdev_queue: *mut bindings::netdev_queue,
    pub(super) index: u16,
    pub(super) irq: u32,
    pub(super) vector: Vector,
    /// The core's watchdog has fired.
    pub(super) timed_out: AtomicFlag,
    /// The last poll has left frames of AF_XDP sockets in the ring, so another will follow.
    expects_poll: AtomicFlag,
}

impl<T: RingOps, P> Queue<T, P> {
    /// Makes a stopped queue that is not in use. It is served by `vector`, whose number is `irq`.
    ///
    /// # Safety
    ///
    /// `netdev` must have as many receive queues as transmit queues, must not have `lltx`, and must
    /// outlive the result. It must be unregistered when that is dropped, by when the queue must be
    /// stopped.
    pub(super) unsafe fn new(
        netdev: &'static Device,
        index: u16,
        vector: Vector,
        irq: u32,
    ) -> impl PinInit<Self, Error> {
        // INVARIANT: By the safety requirements, and NAPI starts out disabled.
        try_pin_init!(&this in Self {
            netdev_queue: netdev_queue(netdev, index)?,
            napi <- Napi::new(),
            // SAFETY: `napi` is pinned beside it. It is initialised before and dropped after, and
            // only its poll switches the timer on.
            tx_timer <- unsafe { TxTimer::new(&raw const (*this.as_ptr()).napi) },
            dim <- Dim::new(),
            rings: UnsafeCell::new(None),
            counters: Counters::default(),
            netdev,
            index,
            irq,
            vector,
            timed_out: AtomicFlag::new(false),
            expects_poll: AtomicFlag::new(false),
        })
    }

    /// Borrows the queue around a NAPI instance.
    ///
    /// # Safety
    ///
    /// `napi` must be that of a queue of this type, which lives for `'a`.
    #[inline]
    pub(super) unsafe fn from_napi<'a>(napi: *mut bindings::napi_struct) -> &'a Self {
        // SAFETY: By the safety requirement.
        unsafe { &*container_of!(Napi::container_of(napi), Self, napi) }
    }

    /// Takes the queue into use: the stack learns of its NAPI instance.
    ///
    /// # Safety
    ///
    /// The queue must not be in use. The RTNL must be held, unless the device is unregistered.
    /// `poll` must be safe to call while the queue is started.
    pub(super) unsafe fn add(&self, poll: PollFn) {
        // CAST: The kernel keeps an interrupt's number in an `int`.
        // SAFETY: By the safety requirements, here and in `new()`, which also pins the queue.
        unsafe {
            self.napi
                .add(self.netdev, self.index, self.irq as c_int, poll)
        };
    }

    /// Undoes [`Queue::add`].
    ///
    /// # Safety
    ///
    /// The queue must be in use and stopped, and the RTNL must be held.
    pub(super) unsafe fn delete(&self) {
        // SAFETY: By the safety requirements. NAPI is disabled, by the invariant.
        unsafe { self.napi.delete(self.netdev, self.index) };
    }

    /// Lets the stack transmit. With no rings, what it sends is dropped.
    ///
    /// # Safety
    ///
    /// The device must have been registered.
    pub(super) unsafe fn wake(&self) {
        // SAFETY: The queue is valid, by the invariant, and registration has given it a qdisc.
        unsafe { bindings::netif_tx_wake_queue(self.netdev_queue) };
    }

    /// Returns the rings, if the queue is started.
    ///
    /// # Safety
    ///
    /// While it uses the result, the caller must hold the control mutex or the transmit queue's
    /// lock, or be the poll, and must not start or stop the queue.
    #[inline]
    pub(super) unsafe fn rings(&self) -> Option<&LiveRings<T, P>> {
        // SAFETY: Each of those keeps the writer away, by the invariant.
        unsafe { &*self.rings.get() }.as_ref()
    }

    /// Has NAPI poll `rings`, and transmission use them.
    ///
    /// # Safety
    ///
    /// The caller must hold the control mutex. The queue must be in use and stopped, the device
    /// must have been registered, and the rings must have been made for this queue.
    pub(super) unsafe fn start(&self, mut rings: LiveRings<T, P>) {
        self.tx_timer.set(0);
        self.timed_out.store(false, Relaxed);
        self.expects_poll.store(false, Relaxed);
        // SAFETY: NAPI is disabled, by the invariant, and with both locks `rings` has no reader. A
        // holder of a mutex may sleep, so interrupts are on. `stop()` undoes all of this.
        unsafe {
            rings.rx().pool.link(&self.napi);
            with_tx_lock(self.netdev_queue, || *self.rings.get() = Some(rings));
            self.napi.enable();
        }
    }

    /// Takes the rings of those `queues` that are started from the stack and from NAPI, and hands
    /// them to `keep`, with the number of their queue.
    ///
    /// # Safety
    ///
    /// The caller must hold the control mutex, and no result of [`Queue::rings`].
    pub(super) unsafe fn stop(queues: &[Self], mut keep: impl FnMut(usize, LiveRings<T, P>)) {
        // SAFETY: We hold the control mutex, so we may sleep. With rings NAPI is enabled, by the
        // invariant. Once it is disabled, and with both locks, `rings` has no reader.
        unsafe {
            // The polls go first, as they would wake their queues.
            let started = queues.iter().filter(|queue| queue.rings().is_some());
            Napi::disable(started.map(|queue| &queue.napi));
            for queue in queues {
                let rings = with_tx_lock(queue.netdev_queue, || {
                    bindings::netif_tx_stop_queue(queue.netdev_queue);
                    (*queue.rings.get()).take()
                });
                if let Some(mut rings) = rings {
                    rings.rx().pool.unlink();
                    keep(queue.index.into(), rings);
                }
            }
        }
    }

    /// Lends `change` what the poll owns, if the queue is started. The device runs on.
    ///
    /// # Safety
    ///
    /// The caller must hold the control mutex.
    unsafe fn between_polls<R>(&self, change: impl FnOnce(&mut Poller<T, P>) -> R) -> Option<R> {
        // SAFETY: We hold the control mutex. With rings NAPI is enabled, by the invariant. While it
        // is disabled, there is no poll.
        unsafe {
            let rings = self.rings()?;
            Napi::disable([&self.napi]);
            let result = change(&mut *rings.poller.get());
            self.napi.enable();
            // An interrupt may have asked for a poll meanwhile, and masked itself.
            self.napi.schedule_from_task();
            Some(result)
        }
    }

    /// Has the rings of a started queue do without what an XDP program needs.
    ///
    /// # Safety
    ///
    /// The caller must hold the control mutex.
    pub(super) unsafe fn leave_xdp(&self) {
        // SAFETY: We hold the control mutex.
        unsafe { self.between_polls(|poller| poller.rx.leave_xdp()) };
    }

    /// Has a started queue send for `pool`, or for none. Returns `false`, and changes nothing, if
    /// the device has any chunk.
    ///
    /// # Safety
    ///
    /// The caller must hold the control mutex, and the pool must be as [`Poller::send_for`] asks.
    pub(super) unsafe fn send_for(&self, pool: Option<xsk::Pool>) -> bool {
        // SAFETY: By the safety requirements, and the poll is disabled meanwhile.
        unsafe { self.between_polls(|poller| poller.send_for(pool, &self.counters)) != Some(false) }
    }

    /// Tells whether a poll is sure to come, and to see all frames that a socket has offered.
    #[inline]
    pub(super) fn expects_poll(&self) -> bool {
        // Pairs with the clearing in `poll()`: either that poll sees the frames, or we see this.
        smp_mb(Full);
        self.expects_poll.load(Relaxed)
    }

    /// Tells whether the caller holds the transmit queue's lock.
    ///
    /// # Safety
    ///
    /// Softirqs must be off, and the caller must either hold that lock or have frozen the queue.
    #[inline(always)]
    pub(super) unsafe fn is_locked(&self) -> bool {
        let queue = self.netdev_queue;
        // SAFETY: The queue is valid, by the invariant. C too reads its state with no lock.
        unsafe {
            (&raw const (*queue).state).read_volatile() & bindings::QUEUE_STATE_FROZEN == 0
                || bindings::netif_tx_owned(queue, bindings::raw_smp_processor_id())
        }
    }

    /// Has the driver transmit a packet. Returns it if the ring might be too full.
    ///
    /// # Safety
    ///
    /// The caller must hold the transmit queue's lock.
    #[inline(always)]
    pub(super) unsafe fn transmit<'a>(
        &self,
        nic: &T,
        skb: SkBuff<Tx<'a>>,
    ) -> Option<SkBuff<Tx<'a>>> {
        // SAFETY: We hold the transmit queue's lock.
        let Some(rings) = (unsafe { self.rings() }) else {
            self.counters.tx_dropped.add(1);
            skb.discard(DropReason::DEV_READY);
            return None;
        };
        // SAFETY: We hold the transmit queue's lock.
        let refused = unsafe { rings.tx.transmit(nic, &self.counters, skb, false) };
        self.tx_timer.watch();
        refused
    }

    /// Transmits redirected frames until one fails, and counts the rest as dropped. Returns how
    /// many it has taken over, or [`None`] if there is no link.
    ///
    /// # Safety
    ///
    /// The caller must own the frames, and gives up those that are taken over. Interrupts must be
    /// on, and the caller must not hold the transmit queue's lock.
    #[inline]
    pub(super) unsafe fn xdp_xmit(
        &self,
        nic: &T,
        frames: &[NonNull<bindings::xdp_frame>],
    ) -> Option<u32> {
        // CAST: The core passes a small batch.
        let (counters, count) = (&self.counters, frames.len() as u32);
        // SAFETY: The caller vouches for the context and the frames. The rings are read and written
        // to under the transmit queue's lock.
        unsafe {
            with_tx_lock(self.netdev_queue, || {
                let Some(rings) = self.rings().filter(|_| self.netdev.has_carrier()) else {
                    counters.tx_dropped.add(count);
                    return None;
                };
                let sent = frames.iter().take_while(|&&frame| {
                    let frame = XdpFrame::from_raw(frame);
                    rings.tx.xdp_xmit(nic, counters, frame, false).is_none()
                });
                // CAST: It is at most `count`.
                let sent = sent.count() as u32;
                // The ring has counted the frame that it refused, and never saw those after it.
                counters.tx_dropped.add((count - sent).saturating_sub(1));
                // Even with no `XDP_XMIT_FLUSH`: the core makes no flushing call if a program of
                // the device map drops the whole of the last batch.
                rings.tx.announce(nic);
                self.tx_timer.watch();
                Some(sent)
            })
        }
    }
}
