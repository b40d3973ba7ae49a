// SPDX-License-Identifier: GPL-2.0

//! Turning the user's requests into a [`LinkConfig`], and the link into a report.

use kernel::{
    net::{
        ethtool::{
            Duplex,
            LinkMode,
            LinkModes,
            LinkSettings,
            Mdix,
            PauseSettings, //
        },
        nic::Control, //
    },
    prelude::*,
    uapi::{
        BMCR_ANENABLE,
        BMCR_FULLDPLX,
        BMCR_ISOLATE,
        BMCR_LOOPBACK,
        BMCR_PDOWN,
        BMCR_SPEED100,
        BMCR_SPEED1000,
        MII_BMCR, //
    }, //
};

use crate::intel::{
    link::{
        self,
        LinkConfig,
        Speed, //
    },
    netdev::Nic,
    pause::Pause,
    port::Port, //
};

/// A new configuration, or why there is none.
type Verdict = Result<LinkConfig, &'static str>;

fn config_of<T: Nic>(control: &mut Control<'_, T>) -> LinkConfig {
    T::common(control.settings()).link_config
}

pub(crate) fn report<T: Nic>(control: &mut Control<'_, T>, out: &mut LinkSettings) -> Result {
    use LinkMode::*;
    let port = control.nic().port();
    let config = config_of(control);

    out.supported = LinkConfig::all_modes() | Autoneg | TwistedPair | Pause | AsymPause;
    out.advertised = config.offer() | TwistedPair;
    out.autoneg = config.forced.is_none();
    out.phy_address = T::Port::PHY_ADDRESS;
    out.mdix_control = Some(config.mdix);

    if let Some(link) = link::current(port, &config)? {
        out.speed = Some(link.speed.mbps());
        out.duplex = Some(if link.full_duplex {
            Duplex::Full
        } else {
            Duplex::Half
        });
        // While the interface is down, the link may be left over from other settings.
        if control.is_running() {
            out.mdix = Some(if link.crossed {
                Mdix::Crossed
            } else {
                Mdix::Straight
            });
            if out.autoneg {
                out.partner = link::partner_offer(port)?;
            }
        }
    }
    Ok(())
}

/// Returns `old` with one mode forced.
fn force(old: LinkConfig, mbps: u32, full_duplex: bool) -> Verdict {
    let (forced, advertised) = match (mbps, full_duplex) {
        (10, _) => (Some((Speed::Mbps10, full_duplex)), old.advertised),
        (100, _) => (Some((Speed::Mbps100, full_duplex)), old.advertised),
        // The ends of a gigabit link must agree on a master, so it is always negotiated.
        (1000, true) => (None, LinkMode::BaseT1000Full.into()),
        _ => return Err("the device does not have that speed and duplex"),
    };
    Ok(LinkConfig {
        forced,
        advertised,
        mdix: Mdix::Auto,
        ..old
    })
}

/// Returns `old` with `modes` negotiated.
fn negotiate(old: LinkConfig, modes: LinkModes) -> Verdict {
    let mut advertised = modes & LinkConfig::all_modes();
    if advertised == LinkModes::empty() {
        // A forced link reports no modes, so a bare "autoneg on" names none.
        old.forced.ok_or("the device has none of those modes")?;
        advertised = LinkConfig::all_modes();
    }
    Ok(LinkConfig {
        forced: None,
        advertised,
        ..old
    })
}

fn judge(old: LinkConfig, request: &LinkSettings) -> Verdict {
    if request.autoneg {
        let mdix = request.mdix_control.unwrap_or(old.mdix);
        return negotiate(LinkConfig { mdix, ..old }, request.advertised);
    }
    if request.mdix_control.is_some_and(|mdix| mdix != Mdix::Auto) {
        return Err("MDI-X can be set only while the link is negotiated");
    }

    // While the link is down, what the user leaves out comes as unknown.
    let (old_speed, old_full_duplex) = old.forced.unzip();
    let mbps = request.speed.or(old_speed.map(Speed::mbps));
    let full_duplex = request
        .duplex
        .map(|d| d == Duplex::Full)
        .or(old_full_duplex);
    let (mbps, full_duplex) = mbps
        .zip(full_duplex)
        .ok_or("a forced link needs a speed and a duplex")?;
    force(old, mbps, full_duplex)
}

