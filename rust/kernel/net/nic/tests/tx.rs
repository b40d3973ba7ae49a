// SPDX-License-Identifier: GPL-2.0

//! The transmit ring shows the device each packet that it took, and frees just those that are done.
//!
//! Packets here are a few pages at most, so no cast of a length loses anything.

use super::{
    descriptor,
    dma,
    up_to,
    Bench,
    Descriptor,
    DONE,
    LAST,
    QUEUE, //
};
use crate::{
    bindings,
    net::{
        nic::{
            ring::tx::{
                Cursor,
                TxRing, //
            },
            Counters,
            Layout,
            RingOps,
            TxDescWriter, //
        },
        skb::{
            model::{
                ensure,
                Random, //
            },
            DropReason,
            SkBuff,
            Tx, //
        }, //
    },
    page::PAGE_SIZE,
    prelude::*, //
};
use core::ptr::NonNull;

/// The most descriptors that a packet needs, unless the driver is wrong.
const PER_PACKET: u32 = 8;

/// How the driver describes a packet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Driver {
    /// After this many descriptors that hold no data.
    Right(u32),
    GivesUp,
    ForgetsTheLastBuffer,
    NeverStops,
}

impl Driver {
    fn describe(self, packet: &mut TxDescWriter<'_, Descriptor>) -> Result<(), DropReason> {
        if let Self::Right(empty) = self {
            (0..empty).try_for_each(|_| packet.push([0, 0]))?;
        }
        while let Some(buffer) = packet.next_buffer() {
            let last = if packet.has_more_buffers() { 0 } else { LAST };
            if last == 0 || self != Self::ForgetsTheLastBuffer {
                packet.push([buffer.address(), u64::from(buffer.len()) | last])?;
            }
        }
        match self {
            Self::GivesUp => Err(DropReason::DEV_HDR),
            Self::NeverStops => loop {
                packet.push([0, 0])?;
            },
            _ => Ok(()),
        }
    }
}

/// Allocates a packet of `bytes`, with all after the first `linear` in pages.
fn new_packet(bytes: &[u8], linear: usize) -> Result<*mut bindings::sk_buff> {
    let paged = bytes.len() - linear;
    // SAFETY: The result is null or a new packet with room for that many bytes of each kind.
    unsafe {
        let skb = bindings::alloc_skb_with_frags(linear, paged, 0, &mut 0, GFP_KERNEL.as_raw());
        let skb = NonNull::new(skb).ok_or(ENOMEM)?.as_ptr();
        bindings::skb_put(skb, linear as u32);
        ((*skb).len, (*skb).data_len) = (bytes.len() as u32, paged as u32);
        bindings::skb_store_bits(skb, 0, bytes.as_ptr().cast(), bytes.len() as c_int);
        Ok(skb)
    }
}

/// A ring, the device's place in it, and the model.
struct Sender<'a> {
    bench: &'a Bench,
    ring: TxRing<'a, Descriptor>,
    counters: Counters,
    len: u32,
    cursor: Cursor,
    next: u32,
    /// The packets in the ring, with the number of descriptors of each.
    packets: KVec<(&'a [u8], u32)>,
    /// How many of them the device has sent.
    sent: usize,
}

impl<'a> Sender<'a> {
    fn new(bench: &'a Bench, len: u32) -> Result<Self> {
        let layout = Layout::new(len, len, 0, PER_PACKET);
        Ok(Self {
            bench,
            ring: TxRing::new(bench.dev(), bench.netdev(), QUEUE, &layout)?,
            counters: Counters::default(),
            len,
            cursor: Cursor::default(),
            next: 0,
            packets: KVec::new(),
            sent: 0,
        })
    }

    fn free(&self) -> u32 {
        self.len - 1 - self.packets.iter().map(|(_, count)| count).sum::<u32>()
    }

    fn send(&mut self, bytes: &'a [u8], linear: usize, driver: Driver) -> Result {
        let skb = new_packet(bytes, linear)?;
        let queue = self.bench.tx_queue();
        // SAFETY: We hold the queue's lock, and the cursor is the ring's. The packet is ours alone;
        // with its device set, no route and softirqs off, it is in the `Tx` state.
        let taken = unsafe {
            (*skb)
                .__bindgen_anon_1
                .__bindgen_anon_1
                .__bindgen_anon_1
                .dev = self.bench.netdev().as_raw();
            bindings::__netif_tx_lock_bh(queue);
            let skb = SkBuff::<Tx<'_>>::from_raw(skb);
            let mut taken = None;
            if self.ring.has_room(&mut self.cursor) {
                self.ring.produce(
                    &mut self.cursor,
                    &self.counters,
                    || false,
                    |end| {
                        taken = Some(end.send(skb, |packet| driver.describe(packet)));
                    },
                );
            } else {
                skb.discard(DropReason::FULL_RING);
            }
            bindings::__netif_tx_unlock_bh(queue);
            taken
        };

        let is_right = matches!(driver, Driver::Right(_));
        ensure(taken == (self.free() >= PER_PACKET).then_some(is_right))?;
        if let (Some(true), Driver::Right(empty)) = (taken, driver) {
            let buffers = 1 + (bytes.len() - linear).div_ceil(PAGE_SIZE) as u32;
            self.packets.push((bytes, empty + buffers), GFP_KERNEL)?;
        }
        Ok(())
    }

