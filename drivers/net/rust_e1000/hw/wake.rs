// SPDX-License-Identifier: GPL-2.0

//! Wake-on-LAN.

use kernel::{
    io::Io,
    prelude::*, //
};

use super::{
    chip::WakeWiring,
    Family,
    Hw, //
};
use crate::{
    intel::{
        filter::Filters,
        link::LinkConfig,
        Port, //
    },
    regs, //
};

/// The kinds of frame that wake the system. `Wake::zeroed()` is none.
pub(crate) type Wake = regs::WUFC;

impl Hw<'_> {
    /// Returns the kinds of frame that this port can wake the system on.
    pub(crate) fn supported_wake(&self) -> Wake {
        let first_port = !self.straps.func_1();
        let wired = match self.chip.wake {
            WakeWiring::Absent => false,
            WakeWiring::Standard => first_port || self.board.wakes_on_magic,
            WakeWiring::FirstPortNoUnicast => first_port,
        };
        Wake::zeroed()
            .with_mag(wired)
            .with_mc(wired)
            .with_bc(wired)
            .with_ex(wired && self.chip.wake == WakeWiring::Standard)
    }

    /// Returns the setting to start with, which the EEPROM gives.
    pub(crate) fn default_wake(&self) -> Wake {
        Wake::zeroed().with_mag(self.board.wakes_on_magic && self.supported_wake().mag())
    }

    /// Makes a device that has just been reset listen for `wake`, before the system sleeps.
    ///
    /// Returns whether it does, in which case the PCI function must be allowed to signal.
    pub(crate) fn arm_wake(
        &self,
        wake: Wake,
        link: &LinkConfig,
        filters: &Filters,
    ) -> Result<bool> {
        if wake == Wake::zeroed() {
            return Ok(false);
        }

        self.setup_link(link)?;
        if self.family() != Family::I82544 {
            self.bar.update(regs::CTRL, |r| {
                r.with_advd3wuc(true)
                    .with_en_phy_pwr_mgmt(!link.is_gigabit_only())
            });
        }

        // Only a frame that passes the receiver's filters can wake. The receiver owns no
        // descriptor, so it writes nothing to memory.
        self.bar.write_reg(regs::RDT::zeroed());
        self.bar.write_reg(regs::RDH::zeroed());
        filters.write_tables(&self.bar, None)?;
        let rctl = filters.modes(regs::RCTL::zeroed().with_en(true));
        self.bar.write_reg(rctl.with_mpe(rctl.mpe() || wake.mc()));

        self.bar.write_reg(regs::WUC::zeroed().with_pme_en(true));
        self.bar.write_reg(wake);
        self.flush()?;
        Ok(true)
    }

    /// Clears the wake-up registers, which a reset leaves alone.
    pub(super) fn disarm_wake(&self) {
        self.bar.write_reg(regs::WUC::zeroed());
        self.bar.write_reg(Wake::zeroed());
        self.bar.write_reg(regs::WUS::from_raw(u32::MAX));
    }
}
