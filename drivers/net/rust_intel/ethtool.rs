// SPDX-License-Identifier: GPL-2.0

//! The parts of `ethtool` that both drivers answer alike.

pub(crate) mod link;
pub(crate) mod stats;

use kernel::{
    net::{
        ethtool::{
            Refusal,
            RingSizes, //
        },
        nic::{
            Control,
            Layout,
            NetDeviceOps, //
        }, //
    },
    prelude::*, //
};

const MIN_RING_LEN: u32 = 48;
const MAX_RING_LEN: u32 = 4096;
/// The device takes a ring's size in multiples of 128 bytes.
const RING_LEN_STEP: u32 = 8;

pub(crate) fn report_rings(layout: Layout, sizes: &mut RingSizes) {
    (sizes.rx, sizes.tx) = (layout.rx_len, layout.tx_len);
    (sizes.rx_max, sizes.tx_max) = (MAX_RING_LEN, MAX_RING_LEN);
}

/// Resizes the rings. `per_packet` gives the most descriptors of a packet, from a ring's length.
pub(crate) fn resize_rings<T: NetDeviceOps>(
    control: &mut Control<'_, T>,
    sizes: &RingSizes,
    per_packet: impl FnOnce(u32) -> u32,
) -> Result<(), Refusal> {
    let checked = |len: u32| match len {
        MIN_RING_LEN..=MAX_RING_LEN => Ok(len.next_multiple_of(RING_LEN_STEP)),
        _ => Err(Refusal::new(
            EINVAL,
            c"a ring needs from 48 to 4096 descriptors",
        )),
    };
    let mut layout = control.layout();
    (layout.rx_len, layout.tx_len) = (checked(sizes.rx)?, checked(sizes.tx)?);
    layout.tx_per_packet = per_packet(layout.tx_len);
    if layout != control.layout() {
        control.restart(layout, |_| {})?;
    }
    Ok(())
}
