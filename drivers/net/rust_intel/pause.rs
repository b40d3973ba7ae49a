// SPDX-License-Identifier: GPL-2.0

//! Flow control: what is agreed with the partner, and what the MAC is told.

use kernel::{
    error::Result,
    io::{
        register::Register,
        Io, //
    },
    uapi::{
        ADVERTISE_PAUSE_ASYM,
        ADVERTISE_PAUSE_CAP, //
    }, //
};

use super::{
    mac::Bar,
    regs, //
};

/// The use of pause frames.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Pause {
    /// We obey the partner's.
    pub(crate) rx: bool,
    /// We send them.
    pub(crate) tx: bool,
}

impl Pause {
    /// Returns the default that the EEPROM's second word of initialisation control gives.
    pub(crate) fn from_eeprom(word: u16) -> Self {
        let (symmetric, asymmetric) = (1 << 12, 1 << 13);
        Self {
            rx: word & symmetric != 0,
            tx: word & (symmetric | asymmetric) != 0,
        }
    }

    /// Returns the bits of `MII_ADVERTISE` that ask for this (IEEE 802.3 annex 28B).
    pub(super) fn advertisement(self) -> u32 {
        match (self.rx, self.tx) {
            // "Receive only" has no code of its own; `resolve` drops the other half.
            (true, _) => ADVERTISE_PAUSE_CAP | ADVERTISE_PAUSE_ASYM,
            (false, true) => ADVERTISE_PAUSE_ASYM,
            (false, false) => 0,
        }
    }

    /// Returns what is left of this wish once the partner has advertised `partner`.
    pub(super) fn resolve(self, partner: u32) -> Self {
        let partner_obeys = partner & ADVERTISE_PAUSE_CAP != 0;
        let asymmetry_allowed = partner & ADVERTISE_PAUSE_ASYM != 0;
        Self {
            // More generous than the standard: a partner that advertised nothing may have been
            // forced to send pause frames, and if it sends none, nothing is lost.
            rx: self.rx,
            tx: self.tx && partner_obeys && (self.rx || asymmetry_allowed),
        }
    }
}

/// Returns the offset and value of each flow control register, in the order of writing.
///
/// 82546GB specification update, erratum 15: a bridge may merge writes to rising addresses into a
/// burst, of which the device loses every other word.
fn pause_registers(high: u32, low: u32) -> [(usize, u32); 6] {
    let low = regs::FCRTL::from_raw(low).with_xone(true);
    [
        (regs::FCRTH::OFFSET, high),
        (regs::FCRTL::OFFSET, low.into_raw()),
        (regs::FCTTV::OFFSET, 0xffff),
        // The MAC control EtherType and 01:80:c2:00:00:01 (IEEE 802.3 annex 31B).
        (regs::FCT::OFFSET, 0x8808),
        (regs::FCAH::OFFSET, 0x0100),
        (regs::FCAL::OFFSET, 0x00c2_8001),
    ]
}

/// Describes pause frames to the MAC. It asks for the longest pause when the receive buffer holds
/// `high` bytes, and calls it off at `low`. [`regs::CTRL`] turns them on.
pub(crate) fn setup_frames(bar: &Bar<'_>, high: u32, low: u32) -> Result {
    pause_registers(high, low)
        .into_iter()
        .try_for_each(|(offset, value)| bar.try_write32(value, offset))
}

#[cfg(rust_intel_tests)]
#[kernel::macros::kunit_tests(rust_intel_pause)]
mod tests {
    use super::*;

    #[test]
    fn flow_control_registers_are_written_downwards() {
        assert!(pause_registers(16, 8).is_sorted_by(|a, b| a.0 > b.0));
    }

    /// IEEE 802.3 table 28B-3, for the direction in which we send.
    #[test]
    fn pause_frames_go_only_to_a_partner_that_agreed() {
        let (cap, asym) = (ADVERTISE_PAUSE_CAP, ADVERTISE_PAUSE_ASYM);
        let sends = |rx, tx| [0, asym, cap, cap | asym].map(|p| Pause { rx, tx }.resolve(p).tx);

        assert_eq!(sends(true, true), [false, false, true, true]);
        assert_eq!(sends(false, true), [false, false, false, true]);
        assert_eq!(sends(true, false), [false; 4]);
        assert_eq!(sends(false, false), [false; 4]);
    }
}
