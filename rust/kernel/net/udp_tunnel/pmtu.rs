// SPDX-License-Identifier: GPL-2.0

//! Packets that are too long for the path.

use super::{
    framing::LinkLayer,
    icmp::IcmpError,
    inner::Network,
    transport::Tunnel, //
};
use crate::{
    bindings,
    net::{
        context::{
            irqs_disabled,
            Bh, //
        },
        dev::Loss,
        route::{
            family_of,
            Route, //
        },
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        }, //
    },
    prelude::*, //
};

impl Tunnel {
    /// Drops and counts an IP packet that is too long for `route`, and tells its sender to keep to
    /// `mtu`. The sender of a frame that was bridged here gets its answer as a frame.
    ///
    /// Gives the packet back if its sender cannot be told, so that it can be sent in fragments.
    /// That is so if tunnel metadata has taken the place of its route, or if it was bridged with a
    /// VLAN tag.
    #[doc(alias = "skb_tunnel_check_pmtu")]
    #[cold]
    #[must_use]
    pub fn refuse_too_big<'a>(
        &self,
        mut skb: SkBuff<Tx<'a>>,
        mtu: u32,
        route: &Route<'_>,
        bh: &Bh,
    ) -> Option<SkBuff<Tx<'a>>> {
        // SAFETY: The packet's route is null or valid, by its state.
        let family = unsafe {
            bindings::skb_dst(skb.as_raw())
                .as_ref()
                .map(|dst| family_of(dst))
        };
        let reason = match (family, self.transport().framing().link_layer) {
            (Some(bindings::AF_UNSPEC), _) => return Some(skb),
            (None, LinkLayer::Ethernet) => match self.turn_into_answer(&mut skb, mtu, route) {
                Ok(true) => {
                    self.count_loss(Loss::TxInvalid, bh);
                    self.receive(skb, bh);
                    return None;
                }
                Ok(false) => return Some(skb),
                Err(reason) => reason,
            },
            _ => {
                self.icmp_send(&mut skb, IcmpError::TooBig(mtu), bh);
                DropReason::PKT_TOO_BIG
            }
        };
        self.count_loss(Loss::TxInvalid, bh);
        skb.discard(reason);
        None
    }

    /// Makes a frame into the ICMP error about it, and tells whether it did. After an error the
    /// frame is fit only to be dropped.
    fn turn_into_answer(
        &self,
        skb: &mut SkBuff<Tx<'_>>,
        mtu: u32,
        route: &Route<'_>,
    ) -> Result<bool, DropReason> {
        if irqs_disabled() {
            return Err(DropReason::DEV_READY);
        }
        skb.start_at_ethernet_header()?;
        let network = Network::find(skb, 0, LinkLayer::Ethernet)?;
        // The C code knows no tags.
        if network.ip.is_none() || u32::from(network.offset) != bindings::ETH_HLEN {
            return Ok(false);
        }
        let (raw, dst) = (skb.as_raw(), route.as_raw());
        // SAFETY: The skb is not shared, `&mut` shows that no slice of it exists, and its Ethernet
        // and IP headers are linear and described. It is uncloned, since the C code clears its GSO
        // state. We are in a callback of this device. The route is valid.
        unsafe {
            network.describe(skb, self);
            if bindings::skb_unclone(raw, GFP_ATOMIC.as_raw()) != 0 {
                return Err(DropReason::NOMEM);
            }
            // CAST: The C code subtracts this from the route's MTU again, in the same arithmetic.
            let headroom = bindings::dst_mtu(dst).wrapping_sub(mtu) as c_int;
            match bindings::skb_tunnel_check_pmtu(raw, dst, headroom, true) {
                0 => Ok(false),
                1.. => Ok(true),
                _ => Err(DropReason::NOMEM),
            }
        }
    }
}
