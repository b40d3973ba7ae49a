// SPDX-License-Identifier: GPL-2.0

//! The registers of the memory BAR. Only those in use are here, under Intel's names.

use kernel::io::register;

pub(crate) use crate::intel::regs::*;

// General control.
register! {
    /// The state of the EEPROM.
    pub(crate) EEC(u32) @ 0x0010 {
        /// There is one, with a valid signature.
        8:8 ee_pres => bool;
        /// The MAC has loaded its defaults since the reset.
        9:9 auto_rd => bool;
        /// It has 64 words, times two to the power of this.
        14:11 ee_size;
    }

    /// Reads one word of the EEPROM.
    pub(crate) EERD(u32) @ 0x0014 {
        0:0 start => bool;
        1:1 done => bool;
        15:2 addr;
        31:16 data;
    }

    /// How far management firmware has got with each port's PHY.
    pub(crate) EEMNGCTL(u32) @ 0x1010 {
        18:18 cfg_done0 => bool;
        19:19 cfg_done1 => bool;
    }

    /// The size of the receive packet buffer.
    pub(crate) RXPBS(u32) @ 0x2404 {
        /// In KiB.
        6:0 rxpbsize;
    }

    /// Control of the management interface.
    pub(crate) MANC(u32) @ 0x5820 {
        /// A management controller receives frames from this port.
        17:17 rcv_tco_en => bool;
        /// It needs the link to stay up.
        18:18 blk_phy_rst_on_ide => bool;
    }

    /// Control of the PCI Express interface.
    pub(crate) GCR(u32) @ 0x5b00 {
        15:12 completion_timeout_value;
        /// Ask again for a read that has timed out.
        16:16 completion_timeout_resend => bool;
        /// The capability has the second version, and so its own field for that timeout.
        18:18 capability_version2 => bool;
    }

    /// The semaphores that guard [`SW_FW_SYNC`].
    pub(crate) SWSM(u32) @ 0x5b50 {
        /// Taken against the other port's driver. Reading sets it.
        0:0 smbi => bool;
        /// Taken against the firmware. It stays clear while that has it.
        1:1 swesmbi => bool;
    }

    /// Who is using what. Drivers have the lower half, and the firmware the same bits above.
    pub(crate) SW_FW_SYNC(u32) @ 0x5b5c {}
}

// Interrupts. The extended registers have a bit for each MSI-X vector.
register! {
    /// How interrupts are raised.
    pub(crate) GPIE(u32) @ 0x1514 {
        /// Any read of [`ICR`] clears it.
        0:0 nsicr => bool;
        4:4 multiple_msix => bool;
        /// A message masks its vector, if that is in [`EIAM`].
        30:30 eiame => bool;
        /// Keep the pending bit array as MSI-X wants it.
        31:31 pba_support => bool;
    }

    /// Unmasks vectors.
    pub(crate) EIMS(u32) @ 0x1524 {}

    /// Masks vectors.
    pub(crate) EIMC(u32) @ 0x1528 {}

    /// The vectors whose cause is cleared by their message.
    pub(crate) EIAC(u32) @ 0x152c {}

    /// The vectors that are masked by their message.
    pub(crate) EIAM(u32) @ 0x1530 {}

    /// The least time between the interrupts of each vector.
    pub(crate) EITR(u32)[9] @ 0x1680 {
        /// In microseconds.
        14:2 interval;
        /// This write leaves the running count alone.
        31:31 cnt_ingr => bool;
    }

    /// The vector of each of the first eight queues.
    pub(crate) IVAR(u32)[8] @ 0x1700 {
        4:0 rx_vector;
        7:7 rx_valid => bool;
        12:8 tx_vector;
        15:15 tx_valid => bool;
    }

    /// The vector of the causes in [`ICR`].
    pub(crate) IVAR_MISC(u32) @ 0x1740 {
        12:8 other_vector;
        15:15 other_valid => bool;
    }
}

