// SPDX-License-Identifier: GPL-2.0

//! What Intel's gigabit controllers have in common, from the 8254x to the 82576.
//!
//! In the kernel tree a module cannot depend on the crate of another, so `rust_e1000` and
//! `rust_igb` each compile this as their module `intel`. It knows neither: they implement [`Port`]
//! and [`Nic`], and own all of the state.

pub(crate) mod counters;
pub(crate) mod eeprom;
pub(crate) mod ethtool;
pub(crate) mod filter;
pub(crate) mod interrupts;
pub(crate) mod link;
pub(crate) mod mac;
pub(crate) mod moderation;
pub(crate) mod netdev;
pub(crate) mod pause;
mod port;
pub(crate) mod regs;

pub(crate) use self::{
    netdev::Nic,
    port::Port, //
};
