// SPDX-License-Identifier: GPL-2.0

//! The values that `ethtool` reads and sets, for any kind of device.
//!
//! Each framework has its own callbacks, and passes these types to its drivers.
//!
//! For several operations, the core first asks how much there is and then passes a buffer of that
//! size with no length. So that the two cannot disagree, a driver gives such sizes as associated
//! constants, and receives a slice.
//!
//! C header: [`include/linux/ethtool.h`](srctree/include/linux/ethtool.h)

#![allow(dead_code, reason = "each framework converts only some of them")]

mod buffers;
mod link;
mod params;
mod refusal;
mod rss;
mod stats;

pub(crate) use self::buffers::{
    zeroed_slice,
    StringSets, //
};
pub use self::link::{
    Duplex,
    LinkMode,
    LinkModes,
    LinkSettings,
    Mdix, //
};
pub use self::{
    params::{
        Coalesce,
        MessageLevel,
        PauseSettings,
        RingSizes,
        WakeEvents,
        WakeOn,
        WakeSettings, //
    },
    refusal::Refusal,
    rss::{
        FlowType,
        HashFields, //
    },
    stats::{
        ControlStats,
        MacStats,
        PauseStats,
        RmonStats,
        SizeBuckets, //
    }, //
};
