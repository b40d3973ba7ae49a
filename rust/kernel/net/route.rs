// SPDX-License-Identifier: GPL-2.0

//! Routes for the outer packets of a tunnel.
//!
//! C header: [`include/net/route.h`](srctree/include/net/route.h)

use crate::{
    bindings,
    error::from_err_ptr,
    net::{
        context::Bh,
        dev::Device, //
    },
    prelude::*,
    sync::rcu, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    net::{
        IpAddr,
        Ipv4Addr,
        SocketAddr, //
    },
    ptr::{
        self,
        NonNull, //
    }, //
};

mod cache;

pub(crate) use self::cache::RouteCache;

/// What the route of a UDP datagram is chosen by.
///
/// # Examples
///
/// ```
/// use core::net::{Ipv4Addr, SocketAddr};
/// use kernel::net::route::{Flow, Source};
///
/// let mut flow = Flow::to(SocketAddr::from((Ipv4Addr::new(192, 0, 2, 2), 6080)));
/// assert_eq!(flow.source, Source::Any);
/// flow.source = Source::Fixed(Ipv4Addr::new(192, 0, 2, 1).into());
/// ```
#[doc(alias = "flowi4", alias = "flowi6")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flow {
    /// Where the datagram goes. An IPv6 scope stands in for an `ifindex` of zero.
    pub destination: SocketAddr,
    /// The address that it comes from.
    pub source: Source,
    /// The port that it comes from.
    pub source_port: u16,
    /// The device or VRF that it must leave by, or zero.
    pub ifindex: u32,
    /// Its firewall mark.
    pub mark: u32,
    /// Its TOS or traffic class. The ECN bits play no part.
    pub dsfield: u8,
}

impl Flow {
    /// Returns a flow that sets nothing but the destination.
    #[inline]
    pub fn to(destination: SocketAddr) -> Self {
        Self {
            destination,
            source: Source::Any,
            source_port: 0,
            ifindex: 0,
            mark: 0,
            dsfield: 0,
        }
    }
}

/// How the source address of a [`Flow`] is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The route chooses.
    Any,
    /// This address if the host has it; otherwise the route chooses.
    Preferred(IpAddr),
    /// This address. There is no route unless the host has it.
    Fixed(IpAddr),
}

const DSCP_MASK: u8 = 0xfc;

/// Whether a lookup goes on to apply IPsec's policies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transforms {
    Apply,
    Ignore,
}

/// A counted reference to a route, with the source address that goes with it.
///
/// # Invariants
///
/// We own a reference to `dst`, which is an `rtable` if `source` is IPv4 and an `rt6_info` if not.
#[doc(alias = "dst_entry", alias = "rtable", alias = "rt6_info")]
pub struct Route<'a> {
    dst: NonNull<bindings::dst_entry>,
    source: IpAddr,
    _namespace: PhantomData<&'a ()>,
}

