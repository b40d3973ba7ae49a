// SPDX-License-Identifier: GPL-2.0

//! GRO before decapsulation: datagrams that carry one inner flow are merged as they leave the NIC,
//! so the outer IP and UDP layers, the firewall and the driver see them once.
//!
//! These callbacks are the same for every driver, and so take one of the `UDP_MAX_TUNNEL_TYPES`.
//!
//! C header: [`include/net/gro.h`](srctree/include/net/gro.h)

use super::{
    framing::{
        Framing,
        KeyedHeader,
        LinkLayer,
        Payload, //
    },
    inner::Version, //
};
use crate::{
    bindings,
    prelude::*, //
};
use core::{
    ptr,
    slice, //
};

/// What `receive()` leaves in an skb to say by which framing it has checked the inner headers.
///
/// UDP looks the socket up anew to complete an skb, so `complete()` may be given one that was
/// merged by another framing, for another kind of tunnel or as plain UDP. The mark is kept in
/// `gro_remcsum_start`, which GRO clears for each skb. All else that is stored there, or compared
/// with it after us, is an offset beyond the outer UDP header, and so is above 28.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Mark(u16);

impl Mark {
    const MAX: u16 = 28;

    #[inline]
    fn new(framing: Framing) -> Option<Self> {
        let ethernet = framing.link_layer == LinkLayer::Ethernet;
        let mark = 1 + u16::from(framing.header_len) / 2 + u16::from(ethernet);
        (framing.header_len % 4 == 0 && mark <= Self::MAX).then_some(Self(mark))
    }

    /// # Safety
    ///
    /// GRO must own `skb`, and we must be in one of its callbacks.
    #[inline]
    unsafe fn of(skb: *const bindings::sk_buff) -> Self {
        // SAFETY: By the safety requirement, `skb->cb` is GRO's.
        Self(unsafe { bindings::napi_gro_cb_gro_remcsum_start_get(skb) })
    }

    #[inline]
    fn framing(self) -> Option<Framing> {
        let bits = self.0.checked_sub(1).filter(|&bits| bits < Self::MAX)?;
        let link_layer = match bits & 1 {
            0 => LinkLayer::Ip,
            _ => LinkLayer::Ethernet,
        };
        Some(Framing::new(link_layer, (bits / 2 * 4).try_into().ok()?))
    }
}

/// Returns the bytes from `offset` to the end of the linear part.
///
/// # Safety
///
/// `skb` must be valid, and must not change during `'a`.
#[inline]
unsafe fn linear_from<'a>(skb: *const bindings::sk_buff, offset: usize) -> &'a [u8] {
    // SAFETY: The linear part is initialised, and does not change during `'a`.
    let all =
        unsafe { slice::from_raw_parts((*skb).data, ((*skb).len - (*skb).data_len) as usize) };
    all.get(offset..).unwrap_or_default()
}

/// Returns the user data of a socket, or null if it is not one of ours or has been released. The
/// result is valid until the read-side critical section ends.
///
/// # Safety
///
/// `sk` must be a valid UDP socket, and the caller must be in an RCU read-side critical section.
#[inline]
pub(super) unsafe fn payload_of(sk: *const bindings::sock) -> *const Payload {
    // While a kind of tunnel comes or goes, UDP's static call can give us its socket.
    // SAFETY: `sk` is a UDP socket.
    if unsafe { bindings::udp_sk_gro_receive_get(sk) }.map(|f| f as usize) != Some(receive as usize)
    {
        return ptr::null();
    }
    // SAFETY: Only `socket::open()` installs `receive()`, on a socket whose user data is an
    // RCU-protected pointer to a `Payload`.
    unsafe { bindings::rcu_dereference_sk_user_data(sk) }.cast()
}

