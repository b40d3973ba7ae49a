// SPDX-License-Identifier: GPL-2.0

//! The producer's end of the transmit ring, for frames that do not come from the stack.

use super::{
    copies,
    producer::{
        Buffers,
        Cursor,
        TxQueue, //
    },
    writer::TxDescWriter,
    Payload,
    TxRing, //
};
use crate::{
    bindings,
    dma::streaming::ToDevice,
    net::{
        nic::{
            counters::Counters,
            ring::storage::Descriptor, //
        },
        skb::DropReason,
        xdp::XdpFrame,
        xsk, //
    },
    prelude::*,
    sync::atomic::{
        Relaxed,
        Release, //
    }, //
};

/// Tells whether [`XdpQueue::send_copy`] takes a frame of `len` bytes.
#[inline(always)]
pub(crate) fn is_worth_copying(len: u32) -> bool {
    (bindings::ETH_ZLEN..=copies::MAX_LEN).contains(&len)
}

impl<D: Descriptor> TxRing<'_, D> {
    /// Lends `fill` what is free of XDP's share of the ring, and passes its frames to the consumer.
    ///
    /// # Safety
    ///
    /// The caller must hold the queue's lock, and `cursor` must be the one cursor of this ring.
    #[inline(always)]
    pub(crate) unsafe fn produce_xdp<R>(
        &self,
        cursor: &mut Cursor,
        counters: &Counters,
        fill: impl FnOnce(&mut XdpQueue<'_, D>) -> R,
    ) -> R {
        let held = cursor.xdp_queued.wrapping_sub(self.xdp_freed.load(Relaxed));
        // SAFETY: We hold the queue's lock, and the cursor is the ring's.
        unsafe { self.refresh(cursor) };
        let free = cursor.free;
        // INVARIANT: By the safety requirements, and `floor` is at most `free`.
        let result = fill(&mut XdpQueue(TxQueue {
            ring: self,
            cursor,
            floor: free.saturating_sub(self.xdp_share.saturating_sub(held)),
        }));
        if cursor.free != free {
            cursor.xdp_queued = (cursor.xdp_queued).wrapping_add(free.wrapping_sub(cursor.free));
            // INVARIANT: The frames are whole before the consumer can see them.
            self.head.store(cursor.head(), Release);
            // SAFETY: We hold the queue's lock, and the cursor is the ring's.
            if !unsafe { self.has_room(cursor) } {
                self.stop(cursor.head(), counters);
            }
        }
        result
    }
}

/// The transmit ring, lent for any number of frames. They stay out of BQL.
pub(crate) struct XdpQueue<'a, D: Descriptor>(TxQueue<'a, D>);

impl<D: Descriptor> XdpQueue<'_, D> {
    /// Returns how many more descriptors the frames may take.
    #[inline]
    pub(crate) fn room(&self) -> u32 {
        self.0.room()
    }

    /// Has `describe` write the descriptors of an XDP frame. One that is not sent is counted and
    /// returned.
    ///
    /// # Safety
    ///
    /// If the frame `is_mapped`, all of its pages must be of a pool for XDP that keeps them mapped
    /// for this device, and outlives the frame's stay in the ring.
    #[inline(always)]
    pub(crate) unsafe fn send_frame(
        &mut self,
        counters: &Counters,
        mut frame: XdpFrame,
        is_mapped: bool,
        describe: impl FnOnce(&mut TxDescWriter<'_, D>) -> Result<(), DropReason>,
    ) -> Option<XdpFrame> {
        let (queue, len) = (&mut self.0, frame.len());
        if len >= bindings::ETH_ZLEN || frame.pad_to(bindings::ETH_ZLEN) {
            // SAFETY: A frame's buffers are ordinary memory in the linear mapping, and the ring
            // keeps it until its mappings are gone. The caller vouches for `is_mapped`.
            unsafe {
                let len = len.max(bindings::ETH_ZLEN);
                let described = (queue.map(frame.linear(), frame.fragments(), is_mapped))
                    .and_then(|buffers| queue.describe(len, buffers, describe));
                if let Ok(packet) = described {
                    queue.commit(Payload::Frame(frame), packet);
                    return None;
                }
            }
        }
        queue.cursor.count_loss(counters);
        Some(frame)
    }

    /// Has `describe` write the descriptors for a copy of the `len` bytes at `data`. Returns
    /// whether that is in the ring, and counts nothing if not.
    ///
    /// # Safety
    ///
    /// The bytes must be readable, and [worth copying](is_worth_copying).
    #[inline(always)]
    pub(crate) unsafe fn send_copy(
        &mut self,
        data: *const u8,
        len: u32,
        describe: impl FnOnce(&mut TxDescWriter<'_, D>) -> Result<(), DropReason>,
    ) -> bool {
        let queue = &mut self.0;
        if !queue.may_copy() {
            return false;
        }
        // SAFETY: The frame is short enough for a copy, and there is room for that.
        unsafe {
            let buffers = queue.copy(data, len);
            let described = queue.describe(len, buffers, describe);
            (described.map(|packet| queue.commit(Payload::Copy, packet))).is_ok()
        }
    }

    /// Has `describe` write the descriptors of a socket's frame.
    ///
    /// # Safety
    ///
    /// `index` must be below what [`xsk::Pool::take_frames`] has last returned. The pool must be
    /// mapped for this device until the frame has left the ring. `needs_sync` must be true unless
    /// the device sees the CPU's writes by itself.
    #[inline(always)]
    pub(crate) unsafe fn send_chunk(
        &mut self,
        (pool, index): (xsk::Pool, u32),
        needs_sync: bool,
        describe: impl FnOnce(&mut TxDescWriter<'_, D>) -> Result<(), DropReason>,
    ) -> Result<(), DropReason> {
        let queue = &mut self.0;
        // SAFETY: By the safety requirements. A pool is mapped in both directions, and its padding
        // for as long as it is.
        unsafe {
            let frame = pool.frame(index);
            if needs_sync {
                ToDevice::sync(queue.ring.dev, frame);
            }
            let (len, buffers) = match frame.len() {
                len @ bindings::ETH_ZLEN.. => (len, Buffers::unowned(frame)),
                len => (bindings::ETH_ZLEN, queue.pair(frame, pool.padding(len))?),
            };
            let packet = queue.describe(len, buffers, describe)?;
            queue.commit(Payload::Chunk, packet);
        }
        Ok(())
    }
}
