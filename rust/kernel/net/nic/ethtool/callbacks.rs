// SPDX-License-Identifier: GPL-2.0

//! The table of callbacks that the ethtool core is given.

use super::{
    diagnostics,
    queues,
    settings,
    EthtoolOps, //
};
use crate::{
    bindings,
    net::ethtool::Coalesce,
    prelude::*, //
};

/// Expands to the callback if the driver has the method that it calls.
macro_rules! given {
    ($has:ident, $module:ident::$callback:ident) => {
        if T::$has {
            Some($module::$callback::<T>)
        } else {
            None
        }
    };
}

/// Returns the operations for a device whose private data is a `Private<T>`.
pub(in crate::net::nic) const fn ethtool_ops<T: EthtoolOps>() -> bindings::ethtool_ops {
    bindings::ethtool_ops {
        supported_coalesce_params: Coalesce::SUPPORTED,
        get_link: Some(bindings::ethtool_op_get_link),
        get_ts_info: Some(bindings::ethtool_op_get_ts_info),
        get_channels: Some(queues::get_channels::<T>),
        set_channels: Some(queues::set_channels::<T>),
        get_rx_ring_count: given!(HAS_SET_RSS, queues::get_rx_ring_count),
        get_rxfh_key_size: given!(HAS_SET_RSS, queues::get_rxfh_key_size),
        get_rxfh_indir_size: given!(HAS_SET_RSS, queues::get_rxfh_indir_size),
        get_rxfh: given!(HAS_SET_RSS, queues::get_rxfh),
        set_rxfh: given!(HAS_SET_RSS, queues::set_rxfh),
        get_rxfh_fields: given!(HAS_GET_RXFH_FIELDS, queues::get_rxfh_fields),
        set_rxfh_fields: given!(HAS_SET_RXFH_FIELDS, queues::set_rxfh_fields),
        get_per_queue_coalesce: given!(HAS_GET_PER_QUEUE_COALESCE, queues::get_coalesce),
        set_per_queue_coalesce: given!(HAS_SET_PER_QUEUE_COALESCE, queues::set_coalesce),
        get_sset_count: Some(diagnostics::get_sset_count::<T>),
        get_strings: Some(diagnostics::get_strings::<T>),
        get_link_ksettings: given!(HAS_GET_LINK_KSETTINGS, settings::get_link_ksettings),
        set_link_ksettings: given!(HAS_SET_LINK_KSETTINGS, settings::set_link_ksettings),
        nway_reset: given!(HAS_NWAY_RESET, settings::nway_reset),
        get_pauseparam: given!(HAS_GET_PAUSEPARAM, settings::get_pauseparam),
        set_pauseparam: given!(HAS_SET_PAUSEPARAM, settings::set_pauseparam),
        get_ringparam: given!(HAS_GET_RINGPARAM, settings::get_ringparam),
        set_ringparam: given!(HAS_SET_RINGPARAM, settings::set_ringparam),
        get_coalesce: given!(HAS_GET_COALESCE, settings::get_coalesce),
        set_coalesce: given!(HAS_SET_COALESCE, settings::set_coalesce),
        get_tunable: given!(HAS_GET_RX_COPYBREAK, settings::get_tunable),
        set_tunable: given!(HAS_SET_RX_COPYBREAK, settings::set_tunable),
        get_wol: given!(HAS_GET_WOL, settings::get_wol),
        set_wol: given!(HAS_SET_WOL, settings::set_wol),
        get_msglevel: given!(HAS_MSGLEVEL, settings::get_msglevel),
        set_msglevel: given!(HAS_MSGLEVEL, settings::set_msglevel),
        get_ethtool_stats: given!(HAS_GET_ETHTOOL_STATS, diagnostics::get_ethtool_stats),
        get_eth_mac_stats: given!(HAS_GET_ETH_MAC_STATS, diagnostics::get_eth_mac_stats),
        get_eth_ctrl_stats: given!(HAS_GET_ETH_CTRL_STATS, diagnostics::get_eth_ctrl_stats),
        get_rmon_stats: given!(HAS_GET_RMON_STATS, diagnostics::get_rmon_stats),
        get_pause_stats: given!(HAS_GET_PAUSE_STATS, diagnostics::get_pause_stats),
        get_regs_len: given!(HAS_GET_REGS, diagnostics::get_regs_len),
        get_regs: given!(HAS_GET_REGS, diagnostics::get_regs),
        get_eeprom_len: given!(HAS_GET_EEPROM_LEN, diagnostics::get_eeprom_len),
        get_eeprom: given!(HAS_GET_EEPROM, diagnostics::get_eeprom),
        set_eeprom: given!(HAS_SET_EEPROM, diagnostics::set_eeprom),
        set_phys_id: given!(HAS_SET_PHYS_ID, diagnostics::set_phys_id),
        self_test: given!(HAS_SELF_TEST, diagnostics::self_test),
        ..pin_init::zeroed()
    }
}

/// Returns `ndo_eth_ioctl` for such a device.
pub(in crate::net::nic) const fn mii_ioctl<T: EthtoolOps>(
) -> Option<unsafe extern "C" fn(*mut bindings::net_device, *mut bindings::ifreq, c_int) -> c_int> {
    given!(HAS_MDIO_READ, diagnostics::eth_ioctl)
}
