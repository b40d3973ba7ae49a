// SPDX-License-Identifier: GPL-2.0

//! What the rings need from a driver.

use super::{
    storage::Descriptor,
    tx::{
        TxDescWriter,
        TxQueue, //
    }, //
};
use crate::{
    dma::streaming::Span,
    net::skb::{
        DropReason,
        SkBuff,
        Tx, //
    },
    prelude::*, //
};

/// What the device has done with a receive descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RxStatus {
    /// Nothing yet.
    Empty,
    /// It wrote this many bytes, and the frame goes on in the next buffer.
    More(u32),
    /// It wrote this many bytes, which end the frame.
    Last(u32),
}

/// The format of a device's descriptors, and its doorbells.
///
/// These methods may run in any context, even with interrupts off, and must not sleep. They may
/// run for several queues at once.
#[vtable]
pub trait RingOps: Send + Sync + Sized {
    /// What [`RingOps::transmit`] remembers between the packets of a queue, until the next start.
    type TxState: Send;
    /// An entry of the transmit ring.
    type TxDescriptor: Descriptor;
    /// An entry of the receive ring.
    type RxDescriptor: Descriptor;

    /// The most queues that the device can have, each with a ring in both directions. A `queue`
    /// that the driver is told of is an index below this.
    const MAX_QUEUES: usize = 1;

    /// Whether the device can use a buffer that lies across pages, and so across any boundary.
    /// Only AF_XDP sockets with unaligned chunks have such buffers. Without this, theirs are
    /// copied.
    const BUFFERS_MAY_CROSS_PAGES: bool = false;

    /// Puts a packet in `queue`, or discards it. The queue has room for as many descriptors as the
    /// [`Layout`](crate::net::nic::Layout) says that a packet may need.
    #[doc(alias = "ndo_start_xmit")]
    fn transmit(
        &self,
        state: &mut Self::TxState,
        queue: TxQueue<'_, Self::TxDescriptor>,
        skb: SkBuff<Tx<'_>>,
    );

    /// Writes the descriptors for a frame that an XDP program or an AF_XDP socket sends. It is at
    /// least 60 bytes long and asks for no offload. The ring may be nearly full; after an error the
    /// device sees none of the descriptors.
    ///
    /// A driver that has this method has native XDP, with every action and with fragments, and
    /// AF_XDP with no copy.
    #[doc(alias("ndo_xdp_xmit", "ndo_bpf", "ndo_xsk_wakeup"))]
    fn xdp_xmit(
        &self,
        _state: &mut Self::TxState,
        _frame: &mut TxDescWriter<'_, Self::TxDescriptor>,
    ) -> Result<(), DropReason> {
        Err(DropReason::DEV_HDR)
    }

    /// Tells the device that the transmit descriptors before index `next` are ready, with a
    /// write that is ordered after those to memory: any but a relaxed one.
    fn tx_doorbell(&self, queue: usize, next: u32);

    /// Tells whether the device has finished with the packet whose last descriptor this is.
    fn tx_is_done(&self, descriptor: Self::TxDescriptor) -> bool;

    /// Makes the descriptor that offers the device an empty buffer.
    fn rx_descriptor(&self, buffer: Span) -> Self::RxDescriptor;

    /// Tells the device that the receive descriptors before index `next` are ready, with a
    /// write that is ordered after those to memory: any but a relaxed one.
    fn rx_doorbell(&self, queue: usize, next: u32);

    /// Tells what the device has done with a receive descriptor.
    fn rx_status(&self, descriptor: Self::RxDescriptor) -> RxStatus;
}
