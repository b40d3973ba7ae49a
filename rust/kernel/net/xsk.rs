// SPDX-License-Identifier: GPL-2.0

//! AF_XDP with no copy: a device reads and writes the memory of a socket.
//!
//! That memory is cut into chunks, and its process can write to it at any time. So it is never seen
//! as a slice, and drivers see only its bus addresses.
//!
//! Reference: <https://docs.kernel.org/networking/af_xdp.html>

use super::{
    dev::Device,
    xdp::QueueInfo, //
};
use crate::{
    bindings,
    device::{
        self,
        Bound, //
    },
    dma::{
        streaming::Span,
        Coherent,
        DmaAddress, //
    },
    error::to_result,
    prelude::*,
    types::ScopeGuard, //
};
use core::{
    mem::MaybeUninit,
    ptr::NonNull,
    slice, //
};

/// A socket's memory, mapped for a device and tied to one of its queues.
///
/// # Invariants
///
/// - The core has given us `pool`, which we have mapped, and whose chunks name `_info`.
/// - `pool.zeros` is the bus address of `_zeros`.
/// - This is dropped under the RTNL, while the device is bound, and before the core has the pool
///   back.
#[doc(alias = "xsk_buff_pool")]
pub(crate) struct Binding {
    pool: Pool,
    pub(crate) queue: u16,
    _info: QueueInfo,
    /// The padding for short frames. What follows one in its chunk is not ours to clear.
    _zeros: Coherent<[u8]>,
}

// SAFETY: A pool is tied to no thread.
unsafe impl Send for Binding {}

impl Binding {
    /// Maps `pool` for `dev`.
    ///
    /// # Safety
    ///
    /// The core must be offering the pool for that queue of `netdev`, whose parent is `dev`. The
    /// result must be dropped as the type's invariant says.
    #[doc(alias = "xsk_pool_dma_map")]
    pub(crate) unsafe fn new(
        dev: &device::Device<Bound>,
        netdev: &Device,
        queue: u16,
        pool: NonNull<bindings::xsk_buff_pool>,
    ) -> Result<Self> {
        let raw = pool.as_ptr();
        let zeros = Coherent::zeroed_slice(dev, bindings::ETH_ZLEN as usize, GFP_KERNEL)?;
        // SAFETY: The pool is valid and not mapped, and the core holds the RTNL. It keeps the
        // device until it has the pool back.
        unsafe {
            to_result(bindings::xsk_pool_dma_map(raw, dev.as_raw(), 0))?;
            let unmap = ScopeGuard::new(|| bindings::xsk_pool_dma_unmap(raw, 0));
            let info = QueueInfo::for_socket(netdev, queue, raw)?;
            unmap.dismiss();
            // INVARIANT: By the safety requirements.
            Ok(Self {
                pool: Pool {
                    raw: pool,
                    zeros: zeros.dma_address(),
                },
                queue,
                _info: info,
                _zeros: zeros,
            })
        }
    }

    /// Returns how many bytes of a chunk a device may write.
    pub(crate) fn capacity(&self) -> u32 {
        // SAFETY: The pool is valid, by the invariant, and its geometry is fixed.
        unsafe { bindings::xsk_pool_get_rx_frame_size(self.pool.raw.as_ptr()) }
    }

    /// Tells whether a chunk can start anywhere, and so lie across pages.
    pub(crate) fn is_unaligned(&self) -> bool {
        // SAFETY: As above.
        unsafe { (*self.pool.raw.as_ptr()).unaligned }
    }

    /// Returns the pool, for the data path.
    ///
    /// # Safety
    ///
    /// The result, its copies and their chunks must not be used after `self` is dropped, nor by two
    /// threads at once.
    pub(crate) unsafe fn pool(&self) -> Pool {
        self.pool
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        // SAFETY: We have mapped the pool, and the RTNL is held, by the invariant.
        unsafe { bindings::xsk_pool_dma_unmap(self.pool.raw.as_ptr(), 0) };
    }
}

/// The four rings of a [`Binding`]'s sockets, as the device's queue works them.
///
/// # Invariants
///
/// Outside its binding, this is as [`Binding::pool`] asks.
#[derive(Clone, Copy)]
pub(crate) struct Pool {
    raw: NonNull<bindings::xsk_buff_pool>,
    zeros: DmaAddress,
}

impl Pool {
    /// Takes as many empty chunks from the fill ring as there are, and as fit in `room`.
    #[doc(alias = "xsk_buff_alloc_batch")]
    #[inline]
    pub(crate) fn alloc(self, room: &mut [MaybeUninit<Chunk>]) -> &[Chunk] {
        let (first, max) = (room.as_mut_ptr(), room.len().try_into().unwrap_or(u32::MAX));
        // INVARIANT: The pool has given us these chunks.
        // SAFETY: We are the pool's only user, by the invariant. It writes as many pointers as it
        // says, and at most `max`. A `Chunk` is such a pointer.
        unsafe {
            let count = bindings::xsk_buff_alloc_batch(self.raw.as_ptr(), first.cast(), max);
            slice::from_raw_parts(first.cast(), count as usize)
        }
    }

