// SPDX-License-Identifier: GPL-2.0

//! A device's interrupts: which there are, and holding one.

use crate::{
    bindings,
    error::to_result,
    net::dev::Device,
    prelude::*,
    str::CString, //
};

/// One of a device's interrupts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vector {
    /// The only one, on a line that may be shared. It serves the link and the one queue.
    Only,
    /// MSI-X vector 0, for the link and all else that is no queue's.
    Link,
    /// The one for the queue with this number. It is the MSI-X vector after that number.
    Queue(usize),
}

/// What an interrupt handler found.
#[doc(alias = "irqreturn_t")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interrupt {
    /// Another device on the line raised it.
    NotOurs,
    /// The vector's queue wants a poll, which ends in
    /// [`enable_interrupts`](super::NetDeviceOps::enable_interrupts). For [`Vector::Link`], that is
    /// queue 0.
    Poll,
    /// [`service`](super::NetDeviceOps::service) should run soon, for example for a change of link.
    Service,
    /// Both.
    PollAndService,
}

/// The queues and the interrupts that a device is to run with.
#[doc(alias = "ethtool_channels")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Channels {
    /// The number of queues.
    pub queues: usize,
    /// Whether there are [`Vector::Link`] and one for each queue, in place of [`Vector::Only`].
    pub has_msix: bool,
}

pub(super) type IrqFn = unsafe extern "C" fn(c_int, *mut c_void) -> bindings::irqreturn;

/// A requested interrupt. Dropping it waits for its handler.
///
/// [`irq::Registration`](crate::irq::Registration) takes only a constant name. Tools find a NIC's
/// interrupts by the name of its interface, which can change.
///
/// # Invariants
///
/// `number` is requested with `cookie`. If there is a `_name`, the request uses it.
pub(super) struct Irq {
    number: u32,
    cookie: *mut c_void,
    _name: Option<CString>,
}

// SAFETY: Any thread may free an interrupt, and we only compare the cookie.
unsafe impl Send for Irq {}

impl Irq {
    /// Requests `vector` of `dev`.
    ///
    /// # Safety
    ///
    /// Until the result is dropped, `number` must stay the device's, `dev` must stay allocated, and
    /// `handler` must be safe to call with `cookie`. No other request of that number may have the
    /// same cookie.
    #[doc(alias = "request_irq")]
    pub(super) unsafe fn request(
        dev: &Device,
        vector: Vector,
        number: u32,
        handler: IrqFn,
        cookie: *mut c_void,
    ) -> Result<Self> {
        let name = match vector {
            Vector::Queue(index) => Some(CString::try_from_fmt(fmt!("{}-TxRx-{}", dev, index))?),
            Vector::Only | Vector::Link => None,
        };
        let flags = match vector {
            Vector::Only => bindings::IRQF_SHARED as c_ulong,
            _ => 0,
        };
        // SAFETY: By the safety requirements. Either name outlives the request.
        to_result(unsafe {
            let shown = match &name {
                Some(name) => name.as_char_ptr(),
                None => (&raw const (*dev.as_raw()).name).cast(),
            };
            bindings::request_irq(number, Some(handler), flags, shown, cookie)
        })?;
        // INVARIANT: It has just been requested.
        Ok(Self {
            number,
            cookie,
            _name: name,
        })
    }
}

impl Drop for Irq {
    fn drop(&mut self) {
        // SAFETY: It is requested with this cookie, by the invariant.
        unsafe { bindings::free_irq(self.number, self.cookie) };
    }
}
