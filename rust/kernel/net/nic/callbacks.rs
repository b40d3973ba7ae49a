// SPDX-License-Identifier: GPL-2.0

//! The functions that the network core calls.
//!
//! [`Private::from_netdev`] says what a live NIC is.

use super::{
    ethtool::{
        self,
        EthtoolOps, //
    },
    filters::{
        AddrList,
        RxMode, //
    },
    netdev::{
        Control,
        NetDeviceOps,
        Private, //
    },
    xdp,
    xsk, //
};
use crate::{
    bindings,
    error::from_result,
    net::{
        addr::MacAddr,
        dev::{
            Features,
            LinkStats, //
        },
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        }, //
    },
    prelude::*,
    sync::atomic::Relaxed, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop, //
};

/// The features that a NIC can have. The ring maps no `frag_list`, and a driver is told of no kind
/// of segmentation but that of TCP.
pub(super) const SUPPORTED: Features = Features::union(&[
    Features::SG,
    Features::HW_CSUM,
    Features::HIGHDMA,
    Features::TSO,
    Features::TSO6,
    Features::RXCSUM,
    Features::RXHASH,
    Features::VLAN_TX,
    Features::VLAN_RX,
    Features::VLAN_FILTER,
    Features::RXFCS,
    Features::RXALL,
]);

type RawDevice = bindings::net_device;
type RawFeatures = bindings::netdev_features_t;

/// The tables for a device whose private data is a `Private<T>`.
pub(super) struct Tables<T>(PhantomData<T>);

impl<T: EthtoolOps> Tables<T> {
    pub(super) const DEVICE_OPS: *const bindings::net_device_ops = &bindings::net_device_ops {
        ndo_open: Some(open::<T>),
        ndo_stop: Some(stop::<T>),
        ndo_start_xmit: Some(start_xmit::<T>),
        ndo_features_check: Some(features_check::<T>),
        ndo_fix_features: Some(fix_features::<T>),
        ndo_set_features: Some(set_features::<T>),
        ndo_change_mtu: Some(change_mtu::<T>),
        ndo_set_mac_address: Some(set_mac_address::<T>),
        ndo_validate_addr: Some(bindings::eth_validate_addr),
        ndo_set_rx_mode_async: Some(set_rx_mode::<T>),
        ndo_vlan_rx_add_vid: Some(set_vlan::<T, true>),
        ndo_vlan_rx_kill_vid: Some(set_vlan::<T, false>),
        ndo_tx_timeout: Some(tx_timeout::<T>),
        ndo_get_stats64: Some(get_stats64::<T>),
        ndo_bpf: xdp::ndo_bpf::<T>(),
        ndo_xdp_xmit: xdp::ndo_xdp_xmit::<T>(),
        ndo_xsk_wakeup: xsk::ndo_xsk_wakeup::<T>(),
        ndo_eth_ioctl: ethtool::mii_ioctl::<T>(),
        ..pin_init::zeroed()
    };

    pub(super) const ETHTOOL_OPS: *const bindings::ethtool_ops = &ethtool::ethtool_ops::<T>();

