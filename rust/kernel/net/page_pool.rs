// SPDX-License-Identifier: GPL-2.0

//! Receive buffers that are recycled.
//!
//! A pool's pages usually stay mapped for DMA. But a socket can hold a page for as long as it
//! likes, so where mappings are scarce, a buffer is mapped only while the device has it.
//!
//! Reference: <https://docs.kernel.org/networking/page_pool.html>

use super::{
    dev::Device,
    napi::Napi, //
};
use crate::{
    bindings,
    device::{
        self,
        Bound, //
    },
    dma::{
        streaming::{
            mappings_are_scarce,
            Span,
            ToDevice, //
        },
        DmaAddress, //
    },
    error::from_err_ptr,
    page::PAGE_SIZE,
    prelude::*, //
};
use core::{
    ptr::NonNull,
    slice, //
};

type Direction = bindings::dma_data_direction;

// CAST: A page, and so anything in it, is far smaller than 4 GiB.
const PAGE: u32 = PAGE_SIZE as u32;
const CACHE_LINE: u32 = bindings::SMP_CACHE_BYTES;

/// `NET_SKB_PAD`, the room before a frame for headers that the stack may push.
const SKB_HEADROOM: u32 = if CACHE_LINE > 32 { CACHE_LINE } else { 32 };

/// The room after a frame, for the packet's `skb_shared_info`.
const TAILROOM: u32 = (size_of::<bindings::skb_shared_info>() as u32).next_multiple_of(CACHE_LINE);

/// The room before a frame in a pool for XDP, which is no less than in any other.
const XDP_HEADROOM: u32 = bindings::NET_IP_ALIGN + bindings::XDP_PACKET_HEADROOM;
static_assert!(SKB_HEADROOM <= bindings::XDP_PACKET_HEADROOM);

/// Returns the headroom and the whole size of a buffer of which the device writes `capacity` bytes.
fn geometry(capacity: u32, for_xdp: bool) -> (u32, u32) {
    let size = |headroom: u32| (headroom + capacity).next_multiple_of(CACHE_LINE) + TAILROOM;
    let headroom = bindings::NET_IP_ALIGN + SKB_HEADROOM;
    if for_xdp {
        // XDP takes every buffer to be of one size, and aligned to it.
        (XDP_HEADROOM, size(XDP_HEADROOM).next_power_of_two())
    } else if size(headroom) > PAGE / 2 && capacity <= PAGE / 2 {
        // The two rooms would double the memory that each buffer costs a socket.
        (0, PAGE / 2)
    } else {
        // A socket is charged for its share of the page, with what is left over at the end.
        let count = PAGE.checked_div(size(headroom));
        let share = count.and_then(|count| PAGE.checked_div(count));
        let share = share.unwrap_or(PAGE);
        (headroom, share - share % CACHE_LINE)
    }
}

/// One buffer of a [`PagePool`]: headroom, the part that the device writes, and tailroom.
///
/// It has no destructor. It goes back with [`PagePool::put`], or as part of a packet.
///
/// # Invariants
///
/// This value owns the `size` bytes at `start`, and a reference to their page, which is a
/// low-memory page of some pool.
#[must_use]
pub(crate) struct Buffer {
    pub(crate) start: *mut u8,
    pub(crate) size: u32,
}

impl Buffer {
    /// Returns the page.
    #[inline]
    pub(crate) fn page(&self) -> *mut bindings::page {
        // SAFETY: The address is in the linear mapping, by the invariant.
        unsafe { bindings::virt_to_head_page(self.start.cast()) }
    }

    /// Returns where in its page the byte at `index` is.
    #[inline]
    pub(crate) fn offset_of(&self, index: u32) -> u32 {
        // CAST: The remainder is less than a page.
        (self.start.addr().wrapping_add(index as usize) % PAGE_SIZE) as u32
    }

    /// Gives up the first `len` bytes of the headroom. The device's part stays where it is.
    ///
    /// # Safety
    ///
    /// `len` must be what [`PagePool::leave_xdp`] has returned for the buffer's pool, since this
    /// buffer was allocated. It must be done only once.
    pub(crate) unsafe fn shed(&mut self, len: u32) {
        // INVARIANT: The pool's headroom has shrunk by as much.
        self.start = self.start.wrapping_add(len as usize);
        self.size -= len;
    }
}

