// SPDX-License-Identifier: GPL-2.0

//! What `ethtool` and the MII ioctls see and change.

mod selftest;

use kernel::{
    net::{
        ethtool::{
            Coalesce,
            ControlStats,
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
            WakeOn,
            WakeSettings, //
        },
        nic::{
            Control,
            EthtoolOps, //
        }, //
    },
    prelude::*,
    sync::atomic::Relaxed, //
};

use crate::{
    hw::{
        self,
        Hw,
        Wake, //
    },
    intel::{
        eeprom,
        ethtool::{
            link,
            report_rings,
            resize_rings,
            stats, //
        },
        Port, //
    },
    netdev::{
        Settings,
        E1000, //
    },
    tx, //
};

fn wake_events(wake: Wake) -> WakeEvents {
    [
        (wake.ex(), WakeOn::Unicast),
        (wake.mc(), WakeOn::Multicast),
        (wake.bc(), WakeOn::Broadcast),
        (wake.mag(), WakeOn::Magic),
    ]
    .into_iter()
    .filter(|(on, _)| *on)
    .fold(WakeEvents::empty(), |events, (_, event)| events | event)
}

#[vtable]
impl EthtoolOps for E1000<'_> {
    const STAT_NAMES: &'static [&'static CStr] = &stats::NAMES;
    const TEST_NAMES: &'static [&'static CStr] = &selftest::NAMES;
    const DUMP_WORDS: usize = hw::DUMP_WORDS;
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
        resize_rings(control, sizes, tx::descriptors_per_packet)
    }

    fn get_coalesce(control: &mut Control<'_, Self>, coalesce: &mut Coalesce) -> Result {
        if !control.nic().hw.family().has_throttling() {
            return Err(EOPNOTSUPP);
        }
        coalesce.rx_usecs = control.nic().moderation.get();
        Ok(())
    }

    fn set_coalesce(control: &mut Control<'_, Self>, coalesce: &Coalesce) -> Result<(), Refusal> {
        if !control.nic().hw.family().has_throttling() {
            return Err(EOPNOTSUPP.into());
        }
        control.nic().moderation.set(coalesce.rx_usecs)
    }

    fn get_rx_copybreak(control: &mut Control<'_, Self>) -> u32 {
        control.nic().receiver.copybreak.load(Relaxed)
    }

    fn set_rx_copybreak(control: &mut Control<'_, Self>, bytes: u32) -> Result {
        control.nic().receiver.copybreak.store(bytes, Relaxed);
        Ok(())
    }

    fn get_wol(control: &mut Control<'_, Self>, wake: &mut WakeSettings) {
        wake.supported = wake_events(control.nic().hw.supported_wake());
        wake.enabled = wake_events(control.settings().wake);
    }

    fn set_wol(control: &mut Control<'_, Self>, events: WakeEvents) -> Result {
        control.settings().wake = Wake::zeroed()
            .with_ex(events.contains(WakeOn::Unicast))
            .with_mc(events.contains(WakeOn::Multicast))
            .with_bc(events.contains(WakeOn::Broadcast))
            .with_mag(events.contains(WakeOn::Magic));
        Ok(())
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

    fn get_regs(control: &mut Control<'_, Self>, dump: &mut [u32]) -> u32 {
        dump.first_chunk_mut()
            .map_or(0, |dump| control.nic().hw.dump(dump))
    }

    fn get_eeprom_len(control: &mut Control<'_, Self>) -> usize {
        2 * control.nic().hw.eeprom_words()
    }

    fn get_eeprom(control: &mut Control<'_, Self>, offset: usize, bytes: &mut [u8]) -> Result {
        eeprom::read_bytes(offset, bytes, |index| control.nic().hw.read_eeprom(index))
    }

    fn set_eeprom(control: &mut Control<'_, Self>, offset: usize, bytes: &[u8]) -> Result {
        let hw = &control.nic().hw;
        for (index, in_word, in_bytes) in eeprom::words(offset, bytes.len()) {
            let mut word = hw.read_eeprom(index)?.to_le_bytes();
            word[in_word].copy_from_slice(&bytes[in_bytes]);
            hw.write_eeprom(index, u16::from_le_bytes(word))?;
        }
        hw.seal_eeprom()
    }

    fn set_phys_id(control: &mut Control<'_, Self>, lit: Option<bool>) -> Result {
        control.nic().hw.set_led(lit)
    }

    fn self_test(control: &mut Control<'_, Self>, offline: bool, results: &mut [u64]) {
        for (slot, result) in results.iter_mut().zip(selftest::run(control, offline)) {
            *slot = result;
        }
    }

    fn mdio_read(control: &mut Control<'_, Self>, register: u8) -> Result<u16> {
        Ok(control.nic().hw.read_phy(register.into())?.try_into()?)
    }

    fn mdio_write(control: &mut Control<'_, Self>, register: u8, value: u16) -> Result {
        let (hw, register, value) = (&control.nic().hw, register.into(), value.into());
        link::write_phy(control, register, value, || hw.poke_phy(register, value))
    }
}
