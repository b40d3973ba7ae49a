// SPDX-License-Identifier: GPL-2.0

//! The built-in Marvell PHY: resets, power and errata.

use kernel::{
    io::{
        poll::read_poll_timeout,
        Io, //
    },
    net::ethtool::Mdix,
    prelude::*,
    time::{
        delay::udelay,
        Delta, //
    },
    uapi::{
        BMCR_PDOWN,
        BMCR_RESET,
        MII_BMCR, //
    }, //
};

use super::{
    Family,
    Hw, //
};
use crate::{
    intel::{
        mac::sleep_ms,
        Port, //
    },
    regs::{
        CTRL,
        MANC, //
    }, //
};

/// The vendor's control register.
pub(super) const CONTROL: u32 = 16;
/// Wanted by revision 3 controllers. Its meaning is not published.
pub(super) const CONTROL_REV3: u32 = 1 << 3;
const CONTROL_NO_POLARITY_CORRECTION: u32 = 1 << 1;
const CONTROL_CROSSOVER_SHIFT: u32 = 5;
/// Signals a carrier while sending, without which half duplex does not work.
pub(super) const CONTROL_CARRIER_ON_TX: u32 = 1 << 11;

/// The vendor's status register.
pub(super) const STATUS: u32 = 17;
const STATUS_CROSSED: u32 = 1 << 6;

/// The vendor's second control register.
const EXT_CONTROL: u32 = 20;
const EXT_CONTROL_TX_CLOCK_25MHZ: u32 = 0x7 << 4;
/// How many failed attempts at 1000 Mb/s, as master and as slave, lead to a lower speed.
const EXT_CONTROL_DOWNSHIFT: u32 = 0xf << 8;
const EXT_CONTROL_DOWNSHIFT_AFTER_ONE: u32 = 0x1 << 8;

/// Counts receive errors. Reading clears it.
pub(super) const RX_ERRORS: u32 = 21;

/// Selects the hidden register that appears at [`HIDDEN_DATA`].
const HIDDEN_SELECT: u32 = 29;
const HIDDEN_DATA: u32 = 30;

/// Resets a PHY into the mode `bmcr`, given access to that register.
fn soft_reset(
    bmcr: u32,
    read: impl FnMut() -> Result<u32>,
    write: impl Fn(u32) -> Result,
) -> Result {
    write(bmcr | BMCR_RESET)?;
    // IEEE 802.3 clause 22 allows a reset half a second.
    let (pause, patience) = (Delta::from_millis(1), Delta::from_millis(500));
    match read_poll_timeout(read, |bmcr| bmcr & BMCR_RESET == 0, pause, patience) {
        // The PHY of Bochs and of Xen only stores what is written. If it is the management bus that
        // has timed out, this fails too.
        Err(error) if error == ETIMEDOUT => write(bmcr & !BMCR_RESET),
        other => other.map(drop),
    }
}

