// SPDX-License-Identifier: GPL-2.0

//! The receive ring.
//!
//! The ring owns its descriptors, its page pool and the buffers in its slots, and lends those to
//! the device. A finished frame's slots pass to a [`Chain`], from which each buffer either leaves
//! or goes back to the head. There is no lock: the ring belongs to the queue's poll or, while that
//! is disabled, to the holder of the control mutex.

use super::{
    ops::{
        RingOps,
        RxStatus, //
    },
    storage::{
        Layout,
        Storage, //
    }, //
};
use crate::{
    bindings,
    device::{
        self,
        Bound, //
    },
    dma::{
        streaming::Span,
        DmaAddress, //
    },
    net::{
        dev::Device,
        nic::counters::Counters,
        page_pool::{
            Buffer,
            MappedBuffer,
            PagePool, //
        },
        xdp,
        xsk, //
    },
    prelude::*,
    sync::barrier::{
        dma_mb,
        Read, //
    }, //
};
use core::mem::{
    ManuallyDrop,
    MaybeUninit, //
};

/// The most buffers in a frame. A packet's fragments can hold them all, as can the smallest ring.
const MAX_BUFFERS: u32 = 16;
static_assert!(MAX_BUFFERS <= bindings::MAX_SKB_FRAGS);

/// How many entries of a large ring are left empty before they are worth a doorbell.
const REFILL_BATCH: u32 = 16;

/// The ring knows which of the two its slots have.
union Memory {
    buffer: ManuallyDrop<Buffer>,
    chunk: xsk::Chunk,
}

struct Slot {
    memory: Memory,
    /// Where the device writes.
    address: DmaAddress,
    /// The bytes received, checked against the buffer. The descriptor could change under us.
    len: u32,
}

impl Slot {
    #[inline(always)]
    fn new(MappedBuffer { buffer, address }: MappedBuffer) -> Self {
        let buffer = ManuallyDrop::new(buffer);
        Self {
            memory: Memory { buffer },
            address,
            len: 0,
        }
    }

    /// # Safety
    ///
    /// The slot must not have a chunk.
    #[inline(always)]
    unsafe fn into_buffer(self) -> MappedBuffer {
        // INVARIANT: Both are from the `MappedBuffer` that the slot was made of.
        MappedBuffer {
            // SAFETY: By the safety requirement.
            buffer: ManuallyDrop::into_inner(unsafe { self.memory.buffer }),
            address: self.address,
        }
    }
}

/// The buffers of one frame, which the device has finished with.
///
/// # Invariants
///
/// The `count` slots from `first` on hold buffers that are this value's, until the ring is next
/// filled. Their lengths are at most the pool's capacity.
#[derive(Default)]
pub(crate) struct Chain {
    first: u32,
    count: u32,
}

impl Chain {
    /// Returns the number of buffers that are left.
    #[inline]
    pub(crate) fn count(&self) -> u32 {
        self.count
    }
}

/// What [`RxRing::take_single`] has found.
pub(crate) enum Next<D> {
    Nothing,
    /// A good frame of one buffer, with its descriptor and its length.
    Single(Chain, D, u32),
    /// Anything else, which is still in the ring.
    Other,
}

/// A receive ring. The device has been told of the buffers up to `announced`.
///
/// # Invariants
///
/// `tail`, `announced` and `head` are below the length, and follow each other in that order. The
/// slots from `tail` up to `head` hold buffers, and those before `announced` are the device's. If
/// there is an `xdp`, it describes `pool`.
///
/// The buffers are of `pool`, or else chunks of `socket` if there is that. Then `pool` is for XDP
/// and keeps its mappings, so the chunks are mapped as its buffers are. They have no less room.
pub(crate) struct RxRing<'a, T: RingOps> {
    storage: Storage<T::RxDescriptor, Slot>,
    pub(crate) pool: PagePool<'a>,
    pub(crate) xdp: Option<xdp::QueueInfo>,
    socket: Option<xsk::Pool>,
    /// The number of the ring's queue.
    pub(crate) index: u16,
    refill_batch: u32,
    tail: u32,
    announced: u32,
    head: u32,
    /// The start of a bad frame was thrown away, and its end has not come yet.
    skipping: bool,
}