    /// Tells the process whether it must wake the queue once it has given more chunks. Returns
    /// `false` if it has not agreed to do that.
    #[doc(alias = "xsk_set_rx_need_wakeup")]
    #[inline]
    pub(crate) fn ask_for_wakeup(self, wanted: bool) -> bool {
        let pool = self.raw.as_ptr();
        // SAFETY: We are the pool's only user, by the invariant.
        unsafe {
            let agreed = bindings::xsk_uses_need_wakeup(pool);
            match (agreed, wanted) {
                (true, true) => bindings::xsk_set_rx_need_wakeup(pool),
                (true, false) => bindings::xsk_clear_rx_need_wakeup(pool),
                (false, _) => {}
            }
            agreed
        }
    }

    /// Takes up to `max` frames that the sockets want sent, and returns how many. Each must be
    /// [completed](Pool::complete), sent or not.
    #[doc(alias = "xsk_tx_peek_release_desc_batch")]
    #[inline]
    pub(crate) fn take_frames(self, max: u32) -> u32 {
        // SAFETY: We are the pool's only user, by the invariant.
        unsafe { bindings::xsk_tx_peek_release_desc_batch(self.raw.as_ptr(), max) }
    }

    /// Returns where the device finds one of the frames that were last taken.
    ///
    /// # Safety
    ///
    /// `index` must be below what [`Pool::take_frames`] has last returned.
    #[inline]
    pub(crate) unsafe fn frame(self, index: u32) -> Span {
        let pool = self.raw.as_ptr();
        // SAFETY: The core has copied that many descriptors there, and has checked that each lies
        // in the memory that we have mapped.
        unsafe {
            let frame = (*pool).tx_descs.add(index as usize);
            let address = bindings::xsk_buff_raw_get_dma(pool, (*frame).addr);
            Span::new(address, (*frame).len)
        }
    }

    /// Returns where the device finds the zeros that bring a frame of `len` bytes up to 60.
    #[inline]
    pub(crate) fn padding(self, len: u32) -> Span {
        Span::new(self.zeros, bindings::ETH_ZLEN.saturating_sub(len))
    }

    /// Gives the oldest `count` of the frames that were taken back to the process.
    ///
    /// # Safety
    ///
    /// That many must have been taken and not completed, and the device must be done with them.
    #[doc(alias = "xsk_tx_completed")]
    #[inline]
    pub(crate) unsafe fn complete(self, count: u32) {
        // SAFETY: We are the pool's only user, by the invariant. Taking reserved that many entries.
        unsafe { bindings::xsk_tx_completed(self.raw.as_ptr(), count) };
    }
}

/// A receive buffer of a [`Pool`].
///
/// A process can offer a chunk twice. It then spoils its own frames, which the core bears.
///
/// # Invariants
///
/// The pointer is to the `xdp_buff` of a chunk that a [`Pool`] has given out, and is used as that
/// pool may be.
#[doc(alias = "xdp_buff_xsk")]
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Chunk(*mut bindings::xdp_buff);

impl Chunk {
    /// Returns where the device is to write.
    #[doc(alias = "xsk_buff_xdp_get_dma")]
    #[inline]
    pub(crate) fn address(self) -> DmaAddress {
        static_assert!(core::mem::offset_of!(bindings::xdp_buff_xsk, xdp) == 0);
        // SAFETY: The `xdp_buff` is the first member of a valid `xdp_buff_xsk`.
        unsafe { (*self.0.cast::<bindings::xdp_buff_xsk>()).dma }
    }

    /// Returns the chunk as a frame of `len` bytes, for a program.
    ///
    /// # Safety
    ///
    /// `len` must be at most the [capacity](Binding::capacity).
    #[doc(alias = "xsk_buff_set_size")]
    #[inline(always)]
    pub(crate) unsafe fn as_frame(self, len: u32) -> *mut bindings::xdp_buff {
        let buff = self.0;
        // SAFETY: The `xdp_buff` is valid and ours, and the frame lies in its chunk. It never has
        // fragments, so its flags are still 0.
        unsafe {
            let data = (*buff).data_hard_start;
            let data = data.byte_add(bindings::XDP_PACKET_HEADROOM as usize);
            ((*buff).data, (*buff).data_meta) = (data, data);
            (*buff).data_end = data.byte_add(len as usize);
        }
        buff
    }

    /// Gives the chunk back, for the next [`Pool::alloc`].
    ///
    /// # Safety
    ///
    /// No device may still write to it, and no copy of `self` may be used again.
    #[doc(alias = "xsk_buff_free")]
    pub(crate) unsafe fn free(self) {
        // SAFETY: We are the pool's only user, by the invariant, and the caller gives the chunk up.
        unsafe { bindings::xsk_buff_free(self.0) };
    }
}
