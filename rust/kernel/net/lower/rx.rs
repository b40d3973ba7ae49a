// SPDX-License-Identifier: GPL-2.0

//! Receiving from the lower device.

use super::device::{
    Lower,
    Stacked, //
};
use crate::{
    bindings,
    error::from_err_ptr,
    net::{
        context::Bh,
        dev::{
            ops::Private,
            Features,
            Loss,
            Operations, //
        },
        skb::{
            sealed,
            DropReason,
            SkBuff, //
        }, //
    },
    prelude::*,
    sync::atomic::Acquire, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    ptr, //
};

const ETH_HLEN: usize = bindings::ETH_HLEN as usize;
const VLAN_HLEN: usize = bindings::VLAN_HLEN as usize;

/// How much of a frame [`Handler::claims`] sees.
const PEEK_LEN: usize = 64;

/// The state of a frame that a lower device has received. It cannot leave that callback.
///
/// During `'a`, `skb->dev` is that device, and the packet's route (if it has one) is valid.
pub struct Ingress<'a>(PhantomData<*mut &'a ()>);

impl sealed::Editable for Ingress<'_> {}

impl SkBuff<Ingress<'_>> {
    /// Returns the VLAN tag that is kept beside the packet, as it is on the wire.
    #[inline]
    fn stripped_vlan_tag(&self) -> Option<[u8; VLAN_HLEN]> {
        // SAFETY: The skb is valid, and both members of the union are plain integers.
        let (all, tag) = unsafe {
            let vlan = (*self.fields()).__bindgen_anon_2;
            (vlan.vlan_all, vlan.__bindgen_anon_1)
        };
        let ([a, b], [c, d]) = (tag.vlan_proto.to_ne_bytes(), tag.vlan_tci.to_be_bytes());
        (all != 0).then_some([a, b, c, d])
    }

    /// Makes a received frame what it was on the wire, by putting back a stripped VLAN tag.
    ///
    /// # Safety
    ///
    /// The skb must not be shared, must start with its Ethernet header, and must not have been
    /// edited since the core received it.
    unsafe fn restore_vlan_tag(&mut self) -> Result<(), DropReason> {
        // The core leaves the protocol and the network header at a second tag. Edits are judged by
        // those of the packet within.
        let link = self.link_header(0)?;
        // SAFETY: The skb is not shared, and its bytes are those that its offloads were set for.
        unsafe { self.set_link_header(link.len, link.inner) };
        if let Some(tag) = self.stripped_vlan_tag() {
            self.insert(ETH_HLEN - 2, &tag)?;
            // SAFETY: The skb is not shared.
            unsafe { (*self.fields()).__bindgen_anon_2.vlan_all = 0 };
        }
        Ok(())
    }
}

/// What a [`Lower`] calls while its stacked device is up. Each call can run on many CPUs at once.
///
/// Frames are as they were on the wire: they start with the Ethernet header, and have their VLAN
/// tag in place even if the hardware had stripped it. GRO may have merged several of one flow.
#[doc(alias = "rx_handler_func_t")]
pub trait Handler: Operations<Transport = Lower> {
    /// How many bytes the driver adds to a frame. The device asks for that much more headroom, and
    /// its MTU is that much below the lower device's.
    const OVERHEAD: u8;

    /// Tells whether a frame is for this device, from its first 64 bytes, or all of a shorter one.
    /// If it is not, it goes on to the lower device's own stack, untouched.
    #[doc(alias = "RX_HANDLER_PASS")]
    fn claims(&self, start: &[u8]) -> bool;

