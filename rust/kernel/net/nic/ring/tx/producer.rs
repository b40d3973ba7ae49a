// SPDX-License-Identifier: GPL-2.0

//! The producer's end of the transmit ring: mapping a packet, describing it and queueing it.

use super::{
    copies,
    writer::TxDescWriter,
    InFlight,
    Payload,
    TxRing, //
};
use crate::{
    bindings,
    dma::streaming::{
        Span,
        ToDevice, //
    },
    net::{
        nic::{
            counters::Counters,
            ring::storage::Descriptor, //
        },
        page_pool,
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        }, //
    },
    page::PAGE_SIZE,
    prelude::*,
    sync::atomic::{
        Acquire,
        Release, //
    }, //
};
use core::{
    mem,
    slice, //
};

/// What became of the packet that a [`TxQueue`] was lent for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Dropped,
    /// It is in the ring, and the stack is about to pass another.
    Queued,
    /// It is in the ring, and the device must be told now.
    Flush,
}

/// What the producer knows of a ring. The default is right for one that is empty at index 0.
///
/// # Invariants
///
/// At least `free` entries from `head` on are the producer's. Between packets, `head` is the
/// ring's. `copied` counts, and wraps, the packets with a copy that have been in the ring.
#[derive(Default)]
pub(crate) struct Cursor {
    head: u32,
    /// Looked up afresh only when it runs low, so that most packets leave `tail` alone.
    pub(super) free: u32,
    /// The length of the packet before `head` that the consumer has not been given, or 0.
    unpublished: u32,
    /// How many descriptors XDP frames have taken. It wraps.
    pub(super) xdp_queued: u32,
    copied: u32,
    map_failed: bool,
}

impl Cursor {
    /// Returns the index for the doorbell.
    #[inline]
    pub(crate) fn head(&self) -> u32 {
        self.head
    }

    /// Counts a packet that has not reached the ring.
    #[cold]
    #[inline(never)]
    pub(super) fn count_loss(&mut self, counters: &Counters) {
        counters.tx_dropped.add(1);
        counters
            .tx_map_failures
            .add(mem::take(&mut self.map_failed).into());
    }
}

impl<D: Descriptor> TxRing<'_, D> {
    /// Tells whether any packet of the stack will fit.
    ///
    /// # Safety
    ///
    /// The caller must hold the queue's lock, and `cursor` must be the one cursor of this ring.
    #[inline(always)]
    pub(crate) unsafe fn has_room(&self, cursor: &mut Cursor) -> bool {
        if cursor.free >= self.stop_below {
            return true;
        }
        // SAFETY: By the safety requirements.
        unsafe { self.refresh(cursor) };
        cursor.free >= self.stop_below
    }

    /// Gives the cursor the entries that the consumer has freed.
    ///
    /// # Safety
    ///
    /// The caller must hold the queue's lock, and `cursor` must be the one cursor of this ring.
    #[inline(always)]
    pub(super) unsafe fn refresh(&self, cursor: &mut Cursor) {
        // INVARIANT: The consumer only ever adds to the free entries.
        cursor.free = self.storage.len.free(self.tail.load(Acquire), cursor.head);
    }

    /// Lends the ring to `fill` for one packet, and passes that to the consumer or counts its loss.
    /// `more` says that another is about to follow.
    ///
    /// # Safety
    ///
    /// The caller must hold the queue's lock, and `cursor` must be the one cursor of this ring.
    #[inline(always)]
    pub(crate) unsafe fn produce(
        &self,
        cursor: &mut Cursor,
        counters: &Counters,
        more: impl FnOnce() -> bool,
        fill: impl FnOnce(TxQueue<'_, D>),
    ) -> Outcome {
        // INVARIANT: By the safety requirements.
        fill(TxQueue {
            ring: self,
            cursor,
            floor: 0,
        });
        let len = mem::take(&mut cursor.unpublished);
        if len == 0 {
            cursor.count_loss(counters);
            return Outcome::Dropped;
        }

        // SAFETY: By the safety requirements, and the queue is valid.
        let (room, flush) = unsafe {
            let room = self.has_room(cursor);
            (
                room,
                bindings::__netdev_tx_sent_queue(self.queue, len, room & more()),
            )
        };
        // INVARIANT: The packet is whole, and BQL knows of it, before the consumer can see it.
        self.head.store(cursor.head, Release);
        if !room {
            self.stop(cursor.head, counters);
        }
        match flush {
            true => Outcome::Flush,
            false => Outcome::Queued,
        }
    }

    /// Maps `fragments` into the slots after `first`, and returns how many were not empty. After an
    /// error, they are not mapped.
    ///
    /// # Safety
    ///
    /// Those slots must be the caller's, and the rest must be as [`TxQueue::map`] asks.
    #[inline(never)]
    unsafe fn map_fragments(
        &self,
        first: u32,
        fragments: &[bindings::skb_frag_t],
        is_mapped: bool,
    ) -> Option<u32> {
        let (mut index, mut count) = (first, 0u32);
        for part in fragments.iter().filter(|part| part.len != 0) {
            // SAFETY: By the safety requirements. `count` slots have been given a mapping.
            unsafe {
                let page = bindings::skb_frag_page(part);
                let mapping = match is_mapped {
                    true => Ok(page_pool::lend(self.dev, page, part.offset, part.len)),
                    false => ToDevice::map_page(self.dev, page, part.offset, part.len),
                };
                let Ok(mapping) = mapping else {
                    self.unmap_unsent(self.storage.len.next(first), count);
                    return None;
                };
                index = self.storage.len.next(index);
                (&raw mut (*self.storage.slot(index)).mapping).write(mapping);
            }
            count = count.wrapping_add(1);
        }
        Some(count)
    }
}

