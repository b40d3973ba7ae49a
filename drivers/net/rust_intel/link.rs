// SPDX-License-Identifier: GPL-2.0

//! The link: what is asked for, what is negotiated, and fitting the MAC to that.

use kernel::{
    fmt,
    io::Io,
    net::ethtool::{
        LinkMode,
        LinkModes,
        Mdix, //
    },
    num::Bounded,
    prelude::*,
    uapi::{
        ADVERTISE_1000FULL,
        ADVERTISE_1000HALF,
        ADVERTISE_100FULL,
        ADVERTISE_100HALF,
        ADVERTISE_10FULL,
        ADVERTISE_10HALF,
        ADVERTISE_PAUSE_ASYM,
        ADVERTISE_PAUSE_CAP,
        BMCR_ANENABLE,
        BMCR_ANRESTART,
        BMCR_FULLDPLX,
        BMCR_SPEED100,
        BMCR_SPEED1000,
        LPA_1000FULL,
        LPA_1000HALF,
        LPA_LPACK,
        MII_ADVERTISE,
        MII_BMCR,
        MII_CTRL1000,
        MII_LPA, //
    }, //
};

use super::{
    mac,
    pause::Pause,
    port::Port,
    regs, //
};

/// The speed of a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Speed {
    Mbps10,
    Mbps100,
    Mbps1000,
}

impl Speed {
    /// Returns the speed in Mb/s.
    pub(crate) fn mbps(self) -> u32 {
        match self {
            Self::Mbps10 => 10,
            Self::Mbps100 => 100,
            Self::Mbps1000 => 1000,
        }
    }

    /// Returns the speed as [`regs::CTRL`] takes it.
    pub(crate) fn field(self) -> Bounded<u32, 2> {
        match self {
            Self::Mbps10 => Bounded::<u32, 2>::new::<0>(),
            Self::Mbps100 => Bounded::<u32, 2>::new::<1>(),
            Self::Mbps1000 => Bounded::<u32, 2>::new::<2>(),
        }
    }
}

/// The link that the user asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct LinkConfig {
    /// The speed, and whether full duplex, in place of negotiation. 1000 Mb/s cannot be forced.
    pub(crate) forced: Option<(Speed, bool)>,
    /// The modes to negotiate, a subset of [`LinkConfig::all_modes`].
    pub(crate) advertised: LinkModes,
    /// Applies while negotiating. A forced link is always straight.
    pub(crate) mdix: Mdix,
    pub(crate) pause: Pause,
    /// Whether `pause` is negotiated or imposed.
    pub(crate) negotiate_pause: bool,
}

impl LinkConfig {
    /// Returns the configuration to start with, which negotiates all modes and `pause`.
    pub(crate) fn new(pause: Pause) -> Self {
        Self {
            forced: None,
            advertised: Self::all_modes(),
            mdix: Mdix::Auto,
            pause,
            negotiate_pause: true,
        }
    }

    /// Returns the modes that the MAC can run in.
    pub(crate) fn all_modes() -> LinkModes {
        use LinkMode::*;
        BaseT10Half | BaseT10Full | BaseT100Half | BaseT100Full | BaseT1000Full
    }

    /// Returns all that is offered to the partner, flow control included.
    pub(crate) fn offer(&self) -> LinkModes {
        match self.forced {
            None => {
                self.advertised | decode(self.pause.advertisement(), BASE_PAGE) | LinkMode::Autoneg
            }
            Some(_) => LinkModes::empty(),
        }
    }

    pub(crate) fn is_gigabit_only(&self) -> bool {
        self.forced.is_none() && self.advertised == LinkMode::BaseT1000Full.into()
    }

    /// Returns `ctrl` with the MAC following the PHY or forced, and with no flow control yet.
    pub(crate) fn mac_control(&self, ctrl: regs::CTRL) -> regs::CTRL {
        let ctrl = ctrl
            .with_slu(true)
            .with_frcspd(self.forced.is_some())
            .with_frcdplx(self.forced.is_some())
            .with_rfce(false)
            .with_tfce(false);
        self.forced.map_or(ctrl, |(speed, full_duplex)| {
            ctrl.with_asde(false)
                .with_speed(speed.field())
                .with_fd(full_duplex)
        })
    }

    /// Returns the mode for the PHY's control register.
    pub(crate) fn bmcr(&self) -> Result<u32> {
        let Some((speed, full_duplex)) = self.forced else {
            return Ok(BMCR_ANENABLE | BMCR_SPEED1000 | BMCR_FULLDPLX);
        };
        let duplex = if full_duplex { BMCR_FULLDPLX } else { 0 };
        match speed {
            Speed::Mbps10 => Ok(duplex),
            Speed::Mbps100 => Ok(BMCR_SPEED100 | duplex),
            Speed::Mbps1000 => Err(EINVAL),
        }
    }

    /// Returns the pairs to use. A PHY finds the right ones only while it negotiates.
    pub(crate) fn pairs(&self) -> Mdix {
        self.forced.map_or(self.mdix, |_| Mdix::Straight)
    }
}