impl<'a, T: RingOps> RxRing<'a, T> {
    /// Makes a ring that is full of empty buffers, for the receive queue numbered `index`.
    ///
    /// # Safety
    ///
    /// `netdev` must have that queue. The ring must be dropped only when it could be
    /// [purged](RxRing::purge).
    pub(crate) unsafe fn new(
        dev: &'a device::Device<Bound>,
        netdev: &'a Device,
        index: u16,
        nic: &T,
        layout: &Layout,
        for_xdp: bool,
    ) -> Result<Self> {
        let storage = Storage::new(dev, layout.rx_len)?;
        let pool = PagePool::new(dev, netdev, layout.rx_len, layout.rx_buffer_len, for_xdp)?;
        // SAFETY: The pool was made for XDP, and the device has the queue and outlives the ring.
        let xdp = for_xdp.then(|| unsafe { xdp::QueueInfo::new(netdev, index, &pool) });
        // INVARIANT: The ring holds no buffer.
        let mut ring = Self {
            storage,
            xdp: xdp.transpose()?,
            pool,
            socket: None,
            index,
            refill_batch: REFILL_BATCH.min(layout.rx_len / 16),
            tail: 0,
            announced: 0,
            head: 0,
            skipping: false,
        };
        ring.fill(nic).then_some(ring).ok_or(ENOMEM)
    }

    pub(crate) fn span(&self) -> Span {
        self.storage.span()
    }

    /// Returns the pool whose chunks the ring has, if it has chunks.
    #[inline]
    pub(crate) fn socket(&self) -> Option<xsk::Pool> {
        self.socket
    }

    /// Tells whether a program can see a buffer that stays in the ring, as each stays mapped.
    #[inline]
    pub(crate) fn suits_programs(&self) -> bool {
        self.xdp.is_some() && self.pool.keeps_mappings()
    }

    /// Has the ring receive into the chunks of `socket` until it is purged, if it suits programs.
    ///
    /// # Safety
    ///
    /// The device must not have been told of any buffer. The socket's pool must be mapped for it,
    /// and have room for the ring's buffers. Interrupts must be on.
    pub(crate) unsafe fn use_chunks(&mut self, nic: &T, socket: xsk::Pool) {
        if self.suits_programs() {
            // SAFETY: The device has no buffer and interrupts are on, by the safety requirements.
            unsafe { self.purge() };
            // INVARIANT: The ring is empty, and the rest has been checked or promised.
            self.socket = Some(socket);
            self.fill(nic);
        }
    }

    /// Makes the ring one that runs no XDP program, with smaller buffers from now on, unless it has
    /// chunks. The device may go on using it. May sleep.
    pub(crate) fn leave_xdp(&mut self) {
        if self.socket.is_some() || self.xdp.take().is_none() {
            return;
        }
        // SAFETY: With no `xdp`, no program sees the pool's buffers. A chain would borrow the ring,
        // so all that are mapped are in the slots from `tail` up to `head`, which have no chunks.
        unsafe {
            let (len, mut index) = (self.pool.leave_xdp(), self.tail);
            while index != self.head {
                (*(*self.storage.slot(index)).memory.buffer).shed(len);
                index = self.storage.len.next(index);
            }
        }
    }

    /// Tells the device of every buffer in the ring.
    #[inline]
    pub(crate) fn announce(&mut self, nic: &T) {
        if self.announced != self.head {
            self.announced = self.head;
            nic.rx_doorbell(self.index.into(), self.head);
        }
    }

    /// Tells whether the device has too few buffers for a frame, so that no interrupt may come.
    #[inline]
    pub(crate) fn is_starved(&self) -> bool {
        self.storage.len.used(self.tail, self.announced) < MAX_BUFFERS
    }

