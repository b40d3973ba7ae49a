// SPDX-License-Identifier: GPL-2.0

//! Snapshots of data with shared parts.
//!
//! Most data has one owner, so a walk meets it once and can copy it blindly. Only an `Arc` can be
//! met twice, so only that needs a record of what has been copied.

use core::any::Any;
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};

/// Data that can be saved and brought back. [`checkpointed!`] derives this for a struct.
pub(crate) trait Checkpoint: Sized {
    /// Returns a copy that shares nothing with `self`, but shares within itself as `self` does.
    fn copy(&self, copies: &mut Copies) -> Result<Self>;

    fn snapshot(&self) -> Result<Snapshot<Self>> {
        self.copy(&mut Copies(RBTree::new())).map(Snapshot)
    }
}

/// The copy of each `Arc` that one walk has met, by the address of the original.
pub(crate) struct Copies(RBTree<usize, KBox<dyn Any>>);

/// Saved data, which nothing can change.
pub(crate) struct Snapshot<T>(T);

impl<T: Checkpoint> Snapshot<T> {
    /// Brings the data back, and keeps the snapshot for another time.
    pub(crate) fn restore(&self) -> Result<T> {
        self.0.snapshot().map(Snapshot::into_inner)
    }

    /// Brings the data back for the last time, which needs no memory.
    pub(crate) fn into_inner(self) -> T {
        self.0
    }
}

/// Declares structs that implement [`Checkpoint`] field by field.
macro_rules! checkpointed {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$field_attribute])* $field: $type,)*
        }

        impl $crate::checkpoint::Checkpoint for $name {
            fn copy(&self, _copies: &mut $crate::checkpoint::Copies) -> Result<Self> {
                Ok(Self {
                    $($field: $crate::checkpoint::Checkpoint::copy(&self.$field, _copies)?,)*
                })
            }
        }
    )*};
}
pub(crate) use checkpointed;

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Checkpoint for $type {
            fn copy(&self, _copies: &mut Copies) -> Result<Self> {
                Ok(*self)
            }
        }
    )*};
}

plain!(bool, u32, u64, [u16; 2]);

impl Checkpoint for Atomic<u64> {
    fn copy(&self, _copies: &mut Copies) -> Result<Self> {
        Ok(Self::new(self.load(Relaxed)))
    }
}

impl<T: Checkpoint> Checkpoint for Option<T> {
    fn copy(&self, copies: &mut Copies) -> Result<Self> {
        self.as_ref().map(|value| value.copy(copies)).transpose()
    }
}

impl<T: Checkpoint> Checkpoint for KVVec<T> {
    fn copy(&self, copies: &mut Copies) -> Result<Self> {
        let mut copy = Self::with_capacity(self.len(), GFP_KERNEL)?;
        for value in self {
            copy.push_within_capacity(value.copy(copies)?)?;
        }
        Ok(copy)
    }
}

impl<T: Checkpoint + 'static> Checkpoint for Arc<T> {
    fn copy(&self, copies: &mut Copies) -> Result<Self> {
        let address = Arc::as_ptr(self).addr();
        if let Some(copy) = copies.0.get(&address).and_then(|copy| copy.downcast_ref()) {
            return Ok(Self::clone(copy));
        }
        let copy = Self::new(T::copy(self, copies)?, GFP_KERNEL)?;
        let record = KBox::new(copy.clone(), GFP_KERNEL)?;
        copies
            .0
            .try_create_and_insert(address, record, GFP_KERNEL)?;
        Ok(copy)
    }
}
