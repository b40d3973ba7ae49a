// SPDX-License-Identifier: GPL-2.0

//! Handling a device's only interrupt with as few register accesses as will do.
//!
//! Reading the causes clears them and lowers the line, so nothing forces a driver to mask them for
//! its poll. Under a light load the poll ends before the next interrupt, and masking and unmasking
//! would be two writes for nothing. So the handler masks only when the load is heavy, or when a
//! second interrupt comes before the poll has ended.

use kernel::{
    io::Io,
    net::nic::Interrupt,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            AtomicFlag,
            Full,
            Relaxed,
            Release, //
        },
        barrier::{
            mb,
            Write, //
        }, //
    }, //
};

use super::{
    mac::Bar,
    regs, //
};

/// Unmasked, with no poll under way.
const IDLE: u32 = 0;
/// Unmasked, and a poll has been asked for.
const POLLING: u32 = 1;
/// Perhaps masked. A poll or a start is still to come, and will unmask.
const MASKED: u32 = 2;

/// A poll that finds more packets than this is likely to be interrupted.
const HEAVY_PACKETS: u32 = 4;

/// Returns the causes of interrupt that the driver unmasks.
#[inline]
pub(crate) fn causes() -> regs::ICR {
    regs::ICR::zeroed()
        .with_txdw(true)
        .with_rxt0(true)
        .with_rxdmt0(true)
        .with_lsc(true)
        .with_rxseq(true)
}

/// Masks `causes`, ahead of any later store to memory.
///
/// Such a store is what lets another CPU unmask them. If its write to IMS overtook this one, they
/// would stay masked. Release ordering does not cover a write to a device.
#[inline]
fn mask(bar: &Bar<'_>, causes: u32) {
    bar.write_reg(regs::IMC::from_raw(causes));
    mb(Write);
}

/// What the handler and the poll know of the device's interrupt mask.
pub(crate) struct Interrupts {
    state: Atomic<u32>,
    is_heavy: AtomicFlag,
    /// The interrupt for sent packets is to stay masked.
    is_quiet: AtomicFlag,
}

impl Interrupts {
    pub(crate) fn new() -> Self {
        Self {
            state: Atomic::new(MASKED),
            is_heavy: AtomicFlag::new(false),
            is_quiet: AtomicFlag::new(false),
        }
    }

    #[inline]
    pub(crate) fn handle(&self, bar: &Bar<'_>) -> Interrupt {
        // The one read of the data path.
        let causes = bar.read(regs::ICR);
        if matches!(causes.into_raw(), 0 | u32::MAX) {
            return Interrupt::NotOurs;
        }
        let may_stay_unmasked =
            !self.is_heavy.load(Relaxed) && self.state.cmpxchg(IDLE, POLLING, Relaxed).is_ok();
        if !may_stay_unmasked {
            // This is not flushed: at worst, one more interrupt finds the poll already scheduled.
            mask(bar, u32::MAX);
            // A poll that ends before this store leaves the unmasking to the one that we ask for.
            self.assume_masked();
        }
        match causes.lsc() || causes.rxseq() {
            true => Interrupt::PollAndService,
            false => Interrupt::Poll,
        }
    }

    /// Makes the handler mask, and the next [`Interrupts::enable`] unmask.
    #[inline]
    pub(crate) fn assume_masked(&self) {
        self.state.store(MASKED, Release);
    }

    /// Masks the interrupt for sent packets until [`Interrupts::want_tx_done`]. For the poll.
    pub(crate) fn mask_tx_done(&self, bar: &Bar<'_>) {
        self.is_quiet.store(true, Relaxed);
        let cause = regs::ICR::zeroed().with_txdw(true);
        mask(bar, cause.into_raw());
    }

    /// Makes the next [`Interrupts::enable`] unmask every cause.
    pub(crate) fn want_tx_done(&self) {
        self.is_quiet.store(false, Relaxed);
        self.assume_masked();
    }

    /// Notes how many packets a poll has found.
    #[inline]
    pub(crate) fn note_load(&self, packets: u32) {
        self.is_heavy.store(packets > HEAVY_PACKETS, Relaxed);
    }

    /// Unmasks the causes, if they may be masked.
    #[inline]
    pub(crate) fn enable(&self, bar: &Bar<'_>) {
        if self.state.xchg(IDLE, Full) == MASKED {
            let causes = causes().with_txdw(!self.is_quiet.load(Relaxed));
            bar.write_reg(regs::IMS::from_raw(causes.into_raw()));
        }
    }
}
