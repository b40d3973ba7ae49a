// SPDX-License-Identifier: GPL-2.0

//! Starting, stopping and reconfiguring a device.
//!
//! A [`Control`] holds the control mutex, which nests inside the RTNL. The service work takes only
//! the mutex, and nobody waits for the work while holding either lock, so a reset cannot deadlock
//! with a close. Work that runs late finds the device closed, and does nothing.
//!
//! A queue's rings have one owner at a time. Starting moves them from `idle` to `live` in its
//! [`Resources`], and then into the queue. Stopping moves them back the same way.

use super::{
    counters::Counters,
    handlers,
    irq::{
        Channels,
        Irq,
        IrqFn,
        Vector, //
    },
    netdev::{
        Control,
        NetDeviceOps,
        Private,
        QueueOf,
        Resources,
        State, //
    },
    power::Power,
    queue::rings::{
        IdleRings,
        LiveRings, //
    },
    ring::storage::Layout, //
};
use crate::{
    bindings,
    net::{
        context::Rtnl,
        dev::Device,
        xsk, //
    },
    prelude::*,
    sync::atomic::Relaxed,
    time::{
        msecs_to_jiffies,
        Instant, //
    }, //
};
use core::{
    mem,
    ptr,
    slice, //
};

/// How long the transmitter may make no progress before the device is reset.
pub(super) const TX_TIMEOUT_MS: u32 = 5000;

const SERVICE_INTERVAL_MS: u32 = 2000;

/// Gives a device back to the stack, which has ignored changes to its filters while it was away.
///
/// This calls [`NetDeviceOps::set_rx_mode`], so the control mutex must not be held.
fn attach(dev: &Device, _rtnl: &Rtnl) {
    let dev = dev.as_raw();
    // SAFETY: The device is registered, and we hold the RTNL.
    unsafe {
        bindings::netif_device_attach(dev);
        // Setting the flags that it has cannot fail, and only has the core send the filters.
        bindings::dev_change_flags(dev, bindings::netif_get_flags(dev), ptr::null_mut());
    }
}

impl<T: NetDeviceOps> Private<T> {
    /// Has the service work run as soon as it can. Allowed in any context.
    pub(super) fn service_now(&self) {
        // SAFETY: The work is initialised and pinned, and is disabled before it is dropped.
        unsafe { bindings::mod_delayed_work(bindings::system_dfl_wq, self.work.get(), 0) };
    }

    /// Has the service work run after its interval, unless it is due already.
    fn service_later(&self) {
        let delay = msecs_to_jiffies(SERVICE_INTERVAL_MS);
        // SAFETY: As in `service_now()`.
        unsafe { bindings::queue_delayed_work(bindings::system_dfl_wq, self.work.get(), delay) };
    }
}

impl<T: NetDeviceOps> Power for Private<T> {
    fn pause(&self) {
        self.control().pause();
    }

    fn suspend(&self) -> bool {
        let mut control = self.control();
        control.pause();
        self.nic.suspend(control.settings())
    }

    fn shut_down(&self) -> bool {
        let mut control = self.control();
        control.shut_down();
        self.nic.suspend(control.settings())
    }

    fn resume(&self) -> Result {
        self.nic.resume(self.control().settings())
    }

    fn unpause(&self, rtnl: &Rtnl) {
        self.control().unpause();
        attach(self.netdev, rtnl);
    }
}

