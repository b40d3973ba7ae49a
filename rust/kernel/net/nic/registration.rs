// SPDX-License-Identifier: GPL-2.0

//! The life of a device, from allocation to freeing.
//!
//! The bus owns a [`Registration`], which owns the `net_device`. The [`Private`] data inside that
//! owns the queues, the state and the driver's own type.

use super::{
    bus::Bus,
    callbacks::{
        Tables,
        SUPPORTED, //
    },
    control::TX_TIMEOUT_MS,
    ethtool::EthtoolOps,
    handlers,
    irq::Vector,
    netdev::{
        NetDeviceOps,
        Private,
        State, //
    },
    power,
    queue::Queue,
    spread,
    xdp, //
};
use crate::{
    bindings,
    error::to_result,
    net::{
        context::with_rtnl,
        dev::{
            Device,
            Setup, //
        },
        xdp::Attachment, //
    },
    new_mutex,
    prelude::*,
    static_lock_class,
    time::msecs_to_jiffies,
    types::{
        Opaque,
        ScopeGuard, //
    }, //
};
use core::{
    mem,
    ptr::NonNull, //
};

/// Initialises a delayed work item that runs `run`.
fn new_work(
    run: unsafe extern "C" fn(*mut bindings::work_struct),
) -> impl PinInit<Opaque<bindings::delayed_work>> {
    Opaque::ffi_init(move |slot: *mut bindings::delayed_work| {
        let name = c"nic::service".as_char_ptr();
        // SAFETY: `slot` is pinned and ours to write. This is `INIT_DELAYED_WORK()`.
        unsafe {
            let key = static_lock_class!().as_ptr();
            bindings::init_work_with_key(&raw mut (*slot).work, Some(run), false, name, key);
            bindings::timer_init_key(
                &raw mut (*slot).timer,
                Some(bindings::delayed_work_timer_fn),
                bindings::TIMER_IRQSAFE,
                name,
                static_lock_class!().as_ptr(),
            );
        }
    })
}

/// How a device's interrupts are shared out.
struct Vectors<'a> {
    link: Option<u32>,
    queues: &'a [u32],
}

impl<'a> Vectors<'a> {
    /// One interrupt serves everything. Of several, the first is for the link.
    fn new(irqs: &'a [u32]) -> Self {
        let (link, queues) = match irqs {
            [link, queues @ ..] if !queues.is_empty() => (Some(*link), queues),
            _ => (None, irqs),
        };
        Self { link, queues }
    }

    fn of_queue(&self, index: usize) -> Vector {
        self.link.map_or(Vector::Only, |_| Vector::Queue(index))
    }

    /// Allocates a device with a queue for each vector, and returns how many it uses at first.
    fn alloc_netdev(&self, private_size: usize) -> Result<(*mut bindings::net_device, u16)> {
        let (size, most) = (private_size.try_into()?, u16::try_from(self.queues.len())?);
        // SAFETY: This only counts the CPUs.
        let usual = unsafe { bindings::netif_get_num_default_rss_queues() };
        let count = most.min(usual.try_into().unwrap_or(most)).max(1);
        // SAFETY: Any sizes may be passed. It refuses a device with no queue.
        let raw = unsafe { bindings::alloc_etherdev_mqs(size, most.into(), most.into()) };
        if raw.is_null() {
            return Err(ENOMEM);
        }
        // SAFETY: The device is ours. It has that many queues and is not registered, so this cannot
        // fail.
        unsafe { bindings::netif_set_real_num_queues(raw, count.into(), count.into()) };
        Ok((raw, count))
    }

    /// Spreads the queues of a new device over the CPUs. If that fails, it is only slower.
    fn spread(&self, bus: &dyn Bus, netdev: &Device) {
        if self.link.is_some() {
            for (&irq, index) in self.queues.iter().zip(0..=u16::MAX) {
                let _ = spread::set_affinity(bus.device(), index, irq);
            }
            let _ = with_rtnl(|rtnl| spread::set_xps(bus.device(), netdev, rtnl));
        }
    }
}

/// A registered device. Only the bus holds one, so a driver cannot forget it.
///
/// # Invariants
///
/// We own the `net_device` around `private`. It is registered, and `private` is initialised.
#[doc(alias = "register_netdev")]
pub(super) struct Registration<T: NetDeviceOps> {
    private: NonNull<Private<T>>,
}

// SAFETY: The device can be unregistered from any thread, and all of the driver's types are `Send`.
unsafe impl<T: NetDeviceOps> Send for Registration<T> {}

