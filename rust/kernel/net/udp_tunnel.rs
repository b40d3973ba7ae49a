// SPDX-License-Identifier: GPL-2.0

//! Devices that carry IP packets or Ethernet frames in UDP datagrams.
//!
//! A driver names [`UdpTransport`] as its [`Transport`](super::dev::Transport) and implements
//! [`Handler`]. Its device is then a [`Tunnel`]. That starts out point-to-point, with one IPv4 or
//! IPv6 packet as the whole payload of each datagram. [`UdpTransport::set_framing`] makes it an
//! Ethernet device, or makes room for a header of the driver's own.
//!
//! The transport holds the socket, the route cache, the receive queues, a timer and a work item,
//! and deletes the device when the socket's namespace goes. The driver decides whom to listen to,
//! where to send and what the outer headers say. `samples/rust/rust_vxlan.rs` is a whole driver.
//!
//! Any number of tunnels share a port if a [`Selector`] tells their datagrams apart.
//!
//! C header: [`include/net/udp_tunnel.h`](srctree/include/net/udp_tunnel.h)
//!
//! # Examples
//!
//! A tunnel to one fixed peer:
//!
//! ```
//! use core::net::{IpAddr, Ipv4Addr, SocketAddr};
//! use kernel::net::{
//!     context::{Bh, Rtnl},
//!     dev::{Loss, Operations, Setup},
//!     route::Flow,
//!     rtnl::link::{Driver, Registration, Request},
//!     skb::{DropReason, SkBuff, Tx},
//!     udp_tunnel::{Datagram, Handler, Headers, SocketConfig, Tunnel, UdpTransport},
//! };
//!
//! const PEER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2)), 6080);
//!
//! struct Fixed;
//!
//! impl Operations for Fixed {
//!     type Transport = UdpTransport;
//!
//!     fn transmit(&self, tunnel: &Tunnel, skb: SkBuff<Tx<'_>>, bh: &Bh) {
//!         match tunnel.route(&Flow::to(PEER), bh) {
//!             Ok(route) => {
//!                 let headers = Headers::new(PEER, PEER.port(), route.hop_limit());
//!                 tunnel.send(skb, route, &headers, bh);
//!             }
//!             Err(_) => {
//!                 tunnel.count_loss(Loss::TxNoRoute, bh);
//!                 skb.discard(DropReason::IP_OUTNOROUTES);
//!             }
//!         }
//!     }
//! }
//!
//! impl Handler for Fixed {
//!     fn receive(&self, tunnel: &Tunnel, datagram: Datagram<'_>, bh: &Bh) {
//!         if datagram.source().ip() == PEER.ip() {
//!             tunnel.deliver(datagram, bh);
//!         } else {
//!             tunnel.count_loss(Loss::RxDropped, bh);
//!             datagram.discard(DropReason::IP_INVALID_SOURCE);
//!         }
//!     }
//! }
//!
//! impl Driver for Fixed {
//!     const KIND: &'static CStr = c"example_tunnel";
//!     type Attrs = ();
//!
//!     fn new_link(
//!         _setup: &mut Setup<'_>,
//!         transport: &UdpTransport,
//!         _request: &Request<'_, ()>,
//!         rtnl: &Rtnl,
//!     ) -> Result<impl PinInit<Self, Error>> {
//!         transport.bind(&SocketConfig::new(PEER.port()), rtnl)?;
//!         Ok(Ok(Fixed))
//!     }
//! }
//!
//! // A module uses `module_link_driver!` instead.
//! // SAFETY: It is dropped at the end of the example.
//! let _registration = KBox::pin_init(unsafe { Registration::<Fixed>::new() }, GFP_KERNEL)?;
//! # Ok::<(), Error>(())
//! ```

mod binding;
pub(crate) mod events;
mod framing;
mod gro;
mod handler;
mod icmp;
mod inner;
mod metadata;
mod pmtu;
mod rx;
mod sharing;
mod socket;
mod table;
mod transport;
mod tx;

pub use self::{
    binding::SocketConfig,
    framing::{
        Framing,
        KeyedHeader,
        LinkLayer, //
    },
    handler::Handler,
    icmp::{
        IcmpError,
        IcmpReport, //
    },
    metadata::TunnelInfo,
    rx::Datagram,
    table::Selector,
    transport::{
        Tunnel,
        UdpTransport, //
    },
    tx::Headers, //
};
