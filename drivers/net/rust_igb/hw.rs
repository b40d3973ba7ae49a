// SPDX-License-Identifier: GPL-2.0

//! The controller: everything that is done to it outside the data path.
//!
//! [`Hw`] owns the BAR and holds no settings. Callers keep those, and after [`Hw::reset`] bring the
//! device back with [`Hw::setup_link`], [`Hw::start`] and [`Hw::start_queue`].
//!
//! Unless it says otherwise, a method may sleep and relies on its caller for mutual exclusion.
//! Every wait is bounded, and a device that has gone gives [`ENODEV`].

mod phy;
mod queues;

use kernel::{
    io::{
        poll::read_poll_timeout,
        register::RegisterArray,
        Io, //
    },
    net::nic::PciDevice,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    time::Delta, //
};

use crate::{
    intel::{
        counters::Totals,
        eeprom,
        mac::{
            self,
            sleep_ms,
            Bar,
            VLAN_ETHERTYPE, //
        },
        pause::Pause,
        Port, //
    },
    regs, //
};

pub(crate) use self::queues::{
    RxConfig,
    MAX_FRAME,
    MAX_GAP,
    RSS_KEY_LEN,
    RSS_TABLE_LEN, //
};

/// The most queues that the driver uses.
pub(crate) const QUEUES: usize = regs::RDT::SIZE;

/// The word of the EEPROM that points to addresses which override the first.
const ALTERNATE_ADDRESSES: usize = 0x37;

/// Waits up to `ms` milliseconds for `is_done`.
fn wait(ms: i64, is_done: impl FnMut() -> Result<bool>) -> Result {
    let (pause, patience) = (Delta::from_micros(100), Delta::from_millis(ms));
    read_poll_timeout(is_done, |done| *done, pause, patience).map(drop)
}

/// One port of an 82576.
pub(crate) struct Hw<'bound> {
    pdev: &'bound PciDevice,
    bar: Bar<'bound>,
    is_second_port: bool,
    /// The port's address, if the EEPROM is sound.
    pub(crate) address: Option<[u8; 6]>,
    /// The EEPROM's choice of flow control.
    pub(crate) default_pause: Pause,
    totals: Totals,
    /// The frames that were dropped because their ring had no buffer.
    ring_drops: Atomic<u64>,
}

impl<'bound> Hw<'bound> {
    /// Takes over the device and leaves it reset, with no interrupts, no DMA and no link.
    pub(crate) fn new(pdev: &'bound PciDevice) -> Result<Self> {
        let bar: Bar<'bound> = pdev.iomap_region_sized(0, c"rust_igb")?;
        let (status, mode) = (bar.read(regs::STATUS), bar.read(regs::CTRL_EXT).link_mode());
        if status.into_raw() == u32::MAX || mode.get() != 0 {
            dev_err!(
                pdev,
                "no copper port answers (status {:#x})\n",
                status.into_raw()
            );
            return Err(ENODEV);
        }

        let mut hw = Self {
            pdev,
            bar,
            is_second_port: status.func_1(),
            address: None,
            default_pause: Pause::default(),
            totals: Totals::new(),
            ring_drops: Atomic::new(0),
        };
        hw.reset()?;
        // What the reset collected was counted under an earlier driver.
        (hw.totals, hw.ring_drops) = (Totals::new(), Atomic::new(0));
        hw.read_board()
            .inspect_err(|e| dev_err!(pdev, "cannot read the EEPROM: {:?}\n", e))?;
        hw.reset_phy()?;
        hw.identify_phy()?;
        hw.power_down_phy()?;
        Ok(hw)
    }

    /// Writes one of an array of registers, in any context.
    #[inline(always)]
    pub(crate) fn write_at<R: RegisterArray + Into<u32>>(&self, index: usize, value: R) {
        // With the remainder, the offset is in the BAR and this cannot fail.
        let _ = (self.bar).try_write32(value.into(), R::OFFSET + index % R::SIZE * R::STRIDE);
    }

    fn read_at<R: RegisterArray + From<u32>>(&self, index: usize) -> Result<R> {
        let value = (self.bar).try_read32(R::OFFSET + index % R::SIZE * R::STRIDE)?;
        self.flush().map(|()| value.into())
    }

    /// Masks all interrupts, stops both DMA engines, and leaves the port to management firmware.
    pub(crate) fn quiesce(&self) {
        self.bar.write_reg(regs::EIMC::from_raw(u32::MAX));
        mac::quiesce(&self.bar);
        self.bar.update(regs::CTRL_EXT, |r| r.with_drv_load(false));
    }

