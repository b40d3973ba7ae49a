// SPDX-License-Identifier: GPL-2.0

//! Room for copies of small frames, which cost less to make than a mapping does.

use crate::{
    bindings,
    device::{
        Bound,
        Device, //
    },
    dma::{
        streaming::Span,
        Coherent,
        DmaAddress, //
    },
    prelude::*, //
};

/// The longest frame that is copied. That takes in TCP's acknowledgements, in a tunnel too.
pub(super) const MAX_LEN: u32 = 128;

/// How many copies there is room for. Each takes the place of the one that many before it.
pub(super) const COUNT: u32 = 128;

/// Memory that the device can always read. No copy crosses a page.
pub(super) struct Copies(Coherent<[u8]>);

impl Copies {
    pub(super) fn new(dev: &Device<Bound>) -> Result<Self> {
        let size = (COUNT * MAX_LEN) as usize;
        Coherent::zeroed_slice(dev, size, GFP_KERNEL | __GFP_NOWARN).map(Self)
    }

    /// Makes the copy with that `serial` number, and returns where the device finds it.
    ///
    /// # Safety
    ///
    /// The `len` bytes at `data` must be readable, and be at most [`MAX_LEN`]. No other CPU may be
    /// making a copy, and the device must be done with the one that this replaces. The doorbell
    /// orders this write before the device's read.
    #[inline(always)]
    pub(super) unsafe fn write(&self, serial: u32, data: *const u8, len: u32) -> Span {
        let offset = serial % COUNT * MAX_LEN;
        // SAFETY: There are `MAX_LEN` bytes at that offset, which are the caller's. A process may
        // be writing to the frame, so C copies it.
        unsafe {
            let place = self.0.as_mut_ptr().cast::<u8>().add(offset as usize);
            bindings::memcpy(place.cast(), data.cast(), len as usize);
        }
        let address = self.0.dma_address().wrapping_add(DmaAddress::from(offset));
        Span::new(address, len)
    }
}
