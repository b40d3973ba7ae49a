// SPDX-License-Identifier: GPL-2.0

//! The `kernel` crate with the network abstractions added, for a kernel that lacks them.
//!
//! Drivers get this crate under the name `kernel`. It re-exports the real one, and takes each file
//! of `rust/kernel` at the path that it has there, so neither they nor drivers see a difference.

pub use kernel::*;

#[doc(hidden)]
pub mod bindings;
mod raw;

/// The kernel's prelude.
pub mod prelude {
    pub(crate) use crate::raw::AsRaw as _;
    pub use kernel::prelude::*;
}

/// Bindings of the interfaces to user space.
#[allow(missing_docs, non_camel_case_types, non_upper_case_globals)]
pub mod uapi {
    pub use kernel::uapi::*;

    include!(concat!(env!("GENERATED"), "/uapi_generated.rs"));
}

/// Direct memory access.
#[path = "../rust/kernel/dma"]
pub mod dma {
    pub use kernel::dma::*;

    pub mod streaming;
}

#[path = "../rust/kernel/kthread.rs"]
pub mod kthread;

/// Networking.
#[path = "../rust/kernel/net"]
pub mod net {
    pub use kernel::net::*;

    pub mod addr;
    pub mod context;
    pub mod dev;
    mod dim;
    pub mod ethtool;
    mod gro_cells;
    mod layout;
    pub mod lower;
    pub(crate) mod namespace;
    mod napi;
    pub mod nic;
    mod once;
    mod page_pool;
    pub mod port;
    pub mod ratelimit;
    pub mod route;
    pub mod rtnl;
    pub mod skb;
    pub mod udp_tunnel;
    mod xdp;
    mod xsk;

    /// Netlink.
    pub mod netlink {
        pub use kernel::net::netlink::*;

        pub mod attr;
    }
}

/// The PCI bus.
#[path = "../rust/kernel/pci"]
pub mod pci {
    #[cfg(CONFIG_HAS_IOPORT)]
    pub use ioport::IoPortBar;
    pub use kernel::pci::*;

    #[cfg(CONFIG_HAS_IOPORT)]
    mod ioport;
    pub mod pcix;
}

/// Synchronisation.
#[path = "../rust/kernel/sync"]
pub mod sync {
    pub use kernel::sync::*;

    pub mod published;
}

macros::module! {
    type: Layer,
    name: "rust_net",
    description: "Rust abstractions for network drivers",
    license: "GPL",
}

/// Each driver uses symbols of this module, so it is unloaded only after the last of them.
struct Layer;

impl Module for Layer {
    fn init(_module: &'static ThisModule) -> error::Result<Self> {
        Ok(Self)
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        // SAFETY: This is the module's exit.
        unsafe {
            net::port::wait_for_claims();
            net::lower::events::unregister();
            net::udp_tunnel::events::unregister();
            net::namespace::unregister();
        }
    }
}
