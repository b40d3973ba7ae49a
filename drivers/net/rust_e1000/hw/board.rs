// SPDX-License-Identifier: GPL-2.0

//! The board's settings, as the EEPROM holds them.

use super::chip::Family;
use crate::intel::{
    eeprom::{
        self,
        sum,
        INIT_CONTROL2,
        SUM,
        SUMMED_WORDS, //
    },
    pause::Pause, //
};

// The addresses of words.
const LED_IDENTIFY: usize = 0x04;
const PHY_CLASS: usize = 0x07;
const INIT_CONTROL3_SECOND_PORT: usize = 0x14;
const INIT_CONTROL3: usize = 0x24;

/// What the EEPROM says about this port.
#[derive(Default)]
pub(super) struct Board {
    /// The port's address, if the checksum holds.
    pub(super) address: Option<[u8; 6]>,
    pub(super) pause: Pause,
    pub(super) wakes_on_magic: bool,
    pub(super) led_identify: u16,
    pub(super) class_a_phy: bool,
}

impl Board {
    pub(super) fn parse(image: &[u16; SUMMED_WORDS], family: Family, second_port: bool) -> Self {
        let second_port = second_port && family.is_dual_port();

        let address = eeprom::address([image[0], image[1], image[2]], second_port);

        Self {
            address: (sum(image) == SUM).then_some(address),
            pause: Pause::from_eeprom(image[INIT_CONTROL2]),
            wakes_on_magic: match (family, second_port) {
                (Family::I82544, _) => image[INIT_CONTROL2] & (1 << 2) != 0,
                (_, false) => image[INIT_CONTROL3] & (1 << 10) != 0,
                (_, true) => image[INIT_CONTROL3_SECOND_PORT] & (1 << 10) != 0,
            },
            led_identify: image[LED_IDENTIFY],
            class_a_phy: image[PHY_CLASS] != u16::MAX && image[PHY_CLASS] & (1 << 15) != 0,
        }
    }
}

#[cfg(CONFIG_RUST_E1000_KUNIT_TEST)]
#[kernel::macros::kunit_tests(rust_e1000_board)]
mod tests {
    use super::*;

    fn image() -> [u16; SUMMED_WORDS] {
        let mut image = [0; SUMMED_WORDS];
        image[..3].copy_from_slice(&[0x0000, 0x005e, 0x1053]);
        image[INIT_CONTROL3_SECOND_PORT] = 1 << 10;
        image[SUMMED_WORDS - 1] = SUM.wrapping_sub(sum(&image));
        image
    }

    #[test]
    fn each_port_has_its_own_settings() {
        let first = Board::parse(&image(), Family::I82546, false);
        assert_eq!(first.address, Some([0x00, 0x00, 0x5e, 0x00, 0x53, 0x10]));
        assert!(!first.wakes_on_magic);

        let second = Board::parse(&image(), Family::I82546, true);
        assert_eq!(second.address, Some([0x00, 0x00, 0x5e, 0x00, 0x53, 0x11]));
        assert!(second.wakes_on_magic);
    }

    #[test]
    fn damage_withholds_the_address() {
        let mut image = image();
        image[0x30] ^= 1;
        assert_eq!(Board::parse(&image, Family::I82540, false).address, None);
    }
}
