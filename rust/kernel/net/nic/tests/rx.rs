// SPDX-License-Identifier: GPL-2.0

//! The receive ring delivers the frames that are possible, whole and in order, and counts the rest.

use super::{
    descriptor,
    dma,
    up_to,
    Bench,
    Fake,
    DONE,
    LAST,
    QUEUE, //
};
use crate::{
    net::{
        nic::{
            ring::rx::RxRing,
            Counters,
            Layout, //
        },
        skb::model::{
            ensure,
            Random, //
        }, //
    },
    prelude::*,
    sync::atomic::Relaxed, //
};

const CAPACITY: u32 = 128;
const MOST_BUFFERS: u32 = 16;

/// What the ring should make of the descriptors that the device has written.
#[derive(Default)]
struct Model {
    /// The whole frames that have not been read.
    frames: KVec<KVec<u8>>,
    /// The frame that has not ended: its bytes, its buffers, and whether it is already impossible.
    bytes: KVec<u8>,
    buffers: u32,
    is_bad: bool,
    bad_frames: u64,
}

impl Model {
    fn add(&mut self, data: &[u8], len: u32, is_last: bool) -> Result {
        self.buffers += 1;
        let too_many = self.buffers + u32::from(!is_last) > MOST_BUFFERS;
        if !self.is_bad && (len > CAPACITY || too_many) {
            self.is_bad = true;
            self.bad_frames += 1;
        }
        self.bytes.extend_from_slice(data, GFP_KERNEL)?;
        if is_last {
            let frame = core::mem::take(&mut self.bytes);
            if !self.is_bad {
                self.frames.push(frame, GFP_KERNEL)?;
            }
            (self.buffers, self.is_bad) = (0, false);
        }
        Ok(())
    }
}

/// A ring, the device's place in it, and the model.
struct Receiver<'a> {
    nic: &'a Fake,
    ring: RxRing<'a, Fake>,
    counters: Counters,
    len: u32,
    next: u32,
    serial: u8,
    model: Model,
}

impl<'a> Receiver<'a> {
    fn new(bench: &'a Bench, len: u32, for_xdp: bool) -> Result<Self> {
        let layout = Layout::new(len, len, CAPACITY, 1);
        let (dev, netdev) = (bench.dev(), bench.netdev());
        // SAFETY: The bench's device has that queue, and does no DMA. Tests run in a thread.
        let mut ring = unsafe { RxRing::new(dev, netdev, QUEUE, &bench.nic, &layout, for_xdp) }?;
        ring.announce(&bench.nic);
        ensure(bench.nic.rx_queue.load(Relaxed) == QUEUE.into())?;
        Ok(Self {
            nic: &bench.nic,
            ring,
            counters: Counters::default(),
            len,
            next: 0,
            serial: 0,
            model: Model::default(),
        })
    }

    fn has_buffer(&self) -> bool {
        self.next != self.nic.rx_doorbell.load(Relaxed)
    }

    /// Has the device write a descriptor if it owns one, and a buffer if `word` says that it has.
    fn write(&mut self, word: u64) -> Result {
        if !self.has_buffer() {
            return Ok(());
        }
        let is_done = word & DONE != 0;
        // SAFETY: The ring is ours.
        let address = unsafe {
            descriptor(self.ring.span(), self.next, |descriptor| {
                let address = descriptor[0];
                // The ring must not trust the address that it gets back.
                *descriptor = [if is_done { u64::MAX } else { address }, word];
                address
            })
        }?;
        if !is_done {
            return Ok(());
        }
        self.next = (self.next + 1) % self.len;
        // CAST: The length is the lower half.
        let len = word as u32;
        // SAFETY: The ring has offered `CAPACITY` bytes there, and does not run meanwhile.
        unsafe {
            dma(address, len.min(CAPACITY) as usize, |data| {
                for byte in data.iter_mut() {
                    self.serial = (self.serial + 1) % 251;
                    *byte = self.serial;
                }
                self.model.add(data, len, word & LAST != 0)
            })?
        }
    }

