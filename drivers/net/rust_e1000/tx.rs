// SPDX-License-Identifier: GPL-2.0

//! Turning packets into transmit descriptors.
//!
//! A packet is one or more data descriptors. If it needs a checksum or segmentation, a context
//! descriptor before them says where its headers are; the device keeps that until the next one.

mod command;

use kernel::{
    dma::streaming::Span,
    net::{
        dev::Features,
        nic::{
            TxDescWriter,
            TxQueue, //
        },
        skb::{
            ipv4_pseudo_header_sum,
            ChecksumRequest,
            DropReason,
            Segmentation,
            SkBuff,
            Tx, //
        }, //
    },
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

use crate::{
    hw::{
        Family,
        Hw,
        MAX_FRAME, //
    },
    intel::mac::FCS_LEN, //
};

/// Two little-endian words: a buffer's address or the header offsets, and then a command.
pub(crate) type Descriptor = [u64; 2];

/// Enough descriptors for any packet that the stack commonly makes.
const MAX_DESCRIPTORS: u32 = 44;

/// Returns the most descriptors that [`Transmitter::features_check`] lets a packet need.
///
/// That many are kept free for the stack. Half of a small ring must do, or XDP would have no room.
pub(crate) fn descriptors_per_packet(ring_len: u32) -> u32 {
    MAX_DESCRIPTORS.min(ring_len / 2)
}

/// The shortest frame, without its check sequence. The device's own padding can corrupt a frame.
const MIN_FRAME: u16 = 60;

/// 82546GB specification update, erratum 10: on PCI-X, a longer first piece can hang the device.
const MAX_FIRST_PIECE: u32 = 2015;

const IPV4_HEADER_LEN: usize = 20;
const IPV4_CHECKSUM: usize = 10;
const TCP_HEADER_LEN: usize = 20;
const TCP_MAX_HEADER_LEN: usize = 60;
const TCP_CHECKSUM: usize = 16;
const PROTOCOL_TCP: u8 = 6;

#[inline]
pub(crate) fn is_done([_, word]: Descriptor) -> bool {
    u64::from_le(word) & command::DD != 0
}

/// Returns the most bytes for one descriptor. More than four segments would overrun the FIFO.
#[inline]
fn max_piece(mss: Option<u16>) -> u32 {
    mss.map_or(4096, |mss| (4 * u32::from(mss)).min(4096))
}

/// Returns an offset for a context, which has a byte for each.
#[inline]
fn offset(value: usize) -> Result<u64, DropReason> {
    u8::try_from(value)
        .map(u64::from)
        .map_err(|_| DropReason::DEV_HDR)
}

/// Returns the part of a context's first word that places the transport checksum.
#[inline]
fn checksum_offsets(request: ChecksumRequest) -> Result<u64, DropReason> {
    Ok(offset(request.start)? << 32 | offset(request.field)? << 40)
}

#[inline]
fn checksum_context(request: ChecksumRequest) -> Result<Descriptor, DropReason> {
    let is_tcp = request.field.wrapping_sub(request.start) == TCP_CHECKSUM;
    let kind = if is_tcp { command::TUCMD_TCP } else { 0 };
    Ok([checksum_offsets(request)?, command::DEXT | kind].map(u64::to_le))
}

/// Makes IPv4 and TCP headers into the template that the device expects for each segment.
fn make_template(ip: &mut [u8], tcp: &mut [u8]) -> Option<()> {
    let ip: &mut [u8; IPV4_HEADER_LEN] = ip.first_chunk_mut()?;
    let tcp: &mut [u8; TCP_HEADER_LEN] = tcp.first_chunk_mut()?;
    let [.., a, b, c, d, e, f, g, h] = *ip;

    // The device adds each segment's lengths, and sums what it finds in the checksum fields.
    ip[2..4].fill(0);
    ip[IPV4_CHECKSUM..][..2].fill(0);
    let sum = ipv4_pseudo_header_sum([a, b, c, d], [e, f, g, h], PROTOCOL_TCP, 0);
    tcp[TCP_CHECKSUM..][..2].copy_from_slice(&sum);
    Some(())
}

/// What the device remembers from the packets before.
#[derive(Default)]
pub(crate) struct TxState {
    /// The context that it holds, if that is one for checksums alone.
    context: Option<Descriptor>,
    /// It has segmented a packet, and no packet of a single buffer has come since.
    after_segmenting: bool,
}

impl TxState {
    /// Returns the context, if it needs a new one, and the command for an unsegmented packet.
    #[inline(always)]
    fn offloads(&mut self, skb: &SkBuff<Tx<'_>>) -> Result<(Option<Descriptor>, u64), DropReason> {
        let Some(request) = skb.checksum_request() else {
            return Ok((None, framing(skb)));
        };
        let context = checksum_context(request)?;
        let is_new = self.context.replace(context) != Some(context);
        Ok((is_new.then_some(context), framing(skb) | command::OFFLOADED))
    }
}

/// Returns the bits of the command that add a check sequence and a VLAN tag.
#[inline(always)]
fn framing(skb: &SkBuff<Tx<'_>>) -> u64 {
    let fcs = if skb.omits_fcs() { 0 } else { command::IFCS };
    match skb.vlan_tag() {
        Some(tag) => fcs | command::VLE | u64::from(tag) << command::SPECIAL_SHIFT,
        None => fcs,
    }
}

/// Writes the descriptor for a packet of one buffer.
#[inline(always)]
fn describe_whole(
    command: u64,
    packet: &mut TxDescWriter<'_, Descriptor>,
) -> Result<(), DropReason> {
    let buffer = packet.next_buffer().ok_or(DropReason::PKT_TOO_SMALL)?;
    let word = command | command::LAST | u64::from(buffer.len());
    packet.push([buffer.address(), word].map(u64::to_le))
}

/// How one packet is to be described.
struct Plan {
    context: Option<Descriptor>,
    /// The bits for every data descriptor.
    command: u64,
    max_piece: u32,
    /// 82546GB specification update, erratum 1: around segmentation, the device reports a
    /// descriptor as done before it has read all of it. The last four bytes get one of their own,
    /// so that the rest has been read by then.
    split_end: bool,
}

/// The errata and the limits of this device's transmitter.
pub(crate) struct Transmitter {
    is_82544: bool,
    is_pcix: bool,
    per_packet: Atomic<u32>,
}

impl Transmitter {
    pub(crate) fn new(hw: &Hw<'_>) -> Self {
        Self {
            is_82544: hw.family() == Family::I82544,
            is_pcix: hw.is_pcix(),
            per_packet: Atomic::new(MAX_DESCRIPTORS),
        }
    }

    /// Suits the size of packets to the ring that the device is about to be given.
    pub(crate) fn set_ring(&self, ring: Span) {
        // CAST: A descriptor has 16 bytes.
        let len = ring.len() / size_of::<Descriptor>() as u32;
        self.per_packet.store(descriptors_per_packet(len), Relaxed);
    }

    /// Leaves to the stack what would not fit in a context, or would need too many descriptors.
    #[inline]
    pub(crate) fn features_check(&self, skb: &SkBuff<Tx<'_>>, mut features: Features) -> Features {
        let request = skb.checksum_request();
        if request.is_some_and(|request| checksum_offsets(request).is_err()) {
            features = features - Features::HW_CSUM - Features::ALL_GSO;
        }

        // Each buffer may end in a short piece, or two. The rest are the context and the errata.
        let per_buffer = if self.is_82544 && self.is_pcix { 2 } else { 1 };
        let overhead = (skb.fragment_count() + 1) * per_buffer + 4;
        let limit = self.per_packet.load(Relaxed) as usize;
        let fits = |pieces: usize| overhead + pieces <= limit;

        if let Some(segmentation) = skb.segmentation() {
            let headers = request.map(|request| request.start.saturating_add(TCP_MAX_HEADER_LEN));
            let pieces = skb
                .len()
                .checked_div(max_piece(Some(segmentation.size)) as usize);
            if !(headers.is_some_and(|len| offset(len).is_ok()) && pieces.is_some_and(fits)) {
                features = features - Features::ALL_GSO;
            }
        }
        if !fits((MAX_FRAME / max_piece(None)) as usize) {
            features = features - Features::SG - Features::ALL_GSO;
        }
        features
    }

    /// Prepares a TCP packet for segmentation, and returns its context.
    fn segment(&self, skb: &mut SkBuff<Tx<'_>>, mss: u16) -> Result<Descriptor, DropReason> {
        let request = skb.checksum_request().ok_or(DropReason::DEV_HDR)?;
        let (ip, tcp) = (skb.network_offset(), request.start);
        let offsets = checksum_offsets(request)?;

        let data_offset = *skb.header(tcp + 13)?.last().ok_or(DropReason::DEV_HDR)?;
        let headers = tcp + usize::from(data_offset >> 4) * 4;
        skb.header_mut(headers)?
            .split_at_mut_checked(tcp)
            .and_then(|(below, tcp)| make_template(below.get_mut(ip..)?, tcp))
            .ok_or(DropReason::DEV_HDR)?;

        // On the 82544, a buffer of headers alone must end in the upper half of a quadword (C:
        // `e1000_xmit_frame()`).
        let linear = skb.linear();
        if self.is_82544
            && linear.len() == headers
            && (linear.as_ptr().addr() + headers - 1) & 4 == 0
        {
            skb.header(skb.len().min(headers + 4))?;
        }

        // CAST: The stack keeps a packet within 64 KiB, and the field has 20 bits.
        let payload = (skb.len() - headers) as u64;
        let words = [
            offset(ip)? | offset(ip + IPV4_CHECKSUM)? << 8 | offset(tcp - 1)? << 16 | offsets,
            command::DEXT
                | command::TSE
                | command::TUCMD_IP
                | command::TUCMD_TCP
                | payload
                | offset(headers)? << command::HDRLEN_SHIFT
                | u64::from(mss) << command::MSS_SHIFT,
        ];
        Ok(words.map(u64::to_le))
    }

    fn plan(&self, state: &mut TxState, skb: &mut SkBuff<Tx<'_>>) -> Result<Plan, DropReason> {
        let Some(Segmentation { size, .. }) = skb.segmentation() else {
            let (context, command) = state.offloads(skb)?;
            let split_end = state.after_segmenting && skb.fragment_count() == 0;
            state.after_segmenting &= !split_end;
            return Ok(Plan {
                context,
                command,
                max_piece: max_piece(None),
                split_end,
            });
        };
        let context = self.segment(skb, size)?;
        self.forget(state);
        Ok(Plan {
            context: Some(context),
            command: framing(skb) | command::OFFLOADED | command::TSE | command::IXSM,
            max_piece: max_piece(Some(size)),
            split_end: true,
        })
    }

    /// Makes `state` what it is after a segmented packet. That is also the worst case, for when the
    /// device has not seen a packet that `state` took note of.
    #[inline]
    fn forget(&self, state: &mut TxState) {
        state.context = None;
        state.after_segmenting = !self.is_82544;
    }

    /// Tells whether an unsegmented packet of one buffer and `len` bytes takes one descriptor.
    #[inline]
    fn fits_whole(&self, state: &TxState, len: usize) -> bool {
        len <= MAX_FIRST_PIECE as usize
            && !(state.after_segmenting | (self.is_82544 & self.is_pcix))
    }

    /// Returns how many of the `len` bytes at `address` go in the next descriptor.
    #[inline]
    fn piece_len(&self, plan: &Plan, address: u64, len: u32, first: bool, last: bool) -> u32 {
        let mut piece = len.min(plan.max_piece);
        if plan.split_end && last && piece == len && piece > 8 {
            piece -= 4;
        }
        if self.is_pcix {
            if first {
                piece = piece.min(MAX_FIRST_PIECE);
            }
            // One that ends in the lower half of a quadword can hang the 82544 (C:
            // `e1000_tx_map()`).
            if self.is_82544 && piece > 4 && address.wrapping_add(u64::from(piece) - 1) & 4 == 0 {
                piece -= 4;
            }
        }
        piece
    }

    #[inline(never)]
    fn describe(
        &self,
        plan: &Plan,
        packet: &mut TxDescWriter<'_, Descriptor>,
    ) -> Result<(), DropReason> {
        if let Some(context) = plan.context {
            packet.push(context)?;
        }
        let mut first = true;
        while let Some(mut buffer) = packet.next_buffer() {
            let last = !packet.has_more_buffers();
            while !buffer.is_empty() {
                let len = self.piece_len(plan, buffer.address(), buffer.len(), first, last);
                let piece = buffer.split_off_front(len);
                let end = if last && buffer.is_empty() {
                    command::LAST
                } else {
                    0
                };
                let word = plan.command | end | u64::from(piece.len());
                packet.push([piece.address(), word].map(u64::to_le))?;
                first = false;
            }
        }
        Ok(())
    }

    /// Describes a frame from XDP, which asks for no offload.
    #[inline]
    pub(crate) fn xdp_xmit(
        &self,
        state: &mut TxState,
        frame: &mut TxDescWriter<'_, Descriptor>,
    ) -> Result<(), DropReason> {
        if frame.buffer_count() == 1 && self.fits_whole(state, frame.len()) {
            return describe_whole(command::IFCS, frame);
        }
        // A program can grow a frame, and nothing holds one that it sends back to the MTU.
        if frame.len() > (MAX_FRAME - FCS_LEN) as usize {
            return Err(DropReason::PKT_TOO_BIG);
        }
        let plan = Plan {
            context: None,
            command: command::IFCS,
            max_piece: max_piece(None),
            split_end: state.after_segmenting && frame.buffer_count() == 1,
        };
        self.describe(&plan, frame)?;
        state.after_segmenting &= !plan.split_end;
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn transmit(
        &self,
        state: &mut TxState,
        queue: TxQueue<'_, Descriptor>,
        mut skb: SkBuff<Tx<'_>>,
    ) {
        if let Err(reason) = skb.pad_to(MIN_FRAME) {
            return skb.discard(reason);
        }
        if skb.fragment_count() != 0
            || skb.segmentation().is_some()
            || !self.fits_whole(state, skb.len())
        {
            return self.transmit_in_pieces(state, queue, skb);
        }
        let (context, command) = match state.offloads(&skb) {
            Ok(offloads) => offloads,
            Err(reason) => return skb.discard(reason),
        };
        let sent = queue.send(
            skb,
            #[inline(always)]
            |packet| {
                if let Some(context) = context {
                    packet.push(context)?;
                }
                describe_whole(command, packet)
            },
        );
        if !sent {
            self.forget(state);
        }
    }

    #[inline(never)]
    fn transmit_in_pieces(
        &self,
        state: &mut TxState,
        queue: TxQueue<'_, Descriptor>,
        mut skb: SkBuff<Tx<'_>>,
    ) {
        let plan = match self.plan(state, &mut skb) {
            Ok(plan) => plan,
            Err(reason) => return skb.discard(reason),
        };
        if !queue.send(skb, |packet| self.describe(&plan, packet)) {
            self.forget(state);
        }
    }
}

#[cfg(CONFIG_RUST_E1000_KUNIT_TEST)]
#[kernel::macros::kunit_tests(rust_e1000_tx)]
mod tests {
    use super::*;

    /// Tells whether the only buffer of a packet, at `address`, is cut into `expected`.
    fn cuts(
        is_82544: bool,
        is_pcix: bool,
        mss: Option<u16>,
        mut address: u64,
        expected: &[u32],
    ) -> bool {
        let transmitter = Transmitter {
            is_82544,
            is_pcix,
            per_packet: Atomic::new(MAX_DESCRIPTORS),
        };
        let plan = Plan {
            context: None,
            command: 0,
            max_piece: max_piece(mss),
            split_end: mss.is_some(),
        };
        let mut left: u32 = expected.iter().sum();
        expected.iter().enumerate().all(|(index, &len)| {
            let piece = transmitter.piece_len(&plan, address, left, index == 0, true);
            (address, left) = (address + u64::from(len), left - len);
            piece == len
        })
    }

    #[test]
    fn pieces_obey_the_errata() {
        assert!(cuts(false, false, None, 0, &[4096, 4096, 808]));
        assert!(cuts(false, false, Some(536), 0, &[2144, 852, 4]));
        assert!(cuts(false, true, None, 0, &[2015, 985]));
        assert!(cuts(true, true, None, 0, &[64]));
        assert!(cuts(true, true, None, 4, &[60, 4]));
    }

    #[test]
    fn template_has_no_lengths() {
        let (mut ip, mut tcp) = ([0xff; 20], [0xff; 20]);
        ip[12..].copy_from_slice(&[192, 0, 2, 1, 192, 0, 2, 2]);
        assert_eq!(make_template(&mut ip, &mut tcp), Some(()));
        assert_eq!(
            ip[..12],
            [255, 255, 0, 0, 255, 255, 255, 255, 255, 255, 0, 0]
        );
        assert_eq!(tcp[15..19], [0xff, 0x84, 0x0a, 0xff]);
        assert_eq!(make_template(&mut ip[..19], &mut tcp), None);
        assert_eq!(make_template(&mut ip, &mut tcp[..19]), None);
    }
}
