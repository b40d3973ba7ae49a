// SPDX-License-Identifier: GPL-2.0

//! The built-in PHY, which the driver shares with management firmware, and setting the link up.
//!
//! The PHY belongs to whoever has set its bit in [`SW_FW_SYNC`]. The driver takes it for one access
//! or one reset at a time.

use kernel::{
    io::Io,
    net::{
        ethtool::Mdix,
        nic::PciDevice, //
    },
    prelude::*,
    uapi::{
        BMCR_PDOWN,
        CTL1000_ENABLE_MASTER,
        MII_BMCR,
        MII_CTRL1000, //
    }, //
};

use super::{
    wait,
    Hw, //
};
use crate::{
    intel::{
        counters::{
            Counter,
            Totals, //
        },
        link::{
            self,
            LinkConfig, //
        },
        mac::{
            sleep_ms,
            Bar, //
        },
        Port, //
    },
    regs::{
        CTRL,
        EEMNGCTL,
        MANC,
        MDIC,
        SWSM,
        SW_FW_SYNC, //
    }, //
};

const ID: u32 = 0x02a8_0390;

/// The first of the vendor's registers, which lie in pages.
const PORT_CONFIG: u32 = 16;
/// Fall back to a lower speed if gigabit fails.
const PORT_CONFIG_SMART_SPEED: u32 = 1 << 7;

const PORT_STATUS: u32 = 17;
const PORT_STATUS_CROSSED: u32 = 1 << 11;

const PORT_CONTROL: u32 = 18;
const PORT_CONTROL_AUTO_MDIX: u32 = 1 << 12;
const PORT_CONTROL_FORCE_MDIX: u32 = 1 << 13;

const POWER_MANAGEMENT: u32 = 25;
/// Negotiate the lowest speed, even while the function is fully on.
const POWER_MANAGEMENT_D0_LPLU: u32 = 1 << 1;

const PAGE_SELECT: u32 = 31;

