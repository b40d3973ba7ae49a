// SPDX-License-Identifier: GPL-2.0

//! Attaching an XDP program, and sending the frames that programs redirect to a device.

use super::{
    netdev::{
        Control,
        NetDeviceOps,
        Private, //
    },
    xsk, //
};
use crate::{
    bindings,
    cpu::CpuId,
    error::from_result,
    net::{
        context::Rtnl,
        netlink::attr::set_extack,
        xdp, //
    },
    prelude::*, //
};
use core::{
    ptr::{
        self,
        NonNull, //
    },
    slice, //
};

type RawDevice = bindings::net_device;
type RawFrame = bindings::xdp_frame;

const NEEDS_FRAGS: &CStr = c"the MTU is too large for an XDP program that takes no fragments";

impl<T: NetDeviceOps> Control<'_, T> {
    /// Sets the device's largest MTU to one that its XDP program and AF_XDP sockets can work with.
    ///
    /// The core then refuses any other with a message, which `ndo_change_mtu` has no way to give.
    fn limit_mtu(&mut self, _rtnl: &Rtnl) {
        // SAFETY: The program is set only under the control mutex, which we hold.
        let for_program = unsafe { self.private.program.wants_single_buffers() };
        let max_mtu = match for_program || !self.state.bindings.is_empty() {
            true => self.state.max_mtu.min(T::SINGLE_BUFFER_MTU),
            false => self.state.max_mtu,
        };
        // SAFETY: The RTNL excludes other writers, and readers without it use `READ_ONCE()`.
        unsafe { (&raw mut (*self.device().as_raw()).max_mtu).write_volatile(max_mtu) };
    }

    /// Attaches, replaces or removes the XDP program.
    ///
    /// Only the first program needs new rings, and so can fail. That restarts the device, and
    /// removing the last restarts each queue that receives into the memory of a socket.
    ///
    /// # Safety
    ///
    /// `program` must be null or an XDP program, with a reference that we take over on success.
    unsafe fn set_program(&mut self, program: *mut bindings::bpf_prog) -> Result {
        let had_program = self.private.program.is_set();
        // SAFETY: By the safety requirement, and we hold the control mutex.
        unsafe { self.private.program.set(program) };
        match (had_program, !program.is_null()) {
            (false, true) => {
                self.stop_for(self.layout(), true)
                    .inspect_err(|_| self.private.program.disown())?;
                self.start_or_log();
            }
            (true, false) => self.leave_xdp(),
            _ => {}
        }
        Ok(())
    }

    /// Gives up the large buffers that a program needs, as the device fills them.
    fn leave_xdp(&mut self) {
        for queue in self.queues() {
            if self.has_socket(queue.index.into()) {
                self.refit(queue);
            }
        }
        for (queue, resources) in self.queues().iter().zip(self.state.resources.iter_mut()) {
            match &mut resources.idle {
                Some(rings) => rings.rx().leave_xdp(),
                // SAFETY: We hold the control mutex.
                None => unsafe { queue.leave_xdp() },
            }
        }
    }
}

/// Returns `xdp_features` for a device of `T`.
pub(super) const fn features<T: NetDeviceOps>() -> bindings::xdp_features_t {
    let zero_copy = match xsk::is_supported::<T>() {
        true => bindings::netdev_xdp_act_NETDEV_XDP_ACT_XSK_ZEROCOPY,
        false => 0,
    };
    match T::HAS_XDP_XMIT {
        true => {
            bindings::netdev_xdp_act_NETDEV_XDP_ACT_BASIC
                | bindings::netdev_xdp_act_NETDEV_XDP_ACT_REDIRECT
                | bindings::netdev_xdp_act_NETDEV_XDP_ACT_RX_SG
                | bindings::netdev_xdp_act_NETDEV_XDP_ACT_NDO_XMIT
                | bindings::netdev_xdp_act_NETDEV_XDP_ACT_NDO_XMIT_SG
                | zero_copy
        }
        false => 0,
    }
}

