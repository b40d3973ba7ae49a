// SPDX-License-Identifier: GPL-2.0

//! What the common code needs of a controller: its registers, its totals and its PHY.

use kernel::{
    io::{
        poll::read_poll_timeout,
        Io, //
    },
    net::nic::PciDevice,
    prelude::*,
    time::Delta,
    uapi::{
        BMSR_LSTATUS,
        MII_BMSR,
        MII_PHYSID1,
        MII_PHYSID2,
        MII_STAT1000, //
    }, //
};

use super::{
    counters::{
        Counter,
        Totals, //
    },
    mac::{
        self,
        Bar, //
    },
    regs::MDIC, //
};

/// One copper port. A method that reaches the PHY may sleep, and relies on its caller for mutual
/// exclusion.
pub(crate) trait Port {
    /// The PHY's address on the management bus.
    const PHY_ADDRESS: u8 = 1;

    /// Returns the PCI function.
    fn pdev(&self) -> &PciDevice;

    /// Returns the registers.
    fn bar(&self) -> &Bar<'_>;

    /// Returns what the MAC has counted since the probe.
    fn totals(&self) -> &Totals;

    /// Returns whether the MAC has a counter. One that it lacks stays 0.
    fn has_counter(&self, counter: Counter) -> bool;

    /// Returns whether the PHY has crossed the pairs over.
    fn is_crossed(&self) -> Result<bool>;

    /// Carries out `command`, a read or a write, on a PHY register, through [`Port::mdic`].
    fn access_phy(&self, register: u32, command: MDIC) -> Result<MDIC> {
        self.mdic(register, command)
    }

    /// Reads `MII_STAT1000`, which clears the count of idle errors in it.
    fn read_gigabit_status(&self) -> Result<u32> {
        self.read_phy(MII_STAT1000)
    }

    /// Completes posted writes and checks that the device is still there. Does not sleep.
    #[inline]
    fn flush(&self) -> Result {
        mac::flush(self.bar())
    }

    /// Moves the MAC's counts into the totals. Does not sleep.
    fn update_counters(&self) -> Result {
        self.totals()
            .update(self.bar(), |counter| self.has_counter(counter))
    }

    /// Makes one transaction on the management bus.
    fn mdic(&self, register: u32, command: MDIC) -> Result<MDIC> {
        self.bar().write_reg(
            command
                .try_with_regadd(register)?
                .try_with_phyadd(Self::PHY_ADDRESS)?,
        );
        let done = read_poll_timeout(
            || Ok(self.bar().read(MDIC)),
            |mdic| mdic.ready(),
            Delta::from_micros(10),
            Delta::from_millis(100),
        )?;
        if done.into_raw() == u32::MAX {
            return Err(ENODEV);
        }
        Ok(done)
    }

    /// Reads a PHY register. The value has 16 bits.
    #[inline(never)]
    fn read_phy(&self, register: u32) -> Result<u32> {
        let done = self.access_phy(register, MDIC::zeroed().with_op_read(true))?;
        if done.error() {
            return Err(EIO);
        }
        Ok(done.data().get())
    }

    /// Writes a 16-bit value to a PHY register.
    #[inline(never)]
    fn write_phy(&self, register: u32, value: u32) -> Result {
        let command = MDIC::zeroed().with_op_write(true).try_with_data(value)?;
        self.access_phy(register, command).map(drop)
    }

    /// Clears, then sets, bits of a PHY register.
    #[inline(never)]
    fn modify_phy(&self, register: u32, clear: u32, set: u32) -> Result {
        self.write_phy(register, (self.read_phy(register)? & !clear) | set)
    }

    /// Returns the PHY's make and model, with its revision in the lowest four bits.
    fn phy_id(&self) -> Result<u32> {
        Ok((self.read_phy(MII_PHYSID1)? << 16) | self.read_phy(MII_PHYSID2)?)
    }

    /// Returns whether the PHY has a link now.
    #[inline(never)]
    fn phy_has_link(&self) -> Result<bool> {
        // The first read may report a loss that is already over.
        self.read_phy(MII_BMSR)?;
        Ok(self.read_phy(MII_BMSR)? & BMSR_LSTATUS != 0)
    }
}