impl Route<'_> {
    /// Looks a route up.
    ///
    /// # Safety
    ///
    /// `sk` must be a valid UDP socket, and its namespace `net` must outlive the result.
    pub(crate) unsafe fn lookup(
        net: *mut bindings::net,
        sk: *mut bindings::sock,
        flow: &Flow,
        transforms: Transforms,
    ) -> Result<Self> {
        // SAFETY: By the safety requirement.
        let from = |source| unsafe { Self::lookup_from(net, sk, flow, source, transforms) };
        match flow.source {
            Source::Any => from(None),
            Source::Preferred(source) => from(Some(source)).or_else(|_| from(None)),
            Source::Fixed(source) => from(Some(source)),
        }
    }

    /// # Safety
    ///
    /// `sk` must be a valid UDP socket, and its namespace `net` must outlive the result.
    #[cfg_attr(not(CONFIG_IPV6), expect(unused_variables))]
    unsafe fn lookup_from(
        net: *mut bindings::net,
        sk: *mut bindings::sock,
        flow: &Flow,
        source: Option<IpAddr>,
        transforms: Transforms,
    ) -> Result<Self> {
        let common = bindings::flowi_common {
            flowic_oif: flow.ifindex.try_into()?,
            flowic_mark: flow.mark,
            flowic_proto: bindings::IPPROTO_UDP as u8,
            ..pin_init::zeroed()
        };
        let mut ports: bindings::flowi_uli = pin_init::zeroed();
        ports.ports.dport = flow.destination.port().to_be();
        ports.ports.sport = flow.source_port.to_be();

        let (dst, source) = match (flow.destination, source) {
            (SocketAddr::V4(to), None | Some(IpAddr::V4(_))) => {
                let mut fl4 = bindings::flowi4 {
                    __fl_common: common,
                    saddr: match source {
                        Some(IpAddr::V4(source)) => to_be32(source),
                        _ => 0,
                    },
                    daddr: to_be32(*to.ip()),
                    uli: ports,
                };
                fl4.__fl_common.flowic_dscp = flow.dsfield & DSCP_MASK;
                // SAFETY: `net` is valid. The call refuses a source that is not the host's.
                let rt = unsafe {
                    match transforms {
                        Transforms::Apply => {
                            bindings::ip_route_output_flow(net, &mut fl4, ptr::null())
                        }
                        Transforms::Ignore => {
                            bindings::ip_route_output_key_hash(net, &mut fl4, ptr::null())
                        }
                    }
                };
                // CAST: An `rtable` starts with its `dst_entry`.
                (from_err_ptr(rt)?.cast(), from_be32(fl4.saddr).into())
            }
            #[cfg(CONFIG_IPV6)]
            (SocketAddr::V6(to), None | Some(IpAddr::V6(_))) => {
                // SAFETY: `sk` is valid.
                if !unsafe { is_ipv6_socket(sk) } {
                    return Err(EAFNOSUPPORT);
                }
                let mut fl6 = bindings::flowi6 {
                    __fl_common: common,
                    daddr: to_in6(*to.ip()),
                    flowlabel: flow_label(flow.dsfield),
                    uli: ports,
                    ..pin_init::zeroed()
                };
                if flow.ifindex == 0 {
                    fl6.__fl_common.flowic_oif = to.scope_id().try_into()?;
                }
                if let Some(IpAddr::V6(source)) = source {
                    fl6.saddr = to_in6(source);
                    // SAFETY: `net` is valid.
                    if !unsafe { has_ipv6_address(net, &fl6) } {
                        return Err(EADDRNOTAVAIL);
                    }
                }
                let mut dst = ptr::null_mut();
                // SAFETY: `net` is valid, and `sk` is an IPv6 socket, so IPv6 is enabled.
                unsafe {
                    match transforms {
                        Transforms::Apply => {
                            let found =
                                bindings::ip6_dst_lookup_flow(net, sk, &mut fl6, ptr::null());
                            dst = from_err_ptr(found)?;
                        }
                        Transforms::Ignore => crate::error::to_result(bindings::ip6_dst_lookup(
                            net, sk, &mut dst, &mut fl6,
                        ))?,
                    }
                }
                (dst, from_in6(fl6.saddr).into())
            }
            _ => return Err(EAFNOSUPPORT),
        };
        // INVARIANT: Each lookup returns a counted route of its own family.
        Ok(Self {
            dst: NonNull::new(dst).ok_or(ENETUNREACH)?,
            source,
            _namespace: PhantomData,
        })
    }

    /// Returns the address to send from.
    #[inline]
    pub fn source(&self) -> IpAddr {
        self.source
    }

    /// Returns the index of the device that the route leaves by.
    pub fn ifindex(&self) -> u32 {
        let rcu = rcu::read_lock();
        // SAFETY: The device is valid while we hold the guard. Its index is written with
        // `WRITE_ONCE()`; this is the `READ_ONCE()`.
        unsafe { (&raw const (*self.dev(&rcu)).ifindex).read_volatile() }.unsigned_abs()
    }

    /// Returns the length of the largest UDP payload that the path is known to carry in one piece.
    #[inline]
    #[doc(alias = "dst_mtu")]
    pub fn max_payload(&self) -> u32 {
        // SAFETY: The route is valid, by the invariant.
        let mtu = unsafe { bindings::dst_mtu(self.dst.as_ptr()) };
        mtu.saturating_sub(udp_overhead(self.source.is_ipv6()))
    }

    /// Returns the TTL or hop limit that packets on this route get by default.
    #[inline]
    #[doc(alias = "ip4_dst_hoplimit", alias = "ip6_dst_hoplimit")]
    pub fn hop_limit(&self) -> u8 {
        let limit = match self.source {
            // SAFETY: The route is valid and is of this family, by the invariant.
            IpAddr::V4(_) => unsafe { bindings::ip4_dst_hoplimit(self.dst.as_ptr()) },
            #[cfg(CONFIG_IPV6)]
            // SAFETY: As above.
            IpAddr::V6(_) => unsafe { bindings::ip6_dst_hoplimit(self.dst.as_ptr()) },
            #[cfg(not(CONFIG_IPV6))]
            IpAddr::V6(_) => 0,
        };
        // CAST: The metric and the sysctls are all limited to 255.
        limit as u8
    }

    /// Returns the device that the route leaves by, which is valid while the guard is held.
    pub(crate) fn dev(&self, _rcu: &rcu::Guard) -> *mut bindings::net_device {
        // SAFETY: The route is valid, by the invariant.
        unsafe { bindings::dst_dev(self.dst.as_ptr()) }
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut bindings::dst_entry {
        self.dst.as_ptr()
    }

    /// Hands our reference to C.
    #[inline]
    pub(crate) fn into_raw(self) -> *mut bindings::dst_entry {
        ManuallyDrop::new(self).dst.as_ptr()
    }
}

