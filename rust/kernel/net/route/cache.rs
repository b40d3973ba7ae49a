// SPDX-License-Identifier: GPL-2.0

//! Caching a route.
//!
//! C header: [`include/net/dst_cache.h`](srctree/include/net/dst_cache.h)

use super::{
    family_of,
    from_be32,
    to_be32,
    Route, //
};
#[cfg(CONFIG_IPV6)]
use super::{
    from_in6,
    to_in6, //
};
use crate::{
    bindings,
    error::to_result,
    net::context::Bh,
    prelude::*,
    types::Opaque, //
};
use core::{
    marker::PhantomData,
    net::IpAddr,
    ptr::NonNull, //
};

/// The last route used, for each CPU: `struct dst_cache`, which may move. A route that the kernel
/// has since changed is not returned.
///
/// # Invariants
///
/// The cache is initialised, and each route in it was stored by `set()`.
#[doc(alias = "dst_cache")]
pub(crate) struct RouteCache(Opaque<bindings::dst_cache>);

impl RouteCache {
    pub(crate) fn new() -> Result<Self> {
        let cache = Opaque::zeroed();
        // SAFETY: The pointer is valid for writing.
        to_result(unsafe { bindings::dst_cache_init(cache.get(), GFP_KERNEL.as_raw()) })?;
        // INVARIANT: Initialised above, and empty.
        Ok(Self(cache))
    }

    /// Returns the cached route, if it is of the given family.
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, ipv6: bool, _bh: &'a Bh) -> Option<Route<'a>> {
        let (dst, source, family): (*mut bindings::dst_entry, _, _) = match ipv6 {
            false => {
                let mut source = 0;
                // SAFETY: The cache is initialised, and the token makes this CPU's entry ours.
                let rt = unsafe { bindings::dst_cache_get_ip4(self.0.get(), &mut source) };
                // CAST: An `rtable` starts with its `dst_entry`.
                (rt.cast(), from_be32(source).into(), bindings::AF_INET)
            }
            #[cfg(CONFIG_IPV6)]
            true => {
                let mut source = pin_init::zeroed();
                // SAFETY: As above.
                let dst = unsafe { bindings::dst_cache_get_ip6(self.0.get(), &mut source) };
                (dst, from_in6(source).into(), bindings::AF_INET6)
            }
            #[cfg(not(CONFIG_IPV6))]
            true => return None,
        };
        let dst = NonNull::new(dst)?;
        // The C cache returns a route of either family from both calls.
        // SAFETY: We were given a reference to the route.
        if unsafe { family_of(dst.as_ptr()) } != family {
            // SAFETY: We give up that reference.
            unsafe { bindings::dst_release(dst.as_ptr()) };
            return None;
        }
        // INVARIANT: We have a reference, and have checked the family.
        Some(Route {
            dst,
            source,
            _namespace: PhantomData,
        })
    }

    pub(crate) fn set(&self, route: &Route<'_>, _bh: &Bh) {
        let (cache, dst) = (self.0.get(), route.dst.as_ptr());
        match route.source {
            // SAFETY: The cache is initialised, and the token makes this CPU's entry ours. The
            // route is valid and is of this family. The cache takes its own reference.
            IpAddr::V4(from) => unsafe { bindings::dst_cache_set_ip4(cache, dst, to_be32(from)) },
            #[cfg(CONFIG_IPV6)]
            // SAFETY: As above.
            IpAddr::V6(from) => unsafe { bindings::dst_cache_set_ip6(cache, dst, &to_in6(from)) },
            #[cfg(not(CONFIG_IPV6))]
            IpAddr::V6(_) => (),
        }
    }

    /// Makes every CPU's entry stale.
    pub(crate) fn flush(&self) {
        // SAFETY: The cache is initialised. This is one `WRITE_ONCE()`.
        unsafe { bindings::dst_cache_reset(self.0.get()) };
    }

    /// Gives up the routes.
    ///
    /// # Safety
    ///
    /// No call of `get()` or `set()` may be running.
    pub(crate) unsafe fn clear(&self) {
        // SAFETY: By the invariant and the safety requirement.
        unsafe { bindings::dst_cache_reset_now(self.0.get()) };
    }
}

impl Drop for RouteCache {
    fn drop(&mut self) {
        // SAFETY: The cache is initialised, and is not used again.
        unsafe { bindings::dst_cache_destroy(self.0.get()) };
    }
}