/// A buffer that the device may write to.
///
/// # Invariants
///
/// The part of `buffer` that the device writes is mapped at `address`, for the device of its pool.
#[must_use]
pub(crate) struct MappedBuffer {
    pub(crate) buffer: Buffer,
    pub(crate) address: DmaAddress,
}

/// Lets `dev` read the `len` bytes at `offset` in a pool's page, with no new mapping.
///
/// # Safety
///
/// The bytes must be inside `page`, which must be of a pool for XDP and for `dev` that
/// [keeps its mappings](PagePool::keeps_mappings). The pool and the caller's reference to the page
/// must outlive the result.
#[inline]
pub(crate) unsafe fn lend(
    dev: &device::Device<Bound>,
    page: *mut bindings::page,
    offset: u32,
    len: u32,
) -> ToDevice {
    // SAFETY: Such a pool keeps the whole page mapped in both directions.
    unsafe {
        let address = bindings::page_pool_get_dma_addr(page).wrapping_add(offset.into());
        let span = Span::new(address, len);
        ToDevice::sync(dev, span);
        ToDevice::borrow(span)
    }
}

/// Clears a page that is new to a pool, as a device may claim more bytes than it has written.
///
/// `__GFP_ZERO` would not do: the pool passes its flags on to an XArray, whose nodes have a
/// constructor.
///
/// # Safety
///
/// This must be the `init_callback` of a pool of single low-memory pages.
unsafe extern "C" fn clear_new_page(netmem: bindings::netmem_ref, _: *mut c_void) {
    // SAFETY: The pool has just allocated the page, and made it its own. If the pool maps its
    // pages, it has mapped all of this one, and the device has not been told the address yet.
    unsafe {
        let (page, pool) = (
            bindings::netmem_to_page(netmem),
            bindings::netmem_get_pp(netmem),
        );
        bindings::page_address(page)
            .cast::<u8>()
            .write_bytes(0, PAGE_SIZE);
        if (*pool).slow.flags & bindings::PP_FLAG_DMA_MAP != 0 {
            let (dev, address) = ((*pool).p.dev, bindings::page_pool_get_dma_addr(page));
            bindings::dma_sync_single_for_device(dev, address, PAGE_SIZE, (*pool).p.dma_dir);
        }
    }
}

/// A `struct page_pool` that hands out buffers of one size.
///
/// # Invariants
///
/// - We own `ptr`, a pool for `dev`. If `keeps_mappings`, it maps its pages in `direction`.
///   Otherwise it maps nothing, and `direction` is `DMA_FROM_DEVICE`.
/// - `size` is at least `headroom + capacity` and at most a page. Unless `headroom` is 0, it also
///   has room for `TAILROOM`.
/// - We own `left` references to the page at `next`, and that many buffers from there on. If
///   `keeps_mappings`, the device's part of the first is at `next_address`.
/// - The pool is linked to no enabled NAPI instance when it is dropped.
#[doc(alias = "page_pool")]
pub(crate) struct PagePool<'a> {
    ptr: NonNull<bindings::page_pool>,
    headroom: u32,
    capacity: u32,
    size: u32,
    left: u32,
    next: *mut u8,
    next_address: DmaAddress,
    direction: Direction,
    keeps_mappings: bool,
    /// Whether a buffer may have been bounced, or the device is not coherent with the CPU's caches.
    needs_sync: bool,
    dev: &'a device::Device<Bound>,
}

