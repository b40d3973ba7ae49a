// SPDX-License-Identifier: GPL-2.0

//! NICs on PCI: binding, bus mastering, power management and error recovery.

use self::function::PciDevice;
use super::{
    bus::Bus,
    ethtool::EthtoolOps,
    netdev::NetDeviceOps,
    power::with_nic,
    registration::Registration,
    ring::ops::RingOps, //
};
use crate::{
    bindings,
    device::{
        self,
        Bound,
        Core, //
    },
    dma::{
        Device as _,
        DmaMask, //
    },
    driver,
    error::{
        from_result,
        to_result, //
    },
    irq::IrqRequest,
    pci,
    prelude::*,
    types::Opaque, //
};
use core::{
    cell::Cell,
    marker::PhantomData,
    mem::offset_of, //
};

pub(super) mod function;

/// Declares a kernel module that is one [`Driver`]. It takes what `module_pci_driver!` takes.
#[doc(alias = "module_pci_driver")]
#[macro_export]
macro_rules! module_nic_driver {
    ($($f:tt)*) => {
        $crate::module_driver!(<T>, $crate::net::nic::Adapter<T>, { $($f)* });
    };
}

/// Which PCI devices a driver takes, and how it gets hold of one.
#[doc(alias = "pci_driver")]
pub trait Driver: 'static {
    /// What the driver knows about each entry of its ID table.
    type IdInfo: 'static;

    /// The driver's state for one device. It is built in place, inside the `net_device`.
    type Nic<'bound>: NetDeviceOps + EthtoolOps + 'bound;

    /// The devices that the driver takes. Any other is refused, even with `driver_override`.
    const ID_TABLE: pci::IdTable<Self::IdInfo>;

    /// The kinds of interrupt that the device can raise as its [only](super::Vector::Only) one.
    ///
    /// A device with [several queues](RingOps::MAX_QUEUES) is first given MSI-X, with as many
    /// queues as there are vectors to be had.
    fn irq_types(_info: &Self::IdInfo) -> pci::IrqTypes {
        pci::IrqTypes::all()
    }

    /// Returns the addresses that the device can reach. It is asked before [`Driver::probe`].
    fn dma_mask(_pdev: &PciDevice, _info: &Self::IdInfo) -> Result<DmaMask> {
        Ok(DmaMask::new::<32>())
    }

    /// Takes hold of a device. It is enabled, and is not yet a bus master.
    fn probe<'bound>(
        pdev: &'bound PciDevice,
        info: &'bound Self::IdInfo,
    ) -> impl PinInit<Self::Nic<'bound>, Error> + 'bound;
}

// SAFETY: A function that is not a bus master starts no access, and `disable_dma()` waits for those
// under way.
unsafe impl Bus for pci::Device<Bound> {
    fn device(&self) -> &device::Device<Bound> {
        self.as_ref()
    }

    fn enable_dma(&self) {
        // SAFETY: The function is valid.
        unsafe { bindings::pci_set_master(self.as_raw()) };
    }

    fn disable_dma(&self) {
        let (pdev, mut command) = (self.as_raw(), 0);
        // SAFETY: The function is valid. The answer to the read cannot overtake its earlier writes.
        unsafe {
            bindings::pci_clear_master(pdev);
            bindings::pci_read_config_word(pdev, bindings::PCI_COMMAND as c_int, &mut command);
        }
    }

    fn eeprom_magic(&self) -> u32 {
        (u32::from(self.device_id()) << 16) | u32::from(self.vendor_id().as_raw())
    }
}

/// Registers a [`Driver`] with the PCI core. [`module_nic_driver!`](crate::module_nic_driver) names
/// it for you.
pub struct Adapter<T: Driver>(PhantomData<T>);

/// Keeps a device enabled.
struct Enabled<'a>(&'a pci::Device<Bound>);

impl<'a> Enabled<'a> {
    fn new(pdev: &'a pci::Device<Bound>) -> Result<Self> {
        // SAFETY: `pdev` is valid.
        to_result(unsafe { bindings::pci_enable_device(pdev.as_raw()) }).map(|()| Self(pdev))
    }
}

impl Drop for Enabled<'_> {
    fn drop(&mut self) {
        // SAFETY: The device is valid, and `new()` enabled it.
        unsafe { bindings::pci_disable_device(self.0.as_raw()) };
    }
}

