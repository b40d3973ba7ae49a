// SPDX-License-Identifier: GPL-2.0

//! The network device: its life cycle, its configuration and its interrupts.
//!
//! [`Settings`] is the truth. Every start resets the controller and programs it from there, and a
//! change is written through only while the controller runs.

use kernel::{
    dma::streaming::Span,
    io::Io,
    net::{
        addr::MacAddr,
        dev::{
            Features,
            LinkStats,
            Setup, //
        },
        nic::{
            self,
            Channels,
            Control,
            Interrupt,
            Layout,
            Rings,
            RxMode,
            RxQueue,
            RxStatus,
            TxDescWriter,
            TxQueue,
            Vector, //
        },
        skb::{
            DropReason,
            SkBuff,
            Tx, //
        }, //
    },
    prelude::*, //
};

use crate::{
    hw::{
        self,
        Hw,
        RxConfig, //
    },
    intel::{
        self,
        interrupts::Interrupts,
        link::{
            self,
            LinkConfig, //
        },
        mac::FRAME_OVERHEAD,
        moderation,
        netdev::{
            self as common,
            Common,
            DEFAULT_RING_LEN, //
        },
        Port, //
    },
    regs,
    rx,
    tx, //
};

const MTUS: core::ops::RangeInclusive<u32> = 68..=9216;

/// One port. With MSI-X, the data path only reads this, so the queues share no line that changes.
pub(crate) struct Igb<'bound> {
    pub(crate) hw: Hw<'bound>,
    /// The state of [`Vector::Only`].
    only: Interrupts,
    pub(crate) moderation: [moderation::Mode; hw::QUEUES],
}

/// What the user has asked for.
pub(crate) struct Settings {
    pub(crate) common: Common,
    pub(crate) rx: RxConfig,
}

/// What one poll of a queue leaves for the next.
#[derive(Default)]
pub(crate) struct PollState {
    /// The least time between interrupts, if the device has been told one.
    gap: Option<u32>,
}

impl<'bound> Igb<'bound> {
    pub(crate) fn new(hw: Hw<'bound>) -> Self {
        Self {
            hw,
            only: Interrupts::new(),
            moderation: core::array::from_fn(|_| moderation::Mode::new()),
        }
    }

    /// Applies a new way of receiving, with a restart only if the buffers must change.
    pub(crate) fn change_rx(control: &mut Control<'_, Self>, new: RxConfig) -> Result {
        if new.max_frame != control.settings().rx.max_frame {
            let mut layout = control.layout();
            layout.rx_buffer_len = new.buffer_len();
            return control.restart(layout, |settings| settings.rx = new);
        }
        if control.is_running() {
            control.nic().hw.configure_rx(&new)?;
        }
        control.settings().rx = new;
        Ok(())
    }
}

impl<'bound> intel::Nic for Igb<'bound> {
    type Port = Hw<'bound>;

    #[inline]
    fn port(&self) -> &Hw<'bound> {
        &self.hw
    }

    #[inline]
    fn common(settings: &mut Settings) -> &mut Common {
        &mut settings.common
    }
}

#[vtable]
impl nic::RingOps for Igb<'_> {
    type TxState = tx::TxState;
    type TxDescriptor = tx::Descriptor;
    type RxDescriptor = rx::Descriptor;

    const MAX_QUEUES: usize = hw::QUEUES;
    const BUFFERS_MAY_CROSS_PAGES: bool = true;

    #[inline(always)]
    fn transmit(
        &self,
        state: &mut tx::TxState,
        queue: TxQueue<'_, tx::Descriptor>,
        skb: SkBuff<Tx<'_>>,
    ) {
        state.transmit(queue, skb);
    }

    #[inline]
    fn xdp_xmit(
        &self,
        _state: &mut tx::TxState,
        frame: &mut TxDescWriter<'_, tx::Descriptor>,
    ) -> Result<(), DropReason> {
        tx::xdp_xmit(frame)
    }

    #[inline]
    fn tx_doorbell(&self, queue: usize, next: u32) {
        self.hw.write_at(queue, regs::TDT::from_raw(next));
    }

    #[inline]
    fn tx_is_done(&self, descriptor: tx::Descriptor) -> bool {
        tx::is_done(descriptor)
    }

    #[inline]
    fn rx_descriptor(&self, buffer: Span) -> rx::Descriptor {
        rx::descriptor(buffer)
    }

    #[inline]
    fn rx_doorbell(&self, queue: usize, next: u32) {
        self.hw.write_at(queue, regs::RDT::from_raw(next));
    }

    #[inline]
    fn rx_status(&self, descriptor: rx::Descriptor) -> RxStatus {
        rx::status(descriptor)
    }
}

