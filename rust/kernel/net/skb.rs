// SPDX-License-Identifier: GPL-2.0

//! Packets.
//!
//! An [`SkBuff`] is an owned value. Sending it, delivering it and dropping it all consume it, so it
//! cannot be used afterwards or freed twice.
//!
//! A packet has a linear part, which holds the headers, and may have page fragments after it. Only
//! the linear part is ever seen as a slice: a fragment can be a user page that changes at any time,
//! or device memory that the CPU cannot read.
//!
//! C header: [`include/linux/skbuff.h`](srctree/include/linux/skbuff.h)

use crate::{
    bindings,
    net::{
        context::irqs_disabled,
        ratelimit::net_ratelimit, //
    },
    prelude::*, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    ptr::NonNull,
    slice, //
};

mod drop_reason;
mod edit;
mod ethernet;
#[cfg(CONFIG_KUNIT = "y")]
pub(super) mod model;
mod offload;

pub(crate) use self::edit::sealed;
pub use self::{
    drop_reason::DropReason,
    edit::Editable,
    offload::{
        ipv4_pseudo_header_sum,
        ChecksumRequest,
        Segmentation, //
    }, //
};

/// The state of a packet that belongs to no callback. It may be kept, and sent to another thread.
///
/// Nothing that follows the packet's device or route is offered in this state, as the packet holds
/// no reference to either. One that a driver can hold has no buffer of a page pool.
pub enum Detached {}

/// The state of a packet that the stack has asked a device to transmit. It cannot leave that
/// callback.
///
/// During `'a`, `skb->dev` is that device, the packet's route (if it has one) is valid, and the
/// conditions of [`Bh`](super::context::Bh) hold. Its segments are never a chain of skbs, as no
/// device can have `NETIF_F_GSO_FRAGLIST` or `NETIF_F_GSO_SCTP`.
pub struct Tx<'a>(PhantomData<*mut &'a ()>);

/// The state of a packet that a driver has built from a received frame. It cannot leave the poll:
/// changing it may give buffers back to their pool, and so gives [`DropReason::DEV_READY`] while
/// interrupts are off.
///
/// It has no other user and no route.
pub struct Rx<'a>(PhantomData<*mut &'a ()>);

/// An owned packet, `struct sk_buff`.
///
/// The state `S` says where the packet came from, and so what may be done with it.
///
/// Name a reason with [`SkBuff::discard`] to drop a packet. One that just goes out of scope is
/// freed too, but with no reason, and a kernel with `CONFIG_DEBUG_NET` logs that.
///
/// # Examples
///
/// ```
/// use kernel::net::skb::{DropReason, SkBuff};
///
/// let mut skb = SkBuff::from_bytes(&[0x45, 0, 0, 4], GFP_KERNEL)?;
/// assert_eq!(skb.header(1), Ok(&[0x45][..]));
///
/// // A packet that is too short gives the reason to drop it with.
/// assert_eq!(skb.header(20), Err(DropReason::PKT_TOO_SMALL));
/// assert_eq!(skb.header(usize::MAX), Err(DropReason::PKT_TOO_SMALL));
///
/// if let Ok([_, tos]) = skb.header_mut(2) {
///     *tos = 0x10;
/// }
/// assert_eq!(skb.pad_to(6), Ok(()));
/// assert_eq!(skb.header(6), Ok(&[0x45, 0x10, 0, 4, 0, 0][..]));
///
/// skb.discard(DropReason::PKT_TOO_SMALL);
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// - `ptr` is a valid `sk_buff` that is on no list, and this value owns one reference to it.
/// - Any other user (pktgen keeps one) only reads it. So nothing is written to the `sk_buff` before
///   `unshare()` has succeeded, nor to its data, which clones share, before that is made writable.
/// - The bytes of the linear part are initialised.
/// - What the documentation of `S` says holds.
///
/// A driver can change any byte, and [add or remove](Editable) bytes. So nothing may be assumed of
/// what the headers say, and `protocol`, `mac_len` and the route may be out of date. Edits keep
/// this much true:
///
/// - The network header, the transport header and `csum_start` stay on the bytes that they were on.
///   If an edit disturbs those, the network header is the first byte, and the others are unset.
/// - A packet that is to be segmented, or has `CHECKSUM_PARTIAL`, still has all of its bytes from
///   the network header on, and no fewer of them are linear.
/// - The sum of a packet that has `CHECKSUM_COMPLETE` is that of its bytes.
/// - A packet that is to be segmented, and has a `frag_list` or a tunnel's headers, is unchanged
///   from its network header on.
/// - No header offset has overflowed its 16 bits.
#[doc(alias = "sk_buff")]
#[repr(transparent)]
pub struct SkBuff<S = Detached> {
    ptr: NonNull<bindings::sk_buff>,
    _state: PhantomData<S>,
}

