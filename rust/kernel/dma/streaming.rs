// SPDX-License-Identifier: GPL-2.0

//! Streaming DMA: lending ordinary memory to a device for one transfer.
//!
//! While a device owns a buffer, the CPU must not touch it. So a driver never holds both: the
//! buffer moves into a ring, which maps it, and all that the driver sees is a [`Span`] of bus
//! addresses to write into a descriptor. The ring unmaps the buffer when the device has finished
//! with it or has been cut off from the bus.
//!
//! The device is trusted to stay inside the spans that it is given, and the driver to pass them on
//! unchanged. Only an IOMMU can enforce that.
//!
//! Reference: <https://docs.kernel.org/core-api/dma-api-howto.html>

use super::DmaAddress;
use crate::{
    bindings,
    device::{
        Bound,
        Device, //
    },
    page::PAGE_SHIFT,
    prelude::*, //
};

const TO_DEVICE: bindings::dma_data_direction = bindings::dma_data_direction::DMA_TO_DEVICE;

/// Tells whether `dev` can run out of mappings while the system still has memory to map.
///
/// That is so if a mapping may take a bounce buffer, or if the device has fewer bus addresses than
/// there is memory, with an IOMMU or without. No mapping should then last longer than a transfer.
pub(crate) fn mappings_are_scarce(dev: &Device<Bound>) -> bool {
    let dev = dev.as_raw();
    // SAFETY: `dev` is valid.
    let (largest, mask, pages) = unsafe {
        (
            bindings::dma_max_mapping_size(dev),
            bindings::dma_get_mask(dev),
            bindings::totalram_pages(),
        )
    };
    // Memory that is plugged in later may be out of reach. The pool for that is made at boot.
    #[cfg(all(CONFIG_MEMORY_HOTPLUG, CONFIG_SWIOTLB))]
    if mask <= u32::MAX.into() {
        // SAFETY: `dev` is valid, and its pool is null or outlives it. C too reads the size with no
        // lock.
        let has_pool = unsafe {
            let pool = (*dev).dma_io_tlb_mem.cast::<bindings::io_tlb_mem>();
            !pool.is_null() && (&raw const (*pool).nslabs).read_volatile() != 0
        };
        if has_pool {
            return true;
        }
    }
    // Only swiotlb limits the size of a mapping.
    // CAST: `c_ulong` has at most 64 bits.
    largest != usize::MAX || pages as u64 > (mask >> PAGE_SHIFT) + 1
}

/// A range of bus addresses. It gives no access to the memory behind them.
///
/// # Examples
///
/// A device whose descriptors hold at most 4096 bytes takes a buffer in pieces:
///
/// ```
/// use kernel::dma::streaming::Span;
///
/// fn descriptors(mut buffer: Span, mut emit: impl FnMut(u64, u32)) {
///     while !buffer.is_empty() {
///         let piece = buffer.split_off_front(4096);
///         emit(piece.address(), piece.len());
///     }
/// }
/// ```
#[doc(alias = "dma_addr_t")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    address: u64,
    len: u32,
}

impl Span {
    #[inline]
    pub(crate) fn new(address: DmaAddress, len: u32) -> Self {
        // `DmaAddress` has 32 bits in some configurations.
        #[allow(clippy::useless_conversion)]
        let address = address.into();
        Self { address, len }
    }

    /// Returns the first bus address.
    #[inline]
    pub fn address(self) -> u64 {
        self.address
    }

    /// Returns the length in bytes.
    #[inline]
    pub fn len(self) -> u32 {
        self.len
    }

    /// Tells whether the length is 0.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Removes and returns the first `len` bytes, or all of them if there are fewer.
    #[inline]
    pub fn split_off_front(&mut self, len: u32) -> Self {
        let front = Self {
            address: self.address,
            len: len.min(self.len),
        };
        self.address = self.address.wrapping_add(front.len.into());
        self.len -= front.len;
        front
    }
}

/// Memory that a device may read. It must be given back with [`ToDevice::unmap`].
///
/// It does not hold the device or the memory, so that a ring can keep many at little cost.
///
/// # Invariants
///
/// `address` and `len` describe a live mapping of that `kind`.
#[must_use]
pub(crate) struct ToDevice {
    address: DmaAddress,
    len: u32,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    /// Made by `dma_map_single()`, in the direction `DMA_TO_DEVICE`.
    Single,
    /// Made by `dma_map_page()`, in that direction.
    Page,
    /// Part of a mapping that somebody else will end.
    Borrowed,
}

