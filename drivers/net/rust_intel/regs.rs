// SPDX-License-Identifier: GPL-2.0

//! The registers that both drivers use, under Intel's names. Some fields are of one family only.

use kernel::io::register;

/// The size of the register window.
pub(crate) const SIZE: usize = 0x2_0000;

// General control.
register! {
    /// Device control.
    pub(crate) CTRL(u32) @ 0x0000 {
        /// Full duplex.
        0:0 fd => bool;
        /// Start no more transfers (82576).
        2:2 gio_master_disable => bool;
        /// Detect the speed.
        5:5 asde => bool;
        /// Lets the PHY's link signal through to the MAC.
        6:6 slu => bool;
        /// Invert the link signal.
        7:7 ilos => bool;
        9:8 speed;
        /// Force the speed.
        11:11 frcspd => bool;
        /// Force the duplex.
        12:12 frcdplx => bool;
        /// The level of the general-purpose pin that drives the 82544's LED.
        18:18 sdp0_data => bool;
        /// Advertise waking from D3cold.
        20:20 advd3wuc => bool;
        /// Lets the PHY drop to a low speed while the function sleeps.
        21:21 en_phy_pwr_mgmt => bool;
        /// That pin is an output.
        22:22 sdp0_iodir => bool;
        /// Reset the MAC.
        26:26 rst => bool;
        /// Obey pause frames.
        27:27 rfce => bool;
        /// Send pause frames.
        28:28 tfce => bool;
        /// Strips tags on receive and allows their insertion on transmit.
        30:30 vme => bool;
        /// Hold the PHY in reset.
        31:31 phy_rst => bool;
    }

    /// Device status. It never reads as all ones while the device answers.
    pub(crate) STATUS(u32) @ 0x0008 {
        /// Full duplex.
        0:0 fd => bool;
        /// The link is up.
        1:1 lu => bool;
        /// This is the second port.
        2:2 func_1 => bool;
        /// The partner has paused the transmitter.
        4:4 txoff => bool;
        /// The port is for fibre.
        5:5 tbimode => bool;
        7:6 speed;
        13:13 pcix_mode => bool;
        /// Transfers may be under way (82576).
        19:19 gio_master_enable => bool;
    }

    /// Extended device control.
    pub(crate) CTRL_EXT(u32) @ 0x0018 {
        /// Reload the EEPROM.
        13:13 ee_rst => bool;
        /// Disable relaxed ordering.
        17:17 ro_dis => bool;
        /// 0 for the built-in PHY (82576).
        23:22 link_mode;
        /// Tells management firmware that a driver runs the port (82576).
        28:28 drv_load => bool;
    }

    /// One transaction on the PHY's management bus.
    pub(crate) MDIC(u32) @ 0x0020 {
        15:0 data;
        20:16 regadd;
        25:21 phyadd;
        26:26 op_write => bool;
        27:27 op_read => bool;
        28:28 ready => bool;
        30:30 error => bool;
    }

    /// The EtherType of a VLAN tag.
    pub(crate) VET(u32) @ 0x0038 {}
}

// Interrupts. IMS and IMC have the layout of ICR: write them with `from_raw`.
register! {
    /// Pending interrupt causes. Reading clears them.
    pub(crate) ICR(u32) @ 0x00c0 {
        /// A transmit descriptor was written back.
        0:0 txdw => bool;
        /// The link has changed.
        2:2 lsc => bool;
        /// A receive sequence error.
        3:3 rxseq => bool;
        /// The receive ring runs low.
        4:4 rxdmt0 => bool;
        /// A frame has been received.
        7:7 rxt0 => bool;
    }

    /// Unmasks interrupt causes.
    pub(crate) IMS(u32) @ 0x00d0 {}

    /// Masks interrupt causes.
    pub(crate) IMC(u32) @ 0x00d8 {}
}

// Flow control.
register! {
    /// The first four bytes of the destination of a pause frame.
    pub(crate) FCAL(u32) @ 0x0028 {}

    /// The last two bytes of the destination of a pause frame.
    pub(crate) FCAH(u32) @ 0x002c {}

    /// The EtherType of a pause frame.
    pub(crate) FCT(u32) @ 0x0030 {}

    /// The pause that we ask for, in slot times.
    pub(crate) FCTTV(u32) @ 0x0170 {}

    /// The fill of the receive buffer, in bytes, below which the partner may resume.
    pub(crate) FCRTL(u32) @ 0x2160 {
        /// Send XON frames.
        31:31 xone => bool;
    }

    /// The fill of the receive buffer, in bytes, above which the partner is paused.
    pub(crate) FCRTH(u32) @ 0x2168 {}
}

// Receive.
register! {
    /// Receive control. Zero in the fields not named here selects 2048-byte buffers, and
    /// hashes the top twelve bits of a multicast address.
    pub(crate) RCTL(u32) @ 0x0100 {
        1:1 en => bool;
        /// Store bad frames.
        2:2 sbp => bool;
        /// Accept all unicast frames.
        3:3 upe => bool;
        /// Accept all multicast frames.
        4:4 mpe => bool;
        /// Accept long frames.
        5:5 lpe => bool;
        /// Accept broadcasts.
        15:15 bam => bool;
        /// Filter VLANs.
        18:18 vfe => bool;
        /// Pass MAC control frames on.
        23:23 pmcf => bool;
        /// Strip the FCS.
        26:26 secrc => bool;
    }

    /// Checksum offload.
    pub(crate) RXCSUM(u32) @ 0x5000 {
        /// Check IPv4 headers.
        8:8 ipofld => bool;
        /// Check TCP and UDP.
        9:9 tuofld => bool;
        /// Report the RSS hash in place of a sum of the whole frame (82576).
        13:13 pcsd => bool;
    }

    /// The multicast hash table.
    pub(crate) MTA(u32)[128] @ 0x5200 {}

    /// The first four bytes of each exact address. The drivers put none in any further entry.
    pub(crate) RAL(u32)[15, stride = 8] @ 0x5400 {}

    /// The last two bytes of each exact address.
    pub(crate) RAH(u32)[15, stride = 8] @ 0x5404 {
        15:0 rah;
        /// The address is valid.
        31:31 av => bool;
    }

    /// One bit for each VLAN.
    pub(crate) VFTA(u32)[128] @ 0x5600 {}
}

// Transmit.
register! {
    /// Transmit control.
    pub(crate) TCTL(u32) @ 0x0400 {
        1:1 en => bool;
        /// Pad short frames.
        3:3 psp => bool;
        /// How often to retry after a collision.
        11:4 ct;
        /// The collision distance.
        21:12 cold;
        /// Retry after a late collision too.
        24:24 rtlc => bool;
    }
}

// Statistics and wake-up.
register! {
    /// The counters. Reading one clears it.
    pub(crate) COUNTERS(u32)[64] @ 0x4000 {}

    /// Wake-up control.
    pub(crate) WUC(u32) @ 0x5800 {
        1:1 pme_en => bool;
    }

    /// The frames that wake the system.
    pub(crate) WUFC(u32) @ 0x5808 {
        /// A magic packet.
        1:1 mag => bool;
        /// A frame for an exact address.
        2:2 ex => bool;
        /// A multicast.
        3:3 mc => bool;
        /// A broadcast.
        4:4 bc => bool;
    }
}
