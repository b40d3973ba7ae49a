// SPDX-License-Identifier: GPL-2.0

//! The counters: those of `ethtool -S`, and the standard groups.

use kernel::{
    net::{
        ethtool::{
            ControlStats,
            MacStats,
            PauseStats,
            RmonStats,
            SizeBuckets, //
        },
        nic::Counters, //
    },
    prelude::*, //
};

use crate::intel::{
    counters::Counter::{
        self,
        *, //
    },
    port::Port, //
};

/// Where a value comes from.
enum Source {
    /// The sum of some of the MAC's counters.
    Mac(&'static [Counter]),
    /// The device has no such event.
    Never,
    TxDropped,
    TxTimeouts,
    TxWakes,
    ChecksumsRight,
    ChecksumsWrong,
    AllocFailures,
}

use Source::*;

/// Monitoring depends on these names, so they are those of the C driver `e1000`, in its order and
/// its meanings. `igb` has the same names for what it shares.
const NAMED: [(&CStr, Source); 46] = [
    (c"rx_packets", Mac(&[GPRC])),
    (c"tx_packets", Mac(&[GPTC])),
    (c"rx_bytes", Mac(&[GORCL])),
    (c"tx_bytes", Mac(&[GOTCL])),
    (c"rx_broadcast", Mac(&[BPRC])),
    (c"tx_broadcast", Mac(&[BPTC])),
    (c"rx_multicast", Mac(&[MPRC])),
    (c"tx_multicast", Mac(&[MPTC])),
    (c"rx_errors", Mac(&[RXERRC])),
    (c"tx_errors", Mac(&[ECOL, LATECOL])),
    (c"tx_dropped", TxDropped),
    (c"multicast", Mac(&[MPRC])),
    (c"collisions", Mac(&[COLC])),
    (c"rx_length_errors", Mac(&[RUC, ROC])),
    (c"rx_over_errors", Never),
    (c"rx_crc_errors", Mac(&[CRCERRS])),
    (c"rx_frame_errors", Mac(&[ALGNERRC])),
    (c"rx_no_buffer_count", Mac(&[RNBC])),
    (c"rx_missed_errors", Mac(&[MPC])),
    (c"tx_aborted_errors", Mac(&[ECOL])),
    (c"tx_carrier_errors", Mac(&[TNCRS])),
    (c"tx_fifo_errors", Never),
    (c"tx_heartbeat_errors", Never),
    (c"tx_window_errors", Mac(&[LATECOL])),
    (c"tx_abort_late_coll", Mac(&[LATECOL])),
    (c"tx_deferred_ok", Mac(&[DC])),
    (c"tx_single_coll_ok", Mac(&[SCC])),
    (c"tx_multi_coll_ok", Mac(&[MCC])),
    (c"tx_timeout_count", TxTimeouts),
    (c"tx_restart_queue", TxWakes),
    (c"rx_long_length_errors", Mac(&[ROC])),
    (c"rx_short_length_errors", Mac(&[RUC])),
    (c"rx_align_errors", Mac(&[ALGNERRC])),
    (c"tx_tcp_seg_good", Mac(&[TSCTC])),
    (c"tx_tcp_seg_failed", Mac(&[TSCTFC])),
    (c"rx_flow_control_xon", Mac(&[XONRXC])),
    (c"rx_flow_control_xoff", Mac(&[XOFFRXC])),
    (c"tx_flow_control_xon", Mac(&[XONTXC])),
    (c"tx_flow_control_xoff", Mac(&[XOFFTXC])),
    (c"rx_long_byte_count", Mac(&[GORCL])),
    (c"rx_csum_offload_good", ChecksumsRight),
    (c"rx_csum_offload_errors", ChecksumsWrong),
    (c"alloc_rx_buff_failed", AllocFailures),
    (c"tx_smbus", Mac(&[MGTPTC])),
    (c"rx_smbus", Mac(&[MGTPRC])),
    (c"dropped_smbus", Mac(&[MGTPDC])),
];

pub(crate) const NAMES: [&CStr; NAMED.len()] = {
    let mut names = [c""; NAMED.len()];
    let mut i = 0;
    while i < names.len() {
        names[i] = NAMED[i].0;
        i += 1;
    }
    names
};

/// Returns the sizes that the MAC tells apart, given its longest frame.
pub(crate) const fn size_buckets(max_frame: u32) -> SizeBuckets {
    // CAST: No MAC takes a frame of 2^14 bytes.
    let last = (1024, max_frame as u16);
    SizeBuckets::new([
        (64, 64),
        (65, 127),
        (128, 255),
        (256, 511),
        (512, 1023),
        last,
    ])
}

/// Brings the totals up to date, and returns a function that sums some of them.
fn fresh(port: &impl Port) -> impl Fn(&[Counter]) -> Option<u64> + '_ {
    // If the device has gone, the last totals stand.
    let _ = port.update_counters();
    |counters| Some(port.totals().sum(counters))
}

