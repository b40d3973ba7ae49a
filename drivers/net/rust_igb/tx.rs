// SPDX-License-Identifier: GPL-2.0

//! Turning packets into advanced transmit descriptors.
//!
//! A packet is one or more data descriptors. If it needs a checksum, segmentation or a VLAN tag, a
//! context descriptor before them says how; each queue keeps that until its next one.

use kernel::net::{
    dev::Features,
    nic::{
        TxDescWriter,
        TxQueue, //
    },
    skb::{
        ChecksumRequest,
        DropReason,
        SkBuff,
        Tx, //
    }, //
};

use crate::{
    hw::MAX_FRAME,
    intel::mac::FCS_LEN, //
};

/// Two little-endian words: a buffer's address or the lengths of the headers, and then a command.
pub(crate) type Descriptor = [u64; 2];

/// The most descriptors that [`features_check`] lets a packet need, which is half of the smallest
/// ring.
pub(crate) const PER_PACKET: u32 = 24;

/// The most bytes for one descriptor.
const MAX_PIECE: u32 = 32 << 10;

/// The shortest frame that the device can pad.
const MIN_FRAME: u16 = 17;

// The second word of both kinds of descriptor, by Intel's names.
const DTYP_CONTEXT: u64 = 2 << 20;
const DTYP_DATA: u64 = 3 << 20;
const DEXT: u64 = 1 << 29;

// That of a data descriptor. The buffer's length is at the bottom.
/// The end of the packet.
const EOP: u64 = 1 << 24;
/// Insert the frame check sequence.
const IFCS: u64 = 1 << 25;
/// Report the status.
const RS: u64 = 1 << 27;
/// Insert a VLAN tag.
const VLE: u64 = 1 << 30;
/// Segment the packet.
const TSE: u64 = 1 << 31;
/// The descriptor is done.
const DD: u64 = 1 << 32;
/// Insert the IPv4 checksum.
const IXSM: u64 = 1 << 40;
/// Insert the TCP or UDP checksum.
const TXSM: u64 = 1 << 41;
/// The length of the packet, or of what is to be cut into segments.
const PAYLEN_SHIFT: u32 = 46;

// That of a context.
const TUCMD_IPV4: u64 = 1 << 10;
const TUCMD_L4T_UDP: u64 = 0;
const TUCMD_L4T_TCP: u64 = 1 << 11;
const L4LEN_SHIFT: u32 = 40;
const MSS_SHIFT: u32 = 48;

// The first word of a context. IPLEN is at the bottom.
const MACLEN_SHIFT: u32 = 9;
const VLAN_SHIFT: u32 = 16;

const ETHERNET_HEADER_LEN: usize = 14;
const IPV4_HEADER_LEN: usize = 20;
const TCP_HEADER_LEN: usize = 20;
const TCP_CHECKSUM: usize = 16;
const UDP_CHECKSUM: usize = 6;

#[inline]
pub(crate) fn is_done([_, word]: Descriptor) -> bool {
    u64::from_le(word) & DD != 0
}

/// Returns the words of a context for a checksum, if the device can make that one. The network
/// header starts at `mac_len`.
#[inline]
fn checksum_context(mac_len: usize, start: usize, field: usize) -> Option<[u64; 2]> {
    let protocol = match field.wrapping_sub(start) {
        TCP_CHECKSUM => TUCMD_L4T_TCP,
        UDP_CHECKSUM => TUCMD_L4T_UDP,
        _ => return None,
    };
    let ip_len = start.wrapping_sub(mac_len);
    // CAST: Both lengths have just been checked to fit their fields.
    (matches!(mac_len, ETHERNET_HEADER_LEN..128) && matches!(ip_len, IPV4_HEADER_LEN..512))
        .then_some([(mac_len << MACLEN_SHIFT | ip_len) as u64, protocol])
}

#[inline]
fn context_for(skb: &SkBuff<Tx<'_>>, request: ChecksumRequest) -> Option<[u64; 2]> {
    checksum_context(skb.network_offset(), request.start, request.field)
}

/// Leaves to the stack what would not fit in a context, or would need too many descriptors.
#[inline]
pub(crate) fn features_check(skb: &SkBuff<Tx<'_>>, mut features: Features) -> Features {
    match skb.checksum_request() {
        Some(request) if context_for(skb, request).is_some() => {}
        Some(_) => features = features - Features::HW_CSUM - Features::ALL_GSO,
        None => features = features - Features::ALL_GSO,
    }
    // Besides the fragments, there are the linear part, the context, and two cuts in 64 KiB.
    if skb.fragment_count() + 4 > PER_PACKET as usize {
        features = features - Features::SG - Features::ALL_GSO;
    }
    features
}

