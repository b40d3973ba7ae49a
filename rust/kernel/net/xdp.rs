// SPDX-License-Identifier: GPL-2.0

//! XDP: running a BPF program on a received frame before it becomes a packet.
//!
//! A program moves and frees the buffers that it is given, so drivers see nothing of this.
//! A framework runs the program and acts on its verdict.
//!
//! C header: [`include/net/xdp.h`](srctree/include/net/xdp.h)

use super::{
    dev::Device,
    napi::Napi,
    page_pool::{
        Buffer,
        PagePool, //
    }, //
};
use crate::{
    bindings,
    error::to_result,
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        Full, //
    },
    types::Opaque, //
};
use core::{
    marker::PhantomData,
    mem::MaybeUninit,
    ptr::NonNull,
    slice, //
};

/// The place where a device keeps its program.
///
/// # Invariants
///
/// The pointer is null or an XDP program, to which we hold a reference. The core detaches a program
/// when it unregisters the device, so there is none left to drop.
#[doc(alias = "bpf_prog")]
pub(crate) struct Attachment(Atomic<*mut bindings::bpf_prog>);

impl Attachment {
    pub(crate) fn new() -> Self {
        // INVARIANT: The pointer is null.
        Self(Atomic::new(core::ptr::null_mut()))
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.0.load(Acquire).is_null()
    }

    /// Tells whether there is a program that can only look at a frame of one buffer.
    ///
    /// # Safety
    ///
    /// The caller must keep [`Attachment::set`] from running.
    pub(crate) unsafe fn wants_single_buffers(&self) -> bool {
        // SAFETY: The program keeps its reference, by the safety requirement.
        unsafe { wants_single_buffers(self.0.load(Acquire)) }
    }

    /// Replaces the program.
    ///
    /// # Safety
    ///
    /// `program` must be null or an XDP program, and the caller gives up a reference to it.
    pub(crate) unsafe fn set(&self, program: *mut bindings::bpf_prog) {
        // INVARIANT: By the safety requirement.
        let old = self.0.xchg(program, Full);
        if !old.is_null() {
            // SAFETY: We held a reference. The program is freed only after an RCU grace period.
            unsafe { bindings::bpf_prog_put(old) };
        }
    }

    /// Removes the program, and leaves its reference to whoever passed it in.
    pub(crate) fn disown(&self) {
        // INVARIANT: The pointer is null.
        self.0.xchg(core::ptr::null_mut(), Full);
    }

    /// Returns the program, ready to run on the frames of `queue`, which may be a socket's chunks.
    ///
    /// # Safety
    ///
    /// `'a` must lie within one poll, with a budget, of the NAPI instance that the pool of `queue`
    /// is linked to, and `queue` must outlive it.
    #[inline]
    pub(crate) unsafe fn hook<'a>(&self, queue: &QueueInfo, has_chunks: bool) -> Option<Hook<'a>> {
        // INVARIANT: A poll is an RCU read-side critical section, so the program outlives it.
        NonNull::new(self.0.load(Acquire)).map(|program| Hook {
            program,
            queue: queue.0.get(),
            chunks_target: match has_chunks {
                // SAFETY: A poll with a budget has such a context, until it returns.
                true => NonNull::new(unsafe { bindings::bpf_net_ctx_get_ri() }),
                false => None,
            },
            _poll: PhantomData,
        })
    }
}

/// Tells whether `program` can only look at a frame of one buffer.
///
/// # Safety
///
/// `program` must be null or valid.
#[inline]
pub(crate) unsafe fn wants_single_buffers(program: *const bindings::bpf_prog) -> bool {
    // SAFETY: The program is valid, and the flag is set once, when it is loaded.
    !program.is_null() && !unsafe { bindings::bpf_prog_xdp_has_frags_get(program) }
}

/// What a program and the redirect code know of a receive queue, `struct xdp_rxq_info`.
///
/// # Invariants
///
/// It is registered, for a device that outlives it. Its memory is a socket's, or else a pool that
/// was made for XDP.
#[doc(alias = "xdp_rxq_info")]
pub(crate) struct QueueInfo(KBox<Opaque<bindings::xdp_rxq_info>>);

