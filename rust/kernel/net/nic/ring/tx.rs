// SPDX-License-Identifier: GPL-2.0

//! The transmit ring.
//!
//! It has one producer, which holds the transmit queue's lock, and one consumer, the poll. They run
//! side by side and share only two indices and a count.
//!
//! XDP frames bypass the qdisc, so nothing slows a flood of them. They are kept out of BQL, and may
//! hold only so much of the ring that the queue wakes once the stack's own packets have gone.

use self::copies::Copies;
use super::storage::{
    Descriptor,
    Layout,
    Storage, //
};
use crate::{
    bindings,
    device::{
        Bound,
        Device, //
    },
    dma::streaming::{
        Span,
        ToDevice, //
    },
    net::{
        nic::counters::{
            Counters,
            Traffic, //
        },
        skb::{
            DropReason,
            SkBuff, //
        },
        xdp::XdpFrame, //
    },
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        barrier::{
            dma_mb,
            smp_mb,
            Full,
            Read, //
        }, //
    }, //
};
use core::ptr::NonNull;

mod copies;
mod producer;
mod writer;
mod xdp;

pub use self::{
    producer::TxQueue,
    writer::TxDescWriter, //
};
pub(crate) use self::{
    producer::{
        Cursor,
        Outcome, //
    },
    xdp::{
        is_worth_copying,
        XdpQueue, //
    }, //
};

/// Returns the stack's transmit queue numbered `index`, which lives as long as its device.
#[doc(alias = "netdev_get_tx_queue")]
pub(crate) fn netdev_queue(
    netdev: &crate::net::dev::Device,
    index: u16,
) -> Result<*mut bindings::netdev_queue> {
    let raw = netdev.as_raw();
    // SAFETY: The device is allocated, and these fields are set once, at allocation.
    let (first, count) = unsafe { ((*raw)._tx, (*raw).num_tx_queues) };
    match u32::from(index) < count {
        true => Ok(first.wrapping_add(index.into())),
        false => Err(EINVAL),
    }
}

enum Payload {
    Skb(SkBuff),
    Frame(XdpFrame),
    /// A frame in the memory of an AF_XDP socket.
    Chunk,
    /// A frame of which there is only the ring's copy.
    Copy,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Skb,
    Frame,
    Chunk,
    Copy,
}

/// What the ring remembers of a packet.
///
/// # Invariants
///
/// `kind` and `owner` are a [`Payload`] that this owns. Apart, they leave a slot at 32 bytes.
struct InFlight {
    owner: *mut c_void,
    /// The length. For an skb, BQL was told this number and must get it back.
    len: u32,
    /// The index of the last descriptor.
    last: u16,
    /// How many mappings must be ended. Those of a copy or a pool need not be.
    mappings: u8,
    kind: Kind,
}

impl InFlight {
    #[inline(always)]
    fn new(payload: Payload, len: u32, last: u16, mappings: u8) -> Self {
        let (kind, owner) = match payload {
            Payload::Skb(skb) => (Kind::Skb, skb.into_raw().cast()),
            Payload::Frame(frame) => (Kind::Frame, frame.into_raw().as_ptr().cast()),
            Payload::Chunk => (Kind::Chunk, core::ptr::null_mut()),
            Payload::Copy => (Kind::Copy, core::ptr::null_mut()),
        };
        // INVARIANT: They have just been taken from a payload.
        Self {
            owner,
            len,
            last,
            mappings,
            kind,
        }
    }

    #[inline(always)]
    fn into_payload(self) -> Payload {
        // SAFETY: By the invariant.
        unsafe {
            match self.kind {
                Kind::Skb => Payload::Skb(SkBuff::from_raw(self.owner.cast())),
                Kind::Frame => {
                    let frame = NonNull::new_unchecked(self.owner.cast());
                    Payload::Frame(XdpFrame::from_raw(frame))
                }
                Kind::Chunk => Payload::Chunk,
                Kind::Copy => Payload::Copy,
            }
        }
    }
}

/// What the device has been found to have sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sent {
    pub(crate) all: Traffic,
    /// How many of the packets were frames of AF_XDP sockets.
    pub(crate) chunks: u32,
}

/// A packet has at least as many descriptors as buffers. So its record fits in the slot of its
/// first descriptor, and its mappings in that slot and the next ones.
struct Slot {
    packet: InFlight,
    mapping: ToDevice,
}

/// A transmit ring. It owns each packet, and its mappings, until the device has sent it.
///
/// # Invariants
///
/// - `tail` and `head` are below the length. Only the consumer writes `tail`, and only the producer
///   `head`, each with release ordering.
/// - The entries from `tail` up to `head` are whole packets, laid out as [`Slot`] says, and belong
///   to the consumer. Their mappings are for `dev`, and BQL has been told of the skbs.
/// - The other entries belong to the producer.
/// - With more than `copy_above` entries free, fewer than [`copies::COUNT`] are in use.
/// - `queue` is valid during `'a`.
pub(crate) struct TxRing<'a, D: Descriptor> {
    storage: Storage<D, Slot>,
    copies: Copies,
    dev: &'a Device<Bound>,
    queue: *mut bindings::netdev_queue,
    stop_below: u32,
    wake_at: u32,
    copy_above: u32,
    /// How many descriptors the frames of XDP and AF_XDP may hold.
    xdp_share: u32,
    head: Atomic<u32>,
    tail: Atomic<u32>,
    /// How many descriptors of XDP frames the consumer has freed. It wraps.
    xdp_freed: Atomic<u32>,
}

