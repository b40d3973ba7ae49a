// SPDX-License-Identifier: GPL-2.0

//! Setting the link up.

use kernel::{
    io::Io,
    prelude::*,
    sync::atomic::Relaxed,
    uapi::{
        BMCR_PDOWN,
        MII_BMCR, //
    }, //
};

use super::{
    Family,
    Hw, //
};
use crate::{
    intel::{
        link::{
            self,
            Link,
            LinkConfig,
            Speed, //
        },
        Port, //
    },
    regs, //
};

impl Hw<'_> {
    /// Returns the configuration to start with: all modes, and the EEPROM's flow control.
    pub(crate) fn default_link_config(&self) -> LinkConfig {
        LinkConfig::new(self.board.pause)
    }

    /// Powers the PHY up and starts the link afresh, without waiting for it.
    ///
    /// The device raises a link change interrupt when there is news for [`Hw::resolve_link`].
    pub(crate) fn setup_link(&self, config: &LinkConfig) -> Result {
        let bmcr = config.bmcr()?;
        self.modify_phy(MII_BMCR, BMCR_PDOWN, 0)?;
        self.polarity_settled.store(false, Relaxed);

        self.bar.update(regs::CTRL, |r| {
            // Saving power means a lower speed, which with gigabit alone means no link at all.
            let saves_power = r.en_phy_pwr_mgmt() && !config.is_gigabit_only();
            config.mac_control(r).with_en_phy_pwr_mgmt(saves_power)
        });
        self.tune_phy(config.pairs())?;
        self.commit_phy(bmcr)?;
        match config.forced {
            None => link::negotiate(self, config),
            Some(_) => self.retune_forced_phy(),
        }
    }

    /// Returns the link if it is up, after fitting the MAC's flow control to it.
    ///
    /// It may be called at any time. On an 82544 forced to 10 Mb/s, the first call after the link
    /// has come up takes a few seconds.
    pub(crate) fn resolve_link(&self, config: &LinkConfig) -> Result<Option<Link>> {
        if self.family() == Family::I82544
            && matches!(config.forced, Some((Speed::Mbps10, _)))
            && self.phy_has_link()?
            && !self.polarity_settled.xchg(true, Relaxed)
        {
            self.settle_polarity()?;
        }

        let link = link::resolve(self, config)?;
        if link.is_none() {
            self.polarity_settled.store(false, Relaxed);
        }
        Ok(link)
    }
}
