// SPDX-License-Identifier: GPL-2.0

//! What both rings are made of: descriptors for the device, and beside each a slot for the CPU.

use crate::{
    device::{
        Bound,
        Device, //
    },
    dma::{
        streaming::Span,
        Coherent, //
    },
    prelude::*,
    transmute::{
        AsBytes,
        FromBytes, //
    }, //
};
use core::{
    cell::UnsafeCell,
    mem::MaybeUninit, //
};

/// An entry of a ring, as the device sees it. An array of integers will do.
pub trait Descriptor: Copy + AsBytes + FromBytes + Send + Sync + 'static {}

impl<T: Copy + AsBytes + FromBytes + Send + Sync + 'static> Descriptor for T {}

/// The sizes of the rings and buffers of each of a device's queues.
///
/// Rings that cannot work, such as one with fewer than 32 or more than 32768 entries, or a buffer
/// that does not fit in a page, give [`EINVAL`] when they are allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The number of transmit descriptors.
    pub tx_len: u32,
    /// The number of receive descriptors.
    pub rx_len: u32,
    /// The most bytes that the device writes to one receive buffer. A longer frame takes several.
    pub rx_buffer_len: u32,
    /// The most descriptors that one packet needs. The queue stops while fewer are free. Frames of
    /// XDP and AF_XDP may together hold three quarters of the others.
    pub tx_per_packet: u32,
}

impl Layout {
    /// Makes a layout from its fields, in their order.
    pub const fn new(tx_len: u32, rx_len: u32, rx_buffer_len: u32, tx_per_packet: u32) -> Self {
        Self {
            tx_len,
            rx_len,
            rx_buffer_len,
            tx_per_packet,
        }
    }
}

/// Where a device finds the rings of one queue.
///
/// Each is aligned to its size rounded up to a power of two, and to a page. One descriptor of each
/// is always kept from the device, so that a full ring does not look like an empty one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Rings {
    /// The transmit descriptors.
    pub tx: Span,
    /// The receive descriptors.
    pub rx: Span,
}

/// The length of a ring, and the arithmetic on its indices. They are too small to overflow.
///
/// # Invariants
///
/// The length is from 32 to 32768. Given indices below it, every method returns a value
/// below it.
#[derive(Clone, Copy)]
pub(crate) struct RingLen(u32);

impl RingLen {
    fn new(len: u32) -> Result<Self> {
        match len {
            // INVARIANT: Just checked.
            32..=32768 => Ok(Self(len)),
            _ => Err(EINVAL),
        }
    }

    /// Returns the index before `index`.
    #[inline]
    pub(crate) fn previous(self, index: u32) -> u32 {
        match index {
            0 => self.0,
            _ => index,
        }
        .wrapping_sub(1)
    }

    /// Returns the index after `index`.
    #[inline]
    pub(crate) fn next(self, index: u32) -> u32 {
        match index.wrapping_add(1) {
            next if next == self.0 => 0,
            next => next,
        }
    }

    /// Returns the number of entries from `tail` up to, but not including, `head`.
    #[inline]
    pub(crate) fn used(self, tail: u32, head: u32) -> u32 {
        head.checked_sub(tail)
            .unwrap_or_else(|| head.wrapping_add(self.0).wrapping_sub(tail))
    }

    /// Returns how many more entries may be used.
    #[inline]
    pub(crate) fn free(self, tail: u32, head: u32) -> u32 {
        self.0.wrapping_sub(1).wrapping_sub(self.used(tail, head))
    }
}

/// The memory of a ring. Its user decides which slots are initialised and who may touch them.
///
/// # Invariants
///
/// `descriptors` and `slots` both have `len` entries.
pub(crate) struct Storage<D, S> {
    descriptors: Coherent<[D]>,
    slots: KVVec<UnsafeCell<MaybeUninit<S>>>,
    pub(crate) len: RingLen,
}

impl<D: Descriptor, S> Storage<D, S> {
    pub(crate) fn new(dev: &Device<Bound>, count: u32) -> Result<Self> {
        let len = RingLen::new(count)?;
        let count = count as usize;
        let flags = GFP_KERNEL | __GFP_NOWARN;
        let mut slots = KVVec::with_capacity(count, flags)?;
        for _ in 0..count {
            slots.push_within_capacity(UnsafeCell::new(MaybeUninit::uninit()))?;
        }
        // INVARIANT: Both have `count` entries.
        Ok(Self {
            descriptors: Coherent::zeroed_slice(dev, count, flags)?,
            slots,
            len,
        })
    }

    pub(crate) fn span(&self) -> Span {
        const_assert!(size_of::<D>() <= 1024);
        // CAST: There are at most 32768 descriptors, of at most 1024 bytes.
        Span::new(
            self.descriptors.dma_address(),
            self.descriptors.size() as u32,
        )
    }

    /// Reads a descriptor. If the device is writing to it, the result may mix old and new words.
    ///
    /// # Safety
    ///
    /// `index` must be below the length, and no other CPU may be writing that descriptor.
    #[inline]
    pub(crate) unsafe fn read(&self, index: u32) -> D {
        // SAFETY: The index is in bounds, and any bytes make a `D`. This is how C reads memory that
        // a device writes, with `READ_ONCE()`.
        unsafe {
            self.descriptors
                .as_ptr()
                .cast::<D>()
                .add(index as usize)
                .read_volatile()
        }
    }

    /// Writes a descriptor.
    ///
    /// # Safety
    ///
    /// `index` must be below the length, and neither another CPU nor the device may be accessing
    /// that descriptor. The doorbell orders this write before the device's read.
    #[inline]
    pub(crate) unsafe fn write(&self, index: u32, value: D) {
        // SAFETY: The index is in bounds, and the descriptor is the caller's.
        unsafe {
            self.descriptors
                .as_mut_ptr()
                .cast::<D>()
                .add(index as usize)
                .write(value)
        }
    }

    /// Returns the address of a slot.
    ///
    /// # Safety
    ///
    /// `index` must be below the length.
    #[inline]
    pub(crate) unsafe fn slot(&self, index: u32) -> *mut S {
        // SAFETY: The index is in bounds.
        unsafe { self.slots.get_unchecked(index as usize) }
            .get()
            .cast()
    }
}

#[cfg(CONFIG_KUNIT)]
#[kunit_tests(rust_net_ring)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_matches_remainders() -> Result {
        for size in [32, 48, 256] {
            let len = RingLen::new(size)?;
            for tail in 0..size {
                assert_eq!(len.next(tail), (tail + 1) % size);
                assert_eq!(len.previous(len.next(tail)), tail);
                for count in 0..size {
                    let head = (tail + count) % size;
                    assert_eq!(len.used(tail, head), count);
                    assert_eq!(len.free(tail, head), size - 1 - count);
                }
            }
        }
        Ok(())
    }

    #[test]
    fn impossible_lengths_are_refused() {
        assert!([0, 31, 32769, u32::MAX]
            .into_iter()
            .all(|len| RingLen::new(len).is_err()));
    }
}
