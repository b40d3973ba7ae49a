// SPDX-License-Identifier: GPL-2.0

//! A received frame, and its way through XDP to a packet.
//!
//! An [`RxFrame`] owns its buffers and borrows the ring. It passes them on to a packet or to the
//! target of an XDP program, and any that are left go back to the ring or its pool.

use super::rings::Transmitter;
use crate::{
    bindings,
    net::{
        context::irqs_disabled,
        napi::Napi,
        nic::{
            counters::{
                Counters,
                Traffic, //
            },
            ring::{
                ops::RingOps,
                rx::{
                    Chain,
                    RxRing, //
                }, //
            }, //
        },
        page_pool::{
            Buffer,
            MappedBuffer, //
        },
        skb::{
            Rx,
            SkBuff, //
        },
        xdp::{
            Hook,
            Verdict, //
        }, //
    },
    prelude::*, //
};
use core::mem::{
    self,
    MaybeUninit, //
};

/// The most bytes of headers that are copied in front of a frame's fragments.
const MAX_HEADERS: u32 = 256;

/// Which code deals with a frame. A loop over frames knows this as a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Path {
    /// It has one buffer, and there is no program.
    Plain,
    /// It has one buffer, and there is a program, which the ring [suits](RxRing::suits_programs).
    Program,
    Any,
}

/// What the frames of one poll need, and what has come of them.
///
/// # Invariants
///
/// The holder is the poll of `napi`, with a budget above 0. The pool of `ring` is linked to `napi`,
/// `tx` is paired with `ring`, and `hook` serves `ring`. A ring with chunks has a hook, and a
/// driver with XDP.
pub(super) struct Poll<'a, T: RingOps> {
    pub(super) nic: &'a T,
    pub(super) napi: &'a Napi,
    pub(super) counters: &'a Counters,
    pub(super) ring: &'a mut RxRing<'static, T>,
    pub(super) tx: &'a Transmitter<T>,
    pub(super) hook: Option<Hook<'a>>,
    /// The program has redirected frames, which wait for a flush.
    pub(super) redirected: bool,
    /// The program has sent frames back, which wait for the doorbell.
    pub(super) reflected: bool,
    pub(super) received: Traffic,
}

impl<'poll, T: RingOps> Poll<'poll, T> {
    /// Returns the path of this poll's frames of one buffer.
    #[inline(always)]
    pub(super) fn path(&self) -> Path {
        match self.hook.filter(|_| T::HAS_XDP_XMIT) {
            None => Path::Plain,
            Some(_) if self.ring.suits_programs() => Path::Program,
            Some(_) => Path::Any,
        }
    }

    /// # Safety
    ///
    /// There must be a hook.
    #[inline(always)]
    unsafe fn hook(&self) -> &Hook<'poll> {
        // SAFETY: By the safety requirement.
        unsafe { self.hook.as_ref().unwrap_unchecked() }
    }

    /// Sends a copy of a small frame back. Returns whether it has.
    ///
    /// # Safety
    ///
    /// `buff` must be a frame of one buffer, for which the program has just been run.
    #[inline(never)]
    unsafe fn reflect_copy(&mut self, buff: *mut bindings::xdp_buff) -> bool {
        self.reflected = true;
        // CAST: The frame is smaller than a page.
        // SAFETY: Its bytes are in its buffer. Interrupts were on for the program, and the driver
        // has had no call since. Only netpoll polls under the queue's lock, with no budget.
        unsafe {
            let data = (*buff).data;
            let len = (*buff).data_end.byte_offset_from(data) as u32;
            self.tx.xmit_copy(self.nic, self.counters, data.cast(), len)
        }
    }

    /// Does what the program asks for a frame of `len` bytes, unless it has been redirected.
    ///
    /// # Safety
    ///
    /// [`Hook::redirect`] of our hook must just have refused these arguments. The caller gives
    /// up the frame's buffers, which are of our ring.
    #[inline(never)]
    unsafe fn conclude(
        &mut self,
        (action, buff): (bindings::xdp_action, *mut bindings::xdp_buff),
        len: u32,
    ) -> Option<SkBuff<Rx<'poll>>> {
        let hook = self.hook?;
        // SAFETY: By the safety requirements.
        match unsafe { hook.act(action, buff, self.napi) } {
            // SAFETY: The packet is new and ours alone.
            Verdict::Pass(skb) => return Some(unsafe { SkBuff::from_raw(skb.as_ptr()) }),
            Verdict::Transmit(frame) => {
                self.reflected = true;
                let is_mapped = self.ring.suits_programs() && self.ring.socket().is_none();
                // SAFETY: Interrupts were on for the program, and the driver has had no call since.
                // Only netpoll polls under the queue's lock, with no budget. A frame that was no
                // chunk is all of the pool that is paired with `tx`.
                unsafe {
                    let (tx, nic, counters) = (self.tx, self.nic, self.counters);
                    let refused = tx.with_lock(|| tx.xdp_xmit(nic, counters, frame, is_mapped));
                    if let Some(frame) = refused {
                        hook.report_failure(bindings::xdp_action_XDP_TX);
                        frame.free();
                    }
                }
            }
            Verdict::Dropped => {}
            Verdict::NoMemory => {
                self.counters.count_lost_frame();
                return None;
            }
            Verdict::Failed => self.counters.rx_dropped.add(1),
        }
        self.received.count(len);
        None
    }
}

