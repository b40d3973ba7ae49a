// SPDX-License-Identifier: GPL-2.0

//! A card's driver that compiles, and mistakes in it that must not. See `harness/suite/misuse.py`.

#![forbid(unsafe_code)]

use kernel::{
    dma::streaming::Span,
    io::Io,
    net::{
        dev::{
            Features,
            Setup, //
        },
        nic::{
            self,
            Channels,
            Control,
            Interrupt,
            Layout,
            PciDevice,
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
    pci,
    prelude::*, //
};

kernel::module_nic_driver! {
    type: CardDriver,
    name: "nic",
    description: "Compile-fail tests",
    license: "GPL",
}

/// Stands for any place that outlives a callback: the device's data, a static or a work item.
fn keep(_: impl Sized + 'static) {}

/// Stands for a way to have another CPU use a value while this one waits.
pub fn lend(_: impl Send) {}

struct CardDriver;

kernel::pci_device_table!(
    IDS,
    (),
    [(pci::DeviceId::from_id(pci::Vendor::REDHAT, 0xffff), ())]
);

impl nic::Driver for CardDriver {
    type IdInfo = ();
    type Nic<'bound> = Card;
    const ID_TABLE: pci::IdTable<()> = &IDS;

    fn probe<'bound>(
        pdev: &'bound PciDevice,
        _info: &'bound (),
    ) -> impl PinInit<Card, Error> + 'bound {
        // E0521: `pdev` escapes
        #[cfg(misuse = "registers_kept_past_unbind")]
        keep(pdev.iomap_region_sized::<0x40>(0, c"card"));
        // E0521: `pdev` escapes
        #[cfg(misuse = "ports_kept_past_unbind")]
        keep(pdev.request_io_ports(c"card"));
        // E0599: no method named `set_master`
        #[cfg(misuse = "bus_master_before_the_rings_exist")]
        pdev.set_master();
        // E0599: no method named `alloc_irq_vectors`
        #[cfg(misuse = "vectors_freed_under_their_handlers")]
        drop(pdev.alloc_irq_vectors(1, 1, pci::IrqTypes::all()));
        // E0277: Bound>>` is not implemented for
        #[cfg(misuse = "vectors_reached_through_the_parent")]
        let _ = AsRef::<kernel::device::Device<kernel::device::Bound>>::as_ref(&**pdev);
        let registers = pdev.iomap_region_sized::<0x40>(0, c"card");
        registers.map(|registers| Card(registers.read32(0)))
    }
}

/// It borrows nothing, so that only the framework's lifetimes keep a value from escaping.
struct Card(u32);

#[vtable]
impl nic::RingOps for Card {
    type TxState = ();
    type TxDescriptor = [u64; 2];
    type RxDescriptor = [u64; 2];

    const MAX_QUEUES: usize = 4;

    fn transmit(&self, state: &mut (), queue: TxQueue<'_, [u64; 2]>, mut skb: SkBuff<Tx<'_>>) {
        *state = ();
        // E0521: `state` escapes
        #[cfg(misuse = "tx_state_left_for_another_queue")]
        return keep(state);
        // E0521: `queue` escapes
        #[cfg(misuse = "tx_ring_left_for_another_queue")]
        return keep(queue);
        if let Ok(header) = skb.header_mut(14) {
            header.fill(0);
        }
        // E0521: `skb` escapes
        #[cfg(misuse = "tx_skb_kept_outside_the_ring")]
        return keep(skb);

        queue.send(skb, |packet| {
            let buffer = packet.next_buffer().ok_or(DropReason::PKT_TOO_SMALL)?;
            // E0382: borrow of moved value: `skb`
            #[cfg(misuse = "tx_buffer_written_while_mapped")]
            skb.header_mut(14)?.fill(0);
            packet.push([buffer.address(), buffer.len().into()])?;
            // E0521: `packet` escapes
            #[cfg(misuse = "descriptors_written_after_the_doorbell")]
            keep(packet);
            Ok(())
        });
        // E0382: use of moved value: `skb`
        #[cfg(misuse = "tx_buffer_freed_while_the_device_owns_it")]
        skb.consume();
        // E0382: use of moved value: `queue`
        #[cfg(misuse = "room_for_one_packet_used_twice")]
        drop(queue);
    }

    fn xdp_xmit(
        &self,
        _state: &mut (),
        frame: &mut TxDescWriter<'_, [u64; 2]>,
    ) -> Result<(), DropReason> {
        let buffer = frame.next_buffer().ok_or(DropReason::PKT_TOO_SMALL)?;
        frame.push([buffer.address(), buffer.len().into()])?;
        // E0521: `frame` escapes
        #[cfg(misuse = "xdp_frame_kept")]
        keep(frame);
        Ok(())
    }

    fn tx_doorbell(&self, _queue: usize, _next: u32) {}

    fn tx_is_done(&self, [_, status]: [u64; 2]) -> bool {
        status == self.0.into()
    }

    fn rx_descriptor(&self, buffer: Span) -> [u64; 2] {
        // E0608: cannot index into a value of type `Span`
        #[cfg(misuse = "rx_buffer_read_while_the_device_owns_it")]
        let _first: u8 = buffer[0];
        // E0624: associated function `new` is private
        #[cfg(misuse = "span_forged")]
        let buffer = Span::new(buffer.address(), 9000);
        [buffer.address(), buffer.len().into()]
    }

    fn rx_doorbell(&self, _queue: usize, _next: u32) {}

    fn rx_status(&self, _descriptor: [u64; 2]) -> RxStatus {
        RxStatus::Empty
    }
}

#[vtable]
impl nic::NetDeviceOps for Card {
    type Settings = ();
    type PollState = ();

    fn setup(&self, _setup: &mut Setup<'_>) -> Result<((), Layout)> {
        Ok(((), Layout::new(256, 256, 1536, 1)))
    }

    fn start(&self, _settings: &mut (), _channels: Channels) -> Result {
        Ok(())
    }

    fn start_queue(&self, _settings: &mut (), _queue: usize, _rings: &Rings) -> Result<((), ())> {
        Ok(((), ()))
    }

    fn stop(&self, _settings: &mut ()) {}

    fn service(control: &mut Control<'_, Self>) {
        // E0521: `control` escapes
        #[cfg(misuse = "device_kept_past_unbind")]
        keep(control.device());

        // E0624: method `queues` is private
        #[cfg(misuse = "queue_reached_from_the_control_path")]
        control.queues();

        let settings = control.settings();
        *settings = ();
        control.reset();
        // E0499: cannot borrow `*control` as mutable more than once
        #[cfg(misuse = "settings_held_across_reset")]
        core::mem::take(settings);

        let _ = control.offline(|offline| {
            offline.start()?;
            // E0521: `offline` escapes
            #[cfg(misuse = "self_test_rings_kept")]
            keep(offline);
            Ok::<(), Error>(())
        });
    }

    fn interrupt(&self, _vector: Vector) -> Interrupt {
        Interrupt::Poll
    }

    fn enable_interrupts(&self, _vector: Vector) {}

    fn receive(&self, state: &mut (), queue: &mut RxQueue<'_, Self>) {
        *state = ();
        // E0521: `state` escapes
        #[cfg(misuse = "poll_state_left_for_another_queue")]
        return keep(state);
        // E0277: between threads safely
        #[cfg(misuse = "rx_ring_lent_to_another_cpu")]
        return lend(queue);

        let load = queue.received();
        keep(queue.moderation_level(load, load));
        // E0521: `queue` escapes
        #[cfg(misuse = "moderation_outside_the_poll")]
        return keep(move || queue.moderation_level(load, load));

        queue.for_each(|frame| frame.into_skb());

        loop {
            let Some(frame) = queue.next_frame() else {
                return;
            };
            // E0499: cannot borrow `*queue` as mutable more than once
            #[cfg(misuse = "ring_refilled_under_a_frame")]
            queue.next_frame();
            let Some(skb) = frame.into_skb() else {
                // E0382: use of moved value: `frame`
                #[cfg(misuse = "rx_buffer_given_to_two_packets")]
                frame.copy_to_skb();
                continue;
            };
            // E0521: `queue` escapes
            #[cfg(misuse = "rx_skb_kept_past_its_poll")]
            return keep(skb);

            queue.deliver(skb);
            // E0382: borrow of moved value: `skb`
            #[cfg(misuse = "skb_used_after_delivery")]
            skb.len();
        }
    }

    fn features_check(&self, skb: &SkBuff<Tx<'_>>, features: Features) -> Features {
        // E0596: cannot borrow `*skb` as mutable
        #[cfg(misuse = "skb_of_the_stack_changed")]
        skb.header(14);
        match skb.linear().len() {
            14.. => features,
            _ => Features::NONE,
        }
    }

    fn set_rx_mode(_control: &mut Control<'_, Self>, mode: &RxMode<'_>) -> Result {
        keep(mode.multicast.clone().next());
        // E0521: `mode` escapes
        #[cfg(misuse = "address_list_kept")]
        keep(mode.multicast.clone());
        Ok(())
    }
}

#[vtable]
impl nic::EthtoolOps for Card {}

/// Even with two polls in hand, a packet of one cannot be delivered in the other.
pub fn two_queues(
    one: &mut RxQueue<'_, impl nic::RingOps>,
    other: &mut RxQueue<'_, impl nic::RingOps>,
) {
    other.for_each(|frame| frame.into_skb());
    if let Some(skb) = one.next_frame().and_then(|frame| frame.into_skb()) {
        // error: lifetime may not live long enough
        #[cfg(misuse = "skb_delivered_by_another_queue")]
        return other.deliver(skb);
        one.deliver(skb);
    }
}

/// A device can write any bytes to a descriptor.
pub fn descriptors() {
    fn is_descriptor<D: nic::Descriptor>() {}

    is_descriptor::<[u8; 16]>();
    // E0277: FromBytes` is not implemented for `bool`
    #[cfg(misuse = "descriptor_with_invalid_values")]
    is_descriptor::<[bool; 16]>();
}

// E0603: module `napi` is private
#[cfg(misuse = "napi_driven_by_hand")]
use kernel::net::napi;

// E0603: module `xdp` is private
#[cfg(misuse = "xdp_buffers_freed_by_hand")]
use kernel::net::xdp;
