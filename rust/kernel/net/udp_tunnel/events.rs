// SPDX-License-Identifier: GPL-2.0

//! Following the devices that sockets are bound to.

use super::{
    sharing,
    transport::UdpTransport, //
};
use crate::{
    bindings,
    error::to_result,
    net::{
        context::Rtnl,
        once::Once, //
    },
    prelude::*, //
};

static mut NOTIFIER: bindings::notifier_block = bindings::notifier_block {
    notifier_call: Some(notify),
    ..pin_init::zeroed()
};

static REGISTRATION: Once = Once::new();

/// Starts to listen, unless that is already done. Must be called without the RTNL.
///
/// No user undoes it: one notifier serves all kinds of tunnel.
pub(super) fn register() -> Result {
    REGISTRATION.run(|| {
        // SAFETY: The notifier is static, and is registered only once.
        to_result(unsafe { bindings::register_netdevice_notifier(&raw mut NOTIFIER) })
    })
}

/// Undoes [`register`], if that was done.
///
/// # Safety
///
/// Only for the exit of the module that holds this code, which no driver then uses.
#[cfg(MODULE)]
pub(crate) unsafe fn unregister() {
    if REGISTRATION.is_done() {
        // SAFETY: The notifier is registered, and this is called once.
        unsafe { bindings::unregister_netdevice_notifier(&raw mut NOTIFIER) };
    }
}

/// # Safety
///
/// Only for the core to call, as a netdevice notifier.
unsafe extern "C" fn notify(
    _notifier: *mut bindings::notifier_block,
    event: c_ulong,
    info: *mut c_void,
) -> c_int {
    // CAST: Events are small constants.
    if let bindings::netdev_cmd_NETDEV_REGISTER | bindings::netdev_cmd_NETDEV_UNREGISTER =
        event as bindings::netdev_cmd
    {
        // SAFETY: The core passes a `netdev_notifier_info` of a valid device, and sends these two
        // events under the RTNL. A member's owner is a transport, and starting a timer calls
        // nothing.
        unsafe {
            let dev = (*info.cast::<bindings::netdev_notifier_info>()).dev;
            let (net, rtnl) = (bindings::dev_net(dev), Rtnl::assume_held());
            sharing::device_changed(net, (*dev).ifindex, rtnl, |member| {
                UdpTransport::of(member).start_timer(0)
            });
        }
    }
    // CAST: The verdict is a small constant.
    bindings::NOTIFY_DONE as c_int
}
