// SPDX-License-Identifier: GPL-2.0

//! Dynamic interrupt moderation.
//!
//! Reference: <https://docs.kernel.org/networking/net_dim.html>

use crate::{
    bindings,
    prelude::*,
    static_lock_class,
    types::Opaque, //
};
use core::cell::Cell;

/// How many polls DIM wants between two samples.
// CAST: C compares it with a count of 16 bits.
const WINDOW: u16 = bindings::DIM_NEVENTS as u16;

/// A `struct dim`, and the running totals that it samples. Only one poll at a time may use it.
///
/// # Invariants
///
/// `inner` and its work item are initialised. The work touches no other part of it.
#[pin_data(PinnedDrop)]
pub(crate) struct Dim {
    #[pin]
    inner: Opaque<bindings::dim>,
    polls: Cell<u16>,
    packets: Cell<u32>,
    bytes: Cell<u32>,
}

/// DIM queues work for each decision, for devices that must sleep to apply it. Ours apply it in the
/// poll. The item is part of the C structure, so it is no [`Work`](crate::workqueue::Work).
extern "C" fn already_applied(_: *mut bindings::work_struct) {}

impl Dim {
    pub(crate) fn new() -> impl PinInit<Self> {
        // INVARIANT: All zeros is DIM's first state, and the work does nothing.
        pin_init!(Self {
            inner <- Opaque::ffi_init(|dim: *mut bindings::dim| {
                let (name, key) = (c"Dim::work".as_char_ptr(), static_lock_class!().as_ptr());
                // SAFETY: `dim` is pinned and ours to write.
                unsafe {
                    dim.write_bytes(0, 1);
                    let work = &raw mut (*dim).work;
                    bindings::init_work_with_key(work, Some(already_applied), false, name, key);
                }
            }),
            polls: Cell::new(0),
            packets: Cell::new(0),
            bytes: Cell::new(0),
        })
    }

    /// Takes in the packets and bytes that one poll has moved. Returns the level of moderation,
    /// from 0 to 4. That is 0 after a window whose average poll moved no more than `light`.
    #[doc(alias = "net_dim")]
    #[inline]
    pub(crate) fn update(&self, (packets, bytes): (u32, u32), light: (u32, u32)) -> usize {
        self.polls.set(self.polls.get().wrapping_add(1));
        self.packets.set(self.packets.get().wrapping_add(packets));
        self.bytes.set(self.bytes.get().wrapping_add(bytes));
        if self.polls.get() % WINDOW == 0 {
            self.decide(light);
        }
        // SAFETY: The structure is initialised, and `Self` is not `Sync`.
        usize::from(unsafe { (*self.inner.get()).profile_ix })
    }

    /// Ends one window, and begins the next.
    #[inline(never)]
    fn decide(&self, (light_packets, light_bytes): (u32, u32)) {
        // CAST: The states are a small `enum`, which C keeps in a byte.
        const START: u8 = bindings::dim_state_DIM_START_MEASURE as u8;
        const APPLY: u8 = bindings::dim_state_DIM_APPLY_NEW_PROFILE as u8;

        let (dim, packets, bytes) = (self.inner.get(), self.packets.get(), self.bytes.get());
        let mut now: bindings::dim_sample = pin_init::zeroed();
        // SAFETY: The structure is initialised. `Self` is not `Sync`, and the work touches none of
        // these fields.
        unsafe {
            bindings::dim_update_sample(self.polls.get(), packets.into(), bytes.into(), &mut now);
            let before = (*dim).start_sample;
            if packets.wrapping_sub(before.pkt_ctr) <= light_packets.saturating_mul(WINDOW.into())
                && bytes.wrapping_sub(before.byte_ctr) <= light_bytes.saturating_mul(WINDOW.into())
            {
                bindings::dim_park_on_top(dim);
                ((*dim).profile_ix, (*dim).state) = (0, START);
                (*dim).prev_stats = pin_init::zeroed();
            }
            bindings::net_dim(dim, &now);
            if (*dim).state == APPLY {
                (*dim).state = START;
                bindings::net_dim(dim, &now);
            }
        }
    }
}

#[pinned_drop]
impl PinnedDrop for Dim {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The work is initialised, and nothing can queue it again.
        unsafe { bindings::cancel_work_sync(&raw mut (*self.inner.get()).work) };
    }
}

#[cfg(CONFIG_KUNIT)]
#[kunit_tests(rust_net_dim)]
mod tests {
    use super::*;
    use crate::time::{
        delay::udelay,
        Delta, //
    };

    /// Returns the level after a window of equal polls.
    fn window(dim: &Dim, packets: u32, bytes: u32) -> usize {
        // DIM ignores a window that took no time, and the clock may tick only with the jiffies.
        for _ in 0..25 {
            udelay(Delta::from_millis(1));
        }
        (0..WINDOW).fold(0, |_, _| dim.update((packets, bytes), (2, 512)))
    }

    #[test]
    fn level_rises_with_batches_and_falls_without() -> Result {
        let dim = KBox::pin_init(Dim::new(), GFP_KERNEL)?;
        assert_eq!([(); 3].map(|()| window(&dim, 1, 64)), [0; 3]);
        assert_eq!(window(&dim, 20, 30_000), 1);
        assert_eq!(window(&dim, 1, 64), 0);
        Ok(())
    }
}