impl Hw<'_> {
    /// Replaces [`SW_FW_SYNC`] with what `change` makes of it, if anything. Tells whether it did.
    fn change_sync(&self, change: impl FnOnce(u32) -> Option<u32>) -> Result<bool> {
        self.flush()?;
        wait(200, || Ok(!self.bar.read(SWSM).smbi()))?;
        let changed = wait(200, || {
            self.bar.update(SWSM, |r| r.with_swesmbi(true));
            Ok(self.bar.read(SWSM).swesmbi())
        })
        .map(|()| {
            let new = change(self.bar.read(SW_FW_SYNC).into_raw());
            new.inspect(|new| self.bar.write_reg(SW_FW_SYNC::from_raw(*new)))
                .is_some()
        });
        self.bar
            .update(SWSM, |r| r.with_smbi(false).with_swesmbi(false));
        changed
    }

    /// Calls `access` while the firmware keeps away from the PHY.
    fn with_phy<R>(&self, access: impl FnOnce() -> Result<R>) -> Result<R> {
        let ours = if self.is_second_port { 1 << 2 } else { 1 << 1 };
        // Only this port's driver sets our bit, so one that is set was left by a failed release.
        let take = |sync: u32| (sync & ours << 16 == 0).then_some(sync | ours);
        wait(1000, || self.change_sync(take))?;
        let result = access();
        self.change_sync(|sync| Some(sync & !ours)).and(result)
    }

    /// Checks that the PHY is the one that belongs to this MAC.
    pub(super) fn identify_phy(&self) -> Result {
        let id = self.phy_id()?;
        if id & !0xf != ID {
            dev_err!(self.pdev, "unknown PHY {:#010x}\n", id);
            return Err(ENODEV);
        }
        Ok(())
    }

    /// Returns the PHY to the values that the EEPROM has for it, unless the firmware forbids that.
    pub(super) fn reset_phy(&self) -> Result {
        if self.bar.read(MANC).blk_phy_rst_on_ide() {
            return self.flush();
        }
        self.with_phy(|| {
            let ctrl = self.bar.read(CTRL);
            for asserted in [true, false] {
                self.bar.write_reg(ctrl.with_phy_rst(asserted));
                self.flush()?;
                sleep_ms(1);
            }
            Ok(())
        })?;
        // Without firmware this bit may never be set. The values take as long again to load (C:
        // `igb_get_cfg_done_82575()` and `igb_copper_link_setup_igp()`).
        let _ = wait(100, || {
            let state = self.bar.read(EEMNGCTL);
            Ok([state.cfg_done0(), state.cfg_done1()][usize::from(self.is_second_port)])
        });
        sleep_ms(100);
        Ok(())
    }

    /// Resets the PHY, powers it up and starts the link afresh, without waiting for it.
    ///
    /// The device raises a link change interrupt when there is news.
    pub(crate) fn setup_link(&self, config: &LinkConfig) -> Result {
        let bmcr = config.bmcr()?;
        // Nothing else brings back what an earlier configuration has switched off.
        self.reset_phy()?;
        self.modify_phy(MII_BMCR, BMCR_PDOWN, 0)?;
        self.bar.update(CTRL, |r| config.mac_control(r));

        self.modify_phy(POWER_MANAGEMENT, POWER_MANAGEMENT_D0_LPLU, 0)?;
        let pairs = match config.pairs() {
            Mdix::Straight => 0,
            Mdix::Crossed => PORT_CONTROL_FORCE_MDIX,
            Mdix::Auto => PORT_CONTROL_AUTO_MDIX,
        };
        let either = PORT_CONTROL_AUTO_MDIX | PORT_CONTROL_FORCE_MDIX;
        self.modify_phy(PORT_CONTROL, either, pairs)?;
        if config.is_gigabit_only() {
            // There is no lower speed to fall back to, so leave the partner free to be the master.
            self.modify_phy(PORT_CONFIG, PORT_CONFIG_SMART_SPEED, 0)?;
            self.modify_phy(MII_CTRL1000, CTL1000_ENABLE_MASTER, 0)?;
        }

        match config.forced {
            None => link::negotiate(self, config),
            Some(_) => self.write_phy(MII_BMCR, bmcr),
        }
    }

    /// Drops the link and saves power until the next [`Hw::setup_link`], unless a management
    /// controller uses the link.
    pub(crate) fn power_down_phy(&self) -> Result {
        let manc = self.bar.read(MANC);
        if manc.rcv_tco_en() || manc.blk_phy_rst_on_ide() {
            return self.flush();
        }
        self.modify_phy(MII_BMCR, 0, BMCR_PDOWN)
    }
}

impl Port for Hw<'_> {
    #[inline]
    fn pdev(&self) -> &PciDevice {
        self.pdev
    }

    #[inline]
    fn bar(&self) -> &Bar<'_> {
        &self.bar
    }

    #[inline]
    fn totals(&self) -> &Totals {
        &self.totals
    }

    fn has_counter(&self, counter: Counter) -> bool {
        // That register counts discarded transmissions here.
        !matches!(counter, Counter::CEXTERR)
    }

    fn is_crossed(&self) -> Result<bool> {
        Ok(self.read_phy(PORT_STATUS)? & PORT_STATUS_CROSSED != 0)
    }

    fn access_phy(&self, register: u32, command: MDIC) -> Result<MDIC> {
        self.with_phy(|| {
            if register >= PORT_CONFIG {
                // The firmware may have left another page open. The page is above the five bits of
                // the register's number, and so is 0.
                let select = MDIC::zeroed().with_op_write(true).try_with_data(register)?;
                self.mdic(PAGE_SELECT, select)?;
            }
            self.mdic(register, command)
        })
    }
}

impl Drop for Hw<'_> {
    fn drop(&mut self) {
        // The next driver, or the firmware, expects a PHY that is powered and negotiates.
        // A failure means that the device has gone.
        let _ = self.reset_phy();
    }
}