/// The abilities that a PHY register lists, each with its bit.
type Abilities = &'static [(LinkMode, u32)];

/// `MII_ADVERTISE` and `MII_LPA`.
const BASE_PAGE: Abilities = &[
    (LinkMode::BaseT10Half, ADVERTISE_10HALF),
    (LinkMode::BaseT10Full, ADVERTISE_10FULL),
    (LinkMode::BaseT100Half, ADVERTISE_100HALF),
    (LinkMode::BaseT100Full, ADVERTISE_100FULL),
    (LinkMode::Pause, ADVERTISE_PAUSE_CAP),
    (LinkMode::AsymPause, ADVERTISE_PAUSE_ASYM),
];

/// `MII_CTRL1000`.
const OUR_GIGABIT: Abilities = &[
    (LinkMode::BaseT1000Half, ADVERTISE_1000HALF),
    (LinkMode::BaseT1000Full, ADVERTISE_1000FULL),
];

/// `MII_STAT1000`.
const PARTNER_GIGABIT: Abilities = &[
    (LinkMode::BaseT1000Half, LPA_1000HALF),
    (LinkMode::BaseT1000Full, LPA_1000FULL),
];

fn decode(value: u32, abilities: Abilities) -> LinkModes {
    let present = abilities.iter().filter(|(_, bit)| value & bit != 0);
    present.fold(LinkModes::empty(), |modes, (mode, _)| modes | *mode)
}

fn encode(modes: LinkModes, abilities: Abilities) -> u32 {
    let present = abilities.iter().filter(|(mode, _)| modes.contains(*mode));
    present.fold(0, |value, (_, bit)| value | bit)
}

/// A link that is up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Link {
    pub(crate) speed: Speed,
    pub(crate) full_duplex: bool,
    pub(crate) pause: Pause,
    /// Whether the PHY has crossed the pairs over.
    pub(crate) crossed: bool,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let duplex = if self.full_duplex { "full" } else { "half" };
        let pause = match (self.pause.rx, self.pause.tx) {
            (true, true) => "rx/tx",
            (true, false) => "rx",
            (false, true) => "tx",
            (false, false) => "off",
        };
        write!(
            f,
            "{} Mb/s, {duplex} duplex, flow control {pause}",
            self.speed.mbps()
        )
    }
}

/// Has the PHY offer what `config` asks for, in a new negotiation.
pub(crate) fn negotiate(port: &impl Port, config: &LinkConfig) -> Result {
    for (register, abilities) in [(MII_ADVERTISE, BASE_PAGE), (MII_CTRL1000, OUR_GIGABIT)] {
        let all = encode(!LinkModes::empty(), abilities);
        port.modify_phy(register, all, encode(config.offer(), abilities))?;
    }
    port.write_phy(MII_BMCR, config.bmcr()? | BMCR_ANRESTART)
}

/// Returns the link if it is up, and changes nothing.
pub(crate) fn current(port: &impl Port, config: &LinkConfig) -> Result<Option<Link>> {
    let phy_has_link = port.phy_has_link()?;
    let status = mac::status(port.bar())?;
    if !phy_has_link || !status.lu() {
        return Ok(None);
    }

    let pause = match (status.fd(), config.negotiate_pause, config.forced) {
        (true, false, _) => config.pause,
        (true, true, None) => config.pause.resolve(port.read_phy(MII_LPA)?),
        _ => Pause::default(),
    };

    Ok(Some(Link {
        speed: match status.speed().get() {
            0 => Speed::Mbps10,
            1 => Speed::Mbps100,
            _ => Speed::Mbps1000,
        },
        full_duplex: status.fd(),
        pause,
        crossed: port.is_crossed()?,
    }))
}

/// Returns the link if it is up, after fitting the MAC's flow control to it.
pub(crate) fn resolve(port: &impl Port, config: &LinkConfig) -> Result<Option<Link>> {
    Ok(current(port, config)?.inspect(|link| {
        port.bar().update(regs::CTRL, |r| {
            r.with_rfce(link.pause.rx).with_tfce(link.pause.tx)
        })
    }))
}

/// Returns the modes that the PHY's registers offer, which the user may have written.
pub(super) fn modes_in_phy(port: &impl Port) -> Result<LinkModes> {
    let gigabit = decode(port.read_phy(MII_CTRL1000)?, OUR_GIGABIT);
    Ok(decode(port.read_phy(MII_ADVERTISE)?, BASE_PAGE) | gigabit)
}

/// Returns what the partner offered in the negotiation that brought the link up.
pub(super) fn partner_offer(port: &impl Port) -> Result<LinkModes> {
    let base_page = port.read_phy(MII_LPA)?;
    if base_page & LPA_LPACK == 0 {
        // The partner does not negotiate. The PHY has only recognised its speed.
        return Ok(LinkModes::empty());
    }
    let gigabit = decode(port.read_gigabit_status()?, PARTNER_GIGABIT);
    Ok(decode(base_page, BASE_PAGE) | gigabit | LinkMode::Autoneg)
}