/// Returns the next `len` bytes that GRO has yet to look at.
///
/// # Safety
///
/// GRO must own `skb`, and we must be in one of its callbacks. Nothing may be pulled during `'a`.
#[inline]
unsafe fn peek<'a>(skb: *mut bindings::sk_buff, offset: u32, len: u32) -> Option<&'a [u8]> {
    // SAFETY: `skb_gro_header()` returns null or the bytes that are asked for, which stay where
    // they are until the next pull.
    unsafe {
        let start = bindings::skb_gro_header(skb, offset + len, offset).cast::<u8>();
        (!start.is_null()).then(|| slice::from_raw_parts(start, len as usize))
    }
}

/// Takes the driver's header off `skb`, and leaves as candidates only those with the same header.
/// Returns the callback for what follows.
///
/// # Safety
///
/// The arguments must be those of `gro_receive`.
#[inline]
unsafe fn pull_header(
    sk: *mut bindings::sock,
    held: *mut bindings::list_head,
    skb: *mut bindings::sk_buff,
) -> bindings::gro_receive_t {
    // SAFETY: UDP has found the socket under RCU, and GRO owns `skb`.
    let (payload, offset) = unsafe { (*payload_of(sk).as_ref()?, bindings::skb_gro_offset(skb)) };
    let framing = match payload {
        Payload::Plain(framing) => framing,
        Payload::Keyed(find_key) => {
            // CAST: The length is small. A payload that is shorter has no packet to merge.
            // SAFETY: GRO owns `skb`, and the driver cannot keep the slice.
            let start = unsafe { peek(skb, offset, KeyedHeader::MAX_LEN as u32) }?;
            let header = find_key(start).ok();
            header.filter(|header| header.may_merge)?.framing
        }
    };
    let mark = Mark::new(framing)?;
    let len = u32::from(framing.header_len);

    // SAFETY: GRO owns `skb`, and nothing is pulled until the next layer has it.
    let start = unsafe { peek(skb, offset, len + 1) }?;
    let (&first, header) = start.split_last()?;
    let (version, next): (_, bindings::gro_receive_t) = match framing.link_layer {
        LinkLayer::Ip => {
            let version = Version::of(first)?;
            // SAFETY: GRO runs under RCU, which keeps the offload.
            let offload =
                unsafe { bindings::gro_find_receive_by_type(version.protocol()).as_ref() };
            (Some(version), offload?.callbacks.gro_receive)
        }
        LinkLayer::Ethernet => (None, Some(bindings::eth_gro_receive)),
    };

    // The next layer takes every candidate to have a header of its own kind in the same place.
    // SAFETY: GRO owns the skbs on `held`, and nothing else changes them or the list.
    unsafe {
        let mut entry = (*held).next;
        while entry != held {
            // CAST: `list` is at the start of an `sk_buff`.
            let other = entry.cast::<bindings::sk_buff>();
            let rest = linear_from(other, offset as usize).strip_prefix(header);
            let same = rest.and_then(<[u8]>::first).is_some_and(|&first| {
                Mark::of(other) == mark && (version.is_none() || Version::of(first) == version)
            });
            if !same {
                bindings::napi_gro_cb_same_flow_set(other, false);
            }
            entry = (*entry).next;
        }
    }

    // SAFETY: GRO owns `skb`, and `header` is what lies at its offset.
    unsafe {
        bindings::napi_gro_cb_gro_remcsum_start_set(skb, mark.0);
        if len != 0 {
            bindings::skb_gro_postpull_rcsum(skb, header.as_ptr().cast(), len);
            bindings::skb_gro_pull(skb, len);
        }
    }
    next
}

/// # Safety
///
/// Only for UDP to call, as `gro_receive`.
#[inline(never)]
pub(super) unsafe extern "C" fn receive(
    sk: *mut bindings::sock,
    held: *mut bindings::list_head,
    skb: *mut bindings::sk_buff,
) -> *mut bindings::sk_buff {
    // SAFETY: The arguments are UDP's. The callback is that for the header at the GRO offset, and
    // RCU keeps its code.
    unsafe {
        let next = pull_header(sk, held, skb);
        if next.is_none() {
            bindings::skb_gro_flush_final(skb, ptr::null_mut(), 1);
            return ptr::null_mut();
        }
        bindings::call_gro_receive(next, held, skb)
    }
}