    pub(super) const STAT_OPS: *const bindings::netdev_stat_ops = &bindings::netdev_stat_ops {
        get_queue_stats_rx: Some(get_queue_stats_rx::<T>),
        get_queue_stats_tx: Some(get_queue_stats_tx::<T>),
        get_base_stats: Some(get_base_stats::<T>),
    };
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `skb` a packet for it, whose reference the caller gives up
/// unless the result is `NETDEV_TX_BUSY`. Softirqs must be off. The caller must hold the lock of
/// the transmit queue that the packet names, or have frozen all queues with `netif_tx_lock()`.
unsafe extern "C" fn start_xmit<T: NetDeviceOps>(
    skb: *mut bindings::sk_buff,
    dev: *mut RawDevice,
) -> bindings::netdev_tx {
    // SAFETY: `dev` is a live NIC of `T`, and the packet is valid.
    let (private, index) = unsafe { (Private::<T>::from_netdev(dev), (*skb).queue_mapping) };
    // rmnet sends back a packet that it has received, which may name no queue, and only freezes.
    // SAFETY: By the safety requirements.
    let Some(queue) = (private.queue(|| index.into())).filter(|queue| unsafe { queue.is_locked() })
    else {
        // SAFETY: The device is valid, and the packet is ours.
        unsafe {
            bindings::dev_core_stats_tx_dropped_inc(dev);
            SkBuff::<Tx<'_>>::from_raw(skb).discard(DropReason::DEV_READY);
        }
        return bindings::netdev_tx::NETDEV_TX_OK;
    };
    // SAFETY: The packet is ours, and in the `Tx` state for this call. The driver cannot keep it,
    // as it must accept any lifetime. The transmit queue's lock is held.
    match unsafe { queue.transmit(&private.nic, SkBuff::from_raw(skb)) } {
        None => bindings::netdev_tx::NETDEV_TX_OK,
        Some(skb) => {
            // The driver has not seen the packet, and the core keeps it.
            skb.into_raw();
            bindings::netdev_tx::NETDEV_TX_BUSY
        }
    }
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `skb` a packet for it that nobody changes during the call.
unsafe extern "C" fn features_check<T: NetDeviceOps>(
    skb: *mut bindings::sk_buff,
    dev: *mut RawDevice,
    features: RawFeatures,
) -> RawFeatures {
    // SAFETY: `dev` is a live NIC of `T`.
    let private = unsafe { Private::<T>::from_netdev(dev) };
    // SAFETY: The packet is valid. This is the check that the core makes for other devices.
    let features = Features::from_raw(unsafe { bindings::vlan_features_check(skb, features) });
    // SAFETY: The packet is valid, and is not dropped. The driver gets only a shared reference,
    // through which nothing depends on the context.
    let skb = ManuallyDrop::new(unsafe { SkBuff::<Tx<'_>>::from_raw(skb) });
    // The ring maps no `frag_list`, whatever features the driver has claimed.
    ((private.nic.features_check(&skb, features) & features) - Features::FRAGLIST).as_raw()
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, which is registered and closed.
unsafe extern "C" fn open<T: NetDeviceOps>(dev: *mut RawDevice) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`.
    let mut control = unsafe { Control::<T>::from_netdev(dev) };
    from_result(|| control.open().map(|()| 0))
}

/// # Safety
///
/// `dev` must be a live NIC of `T`.
unsafe extern "C" fn stop<T: NetDeviceOps>(dev: *mut RawDevice) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`.
    unsafe { Control::<T>::from_netdev(dev) }.close();
    0
}

/// # Safety
///
/// `dev` must be a live NIC of `T`.
unsafe extern "C" fn fix_features<T: NetDeviceOps>(
    dev: *mut RawDevice,
    features: RawFeatures,
) -> RawFeatures {
    // SAFETY: `dev` is a live NIC of `T`.
    let private = unsafe { Private::<T>::from_netdev(dev) };
    let wanted = Features::from_raw(features);
    // The core switches on whatever this returns, even what the device never offered.
    (private.nic.fix_features(wanted) & (wanted | SUPPORTED)).as_raw()
}

/// # Safety
///
/// `dev` must be a live NIC of `T`.
unsafe extern "C" fn set_features<T: NetDeviceOps>(
    dev: *mut RawDevice,
    features: RawFeatures,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`.
    let mut control = unsafe { Control::<T>::from_netdev(dev) };
    from_result(|| T::set_features(&mut control, Features::from_raw(features)).map(|()| 0))
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and the RTNL must be held.
unsafe extern "C" fn change_mtu<T: NetDeviceOps>(dev: *mut RawDevice, mtu: c_int) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`.
    let mut control = unsafe { Control::<T>::from_netdev(dev) };
    from_result(|| {
        let mtu = u32::try_from(mtu)?;
        T::change_mtu(&mut control, mtu)?;
        // SAFETY: The RTNL excludes other writers, and readers use `READ_ONCE()`.
        unsafe { (&raw mut (*dev).mtu).write_volatile(mtu) };
        Ok(0)
    })
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, `sockaddr` must be a `struct sockaddr` with an Ethernet
/// address, and the RTNL must be held.
unsafe extern "C" fn set_mac_address<T: NetDeviceOps>(
    dev: *mut RawDevice,
    sockaddr: *mut c_void,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`.
    let mut control = unsafe { Control::<T>::from_netdev(dev) };
    // SAFETY: The data of a `struct sockaddr` follow its family.
    let addr = unsafe {
        sockaddr
            .cast::<bindings::sa_family_t>()
            .add(1)
            .cast::<MacAddr>()
            .read()
    };
    if !addr.is_valid() {
        return -(bindings::EADDRNOTAVAIL as c_int);
    }
    from_result(|| {
        T::set_mac_address(&mut control, addr)?;
        // SAFETY: The RTNL is held, and `sockaddr` holds an Ethernet address.
        unsafe { bindings::eth_commit_mac_addr_change(dev, sockaddr) };
        Ok(0)
    })
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, the RTNL must be held, and nobody may change the lists during
/// the call. The core passes copies.
unsafe extern "C" fn set_rx_mode<T: NetDeviceOps>(
    dev: *mut RawDevice,
    unicast: *mut bindings::netdev_hw_addr_list,
    multicast: *mut bindings::netdev_hw_addr_list,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`.
    let mut control = unsafe { Control::<T>::from_netdev(dev) };
    // SAFETY: The RTNL keeps `flags` steady, and the lists do not change.
    let mode = unsafe {
        RxMode {
            promiscuous: (*dev).flags & bindings::net_device_flags_IFF_PROMISC != 0,
            all_multicast: (*dev).flags & bindings::net_device_flags_IFF_ALLMULTI != 0,
            unicast: AddrList::new(unicast),
            multicast: AddrList::new(multicast),
        }
    };
    from_result(|| T::set_rx_mode(&mut control, &mode).map(|()| 0))
}

/// # Safety
///
/// `dev` must be a live NIC of `T`.
unsafe extern "C" fn set_vlan<T: NetDeviceOps, const WANTED: bool>(
    dev: *mut RawDevice,
    _protocol: bindings::__be16,
    id: u16,
) -> c_int {
    // SAFETY: `dev` is a live NIC of `T`.
    let mut control = unsafe { Control::<T>::from_netdev(dev) };
    from_result(|| T::set_vlan(&mut control, id, WANTED).map(|()| 0))
}

/// # Safety
///
/// `dev` must be a live NIC of `T`.
unsafe extern "C" fn tx_timeout<T: NetDeviceOps>(dev: *mut RawDevice, queue: c_uint) {
    // SAFETY: `dev` is a live NIC of `T`.
    let private = unsafe { Private::<T>::from_netdev(dev) };
    if let Some(queue) = private.queues.get(queue as usize) {
        queue.timed_out.store(true, Relaxed);
        private.service_now();
    }
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
unsafe extern "C" fn get_stats64<T: NetDeviceOps>(
    dev: *mut RawDevice,
    raw: *mut bindings::rtnl_link_stats64,
) {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (private, raw) = unsafe { (Private::<T>::from_netdev(dev), &mut *raw) };
    let mut stats = LinkStats::default();
    private.nic.get_stats64(&mut stats);
    private.counters_from(0).fill_link(raw);
    stats.add_to(raw);
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
unsafe extern "C" fn get_queue_stats_rx<T: NetDeviceOps>(
    dev: *mut RawDevice,
    queue: c_int,
    raw: *mut bindings::netdev_queue_stats_rx,
) {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (private, raw) = unsafe { (Private::<T>::from_netdev(dev), &mut *raw) };
    if let Some(queue) = private.queues.get(queue as usize) {
        queue.counters.fill_rx_queue(raw);
    }
}

/// # Safety
///
/// `dev` must be a live NIC of `T`, and `raw` initialised and lent to this call alone.
unsafe extern "C" fn get_queue_stats_tx<T: NetDeviceOps>(
    dev: *mut RawDevice,
    queue: c_int,
    raw: *mut bindings::netdev_queue_stats_tx,
) {
    // SAFETY: `dev` is a live NIC of `T`, and `raw` is lent to us alone.
    let (private, raw) = unsafe { (Private::<T>::from_netdev(dev), &mut *raw) };
    if let Some(queue) = private.queues.get(queue as usize) {
        queue.counters.fill_tx_queue(raw);
    }
}

/// Reports what the queues that are no longer in use have counted.
///
/// # Safety
///
/// `dev` must be a live NIC of `T`, and the RTNL must be held. `rx` and `tx` must be initialised
/// and lent to this call alone.
unsafe extern "C" fn get_base_stats<T: NetDeviceOps>(
    dev: *mut RawDevice,
    rx: *mut bindings::netdev_queue_stats_rx,
    tx: *mut bindings::netdev_queue_stats_tx,
) {
    // SAFETY: `dev` is a live NIC of `T`, and the RTNL keeps its number of queues steady. Both
    // structures are lent to us alone.
    unsafe {
        let unused =
            Private::<T>::from_netdev(dev).counters_from((*dev).real_num_rx_queues as usize);
        unused.fill_rx_queue(&mut *rx);
        unused.fill_tx_queue(&mut *tx);
    }
}
