// SPDX-License-Identifier: GPL-2.0

//! A poll whose driver does what the stack cannot bear.

use super::{
    descriptor,
    Bench,
    Fake,
    DONE,
    LAST,
    QUEUE, //
};
use crate::{
    bindings,
    device::{
        self,
        Bound, //
    },
    interrupt::local_interrupt_disable,
    net::{
        dev::Device,
        nic::{
            queue::{
                rings::IdleRings,
                Queue, //
            },
            Layout,
            Vector, //
        },
        skb::model::ensure,
        xdp::Attachment, //
    },
    prelude::*, //
};
use core::ptr;

extern "C" fn no_poll(_: *mut bindings::napi_struct, _: c_int) -> c_int {
    0
}

pub(super) fn interrupts_off() -> Result {
    let bench = Bench::new()?;
    // SAFETY: The bench is dropped after the queue and the rings, which alone have these.
    let (dev, netdev): (&'static device::Device<Bound>, &'static Device) = unsafe {
        (
            &*ptr::from_ref(bench.dev()),
            &*ptr::from_ref(bench.netdev()),
        )
    };
    // SAFETY: The device has two queue pairs and is never registered. The queue is stopped below.
    let queue = unsafe { Queue::<Fake, ()>::new(netdev, QUEUE, Vector::Only, 0) };
    let queue = KBox::try_pin_init(queue, GFP_KERNEL)?;
    let nic = &bench.nic;
    // Each buffer is a whole page, so that giving one back would enter the pool.
    let layout = Layout::new(32, 32, 3000, 1);
    // SAFETY: The device has as many queues in each direction.
    let mut rings = unsafe { IdleRings::new(dev, netdev, QUEUE, nic, &layout, false) }?;
    let ring = rings.prepare(nic).rx;
    for (index, len) in (0..).zip([60, 60, 5, 3001, 60]) {
        // SAFETY: The ring is ours.
        unsafe { descriptor(ring, index, |words| words[1] = DONE | LAST | len) }?;
    }

    // SAFETY: Nobody else knows the queue, which stands in for its mutex. Its device has a qdisc,
    // as after registration. Nothing schedules NAPI, so with softirqs off we are the only poll.
    // The poll that it has does nothing. There is no real device to reach the rings.
    let work = unsafe {
        let mut rings = rings.into_live((), ());
        rings.rx().announce(nic);
        queue.add(no_poll);
        queue.start(rings);
        bindings::local_bh_disable();
        let work = queue.poll(nic, &Attachment::new(), 4, |(), frames| {
            let skb = frames.next_frame().and_then(|frame| frame.into_skb());
            let _off = local_interrupt_disable();
            if let Some(skb) = skb {
                frames.deliver(skb);
            }
            // Lockdep complains if one of these reaches the page pool.
            drop(frames.next_frame());
            frames.for_each(|frame| frame.into_skb());
        });
        bindings::local_bh_enable();
        Queue::stop(core::slice::from_ref(&*queue), |_, rings| {
            drop(rings.into_idle(&queue.counters));
        });
        work
    };
    let counters = &queue.counters;
    ensure((counters.rx_dropped.get(), counters.rx_bad_lengths.get()) == (2, 2))?;
    ensure((work, counters.rx_packets.get()) == (4, 0))
}