/// # Safety
///
/// Only for UDP to call, as `gro_complete`.
pub(super) unsafe extern "C" fn complete(
    _sk: *mut bindings::sock,
    skb: *mut bindings::sk_buff,
    offset: c_int,
) -> c_int {
    // SAFETY: This is one of GRO's callbacks.
    let Some(framing) = unsafe { Mark::of(skb) }.framing() else {
        return EINVAL.to_errno();
    };
    // The inner packets may be UDP, for a tunnel that has come since. They are not checked for it.
    // SAFETY: GRO owns `skb`, and this is one of its callbacks.
    unsafe { bindings::napi_gro_cb_gro_remcsum_start_set(skb, 0) };
    let offset = offset + c_int::from(framing.header_len);
    // SAFETY: GRO owns `skb`, and runs under RCU, which keeps the offload. The mark shows that
    // `receive()` passed this skb to the `gro_receive` of the same protocol, at the same offset.
    // As it was then merged, that has checked the headers, and GRO has made them linear.
    unsafe {
        if framing.link_layer == LinkLayer::Ethernet {
            return bindings::eth_gro_complete(skb, offset);
        }
        let first = linear_from(skb, offset.unsigned_abs() as usize).first();
        let offload = (first.copied().and_then(Version::of))
            .and_then(|version| bindings::gro_find_complete_by_type(version.protocol()).as_ref());
        let Some(complete) = offload.and_then(|offload| offload.callbacks.gro_complete) else {
            return EINVAL.to_errno();
        };
        bindings::skb_set_inner_mac_header(skb, offset);
        complete(skb, offset)
    }
}

#[cfg(CONFIG_KUNIT)]
#[kunit_tests(rust_net_udp_tunnel_gro)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_names_one_framing() {
        for header_len in 0..=u8::MAX {
            for link_layer in [LinkLayer::Ip, LinkLayer::Ethernet] {
                let framing = Framing::new(link_layer, header_len);
                let merged = header_len % 4 == 0 && header_len <= 52;
                let decoded = Mark::new(framing).and_then(Mark::framing);
                assert_eq!(decoded, merged.then_some(framing));
            }
        }
    }

    #[test]
    fn what_others_leave_is_no_mark() {
        assert_eq!(Mark(0).framing(), None);
        assert!((29..=u16::MAX).all(|offset| Mark(offset).framing().is_none()));
    }

    /// Completes an skb whose payload is `first` and then zeros, with `mark` in a `cb` that is
    /// otherwise as an earlier use may have left it. Returns the result, and the mark afterwards.
    fn complete_with(mark: u16, first: u8) -> Result<(c_int, u16)> {
        const OFFSET: u16 = 28;

        let mut bytes = [0; 64];
        bytes[usize::from(OFFSET)] = first;
        let skb = crate::net::skb::SkBuff::from_bytes(&bytes, GFP_KERNEL)?;
        let raw = skb.as_raw();
        // SAFETY: The skb is ours, and has no mark or else no IP header to complete.
        let outcome = unsafe {
            (&raw mut (*raw).cb).cast::<[u16; 24]>().write([OFFSET; 24]);
            bindings::napi_gro_cb_gro_remcsum_start_set(raw, mark);
            (
                complete(ptr::null_mut(), raw, OFFSET.into()),
                Mark::of(raw).0,
            )
        };
        skb.consume();
        Ok(outcome)
    }

    #[test]
    fn an_skb_that_was_merged_as_plain_udp_is_not_completed() -> Result {
        assert_eq!(complete_with(0, 0x45)?, (EINVAL.to_errno(), 0));
        Ok(())
    }

    #[test]
    fn a_mark_serves_once() -> Result {
        let mark = Mark::new(Framing::BARE_IP).ok_or(EINVAL)?;
        assert_eq!(complete_with(mark.0, 0)?, (EINVAL.to_errno(), 0));
        Ok(())
    }
}
