// SPDX-License-Identifier: GPL-2.0

//! A pair of rings, while the device has them and while it does not.
//!
//! [`IdleRings`] belong whole to the holder of the control mutex. [`LiveRings`] are split: the poll
//! owns the [`Poller`] and frees sent packets, and the holder of the transmit queue's lock owns the
//! [`Producer`].

use super::socket::Sender;
use crate::{
    bindings,
    device::{
        self,
        Bound, //
    },
    net::{
        dev::Device,
        nic::{
            counters::Counters,
            ring::{
                ops::RingOps,
                rx::RxRing,
                storage::{
                    Layout,
                    Rings, //
                },
                tx::{
                    is_worth_copying,
                    Cursor,
                    Outcome,
                    Sent,
                    TxDescWriter,
                    TxRing, //
                }, //
            }, //
        },
        skb::{
            SkBuff,
            Tx, //
        },
        xdp,
        xsk, //
    },
    prelude::*, //
};
use core::cell::UnsafeCell;

/// Calls `f` with the lock of `queue` held and softirqs off.
///
/// The lock is the core's, and comes with an owner field, so it is no
/// [`SpinLock`](crate::sync::SpinLock).
///
/// # Safety
///
/// `queue` must be valid, interrupts must be on, and the caller must not hold that lock.
#[doc(alias = "__netif_tx_lock_bh")]
#[inline]
pub(super) unsafe fn with_tx_lock<R>(
    queue: *mut bindings::netdev_queue,
    f: impl FnOnce() -> R,
) -> R {
    // SAFETY: The queue is valid, and the caller vouches for the context.
    unsafe { bindings::__netif_tx_lock_bh(queue) };
    let result = f();
    // SAFETY: We locked it above.
    unsafe { bindings::__netif_tx_unlock_bh(queue) };
    result
}

/// Two rings that no device is using. The transmit ring is empty, and both are at index 0.
pub(crate) struct IdleRings<T: RingOps> {
    tx: TxRing<'static, T::TxDescriptor>,
    rx: RxRing<'static, T>,
}

// SAFETY: The rings own their memory, their pool and their buffers, none of which is tied to a
// thread.
unsafe impl<T: RingOps> Send for IdleRings<T> {}

impl<T: RingOps> IdleRings<T> {
    /// Makes the rings for the queues numbered `index`.
    ///
    /// # Safety
    ///
    /// `netdev` must have as many receive queues as transmit queues.
    pub(crate) unsafe fn new(
        dev: &'static device::Device<Bound>,
        netdev: &'static Device,
        index: u16,
        nic: &T,
        layout: &Layout,
        for_xdp: bool,
    ) -> Result<Self> {
        Ok(Self {
            tx: TxRing::new(dev, netdev, index, layout)?,
            // SAFETY: The transmit ring has found its queue, so there is a receive queue too.
            // Rings are dropped only while idle, and where freeing their memory may sleep.
            rx: unsafe { RxRing::new(dev, netdev, index, nic, layout, for_xdp) }?,
        })
    }

    pub(crate) fn rx(&mut self) -> &mut RxRing<'static, T> {
        &mut self.rx
    }

    /// Fills the receive ring, and returns where the device finds both. Needs no new memory.
    pub(crate) fn prepare(&mut self, nic: &T) -> Rings {
        // The pool keeps the buffers of the last run. If some are lacking, the poll tries again.
        self.rx.fill(nic);
        Rings {
            tx: self.tx.span(),
            rx: self.rx.span(),
        }
    }

    /// Notes that the device has been started on these rings. It is yet to be told of the receive
    /// buffers.
    pub(crate) fn into_live<P>(self, tx_state: T::TxState, poll_state: P) -> LiveRings<T, P> {
        // INVARIANT: The transmit ring is empty at index 0.
        LiveRings {
            tx: Transmitter {
                ring: self.tx,
                producer: UnsafeCell::new(Producer {
                    state: tx_state,
                    cursor: Cursor::default(),
                    announced: 0,
                    index: self.rx.index,
                }),
            },
            poller: UnsafeCell::new(Poller {
                rx: self.rx,
                sender: None,
                state: poll_state,
            }),
        }
    }
}

/// What a queue's poll owns.
///
/// # Invariants
///
/// If `rx` has chunks, there is a `sender`, for the same pool. Only that puts chunks in the
/// transmit ring.
pub(super) struct Poller<T: RingOps, P> {
    pub(super) rx: RxRing<'static, T>,
    pub(super) sender: Option<Sender>,
    pub(super) state: P,
}