// SAFETY: An `sk_buff` may be used and freed on any CPU. States that are tied to one are not
// `Send`.
unsafe impl<S: Send> Send for SkBuff<S> {}

// SAFETY: Methods on `&SkBuff` only read.
unsafe impl<S: Sync> Sync for SkBuff<S> {}

impl SkBuff {
    /// Allocates a packet that holds a copy of `data`.
    #[doc(alias = "alloc_skb", alias = "skb_put_data")]
    pub fn from_bytes(data: &[u8], flags: crate::alloc::Flags) -> Result<Self> {
        // The allocator adds to the length in an `unsigned int`.
        let len = i32::try_from(data.len())?.unsigned_abs();
        // SAFETY: Any length and flags may be passed.
        let ptr = NonNull::new(unsafe { bindings::alloc_skb(len, flags.as_raw()) });
        let ptr = ptr.ok_or(ENOMEM)?;
        // SAFETY: The packet is new and linear, with `len` bytes of tailroom.
        unsafe { bindings::skb_put_data(ptr.as_ptr(), data.as_ptr().cast(), len) };
        // SAFETY: We own the only reference, and have just written all of the data.
        Ok(unsafe { Self::from_raw(ptr.as_ptr()) })
    }
}

impl<S> SkBuff<S> {
    /// Takes over a packet from C.
    ///
    /// # Safety
    ///
    /// `ptr` must meet the type's invariants, and the caller gives up its reference.
    #[inline]
    pub(crate) unsafe fn from_raw(ptr: *mut bindings::sk_buff) -> Self {
        // INVARIANT: The caller vouches for `ptr`.
        Self {
            // SAFETY: A valid pointer is not null.
            ptr: unsafe { NonNull::new_unchecked(ptr) },
            _state: PhantomData,
        }
    }

    /// Hands the packet, and our reference to it, to C.
    #[inline]
    pub(crate) fn into_raw(self) -> *mut bindings::sk_buff {
        ManuallyDrop::new(self).as_raw()
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut bindings::sk_buff {
        self.ptr.as_ptr()
    }

    /// Returns the `headers` group of the `sk_buff`. Its bitfields are only for C to touch.
    #[inline]
    pub(crate) fn fields(&self) -> *mut bindings::sk_buff__bindgen_ty_4__bindgen_ty_2 {
        // CAST: Every member of a union is at its start.
        // SAFETY: The packet is valid, by the invariant, and nothing is read.
        unsafe { &raw mut (*self.as_raw()).__bindgen_anon_4.headers }.cast()
    }

    /// Returns `skb_shinfo()`, which is valid until the packet is next changed.
    #[inline]
    pub(crate) fn shared_info(&self) -> *mut bindings::skb_shared_info {
        let skb = self.as_raw();
        #[cfg(CONFIG_64BIT)]
        // SAFETY: The packet is valid, and `end` is an offset into the buffer at `head`.
        let end = unsafe { (*skb).head.add((*skb).end as usize) };
        #[cfg(not(CONFIG_64BIT))]
        // SAFETY: The packet is valid.
        let end = unsafe { (*skb).end };
        end.cast()
    }

    /// Sets `skb->dev`.
    ///
    /// # Safety
    ///
    /// The skb must not be shared, and nothing may follow `skb->dev` after `dev` is freed.
    #[inline]
    pub(crate) unsafe fn set_dev(&mut self, dev: *mut bindings::net_device) {
        // SAFETY: The skb is valid, and nobody else uses it.
        let link = unsafe { &mut (*self.as_raw()).__bindgen_anon_1.__bindgen_anon_1 };
        link.__bindgen_anon_1.dev = dev;
    }

    /// Returns `skb_headroom()`, which is also the header offset that stands for the first byte.
    #[inline]
    pub(crate) fn headroom(&self) -> usize {
        // SAFETY: The skb is valid, and only we may write to it.
        unsafe {
            (*self.as_raw())
                .data
                .addr()
                .wrapping_sub((*self.as_raw()).head.addr())
        }
    }

    /// Returns the length of the packet, fragments included.
    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        // SAFETY: The packet is valid, and only we may write to it.
        unsafe { (*self.as_raw()).len as usize }
    }