pub(super) const fn ndo_bpf<T: NetDeviceOps>(
) -> Option<unsafe extern "C" fn(*mut RawDevice, *mut bindings::netdev_bpf) -> c_int> {
    match T::HAS_XDP_XMIT {
        true => Some(bpf::<T>),
        false => None,
    }
}

pub(super) const fn ndo_xdp_xmit<T: NetDeviceOps>(
) -> Option<unsafe extern "C" fn(*mut RawDevice, c_int, *mut *mut RawFrame, u32) -> c_int> {
    match T::HAS_XDP_XMIT {
        true => Some(xdp_xmit::<T>),
        false => None,
    }
}

/// # Safety
///
/// The private data of `dev` must be a live `Private<T>`, `request` must be valid for reading, and
/// the RTNL must be held. With `XDP_SETUP_PROG`, the caller gives up a reference to the program on
/// success. A pool that it gives with `XDP_SETUP_XSK_POOL`, it takes back the same way.
unsafe extern "C" fn bpf<T: NetDeviceOps>(
    dev: *mut RawDevice,
    request: *mut bindings::netdev_bpf,
) -> c_int {
    // SAFETY: The private data is live, `request` is readable, and the RTNL is held.
    let (mut control, request, rtnl) = unsafe {
        (
            Control::<T>::from_netdev(dev),
            &*request,
            Rtnl::assume_held(),
        )
    };
    // SAFETY: The command selects the member. One holds a null or valid `extack`, and null or an
    // XDP program with a reference for us if we succeed. The other holds null, or a pool for a
    // queue that has none.
    from_result(|| unsafe {
        match request.command {
            bindings::bpf_netdev_command_XDP_SETUP_PROG => {
                let setup = request.__bindgen_anon_1.__bindgen_anon_1;
                let mtu = control.device().mtu();
                if mtu > T::SINGLE_BUFFER_MTU && xdp::wants_single_buffers(setup.prog) {
                    set_extack(setup.extack, ptr::null(), NEEDS_FRAGS);
                    return Err(EINVAL);
                }
                control.set_program(setup.prog)?;
            }
            bindings::bpf_netdev_command_XDP_SETUP_XSK_POOL if xsk::is_supported::<T>() => {
                let setup = request.__bindgen_anon_1.xsk;
                match NonNull::new(setup.pool) {
                    Some(pool) => control.bind(setup.queue_id, pool, rtnl)?,
                    None => control.unbind(setup.queue_id, rtnl),
                }
            }
            _ => return Err(EINVAL),
        }
        control.limit_mtu(rtnl);
        Ok(0)
    })
}

/// # Safety
///
/// The private data of `dev` must be a live `Private<T>`. `frames` must hold `count` frames, of
/// which the caller gives up as many as the result says. Interrupts must be on, and no transmit
/// queue's lock may be held.
unsafe extern "C" fn xdp_xmit<T: NetDeviceOps>(
    dev: *mut RawDevice,
    count: c_int,
    frames: *mut *mut RawFrame,
    flags: u32,
) -> c_int {
    if flags & !bindings::XDP_XMIT_FLAGS_MASK != 0 {
        return EINVAL.to_errno();
    }
    // With as many queues as CPUs, each CPU has one to itself.
    let of_this_cpu = || {
        // SAFETY: The device is allocated. The core too reads this with no lock.
        let queues = unsafe { (&raw const (*dev).real_num_tx_queues).read_volatile() };
        CpuId::current().as_u32().checked_rem(queues).unwrap_or(0) as usize
    };
    // CAST: The count is not negative.
    // SAFETY: The private data is live, and there are that many frames. The queue asks for the
    // context and the ownership that our caller promises.
    let sent = unsafe {
        let frames = slice::from_raw_parts(frames.cast::<NonNull<RawFrame>>(), count as usize);
        let private = Private::<T>::from_netdev(dev);
        (private.queue(of_this_cpu)).and_then(|queue| queue.xdp_xmit(&private.nic, frames))
    };
    // CAST: It is at most `count`.
    sent.map_or(-(bindings::ENETDOWN as c_int), |sent| sent as c_int)
}
