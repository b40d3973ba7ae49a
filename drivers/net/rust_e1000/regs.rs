// SPDX-License-Identifier: GPL-2.0

//! The registers of the memory BAR. Only those in use are here, under Intel's names.

use kernel::io::register;

pub(crate) use crate::intel::regs::*;

// General control and interrupts.
register! {
    /// The alias of [`CTRL`] through which revision 3 parts are reset.
    pub(crate) CTRL_DUP(u32) @ 0x0004 {}

    /// The pins of the Microwire EEPROM, and their arbitration.
    pub(crate) EECD(u32) @ 0x0010 {
        /// The clock.
        0:0 sk => bool;
        /// Chip select.
        1:1 cs => bool;
        /// Data into the EEPROM.
        2:2 di => bool;
        /// Data out of it.
        3:3 do_ => bool;
        6:6 ee_req => bool;
        7:7 ee_gnt => bool;
        /// The EEPROM has 256 words instead of 64.
        9:9 ee_size => bool;
    }

    /// What each of the four LEDs shows, a byte apiece.
    pub(crate) LEDCTL(u32) @ 0x0e00 {}

    /// The split of the packet buffer, which takes effect at the next reset.
    pub(crate) PBA(u32) @ 0x1000 {
        /// The receiver's share, in KiB.
        15:0 rxa;
    }

    /// Control of the management interface, which the 82544 lacks.
    pub(crate) MANC(u32) @ 0x5820 {
        0:0 smbus_en => bool;
        /// Take ARP requests from the host.
        13:13 arp_en => bool;
    }

    /// The least time between interrupts, in units of 256 ns. The 82544 lacks it.
    pub(crate) ITR(u32) @ 0x00c4 {
        15:0 interval;
    }

    /// Raises interrupt causes. It has the layout of [`ICR`].
    pub(crate) ICS(u32) @ 0x00c8 {}
}

// Receive.
register! {
    /// The low half of the ring's bus address.
    pub(crate) RDBAL(u32) @ 0x2800 {}

    /// The high half of the ring's bus address.
    pub(crate) RDBAH(u32) @ 0x2804 {}

    /// The ring's size in bytes.
    pub(crate) RDLEN(u32) @ 0x2808 {}

    /// The next descriptor that the device fills.
    pub(crate) RDH(u32) @ 0x2810 {
        15:0 rdh;
    }

    /// The first descriptor that the device does not own.
    pub(crate) RDT(u32) @ 0x2818 {
        15:0 rdt;
    }

    /// The delay of an interrupt after the latest frame, in units of 1024 ns.
    pub(crate) RDTR(u32) @ 0x2820 {}
}

// Transmit.
register! {
    /// The gap between frames.
    pub(crate) TIPG(u32) @ 0x0410 {
        /// Between our own frames.
        9:0 ipgt;
        /// The first part of the gap after a received frame.
        19:10 ipgr1;
        /// All of that gap.
        29:20 ipgr2;
    }

    /// An extra gap between frames, which relieves a crowded half-duplex segment.
    pub(crate) AIT(u32) @ 0x0458 {
        15:0 aifs;
    }

    /// The low half of the ring's bus address.
    pub(crate) TDBAL(u32) @ 0x3800 {}

    /// The high half of the ring's bus address.
    pub(crate) TDBAH(u32) @ 0x3804 {}

    /// The ring's size in bytes.
    pub(crate) TDLEN(u32) @ 0x3808 {}

    /// The next descriptor that the device sends.
    pub(crate) TDH(u32) @ 0x3810 {
        15:0 tdh;
    }

    /// The first descriptor that the device does not own.
    pub(crate) TDT(u32) @ 0x3818 {
        15:0 tdt;
    }

    /// The delay of an interrupt after the latest frame, in units of 1024 ns.
    pub(crate) TIDV(u32) @ 0x3820 {}

    /// When descriptors are written back.
    pub(crate) TXDCTL(u32) @ 0x3828 {
        /// How many are gathered first.
        21:16 wthresh;
        /// The thresholds count descriptors, not cache lines.
        24:24 gran => bool;
    }

    /// The delay of an interrupt after the earliest frame. The 82544 lacks it.
    pub(crate) TADV(u32) @ 0x382c {}
}

// Wake-up.
register! {
    /// What woke the system. Writing ones clears it.
    pub(crate) WUS(u32) @ 0x5810 {}
}