impl<T: NetDeviceOps> Registration<T> {
    /// Allocates a device, builds its private data in place and registers it.
    ///
    /// # Safety
    ///
    /// `bus` must stay valid and bound, and `irqs` must stay its interrupts, until the result is
    /// dropped. They must all differ. There must be one, or at most one more than `T` has queues if
    /// that is several.
    pub(super) unsafe fn new(
        bus: &dyn Bus,
        irqs: &[u32],
        nic: impl PinInit<T, Error>,
    ) -> Result<Self>
    where
        T: EthtoolOps,
    {
        let vectors = &Vectors::new(irqs);
        let (raw, count) = vectors.alloc_netdev(size_of::<Private<T>>())?;
        // SAFETY: On every path where this runs, the device is ours and is not registered.
        let free = ScopeGuard::new(move || unsafe { bindings::free_netdev(raw) });
        // SAFETY: These references go into the private data, which is dropped before the device is
        // freed and, by the safety requirement, before `bus` is unbound.
        let (netdev, bus): (&'static Device, &'static dyn Bus) = unsafe {
            (
                Device::from_raw(raw),
                mem::transmute::<&dyn Bus, &'static dyn Bus>(bus),
            )
        };

        // SAFETY: Nobody else knows the device yet. The tables expect the private data below.
        unsafe {
            (*raw).dev.parent = bus.device().as_raw();
            (*raw).netdev_ops = Tables::<T>::DEVICE_OPS;
            (*raw).ethtool_ops = Tables::<T>::ETHTOOL_OPS;
            (*raw).stat_ops = Tables::<T>::STAT_OPS;
            (*raw).xdp_features = xdp::features::<T>();
            (*raw).watchdog_timeo = msecs_to_jiffies(TX_TIMEOUT_MS).try_into()?;
            netdev.set_carrier(false);
        }

        // CAST: `alloc_netdev()` has checked that the number of queues fits.
        // PANIC: `pin_slice()` asks for the indices below the length that it is given.
        // SAFETY: The device has as many queues in each direction, and no `lltx`. It is
        // unregistered when the queues are dropped, which closes it first, and is freed later.
        let new_queue = move |index: usize| unsafe {
            let (vector, irq) = (vectors.of_queue(index), vectors.queues[index]);
            Queue::new(netdev, index as u16, vector, irq)
        };
        let private = netdev.private_area::<Private<T>>();
        let init = try_pin_init!(Private {
            nic <- nic,
            state <- {
                // SAFETY: The device is not registered, and nobody else knows it. The
                // framework keeps the promise of each of these features.
                let first = nic.setup(&mut unsafe { Setup::new(netdev, SUPPORTED) })?;
                // SAFETY: As above.
                let max_mtu = unsafe { (*raw).max_mtu };
                new_mutex!(State::new(first, max_mtu, count)?, "nic::Control")
            },
            queues: KBox::pin_slice(new_queue, vectors.queues.len(), GFP_KERNEL)?,
            link_irq: vectors.link,
            program: Attachment::new(),
            work <- new_work(handlers::service::<T>),
            bus,
            netdev,
        });
        // INVARIANT: This is the private area of an Ethernet device, with all its queues.
        // SAFETY: The area was allocated for a `Private<T>`, is aligned for one, and never moves.
        unsafe { pin_init::raw_try_init(private, init) }?;

        // INVARIANT: The first `count` queues are in use, as the state says.
        // SAFETY: The private data is initialised. The queues are new, the device is not
        // registered, and the poll expects this private data.
        unsafe {
            let queues = (*private).queues.iter().take(count.into());
            queues.for_each(|queue| queue.add(handlers::poll::<T>));
        }

        // SAFETY: The device is whole, so callbacks may start at once.
        if let Err(error) = to_result(unsafe { bindings::register_netdev(raw) }) {
            // SAFETY: If the device got as far as being registered, that has been undone.
            unsafe { Self::drop_private(private) };
            return Err(error);
        }
        free.dismiss();
        // INVARIANT: The device is registered, and `private` is initialised.
        let this = Self {
            // SAFETY: It points into an allocation.
            private: unsafe { NonNull::new_unchecked(private) },
        };
        // SAFETY: The private data never moves, and `drop()` removes it first.
        unsafe { power::add(bus.device().as_raw(), this.private()) }?;
        if T::MAX_QUEUES > 1 {
            vectors.spread(bus, netdev);
        }
        Ok(this)
    }

    fn private(&self) -> &Private<T> {
        // SAFETY: It is initialised, by the invariant.
        unsafe { self.private.as_ref() }
    }

    /// Drops the private data.
    ///
    /// # Safety
    ///
    /// `private` must be initialised and its device unregistered. It must not be used again.
    unsafe fn drop_private(private: *mut Private<T>) {
        // SAFETY: An unregistered device is closed, so it has no interrupt, poll or ring, and the
        // core makes no more calls. The work is the last user, and we hold no lock that it takes.
        unsafe {
            bindings::disable_delayed_work_sync((*private).work.get());
            private.drop_in_place();
        }
    }
}

impl<T: NetDeviceOps> Drop for Registration<T> {
    fn drop(&mut self) {
        power::remove(self.private().bus.device().as_raw());
        let raw = self.private().netdev.as_raw();
        // SAFETY: We own the device, by the invariant. `unregister_netdev()` closes it, and returns
        // when the last reference to it has gone.
        unsafe {
            bindings::unregister_netdev(raw);
            // `ethtool_phys_id()` makes its last call under the RTNL, but with no reference.
            with_rtnl(|_| {});
            Self::drop_private(self.private.as_ptr());
            bindings::free_netdev(raw);
        }
    }
}