/// Allocates MSI-X vectors for the link and for up to `queues` queues, or else one vector of a kind
/// in `fallback`. Also returns their interrupts' numbers.
fn alloc_vectors(
    pdev: &pci::Device<Bound>,
    queues: usize,
    fallback: pci::IrqTypes,
) -> Result<(pci::IrqVectorRegistration<'_>, KVec<u32>)> {
    let msix = pci::IrqTypes::default().with(pci::IrqType::MsiX);
    let several = match u16::try_from(queues)? {
        0 | 1 => None,
        queues => pdev.alloc_irq_vectors(2, u32::from(queues) + 1, msix).ok(),
    };
    let vectors = match several {
        Some(vectors) => vectors,
        None => pdev.alloc_irq_vectors(1, 1, fallback)?,
    };
    let mut irqs = KVec::new();
    for index in 0..vectors.len() {
        irqs.push(IrqRequest::from(vectors.index(index)?).irq(), GFP_KERNEL)?;
    }
    Ok((vectors, irqs))
}

mod private {
    use super::*;

    /// The bus's private data. It is emptied in `unbind()`, while the bus still serves the device.
    pub struct Binding<'bound, N: NetDeviceOps>(pub(super) Cell<Option<Parts<'bound, N>>>);

    /// They are dropped in this order.
    pub(super) type Parts<'bound, N> = (
        Registration<N>,
        pci::IrqVectorRegistration<'bound>,
        Enabled<'bound>,
    );
}
use private::Binding;

/// Not nameable by drivers, who could otherwise call `probe()` and forget what it returns.
struct PciDriver<T>(PhantomData<T>);

impl<T: Driver> pci::Driver for PciDriver<T> {
    type IdInfo = T::IdInfo;
    type Data<'bound> = Binding<'bound, T::Nic<'bound>>;
    const ID_TABLE: pci::IdTable<T::IdInfo> = T::ID_TABLE;

    fn probe<'bound>(
        pdev: &'bound pci::Device<Core<'_>>,
        info: Option<&'bound T::IdInfo>,
    ) -> impl PinInit<Self::Data<'bound>, Error> + 'bound {
        let bind = || {
            let (core, pdev): (_, &'bound pci::Device<Bound>) = (pdev, pdev);
            let info = info.ok_or(ENODEV)?;
            let enabled = Enabled::new(pdev)?;
            // Firmware, or the kernel before a kexec, may have left the device running.
            pdev.disable_dma();
            let mask = T::dma_mask(PciDevice::new(pdev), info)?;
            // SAFETY: Nothing has been set up for this device yet that could use DMA.
            unsafe { core.dma_set_mask_and_coherent(mask) }?;
            let nic = T::probe(PciDevice::new(pdev), info);
            let (vectors, irqs) = alloc_vectors(pdev, T::Nic::MAX_QUEUES, T::irq_types(info))?;
            // SAFETY: The registration is dropped before `vectors`, and a driver has no way to
            // allocate or free any. The driver core drops the bus's private data before the device
            // is unbound, also if the probe fails after this.
            let registration = unsafe { Registration::new(pdev, &irqs, nic) }?;
            // SAFETY: `pdev` is valid. Error recovery restores what this saves.
            unsafe { bindings::pci_save_state(pdev.as_raw()) };
            Ok(Binding(Cell::new(Some((registration, vectors, enabled)))))
        };
        let binding: Result<Self::Data<'bound>> = bind();
        binding
    }

    fn unbind<'bound>(_: &'bound pci::Device<Core<'_>>, this: Pin<&Self::Data<'bound>>) {
        drop(this.0.take());
    }
}

// SAFETY: This has the layout of `pci::Adapter<PciDriver<T>>`, which does the registering.
unsafe impl<T: Driver> driver::DriverLayout for Adapter<T> {
    type DriverType = bindings::pci_driver;
    type DriverData<'bound> = Binding<'bound, T::Nic<'bound>>;
    const DEVICE_DRIVER_OFFSET: usize = offset_of!(bindings::pci_driver, driver);
}

// SAFETY: Both calls are passed on to `pci::Adapter`, which has the same requirements.
unsafe impl<T: Driver> driver::RegistrationOps for Adapter<T> {
    /// # Safety
    ///
    /// `pdrv` must stay pinned and valid until `unregister()`, if this succeeds.
    unsafe fn register(
        pdrv: &Opaque<bindings::pci_driver>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        // SAFETY: Nobody else knows the driver yet. The caller keeps it pinned.
        unsafe {
            (*pdrv.get()).shutdown = Some(shutdown);
            (*pdrv.get()).err_handler = ERROR_HANDLERS;
            (*pdrv.get()).driver.pm = PM_OPS;
            pci::Adapter::<PciDriver<T>>::register(pdrv, name, module)
        }
    }

    /// # Safety
    ///
    /// `register()` must have succeeded for `pdrv`.
    unsafe fn unregister(pdrv: &Opaque<bindings::pci_driver>) {
        // SAFETY: The caller guarantees that `register()` succeeded.
        unsafe { pci::Adapter::<PciDriver<T>>::unregister(pdrv) }
    }
}