/// Takes `len` out of the Internet sum in `field`.
fn subtract_from_sum(field: [u8; 2], len: u32) -> [u8; 2] {
    let sum = u32::from(u16::from_be_bytes(field)) + (!len & 0xffff) + (!len >> 16);
    let sum = (sum & 0xffff) + (sum >> 16);
    // CAST: The second fold leaves 16 bits.
    (((sum & 0xffff) + (sum >> 16)) as u16).to_be_bytes()
}

/// Makes IP and TCP headers into the template that the device expects for each segment, and tells
/// whether they are IPv4's. `len` counts from the TCP header to the end of the packet.
///
/// The device adds each segment's lengths, and sums what it finds in the checksum fields. TCP's
/// holds the sum of the pseudo-header, which has the length of the whole packet in it.
fn make_template(ip: &mut [u8], tcp: &mut [u8], len: u32) -> Option<bool> {
    let ip: &mut [u8; IPV4_HEADER_LEN] = ip.first_chunk_mut()?;
    let [.., high, low, _, _]: &mut [u8; TCP_HEADER_LEN] = tcp.first_chunk_mut()?;
    [*high, *low] = subtract_from_sum([*high, *low], len);

    let is_ipv4 = ip[0] >> 4 == 4;
    if is_ipv4 {
        ip[2..4].fill(0);
        ip[10..12].fill(0);
    } else {
        ip[4..6].fill(0);
    }
    Some(is_ipv4)
}

/// How one packet is to be described.
struct Plan {
    /// The words of the context, without those bits that all have.
    context: Option<[u64; 2]>,
    /// The bits for every data descriptor.
    command: u64,
}

impl Plan {
    /// Plans a frame of `len` bytes that asks for no offload.
    #[inline]
    fn plain(len: usize) -> Self {
        Self {
            context: None,
            // CAST: The stack keeps a packet within 64 KiB, and the field has 18 bits.
            command: DEXT | DTYP_DATA | IFCS | (len as u64) << PAYLEN_SHIFT,
        }
    }

    /// Prepares a TCP packet for segmentation.
    #[inline(never)]
    fn segmented(skb: &mut SkBuff<Tx<'_>>, mss: u16) -> Result<Self, DropReason> {
        let request = skb.checksum_request().ok_or(DropReason::DEV_HDR)?;
        let [lens, _] = context_for(skb, request).ok_or(DropReason::DEV_HDR)?;
        let (ip, tcp) = (skb.network_offset(), request.start);

        let data_offset = *skb.header(tcp + 13)?.last().ok_or(DropReason::DEV_HDR)?;
        let tcp_len = (data_offset >> 4) * 4;
        let headers = tcp + usize::from(tcp_len);
        // CAST: A packet's length is an `unsigned int`.
        let len = (skb.len() - tcp) as u32;
        let is_ipv4 = skb
            .header_mut(headers)?
            .split_at_mut_checked(tcp)
            .and_then(|(below, tcp)| make_template(below.get_mut(ip..)?, tcp, len))
            .ok_or(DropReason::DEV_HDR)?;

        let (kind, ip_checksum) = if is_ipv4 { (TUCMD_IPV4, IXSM) } else { (0, 0) };
        let sizes = u64::from(tcp_len) << L4LEN_SHIFT | u64::from(mss) << MSS_SHIFT;
        Ok(Self {
            context: Some([lens, kind | TUCMD_L4T_TCP | sizes]),
            command: Self::plain(skb.len() - headers).command | TSE | TXSM | ip_checksum,
        })
    }

    #[inline(always)]
    fn new(skb: &mut SkBuff<Tx<'_>>) -> Result<Self, DropReason> {
        skb.pad_to(MIN_FRAME)?;
        let mut plan = Self::plain(skb.len());
        if let Some(segmentation) = skb.segmentation() {
            plan = Self::segmented(skb, segmentation.size)?;
        } else if let Some(request) = skb.checksum_request() {
            plan.context = Some(context_for(skb, request).ok_or(DropReason::DEV_HDR)?);
            plan.command |= TXSM;
        }

        if let Some(tag) = skb.vlan_tag() {
            // CAST: It is 14.
            let bare = [(ETHERNET_HEADER_LEN as u64) << MACLEN_SHIFT, 0];
            plan.context.get_or_insert(bare)[0] |= u64::from(tag) << VLAN_SHIFT;
            plan.command |= VLE;
        }
        if skb.omits_fcs() {
            plan.command &= !IFCS;
        }
        Ok(plan)
    }
}

