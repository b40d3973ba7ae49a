// SPDX-License-Identifier: GPL-2.0

//! Diagnostics: the register dump, and the hardware's half of the self-tests.

use kernel::{
    error::Result,
    io::{
        poll::read_poll_timeout,
        register::{
            Register,
            RegisterArray, //
        },
        Io, //
    },
    sync::atomic::Relaxed,
    time::Delta,
    uapi::{
        BMCR_ANENABLE,
        BMCR_FULLDPLX,
        BMCR_LOOPBACK,
        BMCR_SPEED1000,
        MII_BMCR, //
    }, //
};

use super::{
    phy,
    Hw, //
};
use crate::{
    intel::{
        link::Speed,
        mac::sleep_ms,
        Port, //
    },
    regs::*, //
};

/// The size of the register dump in 32-bit words.
pub(crate) const DUMP_WORDS: usize = 32;

/// The registers that the dump starts with.
const DUMPED: [usize; 12] = [
    CTRL::OFFSET,
    STATUS::OFFSET,
    RCTL::OFFSET,
    RDLEN::OFFSET,
    RDH::OFFSET,
    RDT::OFFSET,
    RDTR::OFFSET,
    TCTL::OFFSET,
    TDLEN::OFFSET,
    TDH::OFFSET,
    TDT::OFFSET,
    TIDV::OFFSET,
];

/// Registers that only store what is written, each with the bits that it has.
const PLAIN: [(usize, u32); 17] = [
    (FCAL::OFFSET, u32::MAX),
    (FCAH::OFFSET, 0xffff),
    (FCT::OFFSET, 0xffff),
    (FCTTV::OFFSET, 0xffff),
    (FCRTH::OFFSET, 0xfff8),
    (VET::OFFSET, 0xffff),
    (RDBAL::OFFSET, 0xffff_fff0),
    (RDBAH::OFFSET, u32::MAX),
    (RDLEN::OFFSET, 0x000f_ff80),
    (RDH::OFFSET, 0xffff),
    (RDT::OFFSET, 0xffff),
    (RDTR::OFFSET, 0xffff),
    (TIPG::OFFSET, 0x3fff_ffff),
    (TDBAL::OFFSET, 0xffff_fff0),
    (TDBAH::OFFSET, u32::MAX),
    (TDLEN::OFFSET, 0x000f_ff80),
    (TIDV::OFFSET, 0xffff),
];

/// The bits of [`RCTL`] that can be set, without the one that would start DMA.
const RCTL_BITS: u32 = 0x06df_b3fe & !RCTL::EN_MASK;

/// The bits of [`RAH`] that can be set.
const RAH_BITS: u32 = 0x8003_ffff;

/// Returns the offsets of an array of registers, each with `bits`.
fn each<R: RegisterArray>(bits: u32) -> impl Iterator<Item = (usize, u32)> {
    (0..R::SIZE).map(move |index| (R::OFFSET + index * R::STRIDE, bits))
}

impl Hw<'_> {
    /// Fills the zeroed `dump` in the layout that `ethtool -d` knows from the C driver, and returns
    /// the version of that layout.
    pub(crate) fn dump(&self, dump: &mut [u32; DUMP_WORDS]) -> u32 {
        for (word, offset) in dump.iter_mut().zip(DUMPED) {
            *word = self.bar.try_read32(offset).unwrap_or(u32::MAX);
        }

        // Word 12 stays zero, which means a Marvell PHY. The layout has a word for each fact about
        // the PHY, so a register appears once for each fact that it holds.
        for (value, words) in [
            (self.read_phy(phy::STATUS), &[13, 18, 23][..]),
            (self.read_phy(phy::CONTROL), &[17, 20]),
            (self.read_gigabit_status(), &[24, 25]),
        ] {
            words
                .iter()
                .for_each(|&word| dump[word] = value.unwrap_or(u32::MAX));
        }
        dump[21] = self.stats.phy_idle_errors.load(Relaxed);
        dump[22] = self.stats.phy_rx_errors.load(Relaxed);
        if self.family().has_management() {
            dump[26] = self.bar.read(MANC).into_raw();
        }

        (1 << 24) | (u32::from(self.pdev.revision_id()) << 16) | u32::from(self.pdev.device_id())
    }

    /// Writes patterns to the registers of the stopped device, which then needs a reset.
    ///
    /// Returns the offset of the first register that does not hold them.
    pub(crate) fn find_bad_register(&self) -> Result<Option<usize>> {
        let registers = PLAIN
            .into_iter()
            .chain([(RCTL::OFFSET, RCTL_BITS)])
            .chain(each::<RAL>(u32::MAX))
            .chain(each::<RAH>(RAH_BITS))
            .chain(each::<MTA>(u32::MAX));

        for (offset, bits) in registers {
            for pattern in [0x5a5a_5a5a, 0xa5a5_a5a5, u32::MAX, 0] {
                self.bar.try_write32(pattern & bits, offset)?;
                if self.bar.try_read32(offset)? & bits != pattern & bits {
                    return self.flush().map(|()| Some(offset));
                }
            }
        }
        Ok(None)
    }

    /// Raises each of the interrupt `causes` in turn, and fails unless the handler runs for it.
    ///
    /// The handler must mask all interrupts, which is the sign that it has run.
    pub(crate) fn test_interrupts(&self, causes: ICR) -> Result {
        let each = (0..u32::BITS).map(|bit| causes.into_raw() & (1 << bit));
        let result = each.filter(|cause| *cause != 0).try_for_each(|cause| {
            self.bar.read(ICR);
            self.bar.write_reg(IMS::from_raw(cause));
            self.bar.write_reg(ICS::from_raw(cause));
            read_poll_timeout(
                || Ok(self.bar.read(IMS)),
                |unmasked| unmasked.into_raw() == 0,
                Delta::from_millis(1),
                Delta::from_millis(500),
            )
            .map(drop)
        });
        self.bar.write_reg(IMC::from_raw(u32::MAX));
        result
    }

    /// Makes the PHY return every frame that is sent, at 1000 Mb/s, and ignore the cable.
    ///
    /// [`Hw::end_loopback`] must follow, even after an error.
    pub(crate) fn start_loopback(&self) -> Result {
        let gigabit = BMCR_SPEED1000 | BMCR_FULLDPLX;

        // A new choice of pairs takes one reset, and leaving negotiation another.
        self.write_phy(phy::CONTROL, phy::CONTROL_CARRIER_ON_TX | phy::CONTROL_REV3)?;
        self.commit_phy(gigabit | BMCR_ANENABLE)?;
        self.commit_phy(gigabit)?;
        self.write_phy(MII_BMCR, gigabit | BMCR_LOOPBACK)?;

        // The PHY reports no link in this mode, so the MAC is told to read that as a link.
        self.bar.update(CTRL, |r| {
            r.with_frcspd(true)
                .with_speed(Speed::Mbps1000.field())
                .with_frcdplx(true)
                .with_fd(true)
                .with_slu(true)
                .with_ilos(true)
        });

        // Switch the line receiver off, or a partner on the cable would start a negotiation.
        self.write_hidden_phy(0x1f, 0x8ffc)?;
        self.write_hidden_phy(0x1a, 0x8ff0)?;
        sleep_ms(1);
        Ok(())
    }

    /// Undoes [`Hw::start_loopback`]. The device then needs a reset.
    pub(crate) fn end_loopback(&self) -> Result {
        self.bar.update(CTRL, |r| r.with_ilos(false));
        self.hard_reset_phy()?;
        self.commit_phy(BMCR_SPEED1000 | BMCR_FULLDPLX | BMCR_ANENABLE)
    }
}
