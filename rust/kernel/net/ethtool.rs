// SPDX-License-Identifier: GPL-2.0

//! The values that `ethtool` reads and sets, for any kind of device.
//!
//! Each framework has its own callbacks, and passes these types to its drivers.
//!
//! For several operations, the core first asks how much there is and then passes a buffer of that
//! size with no length. So that the two cannot disagree, a driver gives such sizes as associated
//! constants, and receives a slice.
//!
//! C header: [`include/linux/ethtool.h`](srctree/include/linux/ethtool.h)

// Which conversions are used depends on which frameworks are configured.
#![allow(dead_code)]

use super::netlink::attr::set_extack;
use crate::{
    bindings,
    prelude::*, //
};
use core::ptr;

mod buffers;
mod link;
mod params;
mod rss;
mod stats;

pub(crate) use self::buffers::{
    zeroed_slice,
    StringSets, //
};
pub use self::{
    link::{
        Duplex,
        LinkMode,
        LinkModes,
        LinkSettings,
        Mdix, //
    },
    params::{
        Coalesce,
        MessageLevel,
        PauseSettings,
        RingSizes,
        WakeEvents,
        WakeOn,
        WakeSettings, //
    },
    rss::{
        FlowType,
        HashFields, //
    },
    stats::{
        ControlStats,
        MacStats,
        PauseStats,
        RmonStats,
        SizeBuckets, //
    }, //
};

/// An error, perhaps with an explanation that the `ethtool` command prints.
///
/// # Examples
///
/// ```
/// use kernel::net::ethtool::{
///     Refusal,
///     RingSizes, //
/// };
///
/// fn check(sizes: &RingSizes) -> Result<(), Refusal> {
///     if sizes.rx.min(sizes.tx) < 64 {
///         return Err(Refusal::new(EINVAL, c"a ring needs at least 64 descriptors"));
///     }
///     Ok(())
/// }
///
/// assert!(check(&RingSizes::default()).is_err());
/// ```
#[doc(alias = "NL_SET_ERR_MSG")]
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    error: Error,
    reason: Option<&'static CStr>,
}

impl Refusal {
    /// Makes an error with an explanation.
    #[inline]
    pub const fn new(error: Error, reason: &'static CStr) -> Self {
        Self {
            error,
            reason: Some(reason),
        }
    }

    /// Passes the explanation on, and returns the `errno`.
    ///
    /// # Safety
    ///
    /// `extack` must be null, as it is for an ioctl, or valid for writing.
    #[inline]
    pub(crate) unsafe fn report(self, extack: *mut bindings::netlink_ext_ack) -> c_int {
        if let Some(reason) = self.reason {
            // SAFETY: `extack` is null or writable, by the safety requirement.
            unsafe { set_extack(extack, ptr::null(), reason) };
        }
        self.error.to_errno()
    }
}

impl From<Error> for Refusal {
    #[inline]
    fn from(error: Error) -> Self {
        Self {
            error,
            reason: None,
        }
    }
}
