// SPDX-License-Identifier: GPL-2.0

//! Starting the queues, choosing among them, and their interrupts.

use kernel::{
    io::{
        register::RegisterArray,
        Io, //
    },
    net::nic::{
        Channels,
        Rings,
        Vector, //
    },
    prelude::*,
    time::{
        delay::fsleep,
        Delta, //
    }, //
};

use super::{
    wait,
    Hw,
    QUEUES, //
};
use crate::{
    intel::{
        filter::Filters,
        mac::{
            self,
            halves,
            FRAME_OVERHEAD, //
        },
        pause,
        Port, //
    },
    regs::*, //
};

pub(crate) const RSS_KEY_LEN: usize = 4 * RSSRK::SIZE;
pub(crate) const RSS_TABLE_LEN: usize = 4 * RETA::SIZE;

/// The longest frame that the MAC handles, FCS included.
pub(crate) const MAX_FRAME: u32 = 9728;

/// The longest time between interrupts, in microseconds.
pub(crate) const MAX_GAP: u32 = 8191;

/// Limits on a frame that make its buffer smaller. With the first, an skb can be built around half
/// a page. With the second, a frame still fits an AF_XDP chunk of 2 KiB.
const SHORT_FRAMES: [u32; 2] = [1536, 1792];

/// How frames are received. They lose their FCS.
#[derive(Clone, Copy)]
pub(crate) struct RxConfig {
    /// The longest that is accepted, FCS included.
    pub(crate) max_frame: u32,
    /// Strip VLAN tags. The transmitter can insert tags only while this is on.
    pub(crate) strip_vlan: bool,
    /// Hash the ports of UDP over IPv4, and over IPv6. A datagram in fragments has none to hash, so
    /// it can then overtake others of its flow.
    pub(crate) hash_udp_ports: [bool; 2],
}

impl RxConfig {
    /// The size of a buffer, as the device is told it.
    pub(crate) const FULL_BUFFER: u32 = 2048;

    /// Returns the limit that suits an MTU, with two VLAN tags.
    pub(crate) fn max_frame_for(mtu: u32) -> u32 {
        let fits = |limit: &u32| mtu <= limit - FRAME_OVERHEAD - 8;
        SHORT_FRAMES.into_iter().find(fits).unwrap_or(MAX_FRAME)
    }

    /// Returns how many bytes the device may write to a buffer. It drops a frame that is too long
    /// before it writes any of it.
    pub(crate) fn buffer_len(&self) -> u32 {
        self.max_frame.min(Self::FULL_BUFFER)
    }
}

/// Returns the number of a vector's message, which is also its bit and its [`EITR`].
#[inline]
fn number(vector: Vector) -> usize {
    match vector {
        Vector::Only | Vector::Link => 0,
        Vector::Queue(queue) => queue % QUEUES + 1,
    }
}