    /// Returns the linear part. It may be shorter than the headers; see [`SkBuff::header`].
    #[doc(alias = "skb_headlen")]
    #[inline]
    pub fn linear(&self) -> &[u8] {
        let skb = self.as_raw();
        // SAFETY: `len - data_len` bytes at `data` are initialised, by the invariant. The owner of
        // a clone copies them before it writes, and we need `&mut self` to write or to move them.
        unsafe {
            let len = (*skb).len.wrapping_sub((*skb).data_len);
            slice::from_raw_parts((*skb).data, len as usize)
        }
    }

    /// Returns the number of page fragments.
    #[doc(alias = "nr_frags")]
    #[inline]
    pub fn fragment_count(&self) -> usize {
        // SAFETY: The shared information is valid, and is not changed while it is shared.
        usize::from(unsafe { (*self.shared_info()).nr_frags })
    }

    /// Makes us the only user of the `sk_buff`. Its data may still be shared with clones.
    ///
    /// Every change starts with this, so it also refuses one that the context does not allow.
    #[inline]
    pub(crate) fn unshare(&mut self) -> Result<(), DropReason> {
        if irqs_disabled() && self.may_have_borrowed_buffers() {
            return Err(DropReason::DEV_READY);
        }
        // SAFETY: The packet is valid.
        if unsafe { bindings::skb_shared(self.as_raw()) } {
            self.replace_with_clone()?;
        }
        Ok(())
    }

    /// A change can give a buffer back to a page pool or to a zero-copy sender, and either may turn
    /// bottom halves on.
    #[cold]
    fn may_have_borrowed_buffers(&self) -> bool {
        let info = self.shared_info();
        // SAFETY: The packet and its shared information are valid, and only we may write to them.
        unsafe {
            bindings::skb_pp_recycle_get(self.as_raw())
                || !(*info).frag_list.is_null()
                || u32::from((*info).flags) & bindings::SKBFL_ZEROCOPY_ENABLE != 0
        }
    }

    #[cold]
    fn replace_with_clone(&mut self) -> Result<(), DropReason> {
        // SAFETY: The packet is valid. `skb_share_check()` clones a shared packet in the same way.
        let clone = unsafe { bindings::skb_clone(self.as_raw(), GFP_ATOMIC.as_raw()) };
        let clone = NonNull::new(clone).ok_or(DropReason::NOMEM)?;
        // INVARIANT: We own the clone's only reference. It has the same data, device and route.
        let shared = core::mem::replace(&mut self.ptr, clone);
        // SAFETY: We owned one reference to `shared`. This call is allowed in any context.
        unsafe { bindings::dev_consume_skb_any(shared.as_ptr()) };
        Ok(())
    }

    /// Readies the packet for its fragments to be moved to the linear part.
    #[inline]
    fn prepare_to_pull(&mut self) -> Result<(), DropReason> {
        // `skb_segment()` makes a segment of each packet in the chain, and crashes if any is gone.
        // SAFETY: The shared information is valid, and is not changed while it is shared.
        if u32::from(unsafe { (*self.shared_info()).gso_size }) == bindings::GSO_BY_FRAGS {
            return Err(DropReason::DEV_HDR);
        }
        self.unshare()
    }

    /// Returns the first `len` bytes, after moving them to the linear part if need be.
    ///
    /// The payload of an SCTP packet that is still to be segmented cannot be moved, and gives
    /// [`DropReason::DEV_HDR`]. So does padding such a packet.
    #[doc(alias = "pskb_may_pull")]
    #[inline]
    pub fn header(&mut self, len: usize) -> Result<&[u8], DropReason> {
        if len > self.linear().len() {
            self.pull_fragments(len)?;
        }
        self.linear().get(..len).ok_or(DropReason::PKT_TOO_SMALL)
    }

    #[cold]
    fn pull_fragments(&mut self, len: usize) -> Result<(), DropReason> {
        if len > self.len() {
            return Err(DropReason::PKT_TOO_SMALL);
        }
        self.prepare_to_pull()?;
        // CAST: `len` is at most the packet's length, an `unsigned int`.
        // SAFETY: The packet is valid and not shared. `&mut self` shows that no slice of it exists.
        let pulled = unsafe { bindings::pskb_may_pull(self.as_raw(), len as u32) };
        pulled.then_some(()).ok_or(DropReason::NOMEM)
    }

