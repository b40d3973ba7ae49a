// SPDX-License-Identifier: GPL-2.0

//! What tells the tunnels of one socket apart, and the table that finds them by it.
//!
//! C header: [`include/linux/rhashtable.h`](srctree/include/linux/rhashtable.h)

use crate::{
    bindings,
    error::to_result,
    prelude::*,
    sync::rcu,
    types::Opaque, //
};
use core::{
    mem::offset_of,
    net::IpAddr, //
};

/// Which of the datagrams that reach a port are for a tunnel.
///
/// Tunnels of one kind share a port if each has a [`Selector::Key`], or each a
/// [`Selector::Source`], of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selector {
    /// All of them.
    Any,
    /// Those from this address, with any port.
    Source(IpAddr),
    /// Those in which [`Handler::find_key`](super::Handler::find_key) finds a key.
    AnyKey,
    /// Those in which it finds this key.
    Key(u32),
}

/// A [`Selector`] as bytes with no padding, to be hashed and compared.
type Words = [u32; 5];

impl Selector {
    #[inline]
    pub(super) fn is_keyed(self) -> bool {
        matches!(self, Self::AnyKey | Self::Key(_))
    }

    /// Returns the selector that takes what this one does, and all else of its sort.
    #[inline]
    pub(super) fn wildcard(self) -> Self {
        match self.is_keyed() {
            true => Self::AnyKey,
            false => Self::Any,
        }
    }

    #[inline]
    pub(super) fn is_wildcard(self) -> bool {
        matches!(self, Self::Any | Self::AnyKey)
    }

    fn words(self) -> Words {
        match self {
            Self::Any | Self::AnyKey => [0; 5],
            Self::Key(key) => [1, key, 0, 0, 0],
            Self::Source(IpAddr::V4(v4)) => [4, v4.to_bits(), 0, 0, 0],
            Self::Source(IpAddr::V6(v6)) => {
                let [a, b, c, d, e, f, g, h] = v6.segments().map(u32::from);
                let pair = |high: u32, low: u32| (high << 16) | low;
                [6, pair(a, b), pair(c, d), pair(e, f), pair(g, h)]
            }
        }
    }
}

/// What a value must hold to be in a [`Table`].
#[repr(C)]
pub(super) struct Entry {
    head: Opaque<bindings::rhash_head>,
    key: Words,
}

impl Entry {
    pub(super) fn new(selector: Selector) -> Self {
        Self {
            head: Opaque::zeroed(),
            key: selector.words(),
        }
    }
}

/// Entries by their selector. It grows and shrinks, and is read under RCU.
///
/// # Invariants
///
/// `inner` is initialised, with the offsets of an [`Entry`].
#[pin_data(PinnedDrop)]
pub(super) struct Table {
    #[pin]
    inner: Opaque<bindings::rhashtable>,
}

impl Table {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            inner <- Opaque::try_ffi_init(|slot: *mut bindings::rhashtable| {
                // CAST: An entry is a few words long.
                let params = bindings::rhashtable_params {
                    // Most sockets have one tunnel.
                    nelem_hint: 1,
                    key_len: size_of::<Words>() as u16,
                    key_offset: offset_of!(Entry, key) as u16,
                    head_offset: offset_of!(Entry, head) as u16,
                    automatic_shrinking: true,
                    ..pin_init::zeroed()
                };
                // INVARIANT: Initialised on success.
                // SAFETY: `slot` is valid for writing and is pinned. The parameters are copied.
                to_result(unsafe { bindings::rhashtable_init(slot, &params) })
            }),
        })
    }

    /// Returns null, or an entry that was in the table at some time while the guard was held.
    pub(super) fn find(&self, selector: Selector, _rcu: &rcu::Guard) -> *const Entry {
        let key = selector.words();
        // SAFETY: The table is initialised, for keys of this length, and we hold the guard.
        unsafe { bindings::rhashtable_lookup(self.inner.get(), key.as_ptr().cast()) }.cast()
    }

    /// # Safety
    ///
    /// `entry` must be in no table, and must stay valid and in its place until an RCU grace period
    /// after it is removed.
    pub(super) unsafe fn insert(&self, entry: *const Entry) -> Result {
        // CAST: An entry starts with its head, which is an `Opaque`.
        // SAFETY: By the invariant and the safety requirement.
        to_result(unsafe {
            bindings::rhashtable_insert_fast(self.inner.get(), entry.cast_mut().cast())
        })
    }

    /// # Safety
    ///
    /// `entry` must be in this table.
    pub(super) unsafe fn remove(&self, entry: *const Entry) {
        // CAST: An entry starts with its head, which is an `Opaque`.
        // SAFETY: By the invariant and the safety requirement, under which the call cannot fail.
        unsafe { bindings::rhashtable_remove_fast(self.inner.get(), entry.cast_mut().cast()) };
    }
}

#[pinned_drop]
impl PinnedDrop for Table {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The table is initialised, and nobody borrows it. This waits for a resize.
        unsafe { bindings::rhashtable_destroy(self.inner.get()) };
    }
}