impl<T: NetDeviceOps> Control<'_, T> {
    /// Tells whether a queue is started and, if so, whether any packet is waiting in it.
    fn is_pending(&self, queue: &QueueOf<T>) -> Option<bool> {
        // SAFETY: We hold the control mutex, and start or stop a queue only through `&mut self`.
        unsafe { queue.rings() }.map(|rings| rings.tx.is_pending())
    }

    /// Tells whether the device is between [`NetDeviceOps::start`] and [`NetDeviceOps::stop`].
    ///
    /// If it is not, a change needs only to be noted in the settings, for the next start.
    pub fn is_running(&self) -> bool {
        let first = self.private.queues.first();
        first.is_some_and(|queue| self.is_pending(queue).is_some())
    }

    /// Tells whether any packet is waiting to be sent, in any queue.
    pub fn tx_pending(&self) -> bool {
        let mut queues = self.queues().iter();
        queues.any(|queue| self.is_pending(queue) == Some(true))
    }

    /// Tells the stack whether the link is up. That of a device that is not running is down.
    #[doc(alias("netif_carrier_on", "netif_carrier_off"))]
    pub fn set_carrier(&self, up: bool) {
        if self.is_running() {
            // SAFETY: A running device is open, and the core closes it before unregistering it.
            unsafe { self.private.netdev.set_carrier(up) };
        }
    }

    /// Stops the device, has `change` change the settings, and starts it again with `layout`.
    ///
    /// New rings are allocated first: if that fails, `change` is not called and the device runs on
    /// as it was. For an interface that is down, this only records the changes. Buffers that an
    /// AF_XDP socket on the device has no room for give [`EINVAL`].
    pub fn restart(&mut self, layout: Layout, change: impl FnOnce(&mut T::Settings)) -> Result {
        self.stop_for(layout, layout != self.state.layout)?;
        change(self.settings());
        self.start_or_log();
        Ok(())
    }

    /// Makes rings for a queue. They suit an XDP program if there is one.
    #[inline(never)]
    fn new_rings(&self, queue: &QueueOf<T>, layout: &Layout) -> Result<IdleRings<T>> {
        let private = self.private;
        let (dev, for_xdp) = (private.bus.device(), private.program.is_set());
        // SAFETY: The device has as many queues in each direction, by the invariant of `Private`.
        unsafe {
            IdleRings::new(
                dev,
                private.netdev,
                queue.index,
                &private.nic,
                layout,
                for_xdp,
            )
        }
    }

    /// Stops the device so that it can start with `layout`, after making its rings anew if `renew`.
    pub(super) fn stop_for(&mut self, layout: Layout, renew: bool) -> Result {
        let has_room = |binding: &xsk::Binding| binding.capacity() >= layout.rx_buffer_len;
        if !self.state.bindings.iter().all(has_room) {
            return Err(EINVAL);
        }
        let mut fresh = KVec::new();
        if renew && self.state.is_open {
            for queue in self.queues() {
                fresh.push(self.new_rings(queue, &layout)?, GFP_KERNEL)?;
            }
        }
        self.stop();
        for (resources, rings) in self.state.resources.iter_mut().zip(fresh) {
            resources.idle = Some(rings);
        }
        self.state.layout = layout;
        Ok(())
    }

    /// Stops the device and starts it again. Packets that wait to be sent are dropped.
    pub fn reset(&mut self) {
        self.stop();
        self.start_or_log();
    }

    /// Starts the stopped device on the idle rings of `channels`, which become live unless that
    /// fails. It is yet to be told of their receive buffers. Without `rss`, it is left to put every
    /// frame in its first queue.
    pub(super) fn start_device(&mut self, channels: Channels, rss: bool) -> Result {
        self.program_device(channels, rss)
            .inspect_err(|_| self.stop_device(None))?;
        // Not before: until now the device may have remembered rings that are long freed.
        self.private.bus.enable_dma();
        Ok(())
    }

    fn program_device(&mut self, channels: Channels, with_rss: bool) -> Result {
        let nic = self.nic();
        let State { settings, rss, .. } = &mut *self.state;
        nic.start(settings, channels)?;
        if T::HAS_SET_RSS && with_rss {
            nic.set_rss(settings, &rss.key, &rss.table)?;
        }
        (0..channels.queues).try_for_each(|index| self.program_queue(index))
    }

    /// Gives the device the idle rings of one queue, which become live unless that fails.
    #[inline(never)]
    fn program_queue(&mut self, index: usize) -> Result {
        let (nic, state) = (self.nic(), &mut *self.state);
        let resources = state.resources.get_mut(index).ok_or(EBUSY)?;
        let rings = resources.idle.as_mut().ok_or(EBUSY)?.prepare(nic);
        let (tx_state, poll_state) = nic.start_queue(&mut state.settings, index, &rings)?;
        // INVARIANT: The rings only move.
        resources.live = (resources.idle.take()).map(|idle| idle.into_live(tx_state, poll_state));
        Ok(())
    }

    /// Returns the pool of the AF_XDP sockets that are bound to a queue.
    ///
    /// # Safety
    ///
    /// It must go to that queue's rings alone. They let go of it before its binding is dropped.
    unsafe fn pool_of(&self, queue: &QueueOf<T>) -> Option<xsk::Pool> {
        let mut bindings = self.state.bindings.iter().filter(|_| T::HAS_XDP_XMIT);
        let binding = bindings.find(|binding| binding.queue == queue.index)?;
        // SAFETY: By the safety requirement. Only the poll uses the rings' pool, or else a holder
        // of the control mutex while the poll is disabled.
        Some(unsafe { binding.pool() })
    }

    /// Tells the device of the receive buffers of a queue that it has just been programmed with,
    /// and gives the rings to NAPI and the stack.
    #[inline(never)]
    fn start_queue(&mut self, queue: &QueueOf<T>) {
        let (nic, has_program) = (self.nic(), self.private.program.is_set());
        // SAFETY: It goes to the queue's rings.
        let pool = unsafe { self.pool_of(queue) };
        let Some(resources) = self.state.resources.get_mut(usize::from(queue.index)) else {
            return;
        };
        resources.stalled = None;
        let Some(mut rings) = resources.live.take() else {
            return;
        };
        // SAFETY: We hold the control mutex. The queue is in use, and these were its idle rings,
        // so it is stopped. The pool suits them, by the invariant of `State`. A device that is open
        // is registered.
        unsafe {
            if let Some(pool) = pool {
                rings.bind(nic, pool, has_program);
            }
            rings.rx().announce(nic);
            queue.start(rings);
        }
    }

    /// Takes the rings of those `queues` that are started from NAPI and the stack.
    #[inline(never)]
    fn stop_queues(&mut self, queues: &[QueueOf<T>]) {
        let all = &mut self.state.resources;
        let keep = |index: usize, rings: LiveRings<T, _>| match all.get_mut(index) {
            Some(resources) => resources.live = Some(rings),
            // A started queue has resources.
            None => mem::forget(rings),
        };
        // SAFETY: We hold the control mutex, and `&mut self` shows that it has lent no rings.
        unsafe { QueueOf::<T>::stop(queues, keep) };
    }

    /// Makes a queue's rings use the memory that its binding and the program now call for.
    pub(super) fn refit(&mut self, queue: &QueueOf<T>) {
        // SAFETY: We hold the control mutex. The pool is mapped, and goes to this queue's rings.
        let is_done = unsafe {
            let pool = self.pool_of(queue);
            !(pool.is_some() && self.private.program.is_set()) && queue.send_for(pool)
        };
        if is_done || !self.is_running() {
            return;
        }
        if !T::HAS_STOP_QUEUE || self.restart_queue(queue).is_err() {
            self.stop_running();
            self.start_or_log();
        }
    }

    /// Restarts one queue of the running device. After an error, the device must be stopped.
    fn restart_queue(&mut self, queue: &QueueOf<T>) -> Result {
        let (private, index) = (self.private, usize::from(queue.index));
        self.stop_queues(slice::from_ref(queue));
        private.nic.stop_queue(self.settings(), index)?;
        let resources = self.state.resources.get_mut(index).ok_or(EBUSY)?;
        // SAFETY: No poll has the rings, and we may sleep. The driver says that the device is done
        // with them, and is trusted in that.
        resources.idle = resources.live.take().map(|rings| unsafe {
            rings.tx.complete(&private.nic, &queue.counters, 0, true);
            rings.into_idle(&queue.counters)
        });
        self.program_queue(index)?;
        self.start_queue(queue);
        // SAFETY: A device that is open is registered.
        unsafe { queue.wake() };
        private.nic.enable_interrupts(queue.vector);
        private.service_now();
        Ok(())
    }

    /// Stops the device, and makes its live rings idle. No queue may have rings. What was still to
    /// be sent goes in `counters`, or else in those of its queue.
    pub(super) fn stop_device(&mut self, counters: Option<&Counters>) {
        let private = self.private;
        private.nic.stop(self.settings());
        private.bus.disable_dma();
        for (queue, resources) in private.queues.iter().zip(self.state.resources.iter_mut()) {
            if let Some(rings) = resources.live.take() {
                let counters = counters.unwrap_or(&queue.counters);
                // SAFETY: The bus has just cut the device off. We may sleep, so interrupts are on.
                resources.idle = Some(unsafe { rings.into_idle(counters) });
            }
        }
    }

    /// Starts the device and its queues, if it should be running and is not.
    fn start(&mut self) -> Result {
        if self.state.is_paused || !self.state.is_open || self.is_running() {
            return Ok(());
        }
        let (private, queues) = (self.private, self.queues());
        self.start_device(self.channels(), true)?;
        queues.iter().for_each(|queue| self.start_queue(queue));
        // Those that are not in use too: the core's watchdog takes a stopped queue for a hung one.
        for queue in private.queues.iter() {
            // SAFETY: A device that is open is registered.
            unsafe { queue.wake() };
        }
        for queue in queues {
            private.nic.enable_interrupts(queue.vector);
        }
        if T::MAX_QUEUES > 1 && private.link_irq.is_some() {
            private.nic.enable_interrupts(Vector::Link);
        }
        private.service_now();
        Ok(())
    }

    /// Like `start()`, but leaves a failure for the service work to retry.
    pub(super) fn start_or_log(&mut self) {
        if let Err(error) = self.start() {
            let private = self.private;
            dev_err!(
                private.bus.device(),
                "{}: cannot start: {:?}\n",
                private.netdev,
                error
            );
            private.service_later();
        }
    }

    /// Stops the device if it is running, and keeps its rings.
    pub(super) fn stop(&mut self) {
        if self.is_running() {
            self.stop_running();
        }
    }

    /// Stops a device that is running, though one of its queues may not be.
    fn stop_running(&mut self) {
        // SAFETY: A running device is open, and the core closes it before unregistering it.
        unsafe { self.private.netdev.set_carrier(false) };
        self.stop_queues(self.queues());
        self.stop_device(None);
    }

    /// Requests an interrupt for `queue`.
    ///
    /// # Safety
    ///
    /// The queue must be this device's, and be in use until the result is dropped. `number` must be
    /// that of `vector` and not be requested, and `handler` the one for that kind of vector.
    unsafe fn request_irq(
        queue: &QueueOf<T>,
        vector: Vector,
        number: u32,
        handler: IrqFn,
    ) -> Result<Irq> {
        let cookie = ptr::from_ref(queue).cast_mut().cast();
        // SAFETY: By the safety requirements. The result goes in the state, which a device gives up
        // when it is closed, and so before the private data is dropped.
        unsafe { Irq::request(queue.netdev, vector, number, handler, cookie) }
    }

    /// Gets the rings and the interrupt of each of the first `count` queues that lacks them. After
    /// an error, some may have them.
    ///
    /// # Safety
    ///
    /// Those queues must be in use for as long as they have their resources.
    pub(super) unsafe fn add_resources(&mut self, count: u16) -> Result {
        let queues = self.private.queues.iter().take(count.into());
        for queue in queues.skip(self.state.resources.len()) {
            let handler = handlers::interrupt::<T>;
            // INVARIANT: The rings are idle.
            let resources = Resources {
                idle: Some(self.new_rings(queue, &self.state.layout)?),
                live: None,
                stalled: None,
                // SAFETY: The queue is in use. With no resources, it has no interrupt.
                _irq: unsafe { Self::request_irq(queue, queue.vector, queue.irq, handler) }?,
            };
            self.state.resources.push(resources, GFP_KERNEL)?;
        }
        Ok(())
    }

    /// Gets the rings and the interrupts of a closed device. Returns whether it was closed.
    pub(super) fn acquire(&mut self) -> Result<bool> {
        if !self.state.resources.is_empty() {
            return Ok(false);
        }
        let link = self.private.link_irq.filter(|_| T::MAX_QUEUES > 1);
        // SAFETY: These queues are in use, and one that ceases to be first loses its resources.
        // The first queue always is. A device with no resources has no interrupt.
        let acquired = unsafe {
            self.add_resources(self.state.count).and_then(|()| {
                if let Some((number, queue)) = link.zip(self.queues().first()) {
                    let irq = Self::request_irq(
                        queue,
                        Vector::Link,
                        number,
                        handlers::link_interrupt::<T>,
                    );
                    self.state.link_irq = Some(irq?);
                }
                Ok(true)
            })
        };
        acquired.inspect_err(|_| self.free_resources())
    }

    /// Stops the device, and undoes `acquire()`.
    pub(super) fn release(&mut self) {
        self.stop();
        if !self.state.resources.is_empty() {
            self.free_resources();
            self.private.nic.close(&mut self.state.settings);
        }
    }

    /// Frees the rings and the interrupts of a stopped device.
    #[inline(never)]
    fn free_resources(&mut self) {
        self.state.link_irq = None;
        self.state.resources = KVec::new();
    }

    pub(super) fn open(&mut self) -> Result {
        self.acquire()?;
        self.state.is_open = true;
        self.start().inspect_err(|_| self.close())
    }

    pub(super) fn close(&mut self) {
        self.state.is_open = false;
        self.release();
    }

    /// Stops the device, and keeps the stack and the user away from it until `unpause()`.
    fn pause(&mut self) {
        // SAFETY: The device is allocated, and this needs no lock.
        unsafe { bindings::netif_device_detach(self.private.netdev.as_raw()) };
        self.state.is_paused = true;
        self.stop();
    }

    fn unpause(&mut self) {
        self.state.is_paused = false;
        self.start_or_log();
    }

    /// Stops the device for good. Its interrupts go too, as its registers may stop answering.
    fn shut_down(&mut self) {
        self.pause();
        self.state.is_open = false;
        self.free_resources();
    }

    /// Does the periodic work.
    pub(super) fn service(&mut self) {
        if self.state.is_paused || !self.state.is_open {
            return;
        }
        let (private, queues) = (self.private, self.queues());
        if let Some(queue) = queues.iter().find(|queue| self.is_hung(queue)) {
            dev_err!(
                private.bus.device(),
                "{}: transmitter hung, resetting\n",
                private.netdev
            );
            queue.counters.tx_timeouts.add(1);
            self.reset();
        } else if !self.is_running() {
            // The first failure has been logged.
            let _ = self.start();
        }

        if self.is_running() {
            T::service(self);
            for queue in queues {
                // Makes up for a lost interrupt.
                // SAFETY: The queue is in use.
                unsafe { queue.napi.schedule_from_task() };
            }
        }
        private.service_later();
    }

    /// The core's watchdog looks only at a stopped queue. This also sees a single stuck packet.
    fn is_hung(&mut self, queue: &QueueOf<T>) -> bool {
        let timed_out = queue.timed_out.xchg(false, Relaxed);
        let is_pending = self.is_pending(queue) == Some(true);
        let should_move = is_pending && self.device().has_carrier() && !self.nic().tx_is_paused();
        let Some(resources) = self.state.resources.get_mut(usize::from(queue.index)) else {
            return false;
        };
        let sent = queue.counters.tx_packets.get();
        let is_stalled = match resources.stalled {
            Some((before, since)) if should_move && before == sent => {
                since.elapsed().as_millis() >= TX_TIMEOUT_MS.into()
            }
            _ => {
                resources.stalled = should_move.then(|| (sent, Instant::now()));
                false
            }
        };
        is_stalled || (timed_out && is_pending)
    }
}
