// SPDX-License-Identifier: GPL-2.0

//! Driver for the Intel 82576 PCI Express Gigabit Ethernet controller.
//!
//! [`kernel::net::nic`] owns the network device, the interrupts, the queues and their buffers. This
//! crate owns the controller: [`hw`] programs it, [`tx`] and [`rx`] speak its descriptors, and
//! [`netdev`] and [`ethtool`] tie them to the stack. [`intel`] has what it shares with the 8254x.
//!
//! For what is known only from the C driver, `drivers/net/ethernet/intel/igb`, "C:" names the
//! function that does it.

#![forbid(unsafe_code)]

mod ethtool;
mod hw;
#[expect(dead_code, reason = "rust_e1000 uses all of it")]
#[path = "../rust_intel/mod.rs"]
mod intel;
mod netdev;
mod regs;
mod rx;
mod tx;

use kernel::{
    dma::DmaMask,
    net::nic::{
        self,
        PciDevice, //
    },
    pci,
    prelude::*, //
};

use crate::netdev::Igb;

const fn id(device: u32) -> pci::DeviceId {
    pci::DeviceId::from_id(pci::Vendor::INTEL, device)
}

// The boards that use the built-in copper PHY: two with two ports, and two with four.
kernel::pci_device_table!(
    PCI_TABLE,
    (),
    [
        (id(0x10c9), ()),
        (id(0x150a), ()),
        (id(0x10e8), ()),
        (id(0x1526), ())
    ]
);

struct IgbDriver;

impl nic::Driver for IgbDriver {
    type IdInfo = ();
    type Nic<'bound> = Igb<'bound>;
    const ID_TABLE: pci::IdTable<()> = &PCI_TABLE;

    fn irq_types(_info: &()) -> pci::IrqTypes {
        pci::IrqTypes::default()
            .with(pci::IrqType::Msi)
            .with(pci::IrqType::Intx)
    }

    fn dma_mask(_pdev: &PciDevice, _info: &()) -> Result<DmaMask> {
        Ok(DmaMask::new::<64>())
    }

    fn probe<'bound>(
        pdev: &'bound PciDevice,
        _info: &'bound (),
    ) -> impl PinInit<Igb<'bound>, Error> + 'bound {
        hw::Hw::new(pdev).map(Igb::new)
    }
}

kernel::module_nic_driver! {
    type: IgbDriver,
    name: "rust_igb",
    description: "Intel 82576 PCI Express Gigabit Ethernet driver in Rust",
    license: "GPL",
}
