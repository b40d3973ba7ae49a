// SPDX-License-Identifier: GPL-2.0

//! The periodic look at the counters, and what follows from them.

use kernel::{
    io::Io,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

use super::{
    phy,
    Hw, //
};
use crate::{
    intel::{
        counters::Counter,
        link::{
            Link,
            Speed, //
        },
        Port, //
    },
    regs::AIT, //
};

/// Returns the extra gap between frames for a period that follows one with the given traffic.
fn next_gap(gap: u16, frames: u64, collisions: u64) -> u16 {
    let busy = frames > 1000;
    let crowded = collisions > frames / 4;
    match (busy, crowded) {
        (true, true) => gap.saturating_add(10).clamp(40, 80),
        (false, false) => 0,
        _ => gap,
    }
}

impl Hw<'_> {
    /// Does the housekeeping that is due every two seconds while `link` is up.
    ///
    /// It updates all totals, and spaces frames out on a half-duplex link with many collisions.
    pub(crate) fn watch(&self, link: &Link) -> Result {
        self.update_counters()?;

        if link.speed == Speed::Mbps1000 {
            self.read_gigabit_status()?;
        }
        self.stats
            .phy_rx_errors
            .add(self.read_phy(phy::RX_ERRORS)?, Relaxed);

        let growth = |counter, seen: &Atomic<u64>| {
            let total = self.stats.mac.get(counter);
            total.wrapping_sub(seen.xchg(total, Relaxed))
        };
        let frames = growth(Counter::GPTC, &self.stats.seen_frames);
        let collisions = growth(Counter::COLC, &self.stats.seen_collisions);
        self.bar.update(AIT, |r| {
            r.with_aifs(if link.full_duplex {
                0
            } else {
                next_gap(r.aifs().into(), frames, collisions)
            })
        });
        Ok(())
    }
}

#[cfg(CONFIG_RUST_E1000_KUNIT_TEST)]
#[kunit_tests(rust_e1000_stats)]
mod tests {
    use super::*;

    #[test]
    fn gap_follows_collisions() {
        assert_eq!(next_gap(0, 2000, 501), 40);
        assert_eq!(next_gap(40, 2000, 501), 50);
        assert_eq!(next_gap(80, 2000, 501), 80);
        assert_eq!(next_gap(50, 2000, 500), 50);
        assert_eq!(next_gap(50, 1000, 0), 0);
    }
}