impl Hw<'_> {
    /// Tells whether the PHY has crossed the pairs over.
    pub(super) fn phy_has_crossed(&self) -> Result<bool> {
        Ok(self.read_phy(STATUS)? & STATUS_CROSSED != 0)
    }

    /// Writes a PHY register, and resets the PHY if the register takes effect only then.
    pub(crate) fn poke_phy(&self, register: u32, value: u32) -> Result {
        self.write_phy(register, value)?;
        if matches!(register, CONTROL | EXT_CONTROL) {
            self.commit_phy(self.read_phy(MII_BMCR)?)?;
        }
        Ok(())
    }

    pub(super) fn write_hidden_phy(&self, register: u32, value: u32) -> Result {
        self.write_phy(HIDDEN_SELECT, register)?;
        self.write_phy(HIDDEN_DATA, value)
    }

    /// Checks that the PHY is the one that belongs to this MAC, and returns its revision.
    pub(super) fn identify_phy(&self) -> Result<u32> {
        let id = self.phy_id()?;
        let expected = match self.family() {
            Family::I82544 => 0x0141_0c30,
            _ => 0x0141_0c20,
        };
        if id & !0xf != expected {
            dev_err!(self.pdev, "unknown PHY {:#010x}\n", id);
            return Err(ENODEV);
        }
        Ok(id & 0xf)
    }

    /// Waits up to `timeout` for the link to be `up`, and returns whether it is.
    pub(crate) fn wait_for_link(&self, up: bool, timeout: Delta) -> Result<bool> {
        let pause = Delta::from_millis(50);
        match read_poll_timeout(|| self.phy_has_link(), |link| *link == up, pause, timeout) {
            Err(e) if e == ETIMEDOUT => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Writes `bmcr` with a soft reset, which is when the PHY acts on new modes.
    pub(super) fn commit_phy(&self, bmcr: u32) -> Result {
        soft_reset(
            bmcr,
            || self.read_phy(MII_BMCR),
            |value| self.write_phy(MII_BMCR, value),
        )
    }

    /// Returns every PHY register to its power-on value.
    pub(super) fn hard_reset_phy(&self) -> Result {
        self.flush()?;
        let ctrl = self.bar.read(CTRL);
        for asserted in [true, false] {
            self.bar.write_reg(ctrl.with_phy_rst(asserted));
            self.flush()?;
            udelay(Delta::from_micros(150));
            sleep_ms(10);
        }
        Ok(())
    }

    /// Sets the vendor's registers up. They take effect at the next [`Hw::commit_phy`].
    pub(super) fn tune_phy(&self, mdix: Mdix) -> Result {
        if self.family() == Family::I82545Rev3 && self.board.class_a_phy {
            // The board is built for class A line drivers.
            self.write_hidden_phy(0x0b, 0x8104)?;
        }

        let crossover = match mdix {
            Mdix::Straight => 0,
            Mdix::Crossed => 1,
            Mdix::Auto => 3,
        };
        let rev3 = if self.family().is_rev3() {
            CONTROL_REV3
        } else {
            0
        };
        self.modify_phy(
            CONTROL,
            (3 << CONTROL_CROSSOVER_SHIFT) | CONTROL_NO_POLARITY_CORRECTION,
            (crossover << CONTROL_CROSSOVER_SHIFT) | CONTROL_CARRIER_ON_TX | rev3,
        )?;

        if self.phy_revision < 4 {
            self.modify_phy(
                EXT_CONTROL,
                EXT_CONTROL_DOWNSHIFT,
                EXT_CONTROL_DOWNSHIFT_AFTER_ONE | EXT_CONTROL_TX_CLOCK_25MHZ,
            )?;
        }
        Ok(())
    }

    /// Restores what a reset into a forced mode undoes.
    pub(super) fn retune_forced_phy(&self) -> Result {
        self.modify_phy(EXT_CONTROL, 0, EXT_CONTROL_TX_CLOCK_25MHZ)?;
        self.modify_phy(CONTROL, 0, CONTROL_CARRIER_ON_TX)
    }

    /// At a forced 10 Mb/s, an 82544's link can come up with the polarity reversed (C:
    /// `e1000_polarity_reversal_workaround()`).
    ///
    /// The cure is to silence the transmitter until the link is lost, then bring it back in steps.
    pub(super) fn settle_polarity(&self) -> Result {
        const TRANSMITTER: u32 = 0x19;
        let patience = Delta::from_secs(2);

        self.write_hidden_phy(TRANSMITTER, 0xffff)?;
        self.write_phy(HIDDEN_SELECT, 0)?;
        self.wait_for_link(false, patience)?;
        sleep_ms(1000);

        for step in [0xfff0, 0xff00, 0x0000] {
            sleep_ms(50);
            self.write_hidden_phy(TRANSMITTER, step)?;
        }
        self.write_phy(HIDDEN_SELECT, 0)?;
        self.wait_for_link(true, patience).map(drop)
    }

    /// Drops the link and saves power until the next [`Hw::setup_link`].
    ///
    /// Does nothing on the 82544, or if a management controller uses the link. Not to be called
    /// while Wake-on-LAN is wanted.
    pub(crate) fn power_down_phy(&self) -> Result {
        if !self.family().has_management() || self.bar.read(MANC).smbus_en() {
            return self.flush();
        }
        self.modify_phy(MII_BMCR, 0, BMCR_PDOWN)?;
        sleep_ms(1);
        Ok(())
    }
}

#[cfg(CONFIG_RUST_E1000_KUNIT_TEST)]
#[kunit_tests(rust_e1000_phy)]
mod tests {
    use super::*;
    use core::cell::Cell;

    #[test]
    fn a_reset_bit_that_stays_set_is_cleared() {
        let bmcr = Cell::new(0);
        let store = |value| {
            bmcr.set(value);
            Ok(())
        };
        assert_eq!(soft_reset(0x1140, || Ok(bmcr.get()), store), Ok(()));
        assert_eq!(bmcr.get(), 0x1140);
        assert_eq!(soft_reset(0x1140, || Err(ENODEV), store), Err(ENODEV));
    }
}