impl<'a> PagePool<'a> {
    /// Makes a pool for a ring of `count` buffers, of which the device writes `capacity` bytes.
    ///
    /// The buffers of a pool for XDP have more headroom, and the device may also read them.
    #[doc(alias = "page_pool_create")]
    pub(crate) fn new(
        dev: &'a device::Device<Bound>,
        netdev: &'a Device,
        count: u32,
        capacity: u32,
        for_xdp: bool,
    ) -> Result<Self> {
        let keeps_mappings = !mappings_are_scarce(dev);
        let direction = match for_xdp && keeps_mappings {
            true => Direction::DMA_BIDIRECTIONAL,
            false => Direction::DMA_FROM_DEVICE,
        };
        if capacity == 0 || capacity > PAGE - XDP_HEADROOM - TAILROOM {
            return Err(EINVAL);
        }
        let (headroom, size) = geometry(capacity, for_xdp);

        let fast = bindings::page_pool_params__bindgen_ty_1_page_pool_params_fast {
            pool_size: count,
            nid: bindings::NUMA_NO_NODE,
            dev: dev.as_raw(),
            dma_dir: direction,
            // A page can hold several buffers, so all of it is synchronised.
            max_len: PAGE,
            offset: 0,
            order: 0,
            napi: core::ptr::null_mut(),
        };
        let slow = bindings::page_pool_params__bindgen_ty_2_page_pool_params_slow {
            netdev: netdev.as_raw(),
            flags: match keeps_mappings {
                true => bindings::PP_FLAG_DMA_MAP | bindings::PP_FLAG_DMA_SYNC_DEV,
                false => 0,
            },
            init_callback: Some(clear_new_page),
            ..pin_init::zeroed()
        };
        let params = bindings::page_pool_params {
            __bindgen_anon_1: bindings::page_pool_params__bindgen_ty_1 { fast },
            __bindgen_anon_2: bindings::page_pool_params__bindgen_ty_2 { slow },
        };
        // SAFETY: The parameters are valid, and both devices outlive our hold on the pool. Pages
        // that are still in the stack after that are unmapped by `page_pool_destroy()`.
        let ptr = from_err_ptr(unsafe { bindings::page_pool_create(&params) })?;
        // INVARIANT: The capacity was checked above, and no NAPI instance is linked.
        Ok(Self {
            ptr: NonNull::new(ptr).ok_or(ENOMEM)?,
            headroom,
            capacity,
            size,
            left: 0,
            next: core::ptr::null_mut(),
            next_address: 0,
            direction,
            keeps_mappings,
            needs_sync: true,
            dev,
        })
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut bindings::page_pool {
        self.ptr.as_ptr()
    }

    /// Makes the buffers as small as those of a pool that is not for XDP, from now on. Returns how
    /// much headroom they lose.
    ///
    /// # Safety
    ///
    /// No XDP program may see the pool's buffers again, and each [`MappedBuffer`] that there is
    /// must [shed](Buffer::shed) that much before its next use. Interrupts must be on.
    pub(crate) unsafe fn leave_xdp(&mut self) -> u32 {
        self.give_up_page();
        let before = self.headroom;
        // INVARIANT: The capacity is one that `new()` has accepted.
        (self.headroom, self.size) = geometry(self.capacity, false);
        before - self.headroom
    }

    /// Tells whether a page stays mapped for as long as it is the pool's.
    #[inline]
    pub(crate) fn keeps_mappings(&self) -> bool {
        self.keeps_mappings
    }

    /// Tells whether a buffer has the headroom and tailroom for an skb to be built around it.
    #[inline]
    pub(crate) fn fits_skb(&self) -> bool {
        self.headroom != 0
    }

    /// Returns how far into a buffer the device begins to write.
    #[inline]
    pub(crate) fn headroom(&self) -> u32 {
        self.headroom
    }

    /// Returns the size of a whole new buffer. One from before [`PagePool::leave_xdp`] may differ.
    #[inline]
    pub(crate) fn buffer_size(&self) -> u32 {
        self.size
    }

    /// Returns how many bytes of a buffer the device may write.
    #[inline]
    pub(crate) fn capacity(&self) -> u32 {
        self.capacity
    }

    /// Lets packets that are freed during `napi`'s poll return their buffers with no lock.
    ///
    /// # Safety
    ///
    /// `napi` must be disabled. Until [`PagePool::unlink`], which must come before either is
    /// dropped, only its poll may allocate from the pool.
    #[doc(alias = "page_pool_enable_direct_recycling")]
    pub(crate) unsafe fn link(&self, napi: &Napi) {
        // SAFETY: By the safety requirements.
        unsafe { bindings::page_pool_enable_direct_recycling(self.ptr.as_ptr(), napi.as_raw()) };
    }

    /// Undoes [`PagePool::link`].
    ///
    /// # Safety
    ///
    /// The linked instance, if there is one, must be disabled.
    #[doc(alias = "page_pool_disable_direct_recycling")]
    pub(crate) unsafe fn unlink(&self) {
        // SAFETY: By the safety requirement.
        unsafe { bindings::page_pool_disable_direct_recycling(self.ptr.as_ptr()) };
    }

    /// Takes a buffer that is ready for the device.
    ///
    /// Allocation has no lock: `&mut self` stands in for it. Interrupts must be on.
    #[doc(alias = "page_pool_alloc")]
    #[inline(always)]
    pub(crate) fn alloc(&mut self) -> Option<MappedBuffer> {
        if self.left == 0 {
            self.take_page()?;
        }
        let (start, size, address) = (self.next, self.size, self.next_address);
        // INVARIANT: The first of the buffers, and one reference, pass to the result.
        self.left = self.left.wrapping_sub(1);
        self.next = start.wrapping_add(size as usize);
        self.next_address = address.wrapping_add(size.into());
        let buffer = Buffer { start, size };
        match self.keeps_mappings {
            true => Some(MappedBuffer { buffer, address }),
            // SAFETY: The buffer is of this pool.
            false => unsafe { self.map(buffer) },
        }
    }

    /// Cuts a page into buffers. The pool's own cutting would look the page up again for each.
    #[inline(always)]
    fn take_page(&mut self) -> Option<()> {
        // Atomic in any context: the pool records a new mapping with softirqs off, and would
        // sleep there if the flags let it.
        let flags = (GFP_ATOMIC | __GFP_NOWARN).as_raw();
        let count = PAGE.checked_div(self.size)?;
        // INVARIANT: The page is ours with `count` references, and we asked for no high memory.
        // SAFETY: The pool is valid. The only other user of its cache is direct recycling, which
        // runs on the CPU of the poll that calls us, not during it. A page comes with one
        // reference.
        unsafe {
            let page =
                NonNull::new(bindings::page_pool_alloc_pages(self.as_raw(), flags))?.as_ptr();
            if count != 1 {
                // CAST: It is at most the size of a page.
                bindings::page_pool_fragment_page(page, count as c_long);
            }
            self.next = bindings::page_address(page).cast();
            self.next_address =
                bindings::page_pool_get_dma_addr(page).wrapping_add(self.headroom.into());
        }
        self.left = count;
        Some(())
    }

    /// Gives back the buffers that have been cut and not used. Interrupts must be on.
    fn give_up_page(&mut self) {
        for _ in 0..core::mem::take(&mut self.left) {
            let (start, size) = (self.next, self.size);
            // SAFETY: We owned that many references to the page, by the invariant.
            unsafe { self.put(Buffer { start, size }, false) };
        }
    }

    /// Finds out whether the buffers need to be synchronised. The first mapping that is bounced
    /// changes that, so this must come between [`PagePool::alloc`] and the next synchronisation.
    #[inline]
    pub(crate) fn note_mappings(&mut self) {
        // SAFETY: The device is valid.
        self.needs_sync = unsafe { bindings::dma_dev_need_sync(self.dev.as_raw()) };
    }

    /// Tells whether the device and the CPU see each other's writes only after a synchronisation.
    #[inline]
    pub(crate) fn needs_sync(&self) -> bool {
        self.needs_sync
    }

    /// Maps a buffer until [`PagePool::unmap`], or gives it back.
    ///
    /// # Safety
    ///
    /// `buffer` must come from this pool.
    #[inline(never)]
    unsafe fn map(&mut self, buffer: Buffer) -> Option<MappedBuffer> {
        let (dev, len) = (self.dev.as_raw(), self.capacity as usize);
        let offset = buffer.offset_of(self.headroom) as usize;
        // SAFETY: The device is bound. The range is inside the buffer, which is ours and this
        // pool's. Interrupts are on, as for any allocation.
        unsafe {
            let address = bindings::dma_map_page(dev, buffer.page(), offset, len, self.direction);
            if bindings::dma_mapping_error(dev, address) != 0 {
                self.put(buffer, false);
                return None;
            }
            // INVARIANT: It has just been mapped.
            Some(MappedBuffer { buffer, address })
        }
    }

    /// Makes the first `len` bytes that the device wrote visible to the CPU.
    ///
    /// # Safety
    ///
    /// They must be mapped at `address` for the pool's device and in its direction, as those of
    /// its buffers are. The device must have finished with them.
    #[inline(always)]
    pub(crate) unsafe fn sync_for_cpu(&self, address: DmaAddress, len: u32) {
        if self.needs_sync {
            let (dev, len) = (self.dev.as_raw(), len as usize);
            // SAFETY: The range is mapped in that direction.
            unsafe { bindings::dma_sync_single_for_cpu(dev, address, len, self.direction) };
        }
    }

    /// Undoes [`PagePool::sync_for_cpu`], so that the buffer is ready for the next frame.
    ///
    /// # Safety
    ///
    /// The bytes must be mapped as for that method.
    #[inline(always)]
    pub(crate) unsafe fn sync_for_device(&self, address: DmaAddress, len: u32) {
        if self.needs_sync {
            let (dev, len) = (self.dev.as_raw(), len as usize);
            // SAFETY: The range is mapped in that direction.
            unsafe { bindings::dma_sync_single_for_device(dev, address, len, self.direction) };
        }
    }

    /// Lends `read` the first `len` bytes that the device wrote, and readies the buffer for the
    /// next frame.
    ///
    /// # Safety
    ///
    /// `mapped` must come from this pool, the device must have finished with it, and `len` must be
    /// at most the capacity.
    #[inline(always)]
    pub(crate) unsafe fn peek(&self, mapped: &MappedBuffer, len: u32, read: impl FnOnce(&[u8])) {
        // SAFETY: By the safety requirements. Nobody writes to the range between the two
        // synchronisations. Its bytes are initialised, as the pool clears each new page.
        unsafe {
            self.sync_for_cpu(mapped.address, len);
            let start = mapped.buffer.start.add(self.headroom as usize);
            read(slice::from_raw_parts(start, len as usize));
            self.sync_for_device(mapped.address, len);
        }
    }

    /// Takes a buffer from the device, and makes no more of its bytes visible to the CPU.
    ///
    /// # Safety
    ///
    /// `mapped` must come from this pool, and the device must have finished with it.
    #[inline]
    pub(crate) unsafe fn unmap(&self, mapped: MappedBuffer) -> Buffer {
        if !self.keeps_mappings {
            let (dev, len) = (self.dev.as_raw(), self.capacity as usize);
            let attrs = bindings::DMA_ATTR_SKIP_CPU_SYNC as c_ulong;
            // SAFETY: `map()` made this mapping with that length and direction, and consuming
            // `mapped` ends it only once.
            unsafe {
                bindings::dma_unmap_page_attrs(dev, mapped.address, len, self.direction, attrs);
            }
        }
        mapped.buffer
    }

    /// Gives a buffer back.
    ///
    /// # Safety
    ///
    /// `buffer` must come from this pool, and interrupts must be on. If `in_poll`, the caller must
    /// be the linked poll.
    #[doc(alias = "page_pool_put_full_page")]
    #[inline(never)]
    pub(crate) unsafe fn put(&mut self, buffer: Buffer, in_poll: bool) {
        // SAFETY: By the safety requirements.
        unsafe { bindings::page_pool_put_full_page(self.ptr.as_ptr(), buffer.page(), in_poll) };
    }
}

impl Drop for PagePool<'_> {
    fn drop(&mut self) {
        // Only the control path drops a pool, and it may sleep.
        self.give_up_page();
        // SAFETY: We own the pool, and no enabled NAPI instance is linked, by the invariant.
        unsafe { bindings::page_pool_destroy(self.ptr.as_ptr()) };
    }
}
