// SPDX-License-Identifier: GPL-2.0

//! The ethtool callbacks for a device's queues: their number, RSS, and the moderation of each.
//!
//! [`Control::from_netdev`] says what a live NIC is.

use super::EthtoolOps;
use crate::{
    bindings,
    error::from_result,
    net::{
        context::Rtnl,
        ethtool::{
            Coalesce,
            FlowType,
            HashFields,
            Refusal, //
        },
        nic::netdev::{
            Control,
            State, //
        }, //
    },
    prelude::*, //
};
use core::slice;

type RawDevice = bindings::net_device;
type ExtAck = bindings::netlink_ext_ack;

/// `ETH_RSS_HASH_TOP`, which bindgen cannot evaluate.
const TOEPLITZ: u8 = 1 << bindings::ETH_RSS_HASH_TOP_BIT;

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
pub(super) unsafe extern "C" fn get_channels<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_channels,
) {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (control, raw) = unsafe { (Control::<T>::from_netdev(dev), &mut *raw) };
    // CAST: The device has no more queues than a `u16` counts.
    raw.max_combined = control.private.queues.len() as u32;
    raw.combined_count = control.state.count.into();
    raw.max_other = control.private.link_irq.is_some().into();
    raw.other_count = raw.max_other;
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, `raw` must be valid for reading, and the RTNL must be held.
pub(super) unsafe extern "C" fn set_channels<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_channels,
) -> c_int {
    if T::MAX_QUEUES < 2 {
        // The core lets through only counts within the limits, which leaves nothing to change.
        return 0;
    }
    // SAFETY: `dev` is a live NIC of `T`, `raw` is readable, and the RTNL is held.
    let (mut control, raw, rtnl) =
        unsafe { (Control::<T>::from_netdev(dev), &*raw, Rtnl::assume_held()) };
    from_result(|| {
        if raw.other_count != u32::from(control.channels().has_msix) {
            return Err(EINVAL);
        }
        control.set_queue_count(raw.combined_count.try_into()?, rtnl)?;
        Ok(0)
    })
}

/// # Safety
///
/// `dev` must be a live NIC of `T`.
pub(super) unsafe extern "C" fn get_rx_ring_count<T: EthtoolOps>(dev: *mut RawDevice) -> u32 {
    // SAFETY: `dev` is a live NIC of `T`.
    unsafe { Control::<T>::from_netdev(dev) }.state.count.into()
}

pub(super) extern "C" fn get_rxfh_key_size<T: EthtoolOps>(_: *mut RawDevice) -> u32 {
    const_assert!(T::RSS_KEY_LEN <= u16::MAX as usize);
    // CAST: It fits, by the assertion.
    T::RSS_KEY_LEN as u32
}

pub(super) extern "C" fn get_rxfh_indir_size<T: EthtoolOps>(_: *mut RawDevice) -> u32 {
    const_assert!(T::RSS_TABLE_LEN <= u16::MAX as usize);
    // CAST: It fits, by the assertion.
    T::RSS_TABLE_LEN as u32
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone. Its key and
/// its table must each be null, or have room for as much as the two functions above give.
pub(super) unsafe extern "C" fn get_rxfh<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_rxfh_param,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (control, raw) = unsafe { (Control::<T>::from_netdev(dev), &mut *raw) };
    let rss = &control.state.rss;
    raw.hfunc = TOEPLITZ;
    // SAFETY: Our lengths came from the same constants as the core's.
    unsafe {
        if !raw.key.is_null() {
            raw.key.copy_from(rss.key.as_ptr(), rss.key.len());
        }
        if !raw.indir.is_null() {
            raw.indir.copy_from(rss.table.as_ptr(), rss.table.len());
        }
    }
    0
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, `raw` valid for reading, and `extack` null or valid for
/// writing. The key and the table must each be null, or hold as much as the functions above give.
pub(super) unsafe extern "C" fn set_rxfh<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_rxfh_param,
    extack: *mut ExtAck,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    if u32::from(raw.hfunc) != bindings::ETH_RSS_HASH_NO_CHANGE && raw.hfunc != TOEPLITZ {
        let refusal = Refusal::new(EOPNOTSUPP, c"the only hash function is toeplitz");
        // SAFETY: `extack` is null or writable.
        return unsafe { refusal.report(extack) };
    }
    // SAFETY: Each that is not null holds that much. The core has checked the table's entries.
    let (key, table) = unsafe {
        (
            (!raw.key.is_null()).then(|| slice::from_raw_parts(raw.key, T::RSS_KEY_LEN)),
            (!raw.indir.is_null()).then(|| slice::from_raw_parts(raw.indir, T::RSS_TABLE_LEN)),
        )
    };
    let (nic, is_running) = (control.nic(), control.is_running());
    let State { settings, rss, .. } = &mut *control.state;
    from_result(|| {
        if is_running {
            nic.set_rss(
                settings,
                key.unwrap_or(&rss.key),
                table.unwrap_or(&rss.table),
            )?;
        }
        // PANIC: The lengths came from the same constants.
        key.inspect(|key| rss.key.copy_from_slice(key));
        table.inspect(|table| rss.table.copy_from_slice(table));
        Ok(0)
    })
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
pub(super) unsafe extern "C" fn get_rxfh_fields<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::ethtool_rxfh_fields,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &mut *raw) };
    from_result(|| {
        let flow = FlowType::from_raw(raw.flow_type).ok_or(EINVAL)?;
        raw.data = T::get_rxfh_fields(&mut control, flow).into_raw();
        Ok(0)
    })
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, `raw` valid for reading, and `extack` null or valid for
/// writing.
pub(super) unsafe extern "C" fn set_rxfh_fields<T: EthtoolOps>(
    dev: *mut RawDevice,
    raw: *const bindings::ethtool_rxfh_fields,
    extack: *mut ExtAck,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    let reason = c"the hash takes both IP addresses, and either both ports or neither";
    let result = match FlowType::from_raw(raw.flow_type).zip(HashFields::from_raw(raw.data)) {
        Some((flow, fields)) => T::set_rxfh_fields(&mut control, flow, fields),
        None => Err(Refusal::new(EINVAL, reason)),
    };
    // SAFETY: `extack` is null or writable.
    result.map_or_else(|refusal| unsafe { refusal.report(extack) }, |()| 0)
}

/// Checks a number that the user has given, which the core does not.
fn queue_in_use<T: EthtoolOps>(control: &Control<'_, T>, queue: u32) -> Result<usize> {
    match queue < control.state.count.into() {
        true => Ok(queue as usize),
        false => Err(EINVAL),
    }
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
pub(super) unsafe extern "C" fn get_coalesce<T: EthtoolOps>(
    dev: *mut RawDevice,
    queue: u32,
    raw: *mut bindings::ethtool_coalesce,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &mut *raw) };
    from_result(|| {
        let (queue, mut coalesce) = (queue_in_use(&control, queue)?, Coalesce::default());
        T::get_per_queue_coalesce(&mut control, queue, &mut coalesce)?;
        coalesce.write_raw(raw);
        Ok(0)
    })
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` valid for reading.
pub(super) unsafe extern "C" fn set_coalesce<T: EthtoolOps>(
    dev: *mut RawDevice,
    queue: u32,
    raw: *mut bindings::ethtool_coalesce,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is readable.
    let (mut control, raw) = unsafe { (Control::<T>::from_netdev(dev), &*raw) };
    from_result(|| {
        let queue = queue_in_use(&control, queue)?;
        T::set_per_queue_coalesce(&mut control, queue, &Coalesce::from_raw(raw)).map(|()| 0)
    })
}