    /// Returns the first `len` bytes for writing, after copying them if a clone shares them.
    ///
    /// A packet that is still to be segmented is first made linear if it is a chain of skbs. One
    /// that is also SCTP, or has the headers of a tunnel, gives [`DropReason::DEV_HDR`].
    #[doc(alias = "skb_ensure_writable")]
    #[inline]
    pub fn header_mut(&mut self, len: usize) -> Result<&mut [u8], DropReason> {
        self.header(len)?;
        if self.is_gso() {
            // Segmentation trusts that the outer headers end where the inner ones start.
            // SAFETY: The skb is valid.
            if unsafe { bindings::skb_encapsulation_get(self.as_raw()) } {
                return Err(DropReason::DEV_HDR);
            }
            // A changed header length moves the segments off the boundaries of the chain, and
            // `skb_segment()` can then crash, even with `SKB_GSO_DODGY`.
            // SAFETY: The shared information is valid, and is not changed while it is shared.
            if !unsafe { (*self.shared_info()).frag_list }.is_null() {
                self.pull_fragments(self.len())?;
            }
        }
        self.make_writable(len)?;
        let skb = self.as_raw();
        // SAFETY: The skb is not shared. Its first `len` bytes are linear, and no clone reads them.
        // They stay where they are while `self` is borrowed.
        unsafe {
            if bindings::skb_ip_summed_get(skb) == bindings::CHECKSUM_COMPLETE {
                bindings::skb_ip_summed_set(skb, bindings::CHECKSUM_NONE);
            }
            Ok(slice::from_raw_parts_mut((*skb).data, len))
        }
    }

    /// Unshares the skb, and makes its first `len` bytes linear and ours alone. Whoever then writes
    /// to them must keep its offloads and its sum right.
    #[inline]
    pub(crate) fn make_writable(&mut self, len: usize) -> Result<(), DropReason> {
        self.header(len)?;
        self.unshare()?;
        // CAST: `header()` has checked `len` against the packet's length, an `unsigned int`.
        // SAFETY: The skb is valid and not shared. `&mut self` shows that no slice of it exists.
        match unsafe { bindings::skb_ensure_writable(self.as_raw(), len as u32) } {
            0 => Ok(()),
            _ => Err(DropReason::NOMEM),
        }
    }

    #[inline]
    fn is_gso(&self) -> bool {
        // SAFETY: The shared information is valid, and is not changed while it is shared.
        unsafe { (*self.shared_info()).gso_size != 0 }
    }

    /// Copies bytes from `offset` on into `out`, wherever in the packet they are. Unlike
    /// [`SkBuff::header`], this leaves the packet as it is.
    ///
    /// Fragments that the CPU cannot read give [`DropReason::DEV_HDR`].
    #[doc(alias = "skb_copy_bits", alias = "skb_header_pointer")]
    #[inline]
    pub fn copy_bits(&self, offset: usize, out: &mut [u8]) -> Result<(), DropReason> {
        let end = offset.checked_add(out.len());
        if end.is_none_or(|end| end > self.len() || c_int::try_from(end).is_err()) {
            return Err(DropReason::PKT_TOO_SMALL);
        }
        // CAST: Their sum fits, as just checked.
        let (offset, len) = (offset as c_int, out.len() as c_int);
        // SAFETY: The skb is valid, and `out` has room for `len` bytes.
        match unsafe {
            bindings::skb_copy_bits(self.as_raw(), offset, out.as_mut_ptr().cast(), len)
        } {
            0 => Ok(()),
            _ => Err(DropReason::DEV_HDR),
        }
    }

    /// Appends zeroes until the packet is at least `len` bytes long.
    #[doc(alias = "skb_put_padto")]
    #[inline]
    pub fn pad_to(&mut self, len: u16) -> Result<(), DropReason> {
        if self.len() >= usize::from(len) {
            return Ok(());
        }
        self.prepare_to_pull()?;
        // SAFETY: The packet is valid and not shared. `&mut self` shows that no slice of it exists.
        // With `false` it stays ours on failure.
        match unsafe { bindings::__skb_put_padto(self.as_raw(), len.into(), false) } {
            0 => Ok(()),
            _ => Err(DropReason::NOMEM),
        }
    }

    /// Drops the packet, and tells the drop monitor why.
    #[doc(alias = "kfree_skb_reason", alias = "dev_kfree_skb_any_reason")]
    #[inline]
    pub fn discard(self, reason: DropReason) {
        // SAFETY: We pass on our reference. This call is allowed in any context.
        unsafe { bindings::dev_kfree_skb_any_reason(self.into_raw(), reason.as_raw()) };
    }

