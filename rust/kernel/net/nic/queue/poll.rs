// SPDX-License-Identifier: GPL-2.0

//! The poll of a queue, and the driver's view of it.

use super::{
    frame::{
        Path,
        Poll,
        RxFrame, //
    },
    rings::Poller,
    tx_timer::TxTimer,
    Queue, //
};
use crate::{
    bindings,
    net::{
        context::irqs_disabled,
        dev::Device,
        dim::Dim,
        nic::{
            counters::Traffic,
            irq::Vector,
            ring::{
                ops::RingOps,
                rx::Next, //
            }, //
        },
        skb::{
            DropReason,
            Rx,
            SkBuff, //
        },
        xdp, //
    },
    prelude::*,
    sync::atomic::{
        Full,
        Relaxed, //
    }, //
};

/// After how many frames a poll looks whether the ring is running low.
const STRETCH: u32 = 16;

impl<T: RingOps, P> Queue<T, P> {
    /// Frees sent packets, lends the receive ring to `receive`, and refills it. Returns how much of
    /// the budget that used.
    ///
    /// # Safety
    ///
    /// The caller must be the poll of this queue's NAPI instance, with that budget.
    #[inline]
    pub(crate) unsafe fn poll(
        &self,
        nic: &T,
        program: &xdp::Attachment,
        budget: c_int,
        receive: impl FnOnce(&mut P, &mut RxQueue<'_, T>),
    ) -> c_int {
        // SAFETY: We are the poll.
        let Some(rings) = (unsafe { self.rings() }) else {
            return 0;
        };
        let (tx, counters) = (&rings.tx, &self.counters);
        // SAFETY: We are the poll, and so the only consumer. With a budget, interrupts are on.
        let sent = unsafe { tx.complete(nic, counters, budget, budget > 0) };
        // netpoll, with interrupts off, may touch neither the receive ring nor the pool.
        if budget <= 0 {
            return 0;
        }

        // SAFETY: It belongs to the poll, by the invariant of `LiveRings`.
        let Poller {
            rx: ring,
            sender,
            state,
        } = unsafe { &mut *rings.poller.get() };
        if let Some(sender) = sender.as_mut().filter(|_| T::HAS_XDP_XMIT) {
            self.expects_poll.xchg(false, Full);
            // SAFETY: We are the poll, with a budget, so with interrupts on and outside the queue's
            // lock. The sender is that of these rings, which only a poll with a budget takes chunks
            // from. Filling the receive ring has asked the device whether it needs a sync.
            unsafe {
                // After an invalid frame, the core gives no more until the earlier ones are back.
                sender.complete(sent.chunks);
                if self.netdev.has_carrier() {
                    tx.xsk_xmit(nic, counters, sender, ring.pool.needs_sync());
                    // What was dropped may have no frame to wait for.
                    sender.complete(0);
                }
            }
            self.expects_poll.store(!sender.is_idle(), Relaxed);
        }
        let hook = ring.xdp.as_ref().and_then(|info| {
            // SAFETY: We are the linked poll, with a budget, and the hook does not outlive this
            // call.
            unsafe { program.hook(info, ring.socket().is_some()) }
        });
        // The program has just gone, and the ring is about to lose its chunks.
        if ring.socket().is_some() && hook.is_none() {
            return 0;
        }
        let budget = budget.unsigned_abs();
        let mut queue = RxQueue {
            // INVARIANT: We are the poll, with a budget, and the pool is linked by that of `Queue`.
            // Only a driver with XDP is given chunks.
            poll: Poll {
                nic,
                napi: &self.napi,
                counters,
                ring,
                tx,
                hook,
                redirected: false,
                reflected: false,
                received: Traffic::default(),
            },
            tx_timer: &self.tx_timer,
            dim: &self.dim,
            netdev: self.netdev,
            vector: &self.vector,
            sent: sent.all,
            left: budget.min(STRETCH),
            later: budget.saturating_sub(STRETCH),
        };
        receive(state, &mut queue);
        let work = budget.wrapping_sub(queue.left).wrapping_sub(queue.later);
        let poll = queue.poll;

        if poll.reflected {
            // SAFETY: A poll with a budget is called with interrupts on and outside the queue's
            // lock. The driver returns with them on, unless it leaks a guard, which no caller of
            // a Rust callback can survive.
            unsafe { tx.with_lock(|| tx.announce(nic)) };
        }
        if let Some(hook) = hook.filter(|_| poll.redirected) {
            hook.flush();
        }
        self.tx_timer.polled(|| tx.is_pending());
        let is_full = poll.ring.replenish(nic, counters);
        counters.rx_packets.add(poll.received.packets);
        counters.rx_bytes.add(poll.received.bytes);

        // With no buffers the device may never interrupt again, so keep polling until there are,
        // unless a process will say when.
        let will_wake = (poll.ring.socket()).is_some_and(|pool| pool.ask_for_wakeup(!is_full));
        // CAST: Neither is above the budget that we were given.
        if poll.ring.is_starved() && !will_wake {
            budget as c_int
        } else {
            work as c_int
        }
    }
}

/// A queue's receive ring, lent for one poll.
#[doc(alias = "napi_struct")]
pub struct RxQueue<'a, T: RingOps> {
    poll: Poll<'a, T>,
    tx_timer: &'a TxTimer,
    dim: &'a Dim,
    netdev: &'a Device,
    vector: &'a Vector,
    sent: Traffic,
    /// What is left of the budget, in this stretch and after it.
    left: u32,
    later: u32,
}