impl<'a> Route<'a> {
    /// Returns the route of a packet between these addresses, in the namespace and the VRF of
    /// `dev`, if it leads into `dev`. The packet may be the host's own or a forwarded one.
    pub(crate) fn into_device(
        dev: &'a Device,
        source: IpAddr,
        destination: IpAddr,
        dsfield: u8,
        _bh: &'a Bh,
    ) -> Option<Self> {
        let rcu = rcu::read_lock();
        let common = bindings::flowi_common {
            // SAFETY: The device is valid, and we hold the guard.
            flowic_l3mdev: unsafe { bindings::l3mdev_master_ifindex_rcu(dev.as_raw()) },
            // CAST: The flags have eight bits.
            flowic_flags: bindings::FLOWI_FLAG_ANYSRC as u8,
            ..pin_init::zeroed()
        };
        let dst: *mut bindings::dst_entry = match (source, destination) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                let mut fl4 = bindings::flowi4 {
                    __fl_common: common,
                    saddr: to_be32(source),
                    daddr: to_be32(destination),
                    ..pin_init::zeroed()
                };
                fl4.__fl_common.flowic_dscp = dsfield & DSCP_MASK;
                // SAFETY: The token shows that the device's namespace is valid.
                let rt =
                    unsafe { bindings::ip_route_output_key_hash(dev.net(), &mut fl4, ptr::null()) };
                // CAST: An `rtable` starts with its `dst_entry`.
                from_err_ptr(rt).ok()?.cast()
            }
            #[cfg(CONFIG_IPV6)]
            (IpAddr::V6(source), IpAddr::V6(destination))
                // SAFETY: This reads a boot parameter.
                if unsafe { bindings::ipv6_mod_enabled() } =>
            {
                let mut fl6 = bindings::flowi6 {
                    __fl_common: common,
                    saddr: to_in6(source),
                    daddr: to_in6(destination),
                    flowlabel: flow_label(dsfield),
                    ..pin_init::zeroed()
                };
                // SAFETY: The device and its namespace are valid, and IPv6 is enabled. The index is
                // written with `WRITE_ONCE()`; this is the `READ_ONCE()`.
                unsafe {
                    if destination.is_unicast_link_local() {
                        fl6.__fl_common.flowic_oif =
                            (&raw const (*dev.as_raw()).ifindex).read_volatile();
                    }
                    bindings::ip6_route_output_flags(dev.net(), ptr::null(), &mut fl6, 0)
                }
            }
            _ => return None,
        };
        // INVARIANT: Each lookup returns a counted route of its own family. IPv6 gives one that
        // leads to the loopback device in place of an error.
        let route = Self {
            dst: NonNull::new(dst)?,
            source,
            _namespace: PhantomData,
        };
        (route.dev(&rcu) == dev.as_raw()).then_some(route)
    }
}

