// SPDX-License-Identifier: GPL-2.0

//! The MAC's counters, which clear when read, and their running totals.

use kernel::{
    io::{
        register::{
            Array,
            RegisterArray, //
        },
        Io, //
    },
    net::dev::LinkStats,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

use super::{
    mac::{
        flush,
        Bar, //
    },
    regs::COUNTERS, //
};

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident @ $offset:literal,)*) => {
        /// A counter of the MAC, by Intel's name. Its value is its index in [`COUNTERS`].
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[expect(clippy::upper_case_acronyms)]
        pub(crate) enum Counter {
            $($(#[$doc])* $name = $offset / 4,)*
        }

        impl Counter {
            const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

counters! {
    /// Frames with a wrong CRC.
    CRCERRS @ 0x00,
    /// Alignment errors.
    ALGNERRC @ 0x04,
    /// Frames during which the PHY signalled an error.
    RXERRC @ 0x0c,
    /// Frames lost to a full packet buffer.
    MPC @ 0x10,
    /// Frames sent after one collision.
    SCC @ 0x14,
    /// Frames given up after too many collisions.
    ECOL @ 0x18,
    /// Frames sent after several collisions.
    MCC @ 0x1c,
    /// Late collisions.
    LATECOL @ 0x20,
    /// All collisions.
    COLC @ 0x28,
    /// Frames that had to wait for the medium.
    DC @ 0x30,
    /// Frames sent with no carrier.
    TNCRS @ 0x34,
    /// Carrier extension errors.
    CEXTERR @ 0x3c,
    /// Pause frames of each kind, received and sent.
    XONRXC @ 0x48,
    XONTXC @ 0x4c,
    XOFFRXC @ 0x50,
    XOFFTXC @ 0x54,
    /// Control frames of an unsupported kind.
    FCRUC @ 0x58,
    /// Frames received, by size.
    PRC64 @ 0x5c,
    PRC127 @ 0x60,
    PRC255 @ 0x64,
    PRC511 @ 0x68,
    PRC1023 @ 0x6c,
    PRC1522 @ 0x70,
    /// Good frames received, and the broadcasts and multicasts among them.
    GPRC @ 0x74,
    BPRC @ 0x78,
    MPRC @ 0x7c,
    /// Good frames sent.
    GPTC @ 0x80,
    /// Bytes of good frames received, FCS included.
    GORCL @ 0x88,
    /// Bytes of good frames sent, FCS included.
    GOTCL @ 0x90,
    /// Frames that had to wait in the packet buffer for a descriptor.
    RNBC @ 0xa0,
    /// Short frames with a good CRC.
    RUC @ 0xa4,
    /// Short frames with a bad one.
    RFC @ 0xa8,
    /// Long frames with a good CRC.
    ROC @ 0xac,
    /// Long frames with a bad one.
    RJC @ 0xb0,
    /// Management frames received, dropped and sent.
    MGTPRC @ 0xb4,
    MGTPDC @ 0xb8,
    MGTPTC @ 0xbc,
    /// Frames sent, by size.
    PTC64 @ 0xd8,
    PTC127 @ 0xdc,
    PTC255 @ 0xe0,
    PTC511 @ 0xe4,
    PTC1023 @ 0xe8,
    PTC1522 @ 0xec,
    /// Multicasts sent.
    MPTC @ 0xf0,
    /// Broadcasts sent.
    BPTC @ 0xf4,
    /// Packets that were segmented.
    TSCTC @ 0xf8,
    /// Those whose segmentation failed.
    TSCTFC @ 0xfc,
}

/// What the MAC has counted. Reading it touches no register, and works in any context.
pub(crate) struct Totals([Atomic<u64>; COUNTERS::SIZE]);

impl Totals {
    pub(crate) fn new() -> Self {
        Self([const { Atomic::new(0) }; COUNTERS::SIZE])
    }

    /// Returns a total as of the last update.
    #[inline]
    pub(crate) fn get(&self, counter: Counter) -> u64 {
        // CAST: A counter's value is its index.
        self.0[counter as usize].load(Relaxed)
    }

    /// Returns the sum of several totals.
    pub(crate) fn sum(&self, counters: &[Counter]) -> u64 {
        counters
            .iter()
            .fold(0, |sum, c| sum.wrapping_add(self.get(*c)))
    }

    /// Moves the MAC's counts into the totals. Does not sleep.
    pub(super) fn update(&self, bar: &Bar<'_>, exists: impl Fn(Counter) -> bool) -> Result {
        let read = |index| -> Result<u64> {
            let count: COUNTERS = bar.try_read(COUNTERS::try_at(index).ok_or(EINVAL)?)?;
            if count.into_raw() == u32::MAX {
                // Either the counter is full or the device has gone.
                flush(bar)?;
            }
            Ok(count.into_raw().into())
        };

        for &counter in Counter::ALL {
            // CAST: A counter's value is its index.
            let index = counter as usize;
            let count = match counter {
                _ if !exists(counter) => 0,
                // These have 64 bits, and reading the high half clears both.
                Counter::GORCL | Counter::GOTCL => read(index)? | (read(index + 1)? << 32),
                _ => read(index)?,
            };
            self.0[index].add(count, Relaxed);
        }
        Ok(())
    }

    /// Fills in the counters of `ip -s link`.
    pub(crate) fn fill(&self, stats: &mut LinkStats) {
        use Counter::*;

        stats.multicast = self.get(MPRC);
        stats.rx_length_errors = self.sum(&[RUC, ROC]);
        stats.rx_crc_errors = self.get(CRCERRS);
        stats.rx_frame_errors = self.get(ALGNERRC);
        stats.rx_missed_errors = self.get(MPC);
        stats.rx_errors = self.sum(&[RUC, ROC, CRCERRS, ALGNERRC, RXERRC, CEXTERR]);

        stats.collisions = self.get(COLC);
        stats.tx_aborted_errors = self.get(ECOL);
        stats.tx_window_errors = self.get(LATECOL);
        stats.tx_carrier_errors = self.get(TNCRS);
        stats.tx_errors = self.sum(&[ECOL, LATECOL]);
    }
}