impl<'a, T: RingOps> RxQueue<'a, T> {
    /// Calls `convert` with each whole frame until the poll's budget is spent, and delivers the
    /// packets that it returns.
    #[inline(always)]
    pub fn for_each(
        &mut self,
        mut convert: impl FnMut(RxFrame<'_, 'a, T>) -> Option<SkBuff<Rx<'a>>>,
    ) {
        // SAFETY: Each is given the poll's path.
        unsafe {
            match self.poll.path() {
                Path::Plain => self.for_each_on(Path::Plain, &mut convert),
                Path::Program => self.for_each_on(Path::Program, &mut convert),
                Path::Any => while self.convert_any(&mut convert) {},
            }
        }
    }

    /// Is [`RxQueue::for_each`], with the usual frames on a path that the compiler knows.
    ///
    /// # Safety
    ///
    /// `path` must be the poll's.
    #[inline(always)]
    unsafe fn for_each_on(
        &mut self,
        path: Path,
        convert: &mut impl FnMut(RxFrame<'_, 'a, T>) -> Option<SkBuff<Rx<'a>>>,
    ) {
        while self.has_budget() {
            // SAFETY: Any other chain is that of a frame, which would still borrow `self`.
            match unsafe { self.poll.ring.take_single(self.poll.nic) } {
                Next::Single(chain, descriptor, len) => {
                    self.left = self.left.wrapping_sub(1);
                    // INVARIANT: As in `next_frame()`.
                    let frame = RxFrame {
                        poll: &mut self.poll,
                        chain,
                        descriptor,
                        len,
                        path,
                    };
                    if let Some(skb) = convert(frame) {
                        self.deliver(skb);
                    }
                }
                Next::Other if self.convert_any(convert) => {}
                _ => return,
            }
        }
    }

    /// Converts and delivers the next frame, of whatever kind. Returns whether there was one.
    #[inline(never)]
    fn convert_any(
        &mut self,
        convert: &mut impl FnMut(RxFrame<'_, 'a, T>) -> Option<SkBuff<Rx<'a>>>,
    ) -> bool {
        let Some(converted) = self.next_frame().map(convert) else {
            return false;
        };
        if let Some(skb) = converted {
            self.deliver(skb);
        }
        true
    }

    /// Tells whether the poll may take another frame, and keeps the ring from running low.
    #[inline(always)]
    fn has_budget(&mut self) -> bool {
        self.left != 0 || self.next_stretch()
    }

    #[inline(never)]
    fn next_stretch(&mut self) -> bool {
        self.left = self.later.min(STRETCH);
        self.later = self.later.wrapping_sub(self.left);
        // One doorbell at the end of the poll is enough, unless it takes much of the ring.
        if self.left != 0 && self.poll.ring.is_low() && !irqs_disabled() {
            self.poll.ring.replenish(self.poll.nic, self.poll.counters);
        }
        self.left != 0
    }