impl<T: RingOps, P> Poller<T, P> {
    /// Sends for `pool` from now on, or for none. Returns `false`, and changes nothing, if the
    /// device has any chunk.
    ///
    /// # Safety
    ///
    /// The pool must be mapped for the device, and be no other queue's. It must stay so until the
    /// next call that succeeds, or until the rings are idle. The poll must be disabled.
    pub(super) unsafe fn send_for(&mut self, pool: Option<xsk::Pool>, counters: &Counters) -> bool {
        if self.rx.socket().is_some() || !self.sender.as_ref().is_none_or(Sender::is_idle) {
            return false;
        }
        // SAFETY: The transmit ring has no chunk. The caller vouches for the rest.
        unsafe {
            if let Some(sender) = self.sender.take() {
                sender.finish(counters);
            }
            self.sender = pool.map(|pool| Sender::new(pool));
        }
        true
    }
}

/// Two rings that the device is using, and the driver's state `P` for the poll. They are given up
/// with [`LiveRings::into_idle`], never dropped.
///
/// # Invariants
///
/// `poller` and the consumer's end of `tx` belong to the poll.
pub(crate) struct LiveRings<T: RingOps, P> {
    pub(crate) tx: Transmitter<T>,
    pub(super) poller: UnsafeCell<Poller<T, P>>,
}

impl<T: RingOps, P> LiveRings<T, P> {
    /// Has new rings send from the memory of AF_XDP sockets, and perhaps `receive` into it.
    ///
    /// # Safety
    ///
    /// The device must not have been told of any receive buffer, and no poll may know the rings.
    /// The pool must be as [`Poller::send_for`] asks, and have room for the ring's buffers. Only a
    /// driver with XDP may receive. Interrupts must be on.
    pub(crate) unsafe fn bind(&mut self, nic: &T, pool: xsk::Pool, receive: bool) {
        let poller = self.poller.get_mut();
        // INVARIANT: Both are for that pool.
        // SAFETY: By the safety requirements. New rings have no chunk.
        unsafe {
            poller.sender = Some(Sender::new(pool));
            if receive {
                poller.rx.use_chunks(nic, pool);
            }
        }
    }

    /// Empties the rings.
    ///
    /// # Safety
    ///
    /// The device must no longer use them or their buffers, and interrupts must be on.
    pub(crate) unsafe fn into_idle(self, counters: &Counters) -> IdleRings<T> {
        let Poller { rx, sender, .. } = self.poller.into_inner();
        let mut rings = IdleRings {
            tx: self.tx.ring,
            rx,
        };
        // SAFETY: By the safety requirements.
        unsafe {
            rings.tx.purge(counters);
            rings.rx.purge();
        }
        if let Some(sender) = sender {
            // SAFETY: The ring is empty, and no poll has it.
            unsafe { sender.finish(counters) };
        }
        rings
    }

    pub(crate) fn rx(&mut self) -> &mut RxRing<'static, T> {
        &mut self.poller.get_mut().rx
    }
}

struct Producer<T: RingOps> {
    state: T::TxState,
    cursor: Cursor,
    /// What the head was at the last doorbell.
    announced: u32,
    index: u16,
}

impl<T: RingOps> Producer<T> {
    #[inline]
    fn announce(&mut self, nic: &T) {
        let head = self.cursor.head();
        if self.announced != head {
            self.announced = head;
            nic.tx_doorbell(self.index.into(), head);
        }
    }
}

/// A transmit ring that the device is using.
///
/// # Invariants
///
/// `producer` belongs to the holder of the transmit queue's lock, and its cursor is that of `ring`.
pub(crate) struct Transmitter<T: RingOps> {
    ring: TxRing<'static, T::TxDescriptor>,
    producer: UnsafeCell<Producer<T>>,
}

impl<T: RingOps> Transmitter<T> {
    /// Tells whether any packet is waiting to be sent.
    #[inline]
    pub(crate) fn is_pending(&self) -> bool {
        !self.ring.is_empty()
    }

    /// Calls `f` with the transmit queue's lock held and softirqs off.
    ///
    /// # Safety
    ///
    /// Interrupts must be on, and the caller must not hold that lock.
    #[inline]
    pub(crate) unsafe fn with_lock<R>(&self, f: impl FnOnce() -> R) -> R {
        // SAFETY: A ring's queue is valid, and the caller vouches for the context.
        unsafe { with_tx_lock(self.ring.netdev_queue(), f) }
    }

