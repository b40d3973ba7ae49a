// SPDX-License-Identifier: GPL-2.0

//! Blinking the LEDs to identify the port.

use kernel::{
    io::Io,
    prelude::*, //
};

use super::{
    Family,
    Hw,
    LedDefaults, //
};
use crate::{
    intel::Port,
    regs::{
        CTRL,
        LEDCTL, //
    }, //
};

/// Returns [`LEDCTL`] for one phase of the blinking, given its `normal` value.
///
/// `scheme` comes from the EEPROM and has four bits for each LED. A value from 1 to 9, less one,
/// is two digits in base three, for the dark and the lit phase: 0 is as usual, 1 on and 2 off.
fn pattern(normal: u32, scheme: u16, lit: bool) -> u32 {
    const ALWAYS_ON: u8 = 0x0e;
    const ALWAYS_OFF: u8 = 0x0f;

    // Without a scheme, the fourth LED blinks and the third is off.
    let scheme = if matches!(scheme, 0 | u16::MAX) {
        0x8911
    } else {
        scheme
    };

    let mut leds = normal.to_le_bytes();
    for (led, shift) in leds.iter_mut().zip([0, 4, 8, 12]) {
        if let code @ 1..=9 = (scheme >> shift) & 0xf {
            match if lit { (code - 1) % 3 } else { (code - 1) / 3 } {
                1 => *led = ALWAYS_ON,
                2 => *led = ALWAYS_OFF,
                _ => {}
            }
        }
    }
    u32::from_le_bytes(leds)
}

impl Hw<'_> {
    pub(super) fn led_defaults(&self) -> LedDefaults {
        LedDefaults {
            ctrl: self.bar.read(CTRL).into_raw(),
            ledctl: match self.family() {
                Family::I82544 => 0,
                _ => self.bar.read(LEDCTL).into_raw(),
            },
        }
    }

    /// Lights or darkens the identifying LED, or with [`None`] returns it to its usual job.
    pub(crate) fn set_led(&self, lit: Option<bool>) -> Result {
        self.flush()?;
        if self.family() == Family::I82544 {
            // The LED hangs on a general-purpose pin, and lights when that is low.
            let normal = CTRL::from_raw(self.leds.ctrl);
            self.bar.update(CTRL, |r| {
                r.with_sdp0_iodir(lit.is_some() || normal.sdp0_iodir())
                    .with_sdp0_data(lit.map_or(normal.sdp0_data(), |lit| !lit))
            });
        } else {
            let normal = self.leds.ledctl;
            let value = lit.map_or(normal, |lit| pattern(normal, self.board.led_identify, lit));
            self.bar.write_reg(LEDCTL::from_raw(value));
        }
        Ok(())
    }
}

#[cfg(CONFIG_RUST_E1000_KUNIT_TEST)]
#[kunit_tests(rust_e1000_led)]
mod tests {
    use super::*;

    #[test]
    fn patterns() {
        assert_eq!(pattern(0x0706_8302, 0, true), 0x0e0f_8302);
        assert_eq!(pattern(0x0706_8302, u16::MAX, false), 0x0f0f_8302);
        assert_eq!(pattern(0x0706_8302, 0xa643, true), 0x070f_830f);
        assert_eq!(pattern(0x0706_8302, 0xa643, false), 0x070e_0e02);
    }
}
