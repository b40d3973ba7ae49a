// SPDX-License-Identifier: GPL-2.0

//! Adding bytes to a packet, and removing them.

use super::{
    Detached,
    DropReason,
    Rx,
    SkBuff,
    Tx, //
};
use crate::{
    bindings,
    error::to_result,
    prelude::*, //
};
use core::ptr;

/// The furthest into its buffer that an edit leaves a header. Offsets are kept in 16 bits, and the
/// stack adds headers of its own. This is `SKB_MAX_RX_HEADROOM`.
const MAX_OFFSET: usize = u16::MAX as usize / 2;

/// The longest that appending makes a packet, which is well above any MTU.
const MAX_LEN: usize = 1 << 17;

/// The value of a header offset that is not set.
const UNSET: u16 = !0;

pub(crate) mod sealed {
    /// Only for a state in which the packet may have any length, and its device and its route are
    /// each null or valid.
    pub trait Editable {}
}

/// A state in which a packet may get longer or shorter.
///
/// An edit in the link-layer header, which ends where the network header starts, keeps the packet's
/// offloads. Any other would make them wrong. So it first fills in a checksum that was left to the
/// device, and is refused with [`DropReason::DEV_HDR`] if the packet is still to be segmented. A
/// driver that makes such edits offers no segmentation.
///
/// A range that is not in the packet gives [`DropReason::PKT_TOO_SMALL`]. Moving the headers more
/// than 32 KiB into the buffer, or appending beyond 128 KiB, gives [`DropReason::PKT_TOO_BIG`]. An
/// edit that fails has added and removed nothing, and no edit changes a clone.
///
/// # Examples
///
/// ```
/// use kernel::net::skb::{DropReason, SkBuff};
///
/// let mut skb = SkBuff::from_bytes(b"ace", GFP_KERNEL)?;
/// assert_eq!(skb.push(b"<"), Ok(()));
/// assert_eq!(skb.insert(2, b"b"), Ok(()));
/// assert_eq!(skb.put(b">>"), Ok(()));
/// assert_eq!(skb.linear(), b"<abce>>");
///
/// assert_eq!(skb.pull(1), Ok(()));
/// assert_eq!(skb.remove(2, 1), Ok(()));
/// assert_eq!(skb.trim(3), Ok(()));
/// assert_eq!(skb.pull(4), Err(DropReason::PKT_TOO_SMALL));
///
/// let mut last = [0; 2];
/// assert_eq!(skb.copy_bits(1, &mut last), Ok(()));
/// assert_eq!(&last, b"be");
/// skb.consume();
/// # Ok::<(), Error>(())
/// ```
pub trait Editable: sealed::Editable {}

impl<S: sealed::Editable> Editable for S {}

impl sealed::Editable for Detached {}
impl sealed::Editable for Tx<'_> {}
impl sealed::Editable for Rx<'_> {}

