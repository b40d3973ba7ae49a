// SPDX-License-Identifier: GPL-2.0

//! Starting the transmitter and the receiver, and the settings that change while they run.
//!
//! Nothing here sleeps. Neighbouring registers are written downwards, so that no bridge merges the
//! writes (82546GB specification update, erratum 15).
//!
//! On an early 82545 or 82546 a ring must not cross a multiple of 64 KiB (C:
//! `e1000_check_64k_bound()`, which calls this erratum 23). No ring is larger than that, and the
//! DMA API aligns coherent memory to its size rounded up to a power of two.

use kernel::{
    dma::streaming::Span,
    io::Io,
    prelude::*, //
};

use super::{
    Family,
    Hw,
    STANDARD_FRAME, //
};
use crate::{
    intel::{
        filter::Filters,
        mac,
        Port, //
    },
    regs, //
};

/// For a descriptor that asks for a delayed interrupt: the wait for another frame, and the
/// longest delay in all, in units of 1024 ns.
const TX_DELAY: u32 = 8;
const TX_DELAY_LIMIT: u32 = 32;

/// How frames are received. Buffers always hold 2048 bytes, and frames keep their FCS.
#[derive(Clone, Copy)]
pub(crate) struct RxConfig {
    /// The longest frame, FCS included and VLAN tag not.
    pub(crate) max_frame: u32,
    /// Also deliver damaged frames, MAC control frames and every VLAN.
    pub(crate) accept_all: bool,
    /// Strip VLAN tags. The transmitter can insert tags only while this is on.
    pub(crate) strip_vlan: bool,
}

impl Hw<'_> {
    /// Starts the stopped transmitter on the empty `ring`, at its first descriptor.
    pub(crate) fn start_tx(&self, ring: Span) -> Result {
        let (low, high) = mac::halves(ring);
        self.bar.write_reg(regs::TDLEN::from_raw(ring.len()));
        self.bar.write_reg(regs::TDBAH::from_raw(high));
        self.bar.write_reg(regs::TDBAL::from_raw(low));
        self.bar.write_reg(regs::TDT::zeroed());
        self.bar.write_reg(regs::TDH::zeroed());

        if self.family() != Family::I82544 {
            self.bar.write_reg(regs::TADV::from_raw(TX_DELAY_LIMIT));
            self.bar.update(regs::TXDCTL, |r| {
                r.with_gran(true).with_const_wthresh::<1>()
            });
        }
        self.bar.write_reg(regs::TIDV::from_raw(TX_DELAY));

        // The timing of IEEE 802.3 on copper.
        self.bar.write_reg(
            regs::TIPG::zeroed()
                .with_const_ipgt::<8>()
                .with_const_ipgr1::<8>()
                .with_const_ipgr2::<6>(),
        );
        mac::start_transmitter(&self.bar);
        self.flush()
    }

    /// Loads `filters` and starts the stopped receiver at the first descriptor of `ring`.
    ///
    /// The device owns no descriptor until [`regs::RDT`] is written.
    pub(crate) fn start_rx(&self, ring: Span, config: &RxConfig, filters: &Filters) -> Result {
        let (low, high) = mac::halves(ring);
        self.bar.write_reg(regs::RDLEN::from_raw(ring.len()));
        self.bar.write_reg(regs::RDBAH::from_raw(high));
        self.bar.write_reg(regs::RDBAL::from_raw(low));
        self.bar.write_reg(regs::RDT::zeroed());
        self.bar.write_reg(regs::RDH::zeroed());

        // Delaying receive interrupts with this timer can hang the controller (82543GC
        // specification update, erratum 37; the C driver warns of it for all).
        self.bar.write_reg(regs::RDTR::zeroed());

        // This may be written only while the receiver is off (82575EB manual, section 14.3.61). So
        // the device always checks, and the driver can ignore what it finds.
        self.bar.update(regs::RXCSUM, |r| r.with_tuofld(true));

        filters.write_tables(&self.bar, None)?;
        self.configure_rx(config, filters)
    }

    /// Applies `config` to the running receiver.
    ///
    /// A new `max_frame` also needs a reset, to lay the packet buffer out for it.
    pub(crate) fn configure_rx(&self, config: &RxConfig, filters: &Filters) -> Result {
        self.flush()?;
        self.bar
            .update(regs::CTRL, |r| r.with_vme(config.strip_vlan));

        let rctl = regs::RCTL::zeroed()
            .with_en(true)
            .with_lpe(config.max_frame > STANDARD_FRAME)
            .with_sbp(config.accept_all)
            .with_pmcf(config.accept_all);
        mac::update_rctl(&self.bar, |_| filters.modes(rctl))
    }

    /// Keeps interrupts at least `usecs` apart, if [`Family::has_throttling`].
    ///
    /// Needs no mutual exclusion.
    #[inline]
    pub(crate) fn set_interrupt_gap(&self, usecs: u32) {
        if self.family().has_throttling() {
            let interval = u16::try_from(usecs.saturating_mul(1000) / 256).unwrap_or(u16::MAX);
            self.bar
                .write_reg(regs::ITR::zeroed().with_interval(interval));
        }
    }
}
