// SPDX-License-Identifier: GPL-2.0

//! Driver for Intel PRO/1000 PCI and PCI-X Gigabit Ethernet controllers.
//!
//! [`kernel::net::nic`] owns the network device, the interrupt, the rings and their buffers. This
//! crate owns the controller: [`hw`] programs it, [`tx`] and [`rx`] speak its descriptors, and
//! [`netdev`] and [`ethtool`] tie them to the stack. [`intel`] has what later controllers share.
//!
//! An erratum is cited by Intel's document and number. For one that is known only from the C
//! driver, `drivers/net/ethernet/intel/e1000`, "C:" names the function that works around it.

#![forbid(unsafe_code)]

mod dialogue;
mod ethtool;
mod hw;
#[path = "../rust_intel/mod.rs"]
mod intel;
mod netdev;
mod regs;
mod rx;
mod tx;

use kernel::{
    dma::DmaMask,
    io::Io,
    net::nic::{
        self,
        PciDevice, //
    },
    pci,
    prelude::*, //
};

use crate::{
    hw::Chip,
    netdev::E1000, //
};

struct E1000Driver;

impl nic::Driver for E1000Driver {
    type IdInfo = Chip;
    type Nic<'bound> = E1000<'bound>;
    const ID_TABLE: pci::IdTable<Chip> = hw::PCI_TABLE;

    fn irq_types(_: &Chip) -> pci::IrqTypes {
        // Some of these parts offer MSI, but it is not known to work on them.
        pci::IrqTypes::default().with(pci::IrqType::Intx)
    }

    fn dma_mask(pdev: &PciDevice, _: &Chip) -> Result<DmaMask> {
        // On a conventional PCI bus, a 64-bit address can hang the transmitter (C:
        // `e1000_probe()`).
        let bar: intel::mac::Bar<'_> = pdev.iomap_region_sized(0, c"rust_e1000")?;
        Ok(match bar.read(regs::STATUS).pcix_mode() {
            true => DmaMask::new::<64>(),
            false => DmaMask::new::<32>(),
        })
    }

    fn probe<'bound>(
        pdev: &'bound PciDevice,
        chip: &'bound Chip,
    ) -> impl PinInit<E1000<'bound>, Error> + 'bound {
        hw::Hw::new(pdev, *chip).map(E1000::new)
    }
}

kernel::module_nic_driver! {
    type: E1000Driver,
    name: "rust_e1000",
    description: "Intel PRO/1000 PCI Gigabit Ethernet driver in Rust",
    license: "GPL",
}