fn apply<T: Nic>(control: &mut Control<'_, T>, verdict: Verdict) -> Result {
    let config = verdict.map_err(|reason| {
        // The core gives these requests no way to carry a reason back.
        dev_err!(
            control.nic().port().pdev(),
            "{}: {}\n",
            control.device(),
            reason
        );
        EINVAL
    })?;
    control.restart(control.layout(), |settings| {
        T::common(settings).link_config = config
    })
}

pub(crate) fn change<T: Nic>(control: &mut Control<'_, T>, request: &LinkSettings) -> Result {
    let verdict = judge(config_of(control), request);
    apply(control, verdict)
}

pub(crate) fn report_pause<T: Nic>(control: &mut Control<'_, T>, pause: &mut PauseSettings) {
    let config = config_of(control);
    pause.autoneg = config.negotiate_pause;
    (pause.rx, pause.tx) = (config.pause.rx, config.pause.tx);
}

pub(crate) fn change_pause<T: Nic>(
    control: &mut Control<'_, T>,
    request: &PauseSettings,
) -> Result {
    let config = LinkConfig {
        pause: Pause {
            rx: request.rx,
            tx: request.tx,
        },
        negotiate_pause: request.autoneg,
        ..config_of(control)
    };
    if request.autoneg {
        return apply(control, Ok(config));
    }

    // The partner has no say, so the link can stay up.
    T::common(control.settings()).link_config = config;
    if control.is_running() {
        T::service(control);
    }
    Ok(())
}

/// Writes a PHY register for the user. A write that chooses the link's mode becomes the
/// configuration, so that the MAC follows it and it survives a reset. Any other goes to `poke`.
pub(crate) fn write_phy<T: Nic>(
    control: &mut Control<'_, T>,
    register: u32,
    value: u32,
    poke: impl FnOnce() -> Result,
) -> Result {
    let port = control.nic().port();
    if register != MII_BMCR || value & (BMCR_PDOWN | BMCR_LOOPBACK | BMCR_ISOLATE) != 0 {
        return poke();
    }

    let old = config_of(control);
    let verdict = if value & BMCR_ANENABLE != 0 {
        // Tools write the modes to offer first, and then restart the negotiation.
        negotiate(old, link::modes_in_phy(port)?)
    } else {
        let mbps = match (value & BMCR_SPEED1000 != 0, value & BMCR_SPEED100 != 0) {
            (true, _) => 1000,
            (false, true) => 100,
            (false, false) => 10,
        };
        force(old, mbps, value & BMCR_FULLDPLX != 0)
    };
    apply(control, verdict)
}

#[cfg(rust_intel_tests)]
#[kunit_tests(rust_intel_link_requests)]
mod tests {
    use super::*;

    fn config(forced: Option<(Speed, bool)>) -> LinkConfig {
        LinkConfig {
            forced,
            advertised: LinkMode::BaseT10Full.into(),
            mdix: Mdix::Auto,
            pause: Pause::default(),
            negotiate_pause: true,
        }
    }

    #[test]
    fn gigabit_is_negotiated_even_when_forced() {
        let new = force(config(Some((Speed::Mbps10, true))), 1000, true)
            .map(|c| (c.forced, c.advertised));
        assert!(new == Ok((None, LinkMode::BaseT1000Full.into())));
        assert!(force(config(None), 1000, false).is_err());
    }

    #[test]
    fn no_modes_means_all_only_after_a_forced_link() {
        let modes = |old| negotiate(old, LinkMode::BaseT1000Half.into()).map(|c| c.advertised);
        assert!(modes(config(Some((Speed::Mbps10, true)))) == Ok(LinkConfig::all_modes()));
        assert!(modes(config(None)).is_err());
    }

    #[test]
    fn a_forced_link_keeps_what_the_request_leaves_out() {
        let mut request = LinkSettings::default();
        request.duplex = Some(Duplex::Half);
        let forced = |old| judge(old, &request).map(|c| c.forced);
        assert!(forced(config(Some((Speed::Mbps100, true)))) == Ok(Some((Speed::Mbps100, false))));
        assert!(forced(config(None)).is_err());
    }
}
