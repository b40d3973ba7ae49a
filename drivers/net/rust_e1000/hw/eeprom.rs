// SPDX-License-Identifier: GPL-2.0

//! The Microwire EEPROM, driven pin by pin.

use kernel::{
    io::{
        poll::read_poll_timeout,
        Io, //
    },
    prelude::*,
    sync::atomic::{
        Acquire,
        AtomicFlag,
        Release, //
    },
    time::{
        delay::udelay,
        Delta, //
    }, //
};

use super::{
    board::Board,
    Family,
    Hw, //
};
use crate::{
    intel::{
        eeprom::{
            sum,
            summed_words,
            SUM,
            SUMMED_WORDS, //
        },
        Port, //
    },
    regs::EECD, //
};

// Instructions, each with its start bit. The top two address bits extend `OP_MODE`.
const OP_READ: u16 = 0b110;
const OP_WRITE: u16 = 0b101;
const OP_MODE: u16 = 0b100;
const MODE_WRITABLE: u16 = 0b11;
const MODE_PROTECTED: u16 = 0b00;

const HALF_CLOCK: Delta = Delta::from_micros(50);

/// Set while a port of a dual-port controller talks to the EEPROM, which it shares with its twin.
static SHARED_BUSY: AtomicFlag = AtomicFlag::new(false);

/// Exclusive use of the EEPROM's pins.
struct Bus<'a, 'bound> {
    hw: &'a Hw<'bound>,
    /// The register with the clock low and the EEPROM not selected.
    idle: EECD,
    address_bits: u32,
}

impl<'a, 'bound> Bus<'a, 'bound> {
    fn acquire(hw: &'a Hw<'bound>) -> Result<Self> {
        hw.flush()?;
        if hw.family().is_dual_port() {
            read_poll_timeout(
                || Ok(SHARED_BUSY.xchg(true, Acquire)),
                |busy| !busy,
                Delta::from_millis(1),
                Delta::from_secs(10),
            )?;
        }

        let arbitrated = hw.family().has_management();
        let pins = hw.bar.read(EECD);
        let bus = Self {
            hw,
            idle: pins
                .with_sk(false)
                .with_cs(false)
                .with_di(false)
                .with_do_(false)
                .with_ee_req(arbitrated),
            address_bits: hw.eeprom_words().ilog2(),
        };

        bus.drive(bus.idle);
        bus.wait(|pins| !arbitrated || pins.ee_gnt())?;
        Ok(bus)
    }

    fn wait(&self, done: impl Fn(EECD) -> bool) -> Result {
        read_poll_timeout(
            || Ok(self.hw.bar.read(EECD)),
            |pins| done(*pins),
            HALF_CLOCK,
            Delta::from_millis(20),
        )?;
        self.hw.flush()
    }

    /// Holds the pins at `pins` for half a clock.
    #[inline(never)]
    fn drive(&self, pins: EECD) {
        self.hw.bar.write_reg(pins);
        // The read completes the write before the delay starts.
        self.hw.bar.read(EECD);
        udelay(HALF_CLOCK);
    }

    /// Sends the low `bits` of `value`, highest first, and returns the bits that came back.
    #[inline(never)]
    fn exchange(&self, value: u16, bits: u32) -> u16 {
        (0..bits).rev().fold(0, |answer, bit| {
            let pins = self.idle.with_cs(true).with_di((value >> bit) & 1 != 0);
            self.drive(pins);
            self.drive(pins.with_sk(true));
            let sampled = self.hw.bar.read(EECD).do_();
            self.hw.bar.write_reg(pins);
            (answer << 1) | u16::from(sampled)
        })
    }

    /// Runs one instruction. With `data`, a word goes each way after the address.
    #[inline(never)]
    fn run(&self, op: u16, address: u16, data: Option<u16>) -> u16 {
        self.exchange(op, 3);
        self.exchange(address, self.address_bits);
        let answer = data.map_or(0, |word| self.exchange(word, 16));
        self.deselect();
        answer
    }

    /// Ends an instruction. Some parts want a clock pulse before the next one.
    fn deselect(&self) {
        self.drive(self.idle);
        self.drive(self.idle.with_sk(true));
        self.drive(self.idle);
    }

    fn set_mode(&self, mode: u16) {
        self.run(OP_MODE, mode << (self.address_bits - 2), None);
    }

    fn write(&self, address: u16, word: u16) -> Result {
        self.set_mode(MODE_WRITABLE);
        self.run(OP_WRITE, address, Some(word));

        // Selected again, the EEPROM holds its output low until the word is stored.
        self.drive(self.idle.with_cs(true));
        let stored = self.wait(EECD::do_);
        self.deselect();

        self.set_mode(MODE_PROTECTED);
        stored
    }
}

impl Drop for Bus<'_, '_> {
    fn drop(&mut self) {
        self.drive(self.idle.with_ee_req(false));
        if self.hw.family().is_dual_port() {
            SHARED_BUSY.store(false, Release);
        }
    }
}

impl Hw<'_> {
    /// Returns the address in the EEPROM, or [`None`] if the EEPROM's checksum is wrong.
    pub(crate) fn permanent_address(&self) -> Option<[u8; 6]> {
        self.board.address
    }

    /// Returns the size of the EEPROM in 16-bit words.
    pub(crate) fn eeprom_words(&self) -> usize {
        if self.family() != Family::I82544 && self.bar.read(EECD).ee_size() {
            256
        } else {
            64
        }
    }

    fn eeprom_address(&self, index: usize) -> Result<u16> {
        if index >= self.eeprom_words() {
            return Err(EINVAL);
        }
        Ok(u16::try_from(index)?)
    }

    /// Reads one word of the EEPROM.
    pub(crate) fn read_eeprom(&self, index: usize) -> Result<u16> {
        let word = Bus::acquire(self)?.run(OP_READ, self.eeprom_address(index)?, Some(0));
        self.flush()?;
        Ok(word)
    }

    /// Writes one word of the EEPROM. [`Hw::seal_eeprom`] must follow the last write.
    pub(crate) fn write_eeprom(&self, index: usize, word: u16) -> Result {
        Bus::acquire(self)?.write(self.eeprom_address(index)?, word)
    }

    fn read_summed_words(&self) -> Result<[u16; SUMMED_WORDS]> {
        summed_words(|index| self.read_eeprom(index))
    }

    /// Returns whether the EEPROM's checksum holds.
    pub(crate) fn eeprom_is_sound(&self) -> Result<bool> {
        Ok(sum(&self.read_summed_words()?) == SUM)
    }

    /// Makes the EEPROM's checksum hold.
    pub(crate) fn seal_eeprom(&self) -> Result {
        let [words @ .., checksum] = self.read_summed_words()?;
        let wanted = SUM.wrapping_sub(sum(&words));
        if checksum == wanted {
            return Ok(());
        }
        self.write_eeprom(words.len(), wanted)
    }

    pub(super) fn read_board(&self) -> Result<Board> {
        let image = self.read_summed_words()?;
        let board = Board::parse(&image, self.family(), self.straps.func_1());
        if board.address.is_none() {
            // Carry on, so that the EEPROM can be inspected and repaired with ethtool.
            dev_err!(
                self.pdev,
                "EEPROM sums to {:#06x}, not {:#06x}: ignoring its MAC address\n",
                sum(&image),
                SUM
            );
        }
        Ok(board)
    }
}