    /// Quiesces and resets the MAC. The counters keep their totals.
    pub(crate) fn reset(&self) -> Result {
        self.quiesce();
        self.collect_counters()?;

        // A reset in the middle of a transfer can hang the link to the host. If one does not end,
        // the reset is also the only cure.
        self.bar
            .update(regs::CTRL, |r| r.with_gio_master_disable(true));
        let _ = wait(100, || Ok(!mac::status(&self.bar)?.gio_master_enable()));
        self.set_completion_timeout()?;

        // No flush follows, as the device does not answer for a moment.
        self.bar.update(regs::CTRL, |r| r.with_rst(true));
        sleep_ms(2);
        // With no EEPROM, or in QEMU, this bit is never set.
        let _ = wait(20, || Ok(self.bar.read(regs::EEC).auto_rd()));

        self.bar.write_reg(regs::IMC::from_raw(u32::MAX));
        self.bar.read(regs::ICR);
        self.bar.write_reg(regs::WUC::zeroed());
        self.bar.write_reg(regs::WUFC::zeroed());
        self.bar.write_reg(regs::VET::from_raw(VLAN_ETHERTYPE));
        // The driver uses none of these filters, and an earlier one may have.
        self.bar.write_reg(regs::RAH15::zeroed());
        (0..regs::RAH16::SIZE).for_each(|index| self.write_at(index, regs::RAH16::zeroed()));
        // The first queue comes out of a reset enabled, with no ring.
        self.write_at(0, regs::RXDCTL::zeroed());
        self.write_at(0, regs::TXDCTL::zeroed());
        self.flush()
    }

    /// By default a read of the host's memory may time out after 50 µs, which a busy host exceeds
    /// (C: `igb_set_pcie_completion_timeout()`).
    fn set_completion_timeout(&self) -> Result {
        const FROM_16_TO_55_MS: u8 = 0b0101;

        let mut gcr = self.bar.read(regs::GCR);
        if gcr.completion_timeout_value().get() == 0 {
            match gcr.capability_version2() {
                true => self.pdev.set_completion_timeout(FROM_16_TO_55_MS)?,
                // From 10 to 200 ms.
                false => gcr = gcr.with_const_completion_timeout_value::<1>(),
            }
        }
        self.bar
            .write_reg(gcr.with_completion_timeout_resend(false));
        Ok(())
    }

    /// Moves all of the device's counts into the totals. Does not sleep.
    pub(crate) fn collect_counters(&self) -> Result {
        self.update_counters()?;
        for queue in 0..QUEUES {
            let count: regs::RQDPC = self.read_at(queue)?;
            self.ring_drops.add(count.into_raw().into(), Relaxed);
        }
        Ok(())
    }

    /// Returns how many frames were dropped because their ring had no buffer, in any context.
    pub(crate) fn ring_drops(&self) -> u64 {
        self.ring_drops.load(Relaxed)
    }

    /// Returns the size of the EEPROM in 16-bit words, as far as it can be read.
    pub(crate) fn eeprom_words(&self) -> usize {
        64 << self.bar.read(regs::EEC).ee_size().get().min(8)
    }

    /// Reads one word of the EEPROM.
    pub(crate) fn read_eeprom(&self, index: usize) -> Result<u16> {
        let request = regs::EERD::zeroed().with_start(true);
        self.bar
            .write_reg(request.try_with_addr(u32::try_from(index)?)?);
        wait(500, || Ok(self.bar.read(regs::EERD).done()))?;
        let word = self.bar.read(regs::EERD).data();
        self.flush().map(|()| word.into())
    }

    fn read_board(&mut self) -> Result {
        // With none, the MAC and the PHY need values that only the C driver has.
        if !self.bar.read(regs::EEC).ee_pres() {
            return Err(ENODEV);
        }
        let image = eeprom::summed_words(|index| self.read_eeprom(index))?;
        self.default_pause = Pause::from_eeprom(image[eeprom::INIT_CONTROL2]);
        if eeprom::sum(&image) == eeprom::SUM {
            let own = eeprom::address([image[0], image[1], image[2]], self.is_second_port);
            let alternate = self.alternate_address(image[ALTERNATE_ADDRESSES])?;
            self.address = Some(alternate.unwrap_or(own));
        }
        Ok(())
    }

    /// Returns the address that the maker of a server has put in the list at `pointer`, if any.
    fn alternate_address(&self, pointer: u16) -> Result<Option<[u8; 6]>> {
        if matches!(pointer, 0 | u16::MAX) {
            return Ok(None);
        }
        let first = usize::from(pointer) + 3 * usize::from(self.is_second_port);
        let word = |index: usize| self.read_eeprom(first + index);
        let address = eeprom::address([word(0)?, word(1)?, word(2)?], false);
        // An unused entry is all ones, and so a multicast address.
        Ok((address[0] & 1 == 0).then_some(address))
    }
}
