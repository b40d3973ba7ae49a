// SPDX-License-Identifier: GPL-2.0

//! The part of a PCI function that its driver gets.

use crate::{
    bindings,
    device::Bound,
    pci,
    prelude::*, //
};
use core::{
    ops::Deref,
    ptr, //
};

/// A bound PCI function, less what the framework owns.
///
/// With a [`pci::Device<Bound>`], a driver could allocate interrupt vectors, and dropping those
/// would free the framework's under their handlers. This has the function's IDs, through [`Deref`],
/// and its BARs.
#[doc(alias = "pci_dev")]
#[repr(transparent)]
pub struct PciDevice(pci::Device<Bound>);

impl PciDevice {
    #[inline]
    pub(super) fn new(pdev: &pci::Device<Bound>) -> &Self {
        // CAST: `Self` is a transparent wrapper.
        // SAFETY: Likewise.
        unsafe { &*ptr::from_ref(pdev).cast() }
    }

    /// Requests and maps a memory BAR of at least `SIZE` bytes.
    #[inline]
    pub fn iomap_region_sized<const SIZE: usize>(
        &self,
        bar: u32,
        name: &'static CStr,
    ) -> Result<pci::Bar<'_, SIZE>> {
        self.0.iomap_region_sized(bar, name)
    }

    /// Requests and maps the first I/O BAR. Gives [`ENODEV`] if there is none.
    #[cfg(CONFIG_HAS_IOPORT)]
    #[inline]
    pub fn request_io_ports(&self, name: &'static CStr) -> Result<pci::IoPortBar<'_>> {
        pci::IoPortBar::request(&self.0, name)
    }

    /// Keeps the function's memory reads on a PCI-X bus to at most 512, 1024, 2048 or 4096 `bytes`.
    #[doc(alias = "pcix_set_mmrbc")]
    #[inline]
    pub fn limit_pcix_reads(&self, bytes: u32) -> Result {
        if pci::pcix::max_read(&self.0)? > bytes {
            pci::pcix::set_max_read(&self.0, bytes)?;
        }
        Ok(())
    }

    /// Sets how long the function waits for the answer to a read on PCI Express. `value` has the
    /// four bits of the Completion Timeout Value in Device Control 2.
    #[doc(alias = "PCI_EXP_DEVCTL2_COMP_TIMEOUT")]
    pub fn set_completion_timeout(&self, value: u8) -> Result {
        // CAST: The offset is in the configuration space, and the field in a register of 16 bits.
        let register = bindings::PCI_EXP_DEVCTL2 as c_int;
        let field = bindings::PCI_EXP_DEVCTL2_COMP_TIMEOUT as u16;
        let (raw, value) = (self.0.as_raw(), u16::from(value) & field);
        // SAFETY: The function is valid, and the callee checks that it has this register.
        match unsafe {
            bindings::pcie_capability_clear_and_set_word_locked(raw, register, field, value)
        } {
            0 => Ok(()),
            _ => Err(EIO),
        }
    }
}

impl Deref for PciDevice {
    type Target = pci::Device;

    #[inline]
    fn deref(&self) -> &pci::Device {
        &self.0
    }
}