pub(crate) fn named(port: &impl Port, counters: &Counters, values: &mut [u64]) {
    let sum = fresh(port);

    for (value, (_, source)) in values.iter_mut().zip(&NAMED) {
        *value = match source {
            Mac(mac_counters) => sum(mac_counters).unwrap_or(0),
            Never => 0,
            TxDropped => counters.tx_dropped(),
            TxTimeouts => counters.tx_timeouts(),
            TxWakes => counters.tx_wakes(),
            ChecksumsRight => counters.rx_checksums_right(),
            ChecksumsWrong => counters.rx_checksums_wrong(),
            AllocFailures => counters.rx_alloc_failures(),
        };
    }
}

pub(crate) fn mac(port: &impl Port, stats: &mut MacStats) {
    let sum = fresh(port);
    stats.tx_frames = sum(&[GPTC]);
    stats.tx_octets = sum(&[GOTCL]);
    stats.tx_multicast = sum(&[MPTC]);
    stats.tx_broadcast = sum(&[BPTC]);
    stats.single_collisions = sum(&[SCC]);
    stats.multiple_collisions = sum(&[MCC]);
    stats.deferred = sum(&[DC]);
    stats.late_collisions = sum(&[LATECOL]);
    stats.excessive_collisions = sum(&[ECOL]);
    stats.carrier_errors = sum(&[TNCRS]);
    stats.rx_frames = sum(&[GPRC]);
    stats.rx_octets = sum(&[GORCL]);
    stats.rx_multicast = sum(&[MPRC]);
    stats.rx_broadcast = sum(&[BPRC]);
    stats.fcs_errors = sum(&[CRCERRS]);
    stats.alignment_errors = sum(&[ALGNERRC]);
    stats.rx_lost = sum(&[MPC]);
    stats.too_long = sum(&[ROC, RJC]);
}

pub(crate) fn mac_control(port: &impl Port, stats: &mut ControlStats) {
    let sum = fresh(port);
    stats.tx_frames = sum(&[XONTXC, XOFFTXC]);
    stats.rx_frames = sum(&[XONRXC, XOFFRXC, FCRUC]);
    stats.rx_unsupported = sum(&[FCRUC]);
}

pub(crate) fn pause(port: &impl Port, stats: &mut PauseStats) {
    let sum = fresh(port);
    stats.tx_frames = sum(&[XONTXC, XOFFTXC]);
    stats.rx_frames = sum(&[XONRXC, XOFFRXC]);
}

pub(crate) fn rmon(port: &impl Port, stats: &mut RmonStats) {
    let sum = fresh(port);
    stats.undersize = sum(&[RUC]);
    stats.oversize = sum(&[ROC]);
    stats.fragments = sum(&[RFC]);
    stats.jabbers = sum(&[RJC]);

    let rx = [PRC64, PRC127, PRC255, PRC511, PRC1023, PRC1522];
    let tx = [PTC64, PTC127, PTC255, PTC511, PTC1023, PTC1522];
    for (buckets, counters) in [(&mut stats.rx_sizes, rx), (&mut stats.tx_sizes, tx)] {
        for (bucket, counter) in buckets.iter_mut().zip(counters) {
            *bucket = sum(&[counter]);
        }
    }
}