    /// Frees a packet that has served its purpose. This does not count as a drop.
    #[doc(alias = "consume_skb", alias = "dev_consume_skb_any")]
    #[inline]
    pub fn consume(self) {
        // SAFETY: We pass on our reference. This call is allowed in any context.
        unsafe { bindings::dev_consume_skb_any(self.into_raw()) };
    }
}

impl<S> Drop for SkBuff<S> {
    #[inline]
    fn drop(&mut self) {
        if cfg!(CONFIG_DEBUG_NET) && net_ratelimit() {
            pr_warn!("net: a packet went out of scope with no drop reason\n");
        }
        let reason = DropReason::NOT_SPECIFIED.as_raw();
        // SAFETY: We give up our reference. This call is allowed in any context.
        unsafe { bindings::dev_kfree_skb_any_reason(self.as_raw(), reason) };
    }
}

#[cfg(CONFIG_KUNIT)]
#[kunit_tests(rust_net_skb)]
mod tests {
    use super::*;

    #[test]
    fn writing_leaves_a_clone_alone() -> Result {
        let mut skb = SkBuff::from_bytes(&[1, 2, 3], GFP_KERNEL)?;
        // SAFETY: The packet is valid.
        let clone = unsafe { bindings::skb_clone(skb.as_raw(), GFP_KERNEL.as_raw()) };
        // SAFETY: We own the only reference to the clone.
        let clone: SkBuff =
            unsafe { SkBuff::from_raw(NonNull::new(clone).ok_or(ENOMEM)?.as_ptr()) };

        skb.header_mut(2).map_err(|_| ENOMEM)?.fill(9);
        assert_eq!(skb.linear(), [9, 9, 3]);
        assert_eq!(clone.linear(), [1, 2, 3]);
        skb.consume();
        clone.consume();
        Ok(())
    }

    #[test]
    #[cfg(CONFIG_PAGE_POOL)]
    fn a_pools_packet_cannot_change_with_interrupts_off() -> Result {
        let mut plain = SkBuff::from_bytes(&[1, 2, 3], GFP_KERNEL)?;
        let mut pooled = SkBuff::from_bytes(&[1, 2, 3], GFP_KERNEL)?;
        // SAFETY: The packet is ours alone. The core checks each buffer before it recycles it.
        unsafe { bindings::skb_mark_for_recycle(pooled.as_raw()) };
        let changes = |skb: &mut SkBuff| {
            let written = skb.header_mut(1).map(|bytes| bytes.fill(9));
            [
                written,
                skb.trim(2),
                skb.push(&[8]),
                skb.put(&[7]),
                skb.pad_to(5),
            ]
        };

        let interrupts = crate::interrupt::local_interrupt_disable();
        let results = (changes(&mut plain), changes(&mut pooled));
        drop(interrupts);
        assert_eq!(results, ([Ok(()); 5], [Err(DropReason::DEV_READY); 5]));
        assert_eq!(pooled.linear(), [1, 2, 3]);
        assert_eq!(changes(&mut pooled), [Ok(()); 5]);
        assert_eq!(pooled.linear(), [8, 9, 2, 7, 0]);
        plain.consume();
        pooled.consume();
        Ok(())
    }

    #[test]
    fn a_zero_copy_packet_cannot_change_with_interrupts_off() -> Result {
        let mut skb = SkBuff::from_bytes(&[1, 2, 3], GFP_KERNEL)?;
        // CAST: The flags are a byte.
        // SAFETY: The packet is ours alone. The core allows the flag with no `ubuf_info`.
        unsafe { (*skb.shared_info()).flags = bindings::SKBFL_ZEROCOPY_ENABLE as u8 };

        let interrupts = crate::interrupt::local_interrupt_disable();
        let result = skb.trim(2);
        drop(interrupts);
        assert_eq!(result, Err(DropReason::DEV_READY));
        skb.consume();
        Ok(())
    }

    #[test]
    fn padding_leaves_another_user_alone() -> Result {
        let mut skb = SkBuff::from_bytes(&[1], GFP_KERNEL)?;
        // SAFETY: The packet is valid. `other` owns the reference that we add, and only reads.
        let other: SkBuff = unsafe {
            bindings::refcount_inc(&raw mut (*skb.as_raw()).users);
            SkBuff::from_raw(skb.as_raw())
        };

        assert_eq!(skb.pad_to(3), Ok(()));
        assert_eq!(skb.linear(), [1, 0, 0]);
        assert_eq!(other.linear(), [1]);
        skb.consume();
        other.consume();
        Ok(())
    }
}
