// SPDX-License-Identifier: GPL-2.0

//! What `ethtool` and the MII ioctls see and change.

use kernel::{
    net::{
        ethtool::{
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
            SizeBuckets, //
        },
        nic::{
            Control,
            EthtoolOps, //
        }, //
    },
    prelude::*, //
};

use crate::{
    hw::{
        self,
        Hw, //
    },
    intel::{
        eeprom,
        ethtool::{
            link,
            report_rings,
            resize_rings,
            stats, //
        },
        moderation::Mode,
        Port, //
    },
    netdev::{
        Igb,
        Settings, //
    },
    tx, //
};

fn set_moderation(mode: &Mode, coalesce: &Coalesce) -> Result<(), Refusal> {
    let fits = coalesce.rx_usecs <= hw::MAX_GAP && mode.set(coalesce.rx_usecs).is_ok();
    let reason = c"rx-usecs must be 0 (off), 1, 3 or 4 (adaptive), or from 10 to 8191";
    fits.then_some(()).ok_or(Refusal::new(EINVAL, reason))
}

#[vtable]
impl EthtoolOps for Igb<'_> {
    const STAT_NAMES: &'static [&'static CStr] = &stats::NAMES;
    const SIZE_BUCKETS: &'static SizeBuckets = &stats::size_buckets(hw::MAX_FRAME);
    const PHY_ADDRESS: u8 = Hw::PHY_ADDRESS;

    fn get_link_ksettings(control: &mut Control<'_, Self>, settings: &mut LinkSettings) -> Result {
        link::report(control, settings)
    }

    fn set_link_ksettings(control: &mut Control<'_, Self>, request: &LinkSettings) -> Result {
        link::change(control, request)
    }

    fn nway_reset(control: &mut Control<'_, Self>) -> Result {
        control.reset();
        Ok(())
    }

    fn get_pauseparam(control: &mut Control<'_, Self>, pause: &mut PauseSettings) {
        link::report_pause(control, pause);
    }

    fn set_pauseparam(control: &mut Control<'_, Self>, request: &PauseSettings) -> Result {
        link::change_pause(control, request)
    }

    fn get_ringparam(control: &mut Control<'_, Self>, sizes: &mut RingSizes) {
        report_rings(control.layout(), sizes);
    }

    fn set_ringparam(control: &mut Control<'_, Self>, sizes: &RingSizes) -> Result<(), Refusal> {
        resize_rings(control, sizes, |_| tx::PER_PACKET)
    }

    fn get_coalesce(control: &mut Control<'_, Self>, coalesce: &mut Coalesce) -> Result {
        Self::get_per_queue_coalesce(control, 0, coalesce)
    }

    fn set_coalesce(control: &mut Control<'_, Self>, coalesce: &Coalesce) -> Result<(), Refusal> {
        let mut modes = control.nic().moderation.iter();
        modes.try_for_each(|mode| set_moderation(mode, coalesce))
    }

    fn get_per_queue_coalesce(
        control: &mut Control<'_, Self>,
        queue: usize,
        coalesce: &mut Coalesce,
    ) -> Result {
        coalesce.rx_usecs = control.nic().moderation.get(queue).ok_or(EINVAL)?.get();
        Ok(())
    }

    fn set_per_queue_coalesce(
        control: &mut Control<'_, Self>,
        queue: usize,
        coalesce: &Coalesce,
    ) -> Result {
        let mode = control.nic().moderation.get(queue).ok_or(EINVAL)?;
        // The core gives this request no way to carry a reason back.
        set_moderation(mode, coalesce).map_err(|_| EINVAL)
    }

    fn get_rxfh_fields(control: &mut Control<'_, Self>, flow: FlowType) -> HashFields {
        match (flow, control.settings().rx.hash_udp_ports) {
            (FlowType::Tcp4 | FlowType::Tcp6, _)
            | (FlowType::Udp4, [true, _])
            | (FlowType::Udp6, [_, true]) => HashFields::AddressesAndPorts,
            _ => HashFields::Addresses,
        }
    }

    fn set_rxfh_fields(
        control: &mut Control<'_, Self>,
        flow: FlowType,
        fields: HashFields,
    ) -> Result<(), Refusal> {
        let mut new = control.settings().rx;
        let with_ports = fields == HashFields::AddressesAndPorts;
        match flow {
            FlowType::Udp4 => new.hash_udp_ports[0] = with_ports,
            FlowType::Udp6 => new.hash_udp_ports[1] = with_ports,
            _ if fields == Self::get_rxfh_fields(control, flow) => {}
            _ => return Err(Refusal::new(EINVAL, c"only UDP has a choice of fields")),
        }
        Ok(Self::change_rx(control, new)?)
    }

    fn msglevel(settings: &mut Settings) -> &mut MessageLevel {
        &mut settings.common.message_level
    }

    fn get_ethtool_stats(control: &mut Control<'_, Self>, values: &mut [u64]) {
        stats::named(&control.nic().hw, &control.counters(), values);
    }

    fn get_eth_mac_stats(control: &mut Control<'_, Self>, group: &mut MacStats) {
        stats::mac(&control.nic().hw, group);
    }

    fn get_eth_ctrl_stats(control: &mut Control<'_, Self>, group: &mut ControlStats) {
        stats::mac_control(&control.nic().hw, group);
    }

    fn get_rmon_stats(control: &mut Control<'_, Self>, group: &mut RmonStats) {
        stats::rmon(&control.nic().hw, group);
    }

    fn get_pause_stats(control: &mut Control<'_, Self>, group: &mut PauseStats) {
        stats::pause(&control.nic().hw, group);
    }

    fn get_eeprom_len(control: &mut Control<'_, Self>) -> usize {
        2 * control.nic().hw.eeprom_words()
    }

    fn get_eeprom(control: &mut Control<'_, Self>, offset: usize, bytes: &mut [u8]) -> Result {
        eeprom::read_bytes(offset, bytes, |index| control.nic().hw.read_eeprom(index))
    }

    fn mdio_read(control: &mut Control<'_, Self>, register: u8) -> Result<u16> {
        Ok(control.nic().hw.read_phy(register.into())?.try_into()?)
    }

    fn mdio_write(control: &mut Control<'_, Self>, register: u8, value: u16) -> Result {
        let (hw, register, value) = (&control.nic().hw, register.into(), value.into());
        link::write_phy(control, register, value, || hw.write_phy(register, value))
    }
}