/// Is `skb_reserve()` and then `__skb_put()`, without the two calls. Returns the first byte.
///
/// # Safety
///
/// `skb` must be new, empty and the caller's alone, with room for `headroom` and `len` more bytes.
#[inline(always)]
unsafe fn reserve_and_put(skb: *mut bindings::sk_buff, headroom: u32, len: u32) -> *mut u8 {
    // SAFETY: By the safety requirements. `tail` is an offset or, in 32 bits, a pointer.
    unsafe {
        let both = headroom.wrapping_add(len);
        (*skb).data = (*skb).data.add(headroom as usize);
        #[cfg(not(CONFIG_64BIT))]
        let both = both as usize;
        (*skb).tail = (*skb).tail.wrapping_add(both);
        (*skb).len = len;
        (*skb).data
    }
}

/// Builds a packet around the `len` bytes that start `headroom` bytes into `buffer`.
///
/// # Safety
///
/// The caller must be a poll, and gives up the buffer if this succeeds. The bytes must be visible
/// to the CPU, and leave room for the shared information.
#[inline(always)]
unsafe fn wrap<'poll>(buffer: &Buffer, headroom: u32, len: u32) -> Option<SkBuff<Rx<'poll>>> {
    // SAFETY: By the safety requirements. The packet is new and ours alone.
    unsafe {
        bindings::net_prefetch(buffer.start.add(headroom as usize).cast());
        let skb = bindings::napi_build_skb(buffer.start.cast(), buffer.size);
        if skb.is_null() {
            return None;
        }
        reserve_and_put(skb, headroom, len);
        bindings::skb_mark_for_recycle(skb);
        Some(SkBuff::from_raw(skb))
    }
}

/// A received frame that is not yet a packet. Dropping it reuses its buffers and counts nothing.
///
/// # Invariants
///
/// `chain` is of the poll's ring, which has not been filled since the chain was made. It holds at
/// least `len` bytes, and the ring has no other chain. What `path` says is true.
pub struct RxFrame<'a, 'poll, T: RingOps> {
    pub(super) poll: &'a mut Poll<'poll, T>,
    pub(super) chain: Chain,
    pub(super) descriptor: T::RxDescriptor,
    pub(super) len: u32,
    pub(super) path: Path,
}