impl ToDevice {
    /// Maps `len` bytes at `data`.
    ///
    /// # Safety
    ///
    /// The bytes must be in the kernel's linear mapping, and stay allocated until they are
    /// unmapped.
    #[doc(alias = "dma_map_single")]
    #[inline]
    pub(crate) unsafe fn map(dev: &Device<Bound>, data: *const u8, len: u32) -> Result<Self> {
        let data = data.cast_mut().cast();
        // SAFETY: `dev` is bound, and the caller vouches for the memory.
        let address =
            unsafe { bindings::dma_map_single(dev.as_raw(), data, len as usize, TO_DEVICE) };
        Self::check(dev, address, len, Kind::Single)
    }

    /// Maps `len` bytes that start `offset` bytes into `page`.
    ///
    /// # Safety
    ///
    /// The bytes must be physically contiguous, and stay allocated until they are unmapped.
    #[doc(alias = "dma_map_page")]
    #[inline]
    pub(crate) unsafe fn map_page(
        dev: &Device<Bound>,
        page: *mut bindings::page,
        offset: u32,
        len: u32,
    ) -> Result<Self> {
        // SAFETY: `dev` is bound, and the caller vouches for the memory.
        let address = unsafe {
            bindings::dma_map_page(dev.as_raw(), page, offset as usize, len as usize, TO_DEVICE)
        };
        Self::check(dev, address, len, Kind::Page)
    }

    /// Shows the device what the CPU has written to memory that is mapped already.
    ///
    /// # Safety
    ///
    /// `span` must lie in a `DMA_BIDIRECTIONAL` mapping for `dev`.
    #[doc(alias = "dma_sync_single_for_device")]
    #[inline]
    pub(crate) unsafe fn sync(dev: &Device<Bound>, span: Span) {
        let both = bindings::dma_data_direction::DMA_BIDIRECTIONAL;
        // CAST: A span is made from a `DmaAddress`.
        let (address, len) = (span.address as DmaAddress, span.len as usize);
        // SAFETY: By the safety requirement.
        unsafe { bindings::dma_sync_single_for_device(dev.as_raw(), address, len, both) };
    }

    /// Stands for a part of a mapping that somebody else will end.
    ///
    /// # Safety
    ///
    /// `span` must lie in a mapping that outlives the result.
    #[inline]
    pub(crate) unsafe fn borrow(span: Span) -> Self {
        // CAST: A span is made from a `DmaAddress`.
        // INVARIANT: By the safety requirement.
        Self {
            address: span.address as DmaAddress,
            len: span.len,
            kind: Kind::Borrowed,
        }
    }

    #[inline]
    fn check(dev: &Device<Bound>, address: DmaAddress, len: u32, kind: Kind) -> Result<Self> {
        // SAFETY: `dev` is valid.
        if unsafe { bindings::dma_mapping_error(dev.as_raw(), address) } != 0 {
            return Err(ENOMEM);
        }
        // INVARIANT: The callers pass what they have just mapped, and that succeeded.
        Ok(Self { address, len, kind })
    }

    #[inline]
    pub(crate) fn span(&self) -> Span {
        Span::new(self.address, self.len)
    }

    /// Takes the memory back from the device.
    ///
    /// # Safety
    ///
    /// `dev` must be the device that this was mapped for.
    #[doc(alias("dma_unmap_single", "dma_unmap_page"))]
    #[inline]
    pub(crate) unsafe fn unmap(self, dev: &Device<Bound>) {
        let (dev, len) = (dev.as_raw(), self.len as usize);
        // SAFETY: This is a live mapping of that kind, and consuming `self` ends it only once.
        unsafe {
            match self.kind {
                Kind::Single => bindings::dma_unmap_single(dev, self.address, len, TO_DEVICE),
                Kind::Page => bindings::dma_unmap_page(dev, self.address, len, TO_DEVICE),
                Kind::Borrowed => {}
            }
        }
    }
}

#[cfg(CONFIG_KUNIT)]
#[kunit_tests(rust_dma_streaming)]
mod tests {
    use super::*;

    #[test]
    fn splitting_never_leaves_the_span() {
        let mut span = Span::new(0x1000, 10);
        assert_eq!(span.split_off_front(4), Span::new(0x1000, 4));
        assert_eq!(span.split_off_front(u32::MAX), Span::new(0x1004, 6));
        assert!(span.is_empty() && span.split_off_front(1).is_empty());
    }
}
