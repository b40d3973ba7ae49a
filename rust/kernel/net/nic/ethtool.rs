// SPDX-License-Identifier: GPL-2.0

//! The `ethtool` operations and the MII ioctls of a NIC.

use super::netdev::{
    Control,
    NetDeviceOps, //
};
use crate::{
    error::VTABLE_DEFAULT_ERROR,
    net::ethtool::{
        Coalesce,
        ControlStats,
        FlowType,
        HashFields,
        LinkSettings,
        MacStats,
        MessageLevel,
        PauseSettings,
        PauseStats,
        Refusal,
        RingSizes,
        RmonStats,
        SizeBuckets,
        WakeEvents,
        WakeSettings, //
    },
    prelude::*, //
};

mod callbacks;
mod diagnostics;
mod queues;
mod settings;

pub(super) use self::callbacks::{
    ethtool_ops,
    mii_ioctl, //
};

/// What `ethtool` can see and change of a device.
///
/// A driver implements as much as its device can do; the rest is reported as unsupported. What the
/// framework knows, it answers by itself: the driver's name and bus address, the carrier, the
/// channels, the key and table of RSS, and software timestamps.
///
/// Every method may sleep, and may be called while the interface is down. A method that reports
/// something fills in a value that starts out as its [`Default`], or as zeros.
///
/// # Examples
///
/// Two methods of a device with a fixed link and one counter of its own:
///
/// ```
/// use kernel::net::{
///     ethtool::{
///         Duplex,
///         LinkMode,
///         LinkSettings, //
///     },
///     nic::{
///         Control,
///         NetDeviceOps, //
///     }, //
/// };
///
/// fn get_link_ksettings<T: NetDeviceOps>(
///     control: &mut Control<'_, T>,
///     link: &mut LinkSettings,
/// ) -> Result {
///     link.supported = LinkMode::BaseT100Full | LinkMode::TwistedPair;
///     if control.device().has_carrier() {
///         link.speed = Some(100);
///         link.duplex = Some(Duplex::Full);
///     }
///     Ok(())
/// }
///
/// // With `const STAT_NAMES: &[&CStr] = &[c"tx_resets"];`.
/// fn get_ethtool_stats<T: NetDeviceOps>(control: &mut Control<'_, T>, values: &mut [u64]) {
///     if let [tx_resets] = values {
///         *tx_resets = control.counters().tx_timeouts();
///     }
/// }
/// ```
#[doc(alias = "ethtool_ops")]
#[vtable]
pub trait EthtoolOps: NetDeviceOps {
    /// The names of [`EthtoolOps::get_ethtool_stats`], of up to 31 bytes each.
    const STAT_NAMES: &'static [&'static CStr] = &[];

    /// The names of the tests of [`EthtoolOps::self_test`], of up to 31 bytes each.
    const TEST_NAMES: &'static [&'static CStr] = &[];

    /// The size of [`EthtoolOps::get_regs`], in 32-bit words.
    const DUMP_WORDS: usize = 0;

    /// The buckets of the histograms in [`RmonStats`].
    const SIZE_BUCKETS: &'static SizeBuckets = &SizeBuckets::new([]);

    /// The address of the PHY behind [`EthtoolOps::mdio_read`], as `SIOCGMIIPHY` reports it.
    const PHY_ADDRESS: u8 = 0;

    /// Reports the link: `ethtool DEV`.
    fn get_link_ksettings(_control: &mut Control<'_, Self>, _link: &mut LinkSettings) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Sets the link up anew: `ethtool -s`. The core has checked nothing.
    fn set_link_ksettings(_control: &mut Control<'_, Self>, _link: &LinkSettings) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Negotiates the link again: `ethtool -r`.
    fn nway_reset(_control: &mut Control<'_, Self>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports flow control: `ethtool -a`.
    fn get_pauseparam(_control: &mut Control<'_, Self>, _pause: &mut PauseSettings) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Changes flow control: `ethtool -A`.
    fn set_pauseparam(_control: &mut Control<'_, Self>, _pause: &PauseSettings) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports the sizes of the rings: `ethtool -g`.
    fn get_ringparam(_control: &mut Control<'_, Self>, _sizes: &mut RingSizes) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Resizes the rings: `ethtool -G`.
    fn set_ringparam(_control: &mut Control<'_, Self>, _sizes: &RingSizes) -> Result<(), Refusal> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports interrupt moderation: `ethtool -c`.
    fn get_coalesce(_control: &mut Control<'_, Self>, _coalesce: &mut Coalesce) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Changes interrupt moderation: `ethtool -C`.
    fn set_coalesce(_control: &mut Control<'_, Self>, _coalesce: &Coalesce) -> Result<(), Refusal> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports the moderation of a queue that is in use: `ethtool -Q DEV queue_mask M -c`.
    fn get_per_queue_coalesce(
        _control: &mut Control<'_, Self>,
        _queue: usize,
        _coalesce: &mut Coalesce,
    ) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Changes it: `ethtool -Q DEV queue_mask M -C`.
    fn set_per_queue_coalesce(
        _control: &mut Control<'_, Self>,
        _queue: usize,
        _coalesce: &Coalesce,
    ) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports what goes into the hash of a kind of flow: `ethtool -n DEV rx-flow-hash`.
    fn get_rxfh_fields(_control: &mut Control<'_, Self>, _flow: FlowType) -> HashFields {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Changes that: `ethtool -N DEV rx-flow-hash`.
    fn set_rxfh_fields(
        _control: &mut Control<'_, Self>,
        _flow: FlowType,
        _fields: HashFields,
    ) -> Result<(), Refusal> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports the length up to which received frames are copied: `ethtool --get-tunable`.
    #[doc(alias = "get_tunable")]
    fn get_rx_copybreak(_control: &mut Control<'_, Self>) -> u32 {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Changes that length: `ethtool --set-tunable`.
    #[doc(alias = "set_tunable")]
    fn set_rx_copybreak(_control: &mut Control<'_, Self>, _bytes: u32) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports Wake-on-LAN. Nothing shows as enabled if the platform gives the device no way to
    /// wake the system.
    fn get_wol(_control: &mut Control<'_, Self>, _wake: &mut WakeSettings) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Notes the events to arm in [`NetDeviceOps::suspend`]: `ethtool -s DEV wol`.
    fn set_wol(_control: &mut Control<'_, Self>, _events: WakeEvents) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Returns where the message level is kept, for `ethtool` to read and change.
    #[doc(alias("get_msglevel", "set_msglevel"))]
    fn msglevel(_settings: &mut Self::Settings) -> &mut MessageLevel {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports a value for each of [`EthtoolOps::STAT_NAMES`]: `ethtool -S`.
    fn get_ethtool_stats(_control: &mut Control<'_, Self>, _values: &mut [u64]) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports the group `eth-mac`.
    fn get_eth_mac_stats(_control: &mut Control<'_, Self>, _stats: &mut MacStats) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports the group `eth-ctrl`.
    fn get_eth_ctrl_stats(_control: &mut Control<'_, Self>, _stats: &mut ControlStats) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports the group `rmon`.
    fn get_rmon_stats(_control: &mut Control<'_, Self>, _stats: &mut RmonStats) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reports the counts of pause frames.
    fn get_pause_stats(_control: &mut Control<'_, Self>, _stats: &mut PauseStats) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Fills in [`EthtoolOps::DUMP_WORDS`] words, and returns the version of their layout:
    /// `ethtool -d`.
    fn get_regs(_control: &mut Control<'_, Self>, _dump: &mut [u32]) -> u32 {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Returns the size of the EEPROM in bytes.
    fn get_eeprom_len(_control: &mut Control<'_, Self>) -> usize {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reads from the EEPROM: `ethtool -e`.
    fn get_eeprom(_control: &mut Control<'_, Self>, _offset: usize, _bytes: &mut [u8]) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Writes to the EEPROM: `ethtool -E`.
    ///
    /// The user has quoted the magic number, which is the PCI device ID above the vendor ID.
    fn set_eeprom(_control: &mut Control<'_, Self>, _offset: usize, _bytes: &[u8]) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Lights or darkens an LED, or with [`None`] returns it to its usual job: `ethtool -p`.
    fn set_phys_id(_control: &mut Control<'_, Self>, _lit: Option<bool>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Gives a result for each of [`EthtoolOps::TEST_NAMES`], zero for a pass: `ethtool -t`.
    ///
    /// Tests that interrupt traffic run only if `offline`, and use [`Control::offline`].
    fn self_test(_control: &mut Control<'_, Self>, _offline: bool, _results: &mut [u64]) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reads a register of the PHY, from 0 to 31: `SIOCGMIIREG`.
    #[doc(alias = "ndo_eth_ioctl")]
    fn mdio_read(_control: &mut Control<'_, Self>, _register: u8) -> Result<u16> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Writes a register of the PHY, from 0 to 31: `SIOCSMIIREG`.
    fn mdio_write(_control: &mut Control<'_, Self>, _register: u8, _value: u16) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}