    /// Tells whether the device has fewer than half of the buffers that it could have.
    #[inline]
    pub(crate) fn is_low(&self) -> bool {
        let len = self.storage.len;
        len.used(self.tail, self.announced) < len.free(self.tail, self.announced)
    }

    /// Puts a buffer in each free entry. Returns whether there were enough.
    #[inline(never)]
    pub(crate) fn fill(&mut self, nic: &T) -> bool {
        let mut free = self.storage.len.free(self.tail, self.head);
        if let Some(socket) = self.socket {
            let mut room = [MaybeUninit::uninit(); 64];
            while free != 0 {
                let wanted = room.len().min(free as usize);
                let chunks = socket.alloc(&mut room[..wanted]);
                for &chunk in chunks {
                    let (memory, address, len) = (Memory { chunk }, chunk.address(), 0);
                    let slot = Slot {
                        memory,
                        address,
                        len,
                    };
                    // SAFETY: The chunk is of `socket`, and we have counted the free entries.
                    unsafe { self.push(nic, slot) };
                }
                // CAST: There are at most `free`.
                free -= chunks.len() as u32;
                if chunks.len() < wanted {
                    break;
                }
            }
        } else {
            while free != 0 {
                let Some(buffer) = self.pool.alloc() else {
                    break;
                };
                // SAFETY: The buffer is of `pool`, and we have counted the free entries.
                unsafe { self.push(nic, Slot::new(buffer)) };
                free -= 1;
            }
        }
        self.pool.note_mappings();
        free == 0
    }

    /// Puts a buffer at the head of the ring.
    ///
    /// # Safety
    ///
    /// The buffer must be of the kind and the pool that the ring has. The ring must have a free
    /// entry, and no chain may have the slot at `head`.
    #[inline(always)]
    unsafe fn push(&mut self, nic: &T, slot: Slot) {
        let head = self.head;
        let descriptor = nic.rx_descriptor(Span::new(slot.address, self.pool.capacity()));
        // INVARIANT: The slot is given a buffer below.
        self.head = self.storage.len.next(head);
        // SAFETY: `head` is in bounds, and that entry is free.
        unsafe {
            self.storage.slot(head).write(slot);
            self.storage.write(head, descriptor);
        }
    }

    /// Moves the buffer of a chain that has just one to the head of the ring.
    ///
    /// # Safety
    ///
    /// `chain` must be the only one of this ring, which must not have been filled since.
    #[inline(always)]
    unsafe fn requeue(&mut self, nic: &T, chain: Chain) {
        let head = self.head;
        // INVARIANT: The slot is given a buffer below.
        self.head = self.storage.len.next(head);
        // SAFETY: The entry at `head` was free before the chain's was, so they are two.
        unsafe {
            let (from, to) = (self.storage.slot(chain.first), self.storage.slot(head));
            let buffer = Span::new((*from).address, self.pool.capacity());
            to.copy_from_nonoverlapping(from, 1);
            self.storage.write(head, nic.rx_descriptor(buffer));
        }
    }

    /// Fills the ring of a running device and tells it, unless only a few entries are empty.
    /// Returns whether there were enough buffers.
    #[inline]
    pub(crate) fn replenish(&mut self, nic: &T, counters: &Counters) -> bool {
        if self.storage.len.free(self.tail, self.announced) < self.refill_batch {
            return true;
        }
        let is_full = self.fill(nic);
        // A socket counts for itself.
        if !is_full && self.socket.is_none() {
            counters.rx_alloc_failures.add(1);
        }
        self.announce(nic);
        is_full
    }

    /// Frees every buffer, and starts again at index 0 with those of the ring's own pool.
    ///
    /// # Safety
    ///
    /// The device must no longer use the ring or its buffers, and interrupts must be on.
    pub(crate) unsafe fn purge(&mut self) {
        let (mut index, head, socket) = (self.tail, self.head, self.socket.take());
        // INVARIANT: The ring gives up these slots in the next lines.
        (self.tail, self.announced, self.head, self.skipping) = (0, 0, 0, false);
        while index != head {
            // SAFETY: The slot held a buffer of that kind, and is not read again. The caller
            // vouches for the device and the context.
            unsafe {
                let slot = self.storage.slot(index).read();
                if socket.is_some() {
                    slot.memory.chunk.free();
                } else {
                    let buffer = self.pool.unmap(slot.into_buffer());
                    self.pool.put(buffer, false);
                }
            }
            index = self.storage.len.next(index);
        }
    }