    /// Handles a frame that was claimed, usually by passing it to
    /// [`SoftDevice::receive`](crate::net::dev::SoftDevice::receive).
    fn receive(&self, dev: &Stacked, skb: SkBuff<Ingress<'_>>, bh: &Bh);
}

/// The receive handler of every lower device. Its address tells them from other devices.
pub(super) static RX_HANDLER: bindings::rx_handler_func_t = Some(rx_handler);

/// # Safety
///
/// Only for the core to call, as the receive handler of a device whose handler data is a `Lower`.
unsafe extern "C" fn rx_handler(skb: *mut *mut bindings::sk_buff) -> bindings::rx_handler_result {
    // SAFETY: The core passes an skb of the device, with bottom halves off. `release()` waits for a
    // grace period before the handler's data changes or is freed.
    let (skb, transport, bh) = unsafe {
        let dev = (**skb)
            .__bindgen_anon_1
            .__bindgen_anon_1
            .__bindgen_anon_1
            .dev;
        let data = (&raw const (*dev).rx_handler_data).read_volatile();
        (*skb, &*data.cast::<Lower>(), Bh::assume_disabled())
    };
    // SAFETY: The skb is valid. `offer` is called only for a running device and an skb that has its
    // Ethernet header, and the core leaves us its reference if we say that the skb is consumed.
    let taken = unsafe {
        transport.running.load(Acquire)
            // This host has sent it.
            && bindings::skb_pkt_type_get(skb) != bindings::PACKET_LOOPBACK
            && bindings::skb_mac_header_was_set(skb)
            && bindings::skb_mac_offset(skb) == -(bindings::ETH_HLEN as c_int)
            && (transport.offer)(transport, skb, bh)
    };
    match taken {
        true => bindings::rx_handler_result_RX_HANDLER_CONSUMED,
        false => bindings::rx_handler_result_RX_HANDLER_PASS,
    }
}

/// Gives a frame to the driver, if that claims it.
///
/// # Safety
///
/// - `transport` must be that of a `Private<T>`, and have been running since bottom halves went
///   off.
/// - `skb` must be what the core has passed to the receive handler, with its Ethernet header just
///   before its data. The caller gives it up if the result is `true`.
pub(super) unsafe fn offer<T: Handler>(
    transport: &Lower,
    skb: *mut bindings::sk_buff,
    bh: &Bh,
) -> bool {
    // SAFETY: The device's data is whole until a grace period after it has stopped running.
    let (data, dev) = unsafe { Private::<T>::parts(transport.upper) };
    // SAFETY: The skb is valid, and has its Ethernet header.
    if !unsafe { peek(skb, &mut [0; PEEK_LEN]) }.is_some_and(|start| data.claims(start)) {
        return false;
    }
    // SAFETY: As above, and the caller gives it up.
    unsafe { unpack(dev, skb, bh, &|frame| data.receive(dev, frame, bh)) };
    true
}

/// Copies the start of a frame as it was on the wire, without changing the skb.
///
/// # Safety
///
/// `skb` must be a received skb, with its Ethernet header just before its data.
unsafe fn peek(skb: *mut bindings::sk_buff, buffer: &mut [u8; PEEK_LEN]) -> Option<&[u8]> {
    // SAFETY: The skb is valid, and is only read and not dropped. Its header is initialised.
    let (skb, [addresses @ .., high, low]) = unsafe {
        let header = (*skb).data.sub(ETH_HLEN).cast::<[u8; ETH_HLEN]>().read();
        (
            ManuallyDrop::new(SkBuff::<Ingress<'_>>::from_raw(skb)),
            header,
        )
    };
    let tag = skb.stripped_vlan_tag();
    let mut start = 0;
    for part in [&addresses, tag.as_slice().as_flattened(), &[high, low]] {
        buffer
            .get_mut(start..start + part.len())?
            .copy_from_slice(part);
        start += part.len();
    }
    let end = PEEK_LEN.min(start + skb.len());
    skb.copy_bits(0, buffer.get_mut(start..end)?).ok()?;
    buffer.get(..end)
}

/// Passes a received skb to `receive` as one frame, or as several if it is a chain of them.
///
/// # Safety
///
/// The caller gives up `skb`, which must be what the core has passed to the receive handler, with
/// its Ethernet header just before its data.
unsafe fn unpack(
    dev: &Stacked,
    skb: *mut bindings::sk_buff,
    bh: &Bh,
    receive: &dyn Fn(SkBuff<Ingress<'_>>),
) {
    let lose = |skb: SkBuff<Ingress<'_>>, reason| {
        dev.count_loss(Loss::RxDropped, bh);
        skb.discard(reason);
    };
    // SAFETY: Each skb that it is called with is not shared, and is an unedited frame.
    let finish = |mut skb: SkBuff<Ingress<'_>>| match unsafe { skb.restore_vlan_tag() } {
        Ok(()) => receive(skb),
        Err(reason) => lose(skb, reason),
    };

    // SAFETY: We have the core's reference, and its device is valid for the whole handler.
    let mut skb = unsafe { SkBuff::<Ingress<'_>>::from_raw(skb) };
    if let Err(reason) = skb.unshare() {
        return lose(skb, reason);
    }
    // SAFETY: The skb is not shared, and the header is in its headroom.
    unsafe { bindings::skb_push_rcsum(skb.as_raw(), bindings::ETH_HLEN) };
    if !skb.is_chain_of_segments() {
        return finish(skb);
    }

    // The headers of such a packet cannot be edited.
    // SAFETY: The skb is not shared and starts with its Ethernet header. We keep our reference.
    let list = unsafe { bindings::__skb_gso_segment(skb.as_raw(), Features::SG.as_raw(), false) };
    let mut next = from_err_ptr(list).unwrap_or(ptr::null_mut());
    if next.is_null() {
        return lose(skb, DropReason::DEV_HDR);
    }
    skb.consume();
    while !next.is_null() {
        // SAFETY: We own the list, and take off its first segment. That has the same headers and
        // device, and no other user now that the original is consumed.
        finish(unsafe {
            let segment = next;
            let link = &raw mut (*segment).__bindgen_anon_1.__bindgen_anon_1.next;
            next = link.replace(ptr::null_mut());
            SkBuff::from_raw(segment)
        });
    }
}
