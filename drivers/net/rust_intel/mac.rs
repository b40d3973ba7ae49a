// SPDX-License-Identifier: GPL-2.0

//! Steps that every MAC takes alike.

use kernel::{
    dma::streaming::Span,
    io::Io,
    pci,
    prelude::*,
    time::{
        delay::fsleep,
        Delta, //
    }, //
};

use super::regs;

/// The memory BAR.
pub(crate) type Bar<'bound> = pci::Bar<'bound, { regs::SIZE }>;

/// The length of the frame check sequence.
pub(crate) const FCS_LEN: u32 = 4;

/// The Ethernet header and the frame check sequence, which an MTU does not count.
pub(crate) const FRAME_OVERHEAD: u32 = 14 + FCS_LEN;

/// The EtherType of an IEEE 802.1Q tag.
pub(crate) const VLAN_ETHERTYPE: u32 = 0x8100;

pub(crate) fn sleep_ms(ms: i64) {
    fsleep(Delta::from_millis(ms));
}

/// Reads the status, which also completes posted writes. A device that has gone gives [`ENODEV`].
pub(crate) fn status(bar: &Bar<'_>) -> Result<regs::STATUS> {
    let status = bar.read(regs::STATUS);
    if status.into_raw() == u32::MAX {
        return Err(ENODEV);
    }
    Ok(status)
}

/// Completes posted writes and checks that the device is still there. Does not sleep.
pub(crate) fn flush(bar: &Bar<'_>) -> Result {
    status(bar).map(drop)
}

/// Masks the causes of [`regs::ICR`], and stops both DMA engines.
///
/// The rings may be freed afterwards, also if the device has gone.
pub(crate) fn quiesce(bar: &Bar<'_>) {
    bar.write_reg(regs::IMC::from_raw(u32::MAX));
    bar.write_reg(regs::RCTL::zeroed());
    bar.write_reg(regs::TCTL::zeroed().with_psp(true));

    // Nothing signals the end of the transfers under way, so give them ample time.
    if flush(bar).is_ok() {
        sleep_ms(10);
    }
}

/// Starts the transmitter, with the timing of IEEE 802.3 on copper. One collision distance serves
/// every mode, as half duplex at 1000 Mb/s is never negotiated.
pub(crate) fn start_transmitter(bar: &Bar<'_>) {
    // The 82576 has reserved bits that are set.
    bar.update(regs::TCTL, |r| {
        r.with_const_ct::<15>()
            .with_const_cold::<63>()
            .with_rtlc(true)
            .with_psp(true)
            .with_en(true)
    });
}

/// Writes [`regs::RCTL`] only to change it: QEMU's e1000 stops receiving for a second after a
/// write.
pub(crate) fn update_rctl(bar: &Bar<'_>, change: impl FnOnce(regs::RCTL) -> regs::RCTL) -> Result {
    let old = bar.read(regs::RCTL);
    let new = change(old);
    if new != old {
        bar.write_reg(new);
    }
    flush(bar)
}

/// Returns the low and the high half of a ring's address.
pub(crate) fn halves(ring: Span) -> (u32, u32) {
    // CAST: Each cast keeps the half that is wanted.
    (ring.address() as u32, (ring.address() >> 32) as u32)
}
