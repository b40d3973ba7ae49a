// SPDX-License-Identifier: GPL-2.0

//! Telling the user why a setting is refused.

use crate::{
    bindings,
    net::netlink::attr::set_extack,
    prelude::*, //
};
use core::ptr;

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
