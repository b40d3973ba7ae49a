// SPDX-License-Identifier: GPL-2.0

//! The controller: everything that is done to it outside the data path.
//!
//! [`Hw`] owns the BARs and holds no settings. Callers keep those, and after [`Hw::reset`] bring
//! the device back with [`Hw::setup_link`], [`Hw::start_tx`] and [`Hw::start_rx`].
//!
//! Unless it says otherwise, a method may sleep and relies on its caller for mutual exclusion.
//! Every wait is bounded, and a device that has gone gives [`ENODEV`].

mod board;
mod chip;
mod diag;
mod eeprom;
mod led;
mod link;
mod phy;
mod queues;
mod stats;
mod wake;

use kernel::{
    io::{
        register::Register,
        Io, //
    },
    net::nic::PciDevice,
    pci,
    prelude::*,
    sync::atomic::{
        Atomic,
        AtomicFlag,
        Relaxed, //
    },
    time::{
        delay::fsleep,
        Delta, //
    },
    uapi::MII_STAT1000, //
};

use crate::{
    intel::{
        counters::{
            Counter,
            Totals, //
        },
        mac::{
            self,
            sleep_ms,
            Bar,
            VLAN_ETHERTYPE, //
        },
        pause,
        Port, //
    },
    regs, //
};

pub(crate) use self::{
    chip::{
        Chip,
        Family,
        MAX_FRAME,
        PCI_TABLE,
        STANDARD_FRAME, //
    },
    diag::DUMP_WORDS,
    queues::RxConfig,
    wake::Wake, //
};

/// The registers that drive the LEDs, as a reset leaves them.
#[derive(Default)]
struct LedDefaults {
    ledctl: u32,
    ctrl: u32,
}

/// The totals since probe.
struct Stats {
    mac: Totals,
    phy_idle_errors: Atomic<u32>,
    phy_rx_errors: Atomic<u32>,
    /// Two of the totals as the previous [`Hw::watch`] saw them.
    seen_frames: Atomic<u64>,
    seen_collisions: Atomic<u64>,
}

impl Stats {
    fn new() -> Self {
        Self {
            mac: Totals::new(),
            phy_idle_errors: Atomic::new(0),
            phy_rx_errors: Atomic::new(0),
            seen_frames: Atomic::new(0),
            seen_collisions: Atomic::new(0),
        }
    }
}

/// One port of an 8254x controller.
pub(crate) struct Hw<'bound> {
    pdev: &'bound PciDevice,
    bar: Bar<'bound>,
    /// The I/O BAR, on the parts that are reset through it.
    ports: Option<pci::IoPortBar<'bound>>,
    chip: Chip,
    /// [`regs::STATUS`] at probe, for the fields that are wired.
    straps: regs::STATUS,
    board: board::Board,
    leds: LedDefaults,
    phy_revision: u32,
    /// Whether the polarity erratum has been dealt with since the link came up.
    polarity_settled: AtomicFlag,
    stats: Stats,
}

impl<'bound> Hw<'bound> {
    /// Takes over the device and leaves it reset, with interrupts masked and DMA stopped.
    ///
    /// Memory decoding must be on, and I/O decoding too if [`Chip::needs_io_ports`].
    pub(crate) fn new(pdev: &'bound PciDevice, chip: Chip) -> Result<Self> {
        let bar: Bar<'bound> = pdev.iomap_region_sized(0, c"rust_e1000")?;
        let ports = chip
            .needs_io_ports()
            .then(|| pdev.request_io_ports(c"rust_e1000"))
            .transpose()?;

        let straps = bar.read(regs::STATUS);
        if straps.into_raw() == u32::MAX || straps.tbimode() {
            dev_err!(
                pdev,
                "no copper port answers (status {:#x})\n",
                straps.into_raw()
            );
            return Err(ENODEV);
        }

        let mut hw = Self {
            pdev,
            bar,
            ports,
            chip,
            straps,
            board: board::Board::default(),
            leds: LedDefaults::default(),
            phy_revision: 0,
            polarity_settled: AtomicFlag::new(false),
            stats: Stats::new(),
        };

        hw.reset(STANDARD_FRAME)?;
        // What the reset collected was counted under an earlier driver.
        hw.stats = Stats::new();
        hw.leds = hw.led_defaults();
        hw.board = hw
            .read_board()
            .inspect_err(|e| dev_err!(pdev, "cannot read the EEPROM: {:?}\n", e))?;
        hw.phy_revision = hw.identify_phy()?;

        Ok(hw)
    }