impl<'poll, T: RingOps> RxFrame<'_, 'poll, T> {
    /// Returns the frame's last descriptor, as the device wrote it.
    #[inline]
    pub fn descriptor(&self) -> T::RxDescriptor {
        self.descriptor
    }

    /// Returns the length in bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Removes up to `len` bytes, such as the frame check sequence, from the end.
    #[inline]
    pub fn trim(&mut self, len: u32) {
        self.len = self.len.saturating_sub(len);
    }

    /// Takes the next buffer that holds any of the frame, with its bytes visible to the CPU.
    ///
    /// # Safety
    ///
    /// The ring must not have chunks.
    #[inline(always)]
    unsafe fn pop(&mut self) -> Option<(Buffer, u32)> {
        if self.len == 0 {
            return None;
        }
        let ring = &mut *self.poll.ring;
        // SAFETY: The chain is of this ring, by the invariant, and so is its buffer.
        unsafe {
            let (buffer, len) = ring.pop_for_cpu(&mut self.chain, &mut self.len)?;
            Some((ring.pool.unmap(buffer), len))
        }
    }

    /// Takes the first buffer, still mapped, unless it is too short for an Ethernet header.
    ///
    /// # Safety
    ///
    /// The ring must not have chunks.
    #[inline(always)]
    unsafe fn pop_first(&mut self) -> Option<(MappedBuffer, u32)> {
        let poll = &mut *self.poll;
        // SAFETY: The chain is of this ring, by the invariant.
        let (buffer, len) = unsafe { poll.ring.pop_for_cpu(&mut self.chain, &mut self.len) }?;
        if len < bindings::ETH_HLEN {
            poll.counters.rx_bad_lengths.add(1);
            // SAFETY: It has just been taken, from the ring's only chain.
            unsafe { poll.ring.give_back(poll.nic, buffer, len) };
            return None;
        }
        Some((buffer, len))
    }

    /// Is [`RxFrame::pop_first`], for a caller that will not give the buffer back to the device.
    ///
    /// # Safety
    ///
    /// The ring must not have chunks.
    #[inline(always)]
    unsafe fn take_first(&mut self) -> Option<(Buffer, u32)> {
        // SAFETY: By the safety requirement. The buffer is of this pool, and finished.
        unsafe {
            let (buffer, len) = self.pop_first()?;
            Some((self.poll.ring.pool.unmap(buffer), len))
        }
    }

    /// Tells whether the page pool may be used, and counts the frame as dropped if not: the driver
    /// may be holding a `SpinLockIrq`.
    #[inline]
    fn may_use_pool(&self) -> bool {
        let allowed = !irqs_disabled();
        if !allowed {
            self.poll.counters.rx_dropped.add(1);
        }
        allowed
    }

    /// Builds a packet around the frame's buffers, if the device's XDP program lets it pass.
    ///
    /// [`None`] means that the frame has been dealt with and counted, for example by that program,
    /// or dropped for want of memory. The driver just goes on to the next. It may also be dropped
    /// while interrupts are off.
    #[doc(alias("napi_build_skb", "bpf_prog_run_xdp"))]
    #[inline(always)]
    pub fn into_skb(self) -> Option<SkBuff<Rx<'poll>>> {
        // SAFETY: What the path says is true, by the invariant, and the rest is checked here.
        unsafe {
            match self.path {
                _ if self.len < bindings::ETH_HLEN => self.into_skb_of_any(),
                Path::Plain if self.poll.ring.pool.fits_skb() => self.build_skb(),
                Path::Program => self.run_program(),
                _ => self.into_skb_of_any(),
            }
        }
    }

    /// Builds a packet around the frame's one buffer.
    ///
    /// # Safety
    ///
    /// The path must be [`Path::Plain`], and the buffer must have room around the frame.
    #[inline(always)]
    unsafe fn build_skb(mut self) -> Option<SkBuff<Rx<'poll>>> {
        let (ring, chain) = (&mut *self.poll.ring, mem::take(&mut self.chain));
        // SAFETY: The chain is the ring's only one, and its one buffer holds `len` bytes. With no
        // hook that is no chunk, by the invariant of `Poll`. We are in a poll.
        unsafe {
            let skb = wrap(
                ring.look_at(&chain, self.len),
                ring.pool.headroom(),
                self.len,
            );
            if skb.is_none() {
                ring.reuse_seen(self.poll.nic, chain);
                return self.no_memory();
            }
            ring.hand_over(chain);
            skb
        }
    }

    /// Is [`RxFrame::into_skb`], for any frame.
    #[inline(always)]
    fn into_skb_of_any(mut self) -> Option<SkBuff<Rx<'poll>>> {
        // If a call took the frame whole, each frame of the loop would first be stored in memory.
        #[cold]
        #[inline(never)]
        fn by_parts<'poll, T: RingOps>(
            poll: &mut Poll<'poll, T>,
            chain: Chain,
            descriptor: T::RxDescriptor,
            len: u32,
        ) -> Option<SkBuff<Rx<'poll>>> {
            // INVARIANT: These are the parts of a frame, which has given up its chain.
            let frame = RxFrame {
                poll,
                chain,
                descriptor,
                len,
                path: Path::Any,
            };
            frame.convert_any()
        }

        let chain = mem::take(&mut self.chain);
        by_parts(self.poll, chain, self.descriptor, self.len)
    }

    #[inline(always)]
    fn convert_any(mut self) -> Option<SkBuff<Rx<'poll>>> {
        if let Some(hook) = self.poll.hook.filter(|_| T::HAS_XDP_XMIT) {
            return self.run_program_on_any(hook);
        }
        if !self.poll.ring.pool.fits_skb() {
            // SAFETY: With no hook the ring has no chunks, by the invariant of `Poll`.
            return unsafe { self.into_fragments() };
        }
        // SAFETY: As above.
        let (mapped, len) = unsafe { self.pop_first() }?;
        let ring = &mut *self.poll.ring;
        // SAFETY: We are in a poll. The buffer has its two rooms, and has just been taken from the
        // ring's only chain. It goes back there, or else the packet owns it and is as `append_to()`
        // asks.
        unsafe {
            let Some(skb) = wrap(&mapped.buffer, ring.pool.headroom(), len) else {
                ring.give_back(self.poll.nic, mapped, len);
                return self.no_memory();
            };
            let _in_packet = ring.pool.unmap(mapped);
            self.append_to(skb.as_raw(), 0);
            Some(skb)
        }
    }

    /// Builds a packet with a copy of the headers, and the rest of the frame as its fragments.
    ///
    /// # Safety
    ///
    /// The ring must not have chunks.
    #[inline(never)]
    unsafe fn into_fragments(mut self) -> Option<SkBuff<Rx<'poll>>> {
        if !self.may_use_pool() {
            return None;
        }
        // SAFETY: By the safety requirement.
        let (buffer, len) = unsafe { self.take_first() }?;
        let napi = self.poll.napi.as_raw();
        let (start, pool) = (buffer.start.cast(), &mut self.poll.ring.pool);
        // SAFETY: We are the poll that the buffer's pool is linked to, with interrupts on. With no
        // headroom, `len` received bytes are at `start`. The packet is new and ours alone, has room
        // for the headers, and takes the buffer over unless that goes back to the pool.
        unsafe {
            let skb = bindings::napi_alloc_skb(napi, MAX_HEADERS);
            if skb.is_null() {
                pool.put(buffer, true);
                return self.no_memory();
            }
            let headers = match len {
                ..=MAX_HEADERS => len,
                _ => bindings::eth_get_headlen((*napi).dev, start, MAX_HEADERS).min(MAX_HEADERS),
            };
            bindings::skb_put_data(skb, start, headers);
            bindings::skb_mark_for_recycle(skb);
            if headers == len {
                pool.put(buffer, true);
            } else {
                // CAST: Both are less than a page.
                let (offset, len) = (buffer.offset_of(headers) as c_int, (len - headers) as c_int);
                bindings::skb_add_rx_frag(skb, 0, buffer.page(), offset, len, buffer.size);
            }
            self.append_to(skb, c_int::from(headers != len));
            Some(SkBuff::from_raw(skb))
        }
    }

    /// Makes the rest of the frame into fragments of `skb`.
    ///
    /// # Safety
    ///
    /// The packet must be ours alone and be marked for recycling. It must hold the frame's first
    /// buffer, and have `fragments` fragments, at most one. The ring must not have chunks.
    #[inline(never)]
    unsafe fn append_to(mut self, skb: *mut bindings::sk_buff, mut fragments: c_int) {
        // SAFETY: By the safety requirement.
        while let Some((buffer, len)) = unsafe { self.pop() } {
            let offset = buffer.offset_of(self.poll.ring.pool.headroom());
            // CAST: Both are less than a page.
            let (offset, len) = (offset as c_int, len as c_int);
            // SAFETY: A chain has at most `MAX_BUFFERS` buffers, so the packet has room for this
            // fragment. It takes over the buffer, and will give it back to the pool.
            unsafe {
                bindings::skb_add_rx_frag(skb, fragments, buffer.page(), offset, len, buffer.size);
            }
            fragments += 1;
        }
    }

    /// Copies the frame into a packet of its own size, and leaves its buffer to the device.
    ///
    /// That costs a copy, but charges a small frame less to its socket. A frame of several buffers
    /// is not copied, nor is one for an XDP program. [`None`] is as for [`RxFrame::into_skb`].
    #[doc(alias("napi_alloc_skb", "copybreak"))]
    #[inline(always)]
    pub fn copy_to_skb(mut self) -> Option<SkBuff<Rx<'poll>>> {
        if self.path != Path::Plain || self.len < bindings::ETH_HLEN {
            return self.into_skb();
        }
        let (poll, len) = (&mut *self.poll, self.len);
        // SAFETY: We are the poll. The chain is the ring's only one, and its one buffer holds at
        // least `len` bytes. With no hook that is no chunk. The packet is new, ours alone, and has
        // room for the bytes.
        unsafe {
            let skb = bindings::napi_alloc_skb(poll.napi.as_raw(), len);
            if skb.is_null() {
                return self.no_memory();
            }
            let (room, chain) = (reserve_and_put(skb, 0, len), mem::take(&mut self.chain));
            poll.ring.read_and_reuse(poll.nic, chain, len, |data| {
                room.copy_from_nonoverlapping(data.as_ptr(), data.len());
            });
            // GRO merges only packets that agree in this.
            bindings::skb_mark_for_recycle(skb);
            Some(SkBuff::from_raw(skb))
        }
    }

    /// Gives the frame to the XDP program, and acts on its verdict. The buffer stays in the ring if
    /// the frame is dropped, or is small and sent back.
    ///
    /// # Safety
    ///
    /// The path must be [`Path::Program`], and the frame must have an Ethernet header.
    #[inline(always)]
    unsafe fn run_program(mut self) -> Option<SkBuff<Rx<'poll>>> {
        if !self.may_use_pool() {
            return None;
        }
        let (len, mut place) = (self.len, MaybeUninit::uninit());
        let (poll, chain) = (&mut *self.poll, mem::take(&mut self.chain));
        // SAFETY: The chain is the ring's only one, and its one buffer holds `len` bytes. There is
        // a hook, which serves the ring and which that suits. Interrupts are on.
        unsafe {
            let buff = poll.ring.show(&chain, len, poll.hook(), &mut place);
            let action = poll.hook().run(buff);
            if action == bindings::xdp_action_XDP_DROP
                || (action == bindings::xdp_action_XDP_TX && poll.reflect_copy(buff))
            {
                poll.ring.reuse_seen(poll.nic, chain);
            } else if poll.hook().redirect(action, buff) {
                poll.redirected = true;
            } else {
                return poll.conclude((action, buff), len);
            }
        }
        poll.received.count(len);
        None
    }

    /// Is [`RxFrame::run_program`], for a frame of any length and buffers of any pool.
    #[inline(never)]
    fn run_program_on_any(mut self, hook: Hook<'poll>) -> Option<SkBuff<Rx<'poll>>> {
        let (counters, len) = (self.poll.counters, self.len);
        // With chunks the MTU allows one buffer, so this frame is too long or too short.
        if self.poll.ring.socket().is_some() {
            counters.rx_bad_lengths.add(1);
            return None;
        }
        if !self.may_use_pool() {
            return None;
        }
        let (headroom, mut place) = (self.poll.ring.pool.headroom(), MaybeUninit::uninit());
        // SAFETY: The ring has no chunks, and the hook serves it. The buffers are as `take_first()`
        // and `pop()` say, and a chain has at most `MAX_BUFFERS`. We are the pool's linked poll,
        // with interrupts on.
        unsafe {
            let (first, part) = self.take_first()?;
            if self.len != 0 && hook.wants_single_buffers() {
                // The MTU rules this out too.
                counters.rx_bad_lengths.add(1);
                self.poll.ring.pool.put(first, true);
                return None;
            }
            let buff = hook.describe(&mut place, &first, headroom, part);
            while let Some((buffer, part)) = self.pop() {
                hook.append(buff, buffer, headroom, part);
            }
            let action = hook.run(buff);
            if !hook.redirect(action, buff) {
                return self.poll.conclude((action, buff), len);
            }
        }
        self.poll.redirected = true;
        self.poll.received.count(len);
        None
    }

    #[inline]
    fn no_memory(&self) -> Option<SkBuff<Rx<'poll>>> {
        self.poll.counters.count_lost_frame();
        None
    }
}

impl<T: RingOps> Drop for RxFrame<'_, '_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.chain.count() != 0 {
            let chain = mem::take(&mut self.chain);
            // SAFETY: The chain is the only one of this ring, by the invariant.
            unsafe { self.poll.ring.reuse(self.poll.nic, chain) };
        }
    }
}
