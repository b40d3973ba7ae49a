// SPDX-License-Identifier: GPL-2.0

//! The devices that the driver binds, and how they differ.

use kernel::pci;

/// The longest frame without jumbo frames, FCS included and VLAN tag not.
pub(crate) const STANDARD_FRAME: u32 = 1518;

/// The longest frame that the MAC handles, FCS included.
pub(crate) const MAX_FRAME: u32 = 16128;

/// A generation of the MAC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    I82544,
    I82540,
    I82545,
    I82545Rev3,
    I82546,
    I82546Rev3,
}

impl Family {
    /// Returns whether the interrupt rate can be limited.
    #[inline]
    pub(crate) fn has_throttling(self) -> bool {
        self != Self::I82544
    }

    /// Returns whether there is an SMBus management interface, which shares the EEPROM and PHY.
    pub(super) fn has_management(self) -> bool {
        self != Self::I82544
    }

    pub(super) fn is_rev3(self) -> bool {
        matches!(self, Self::I82545Rev3 | Self::I82546Rev3)
    }

    pub(super) fn is_dual_port(self) -> bool {
        matches!(self, Self::I82546 | Self::I82546Rev3)
    }

    /// Returns the receiver's share of the 64 KiB packet buffer. The transmitter has the rest.
    pub(super) fn rx_buffer_kib(self, max_frame: u32) -> u16 {
        if matches!(self, Self::I82544 | Self::I82540) {
            return if max_frame > 8192 { 40 } else { 48 };
        }

        // To keep the wire busy the transmitter holds two frames, each without its FCS but with
        // 16 bytes of bookkeeping. The boundary moves in steps of 8 KiB.
        match (2 * (max_frame.max(STANDARD_FRAME) - 4 + 16)).div_ceil(1024) {
            ..=16 => 48,
            17..=24 => 40,
            _ => 32,
        }
    }
}

/// How a board is wired for Wake-on-LAN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WakeWiring {
    /// It cannot wake the system.
    Absent,
    /// The first port can, and the second if the EEPROM says so.
    Standard,
    /// Only the first port can, and not on a unicast frame.
    FirstPortNoUnicast,
}

/// What a PCI ID says about a device.
#[derive(Clone, Copy)]
pub(crate) struct Chip {
    pub(super) family: Family,
    pub(super) wake: WakeWiring,
    /// Relaxed ordering causes parity errors when this board sits in a conventional PCI slot.
    pub(super) strict_ordering: bool,
}

impl Chip {
    const fn new(family: Family) -> Self {
        Self {
            family,
            wake: WakeWiring::Standard,
            strict_ordering: false,
        }
    }

    const fn wake(self, wake: WakeWiring) -> Self {
        Self { wake, ..self }
    }

    const fn strict_ordering(self) -> Self {
        Self {
            strict_ordering: true,
            ..self
        }
    }

    /// Returns whether the device is reset through its I/O BAR.
    pub(crate) fn needs_io_ports(self) -> bool {
        !self.family.is_rev3()
    }
}

const fn intel(device: u32) -> pci::DeviceId {
    pci::DeviceId::from_id(pci::Vendor::INTEL, device)
}

kernel::pci_device_table!(
    TABLE,
    Chip,
    [
        (intel(0x1008), Chip::new(Family::I82544)),
        (intel(0x100c), Chip::new(Family::I82544)),
        (intel(0x100d), Chip::new(Family::I82544)),
        (intel(0x100e), Chip::new(Family::I82540)),
        (intel(0x1015), Chip::new(Family::I82540)),
        (intel(0x1016), Chip::new(Family::I82540)),
        (intel(0x1017), Chip::new(Family::I82540)),
        (intel(0x101e), Chip::new(Family::I82540)),
        (
            intel(0x100f),
            Chip::new(Family::I82545).wake(WakeWiring::Absent)
        ),
        (intel(0x1026), Chip::new(Family::I82545Rev3)),
        (intel(0x1010), Chip::new(Family::I82546)),
        (
            intel(0x101d),
            Chip::new(Family::I82546).wake(WakeWiring::Absent)
        ),
        (intel(0x1079), Chip::new(Family::I82546Rev3)),
        (
            intel(0x108a),
            Chip::new(Family::I82546Rev3).wake(WakeWiring::Absent)
        ),
        (
            intel(0x1099),
            Chip::new(Family::I82546Rev3)
                .wake(WakeWiring::Absent)
                .strict_ordering()
        ),
        (
            intel(0x10b5),
            Chip::new(Family::I82546Rev3)
                .wake(WakeWiring::FirstPortNoUnicast)
                .strict_ordering()
        ),
    ]
);

/// The copper devices of the families in [`Family`].
pub(crate) const PCI_TABLE: pci::IdTable<Chip> = &TABLE;

#[cfg(CONFIG_RUST_E1000_KUNIT_TEST)]
#[kernel::macros::kunit_tests(rust_e1000_chip)]
mod tests {
    use super::*;

    #[test]
    fn packet_buffer_split() {
        assert_eq!(Family::I82540.rx_buffer_kib(8192), 48);
        assert_eq!(Family::I82544.rx_buffer_kib(8193), 40);
        assert_eq!(Family::I82545.rx_buffer_kib(64), 48);
        assert_eq!(Family::I82545.rx_buffer_kib(8180), 48);
        assert_eq!(Family::I82545.rx_buffer_kib(8181), 40);
        assert_eq!(Family::I82546Rev3.rx_buffer_kib(12276), 40);
        assert_eq!(Family::I82546Rev3.rx_buffer_kib(16128), 32);
    }
}