#[vtable]
impl nic::NetDeviceOps for Igb<'_> {
    type Settings = Settings;
    type PollState = PollState;

    // The frame has lost its FCS, and may keep two VLAN tags.
    const SINGLE_BUFFER_MTU: u32 = RxConfig::FULL_BUFFER - FRAME_OVERHEAD - 4;
    const RSS_KEY_LEN: usize = hw::RSS_KEY_LEN;
    const RSS_TABLE_LEN: usize = hw::RSS_TABLE_LEN;

    fn setup(&self, setup: &mut Setup<'_>) -> Result<(Settings, Layout)> {
        setup.set_mtu_range(MTUS)?;
        setup.set_can_omit_fcs();
        setup.set_filters_unicast();

        let tx = Features::SG | Features::HW_CSUM | Features::TSO | Features::TSO6;
        let rx = Features::RXCSUM | Features::RXHASH | Features::VLAN_RX;
        let fixed = Features::VLAN_TX | Features::VLAN_FILTER | Features::HIGHDMA;
        setup.enable_features(tx | rx | fixed);
        setup.allow_feature_changes(tx | rx);
        setup.allow_vlan_features(tx);

        let link_config = LinkConfig::new(self.hw.default_pause);
        let settings = Settings {
            common: Common::new(&self.hw, setup, self.hw.address, link_config)?,
            rx: RxConfig {
                max_frame: RxConfig::max_frame_for(1500),
                strip_vlan: true,
                hash_udp_ports: [false; 2],
            },
        };
        let (len, buffer_len) = (DEFAULT_RING_LEN, settings.rx.buffer_len());
        Ok((settings, Layout::new(len, len, buffer_len, tx::PER_PACKET)))
    }

    fn start(&self, settings: &mut Settings, channels: Channels) -> Result {
        self.hw.reset()?;
        self.hw.setup_link(&settings.common.link_config)?;
        self.hw
            .start(channels, &settings.rx, &settings.common.filters)
    }

    fn set_rss(&self, _settings: &mut Settings, key: &[u8], table: &[u32]) -> Result {
        self.hw.set_rss(key, table)
    }

    fn start_queue(
        &self,
        _settings: &mut Settings,
        queue: usize,
        rings: &Rings,
    ) -> Result<(tx::TxState, PollState)> {
        self.hw.start_queue(queue, rings)?;
        Ok(Default::default())
    }

    fn stop_queue(&self, _settings: &mut Settings, queue: usize) -> Result {
        self.hw.stop_queue(queue)
    }

    fn stop(&self, settings: &mut Settings) {
        self.only.assume_masked();
        self.hw.quiesce();
        // This fails only if the device has gone, and its last counts with it.
        let _ = self.hw.collect_counters();
        settings.common.forget_link();
    }

    fn close(&self, _settings: &mut Settings) {
        // This fails only if the device has gone.
        let _ = self.hw.power_down_phy();
    }

    fn resume(&self, _settings: &mut Settings) -> Result {
        self.hw.reset()?;
        self.hw.power_down_phy()
    }

    fn service(control: &mut Control<'_, Self>) {
        let (nic, config) = (control.nic(), control.settings().common.link_config);
        // This, and the polls that follow, restore a mask that the device has lost.
        match control.channels().has_msix {
            true => nic.hw.unmask(Vector::Link),
            false => nic.only.assume_masked(),
        }

        // A device that does not answer has no link.
        let link = (nic.hw.collect_counters())
            .and_then(|()| link::resolve(&nic.hw, &config))
            .unwrap_or(None);
        // A full ring must not hold up the others, unless the partner can be asked to wait. For a
        // process, that could be for ever.
        let queues = control.channels().queues;
        let may_drop = queues > 1 && !link.is_some_and(|link| link.pause.tx);
        for queue in 0..queues {
            let has_socket = queues > 1 && control.has_socket(queue);
            nic.hw.set_buffers(queue, may_drop || has_socket);
        }
        common::follow_link(control, link);
    }

    #[inline]
    fn interrupt(&self, vector: Vector) -> Interrupt {
        match vector {
            // The message has masked the vector, and cleared its cause.
            Vector::Queue(_) => Interrupt::Poll,
            Vector::Only => self.only.handle(self.hw.bar()),
            Vector::Link => {
                self.hw.bar().read(regs::ICR);
                Interrupt::Service
            }
        }
    }

    #[inline]
    fn enable_interrupts(&self, vector: Vector) {
        match vector {
            Vector::Only => self.only.enable(self.hw.bar()),
            _ => self.hw.unmask(vector),
        }
    }

    fn tx_is_paused(&self) -> bool {
        self.hw.bar().read(regs::STATUS).txoff()
    }

    #[inline]
    fn receive(&self, state: &mut PollState, queue: &mut RxQueue<'_, Self>) {
        rx::receive(queue, queue.device().features());

        let (load, vector) = (
            moderation::load(queue.received(), queue.sent()),
            queue.vector(),
        );
        if vector == Vector::Only {
            self.only.note_load(load.packets);
        }
        let gap = self.moderation[queue.index() % hw::QUEUES]
            .gap(|| queue.moderation_level(load, moderation::LIGHT));
        if state.gap.replace(gap) != Some(gap) {
            self.hw.set_interrupt_gap(vector, gap);
        }
    }

    #[inline]
    fn features_check(&self, skb: &SkBuff<Tx<'_>>, features: Features) -> Features {
        tx::features_check(skb, features)
    }

    fn fix_features(&self, features: Features) -> Features {
        common::fix_features(features)
    }

    fn set_features(control: &mut Control<'_, Self>, features: Features) -> Result {
        let new = RxConfig {
            strip_vlan: features.contains(Features::VLAN_RX),
            ..control.settings().rx
        };
        Self::change_rx(control, new)
    }

    fn change_mtu(control: &mut Control<'_, Self>, mtu: u32) -> Result {
        let new = RxConfig {
            max_frame: RxConfig::max_frame_for(mtu),
            ..control.settings().rx
        };
        Self::change_rx(control, new)
    }

    fn set_mac_address(control: &mut Control<'_, Self>, addr: MacAddr) -> Result {
        common::change_filters(control, |filters| filters.set_station(addr.0))
    }

    fn set_rx_mode(control: &mut Control<'_, Self>, mode: &RxMode<'_>) -> Result {
        common::set_rx_mode(control, mode)
    }

    fn set_vlan(control: &mut Control<'_, Self>, id: u16, wanted: bool) -> Result {
        common::change_filters(control, |filters| filters.set_vlan(id, wanted))
    }

    fn get_stats64(&self, stats: &mut LinkStats) {
        self.hw.totals().fill(stats);
        stats.rx_missed_errors = stats.rx_missed_errors.wrapping_add(self.hw.ring_drops());
    }
}