    /// Returns the next whole frame, unless the poll's budget is spent. This costs more for each
    /// than [`RxQueue::for_each`] does.
    #[inline]
    pub fn next_frame(&mut self) -> Option<RxFrame<'_, 'a, T>> {
        let (nic, counters) = (self.poll.nic, self.poll.counters);
        if !self.has_budget() {
            return None;
        }
        // SAFETY: Any other chain is that of a frame, which would still borrow `self`.
        let (chain, descriptor, len) = unsafe { self.poll.ring.take_frame(nic, counters) }?;
        self.left = self.left.wrapping_sub(1);
        let path = match chain.count() {
            1 => self.poll.path(),
            _ => Path::Any,
        };
        // INVARIANT: The frame borrows the ring, so that cannot be filled while the frame lives.
        Some(RxFrame {
            poll: &mut self.poll,
            chain,
            descriptor,
            len,
            path,
        })
    }

    /// Hands a packet to the stack, through GRO. While interrupts are off, it is dropped and
    /// counted.
    #[doc(alias("napi_gro_receive", "eth_type_trans"))]
    #[inline(always)]
    pub fn deliver(&mut self, skb: SkBuff<Rx<'a>>) {
        if skb.linear().len() < bindings::ETH_HLEN as usize {
            self.poll.counters.rx_bad_lengths.add(1);
            return skb.discard(DropReason::PKT_TOO_SMALL);
        }
        if irqs_disabled() {
            self.poll.counters.rx_dropped.add(1);
            return skb.discard(DropReason::DEV_READY);
        }
        // CAST: The length is an `unsigned int`.
        self.poll.received.count(skb.len() as u32);
        if T::MAX_QUEUES > 1 {
            // This is `skb_record_rx_queue()`.
            // SAFETY: The packet is valid, and in this state we are its only user.
            unsafe { (*skb.as_raw()).queue_mapping = self.poll.ring.index.wrapping_add(1) };
        }
        // SAFETY: We are the poll, by the invariant of `Poll`. An `Rx` packet is not shared and has
        // no route, and its header and the interrupts have just been checked.
        unsafe { self.poll.napi.receive(skb) };
    }

    /// Returns the number of this queue.
    #[inline]
    pub fn index(&self) -> usize {
        self.poll.ring.index.into()
    }

    /// Returns the interrupt that serves this queue.
    #[inline]
    pub fn vector(&self) -> Vector {
        *self.vector
    }

    /// Returns the network device.
    #[inline]
    pub fn device(&self) -> &'a Device {
        self.netdev
    }

    /// Counts frames whose TCP or UDP checksum the device has found `right`, and `wrong`.
    #[doc(alias("csum_unnecessary", "csum_bad"))]
    #[inline]
    pub fn count_checksums(&mut self, right: u32, wrong: u32) {
        self.poll.counters.rx_checksums_right.add(right);
        self.poll.counters.rx_checksums_wrong.add(wrong);
    }

    /// Returns what this poll has so far delivered, or left to an XDP program.
    #[inline]
    pub fn received(&self) -> Traffic {
        self.poll.received
    }

    /// Returns what this poll found that the device had sent.
    #[inline]
    pub fn sent(&self) -> Traffic {
        self.sent
    }

    /// Tells whether any packet is waiting to be sent.
    #[inline]
    pub fn tx_pending(&self) -> bool {
        self.poll.tx.is_pending()
    }

    /// Has a poll come at most `usecs` microseconds after a packet is queued, so that the driver
    /// can mask its interrupt for sent packets. This lasts until a call with 0, or the next start.
    #[inline]
    pub fn set_tx_timer(&mut self, usecs: u32) {
        self.tx_timer.set(usecs);
    }

    /// Reports the `load` of this poll to the kernel's dynamic interrupt moderation, and returns
    /// the level that it wants: from 0, for the least time between interrupts, to 4, for the most.
    ///
    /// While polls move no more than `light` on average, the level is 0. Where moderation batches
    /// nothing, all levels look alike to DIM, and it would wander to those that add latency.
    ///
    /// A driver that has adaptive moderation calls this once, after the last frame.
    #[doc(alias = "net_dim")]
    #[inline]
    pub fn moderation_level(&mut self, load: Traffic, light: Traffic) -> usize {
        self.dim
            .update((load.packets, load.bytes), (light.packets, light.bytes))
    }
}
