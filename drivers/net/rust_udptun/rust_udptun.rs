// SPDX-License-Identifier: GPL-2.0

//! A tunnel that carries IP packets or Ethernet frames in UDP datagrams, to a peer that may be
//! behind NAT. With keys, thousands of them share one port.
//!
//! The device holds the socket, the route cache and the timer, through its [`UdpTransport`]. The
//! driver owns the [`Config`], which is replaced as a whole: by `ip link set`, and by the receive
//! path when the peer roams. So no packet takes a lock or sees half of a change.
//!
//! See `Documentation/networking/udptun.rst`.

#![forbid(unsafe_code)]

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
        netlink::attr::Writer,
        rtnl::link::{
            Driver,
            Request, //
        },
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        },
        udp_tunnel::{
            Datagram,
            Handler,
            IcmpReport,
            KeyedHeader,
            LinkLayer,
            Tunnel,
            UdpTransport, //
        }, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        published::{
            Draft,
            Published, //
        }, //
    }, //
};

mod config;
mod gre;
mod liveness;
mod netlink;
mod outer;
mod packet;
mod roaming;
mod route;
mod rx;
mod tx;

use config::Config;
use liveness::Liveness;
use netlink::{
    fill,
    parse,
    Attrs, //
};
use roaming::Moves;

kernel::module_link_driver! {
    type: Udptun,
    name: "rust_udptun",
    description: "UDP tunnel for peers behind NAT",
    license: "GPL",
    alias: ["rtnl-link-udptun"],
}

/// One tunnel.
struct Udptun {
    config: Published<Config>,
    liveness: Liveness,
    moves: Moves,
    /// The MTU that we last chose, or zero. While the device still has it, the user has not chosen
    /// one. Used only under the RTNL.
    default_mtu: Atomic<u32>,
}

impl Udptun {
    /// Takes the default MTU anew, unless the user has chosen another.
    fn choose_mtu(&self, tunnel: &Tunnel, rtnl: &Rtnl) {
        if tunnel.mtu() != self.default_mtu.load(Relaxed) {
            return;
        }
        let mtu = self.config.get().default_mtu(tunnel.transport(), rtnl);
        // A device on top may refuse. Path MTU discovery then makes up for it.
        if tunnel.set_mtu(mtu, rtnl).is_ok() {
            self.default_mtu.store(mtu, Relaxed);
        }
    }
}

impl Driver for Udptun {
    const KIND: &'static CStr = c"udptun";
    type Attrs = Attrs;

    fn setup(setup: &mut Setup<'_>) -> Result {
        let offloads = Features::SG
            | Features::FRAGLIST
            | Features::HW_CSUM
            | Features::RXCSUM
            | Features::GSO_SOFTWARE;
        setup.enable_features(offloads | Features::HIGHDMA);
        setup.allow_feature_changes(offloads);
        setup.allow_vlan_features(offloads | Features::HIGHDMA);
        Ok(())
    }

    fn new_link(
        setup: &mut Setup<'_>,
        transport: &UdpTransport,
        request: &Request<'_, Attrs>,
        rtnl: &Rtnl,
    ) -> Result<impl PinInit<Self, Error>> {
        let config = parse::config(request.attrs(), None)?;
        match config.mode {
            // It may be given a key later.
            LinkLayer::Ip => setup.add_headroom(gre::HEADER_LEN),
            _ => (transport.set_framing(setup, config.framing())).map_err(|error| {
                let message = match error {
                    EADDRNOTAVAIL => c"address must be a unicast Ethernet address",
                    _ => c"mtu is too large for mode ethernet",
                };
                request.attrs().refuse(error, message)
            })?,
        }
        let config = parse::bind(request.attrs(), transport, &config, rtnl)?;
        let draft = Draft::new(config, GFP_KERNEL)?;

        let mut default_mtu = 0;
        if !request.sets_mtu() {
            default_mtu = config.default_mtu(transport, rtnl);
            setup.set_mtu(default_mtu)?;
        }
        Ok(Ok(Self {
            config: Published::new(draft),
            liveness: Liveness::new(),
            moves: Moves::new(),
            default_mtu: Atomic::new(default_mtu),
        }))
    }

    fn change_link(&self, tunnel: &Tunnel, request: &Request<'_, Attrs>, rtnl: &Rtnl) -> Result {
        let transport = tunnel.transport();
        let old = self.config.get();
        let config = parse::config(request.attrs(), Some(&old))?;
        let mut draft = Draft::new(config, GFP_KERNEL)?;
        let config = parse::bind(request.attrs(), transport, &config, rtnl)?;

        // Nothing was changed before the socket, and nothing after it fails.
        draft.set(config);
        self.config.publish(draft);
        transport.flush_routes();
        let peer = |config: &Config| (config.key, config.peer.map(|peer| peer.ip()));
        if peer(&config) != peer(&old) {
            self.liveness.forget();
        }
        // This also tells the peer at once where we now are.
        self.liveness.restart(&self.config, tunnel);

        if request.sets_mtu() {
            self.default_mtu.store(0, Relaxed);
        } else if config.path() != old.path() {
            self.choose_mtu(tunnel, rtnl);
        }
        Ok(())
    }

    fn fill_info(&self, out: &mut Writer<'_, Attrs>) -> Result {
        let config = self.config.get();
        fill::config(out, &config)?;
        fill::peer(
            out,
            config.peer,
            self.liveness.silence(),
            self.moves.count(),
        )
    }
}

impl Operations for Udptun {
    type Transport = UdpTransport;

    fn open(&self, tunnel: &Tunnel, _rtnl: &Rtnl) -> Result {
        self.liveness.restart(&self.config, tunnel);
        Ok(())
    }

    #[inline]
    fn transmit(&self, tunnel: &Tunnel, skb: SkBuff<Tx<'_>>, bh: &Bh) {
        tx::transmit(&self.config, tunnel, skb, bh);
    }
}

impl Handler for Udptun {
    #[inline(always)]
    fn find_key(start: &[u8]) -> Result<KeyedHeader, DropReason> {
        gre::Header::parse(start).map(gre::Header::keyed)
    }

    #[inline]
    fn receive(&self, tunnel: &Tunnel, datagram: Datagram<'_>, bh: &Bh) {
        rx::receive(
            &self.config,
            &self.liveness,
            &self.moves,
            tunnel,
            datagram,
            bh,
        );
    }

    fn receive_error(
        &self,
        tunnel: &Tunnel,
        mut inner: SkBuff<Tx<'_>>,
        report: &IcmpReport,
        bh: &Bh,
    ) {
        tx::relay(&self.config, tunnel, &mut inner, report, bh);
        inner.consume();
    }

    fn timer(&self, tunnel: &Tunnel, bh: &Bh) {
        if self.liveness.tick(&self.config, tunnel) {
            tx::keep_alive(&self.config, tunnel, bh);
        }
    }

    /// Announces a move. If it has shown the address family, both ends can now agree on an MTU.
    fn work(&self, tunnel: &Tunnel, rtnl: &Rtnl) {
        if self.moves.take_new_path() {
            self.choose_mtu(tunnel, rtnl);
        }
        if self.moves.take_news() {
            tunnel.notify_info_changed(rtnl);
        }
    }
}
