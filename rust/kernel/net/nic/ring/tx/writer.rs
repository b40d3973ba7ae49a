// SPDX-License-Identifier: GPL-2.0

//! A driver's view of the transmit ring while it describes one packet.

use super::Slot;
use crate::{
    dma::streaming::Span,
    net::{
        nic::ring::storage::{
            Descriptor,
            Storage, //
        },
        skb::DropReason, //
    }, //
};

/// A mapped packet whose descriptors are being written.
///
/// # Invariants
///
/// - The `room` entries from `next_descriptor` on are the producer's.
/// - If `buffers_left` is not 0, `buffer` is the next. The others are the mappings of the slots
///   after `slot`, which are the producer's.
pub struct TxDescWriter<'a, D: Descriptor> {
    pub(super) storage: &'a Storage<D, Slot>,
    pub(super) len: u32,
    pub(super) buffers: u32,
    pub(super) buffers_left: u32,
    pub(super) buffer: Span,
    pub(super) slot: u32,
    pub(super) room: u32,
    pub(super) next_descriptor: u32,
}

impl<D: Descriptor> TxDescWriter<'_, D> {
    /// Returns the packet's next buffer: the linear part, then each fragment. None is empty.
    #[inline(always)]
    pub fn next_buffer(&mut self) -> Option<Span> {
        self.buffers_left = self.buffers_left.checked_sub(1)?;
        let buffer = self.buffer;
        if self.has_more_buffers() {
            // INVARIANT: Both move on by one.
            self.slot = self.storage.len.next(self.slot);
            // SAFETY: That slot holds a mapping, by the invariant.
            self.buffer = unsafe { (*self.storage.slot(self.slot)).mapping.span() };
        }
        Some(buffer)
    }

    /// Tells whether [`TxDescWriter::next_buffer`] has another.
    #[inline(always)]
    pub fn has_more_buffers(&self) -> bool {
        self.buffers_left != 0
    }

    /// Returns the length of the whole packet in bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Returns the number of buffers in all, which is at least 1.
    #[inline]
    pub fn buffer_count(&self) -> u32 {
        self.buffers
    }

    /// Appends a descriptor.
    #[inline(always)]
    pub fn push(&mut self, descriptor: D) -> Result<(), DropReason> {
        self.room = self.room.checked_sub(1).ok_or(DropReason::FULL_RING)?;
        // SAFETY: There was room, so this entry is ours.
        unsafe { self.storage.write(self.next_descriptor, descriptor) };
        // INVARIANT: Both have moved on by one.
        self.next_descriptor = self.storage.len.next(self.next_descriptor);
        Ok(())
    }
}