/// The buffers of the packet at the cursor, which the device can read.
///
/// # Invariants
///
/// There are `count`, and at least one. All but the first are the mappings of the slots after the
/// cursor's. `mappings` is 0, or else `count` if the cursor's slot has one too, and all must end.
#[derive(Clone, Copy)]
pub(super) struct Buffers {
    first: Span,
    count: u32,
    mappings: u32,
    is_copy: bool,
}

impl Buffers {
    /// Makes a single buffer whose mapping is somebody else's.
    #[inline(always)]
    pub(super) fn unowned(first: Span) -> Self {
        Self {
            first,
            count: 1,
            mappings: 0,
            is_copy: false,
        }
    }
}

/// The packet at the cursor, with its descriptors written: at least one for each buffer.
pub(super) struct Described {
    buffers: Buffers,
    len: u32,
    descriptors: u32,
    next: u32,
}

/// The transmit ring, lent for one packet.
///
/// # Invariants
///
/// The holder is the ring's producer, and `cursor` is the ring's, with nothing unpublished. At
/// least `floor` of its entries stay free.
#[doc(alias = "netdev_queue")]
pub struct TxQueue<'a, D: Descriptor> {
    pub(super) ring: &'a TxRing<'a, D>,
    pub(super) cursor: &'a mut Cursor,
    pub(super) floor: u32,
}

