// SPDX-License-Identifier: GPL-2.0

//! Both rings against simple models, with a fake device that writes what no real one should.
//!
//! The device reaches memory by its bus addresses, as a real one does. That works where those are
//! physical addresses and DMA is coherent, so these tests are for x86 only.

use super::{
    RingOps,
    RxStatus,
    TxQueue, //
};
use crate::{
    bindings,
    device::{
        self,
        Bound, //
    },
    dma::streaming::Span,
    faux,
    net::{
        dev::Device,
        skb::{
            model::Random,
            SkBuff,
            Tx, //
        }, //
    },
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};
use core::{
    ptr::NonNull,
    slice, //
};

mod queue;
mod rx;
mod tx;

/// An address, then a length in 32 bits and the flags.
type Descriptor = [u64; 2];

/// The queue that the tests use, which is the second.
const QUEUE: u16 = 1;

const DONE: u64 = 1 << 32;
const LAST: u64 = 1 << 33;

/// A driver that only speaks descriptors. The tests work the rings themselves.
struct Fake {
    rx_doorbell: Atomic<u32>,
    /// The queue that the last doorbell was for.
    rx_queue: Atomic<usize>,
}

#[vtable]
impl RingOps for Fake {
    type TxState = ();
    type TxDescriptor = Descriptor;
    type RxDescriptor = Descriptor;

    const MAX_QUEUES: usize = 2;

    fn tx_is_done(&self, [_, word]: Descriptor) -> bool {
        word & DONE != 0
    }

    fn rx_descriptor(&self, buffer: Span) -> Descriptor {
        [buffer.address(), 0]
    }

    fn rx_doorbell(&self, queue: usize, next: u32) {
        self.rx_queue.store(queue, Relaxed);
        self.rx_doorbell.store(next, Relaxed);
    }

    fn rx_status(&self, [_, word]: Descriptor) -> RxStatus {
        // CAST: The length is the lower half.
        match (word & DONE != 0, word & LAST != 0) {
            (false, _) => RxStatus::Empty,
            (true, false) => RxStatus::More(word as u32),
            (true, true) => RxStatus::Last(word as u32),
        }
    }

    fn transmit(&self, _state: &mut (), _: TxQueue<'_, Descriptor>, _: SkBuff<Tx<'_>>) {}
    fn tx_doorbell(&self, _: usize, _: u32) {}
}

/// What the rings need around them.
///
/// # Invariants
///
/// We own `netdev`, which is never registered and has two queues in each direction.
struct Bench {
    nic: Fake,
    parent: faux::Registration,
    netdev: NonNull<bindings::net_device>,
}

impl Bench {
    fn new() -> Result<Self> {
        let parent = faux::Registration::new(c"rust_net_nic_rings", None)?;
        // SAFETY: Any sizes may be passed.
        let netdev = NonNull::new(unsafe { bindings::alloc_etherdev_mqs(0, 2, 2) });
        // INVARIANT: The device has just been allocated.
        let this = Self {
            nic: Fake {
                rx_doorbell: Atomic::new(0),
                rx_queue: Atomic::new(0),
            },
            parent,
            netdev: netdev.ok_or(ENOMEM)?,
        };
        let dev = this.dev().as_raw();
        // SAFETY: Nobody else uses either device. Waking a queue needs a qdisc, and this is the
        // one that registration would give it.
        unsafe {
            (*dev).coherent_dma_mask = u64::MAX;
            (*dev).dma_mask = &raw mut (*dev).coherent_dma_mask;
            (*this.tx_queue()).qdisc = &raw mut bindings::noop_qdisc;
        }
        Ok(this)
    }

    fn dev(&self) -> &device::Device<Bound> {
        self.parent.as_ref().as_ref()
    }

    fn netdev(&self) -> &Device {
        // SAFETY: It is allocated until we are dropped, by the invariant.
        unsafe { Device::from_raw(self.netdev.as_ptr()) }
    }

    fn tx_queue(&self) -> *mut bindings::netdev_queue {
        // SAFETY: As above.
        unsafe { (*self.netdev.as_ptr())._tx.add(QUEUE.into()) }
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // SAFETY: We own it and it is not registered, by the invariant.
        unsafe { bindings::free_netdev(self.netdev.as_ptr()) };
    }
}

/// Lends `access` the `len` bytes at a bus address.
///
/// # Safety
///
/// They must be mapped for the bench's device, and the CPU must not be using them.
unsafe fn dma<R>(address: u64, len: usize, access: impl FnOnce(&mut [u8]) -> R) -> Result<R> {
    let how = bindings::MEMREMAP_WB.try_into()?;
    // SAFETY: The address is a physical one in RAM, for which this only looks up the linear
    // mapping. The caller vouches for the bytes.
    unsafe {
        let start = NonNull::new(bindings::memremap(address, len.max(1), how)).ok_or(EFAULT)?;
        let result = access(slice::from_raw_parts_mut(start.as_ptr().cast(), len));
        bindings::memunmap(start.as_ptr());
        Ok(result)
    }
}

/// Lends `access` one descriptor, as the device sees it.
///
/// # Safety
///
/// `ring` must be the span of a ring on the bench that is alive, and that no other thread uses.
unsafe fn descriptor<R>(
    ring: Span,
    index: u32,
    access: impl FnOnce(&mut Descriptor) -> R,
) -> Result<R> {
    let size = size_of::<Descriptor>();
    // CAST: Both are `u32`.
    let offset = index as usize * size;
    if offset >= ring.len() as usize {
        return Err(EFAULT);
    }
    // SAFETY: The descriptor is in the ring and so is aligned, and any bytes make one.
    unsafe {
        dma(ring.address() + offset as u64, size, |bytes| {
            access(&mut *bytes.as_mut_ptr().cast())
        })
    }
}

/// Returns a number from 0 to `max`.
fn up_to(random: &mut Random, max: u32) -> u32 {
    // CAST: Neither is larger than `max`.
    random.up_to(max as usize) as u32
}

#[kunit_tests(rust_net_nic_rings)]
mod suite {
    use super::*;

    #[test]
    fn receiving_matches_the_model() {
        assert!(Random::holds(6, rx::random_descriptors));
    }

    #[test]
    fn descriptors_of_all_ones_are_counted() -> Result {
        rx::all_ones()
    }

    #[test]
    fn a_frame_without_end_does_not_block_the_ring() -> Result {
        rx::endless_frame()
    }

    #[test]
    fn frames_survive_the_end_of_xdp() -> Result {
        rx::leaving_xdp()
    }

    #[test]
    fn nothing_is_delivered_with_interrupts_off() -> Result {
        queue::interrupts_off()
    }

    #[test]
    fn sending_matches_the_model() {
        assert!(Random::holds(6, tx::random_packets));
    }

    #[test]
    fn small_packets_may_outnumber_the_copies() {
        assert!(Random::holds(1, tx::small_packets));
    }

    #[test]
    fn a_task_frees_frames_that_were_sent() {
        assert!(Random::holds(1, tx::frames_outside_a_poll));
    }
}
