// SPDX-License-Identifier: GPL-2.0

//! The settings that both drivers have, and the operations on them.

use kernel::{
    net::{
        addr::MacAddr,
        dev::{
            Features,
            Setup, //
        },
        ethtool::MessageLevel,
        nic::{
            Control,
            NetDeviceOps,
            RxMode, //
        }, //
    },
    prelude::*, //
};

use super::{
    filter::Filters,
    link::{
        Link,
        LinkConfig, //
    },
    port::Port, //
};

pub(crate) const DEFAULT_RING_LEN: u32 = 256;

/// A driver's type for one device.
pub(crate) trait Nic: NetDeviceOps {
    type Port: Port;

    /// Returns the controller.
    fn port(&self) -> &Self::Port;

    /// Returns the part of the settings that is common.
    fn common(settings: &mut Self::Settings) -> &mut Common;
}

/// What the user has asked for, and what came of it.
pub(crate) struct Common {
    pub(crate) filters: Filters,
    pub(crate) link_config: LinkConfig,
    pub(crate) message_level: MessageLevel,
    /// The link, if it was up when last looked at since the controller started.
    link: Option<Link>,
    /// Whether the link has been up since the controller started.
    had_link: bool,
}

impl Common {
    /// Gives a new device the EEPROM's `address`, if that is sound, and returns its first settings.
    #[inline]
    pub(crate) fn new(
        port: &impl Port,
        setup: &mut Setup<'_>,
        address: Option<[u8; 6]>,
        link_config: LinkConfig,
    ) -> Result<Self> {
        let addr = MacAddr(address.unwrap_or_default());
        if !addr.is_valid() {
            // Bind all the same, so that the user can set an address and look at the EEPROM.
            dev_err!(
                port.pdev(),
                "the EEPROM is corrupt or holds no valid address\n"
            );
        }
        setup.set_mac_addr(addr)?;
        Ok(Self {
            filters: Filters::new(addr.0),
            link_config,
            message_level: MessageLevel::default(),
            link: None,
            had_link: false,
        })
    }

    /// Notes that the controller has stopped.
    pub(crate) fn forget_link(&mut self) {
        (self.link, self.had_link) = (None, false);
    }
}

/// Tells the stack and the log of the link as it is now.
pub(crate) fn follow_link<T: Nic>(control: &mut Control<'_, T>, link: Option<Link>) {
    let (pdev, name) = (control.nic().port().pdev(), control.device());
    let common = T::common(control.settings());
    let changed = core::mem::replace(&mut common.link, link) != link;
    let worth_logging = changed && common.message_level.logs_link();
    common.had_link |= link.is_some();
    let link_was_lost = common.had_link && link.is_none();
    control.set_carrier(link.is_some());

    match link {
        _ if !worth_logging => {}
        Some(link) => dev_info!(pdev, "{}: link up, {}\n", name, link),
        None => dev_info!(pdev, "{}: link down\n", name),
    }

    // What was being sent when the link went never completes (C: `e1000_watchdog()` and
    // `igb_watchdog_task()`).
    if link_was_lost && control.tx_pending() {
        control.reset();
    }
}

/// Has the insertion of VLAN tags follow their stripping: one switch serves both directions.
pub(crate) fn fix_features(features: Features) -> Features {
    match features.contains(Features::VLAN_RX) {
        true => features | Features::VLAN_TX,
        false => features - Features::VLAN_TX,
    }
}

/// Changes the filters, also in the device if it runs.
pub(crate) fn change_filters<T: Nic>(
    control: &mut Control<'_, T>,
    change: impl FnOnce(&mut Filters),
) -> Result {
    let (bar, is_running) = (control.nic().port().bar(), control.is_running());
    let filters = &mut T::common(control.settings()).filters;
    if is_running {
        return filters.change(bar, change);
    }
    change(filters);
    Ok(())
}

pub(crate) fn set_rx_mode<T: Nic>(control: &mut Control<'_, T>, mode: &RxMode<'_>) -> Result {
    let [unicast, multicast] =
        [&mode.unicast, &mode.multicast].map(|list| list.clone().map(|addr: MacAddr| addr.0));
    change_filters(control, |filters| {
        filters.set_rx_mode(mode.promiscuous, mode.all_multicast, unicast, multicast)
    })
}
