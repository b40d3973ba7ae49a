// SPDX-License-Identifier: GPL-2.0

//! Sending the frames of a queue's AF_XDP sockets, and giving them back.

use crate::{
    net::{
        nic::{
            counters::Counters,
            ring::{
                storage::Descriptor,
                tx::{
                    TxDescWriter,
                    XdpQueue, //
                }, //
            }, //
        },
        skb::DropReason,
        xsk::Pool, //
    },
    prelude::*, //
};
use core::{
    mem,
    ops::Range, //
};

/// The frames that a queue has taken from its sockets.
///
/// They can be given back only in the order of their taking, and by number. So one that is dropped
/// waits until the ring has no other, and until then each that is sent stands in for an older one.
///
/// # Invariants
///
/// Each frame that was taken from `pool` and not completed is counted once: in `waiting`, whose
/// end is what was last taken, in `dropped`, or in `in_ring`. The last are the chunks of one ring.
pub(crate) struct Sender {
    pool: Pool,
    waiting: Range<u32>,
    in_ring: u32,
    dropped: u32,
}

impl Sender {
    /// Starts to send for `pool`.
    ///
    /// # Safety
    ///
    /// The pool must have no other sender. This must be given the frames of one ring only, which
    /// has no chunk yet. That ring's device must be the pool's.
    pub(super) unsafe fn new(pool: Pool) -> Self {
        // INVARIANT: The last sender has completed all that it took.
        Self {
            pool,
            waiting: 0..0,
            in_ring: 0,
            dropped: 0,
        }
    }

    /// Tells whether the ring has none of our frames.
    pub(super) fn is_idle(&self) -> bool {
        self.in_ring == 0
    }

    /// Moves as many frames into the ring as there are, and as fit. Only in a ring that `is_empty`
    /// can waiting bring no more room.
    ///
    /// # Safety
    ///
    /// `queue` must be of our ring, and `needs_sync` be true of its device.
    #[inline(always)]
    pub(super) unsafe fn send<D: Descriptor>(
        &mut self,
        queue: &mut XdpQueue<'_, D>,
        counters: &Counters,
        (needs_sync, is_empty): (bool, bool),
        mut describe: impl FnMut(&mut TxDescWriter<'_, D>) -> Result<(), DropReason>,
    ) {
        if self.waiting.is_empty() {
            self.waiting = 0..self.pool.take_frames(queue.room());
        }
        let (pool, Range { mut start, end }) = (self.pool, self.waiting.clone());
        let (mut sent, mut dropped) = (0u32, 0u32);
        while start != end {
            // SAFETY: The index is of what was last taken, by the invariant. A pool outlives its
            // sender, which `finish()` ends only once the ring is without its frames.
            match unsafe { queue.send_chunk((pool, start), needs_sync, &mut describe) } {
                Ok(()) => sent = sent.wrapping_add(1),
                // A frame may take several descriptors.
                Err(DropReason::FULL_RING) if !is_empty || sent != 0 => break,
                Err(_) => dropped = dropped.wrapping_add(1),
            }
            start = start.wrapping_add(1);
        }
        // INVARIANT: Each frame that has left `waiting` is in one of the sums. The completion ring
        // has an entry for each, so they do not wrap.
        self.waiting.start = start;
        self.in_ring = self.in_ring.wrapping_add(sent);
        self.dropped = self.dropped.wrapping_add(dropped);
        counters.tx_dropped.add(dropped);
    }

    /// Gives the process `sent` frames back.
    ///
    /// # Safety
    ///
    /// That many chunks must have left our ring since the last call.
    #[inline]
    pub(super) unsafe fn complete(&mut self, mut sent: u32) {
        self.in_ring = self.in_ring.wrapping_sub(sent);
        if self.is_idle() {
            sent = sent.wrapping_add(mem::take(&mut self.dropped));
        }
        if sent != 0 {
            // SAFETY: The ring gives frames up in order, so all that came before the last of these
            // are sent or dropped. With none in the ring, so are all that are not waiting.
            unsafe { self.pool.complete(sent) };
        }
    }

    /// Gives the process all of its frames back, and counts those that never reached the ring.
    ///
    /// # Safety
    ///
    /// The ring must have no chunk, and its poll must be disabled.
    pub(super) unsafe fn finish(self, counters: &Counters) {
        let waiting = self.waiting.end.wrapping_sub(self.waiting.start);
        counters.tx_purged.add(waiting);
        let all = (self.in_ring.wrapping_add(self.dropped)).wrapping_add(waiting);
        // SAFETY: That is all that was taken, by the invariant, and the device has none of it.
        unsafe { self.pool.complete(all) };
    }
}