    /// Takes up to `budget` frames and refills the ring, as a poll does. Returns how many it took.
    fn poll(&mut self, budget: u32) -> Result<u32> {
        let mut out = KVec::from_elem(0, (CAPACITY * MOST_BUFFERS) as usize, GFP_KERNEL)?;
        for taken in 0..budget {
            let Some(len) = self.ring.read_frame(self.nic, &self.counters, &mut out) else {
                self.ring.replenish(self.nic, &self.counters);
                ensure(self.model.frames.is_empty())?;
                ensure(self.counters.rx_bad_lengths.get() == self.model.bad_frames)?;
                // Whatever came, the device can go on.
                return ensure(self.has_buffer()).map(|()| taken);
            };
            ensure(out.get(..len) == Some(self.model.frames.remove(0)?.as_slice()))?;
        }
        self.ring.replenish(self.nic, &self.counters);
        Ok(budget)
    }

    /// Forgets all that is in the ring, as a reset does.
    fn reset(&mut self) -> Result {
        // SAFETY: The test plays the device, and runs in a thread.
        unsafe { self.ring.purge() };
        ensure(self.ring.fill(self.nic))?;
        self.ring.announce(self.nic);
        self.next = 0;
        self.model = Model {
            bad_frames: self.counters.rx_bad_lengths.get(),
            ..Model::default()
        };
        Ok(())
    }

    /// Writes `word` to each descriptor, three times round the ring. Nothing may be delivered.
    fn flood(&mut self, word: u64) -> Result {
        for _ in 0..3 {
            (0..self.len).try_for_each(|_| self.write(word))?;
            ensure(self.poll(1)? == 0)?;
        }
        Ok(())
    }

    fn takes_a_good_frame(&mut self) -> Result {
        self.write(DONE | LAST | 60)?;
        ensure(self.poll(2)? == 1)
    }
}

pub(super) fn random_descriptors(random: &mut Random) -> Result {
    let bench = Bench::new()?;
    let mut receiver = Receiver::new(&bench, 32 + up_to(random, 40), false)?;
    let mut delivered = 0;
    for _ in 0..60 {
        // Bursts of frames of one buffer, of a few, and of about as many as are allowed.
        let buffers = [0, 2, MOST_BUFFERS][random.up_to(2)];
        for _ in 0..random.up_to(30) {
            let len = match random.up_to(60) {
                0 => CAPACITY + 1,
                1 => u32::MAX - up_to(random, CAPACITY),
                2..10 => 0,
                10..20 => CAPACITY,
                _ => up_to(random, CAPACITY),
            };
            let done = if random.up_to(10) == 0 { 0 } else { DONE };
            let last = if up_to(random, buffers) == 0 { LAST } else { 0 };
            receiver.write(u64::from(len) | done | last)?;
        }
        match random.up_to(20) {
            0 => receiver.reset()?,
            _ => delivered += receiver.poll(up_to(random, 30))?,
        }
    }
    receiver.poll(u32::MAX)?;
    ensure(delivered > 0 && receiver.model.bad_frames > 0)
}

pub(super) fn all_ones() -> Result {
    let bench = Bench::new()?;
    let mut receiver = Receiver::new(&bench, 32, false)?;
    receiver.flood(u64::MAX)?;
    ensure(receiver.counters.rx_bad_lengths.get() == 3 * 31)?;
    receiver.takes_a_good_frame()
}

pub(super) fn endless_frame() -> Result {
    let bench = Bench::new()?;
    let mut receiver = Receiver::new(&bench, 32, false)?;
    receiver.flood(DONE | 60)?;
    receiver.write(DONE | LAST | 60)?;
    receiver.takes_a_good_frame()?;
    ensure(receiver.counters.rx_bad_lengths.get() == 1)
}

/// Frames that came before, and buffers that the device had by then, are read at the right place.
pub(super) fn leaving_xdp() -> Result {
    let bench = Bench::new()?;
    let mut receiver = Receiver::new(&bench, 32, true)?;
    let size = receiver.ring.pool.buffer_size();
    receiver.write(DONE | LAST | 60)?;
    receiver.ring.leave_xdp();
    ensure(receiver.ring.xdp.is_none() && receiver.ring.pool.buffer_size() < size)?;
    ensure(receiver.poll(2)? == 1)?;
    (0..40).try_for_each(|_| receiver.takes_a_good_frame())?;
    receiver.reset()?;
    receiver.takes_a_good_frame()
}