    /// Has the device send a packet, and leave all ones in its descriptors.
    fn run_device(&mut self) -> Result {
        let Some(&(mut expected, count)) = self.packets.get(self.sent) else {
            return ensure(self.next == self.cursor.head());
        };
        for number in 1..=count {
            // SAFETY: The ring is ours.
            let [address, word] = unsafe {
                descriptor(self.ring.span(), self.next, |descriptor| {
                    core::mem::replace(descriptor, [u64::MAX; 2])
                })
            }?;
            ensure(word & DONE == 0 && (word & LAST != 0) == (number == count))?;
            self.next = (self.next + 1) % self.len;
            let len = word as u32 as usize;
            if len != 0 {
                // SAFETY: The ring has mapped this buffer, and does not run meanwhile.
                let rest = unsafe { dma(address, len, |data| expected.strip_prefix(&*data)) }?;
                expected = rest.ok_or(EBADMSG)?;
            }
        }
        self.sent += 1;
        ensure(expected.is_empty())
    }

    /// Has the device write to a descriptor that is not its own.
    fn scribble(&mut self, random: &mut Random) -> Result {
        let index = (self.cursor.head() + up_to(random, self.free())) % self.len;
        // SAFETY: The ring is ours.
        unsafe { descriptor(self.ring.span(), index, |words| *words = [u64::MAX; 2]) }
    }

    fn complete(&mut self) -> Result {
        let is_done = |last| self.bench.nic.tx_is_done(last);
        // SAFETY: We are the only consumer, and have interrupts on.
        let freed = unsafe { self.ring.complete(is_done, 0, true, &self.counters) }.all;
        let (packets, mut bytes) = (core::mem::take(&mut self.sent), 0);
        for _ in 0..packets {
            bytes += self.packets.remove(0)?.0.len();
        }
        ensure((freed.packets as usize, freed.bytes as usize) == (packets, bytes))
    }

    /// Drops all that is in the ring, as a reset does.
    fn reset(&mut self) -> Result {
        let before = self.counters.tx_purged.get();
        // SAFETY: The test plays the device, and runs in a thread.
        unsafe { self.ring.purge(&self.counters) };
        // SAFETY: The queue is valid.
        unsafe { bindings::netif_tx_wake_queue(self.bench.tx_queue()) };
        (self.cursor, self.next, self.sent) = (Cursor::default(), 0, 0);
        let purged = core::mem::take(&mut self.packets);
        ensure(self.counters.tx_purged.get() - before == purged.len() as u64)
    }

    fn step(&mut self, random: &mut Random, noise: &'a [u8]) -> Result {
        match random.up_to(40) {
            0 => self.reset()?,
            1..4 => self.scribble(random)?,
            4..8 => self.complete()?,
            8..13 => (0..=random.up_to(8)).try_for_each(|_| self.run_device())?,
            _ => {
                let driver = match random.up_to(15) {
                    0 => Driver::GivesUp,
                    1 => Driver::ForgetsTheLastBuffer,
                    2 => Driver::NeverStops,
                    _ => Driver::Right(up_to(random, PER_PACKET - 3)),
                };
                let (start, linear) = (random.up_to(100), 1 + random.up_to(99));
                let paged = random.up_to(1) * random.up_to(2 * PAGE_SIZE);
                self.send(&noise[start..][..linear + paged], linear, driver)?;
            }
        }
        // SAFETY: The queue is valid.
        let is_stopped = unsafe { bindings::netif_tx_queue_stopped(self.bench.tx_queue()) };
        ensure(self.ring.is_empty() == self.packets.is_empty())?;
        // The stack never sends into a full ring, and never waits on an empty one.
        ensure(is_stopped || self.free() >= PER_PACKET)?;
        ensure(!is_stopped || !self.packets.is_empty())
    }
}

pub(super) fn random_packets(random: &mut Random) -> Result {
    let bench = Bench::new()?;
    let noise = random.bytes(200 + 2 * PAGE_SIZE)?;
    let mut sender = Sender::new(&bench, 32 + up_to(random, 16))?;
    let result = (0..250).try_for_each(|_| sender.step(random, &noise));
    result.and(sender.reset())?;
    ensure(sender.counters.tx_wakes() > 0)
}

/// No copy replaces one that the device has yet to read, also after packets that were dropped.
pub(super) fn small_packets(random: &mut Random) -> Result {
    let bench = Bench::new()?;
    let noise = random.bytes(400)?;
    let mut sender = Sender::new(&bench, 256)?;
    let result = (0..2).try_for_each(|_| {
        for packet in noise.windows(100).take(200) {
            sender.send(packet, 100, Driver::GivesUp)?;
            sender.send(packet, 100, Driver::Right(0))?;
        }
        (0..200).try_for_each(|_| sender.run_device())?;
        sender.complete()
    });
    result.and(sender.reset())
}

/// A task frees an XDP frame that was sent, and the skb behind it. netpoll leaves both.
pub(super) fn frames_outside_a_poll(random: &mut Random) -> Result {
    let bench = Bench::new()?;
    let frame = random.bytes(64)?;
    let mut sender = Sender::new(&bench, 256)?;
    let (ring, queue) = (&sender.ring, bench.tx_queue());
    // SAFETY: We hold the queue's lock, the cursor is the ring's, and the frame is short.
    let is_sent = unsafe {
        bindings::__netif_tx_lock_bh(queue);
        let is_sent = ring.produce_xdp(&mut sender.cursor, &sender.counters, |end| {
            end.send_copy(frame.as_ptr(), 64, |one| Driver::Right(0).describe(one))
        });
        bindings::__netif_tx_unlock_bh(queue);
        is_sent
    };
    let result = ensure(is_sent).and_then(|()| {
        sender.packets.push((&frame, 1), GFP_KERNEL)?;
        sender.send(&frame, 64, Driver::Right(0))?;
        (0..2).try_for_each(|_| sender.run_device())?;
        // SAFETY: We are the only consumer, and claim nothing of our context.
        let early = unsafe { sender.ring.complete(|_| true, 0, false, &sender.counters) };
        ensure(early.all.packets == 0)?;
        sender.complete()
    });
    result.and(sender.reset())
}