impl<'a, D: Descriptor> TxRing<'a, D> {
    /// Makes an empty ring for the transmit queue numbered `index`.
    pub(crate) fn new(
        dev: &'a Device<Bound>,
        netdev: &'a crate::net::dev::Device,
        index: u16,
        layout: &Layout,
    ) -> Result<Self> {
        let stop_below = layout.tx_per_packet;
        if stop_below == 0 || stop_below >= layout.tx_len {
            return Err(EINVAL);
        }
        let wake_at = stop_below + (layout.tx_len - stop_below) / 4;
        // INVARIANT: The ring is empty, and the queue lives as long as its device.
        Ok(Self {
            storage: Storage::new(dev, layout.tx_len)?,
            copies: Copies::new(dev)?,
            dev,
            queue: netdev_queue(netdev, index)?,
            stop_below,
            wake_at,
            copy_above: (layout.tx_len - 1).saturating_sub(copies::COUNT),
            xdp_share: layout.tx_len - 1 - wake_at,
            head: Atomic::new(0),
            tail: Atomic::new(0),
            xdp_freed: Atomic::new(0),
        })
    }

    /// Returns the stack's queue that feeds the ring.
    #[inline]
    pub(crate) fn netdev_queue(&self) -> *mut bindings::netdev_queue {
        self.queue
    }

    pub(crate) fn span(&self) -> Span {
        self.storage.span()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.tail.load(Relaxed) == self.head.load(Relaxed)
    }

    /// Stops the queue, as `netif_txq_try_stop()` does; that macro cannot be called from Rust.
    #[cold]
    #[inline(never)]
    pub(crate) fn stop(&self, head: u32, counters: &Counters) {
        counters.tx_stops.add(1);
        // SAFETY: The queue is valid, by the invariant.
        unsafe { bindings::netif_tx_stop_queue(self.queue) };
        // Pairs with the barrier in `complete()`: either that sees the stop, or we see its `tail`.
        smp_mb(Full);
        if self.storage.len.free(self.tail.load(Relaxed), head) >= self.wake_at {
            // A wake and not just a start: XDP gets here from outside the qdisc, which may be idle.
            // SAFETY: As above.
            unsafe { bindings::netif_tx_wake_queue(self.queue) };
        }
    }

    /// Unmaps the `count` mappings from slot `first` on.
    ///
    /// # Safety
    ///
    /// Those slots must be the caller's and hold mappings. They hold none afterwards.
    #[inline]
    unsafe fn unmap(&self, first: u32, count: u32) {
        let mut index = first;
        for _ in 0..count {
            // SAFETY: By the safety requirement. Mappings in this ring are for `dev`.
            unsafe {
                let slot = self.storage.slot(index);
                (&raw const (*slot).mapping).read().unmap(self.dev);
            }
            index = self.storage.len.next(index);
        }
    }

    /// Is [`TxRing::unmap`], kept out of the data path.
    ///
    /// # Safety
    ///
    /// Those slots must be the caller's and hold mappings. They hold none afterwards.
    #[cold]
    #[inline(never)]
    unsafe fn unmap_unsent(&self, first: u32, count: u32) {
        // SAFETY: By the safety requirement.
        unsafe { self.unmap(first, count) };
    }

    /// Unmaps and returns the packet that starts at `first`.
    ///
    /// # Safety
    ///
    /// A packet must start there and be the caller's, who must then move `tail` past it.
    #[inline(always)]
    unsafe fn take(&self, first: u32) -> InFlight {
        // SAFETY: By the safety requirement and the invariant, the record and its mappings are
        // initialised, and will not be read again.
        unsafe {
            let packet = (&raw const (*self.storage.slot(first)).packet).read();
            self.unmap(first, packet.mappings.into());
            packet
        }
    }

