// SPDX-License-Identifier: GPL-2.0

//! A value that is read without a lock, and replaced as a whole under RCU.
//!
//! C header: [`include/linux/rcupdate.h`](srctree/include/linux/rcupdate.h)

use crate::{
    alloc::Flags,
    bindings,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Full, //
        },
        rcu, //
    },
    types::Opaque, //
};
use core::{
    marker::PhantomData,
    ptr, //
};

/// Proof of an RCU read-side critical section, such as an [`rcu::Guard`].
///
/// # Safety
///
/// Whoever has a reference to the value must be in one read-side critical section for as long as
/// the reference lives. A region with preemption, softirqs or interrupts disabled counts as one.
pub unsafe trait ReadSection {}

// SAFETY: The lock is held while the guard exists, and no reference to it can leave the thread.
unsafe impl ReadSection for rcu::Guard {}

/// `head` is first because `kvfree_call_rcu()` needs it near the start.
#[repr(C)]
struct Node<T> {
    head: Opaque<bindings::kvfree_rcu_head>,
    value: T,
}

/// A value that is ready to be published, so that publishing it cannot fail.
pub struct Draft<T>(KBox<Node<T>>);

impl<T: Copy> Draft<T> {
    /// Allocates room for `value`.
    pub fn new(value: T, flags: Flags) -> Result<Self> {
        let head = Opaque::zeroed();
        Ok(Self(KBox::new(Node { head, value }, flags)?))
    }

    /// Replaces the value.
    pub fn set(&mut self, value: T) {
        self.0.value = value;
    }

    fn into_raw(self) -> *mut c_void {
        KBox::into_raw(self.0).cast()
    }
}

/// A value that is replaced as a whole, under RCU. Readers see the old one or the new one, never a
/// mix. Nobody waits, so it may also be replaced in atomic context.
///
/// # Examples
///
/// ```
/// use kernel::sync::{published::{Draft, Published}, rcu};
///
/// let range = Published::new(Draft::new((1, 10), GFP_KERNEL)?);
/// let draft = Draft::new((20, 30), GFP_KERNEL)?;
/// assert_eq!(range.get(), (1, 10));
///
/// range.publish(draft);
/// assert_eq!(*range.read(&rcu::read_lock()), (20, 30));
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// `node` comes from a `Draft<T>`, and its value is never written. Whoever swaps it out owns it,
/// and frees it no sooner than an RCU grace period later.
pub struct Published<T: Copy> {
    node: Atomic<*mut c_void>,
    _value: PhantomData<*mut T>,
}

// SAFETY: This owns a `T`.
unsafe impl<T: Copy + Send> Send for Published<T> {}

// SAFETY: Through a reference, other threads borrow the value, and move values in and out.
unsafe impl<T: Copy + Send + Sync> Sync for Published<T> {}

impl<T: Copy> Published<T> {
    /// Publishes the first value.
    pub fn new(first: Draft<T>) -> Self {
        // INVARIANT: The node comes from a draft.
        Self {
            node: Atomic::new(first.into_raw()),
            _value: PhantomData,
        }
    }

    #[inline]
    fn current(&self) -> *const T {
        let node = self.node.load(Acquire).cast::<Node<T>>();
        node.wrapping_byte_add(core::mem::offset_of!(Node<T>, value))
            .cast()
    }

    /// Borrows the current value.
    #[doc(alias = "rcu_dereference")]
    #[inline]
    pub fn read<'a>(&'a self, _section: &'a impl ReadSection) -> &'a T {
        // SAFETY: By the guarantee of `ReadSection`, no grace period that begins after this load
        // ends during `'a`, so the node stays.
        unsafe { &*self.current() }
    }

    /// Returns a copy of the current value.
    pub fn get(&self) -> T {
        *self.read(&rcu::read_lock())
    }

    /// Tells whether `value`, which came from [`Published::read`], has not been replaced since.
    ///
    /// This is ordered after all earlier accesses, as a replacement is before all later ones. So
    /// if a reader caches something and then finds `true`, a writer that replaces the value and
    /// then clears the cache will clear what was cached.
    pub fn is_current(&self, value: &T) -> bool {
        crate::sync::barrier::smp_mb(crate::sync::barrier::Full);
        ptr::eq(self.current(), value)
    }

    /// Replaces the value.
    #[doc(alias = "rcu_replace_pointer", alias = "kfree_rcu")]
    pub fn publish(&self, draft: Draft<T>) {
        // INVARIANT: The new node comes from a draft.
        let old = self.node.xchg(draft.into_raw(), Full);
        // SAFETY: We have swapped `old` out.
        unsafe { Self::retire(old) };
    }

    /// Replaces the value if it is still `seen`, which came from [`Published::read`]. Tells whether
    /// it did.
    pub fn publish_over(&self, seen: &T, draft: Draft<T>) -> bool {
        let offset = core::mem::offset_of!(Node<T>, value);
        let seen = ptr::from_ref(seen).cast_mut().wrapping_byte_sub(offset);
        let new = draft.into_raw();
        // INVARIANT: The new node comes from a draft.
        let result = self.node.cmpxchg(seen.cast(), new, Full);
        // SAFETY: We have swapped the old node out, or else still own the new one.
        unsafe { Self::retire(result.unwrap_or(new)) };
        result.is_ok()
    }

    /// Frees a node after a grace period. No code of the module is needed for that, as a `T` is
    /// `Copy`, so the module may be unloaded meanwhile.
    ///
    /// # Safety
    ///
    /// The caller must own `node`, which came from a `Draft<T>`.
    unsafe fn retire(node: *mut c_void) {
        // SAFETY: The node is from `kmalloc()` and starts with its head, which no reader borrows.
        // With a head, this call does not sleep.
        unsafe { bindings::kvfree_call_rcu(node.cast(), node) };
    }
}

impl<T: Copy> Drop for Published<T> {
    fn drop(&mut self) {
        // SAFETY: The node is from a `KBox`, and `&mut self` shows that nobody borrows it.
        drop(unsafe { KBox::from_raw(self.node.get_mut().cast::<Node<T>>()) });
    }
}

#[cfg(CONFIG_KUNIT)]
#[kunit_tests(rust_sync_published)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_writer_loses() -> Result {
        let cell = Published::new(Draft::new(1, GFP_KERNEL)?);
        let (second, third) = (Draft::new(2, GFP_KERNEL)?, Draft::new(3, GFP_KERNEL)?);

        let guard = rcu::read_lock();
        let seen = cell.read(&guard);
        assert!(cell.is_current(seen));
        assert!(cell.publish_over(seen, second));
        assert!(!cell.is_current(seen));
        assert!(!cell.publish_over(seen, third));
        assert_eq!((*seen, cell.get()), (1, 2));
        Ok(())
    }
}
