// SPDX-License-Identifier: GPL-2.0

//! The counters that the framework keeps for each queue.

use crate::{
    bindings,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

/// What one poll has moved in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The number of packets.
    pub packets: u32,
    /// The sum of their lengths.
    pub bytes: u32,
}

impl Traffic {
    /// Makes a value from its fields.
    #[inline]
    pub const fn new(packets: u32, bytes: u32) -> Self {
        Self { packets, bytes }
    }

    #[inline]
    pub(super) fn count(&mut self, len: u32) {
        self.packets = self.packets.wrapping_add(1);
        self.bytes = self.bytes.wrapping_add(len);
    }
}

/// A counter that anybody may read.
pub(super) struct Counter(Atomic<u64>);

impl Default for Counter {
    #[inline]
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Counter {
    /// Adds to the counter with no locked instruction. Two writers at once could lose a count, so
    /// each counter is written from one context only.
    #[inline]
    pub(super) fn add(&self, count: u32) {
        if count != 0 {
            self.0.store(self.get().wrapping_add(count.into()), Relaxed);
        }
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

macro_rules! counters {
    ($($name:ident,)*) => {
        /// What the framework has counted since the device was bound, for one queue or for all.
        ///
        /// It reports these itself in `ip -s link` and the queue statistics. A driver reads them
        /// for its own `ethtool -S`.
        #[doc(alias("netdev_queue_stats_rx", "netdev_queue_stats_tx"))]
        #[derive(Default)]
        pub struct Counters {
            $(pub(super) $name: Counter,)*
        }

        impl Counters {
            /// Adds each of `other` to its namesake.
            #[inline(never)]
            pub(super) fn include(&mut self, other: &Self) {
                $(*self.$name.0.get_mut() = self.$name.get().wrapping_add(other.$name.get());)*
            }
        }
    };
}

counters! {
    // Written by the poll, or while it is disabled.
    rx_packets,
    rx_bytes,
    rx_dropped,
    rx_alloc_failures,
    rx_bad_lengths,
    rx_checksums_right,
    rx_checksums_wrong,
    tx_packets,
    tx_bytes,
    tx_segmented,
    tx_segments,
    tx_wakes,
    tx_purged,
    // Written under the transmit queue's lock.
    tx_dropped,
    tx_map_failures,
    tx_stops,
    // Written under the control mutex.
    tx_timeouts,
}

impl Counters {
    /// Returns how often a receive buffer or a packet for it could not be allocated.
    pub fn rx_alloc_failures(&self) -> u64 {
        self.rx_alloc_failures.get()
    }

    /// Returns the number of frames whose TCP or UDP checksum the device has found right.
    pub fn rx_checksums_right(&self) -> u64 {
        self.rx_checksums_right.get()
    }

    /// Returns the number of frames whose TCP or UDP checksum the device has found wrong.
    pub fn rx_checksums_wrong(&self) -> u64 {
        self.rx_checksums_wrong.get()
    }

    /// Returns the number of packets that the device has cut into segments.
    pub fn tx_segmented(&self) -> u64 {
        self.tx_segmented.get()
    }

    /// Returns the number of packets that were accepted for transmission and never sent.
    pub fn tx_dropped(&self) -> u64 {
        self.tx_dropped.get().wrapping_add(self.tx_purged.get())
    }

    /// Returns the number of packets that could not be mapped for DMA.
    pub fn tx_map_failures(&self) -> u64 {
        self.tx_map_failures.get()
    }

    /// Returns how often the transmit queue was woken after the ring had filled.
    pub fn tx_wakes(&self) -> u64 {
        self.tx_wakes.get()
    }

    /// Returns how often the device was reset because its transmitter hung.
    pub fn tx_timeouts(&self) -> u64 {
        self.tx_timeouts.get()
    }

    /// Counts a received frame for which no packet could be allocated.
    #[cold]
    pub(super) fn count_lost_frame(&self) {
        self.rx_alloc_failures.add(1);
        self.rx_dropped.add(1);
    }

    pub(super) fn fill_link(&self, stats: &mut bindings::rtnl_link_stats64) {
        stats.rx_packets = self.rx_packets.get();
        stats.rx_bytes = self.rx_bytes.get();
        stats.rx_dropped = self.rx_dropped.get();
        stats.rx_length_errors = self.rx_bad_lengths.get();
        stats.rx_errors = stats.rx_length_errors;
        stats.tx_packets = self.tx_packets.get();
        stats.tx_bytes = self.tx_bytes.get();
        stats.tx_dropped = self.tx_dropped();
    }

    pub(super) fn fill_rx_queue(&self, stats: &mut bindings::netdev_queue_stats_rx) {
        stats.packets = self.rx_packets.get();
        stats.bytes = self.rx_bytes.get();
        stats.alloc_fail = self.rx_alloc_failures();
        stats.csum_unnecessary = self.rx_checksums_right();
        stats.csum_bad = self.rx_checksums_wrong();
    }

    pub(super) fn fill_tx_queue(&self, stats: &mut bindings::netdev_queue_stats_tx) {
        stats.packets = self.tx_packets.get();
        stats.bytes = self.tx_bytes.get();
        stats.hw_gso_packets = self.tx_segmented();
        stats.hw_gso_wire_packets = self.tx_segments.get();
        stats.stop = self.tx_stops.get();
        stats.wake = self.tx_wakes();
    }
}