impl Hw<'_> {
    /// Starts a MAC that has just been reset, with no queue yet and its interrupts masked.
    pub(crate) fn start(&self, channels: Channels, config: &RxConfig, filters: &Filters) -> Result {
        self.bar.update(CTRL_EXT, |r| r.with_drv_load(true));

        // The mode comes first: the other registers take no bits for vectors without it.
        let msix = channels.has_msix;
        self.bar.write_reg(
            GPIE::zeroed()
                .with_nsicr(true)
                .with_multiple_msix(msix)
                .with_eiame(msix)
                .with_pba_support(msix),
        );
        let mut queues = 0;
        for queue in 0..channels.queues {
            let vector = if msix {
                Vector::Queue(queue)
            } else {
                Vector::Only
            };
            let number = u32::try_from(number(vector))?;
            let both = IVAR::zeroed().with_rx_valid(true).with_tx_valid(true);
            self.write_at(
                queue,
                both.try_with_rx_vector(number)?
                    .try_with_tx_vector(number)?,
            );
            queues |= 1 << number;
        }
        if msix {
            self.bar
                .write_reg(IVAR_MISC::zeroed().with_other_valid(true));
            self.bar
                .write_reg(EIAC::from_raw(queues | 1 << number(Vector::Link)));
            self.bar.write_reg(EIAM::from_raw(queues));
        }

        // After asking for a pause, there must be room for what comes while one frame of ours ends,
        // and for one more. The marks are multiples of 16.
        let buffer = self.bar.read(RXPBS).rxpbsize().get() * 1024;
        let high = buffer.saturating_sub(config.max_frame + MAX_FRAME) & !15;
        pause::setup_frames(&self.bar, high, high.saturating_sub(16))?;

        // The device misparses some extension headers (C: `igb_rx_fifo_flush_82575()`).
        self.bar.update(RFCTL, |r| r.with_ipv6_ex_dis(true));
        // It always checks and hashes, and the driver can ignore what it finds.
        self.bar.update(RXCSUM, |r| {
            r.with_ipofld(true).with_tuofld(true).with_pcsd(true)
        });
        self.bar.write_reg(RLPML::from_raw(config.max_frame));
        filters.write_tables(&self.bar, None)?;
        self.configure_rx(config)?;

        let rctl = RCTL::zeroed().with_en(true).with_lpe(true).with_secrc(true);
        self.bar.write_reg(filters.modes(rctl));
        mac::start_transmitter(&self.bar);
        self.flush()
    }

    /// Applies what can change of `config` while the receiver runs: all but `max_frame`.
    pub(crate) fn configure_rx(&self, config: &RxConfig) -> Result {
        self.flush()?;
        self.bar.update(CTRL, |r| r.with_vme(config.strip_vlan));
        let [udp4, udp6] = config.hash_udp_ports;
        self.bar.write_reg(
            MRQC::zeroed()
                .with_const_mrqe::<2>()
                .with_ipv4(true)
                .with_ipv6(true)
                .with_tcp_ipv4(true)
                .with_tcp_ipv6(true)
                .with_tcp_ipv6_ex(true)
                .with_udp_ipv4(udp4)
                .with_udp_ipv6(udp6),
        );
        self.flush()
    }

    /// Loads the key of the hash, and the table that takes a hash to a queue.
    pub(crate) fn set_rss(&self, key: &[u8], table: &[u32]) -> Result {
        for (index, bytes) in key.chunks_exact(4).enumerate() {
            let word = bytes
                .iter()
                .rfold(0, |word, byte| word << 8 | u32::from(*byte));
            self.write_at(index, RSSRK::from_raw(word));
        }
        for (index, queues) in table.chunks_exact(4).enumerate() {
            let word = queues
                .iter()
                .rfold(0, |word, queue| word << 8 | queue & 0xff);
            self.write_at(index, RETA::from_raw(word));
        }
        self.flush()
    }

    /// Describes a ring's buffers. With `may_drop`, a frame for which it has none is lost, and
    /// otherwise that holds up the frames for all rings.
    pub(crate) fn set_buffers(&self, queue: usize, may_drop: bool) {
        let srrctl = SRRCTL::zeroed()
            .with_const_bsizepacket::<{ RxConfig::FULL_BUFFER / 1024 }>()
            .with_const_desctype::<1>();
        self.write_at(queue, srrctl.with_drop_en(may_drop));
    }

    /// Starts a queue at the first descriptors of its rings.
    pub(crate) fn start_queue(&self, queue: usize, rings: &Rings) -> Result {
        // With a threshold above 1 for writing back, descriptors would wait for the next interrupt.
        let (low, high) = halves(rings.tx);
        self.write_at(queue, TDBAL::from_raw(low));
        self.write_at(queue, TDBAH::from_raw(high));
        self.write_at(queue, TDLEN::from_raw(rings.tx.len()));
        self.write_at(queue, TDH::zeroed());
        self.write_at(queue, TDT::zeroed());
        let txdctl = TXDCTL::zeroed()
            .with_const_pthresh::<8>()
            .with_const_hthresh::<1>()
            .with_const_wthresh::<1>();
        self.write_at(queue, txdctl.with_enable(true));

        let (low, high) = halves(rings.rx);
        self.write_at(queue, RDBAL::from_raw(low));
        self.write_at(queue, RDBAH::from_raw(high));
        self.write_at(queue, RDLEN::from_raw(rings.rx.len()));
        self.write_at(queue, RDH::zeroed());
        self.write_at(queue, RDT::zeroed());
        // Until the link is known. Other queues may be running already.
        self.set_buffers(queue, true);
        let rxdctl = RXDCTL::zeroed()
            .with_const_pthresh::<8>()
            .with_const_hthresh::<8>()
            .with_const_wthresh::<1>();
        self.write_at(queue, rxdctl.with_enable(true));

        // Until a ring shows as enabled, it ignores its doorbell.
        wait(100, || {
            Ok(self.read_at::<TXDCTL>(queue)?.enable() && self.read_at::<RXDCTL>(queue)?.enable())
        })
    }

    /// Stops one queue, once it has sent what it has.
    pub(crate) fn stop_queue(&self, queue: usize) -> Result {
        // A transmit ring may be disabled only while it is empty.
        wait(20, || {
            Ok(self.read_at::<TDH>(queue)?.into_raw() == self.read_at::<TDT>(queue)?.into_raw())
        })?;
        self.write_at(queue, TXDCTL::zeroed());
        self.write_at(queue, RXDCTL::zeroed());

        // Each shows as enabled until the device has let go of its descriptors.
        wait(100, || {
            Ok(
                !self.read_at::<TXDCTL>(queue)?.enable()
                    && !self.read_at::<RXDCTL>(queue)?.enable(),
            )
        })?;
        // The data of the last frame may still be on its way.
        fsleep(Delta::from_micros(100));
        self.flush()
    }

    /// Unmasks an MSI-X vector. Needs no mutual exclusion.
    #[inline]
    pub(crate) fn unmask(&self, vector: Vector) {
        if vector == Vector::Link {
            let causes = ICR::zeroed().with_lsc(true);
            self.bar.write_reg(IMS::from_raw(causes.into_raw()));
        }
        self.bar.write_reg(EIMS::from_raw(1 << number(vector)));
    }

    /// Keeps a vector's interrupts at least `usecs` apart. Needs no mutual exclusion.
    #[inline]
    pub(crate) fn set_interrupt_gap(&self, vector: Vector, usecs: u32) {
        // The least that the device takes is 1 (C: `igb_write_itr()`).
        let eitr = EITR::zeroed().try_with_interval(usecs.clamp(1, MAX_GAP));
        if let Ok(eitr) = eitr {
            self.write_at(number(vector), eitr.with_cnt_ingr(true));
        }
    }
}