const PM_OPS: *const bindings::dev_pm_ops = &bindings::dev_pm_ops {
    suspend: Some(suspend),
    freeze: Some(suspend),
    poweroff: Some(suspend),
    resume: Some(resume),
    thaw: Some(resume),
    restore: Some(resume),
    ..pin_init::zeroed()
};

const ERROR_HANDLERS: *const bindings::pci_error_handlers = &bindings::pci_error_handlers {
    error_detected: Some(error_detected),
    slot_reset: Some(slot_reset),
    resume: Some(error_resume),
    ..pin_init::zeroed()
};

/// Returns the address of a PCI function's `struct device`, and reads nothing.
fn device_of(pdev: *mut bindings::pci_dev) -> *mut bindings::device {
    pdev.wrapping_byte_add(offset_of!(bindings::pci_dev, dev))
        .cast()
}

/// The PCI core then saves the device's state and powers it down.
extern "C" fn suspend(dev: *mut bindings::device) -> c_int {
    from_result(|| {
        with_nic(dev, |nic, _| {
            let wakes = nic.suspend();
            // This fails only for a device that cannot wake the system, which may still sleep.
            // SAFETY: A device with a NIC is bound.
            unsafe { bindings::device_set_wakeup_enable(dev, wakes) };
            Ok(0)
        })
    })
}

extern "C" fn resume(dev: *mut bindings::device) -> c_int {
    from_result(|| {
        with_nic(dev, |nic, rtnl| {
            nic.resume()?;
            nic.unpause(rtnl);
            Ok(0)
        })
    })
}

/// # Safety
///
/// `pdev` must be valid, and the system must be shutting its devices down.
unsafe extern "C" fn shutdown(pdev: *mut bindings::pci_dev) {
    let wakes = with_nic(device_of(pdev), |nic, _| Ok(nic.shut_down())).unwrap_or(false);
    // SAFETY: `pdev` is valid. `system_state` was set before devices began to shut down.
    unsafe {
        // After a reboot or a kexec, the next owner may not know how to power the device up.
        if bindings::system_state == bindings::system_states_SYSTEM_POWER_OFF {
            bindings::device_set_wakeup_enable(device_of(pdev), wakes);
            bindings::pci_wake_from_d3(pdev, wakes);
            bindings::pci_set_power_state(pdev, bindings::PCI_D3hot);
        }
    }
}

extern "C" fn error_detected(
    pdev: *mut bindings::pci_dev,
    channel: bindings::pci_channel_state_t,
) -> bindings::pci_ers_result_t {
    let paused = with_nic(device_of(pdev), |nic, _| {
        nic.pause();
        Ok(())
    });
    if paused.is_err() || channel == bindings::pci_channel_io_perm_failure {
        return bindings::pci_ers_result_PCI_ERS_RESULT_DISCONNECT;
    }
    bindings::pci_ers_result_PCI_ERS_RESULT_NEED_RESET
}

extern "C" fn slot_reset(pdev: *mut bindings::pci_dev) -> bindings::pci_ers_result_t {
    let resumed = with_nic(device_of(pdev), |nic, _| {
        // CAST: `pci::Device` is a transparent wrapper.
        // SAFETY: A function with a NIC is valid and bound.
        let bound = unsafe {
            bindings::pci_restore_state(pdev);
            &*pdev.cast::<pci::Device<Bound>>()
        };
        // The saved state may be from a time when the device was a bus master.
        bound.disable_dma();
        nic.resume()
    });
    match resumed {
        Ok(()) => bindings::pci_ers_result_PCI_ERS_RESULT_RECOVERED,
        Err(_) => bindings::pci_ers_result_PCI_ERS_RESULT_DISCONNECT,
    }
}

extern "C" fn error_resume(pdev: *mut bindings::pci_dev) {
    // If the NIC has gone, there is nothing to start.
    let _ = with_nic(device_of(pdev), |nic, rtnl| {
        nic.unpause(rtnl);
        Ok(())
    });
}

#[cfg(CONFIG_KUNIT)]
#[kunit_tests(rust_net_nic_pci)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_an_unbound_function_touches_nothing() -> Result {
        let pdev = KBox::<Opaque<bindings::pci_dev>>::init(pin_init::init_zeroed(), GFP_KERNEL)?;
        let gone = bindings::pci_ers_result_PCI_ERS_RESULT_DISCONNECT;
        assert_eq!(
            error_detected(pdev.get(), bindings::pci_channel_io_frozen),
            gone
        );
        assert_eq!(slot_reset(pdev.get()), gone);
        Ok(())
    }
}