impl<S: Editable> SkBuff<S> {
    /// Puts `bytes` in front of the packet. This copies the linear part if there is too little
    /// headroom, or if a clone shares it.
    #[doc(alias = "skb_push", alias = "skb_cow_head")]
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), DropReason> {
        self.splice(0, 0, bytes)
    }

    /// Removes the first `len` bytes.
    #[doc(alias = "skb_pull", alias = "skb_pull_rcsum")]
    #[inline]
    pub fn pull(&mut self, len: usize) -> Result<(), DropReason> {
        self.splice(0, len, &[])
    }

    /// Puts `bytes` after the first `at` bytes, as for a tag in an Ethernet header.
    #[doc(alias = "__vlan_insert_inner_tag")]
    #[inline]
    pub fn insert(&mut self, at: usize, bytes: &[u8]) -> Result<(), DropReason> {
        self.splice(at, 0, bytes)
    }

    /// Removes the `len` bytes that follow the first `at`.
    #[doc(alias = "vlan_remove_tag")]
    #[inline]
    pub fn remove(&mut self, at: usize, len: usize) -> Result<(), DropReason> {
        self.splice(at, len, &[])
    }

    /// Appends `bytes`. This makes the packet linear.
    #[doc(alias = "skb_put", alias = "skb_put_data")]
    pub fn put(&mut self, bytes: &[u8]) -> Result<(), DropReason> {
        if bytes.is_empty() {
            return Ok(());
        }
        let old_len = self.len();
        let new_len = old_len.saturating_add(bytes.len());
        if new_len > MAX_LEN {
            return Err(DropReason::PKT_TOO_BIG);
        }
        self.end_offloads()?;
        let skb = self.as_raw();
        // CAST: Checked above.
        // SAFETY: The skb is not shared. `&mut self` shows that no slice of it exists. With `false`
        // it stays ours on failure.
        if unsafe { bindings::__skb_put_padto(skb, new_len as u32, false) } != 0 {
            return Err(DropReason::NOMEM);
        }
        // SAFETY: The skb is now linear, has no clone, and ends in as many zeroes as there are
        // `bytes`, which cannot borrow from it.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), (*skb).data.add(old_len), bytes.len());
            self.change_sum(|sum| add(sum, shift(sum_at(bytes.as_ptr(), bytes.len()), old_len)));
        }
        Ok(())
    }

    /// Removes all but the first `len` bytes.
    #[doc(alias = "skb_trim", alias = "pskb_trim_rcsum")]
    pub fn trim(&mut self, len: usize) -> Result<(), DropReason> {
        if len >= self.len() {
            return (len == self.len())
                .then_some(())
                .ok_or(DropReason::PKT_TOO_SMALL);
        }
        self.end_offloads()?;
        let cuts_header = self.last_header() >= self.headroom() + len;
        // CAST: `len` is less than the packet's length, an `unsigned int`.
        // SAFETY: The skb is not shared. `&mut self` shows that no slice of it exists.
        if unsafe { bindings::pskb_trim_rcsum(self.as_raw(), len as u32) } != 0 {
            return Err(DropReason::NOMEM);
        }
        if cuts_header {
            // SAFETY: `end_offloads()` has succeeded.
            unsafe { self.forget_headers() };
        }
        Ok(())
    }

    /// Replaces the `len` bytes at `at` by `bytes`. What comes before them moves, so that the rest
    /// stays where the header offsets say that it is.
    fn splice(&mut self, at: usize, len: usize, bytes: &[u8]) -> Result<(), DropReason> {
        let end = at.checked_add(len).filter(|&end| end <= self.len());
        let end = end.ok_or(DropReason::PKT_TOO_SMALL)?;
        if len == 0 && bytes.is_empty() {
            return Ok(());
        }
        if self.last_header().max(self.headroom() + end) + bytes.len() > MAX_OFFSET {
            return Err(DropReason::PKT_TOO_BIG);
        }
        let keeps_headers = self.link_header_len().is_some_and(|link| end <= link);
        match keeps_headers && !self.is_chain_of_segments() {
            true => self.unshare()?,
            false => self.end_offloads()?,
        }

        let (skb, fields) = (self.as_raw(), self.fields());
        // SAFETY: The skb is valid.
        let had_transport = unsafe { (*fields).transport_header } != UNSET;
        self.header(end)?;
        let new_end = at + bytes.len();
        // CAST: Both lengths are below `MAX_OFFSET`.
        let (grow, shrink) = (bytes.len() as u32, len as u32);
        if new_end != 0 {
            self.make_writable(end)?;
            // SAFETY: The skb is not shared. `&mut self` shows that no slice of it exists.
            if unsafe { bindings::skb_cow_head(skb, grow) } != 0 {
                return Err(DropReason::NOMEM);
            }
        }

        // CAST: The headroom is little more than `MAX_OFFSET`, at most.
        // SAFETY: The skb is not shared, and its first `end` bytes are linear. Unless nothing is
        // written, they and `grow` bytes of headroom are ours alone, and `bytes` cannot borrow from
        // them. The new first `new_end` bytes are all written before they are summed.
        unsafe {
            let old = (*skb).data;
            self.change_sum(|sum| add(sum, !sum_at(old, end)));
            bindings::skb_push(skb, grow);
            let new = bindings::skb_pull(skb, shrink).cast::<u8>();
            ptr::copy(old, new, at);
            ptr::copy_nonoverlapping(bytes.as_ptr(), new.add(at), bytes.len());
            self.change_sum(|rest| add(sum_at(new, new_end), shift(rest, len + bytes.len())));

            (*fields).mac_header = self.headroom() as u16;
            // XDP's metadata was just in front of the packet. Pushing may leave it no room.
            if new_end != 0 && (*self.shared_info()).meta_len != 0 {
                (*self.shared_info()).meta_len = 0;
            }
            // Making headroom adds to this offset even if it is not set.
            if !had_transport {
                (*fields).transport_header = UNSET;
            }
        }
        if !keeps_headers {
            // INVARIANT: The offsets that the edit has disturbed go.
            // SAFETY: `end_offloads()` has succeeded.
            unsafe { self.forget_headers() };
        }
        Ok(())
    }

    /// Updates the sum of a packet that has `CHECKSUM_COMPLETE`.
    ///
    /// # Safety
    ///
    /// The skb must not be shared.
    #[inline]
    unsafe fn change_sum(&mut self, change: impl FnOnce(u32) -> u32) {
        if self.ip_summed() == bindings::CHECKSUM_COMPLETE {
            // SAFETY: The skb is ours alone, and `CHECKSUM_COMPLETE` selects this member.
            let sum = unsafe { &mut (*self.fields()).__bindgen_anon_1.csum };
            *sum = change(*sum);
        }
    }

    /// Tells whether each segment is an skb of its own, with only the headroom that it came with.
    #[inline]
    pub(crate) fn is_chain_of_segments(&self) -> bool {
        // SAFETY: The shared information is valid, and is not changed while it is shared.
        let (size, kind) = unsafe {
            (
                (*self.shared_info()).gso_size,
                (*self.shared_info()).gso_type,
            )
        };
        u32::from(size) == bindings::GSO_BY_FRAGS
            || (size != 0 && kind & bindings::SKB_GSO_FRAGLIST.unsigned_abs() != 0)
    }

    /// Returns the offset of the network header, if that is in the packet and no checksum starts
    /// before it.
    #[inline]
    pub(super) fn link_header_len(&self) -> Option<usize> {
        // SAFETY: The skb is valid, and only we may write to it.
        let network = unsafe { (*self.fields()).network_header };
        let len = self.offset_of(network);
        (len <= self.len() && self.checksum_start().is_none_or(|start| start >= network))
            .then_some(len)
    }

    /// Returns the largest of the header offsets, which count from the head of the buffer.
    #[inline]
    fn last_header(&self) -> usize {
        let fields = self.fields();
        // SAFETY: The skb is valid, and only we may write to it.
        let (network, transport, inner) = unsafe {
            let inner = bindings::skb_encapsulation_get(self.as_raw())
                .then(|| (*fields).inner_transport_header);
            ((*fields).network_header, (*fields).transport_header, inner)
        };
        [Some(transport), inner, self.checksum_start()]
            .into_iter()
            .flatten()
            .filter(|&offset| offset != UNSET)
            .fold(network, u16::max)
            .into()
    }

    /// Unshares the skb, and leaves it with no work for a device to do.
    pub(super) fn end_offloads(&mut self) -> Result<(), DropReason> {
        if self.is_gso() {
            return Err(DropReason::DEV_HDR);
        }
        self.unshare()?;
        if self.checksum_start().is_none() {
            return Ok(());
        }
        // SAFETY: The skb is not shared, and asks for a checksum. `&mut self` shows that no slice
        // of it exists. It stays ours on failure.
        match to_result(unsafe { bindings::skb_csum_hwoffload_help(self.as_raw(), 0) }) {
            Ok(()) => Ok(()),
            Err(ENOMEM) => Err(DropReason::NOMEM),
            Err(_) => Err(DropReason::DEV_HDR),
        }
    }

    /// Drops all that the skb knows of its headers: where they are, their hash, and that their
    /// checksum was right.
    ///
    /// # Safety
    ///
    /// `end_offloads()` must have succeeded.
    pub(super) unsafe fn forget_headers(&mut self) {
        let (skb, fields) = (self.as_raw(), self.fields());
        // CAST: As in `skb_reset_network_header()`; the headroom is kept within 16 bits.
        // SAFETY: The skb is not shared, and no offload needs the offsets.
        unsafe {
            (*fields).network_header = self.headroom() as u16;
            (*fields).transport_header = UNSET;
            bindings::skb_encapsulation_set(skb, false);
            bindings::__skb_reset_checksum_unnecessary(skb);
            bindings::skb_clear_hash(skb);
        }
    }
}

/// `csum_add()`.
#[inline]
fn add(a: u32, b: u32) -> u32 {
    let (sum, carry) = a.overflowing_add(b);
    sum + u32::from(carry)
}

/// `csum_shift()`: returns the sum of the same bytes, once they have moved by `distance`.
#[inline]
fn shift(sum: u32, distance: usize) -> u32 {
    sum.rotate_right(if distance % 2 == 1 { 8 } else { 0 })
}

/// `csum_partial()`.
///
/// # Safety
///
/// `data` must be readable for `len` bytes, and `len` must be at most `MAX_LEN`.
#[inline]
unsafe fn sum_at(data: *const u8, len: usize) -> u32 {
    // CAST: `MAX_LEN` fits.
    // SAFETY: The bytes are readable.
    unsafe { bindings::csum_partial(data.cast(), len as c_int, 0) }
}
