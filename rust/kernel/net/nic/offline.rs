// SPDX-License-Identifier: GPL-2.0

//! Running a device apart from the stack, for its self-tests.

use super::{
    counters::Counters,
    irq::Channels,
    netdev::{
        Control,
        NetDeviceOps, //
    },
    queue::rings::LiveRings, //
};
use crate::{
    bindings,
    net::skb::{
        DropReason,
        SkBuff,
        Tx, //
    },
    prelude::*, //
};

/// A device that is taken from the stack. It starts out stopped, with its interrupts requested.
/// It runs with its first queue alone.
///
/// [`NetDeviceOps::interrupt`] is called as usual, but no poll follows.
///
/// # Examples
///
/// ```
/// use kernel::net::nic::{Control, NetDeviceOps};
///
/// fn echoes<T: NetDeviceOps>(control: &mut Control<'_, T>) -> Result<bool> {
///     control.offline(|offline| {
///         offline.start()?;
///         // A driver would switch its device to loopback here, and wait for the frame below.
///         offline.send(&[0xaa; 60])?;
///         let mut frame = [0; 60];
///         Ok(offline.receive(&mut frame).is_some() && frame == [0xaa; 60])
///     })?
/// }
/// ```
pub struct Offline<'a, 'b, T: NetDeviceOps> {
    control: &'a mut Control<'b, T>,
    /// Test frames are not traffic.
    counters: Counters,
}

impl<T: NetDeviceOps> Control<'_, T> {
    /// Takes the device from the stack for the length of `test`, even if the interface is down.
    ///
    /// Gives [`ENODEV`] while the device is being registered, is asleep, or recovers from an error.
    pub fn offline<R>(&mut self, test: impl FnOnce(&mut Offline<'_, '_, T>) -> R) -> Result<R> {
        // Sending may also wake the queue, which has no qdisc during registration.
        // SAFETY: The device is allocated, and this is an atomic bit test.
        if !unsafe { bindings::netif_device_present(self.device().as_raw()) } {
            return Err(ENODEV);
        }
        let was_closed = self.acquire()?;
        self.stop();
        let mut offline = Offline {
            control: self,
            counters: Counters::default(),
        };
        let result = test(&mut offline);
        offline.stop();
        if was_closed {
            self.release();
        } else {
            self.start_or_log();
        }
        Ok(result)
    }
}

/// Returns the rings of an offline device, if it is started.
fn rings<'a, T: NetDeviceOps>(
    control: &'a mut Control<'_, T>,
) -> Option<&'a mut LiveRings<T, T::PollState>> {
    control.state.resources.first_mut()?.live.as_mut()
}

impl<T: NetDeviceOps> Offline<'_, '_, T> {
    /// Returns the driver's settings.
    pub fn settings(&mut self) -> &mut T::Settings {
        self.control.settings()
    }

    /// Gives the device its rings, with [`NetDeviceOps::start`]. Its interrupts stay masked.
    pub fn start(&mut self) -> Result {
        if rings(self.control).is_some() {
            return Err(EBUSY);
        }
        let channels = Channels {
            queues: 1,
            ..self.control.channels()
        };
        self.control.start_device(channels, false)?;
        let nic = self.control.nic();
        rings(self.control).ok_or(EBUSY)?.rx().announce(nic);
        Ok(())
    }

    /// Takes the rings back, with [`NetDeviceOps::stop`], if the device has them.
    pub fn stop(&mut self) {
        if rings(self.control).is_some() {
            self.control.stop_device(Some(&self.counters));
        }
    }

    /// Sends a frame through [`transmit`](super::RingOps::transmit). Gives [`EBUSY`] if the ring is
    /// full.
    pub fn send(&mut self, frame: &[u8]) -> Result {
        let private = self.control.private;
        let tx = &rings(self.control).ok_or(EINVAL)?.tx;
        let skb = SkBuff::from_bytes(frame, GFP_KERNEL)?.into_raw();

        // SAFETY: No poll knows these rings, and we may sleep, so interrupts are on. The packet is
        // ours alone; with its device set, no route, and softirqs off for as long as the driver has
        // it, it is in the `Tx` state.
        let refused = unsafe {
            tx.complete(&private.nic, &self.counters, 0, true);
            (*skb)
                .__bindgen_anon_1
                .__bindgen_anon_1
                .__bindgen_anon_1
                .dev = private.netdev.as_raw();
            tx.with_lock(|| {
                let skb = SkBuff::<Tx<'_>>::from_raw(skb);
                let refused = tx.transmit(&private.nic, &self.counters, skb, true);
                refused.map(|skb| skb.discard(DropReason::FULL_RING))
            })
        };
        refused.map_or(Ok(()), |()| Err(EBUSY))
    }

    /// Copies as much of the next received frame as fits into `out`, and returns how much that is.
    /// It does not wait.
    pub fn receive(&mut self, out: &mut [u8]) -> Option<usize> {
        let nic = self.control.nic();
        let rx = rings(self.control)?.rx();
        let len = rx.read_frame(nic, &self.counters, out);
        rx.announce(nic);
        len
    }
}