    /// Frees the packets that the device has sent, and wakes the queue if that makes enough room.
    /// Unless `irqs_on`, it stops at the first that is no skb.
    ///
    /// # Safety
    ///
    /// The caller must be the only consumer. If `budget` is not 0, it must be a NAPI poll. If
    /// `irqs_on`, interrupts must be on.
    #[inline(always)]
    pub(crate) unsafe fn complete(
        &self,
        is_done: impl Fn(D) -> bool,
        budget: c_int,
        irqs_on: bool,
        counters: &Counters,
    ) -> Sent {
        let len = self.storage.len;
        let head = self.head.load(Acquire);
        let mut tail = self.tail.load(Relaxed);
        let (mut stack, mut others) = (Traffic::default(), Traffic::default());
        let (mut chunks, mut xdp_freed) = (0u32, 0u32);
        // Returns the kind of the packet at `tail`, if there is one and it has been sent.
        let sent_at = |tail: u32| {
            // SAFETY: Before `head`, a packet of ours starts there. Its last index is in the ring.
            let next = (tail != head).then(|| unsafe { &(*self.storage.slot(tail)).packet })?;
            // SAFETY: As above.
            is_done(unsafe { self.storage.read(next.last.into()) }).then_some(next.kind)
        };

        // A loop for each sort of packet has fewer sums to carry.
        loop {
            while sent_at(tail) == Some(Kind::Skb) {
                dma_mb(Read);
                // SAFETY: The packet is ours, and `tail` moves past it in the next line.
                let packet = unsafe { self.take(tail) };
                tail = len.next(packet.last.into());
                stack.count(packet.len);
                // SAFETY: We own the packet, which is an skb. The caller vouches for the budget.
                unsafe {
                    let skb = SkBuff::from_raw(packet.owner.cast());
                    count_segments(&skb, counters);
                    bindings::napi_consume_skb(skb.into_raw(), budget);
                }
            }
            let first = tail;
            // netpoll has interrupts off, and must leave the pools alone.
            while irqs_on && sent_at(tail).is_some_and(|kind| kind != Kind::Skb) {
                dma_mb(Read);
                // SAFETY: The packet is ours, and `tail` moves past it in the next line.
                let packet = unsafe { self.take(tail) };
                tail = len.next(packet.last.into());
                others.count(packet.len);
                match packet.into_payload() {
                    // SAFETY: The caller has interrupts on. The device has finished.
                    Payload::Frame(frame) => unsafe { frame.free() },
                    Payload::Chunk => chunks = chunks.wrapping_add(1),
                    Payload::Skb(skb) => skb.consume(),
                    Payload::Copy => {}
                }
            }
            if tail == first {
                break;
            }
            xdp_freed = xdp_freed.wrapping_add(len.used(first, tail));
        }
        let Traffic { packets, bytes } = stack;
        let all = Traffic::new(
            packets.wrapping_add(others.packets),
            bytes.wrapping_add(others.bytes),
        );
        if all.packets == 0 {
            return Sent::default();
        }

        if xdp_freed != 0 {
            let before = self.xdp_freed.load(Relaxed);
            self.xdp_freed
                .store(before.wrapping_add(xdp_freed), Relaxed);
        }
        // INVARIANT: The entries before `tail` are empty, and pass to the producer.
        self.tail.store(tail, Release);
        counters.tx_packets.add(all.packets);
        counters.tx_bytes.add(all.bytes);
        // SAFETY: The queue is valid, and BQL was told of these very bytes.
        unsafe {
            // Either is the full barrier that `stop()` pairs with.
            match bytes {
                0 => smp_mb(Full),
                _ => bindings::netdev_txq_completed_mb(self.queue, packets, bytes),
            }
            if bindings::netif_tx_queue_stopped(self.queue)
                && len.free(tail, self.head.load(Relaxed)) >= self.wake_at
            {
                counters.tx_wakes.add(1);
                bindings::netif_tx_wake_queue(self.queue);
            }
        }
        Sent { all, chunks }
    }

    /// Drops every packet, and starts again at index 0.
    ///
    /// # Safety
    ///
    /// The device must no longer read the ring or its packets, and interrupts must be on.
    pub(crate) unsafe fn purge(&mut self, counters: &Counters) {
        let head = self.head.load(Relaxed);
        let mut tail = self.tail.load(Relaxed);
        while tail != head {
            // SAFETY: `&mut self` makes us the consumer, and the indices are reset below.
            let packet = unsafe { self.take(tail) };
            tail = self.storage.len.next(packet.last.into());
            match packet.into_payload() {
                Payload::Skb(skb) => skb.discard(DropReason::QUEUE_PURGE),
                // SAFETY: By the safety requirements.
                Payload::Frame(frame) => unsafe { frame.free() },
                Payload::Chunk | Payload::Copy => {}
            }
            counters.tx_purged.add(1);
        }
        // INVARIANT: The ring is empty.
        self.head.store(0, Relaxed);
        self.tail.store(0, Relaxed);
        self.xdp_freed.store(0, Relaxed);
        // SAFETY: The queue is valid, and `&mut self` shows that nobody else reports to its BQL.
        unsafe { bindings::netdev_tx_reset_queue(self.queue) };
    }
}

/// Counts the frames and the headers that segmenting a packet has added, if it was segmented.
#[inline(always)]
fn count_segments(skb: &SkBuff, counters: &Counters) {
    #[inline(never)]
    fn count(segments: u32, headers_len: u32, counters: &Counters) {
        let added = segments.saturating_sub(1);
        counters.tx_segmented.add(1);
        counters.tx_segments.add(segments.max(1));
        counters.tx_packets.add(added);
        counters.tx_bytes.add(added.saturating_mul(headers_len));
    }

    let info = skb.shared_info();
    // SAFETY: The shared information is valid, and is not changed while it is shared.
    unsafe {
        if (*info).gso_size != 0 {
            count((*info).gso_segs.into(), skb.tcp_headers_len(), counters);
        }
    }
}