    /// Returns the controller's family.
    #[inline]
    pub(crate) fn family(&self) -> Family {
        self.chip.family
    }

    /// Returns whether the bus runs in PCI-X mode, the only one in which 64-bit DMA works.
    #[inline]
    pub(crate) fn is_pcix(&self) -> bool {
        self.straps.pcix_mode()
    }

    /// Returns whether the exact filters beyond the station's work. VMware's 82545EM lacks them.
    pub(crate) fn filters_unicast(&self) -> bool {
        const VMWARE: u16 = 0x15ad;
        self.pdev.device_id() != 0x100f || self.pdev.subsystem_vendor_id() != VMWARE
    }

    /// Quiesces and resets the MAC, with its packet buffer laid out for frames of `max_frame`
    /// bytes, FCS included.
    ///
    /// The counters keep their totals. Link, filters, rings and wake-up need setting up again.
    pub(crate) fn reset(&self, max_frame: u32) -> Result {
        mac::quiesce(&self.bar);
        self.update_counters()?;

        let max_frame = max_frame.min(MAX_FRAME);
        let rx_kib = self.family().rx_buffer_kib(max_frame);
        self.bar.write_reg(regs::PBA::zeroed().with_rxa(rx_kib));
        self.reset_mac()?;

        self.bar.write_reg(regs::IMC::from_raw(u32::MAX));
        self.bar.read(regs::ICR);
        self.disarm_wake();
        self.bar.write_reg(regs::VET::from_raw(VLAN_ETHERTYPE));
        self.bar.write_reg(regs::AIT::zeroed());

        // Ask for a pause while a frame and a tenth of the buffer still fit, and call it off as
        // soon as the buffer drains. The marks are multiples of eight.
        let rx_buffer = u32::from(rx_kib) * 1024;
        let high = (rx_buffer * 9 / 10).min(rx_buffer - max_frame) & !7;
        pause::setup_frames(&self.bar, high, high - 8)?;

        if self.family().has_management() {
            // Otherwise ARP requests go to the management controller and never reach the host.
            self.bar.update(regs::MANC, |r| r.with_arp_en(false));
        }
        if self.chip.strict_ordering {
            self.bar.update(regs::CTRL_EXT, |r| r.with_ro_dis(true));
        }

        // Before revision 3, longer read bursts fail, yet some firmware allows them (C:
        // `e1000_init_hw()`).
        if self.is_pcix() && !self.family().is_rev3() {
            self.pdev.limit_pcix_reads(2048)?;
        }

        self.flush()
    }

    /// Pulls the reset and waits until the MAC has loaded its defaults from the EEPROM.
    fn reset_mac(&self) -> Result {
        let ctrl = self.bar.read(regs::CTRL).with_rst(true).into_raw();

        // The reset strikes before a memory write to CTRL is acknowledged on the bus (C:
        // `e1000_reset_hw()`). No flush follows, as the device does not answer for a moment.
        if let Some(ports) = &self.ports {
            // The I/O BAR is a window: a register's offset, then its value.
            ports.try_write32(u32::try_from(regs::CTRL::OFFSET)?, 0)?;
            ports.try_write32(ctrl, 4)?;
        } else {
            self.bar.write_reg(regs::CTRL_DUP::from_raw(ctrl));
        }

        if self.family() == Family::I82544 {
            fsleep(Delta::from_micros(10));
            self.bar.update(regs::CTRL_EXT, |r| r.with_ee_rst(true));
            self.flush()?;
        }
        sleep_ms(5);
        self.flush()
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
        &self.stats.mac
    }

    fn has_counter(&self, counter: Counter) -> bool {
        self.family().has_management()
            || !matches!(counter, Counter::MGTPRC | Counter::MGTPDC | Counter::MGTPTC)
    }

    fn is_crossed(&self) -> Result<bool> {
        self.phy_has_crossed()
    }

    /// Also keeps the count of idle errors, for the register dump.
    fn read_gigabit_status(&self) -> Result<u32> {
        let status = self.read_phy(MII_STAT1000)?;
        self.stats.phy_idle_errors.add(status & 0xff, Relaxed);
        Ok(status)
    }
}

impl Drop for Hw<'_> {
    fn drop(&mut self) {
        // The next driver, or the firmware, expects a PHY that is powered and negotiates.
        // A failure means that the device has gone.
        let _ = self.hard_reset_phy();
    }
}