impl QueueInfo {
    /// Describes the receive queue numbered `index` of `dev`.
    ///
    /// # Safety
    ///
    /// `pool` must have been made for XDP, and `dev` must have that queue and outlive the result.
    pub(crate) unsafe fn new(dev: &Device, index: u16, pool: &PagePool<'_>) -> Result<Self> {
        let kind = bindings::xdp_mem_type_MEM_TYPE_PAGE_POOL;
        // SAFETY: By the safety requirements. Every buffer of such a pool has the same size.
        unsafe { Self::register(dev, index, pool.buffer_size(), kind, pool.as_raw().cast()) }
    }

    /// Describes that queue to each chunk of a socket's pool.
    ///
    /// # Safety
    ///
    /// `pool` must be valid and not in use, and `dev` must have that queue and outlive the result.
    pub(crate) unsafe fn for_socket(
        dev: &Device,
        index: u16,
        pool: *mut bindings::xsk_buff_pool,
    ) -> Result<Self> {
        let kind = bindings::xdp_mem_type_MEM_TYPE_XSK_BUFF_POOL;
        // SAFETY: By the safety requirements. Its frames have no fragments.
        unsafe {
            // The core would give an allocator one of its few IDs, and never take that back.
            let this = Self::register(dev, index, 0, kind, core::ptr::null_mut())?;
            bindings::xsk_pool_set_rxq_info(pool, this.0.get());
            Ok(this)
        }
    }

    /// # Safety
    ///
    /// `memory` must be an allocator of that `kind` with fragments of that size, or null for a
    /// socket. `dev` must have that queue and outlive the result.
    unsafe fn register(
        dev: &Device,
        index: u16,
        fragment_size: u32,
        kind: bindings::xdp_mem_type,
        memory: *mut c_void,
    ) -> Result<Self> {
        let info = KBox::new(Opaque::zeroed(), GFP_KERNEL)?;
        // SAFETY: The structure is zeroed.
        to_result(unsafe {
            bindings::__xdp_rxq_info_reg(info.get(), dev.as_raw(), index.into(), 0, fragment_size)
        })?;
        // INVARIANT: It has just been registered.
        let this = Self(info);
        // SAFETY: The structure is registered, and the allocator is of that kind. It takes a
        // reference to a page pool.
        to_result(unsafe { bindings::xdp_rxq_info_reg_mem_model(this.0.get(), kind, memory) })?;
        Ok(this)
    }
}

impl Drop for QueueInfo {
    fn drop(&mut self) {
        // SAFETY: It is registered, by the invariant.
        unsafe { bindings::xdp_rxq_info_unreg(self.0.get()) };
    }
}

/// A program, and the queue that it serves.
///
/// # Invariants
///
/// - `program`, and the [`QueueInfo`] that `queue` is in, are valid during `'a`. So is
///   `chunks_target`, which is there if the frames are chunks.
/// - The holder is the poll, with a budget, of the NAPI instance that the queue's pool is linked
///   to.
#[derive(Clone, Copy)]
pub(crate) struct Hook<'a> {
    program: NonNull<bindings::bpf_prog>,
    queue: *mut bindings::xdp_rxq_info,
    /// Where the program says what it redirects to.
    chunks_target: Option<NonNull<bindings::bpf_redirect_info>>,
    _poll: PhantomData<&'a QueueInfo>,
}

/// What has become of a frame that a program has seen.
#[doc(alias = "xdp_action")]
pub(crate) enum Verdict {
    /// It is for the stack: a new packet that starts with a linear Ethernet header.
    Pass(NonNull<bindings::sk_buff>),
    /// It is to be sent back. It has the pages that it came in, or is a copy of a socket's chunk.
    Transmit(XdpFrame),
    /// The program had it dropped.
    Dropped,
    /// It was dropped, for want of memory for a packet.
    NoMemory,
    /// It was dropped, as the program aborted or asked for something that failed.
    Failed,
}

