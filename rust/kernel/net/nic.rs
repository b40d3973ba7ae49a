// SPDX-License-Identifier: GPL-2.0

//! Drivers for PCI Ethernet cards.
//!
//! This module owns all that must happen in one order or corrupt memory: the `net_device`, the
//! interrupts, NAPI, bus mastering, the descriptor rings and every buffer in them. A driver
//! implements [`Driver`], [`RingOps`], [`NetDeviceOps`] and [`EthtoolOps`], and is left with what
//! is particular to its hardware: registers, and the format of descriptors.
//!
//! It fits a card that reads no descriptor past the index of its last doorbell, and reports a
//! finished descriptor by writing to it. The card has one queue or, with MSI-X, up to
//! [`RingOps::MAX_QUEUES`]. Each queue has a ring in both directions, a [`Vector`], a NAPI
//! instance, a page pool, counters and DIM of its own.
//!
//! # Who owns what
//!
//! | State                       | One for each | Reached through      | Exclusive because of    |
//! |-----------------------------|--------------|----------------------|-------------------------|
//! | The driver's own type       | device       | `&self`, everywhere  | nothing: it is [`Sync`] |
//! | [`NetDeviceOps::Settings`]  | device       | [`Control`]          | the control mutex       |
//! | [`RingOps::TxState`]        | queue        | `&mut` in `transmit` | the queue's lock        |
//! | [`NetDeviceOps::PollState`] | queue        | `&mut` in `receive`  | NAPI                    |
//!
//! So the data path takes no lock of its own, and neither two queues nor transmit and receive share
//! one. A poll takes a transmit queue's lock only to send for an XDP program or an AF_XDP socket.
//!
//! A buffer that is in a ring cannot be reached from the driver, and the driver cannot free a ring.
//! The device is a bus master only from the last [`NetDeviceOps::start_queue`] until its rings are
//! to be emptied, whatever [`NetDeviceOps::stop`] did. Only a driver with
//! [`NetDeviceOps::stop_queue`] has one queue emptied while the device stays one.
//!
//! What the driver tells the device, no type can check. It is trusted to pass on the addresses and
//! lengths that it was given, to make the device forget any earlier ones in `start`, and not to
//! call a descriptor finished, or a queue stopped, before it is.
//!
//! # Examples
//!
//! A driver for a made-up card, whose descriptors are an address and a word of length and flags:
//!
//! ```
//! use kernel::{
//!     dma::streaming::Span,
//!     io::Io,
//!     net::{
//!         addr::MacAddr,
//!         dev::Setup,
//!         nic::{
//!             self, Channels, Control, Interrupt, Layout, PciDevice, Rings, RxQueue, RxStatus,
//!             TxQueue, Vector,
//!         },
//!         skb::{DropReason, SkBuff, Tx},
//!     },
//!     pci,
//! };
//!
//! const LAST: u64 = 1 << 32;
//! const DONE: u64 = 1 << 33;
//!
//! struct Card<'bound>(pci::Bar<'bound, 0x40>);
//!
//! #[vtable]
//! impl nic::RingOps for Card<'_> {
//!     type TxState = ();
//!     type TxDescriptor = [u64; 2];
//!     type RxDescriptor = [u64; 2];
//!
//!     fn transmit(&self, _state: &mut (), queue: TxQueue<'_, [u64; 2]>, skb: SkBuff<Tx<'_>>) {
//!         // Without `Features::SG`, a packet is a single buffer.
//!         queue.send(skb, |packet| {
//!             let buffer = packet.next_buffer().ok_or(DropReason::PKT_TOO_SMALL)?;
//!             packet.push([buffer.address(), u64::from(buffer.len()) | LAST])
//!         });
//!     }
//!
//!     fn tx_doorbell(&self, _queue: usize, next: u32) {
//!         self.0.write32(next, 0x08);
//!     }
//!
//!     fn tx_is_done(&self, descriptor: [u64; 2]) -> bool {
//!         descriptor[1] & DONE != 0
//!     }
//!
//!     fn rx_descriptor(&self, buffer: Span) -> [u64; 2] {
//!         [buffer.address(), buffer.len().into()]
//!     }
//!
//!     fn rx_doorbell(&self, _queue: usize, next: u32) {
//!         self.0.write32(next, 0x0c);
//!     }
//!
//!     fn rx_status(&self, [_, word]: [u64; 2]) -> RxStatus {
//!         match (word & DONE != 0, word & LAST != 0) {
//!             (false, _) => RxStatus::Empty,
//!             (true, false) => RxStatus::More(word as u32),
//!             (true, true) => RxStatus::Last(word as u32),
//!         }
//!     }
//! }
//!
//! #[vtable]
//! impl nic::NetDeviceOps for Card<'_> {
//!     type Settings = ();
//!     type PollState = ();
//!
//!     fn setup(&self, setup: &mut Setup<'_>) -> Result<((), Layout)> {
//!         setup.set_mac_addr(MacAddr([0x00, 0x00, 0x5e, 0x00, 0x53, 0x01]))?;
//!         Ok(((), Layout::new(256, 256, 1536, 1)))
//!     }
//!
//!     fn start(&self, _settings: &mut (), _channels: Channels) -> Result {
//!         self.0.write32(1, 0x1c);
//!         Ok(())
//!     }
//!
//!     fn start_queue(&self, _settings: &mut (), _: usize, rings: &Rings) -> Result<((), ())> {
//!         self.0.write32(rings.tx.address() as u32, 0x00);
//!         self.0.write32(rings.rx.address() as u32, 0x04);
//!         Ok(((), ()))
//!     }
//!
//!     fn stop(&self, _settings: &mut ()) {
//!         self.0.write32(0, 0x10);
//!     }
//!
//!     fn service(control: &mut Control<'_, Self>) {
//!         control.set_carrier(control.nic().0.read32(0x18) != 0);
//!     }
//!
//!     fn interrupt(&self, _vector: Vector) -> Interrupt {
//!         if self.0.read32(0x14) == 0 {
//!             return Interrupt::NotOurs;
//!         }
//!         self.0.write32(0, 0x10);
//!         Interrupt::Poll
//!     }
//!
//!     fn enable_interrupts(&self, _vector: Vector) {
//!         self.0.write32(1, 0x10);
//!     }
//!
//!     fn receive(&self, _state: &mut (), queue: &mut RxQueue<'_, Self>) {
//!         queue.for_each(|frame| frame.into_skb());
//!     }
//! }
//!
//! #[vtable]
//! impl nic::EthtoolOps for Card<'_> {}
//!
//! struct CardDriver;
//!
//! kernel::pci_device_table!(IDS, (), [(pci::DeviceId::from_id(pci::Vendor::REDHAT, 0xffff), ())]);
//!
//! // A module registers this with `module_nic_driver!`.
//! impl nic::Driver for CardDriver {
//!     type IdInfo = ();
//!     type Nic<'bound> = Card<'bound>;
//!     const ID_TABLE: pci::IdTable<()> = &IDS;
//!
//!     fn probe<'bound>(
//!         pdev: &'bound PciDevice,
//!         _info: &'bound (),
//!     ) -> impl PinInit<Card<'bound>, Error> + 'bound {
//!         pdev.iomap_region_sized(0, c"card").map(Card)
//!     }
//! }
//! ```

// Each group uses only those before it.
mod bus;
mod counters;
mod filters;
mod irq;
mod power;
mod spread;

mod ring;

mod queue;

mod netdev;

mod handlers;

mod channels;
mod control;
mod ethtool;
mod offline;
mod xsk;

mod xdp;

mod callbacks;

mod registration;

mod pci;

#[cfg(all(CONFIG_KUNIT = "y", CONFIG_X86))]
mod tests;

pub use self::{
    counters::{
        Counters,
        Traffic, //
    },
    ethtool::EthtoolOps,
    filters::{
        AddrList,
        RxMode, //
    },
    irq::{
        Channels,
        Interrupt,
        Vector, //
    },
    netdev::{
        Control,
        NetDeviceOps, //
    },
    offline::Offline,
    pci::{
        function::PciDevice,
        Adapter,
        Driver, //
    },
    queue::{
        frame::RxFrame,
        poll::RxQueue, //
    },
    ring::{
        ops::{
            RingOps,
            RxStatus, //
        },
        storage::{
            Descriptor,
            Layout,
            Rings, //
        },
        tx::{
            TxDescWriter,
            TxQueue, //
        }, //
    }, //
};