    /// Takes the next frame off the ring, if it is the usual kind.
    ///
    /// # Safety
    ///
    /// No earlier chain of this ring may be used again.
    #[inline(always)]
    pub(crate) unsafe fn take_single(&mut self, nic: &T) -> Next<T::RxDescriptor> {
        let first = self.tail;
        // SAFETY: It is `tail`.
        let Some(descriptor) = (unsafe { self.finished(nic, first) }) else {
            return Next::Nothing;
        };
        match nic.rx_status(descriptor) {
            RxStatus::Last(len) if len <= self.pool.capacity() && !self.skipping => {
                // SAFETY: `first` is `tail` and is not `head`, so the slot is initialised.
                unsafe { (*self.storage.slot(first)).len = len };
                self.tail = self.storage.len.next(first);
                // INVARIANT: The slot passes from the ring to the chain, with a checked length.
                Next::Single(Chain { first, count: 1 }, descriptor, len)
            }
            _ => Next::Other,
        }
    }

    /// Returns the descriptor at `index`, if the device has had it and has finished with it.
    ///
    /// # Safety
    ///
    /// `index` must be from `tail` up to and including `announced`.
    #[inline(always)]
    unsafe fn finished(&self, nic: &T, index: u32) -> Option<T::RxDescriptor> {
        // SAFETY: The index is in bounds, and only the holder of the ring writes descriptors.
        let read = || unsafe { self.storage.read(index) };
        if index == self.announced || nic.rx_status(read()) == RxStatus::Empty {
            return None;
        }
        // The rest of the descriptor, and the data, are valid only after the status.
        dma_mb(Read);
        Some(read())
    }

    /// Takes the next frame off the ring, with its last descriptor and its length.
    ///
    /// Nothing is taken until all of the frame has come. A frame whose lengths are impossible is
    /// counted and skipped.
    ///
    /// # Safety
    ///
    /// No earlier chain of this ring may be used again.
    #[inline(never)]
    pub(crate) unsafe fn take_frame(
        &mut self,
        nic: &T,
        counters: &Counters,
    ) -> Option<(Chain, T::RxDescriptor, u32)> {
        let (mut index, mut count, mut total) = (self.tail, 0, 0);
        // SAFETY: The index goes from `tail` to `announced`.
        while let Some(descriptor) = unsafe { self.finished(nic, index) } {
            let (len, is_last) = match nic.rx_status(descriptor) {
                RxStatus::Empty => break,
                RxStatus::More(len) => (len, false),
                RxStatus::Last(len) => (len, true),
            };

            let fits = len <= self.pool.capacity();
            if fits {
                // SAFETY: The index is between `tail` and `head`, so the slot is initialised.
                unsafe { (*self.storage.slot(index)).len = len };
                total += len;
            }
            index = self.storage.len.next(index);
            count += 1;
            let is_bad = self.skipping || !fits || (!is_last && count == MAX_BUFFERS);
            if !is_last && !is_bad {
                continue;
            }

            // INVARIANT: The slots pass from the ring to the chain. Only checked lengths are
            // stored.
            let chain = Chain {
                first: core::mem::replace(&mut self.tail, index),
                count,
            };
            if !is_bad {
                return Some((chain, descriptor, total));
            }
            counters.rx_bad_lengths.add(u32::from(!self.skipping));
            self.skipping = !is_last;
            // SAFETY: The chain has just been made, and is the only one.
            unsafe { self.reuse(nic, chain) };
            (count, total) = (0, 0);
        }
        None
    }