impl Hook<'_> {
    /// Tells whether the program can only look at a frame of one buffer.
    #[inline]
    pub(crate) fn wants_single_buffers(&self) -> bool {
        // SAFETY: The program is valid, by the invariant.
        unsafe { wants_single_buffers(self.program.as_ptr()) }
    }

    /// Describes in `place` a frame of `len` bytes, which start `headroom` bytes into `buffer`.
    ///
    /// # Safety
    ///
    /// The buffer must be of the queue's pool, with that headroom and at most its capacity.
    #[doc(alias("xdp_init_buff", "xdp_prepare_buff"))]
    #[inline(always)]
    pub(crate) unsafe fn describe(
        &self,
        place: &mut MaybeUninit<bindings::xdp_buff>,
        buffer: &Buffer,
        headroom: u32,
        len: u32,
    ) -> *mut bindings::xdp_buff {
        let buff = place.as_mut_ptr();
        // SAFETY: The frame lies in the buffer. These are all of the fields that are read for a
        // program on a receive queue.
        unsafe {
            let data = buffer.start.add(headroom as usize).cast::<c_void>();
            ((*buff).data, (*buff).data_meta) = (data, data);
            (*buff).data_end = data.byte_add(len as usize);
            ((*buff).data_hard_start, (*buff).rxq) = (buffer.start.cast(), self.queue);
            (*buff).__bindgen_anon_1.__bindgen_anon_1.frame_sz = buffer.size;
            (*buff).__bindgen_anon_1.__bindgen_anon_1.flags = 0;
        }
        buff
    }

    /// Appends `len` bytes, which start `headroom` bytes into `buffer`, and takes that over.
    ///
    /// # Safety
    ///
    /// `buff` must be from [`Hook::describe`], and have fewer than `MAX_SKB_FRAGS` fragments. The
    /// buffer must be as that asks. The program must not [want](Hook::wants_single_buffers) single
    /// buffers.
    #[doc(alias = "xdp_buff_add_frag")]
    #[inline]
    pub(crate) unsafe fn append(
        &self,
        buff: *mut bindings::xdp_buff,
        buffer: Buffer,
        headroom: u32,
        len: u32,
    ) {
        // SAFETY: The first buffer has its tailroom, with room for this, so it cannot fail.
        unsafe {
            let memory = bindings::page_to_netmem(buffer.page());
            bindings::xdp_buff_add_frag(buff, memory, buffer.offset_of(headroom), len, buffer.size);
        }
    }

    /// Runs the program, and returns what it asks for.
    ///
    /// # Safety
    ///
    /// `buff` must describe a frame of the queue that is the caller's, is visible to the CPU and
    /// has at least an Ethernet header. Interrupts must be on.
    #[doc(alias = "bpf_prog_run_xdp")]
    #[inline(always)]
    pub(crate) unsafe fn run(&self, buff: *mut bindings::xdp_buff) -> bindings::xdp_action {
        // SAFETY: We are the poll, by the invariant, and the caller vouches for the frame.
        unsafe { bindings::bpf_prog_run_xdp(self.program.as_ptr(), buff) }
    }

    /// Redirects the frame, if that is the `action`. If this returns `true`, its buffers are on
    /// their way, and [`Hook::flush`] must be called before the poll ends.
    ///
    /// # Safety
    ///
    /// [`Hook::run`] must just have returned `action` for `buff`.
    #[doc(alias = "xdp_do_redirect")]
    #[inline(always)]
    pub(crate) unsafe fn redirect(
        &self,
        action: bindings::xdp_action,
        buff: *mut bindings::xdp_buff,
    ) -> bool {
        if action != bindings::xdp_action_XDP_REDIRECT {
            return false;
        }
        // SAFETY: We are the poll, by the invariant, and the program has chosen the target.
        unsafe {
            let (dev, program) = ((*self.queue).dev, self.program.as_ptr());
            let to_socket = bindings::bpf_map_type_BPF_MAP_TYPE_XSKMAP;
            match self.chunks_target {
                Some(target) if (*target.as_ptr()).map_type != to_socket => {
                    redirect_copy(dev, buff, program)
                }
                _ => bindings::xdp_do_redirect(dev, buff, program) == 0,
            }
        }
    }

    /// Carries out any other action, and takes the frame's buffers over.
    ///
    /// # Safety
    ///
    /// [`Hook::redirect`] must just have refused these arguments. `napi` must be the queue's.
    #[inline(never)]
    pub(crate) unsafe fn act(
        &self,
        action: bindings::xdp_action,
        buff: *mut bindings::xdp_buff,
        napi: &Napi,
    ) -> Verdict {
        // SAFETY: We are the poll, by the invariant, which all of these calls ask for. Each branch
        // either passes the buffers on and returns, or leaves them to be freed at the end. A failed
        // redirect may have freed a chunk already, which the core allows for.
        unsafe {
            let is_chunk =
                (*(*buff).rxq).mem.type_ == bindings::xdp_mem_type_MEM_TYPE_XSK_BUFF_POOL;
            let mut verdict = Verdict::Failed;
            match action {
                bindings::xdp_action_XDP_PASS if is_chunk => {
                    verdict = copy_to_skb(buff, napi).map_or(Verdict::NoMemory, Verdict::Pass);
                }
                bindings::xdp_action_XDP_PASS => {
                    if let Some(skb) = NonNull::new(bindings::xdp_build_skb_from_buff(buff)) {
                        // That has pulled the Ethernet header, which a program cannot cut short.
                        bindings::__skb_push(skb.as_ptr(), bindings::ETH_HLEN);
                        return Verdict::Pass(skb);
                    }
                    verdict = Verdict::NoMemory;
                }
                bindings::xdp_action_XDP_TX => {
                    if let Some(frame) = NonNull::new(bindings::xdp_convert_buff_to_frame(buff)) {
                        return Verdict::Transmit(XdpFrame::from_raw(frame));
                    }
                }
                bindings::xdp_action_XDP_DROP => verdict = Verdict::Dropped,
                bindings::xdp_action_XDP_REDIRECT | bindings::xdp_action_XDP_ABORTED => {}
                _ => {
                    let (dev, program) = ((*self.queue).dev, self.program.as_ptr());
                    bindings::bpf_warn_invalid_xdp_action(dev, program, action);
                }
            }
            if matches!(verdict, Verdict::Failed) {
                self.report_failure(action);
            }
            match is_chunk {
                true => bindings::xsk_buff_free(buff),
                false => bindings::xdp_return_buff(buff),
            }
            verdict
        }
    }

    /// Tells the `xdp_exception` tracepoint that `action` could not be carried out.
    #[doc(alias = "trace_xdp_exception")]
    #[cold]
    #[inline(never)]
    pub(crate) fn report_failure(&self, action: bindings::xdp_action) {
        // SAFETY: The device and the program are valid, by the invariants.
        unsafe { bindings::trace_xdp_exception((*self.queue).dev, self.program.as_ptr(), action) };
    }

    /// Sends the redirected frames on.
    #[doc(alias = "xdp_do_flush")]
    #[inline]
    pub(crate) fn flush(&self) {
        // SAFETY: We are the poll, by the invariant.
        unsafe { bindings::xdp_do_flush() };
    }
}