impl<D: Descriptor> TxQueue<'_, D> {
    /// Maps a packet for DMA, has `describe` write its descriptors, and moves it into the ring. The
    /// device may be given a copy of a small one.
    ///
    /// Returns whether it is there. If not, it has been dropped and counted, and the device will
    /// see none of those descriptors. That happens if a mapping fails, if `describe` returns a
    /// reason, or if it writes fewer descriptors than the packet has buffers.
    ///
    /// This also looks after BQL, time stamps, stopping the queue and ringing the doorbell.
    #[doc(alias("dma_map_single", "skb_frag_dma_map", "netdev_tx_sent_queue"))]
    #[inline(always)]
    pub fn send(
        mut self,
        skb: SkBuff<Tx<'_>>,
        describe: impl FnOnce(&mut TxDescWriter<'_, D>) -> Result<(), DropReason>,
    ) -> bool {
        // CAST: The length is an `unsigned int`.
        let len = skb.len() as u32;
        // SAFETY: We are the producer. `nr_frags` fragments are initialised, and do not change
        // while they are shared. They are pages: the core drops unreadable packets for a device
        // without `netmem_tx`. The head is in the linear mapping. The ring keeps the packet until
        // its mappings are gone.
        let described = unsafe {
            if len <= copies::MAX_LEN && !self.may_copy() {
                self.ring.refresh(self.cursor);
            }
            let fragments = (&raw const (*skb.shared_info()).frags).cast();
            let fragments = slice::from_raw_parts(fragments, skb.fragment_count());
            match self.map(skb.linear(), fragments, false) {
                Ok(buffers) => self.describe(len, buffers, describe),
                Err(reason) => Err(reason),
            }
        };
        match described {
            // SAFETY: In the `Tx` state the packet's device is valid. `Detached` asks for nothing
            // more than `Tx` does. The packet has just been described.
            Ok(packet) => unsafe {
                bindings::skb_tx_timestamp(skb.as_raw());
                self.commit(Payload::Skb(SkBuff::from_raw(skb.into_raw())), packet);
                // Its linear part is not empty, so this is not 0.
                self.cursor.unpublished = len;
                true
            },
            Err(reason) => {
                skb.discard(reason);
                false
            }
        }
    }

    /// Returns how many more descriptors may be written.
    #[inline(always)]
    pub(super) fn room(&self) -> u32 {
        self.cursor.free.wrapping_sub(self.floor)
    }

    /// Tells whether the next copy would replace none that is still in the ring.
    #[inline(always)]
    pub(super) fn may_copy(&self) -> bool {
        self.cursor.free > self.ring.copy_above
    }

    /// Gives the device a copy of a frame.
    ///
    /// # Safety
    ///
    /// The `len` bytes at `data` must be readable, and be from 1 to [`copies::MAX_LEN`].
    /// [`TxQueue::may_copy`] must hold.
    #[inline(always)]
    pub(super) unsafe fn copy(&mut self, data: *const u8, len: u32) -> Buffers {
        // SAFETY: We are the producer. The ring has fewer packets than there are copies, so the
        // oldest of those has left it.
        let span = unsafe { self.ring.copies.write(self.cursor.copied, data, len) };
        Buffers {
            is_copy: true,
            ..Buffers::unowned(span)
        }
    }

    /// Makes a packet of two buffers whose mappings are somebody else's.
    ///
    /// # Safety
    ///
    /// The device must be able to read `second` until the packet has left the ring.
    #[inline(always)]
    pub(super) unsafe fn pair(&mut self, first: Span, second: Span) -> Result<Buffers, DropReason> {
        if self.room() < 2 {
            return Err(DropReason::FULL_RING);
        }
        let storage = &self.ring.storage;
        // SAFETY: There is room, so the slot is ours. The caller vouches for the mapping.
        unsafe {
            let slot = storage.slot(storage.len.next(self.cursor.head));
            (&raw mut (*slot).mapping).write(ToDevice::borrow(second));
        }
        // INVARIANT: The second slot has been given a mapping.
        Ok(Buffers {
            count: 2,
            ..Buffers::unowned(first)
        })
    }

    /// Lets the device read a packet's buffers. After an error, nothing stays mapped.
    ///
    /// # Safety
    ///
    /// The linear part must be in the kernel's linear mapping, the fragments must be at most
    /// `MAX_SKB_FRAGS` pages, and all must stay allocated until they are unmapped. If the packet
    /// `is_mapped`, all must be of a pool for XDP that keeps them mapped for this device.
    #[inline(always)]
    pub(super) unsafe fn map(
        &mut self,
        linear: &[u8],
        fragments: &[bindings::skb_frag_t],
        is_mapped: bool,
    ) -> Result<Buffers, DropReason> {
        // CAST: The length is at most that of the packet, an `unsigned int`.
        let (ring, head, len) = (self.ring, self.cursor.head, linear.len() as u32);
        let is_small = (1..=copies::MAX_LEN).contains(&len) && fragments.is_empty();
        if is_small && !is_mapped && self.may_copy() {
            // SAFETY: Just checked.
            return Ok(unsafe { self.copy(linear.as_ptr(), len) });
        }
        if len == 0 {
            return Err(DropReason::PKT_TOO_SMALL);
        }
        if fragments.len() >= self.room() as usize {
            return Err(DropReason::FULL_RING);
        }

        // CAST: The offset is less than a page.
        // SAFETY: By the safety requirements. There are more free slots than fragments, so those
        // that are written here are ours.
        unsafe {
            let data = linear.as_ptr();
            let mapping = match is_mapped {
                true => {
                    let page = bindings::virt_to_head_page(data.cast());
                    let offset = (data.addr() % PAGE_SIZE) as u32;
                    Ok(page_pool::lend(ring.dev, page, offset, len))
                }
                false => ToDevice::map(ring.dev, data, len),
            };
            if let Ok(mapping) = mapping {
                let first = mapping.span();
                (&raw mut (*ring.storage.slot(head)).mapping).write(mapping);
                let others = match fragments {
                    [] => Some(0),
                    _ => ring.map_fragments(head, fragments, is_mapped),
                };
                if let Some(count) = others.map(|others| others.wrapping_add(1)) {
                    // INVARIANT: That many slots have been given a mapping.
                    return Ok(Buffers {
                        count,
                        mappings: if is_mapped { 0 } else { count },
                        ..Buffers::unowned(first)
                    });
                }
                ring.unmap_unsent(head, 1);
            }
        }
        self.cursor.map_failed = true;
        Err(DropReason::NOMEM)
    }

    /// Has the driver write the descriptors of a packet of `len` bytes. After an error, nothing
    /// stays mapped.
    ///
    /// # Safety
    ///
    /// `buffers` must have been made since the last packet, by this queue or for its device.
    #[inline(always)]
    pub(super) unsafe fn describe(
        &mut self,
        len: u32,
        buffers: Buffers,
        describe: impl FnOnce(&mut TxDescWriter<'_, D>) -> Result<(), DropReason>,
    ) -> Result<Described, DropReason> {
        let (head, room) = (self.cursor.head, self.room());
        // INVARIANT: By those of the cursor and of the buffers.
        let mut packet = TxDescWriter {
            storage: &self.ring.storage,
            len,
            buffers: buffers.count,
            buffers_left: buffers.count,
            buffer: buffers.first,
            slot: head,
            room,
            next_descriptor: head,
        };
        let result = describe(&mut packet);
        let descriptors = room.wrapping_sub(packet.room);
        let reason = match result {
            Ok(()) if descriptors >= buffers.count => {
                return Ok(Described {
                    buffers,
                    len,
                    descriptors,
                    next: packet.next_descriptor,
                });
            }
            Ok(()) => DropReason::DEV_HDR,
            Err(reason) => reason,
        };
        // SAFETY: That many slots hold a mapping, by the invariant of the buffers.
        unsafe { self.ring.unmap_unsent(head, buffers.mappings) };
        Err(reason)
    }

    /// Records a packet, and moves the cursor past it.
    ///
    /// # Safety
    ///
    /// `packet` must be what [`TxQueue::describe`] has just returned for `payload`.
    #[inline(always)]
    pub(super) unsafe fn commit(&mut self, payload: Payload, packet: Described) {
        static_assert!(bindings::MAX_SKB_FRAGS < u8::MAX as u32);
        let last = self.ring.storage.len.previous(packet.next);
        // CAST: A ring has at most 32768 entries, and a packet one more mapping than fragments.
        let (last, mappings) = (last as u16, packet.buffers.mappings as u8);
        let (record, cursor) = (
            InFlight::new(payload, packet.len, last, mappings),
            &mut *self.cursor,
        );
        // SAFETY: The slot is ours, as the packet's first descriptor is beside it.
        unsafe { (&raw mut (*self.ring.storage.slot(cursor.head)).packet).write(record) };
        // INVARIANT: The descriptors were within the room. A copy counts only now, so that dropped
        // packets bring the next no nearer to one that is in the ring.
        cursor.head = packet.next;
        cursor.free = cursor.free.wrapping_sub(packet.descriptors);
        cursor.copied = cursor.copied.wrapping_add(packet.buffers.is_copy.into());
    }
}
