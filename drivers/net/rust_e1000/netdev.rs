// SPDX-License-Identifier: GPL-2.0

//! The network device: its life cycle, its configuration and its link.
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
    prelude::*,
    sync::atomic::Relaxed, //
};

use crate::{
    dialogue::{
        Dialogue,
        Poll,
        TX_TIMER_USECS, //
    },
    hw::{
        self,
        Hw,
        RxConfig,
        Wake, //
    },
    intel::{
        self,
        interrupts::Interrupts,
        mac::{
            self,
            FRAME_OVERHEAD, //
        },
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

const MIN_MTU: u32 = 46;

/// One port.
pub(crate) struct E1000<'bound> {
    pub(crate) hw: Hw<'bound>,
    interrupts: Interrupts,
    pub(crate) moderation: moderation::Mode,
    pub(crate) receiver: rx::Receiver,
    transmitter: tx::Transmitter,
}

/// What the user has asked for.
pub(crate) struct Settings {
    pub(crate) common: Common,
    pub(crate) rx: RxConfig,
    pub(crate) wake: Wake,
}

/// What one poll leaves for the next.
pub(crate) struct PollState {
    accept_all: bool,
    /// The least time between interrupts, if the device has been told one.
    gap: Option<u32>,
    dialogue: Dialogue,
}

impl<'bound> E1000<'bound> {
    pub(crate) fn new(hw: Hw<'bound>) -> Self {
        Self {
            interrupts: Interrupts::new(),
            moderation: moderation::Mode::new(),
            receiver: rx::Receiver::new(),
            transmitter: tx::Transmitter::new(&hw),
            hw,
        }
    }

    /// Suits the interrupts to what a poll has found.
    #[inline]
    fn moderate(&self, state: &mut PollState, queue: &mut RxQueue<'_, Self>) {
        let (received, sent) = (queue.received(), queue.sent());
        let load = moderation::load(received, sent);
        self.interrupts.note_load(load.packets);

        let gap = self
            .moderation
            .gap(|| queue.moderation_level(load, moderation::LIGHT));
        if state.gap.replace(gap) != Some(gap) {
            self.hw.set_interrupt_gap(gap);
        }

        let poll = if load.packets > moderation::LIGHT.packets
            || sent.bytes > hw::STANDARD_FRAME
            || !self.moderation.is_adaptive()
        {
            Poll::Bulk
        } else if received.packets != 0 {
            Poll::Reply
        } else if sent.packets != 0 || queue.tx_pending() {
            Poll::Silence
        } else {
            Poll::Idle
        };
        match state.dialogue.update(poll) {
            Some(true) => {
                queue.set_tx_timer(TX_TIMER_USECS);
                self.interrupts.mask_tx_done(self.hw.bar());
            }
            Some(false) => {
                self.interrupts.want_tx_done();
                queue.set_tx_timer(0);
            }
            None => {}
        }
    }

    /// Applies a new way of receiving, with a restart only if the buffers or the FIFO must change.
    fn change_rx(control: &mut Control<'_, Self>, new: RxConfig) -> Result {
        let old = control.settings().rx;
        if (new.max_frame, new.accept_all) != (old.max_frame, old.accept_all) {
            let mut layout = control.layout();
            layout.rx_buffer_len = rx::buffer_len(&new);
            return control.restart(layout, |settings| settings.rx = new);
        }
        if control.is_running() {
            control
                .nic()
                .hw
                .configure_rx(&new, &control.settings().common.filters)?;
        }
        control.settings().rx = new;
        Ok(())
    }
}

impl<'bound> intel::Nic for E1000<'bound> {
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
impl nic::RingOps for E1000<'_> {
    type TxState = tx::TxState;
    type TxDescriptor = tx::Descriptor;
    type RxDescriptor = rx::Descriptor;

    #[inline(always)]
    fn transmit(
        &self,
        state: &mut tx::TxState,
        queue: TxQueue<'_, tx::Descriptor>,
        skb: SkBuff<Tx<'_>>,
    ) {
        self.transmitter.transmit(state, queue, skb);
    }

    #[inline]
    fn xdp_xmit(
        &self,
        state: &mut tx::TxState,
        frame: &mut TxDescWriter<'_, tx::Descriptor>,
    ) -> Result<(), DropReason> {
        self.transmitter.xdp_xmit(state, frame)
    }

    #[inline]
    fn tx_doorbell(&self, _queue: usize, next: u32) {
        self.hw.bar().write_reg(regs::TDT::from_raw(next));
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
    fn rx_doorbell(&self, _queue: usize, next: u32) {
        self.hw.bar().write_reg(regs::RDT::from_raw(next));
    }

    #[inline]
    fn rx_status(&self, descriptor: rx::Descriptor) -> RxStatus {
        rx::status(descriptor)
    }
}

#[vtable]
impl nic::NetDeviceOps for E1000<'_> {
    type Settings = Settings;
    type PollState = PollState;

    // The frame may keep a VLAN tag.
    const SINGLE_BUFFER_MTU: u32 = rx::FULL_BUFFER - FRAME_OVERHEAD - 4;

    fn setup(&self, setup: &mut Setup<'_>) -> Result<(Settings, Layout)> {
        setup.set_mtu_range(MIN_MTU..=hw::MAX_FRAME - FRAME_OVERHEAD)?;
        setup.set_can_omit_fcs();
        if self.hw.filters_unicast() {
            setup.set_filters_unicast();
        }

        let tx = Features::SG | Features::HW_CSUM | Features::TSO;
        let rx = Features::RXCSUM | Features::VLAN_RX;
        setup.enable_features(tx | rx | Features::VLAN_TX | Features::VLAN_FILTER);
        setup.allow_feature_changes(tx | rx | Features::RXALL | Features::RXFCS);
        setup.allow_vlan_features(tx);
        if self.hw.is_pcix() {
            setup.enable_features(Features::HIGHDMA);
        }

        let (address, link_config) = (self.hw.permanent_address(), self.hw.default_link_config());
        let settings = Settings {
            common: Common::new(&self.hw, setup, address, link_config)?,
            rx: RxConfig {
                max_frame: hw::STANDARD_FRAME,
                accept_all: false,
                strip_vlan: true,
            },
            wake: self.hw.default_wake(),
        };
        let buffer_len = rx::buffer_len(&settings.rx);
        let layout = Layout::new(
            DEFAULT_RING_LEN,
            DEFAULT_RING_LEN,
            buffer_len,
            tx::descriptors_per_packet(DEFAULT_RING_LEN),
        );
        Ok((settings, layout))
    }

    fn start(&self, settings: &mut Settings, _channels: Channels) -> Result {
        self.hw.reset(settings.rx.max_frame)?;
        self.hw.setup_link(&settings.common.link_config)
    }

    fn start_queue(
        &self,
        settings: &mut Settings,
        _queue: usize,
        rings: &Rings,
    ) -> Result<(tx::TxState, PollState)> {
        self.transmitter.set_ring(rings.tx);
        self.hw.start_tx(rings.tx)?;
        self.hw
            .start_rx(rings.rx, &settings.rx, &settings.common.filters)?;

        let poll_state = PollState {
            accept_all: settings.rx.accept_all,
            gap: None,
            dialogue: Dialogue::new(),
        };
        Ok((tx::TxState::default(), poll_state))
    }

    fn stop(&self, settings: &mut Settings) {
        self.interrupts.want_tx_done();
        mac::quiesce(self.hw.bar());
        // This fails only if the device has gone, and its last counts with it.
        let _ = self.hw.update_counters();
        settings.common.forget_link();
    }

    fn close(&self, settings: &mut Settings) {
        if settings.wake == Wake::zeroed() {
            // This fails only if the device has gone.
            let _ = self.hw.power_down_phy();
        }
    }

    fn suspend(&self, settings: &mut Settings) -> bool {
        self.hw
            .reset(settings.rx.max_frame)
            .and_then(|()| {
                self.hw.arm_wake(
                    settings.wake,
                    &settings.common.link_config,
                    &settings.common.filters,
                )
            })
            .inspect_err(|e| dev_warn!(self.hw.pdev(), "cannot prepare for sleep: {:?}\n", e))
            .unwrap_or(false)
    }

    fn resume(&self, settings: &mut Settings) -> Result {
        self.hw.reset(settings.rx.max_frame)
    }

    fn service(control: &mut Control<'_, Self>) {
        let (nic, config) = (control.nic(), control.settings().common.link_config);
        // A poll follows, and so restores a mask that the device has lost.
        nic.interrupts.assume_masked();

        // A device that does not answer has no link.
        let link = nic.hw.resolve_link(&config).unwrap_or(None);
        if let Some(link) = &link {
            // If this fails, the next look at the link does too.
            let _ = nic.hw.watch(link);
        }
        common::follow_link(control, link);
    }

    #[inline]
    fn interrupt(&self, _vector: Vector) -> Interrupt {
        self.interrupts.handle(self.hw.bar())
    }

    #[inline]
    fn enable_interrupts(&self, _vector: Vector) {
        self.interrupts.enable(self.hw.bar());
    }

    fn tx_is_paused(&self) -> bool {
        self.hw.bar().read(regs::STATUS).txoff()
    }

    #[inline]
    fn receive(&self, state: &mut PollState, queue: &mut RxQueue<'_, Self>) {
        self.receiver.receive(queue, state.accept_all);
        self.moderate(state, queue);
    }

    #[inline]
    fn features_check(&self, skb: &SkBuff<Tx<'_>>, features: Features) -> Features {
        self.transmitter.features_check(skb, features)
    }

    fn fix_features(&self, features: Features) -> Features {
        common::fix_features(features)
    }

    fn set_features(control: &mut Control<'_, Self>, features: Features) -> Result {
        let new = RxConfig {
            accept_all: features.contains(Features::RXALL),
            strip_vlan: features.contains(Features::VLAN_RX),
            ..control.settings().rx
        };
        Self::change_rx(control, new)?;
        let keep_fcs = features.contains(Features::RXFCS);
        let trust_checksums = features.contains(Features::RXCSUM);
        let receiver = &control.nic().receiver;
        receiver.keep_fcs.store(keep_fcs, Relaxed);
        receiver.trust_checksums.store(trust_checksums, Relaxed);
        Ok(())
    }

    fn change_mtu(control: &mut Control<'_, Self>, mtu: u32) -> Result {
        let new = RxConfig {
            // Below the standard size the controller has nothing to adjust.
            max_frame: mtu.saturating_add(FRAME_OVERHEAD).max(hw::STANDARD_FRAME),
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
    }
}