/// Redirects a chunk to anything but a socket. Returns whether that worked.
///
/// Such a target gets a copy. `xdp_do_redirect()` would make it too, but leak it after an error.
///
/// # Safety
///
/// The caller must be the poll of `dev`, whose `program` has just redirected the chunk `buff`.
#[inline(never)]
unsafe fn redirect_copy(
    dev: *mut bindings::net_device,
    buff: *mut bindings::xdp_buff,
    program: *mut bindings::bpf_prog,
) -> bool {
    // SAFETY: By the safety requirements. The copy is null or ours, and stays so after an error.
    unsafe {
        let copy = bindings::xdp_convert_buff_to_frame(buff);
        let is_sent = bindings::xdp_do_redirect_frame(dev, buff, copy, program) == 0;
        if !is_sent && !copy.is_null() {
            bindings::xdp_return_frame(copy);
        }
        is_sent
    }
}

/// Copies a frame of one buffer, and its metadata, into a packet of its own size.
///
/// `xdp_build_skb_from_zc()` takes a buffer of the chunk's size, and a full frame in a chunk of
/// 2 KiB leaves that no room for the shared information.
///
/// # Safety
///
/// `buff` must be valid, and the caller must be the poll of `napi`.
unsafe fn copy_to_skb(
    buff: *mut bindings::xdp_buff,
    napi: &Napi,
) -> Option<NonNull<bindings::sk_buff>> {
    // CAST: The frame is smaller than a page, and a program can add at most 255 bytes of metadata.
    // SAFETY: The metadata and the frame lie in one buffer, in that order. A process may be writing
    // to that, so C copies it. The packet is new, ours alone, and has room for both.
    unsafe {
        let start = (*buff).data_meta;
        let (metadata, len) = (
            (*buff).data.byte_offset_from(start) as u32,
            (*buff).data_end.byte_offset_from(start) as u32,
        );
        let skb = NonNull::new(bindings::napi_alloc_skb(napi.as_raw(), len))?;
        bindings::skb_put_data(skb.as_ptr(), start, len);
        bindings::skb_pull(skb.as_ptr(), metadata);
        bindings::skb_metadata_set(skb.as_ptr(), metadata as u8);
        Some(skb)
    }
}