    /// Takes the first buffer of a chain.
    ///
    /// # Safety
    ///
    /// `chain` must be of this ring, which must not have been filled since the chain was made.
    #[inline(always)]
    unsafe fn pop(&mut self, chain: &mut Chain) -> Option<Slot> {
        chain.count = chain.count.checked_sub(1)?;
        // SAFETY: The slot was the chain's, and the chain no longer covers it.
        let slot = unsafe { self.storage.slot(chain.first).read() };
        chain.first = self.storage.len.next(chain.first);
        Some(slot)
    }

    /// Takes the first buffer of a chain, with at most `*left` of its bytes visible to the CPU, and
    /// returns how many those are.
    ///
    /// # Safety
    ///
    /// `chain` must be of this ring, which must not have been filled since the chain was made, and
    /// must not have chunks.
    #[inline(always)]
    pub(crate) unsafe fn pop_for_cpu(
        &mut self,
        chain: &mut Chain,
        left: &mut u32,
    ) -> Option<(MappedBuffer, u32)> {
        // SAFETY: By the safety requirement.
        let slot = unsafe { self.pop(chain) }?;
        let len = slot.len.min(*left);
        *left -= len;
        // SAFETY: A chain's buffers are of this pool and finished, and their lengths are checked.
        unsafe {
            self.pool.sync_for_cpu(slot.address, len);
            Some((slot.into_buffer(), len))
        }
    }

    /// Lends the one buffer of a chain, with its first `len` bytes visible to the CPU. It goes on
    /// to [`RxRing::hand_over`] or [`RxRing::reuse_seen`].
    ///
    /// # Safety
    ///
    /// `chain` must be of this ring, which must not have been filled since the chain was made, and
    /// must not have chunks. The chain must have one buffer, of at least `len` bytes.
    #[inline(always)]
    pub(crate) unsafe fn look_at(&self, chain: &Chain, len: u32) -> &Buffer {
        // SAFETY: A chain's buffer is of this pool and finished, and its length is checked.
        unsafe {
            let slot = &*self.storage.slot(chain.first);
            self.pool.sync_for_cpu(slot.address, len);
            &slot.memory.buffer
        }
    }

    /// Takes the buffer of a chain from the device, for a packet that has been built around it.
    ///
    /// # Safety
    ///
    /// `chain` must just have been given to [`RxRing::look_at`].
    #[inline(always)]
    pub(crate) unsafe fn hand_over(&self, chain: Chain) {
        if !self.pool.keeps_mappings() {
            // SAFETY: The buffer is of this pool and finished, and the chain ends here.
            let _in_packet =
                unsafe { (self.pool).unmap(self.storage.slot(chain.first).read().into_buffer()) };
        }
    }

    /// Offers the device a buffer again. That is allowed with interrupts off.
    ///
    /// # Safety
    ///
    /// The arguments must be what [`RxRing::pop_for_cpu`] has just returned, for the only chain.
    #[cold]
    #[inline(never)]
    pub(crate) unsafe fn give_back(&mut self, nic: &T, buffer: MappedBuffer, len: u32) {
        // SAFETY: The buffer is of this pool, and taking it has freed the entry before the rest of
        // the chain.
        unsafe {
            self.pool.sync_for_device(buffer.address, len);
            self.push(nic, Slot::new(buffer));
        }
    }

    /// Lends `read` the first `len` bytes of a chain, and offers its buffer to the device again.
    ///
    /// # Safety
    ///
    /// `chain` must be of this ring, which must not have been filled since the chain was made, and
    /// must not have chunks. The chain must be the only one, with one buffer of at least `len`
    /// bytes.
    #[inline(always)]
    pub(crate) unsafe fn read_and_reuse(
        &mut self,
        nic: &T,
        chain: Chain,
        len: u32,
        read: impl FnOnce(&[u8]),
    ) {
        // SAFETY: A chain's buffer is of this pool and finished, and its length is checked. Taking
        // it frees an entry, and leaves no chain with a slot. It is put back only once.
        unsafe {
            let slot = self.storage.slot(chain.first);
            self.pool.peek(&slot.read().into_buffer(), len, read);
            self.requeue(nic, chain);
        }
    }