    /// Has the driver transmit a packet. Returns it if the ring might be too full.
    ///
    /// # Safety
    ///
    /// The caller must hold the transmit queue's lock.
    #[inline(always)]
    pub(crate) unsafe fn transmit<'a>(
        &self,
        nic: &T,
        counters: &Counters,
        skb: SkBuff<Tx<'a>>,
        flush: bool,
    ) -> Option<SkBuff<Tx<'a>>> {
        // SAFETY: It belongs to the holder of the lock, by the invariant.
        let producer = unsafe { &mut *self.producer.get() };
        let Producer { state, cursor, .. } = producer;
        // SAFETY: We hold the lock, so softirqs are off. The cursor is the ring's.
        let outcome = unsafe {
            if !self.ring.has_room(cursor) {
                self.ring.stop(cursor.head(), counters);
                producer.announce(nic);
                return Some(skb);
            }
            let more = || !flush & bindings::netdev_xmit_more();
            self.ring.produce(
                cursor,
                counters,
                more,
                #[inline(always)]
                |queue| nic.transmit(state, queue, skb),
            )
        };
        // Earlier packets may be waiting for the doorbell of one that has now been dropped.
        if outcome != Outcome::Queued {
            producer.announce(nic);
        }
        None
    }

    /// Has the driver transmit an XDP frame. Returns it if that fails. [`Transmitter::announce`]
    /// must follow, sooner or later.
    ///
    /// # Safety
    ///
    /// The caller must hold the transmit queue's lock. If the frame `is_mapped`, all of its pages
    /// must be of the receive ring's pool, which is for XDP and keeps its mappings.
    #[inline(never)]
    pub(crate) unsafe fn xdp_xmit(
        &self,
        nic: &T,
        counters: &Counters,
        frame: xdp::XdpFrame,
        is_mapped: bool,
    ) -> Option<xdp::XdpFrame> {
        // SAFETY: It belongs to the holder of the lock, by the invariant.
        let Producer { state, cursor, .. } = unsafe { &mut *self.producer.get() };
        let describe = |packet: &mut TxDescWriter<'_, _>| nic.xdp_xmit(state, packet);
        // SAFETY: We hold the lock, and the cursor is the ring's. `into_idle()` empties the
        // transmit ring before the pool can go.
        unsafe {
            self.ring.produce_xdp(cursor, counters, |queue| {
                queue.send_frame(counters, frame, is_mapped, describe)
            })
        }
    }

    /// Has the driver transmit a copy of the `len` bytes at `data`, if they are few and there is
    /// room. Returns whether it has. [`Transmitter::announce`] must follow, sooner or later.
    ///
    /// # Safety
    ///
    /// The bytes must be readable. Interrupts must be on, and the caller must not hold the transmit
    /// queue's lock.
    #[inline(always)]
    pub(crate) unsafe fn xmit_copy(
        &self,
        nic: &T,
        counters: &Counters,
        data: *const u8,
        len: u32,
    ) -> bool {
        if !is_worth_copying(len) {
            return false;
        }
        // SAFETY: By the safety requirements. The producer belongs to the holder of the lock, by
        // the invariant, and its cursor is the ring's.
        unsafe {
            self.with_lock(|| {
                let Producer { state, cursor, .. } = &mut *self.producer.get();
                self.ring.produce_xdp(cursor, counters, |queue| {
                    queue.send_copy(data, len, |frame| nic.xdp_xmit(state, frame))
                })
            })
        }
    }

    /// Has the driver transmit the frames of AF_XDP sockets, and tells the device.
    ///
    /// # Safety
    ///
    /// The caller must be the poll, with interrupts on and without the transmit queue's lock.
    /// `sender` must be that of these rings, and `needs_sync` be true of their device.
    #[inline(never)]
    pub(super) unsafe fn xsk_xmit(
        &self,
        nic: &T,
        counters: &Counters,
        sender: &mut Sender,
        needs_sync: bool,
    ) {
        // SAFETY: By the safety requirements. The producer belongs to the holder of the lock, by
        // the invariant, and its cursor is the ring's.
        unsafe {
            self.with_lock(|| {
                let producer = &mut *self.producer.get();
                let Producer { state, cursor, .. } = producer;
                let is_empty = self.ring.is_empty();
                self.ring.produce_xdp(cursor, counters, |queue| {
                    sender.send(
                        queue,
                        counters,
                        (needs_sync, is_empty),
                        #[inline(always)]
                        |frame| nic.xdp_xmit(state, frame),
                    );
                });
                producer.announce(nic);
            });
        }
    }

    /// Tells the device of every packet in the ring.
    ///
    /// # Safety
    ///
    /// The caller must hold the transmit queue's lock.
    #[inline]
    pub(crate) unsafe fn announce(&self, nic: &T) {
        // SAFETY: It belongs to the holder of the lock, by the invariant.
        unsafe { &mut *self.producer.get() }.announce(nic);
    }

    /// Frees the packets that the device has sent.
    ///
    /// # Safety
    ///
    /// No other call of this may run at the same time. Unless `budget` is 0, the caller must be a
    /// NAPI poll with that budget. If `irqs_on`, interrupts must be on.
    #[inline(never)]
    pub(crate) unsafe fn complete(
        &self,
        nic: &T,
        counters: &Counters,
        budget: c_int,
        irqs_on: bool,
    ) -> Sent {
        // SAFETY: We are the only consumer, and the caller vouches for the context.
        unsafe {
            self.ring
                .complete(|last| nic.tx_is_done(last), budget, irqs_on, counters)
        }
    }
}