/// A frame on its way to a transmit ring, `struct xdp_frame`.
///
/// It has no destructor, as it cannot be freed in every context.
///
/// # Invariants
///
/// We own the frame and its buffers, which are ordinary memory.
#[doc(alias = "xdp_frame")]
#[must_use]
pub(crate) struct XdpFrame(NonNull<bindings::xdp_frame>);

impl XdpFrame {
    /// Takes over a frame from C.
    ///
    /// # Safety
    ///
    /// `ptr` must meet the type's invariants.
    #[inline]
    pub(crate) unsafe fn from_raw(ptr: NonNull<bindings::xdp_frame>) -> Self {
        // INVARIANT: By the safety requirement.
        Self(ptr)
    }

    /// Hands the frame to whoever will call [`XdpFrame::from_raw`].
    #[inline]
    pub(crate) fn into_raw(self) -> NonNull<bindings::xdp_frame> {
        self.0
    }

    #[inline]
    fn has_fragments(&self) -> bool {
        // SAFETY: The frame is valid, and ours.
        unsafe { (*self.0.as_ptr()).flags & bindings::xdp_buff_flags_XDP_FLAGS_HAS_FRAGS != 0 }
    }

    /// Returns the length in bytes, fragments included.
    #[inline]
    pub(crate) fn len(&self) -> u32 {
        // SAFETY: The frame is valid, and ours.
        unsafe {
            match self.has_fragments() {
                true => bindings::xdp_get_frame_len(self.0.as_ptr()),
                false => (*self.0.as_ptr()).len,
            }
        }
    }

    /// Returns the first buffer.
    #[inline]
    pub(crate) fn linear(&self) -> &[u8] {
        let frame = self.0.as_ptr();
        // SAFETY: The frame is valid and ours, as are its bytes.
        unsafe { slice::from_raw_parts((*frame).data.cast(), (*frame).len as usize) }
    }

    /// Returns the other buffers.
    #[inline]
    pub(crate) fn fragments(&self) -> &[bindings::skb_frag_t] {
        // SAFETY: The frame is valid and ours. With the flag, `nr_frags` fragments are initialised.
        unsafe {
            if !self.has_fragments() {
                return &[];
            }
            let info = bindings::xdp_get_shared_info_from_frame(self.0.as_ptr());
            slice::from_raw_parts((&raw const (*info).frags).cast(), (*info).nr_frags.into())
        }
    }

    /// Appends zeroes until the frame is `len` bytes long. Returns whether there was room.
    #[cold]
    pub(crate) fn pad_to(&mut self, len: u32) -> bool {
        let (frame, missing) = (self.0.as_ptr(), len.saturating_sub(self.len()));
        // SAFETY: The frame is valid and ours, as is its buffer up to the shared information.
        unsafe {
            let end = (*frame).data.byte_add((*frame).len as usize).cast::<u8>();
            let limit = bindings::xdp_get_shared_info_from_frame(frame);
            if !self.fragments().is_empty()
                || limit.addr().saturating_sub(end.addr()) < missing as usize
            {
                return false;
            }
            end.write_bytes(0, missing as usize);
            (*frame).len += missing;
        }
        true
    }

    /// Gives the buffers back to where they came from.
    ///
    /// # Safety
    ///
    /// Interrupts must be on, and no device may be reading the frame.
    #[doc(alias = "xdp_return_frame")]
    #[inline]
    pub(crate) unsafe fn free(self) {
        // SAFETY: We own the frame, and the caller vouches for the context.
        unsafe { bindings::xdp_return_frame(self.0.as_ptr()) };
    }
}