// Receive.
register! {
    /// The longest frame, FCS included, while [`RCTL`] accepts long ones.
    pub(crate) RLPML(u32) @ 0x5004 {}

    /// How frames are parsed.
    pub(crate) RFCTL(u32) @ 0x5008 {
        /// Stop at an IPv6 extension header.
        16:16 ipv6_ex_dis => bool;
    }

    /// As [`RAH`], for the sixteenth exact address.
    pub(crate) RAH15(u32) @ 0x547c {}

    /// The same for eight more.
    pub(crate) RAH16(u32)[8, stride = 8] @ 0x54e4 {}

    /// How a frame's queue is chosen, and which kinds of header are hashed.
    pub(crate) MRQC(u32) @ 0x5818 {
        /// 2 is by RSS alone.
        2:0 mrqe;
        16:16 tcp_ipv4 => bool;
        17:17 ipv4 => bool;
        18:18 tcp_ipv6_ex => bool;
        20:20 ipv6 => bool;
        21:21 tcp_ipv6 => bool;
        22:22 udp_ipv4 => bool;
        23:23 udp_ipv6 => bool;
    }

    /// The indirection table, with a byte for each entry.
    pub(crate) RETA(u32)[32] @ 0x5c00 {}

    /// The key of the hash.
    pub(crate) RSSRK(u32)[10] @ 0x5c80 {}

    /// The low half of a ring's bus address.
    pub(crate) RDBAL(u32)[8, stride = 0x40] @ 0xc000 {}

    /// The high half of a ring's bus address.
    pub(crate) RDBAH(u32)[8, stride = 0x40] @ 0xc004 {}

    /// A ring's size in bytes.
    pub(crate) RDLEN(u32)[8, stride = 0x40] @ 0xc008 {}

    /// A ring's buffers and descriptors.
    pub(crate) SRRCTL(u32)[8, stride = 0x40] @ 0xc00c {
        /// The size of a buffer, in KiB.
        6:0 bsizepacket;
        /// 1 is the advanced descriptor with one buffer.
        27:25 desctype;
        /// Drop a frame for which the ring has no buffer, instead of keeping all rings waiting.
        31:31 drop_en => bool;
    }

    /// The next descriptor that the device fills.
    pub(crate) RDH(u32)[8, stride = 0x40] @ 0xc010 {}

    /// The first descriptor that the device does not own.
    pub(crate) RDT(u32)[8, stride = 0x40] @ 0xc018 {}

    /// When a ring's descriptors are fetched and written back.
    pub(crate) RXDCTL(u32)[8, stride = 0x40] @ 0xc028 {
        /// Fetch when the device holds fewer than this.
        4:0 pthresh;
        /// But only if the ring has this many.
        12:8 hthresh;
        /// How many are gathered before they are written back.
        20:16 wthresh;
        25:25 enable => bool;
    }

    /// The frames that a ring has had no buffer for. Reading clears it.
    pub(crate) RQDPC(u32)[8, stride = 0x40] @ 0xc030 {}
}

// Transmit.
register! {
    /// The low half of a ring's bus address.
    pub(crate) TDBAL(u32)[8, stride = 0x40] @ 0xe000 {}

    /// The high half of a ring's bus address.
    pub(crate) TDBAH(u32)[8, stride = 0x40] @ 0xe004 {}

    /// A ring's size in bytes.
    pub(crate) TDLEN(u32)[8, stride = 0x40] @ 0xe008 {}

    /// The next descriptor that the device sends.
    pub(crate) TDH(u32)[8, stride = 0x40] @ 0xe010 {}

    /// The first descriptor that the device does not own.
    pub(crate) TDT(u32)[8, stride = 0x40] @ 0xe018 {}

    /// As [`RXDCTL`], for a transmit ring.
    pub(crate) TXDCTL(u32)[8, stride = 0x40] @ 0xe028 {
        4:0 pthresh;
        12:8 hthresh;
        20:16 wthresh;
        25:25 enable => bool;
    }
}