/// Writes the data descriptors of a packet.
#[inline(always)]
fn describe(command: u64, packet: &mut TxDescWriter<'_, Descriptor>) -> Result<(), DropReason> {
    while let Some(mut buffer) = packet.next_buffer() {
        while buffer.len() > MAX_PIECE {
            let piece = buffer.split_off_front(MAX_PIECE);
            packet.push([piece.address(), command | u64::from(MAX_PIECE)].map(u64::to_le))?;
        }
        let end = if packet.has_more_buffers() {
            0
        } else {
            EOP | RS
        };
        packet.push([buffer.address(), command | end | u64::from(buffer.len())].map(u64::to_le))?;
    }
    Ok(())
}

/// What one queue of the device remembers from the packets before.
#[derive(Default)]
pub(crate) struct TxState {
    /// The context that it holds, if that is known.
    context: Option<[u64; 2]>,
}

impl TxState {
    #[inline(always)]
    pub(crate) fn transmit(&mut self, queue: TxQueue<'_, Descriptor>, mut skb: SkBuff<Tx<'_>>) {
        let plan = match Plan::new(&mut skb) {
            Ok(plan) => plan,
            Err(reason) => return skb.discard(reason),
        };
        let news = plan.context.filter(|new| self.context != Some(*new));
        let sent = queue.send(
            skb,
            #[inline(always)]
            |packet| {
                if let Some([lens, word]) = news {
                    packet.push([lens, word | DEXT | DTYP_CONTEXT].map(u64::to_le))?;
                }
                describe(plan.command, packet)
            },
        );
        if sent && news.is_some() {
            self.context = news;
        }
    }
}

/// Describes a frame from XDP, which asks for no offload.
#[inline]
pub(crate) fn xdp_xmit(frame: &mut TxDescWriter<'_, Descriptor>) -> Result<(), DropReason> {
    // A program can grow a frame, and nothing holds one that it sends back to the MTU.
    if frame.len() > (MAX_FRAME - FCS_LEN) as usize {
        return Err(DropReason::PKT_TOO_BIG);
    }
    describe(Plan::plain(frame.len()).command, frame)
}

#[cfg(CONFIG_RUST_IGB_KUNIT_TEST)]
#[kernel::macros::kunit_tests(rust_igb_tx)]
mod tests {
    use super::*;
    use kernel::net::skb::ipv4_pseudo_header_sum;

    /// QEMU parses a packet itself, so nothing else checks these.
    #[test]
    fn a_context_has_the_lengths_of_the_headers() {
        assert_eq!(checksum_context(14, 34, 50), Some([0x1c14, 0x800]));
        assert_eq!(checksum_context(127, 638, 644), Some([0xffff, 0]));
        for (mac_len, start, field) in [(128, 148, 164), (14, 526, 542), (34, 14, 30), (14, 34, 36)]
        {
            assert_eq!(checksum_context(mac_len, start, field), None);
        }
    }

    #[test]
    fn a_template_has_no_lengths() {
        let sum = |len| ipv4_pseudo_header_sum([192, 0, 2, 1], [192, 0, 2, 2], 6, len);
        for len in [20, 1468, 0x7bf6, 0xffff] {
            let (mut ip, mut tcp) = ([0x45; 20], [0xff; 20]);
            tcp[TCP_CHECKSUM..][..2].copy_from_slice(&sum(len));
            assert_eq!(make_template(&mut ip, &mut tcp, len.into()), Some(true));
            assert_eq!(tcp[TCP_CHECKSUM..][..2], sum(0));
            assert!((0..20).filter(|at| ip[*at] == 0).eq([2, 3, 10, 11]));
        }

        let (mut ip, mut tcp) = ([0x60; 40], [0xff; 20]);
        assert_eq!(make_template(&mut ip, &mut tcp, 20), Some(false));
        assert!((0..40).filter(|at| ip[*at] == 0).eq([4, 5]));
        assert_eq!(make_template(&mut ip, &mut tcp[..19], 20), None);
    }
}
