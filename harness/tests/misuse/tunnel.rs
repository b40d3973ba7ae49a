// SPDX-License-Identifier: GPL-2.0

//! A tunnel that compiles, and mistakes in it that must not. See `harness/suite/misuse.py`.

#![forbid(unsafe_code)]

use core::net::SocketAddr;
use kernel::{
    net::{
        context::{
            Bh,
            Rtnl, //
        },
        dev::{
            Features,
            Operations,
            Setup, //
        },
        route::Flow,
        rtnl::link,
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        },
        udp_tunnel::{
            Datagram,
            Framing,
            Handler,
            Headers,
            LinkLayer,
            SocketConfig,
            Tunnel,
            UdpTransport, //
        }, //
    },
    prelude::*,
    sync::published::{
        Draft,
        Published, //
    }, //
};

kernel::module_link_driver! {
    type: Fixed,
    name: "tunnel",
    description: "Compile-fail tests",
    license: "GPL",
}

/// Stands for any place that outlives a callback: the device's data, a static or a work item.
fn keep(_: impl Sized + 'static) {}

/// Stands for anything that hands a value to another thread, however briefly.
fn to_another_thread(_: impl Send) {}

struct Fixed {
    peer: Published<SocketAddr>,
}

impl link::Driver for Fixed {
    const KIND: &'static CStr = c"fixed";
    type Attrs = ();

    fn new_link(
        setup: &mut Setup<'_>,
        transport: &UdpTransport,
        _request: &link::Request<'_, ()>,
        rtnl: &Rtnl,
    ) -> Result<impl PinInit<Self, Error>> {
        setup.enable_features(Features::SG);
        transport.set_framing(setup, Framing::new(LinkLayer::Ethernet, 8))?;
        transport.bind(&SocketConfig::new(6635), rtnl)?;
        // E0521: `setup` escapes
        #[cfg(misuse = "setup_kept_past_registration")]
        keep(setup);

        let peer = Published::new(Draft::new(([192, 0, 2, 2], 6635).into(), GFP_KERNEL)?);
        Ok(Ok(Self { peer }))
    }
}

impl Operations for Fixed {
    type Transport = UdpTransport;

    fn open(&self, tunnel: &Tunnel, rtnl: &Rtnl) -> Result {
        // E0521: `rtnl` escapes
        #[cfg(misuse = "rtnl_token_kept")]
        keep(rtnl);
        // E0277: cannot be shared between threads safely
        #[cfg(misuse = "rtnl_token_on_another_thread")]
        to_another_thread(rtnl);
        // E0521: `tunnel` escapes
        #[cfg(misuse = "device_kept")]
        keep(tunnel);
        // E0308: expected `&Bh`, found `&Rtnl`
        #[cfg(misuse = "route_cache_with_bottom_halves_on")]
        tunnel.cached_route(&self.peer.get(), rtnl);
        // E0599: no method named `enable_features`
        #[cfg(misuse = "setter_on_registered_device")]
        tunnel.enable_features(Features::SG);
        // E0308: types differ in mutability
        #[cfg(misuse = "framing_changed_on_registered_device")]
        tunnel.transport().set_framing(tunnel, Framing::BARE_IP);
        tunnel.set_mtu(1400, rtnl)
    }

    fn transmit(&self, tunnel: &Tunnel, mut skb: SkBuff<Tx<'_>>, bh: &Bh) {
        // E0308: expected `&Rtnl`, found `&Bh`
        #[cfg(misuse = "rtnl_call_without_rtnl")]
        tunnel.set_mtu(1400, bh);
        // E0423: cannot initialize a tuple struct which contains private fields
        #[cfg(misuse = "rtnl_token_forged")]
        tunnel.set_mtu(1400, &Rtnl(kernel::types::NotThreadSafe));
        // E0521: `bh` escapes
        #[cfg(misuse = "bh_token_kept")]
        keep(bh);

        let Ok(peer) = rewrite(&mut skb).map(|()| *self.peer.read(bh)) else {
            skb.discard(DropReason::DEV_HDR);
            // E0382: use of moved value: `skb`
            #[cfg(misuse = "skb_freed_twice")]
            skb.consume();
            return;
        };
        let Ok(route) = tunnel.route(&Flow::to(peer), bh) else {
            // E0521: `skb` escapes
            #[cfg(misuse = "tx_skb_kept")]
            return keep(skb);
            // E0277: cannot be sent between threads safely
            #[cfg(misuse = "tx_skb_on_another_thread")]
            return to_another_thread(skb);
            return skb.discard(DropReason::IP_OUTNOROUTES);
        };
        let headers = Headers::new(peer, peer.port(), route.hop_limit());

        let packet = skb.linear();
        let _first = packet.first().copied();
        // E0505: cannot move out of `skb` because it is borrowed
        #[cfg(misuse = "header_borrowed_from_its_own_packet")]
        return tunnel.send_with_header(skb, packet, route, &headers, bh);
        tunnel.send(skb, route, &headers, bh);
        // E0382: borrow of moved value: `skb`
        #[cfg(misuse = "skb_used_after_transmit")]
        skb.len();
        // E0505: cannot move out of `skb` because it is borrowed
        #[cfg(misuse = "slice_used_after_transmit")]
        packet.first();
        // E0382: use of moved value: `route`
        #[cfg(misuse = "route_used_twice")]
        tunnel.send_empty(&[], route, &headers, bh);
    }
}

fn rewrite(skb: &mut SkBuff<Tx<'_>>) -> Result<(), DropReason> {
    let before = skb.linear();
    let _first = before.first().copied();
    skb.header(20)?;
    // E0502: cannot borrow `*skb` as mutable
    #[cfg(misuse = "slice_held_across_pull")]
    before.first();

    // E0594: cannot assign to data in a `&` reference
    #[cfg(misuse = "write_to_data_that_a_clone_shares")]
    {
        skb.header(20)?[1] = 0;
    }
    let header = skb.header_mut(20)?;
    header[1] = 0;
    skb.pad_to(60)?;
    // E0499: cannot borrow `*skb` as mutable more than once
    #[cfg(misuse = "slice_held_across_padding")]
    header.fill(0);

    // E0599: no method named `set_checksum_verified`
    #[cfg(misuse = "receive_call_on_tx_skb")]
    skb.set_checksum_verified();
    Ok(())
}

impl Handler for Fixed {
    fn receive(&self, tunnel: &Tunnel, mut datagram: Datagram<'_>, bh: &Bh) {
        let start = datagram.payload::<1>();
        if start.is_err() || datagram.payload::<20>().is_err() {
            // E0521: `datagram` escapes
            #[cfg(misuse = "datagram_kept")]
            return keep(datagram);
            return datagram.discard(DropReason::PKT_TOO_SMALL);
        }
        // E0499: cannot borrow `datagram` as mutable more than once
        #[cfg(misuse = "payload_held_across_pull")]
        return drop(start);

        tunnel.deliver(datagram, bh);
        // E0382: use of moved value: `datagram`
        #[cfg(misuse = "datagram_delivered_twice")]
        tunnel.deliver(datagram, bh);
    }

    fn timer(&self, tunnel: &Tunnel, bh: &Bh) {
        let (peer, packet) = (self.peer.read(bh), SkBuff::from_bytes(&[0x45], GFP_ATOMIC));
        let (Ok(route), Ok(skb)) = (tunnel.route(&Flow::to(*peer), bh), packet) else {
            return;
        };
        // E0308: expected `SkBuff<Tx<'_>>`, found `SkBuff`
        #[cfg(misuse = "skb_with_no_device_transmitted")]
        tunnel.send(skb, route, &Headers::new(*peer, 1, 1), bh);

        // E0599: no method named `tunnel_info`
        #[cfg(misuse = "metadata_of_skb_with_no_route")]
        skb.tunnel_info();

        // What holds no pointer into the stack may be kept, and passed on.
        keep(route.max_payload());
        to_another_thread(&skb);
        keep(skb);
        // E0521: escapes the method body
        #[cfg(misuse = "route_kept")]
        keep(route);
    }
}

/// Even a value that lives for ever is replaced, and then freed when the token is gone.
pub fn read_for_ever(value: &'static Published<u32>, bh: &Bh) {
    keep(*value.read(bh));
    // E0521: `bh` escapes
    #[cfg(misuse = "rcu_borrow_kept")]
    keep(value.read(bh));
}
