// SPDX-License-Identifier: GPL-2.0

//! Choosing the least time between interrupts.

use kernel::{
    net::{
        ethtool::Refusal,
        nic::Traffic, //
    },
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

/// A poll that moves no more than this is serving requests one by one, which want the shortest gap.
pub(crate) const LIGHT: Traffic = Traffic::new(2, 512);

/// Returns the load of a poll, in which a request and its response count as one.
#[inline]
pub(crate) fn load(received: Traffic, sent: Traffic) -> Traffic {
    Traffic::new(
        received.packets.max(sent.packets),
        received.bytes.max(sent.bytes),
    )
}

/// The user's choice, as `ethtool -C rx-usecs` gives it. The next poll applies a change.
///
/// 0 is no moderation. 1, 3 and 4 follow the load, and differ in how short the gap may get. Any
/// other value is a fixed gap in microseconds.
pub(crate) struct Mode(Atomic<u32>);

impl Mode {
    pub(crate) fn new() -> Self {
        Self(Atomic::new(3))
    }

    pub(crate) fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, usecs: u32) -> Result<(), Refusal> {
        if !matches!(usecs, 0 | 1 | 3 | 4 | 10..=10_000) {
            let reason = c"rx-usecs must be 0 (off), 1, 3 or 4 (adaptive), or from 10 to 10000";
            return Err(Refusal::new(EINVAL, reason));
        }
        self.0.store(usecs, Relaxed);
        Ok(())
    }

    /// Tells whether the driver may follow the load.
    #[inline]
    pub(crate) fn is_adaptive(&self) -> bool {
        matches!(self.0.load(Relaxed), 1 | 3 | 4)
    }

    /// Returns the gap in microseconds. Only an adaptive mode asks for the `level`, from 0 to 4.
    #[inline]
    pub(crate) fn gap(&self, level: impl FnOnce() -> usize) -> u32 {
        // DIM takes a step only if the last one changed the load by a tenth, so all must differ.
        let gaps: &[u16; 5] = match self.0.load(Relaxed) {
            1 => &[14, 28, 60, 125, 250],
            3 => &[50, 75, 110, 165, 250],
            4 => &[125, 175, 250, 350, 500],
            fixed => return fixed,
        };
        gaps[level().min(gaps.len() - 1)].into()
    }
}

#[cfg(rust_intel_tests)]
#[kunit_tests(rust_intel_moderation)]
mod tests {
    use super::*;

    #[test]
    fn only_adaptive_modes_follow_the_level() {
        let gaps = |mode| [0, 4, 9].map(|level| Mode(Atomic::new(mode)).gap(|| level));
        assert_eq!(gaps(1), [14, 250, 250]);
        assert_eq!(gaps(3), [50, 250, 250]);
        assert_eq!(gaps(4), [125, 500, 500]);
        assert_eq!(gaps(0), [0; 3]);
        assert_eq!(gaps(100), [100; 3]);
    }
}
