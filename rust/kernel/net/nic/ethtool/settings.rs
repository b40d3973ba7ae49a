// SPDX-License-Identifier: GPL-2.0

//! The ethtool callbacks that read and change settings.
//!
//! [`Control::from_netdev`] says what a live NIC is.

use super::EthtoolOps;
use crate::{
    bindings,
    error::from_result,
    net::{
        ethtool::{
            Coalesce,
            LinkSettings,
            PauseSettings,
            RingSizes,
            WakeEvents,
            WakeSettings, //
        },
        nic::netdev::Control, //
    },
    prelude::*, //
};

type RawDevice = bindings::net_device;
type ExtAck = bindings::netlink_ext_ack;

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
pub(super) unsafe extern "C" fn get_link_ksettings<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_link_ksettings,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &mut *raw) };
    from_result(|| {
        let mut link = LinkSettings::default();
        T::get_link_ksettings(&mut control, &mut link)?;
        link.write_raw(raw);
        Ok(0)
    })
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` valid for reading.
pub(super) unsafe extern "C" fn set_link_ksettings<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *const bindings::ethtool_link_ksettings,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    from_result(|| T::set_link_ksettings(&mut control, &LinkSettings::from_raw(raw)?).map(|()| 0))
}

/// # Safety
///
/// `dev` must be a live NIC of `T`.
pub(super) unsafe extern "C" fn nway_reset<T: EthtoolOps>(dev: *mut RawDevice) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`.
    let mut control = unsafe { Control::<T>::from_netdev(dev) };
    from_result(|| T::nway_reset(&mut control).map(|()| 0))
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
pub(super) unsafe extern "C" fn get_pauseparam<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_pauseparam,
) {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &mut *raw) };
    let mut value = PauseSettings::default();
    T::get_pauseparam(&mut control, &mut value);
    value.write_raw(raw);
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` valid for reading.
pub(super) unsafe extern "C" fn set_pauseparam<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_pauseparam,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    from_result(|| T::set_pauseparam(&mut control, &PauseSettings::from_raw(raw)).map(|()| 0))
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
pub(super) unsafe extern "C" fn get_ringparam<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_ringparam,
    _: *mut bindings::kernel_ethtool_ringparam,
    _: *mut ExtAck,
) {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &mut *raw) };
    let mut value = RingSizes::default();
    T::get_ringparam(&mut control, &mut value);
    value.write_raw(raw);
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, `raw` valid for reading, and `extack` null or valid for
/// writing.
pub(super) unsafe extern "C" fn set_ringparam<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_ringparam,
    _: *mut bindings::kernel_ethtool_ringparam,
    extack: *mut ExtAck,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    match T::set_ringparam(&mut control, &RingSizes::from_raw(raw)) {
        Ok(()) => 0,
        // SAFETY: `extack` is null or writable.
        Err(refusal) => unsafe { refusal.report(extack) },
    }
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
pub(super) unsafe extern "C" fn get_coalesce<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_coalesce,
    _: *mut bindings::kernel_ethtool_coalesce,
    _: *mut ExtAck,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &mut *raw) };
    from_result(|| {
        let mut coalesce = Coalesce::default();
        T::get_coalesce(&mut control, &mut coalesce)?;
        coalesce.write_raw(raw);
        Ok(0)
    })
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, `raw` valid for reading, and `extack` null or valid for
/// writing.
pub(super) unsafe extern "C" fn set_coalesce<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_coalesce,
    _: *mut bindings::kernel_ethtool_coalesce,
    extack: *mut ExtAck,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    match T::set_coalesce(&mut control, &Coalesce::from_raw(raw)) {
        Ok(()) => 0,
        // SAFETY: `extack` is null or writable.
        Err(refusal) => unsafe { refusal.report(extack) },
    }
}

/// # Safety
///
/// `dev` must be a live NIC of `T`. `raw` must be a request that `ethtool_tunable_valid()` has
/// passed, and `value` its buffer.
pub(super) unsafe extern "C" fn get_tunable<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *const bindings::ethtool_tunable,
    value: *mut c_void,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    if raw.id != bindings::tunable_id_ETHTOOL_RX_COPYBREAK {
        return EOPNOTSUPP.to_errno();
    }
    let bytes = T::get_rx_copybreak(&mut control);
    // SAFETY: For this ID, `ethtool_tunable_valid()` insists on a buffer for a `u32`.
    unsafe { value.cast::<u32>().write(bytes) };
    0
}

/// # Safety
///
/// `dev` must be a live NIC of `T`. `raw` must be a request that `ethtool_tunable_valid()` has
/// passed, and `value` its buffer.
pub(super) unsafe extern "C" fn set_tunable<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *const bindings::ethtool_tunable,
    value: *const c_void,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    if raw.id != bindings::tunable_id_ETHTOOL_RX_COPYBREAK {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: For this ID, `ethtool_tunable_valid()` insists on a buffer with a `u32`.
    let bytes = unsafe { value.cast::<u32>().read() };
    from_result(|| T::set_rx_copybreak(&mut control, bytes).map(|()| 0))
}

/// Is `device_can_wakeup()`.
fn can_wake<T: EthtoolOps>(control: &Control<'_, T>) -> bool {
    // SAFETY: The device is valid. The flag is set when the device is added, and C too reads it
    // with no lock.
    unsafe {
        bindings::dev_pm_info::can_wakeup_raw(
            &raw const (*control.private.bus.device().as_raw()).power,
        )
    }
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
pub(super) unsafe extern "C" fn get_wol<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_wolinfo,
) {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &mut *raw) };
    let mut wake = WakeSettings::default();
    T::get_wol(&mut control, &mut wake);
    if !can_wake(&control) {
        wake.enabled = WakeEvents::empty();
    }
    wake.write_raw(raw);
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` valid for reading.
pub(super) unsafe extern "C" fn set_wol<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_wolinfo,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    let wakes = raw.wolopts != 0;
    if wakes && !can_wake(&control) {
        return EOPNOTSUPP.to_errno();
    }
    from_result(|| {
        T::set_wol(&mut control, WakeEvents::from_raw(raw.wolopts))?;
        // This is for sysfs. It is done again before each sleep, so it may fail here.
        // SAFETY: The device is valid.
        unsafe { bindings::device_set_wakeup_enable(control.private.bus.device().as_raw(), wakes) };
        Ok(0)
    })
}

/// # Safety
///
/// `dev` must be a live NIC of `T`.
pub(super) unsafe extern "C" fn get_msglevel<T: EthtoolOps>(dev: *mut RawDevice) -> u32 {
    // SAFETY: `dev` is a live NIC of `T`.
    let mut control = unsafe { Control::<T>::from_netdev(dev) };
    T::msglevel(control.settings()).0
}

/// # Safety
///
/// `dev` must be a live NIC of `T`.
pub(super) unsafe extern "C" fn set_msglevel<T: EthtoolOps>(dev: *mut RawDevice, level: u32) {
    // SAFETY: `dev` is a live NIC of `T`.
    let mut control = unsafe { Control::<T>::from_netdev(dev) };
    T::msglevel(control.settings()).0 = level;
}