    /// Describes the first `len` bytes of a chain to a program, which has `place` for that unless
    /// they are in a chunk. The buffer goes where the result does, or to [`RxRing::reuse_seen`].
    ///
    /// # Safety
    ///
    /// `chain` must be of this ring, which must not have been filled since the chain was made. It
    /// must have one buffer, of at least `len` bytes. `hook` must serve the ring, and the ring must
    /// [suit it](RxRing::suits_programs).
    #[inline(always)]
    pub(crate) unsafe fn show(
        &self,
        chain: &Chain,
        len: u32,
        hook: &xdp::Hook<'_>,
        place: &mut MaybeUninit<bindings::xdp_buff>,
    ) -> *mut bindings::xdp_buff {
        // SAFETY: A chain's buffer is finished, and its length is checked. The invariant says which
        // kind it is, and that either is mapped as the pool's are.
        unsafe {
            let slot = &*self.storage.slot(chain.first);
            self.pool.sync_for_cpu(slot.address, len);
            match self.socket {
                Some(_) => slot.memory.chunk.as_frame(len),
                None => hook.describe(place, &slot.memory.buffer, self.pool.headroom(), len),
            }
        }
    }

    /// Offers the device a buffer again that the CPU has seen, and may have written to.
    ///
    /// # Safety
    ///
    /// `chain` must be the only one, and have just been given to [`RxRing::show`] or
    /// [`RxRing::look_at`].
    #[inline(always)]
    pub(crate) unsafe fn reuse_seen(&mut self, nic: &T, chain: Chain) {
        // SAFETY: The buffer is of this ring, and still mapped. Taking it frees an entry.
        unsafe {
            let slot = self.storage.slot(chain.first);
            self.pool
                .sync_for_device((*slot).address, self.pool.capacity());
            self.requeue(nic, chain);
        }
    }

    /// Offers the rest of a chain to the device again. The pool has no part in that, so it is
    /// allowed with interrupts off.
    ///
    /// # Safety
    ///
    /// `chain` must be the only one of this ring, which must not have been filled since the chain
    /// was made.
    #[inline(never)]
    pub(crate) unsafe fn reuse(&mut self, nic: &T, mut chain: Chain) {
        // SAFETY: A chain's buffers are of this ring. Taking each frees the entry before the rest.
        unsafe {
            while let Some(slot) = self.pop(&mut chain) {
                self.push(nic, slot);
            }
        }
    }

    /// Copies as much of the next frame as fits into `out`, outside a poll. Returns how much.
    pub(crate) fn read_frame(
        &mut self,
        nic: &T,
        counters: &Counters,
        out: &mut [u8],
    ) -> Option<usize> {
        if self.socket.is_some() {
            return None;
        }
        // SAFETY: Any other chain is that of a frame, which would still borrow the ring.
        let (mut chain, _, len) = unsafe { self.take_frame(nic, counters) }?;
        let mut left = len.min(out.len().try_into().unwrap_or(u32::MAX));
        let mut copied = 0;
        // SAFETY: The chain has just been taken from this ring.
        while let Some(slot) = unsafe { self.pop(&mut chain) } {
            let len = slot.len.min(left);
            // PANIC: The lengths add up to no more than `left` was, which is at most `out.len()`.
            let copy = |data: &[u8]| out[copied..][..data.len()].copy_from_slice(data);
            // SAFETY: A chain's buffers are of this pool and finished, and their lengths are
            // checked. Taking each frees the entry before the rest.
            unsafe {
                let buffer = slot.into_buffer();
                self.pool.peek(&buffer, len, copy);
                self.push(nic, Slot::new(buffer));
            }
            (left, copied) = (left - len, copied + len as usize);
        }
        Some(copied)
    }
}

impl<T: RingOps> Drop for RxRing<'_, T> {
    fn drop(&mut self) {
        // SAFETY: By the safety requirements of `new()`.
        unsafe { self.purge() };
    }
}