impl Drop for Route<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: We give up our reference.
        unsafe { bindings::dst_release(self.dst.as_ptr()) };
    }
}

/// Returns the length of a UDP header and the IP header before it.
#[inline]
pub const fn udp_overhead(ipv6: bool) -> u32 {
    if ipv6 {
        40 + 8
    } else {
        20 + 8
    }
}

/// Returns the address family of a route.
///
/// # Safety
///
/// `dst` must be valid.
#[inline]
pub(crate) unsafe fn family_of(dst: *const bindings::dst_entry) -> u32 {
    // SAFETY: A route's operations outlive it, and their family is constant.
    unsafe { (*(*dst).ops).family }.into()
}

/// Tells whether `sk` has the `ipv6_pinfo` that IPv6 routing and output read.
///
/// # Safety
///
/// `sk` must be a valid UDP socket of the kernel's.
#[cfg(CONFIG_IPV6)]
#[inline]
pub(crate) unsafe fn is_ipv6_socket(sk: *const bindings::sock) -> bool {
    // SAFETY: `sk` is valid. Only `setsockopt()` changes the family.
    u32::from(unsafe { (*sk).__sk_common.skc_family }) == bindings::AF_INET6
}

/// Tells whether the source of `fl6` is an address of the host, in the VRF of the flow.
///
/// # Safety
///
/// `net` must be valid.
#[cfg(CONFIG_IPV6)]
unsafe fn has_ipv6_address(net: *mut bindings::net, fl6: &bindings::flowi6) -> bool {
    let _rcu = rcu::read_lock();
    // SAFETY: `net` is valid. The device is null, or is valid while we hold the guard.
    unsafe {
        let dev = bindings::dev_get_by_index_rcu(net, fl6.__fl_common.flowic_oif);
        let tentative = bindings::IFA_F_TENTATIVE;
        bindings::ipv6_chk_addr_and_flags(net, &fl6.saddr, dev, true, 0, tentative) != 0
    }
}

/// Returns the `flowlabel` of a `flowi6` that has only a traffic class.
#[cfg(CONFIG_IPV6)]
fn flow_label(dsfield: u8) -> u32 {
    (u32::from(dsfield & DSCP_MASK) << 20).to_be()
}

#[inline]
pub(crate) fn to_be32(addr: Ipv4Addr) -> u32 {
    u32::from_ne_bytes(addr.octets())
}

#[inline]
pub(crate) fn from_be32(addr: u32) -> Ipv4Addr {
    addr.to_ne_bytes().into()
}

#[inline]
pub(crate) fn to_in6(addr: core::net::Ipv6Addr) -> bindings::in6_addr {
    let u6_addr8 = addr.octets();
    bindings::in6_addr {
        in6_u: bindings::in6_addr__bindgen_ty_1 { u6_addr8 },
    }
}

#[cfg(CONFIG_IPV6)]
#[inline]
pub(crate) fn from_in6(addr: bindings::in6_addr) -> core::net::Ipv6Addr {
    // SAFETY: Every member of the union is 16 bytes of integers.
    unsafe { addr.in6_u.u6_addr8 }.into()
}
