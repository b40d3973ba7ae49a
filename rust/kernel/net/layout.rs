// SPDX-License-Identifier: GPL-2.0

//! Checks that bindgen lays out the large C structures that we use as the C compiler does.
//!
//! bindgen leaves out a member that is a tagged structure with no name, and then silently misplaces
//! all that follows. `struct sock` has one in its lock, so its fields after `sock_common` are only
//! reached through C helpers. Add a structure here before reaching into it.

use crate::{
    bindings::*,
    prelude::static_assert, //
};
use core::mem::{
    offset_of,
    size_of, //
};

static_assert!(size_of::<bpf_redirect_info>() == SIZE_OF_bpf_redirect_info);
static_assert!(size_of::<dim>() == SIZE_OF_dim);
static_assert!(size_of::<dst_cache>() == SIZE_OF_dst_cache);
static_assert!(size_of::<dst_entry>() == SIZE_OF_dst_entry);
static_assert!(size_of::<gro_cells>() == SIZE_OF_gro_cells);
static_assert!(size_of::<ip_tunnel_info>() == SIZE_OF_ip_tunnel_info);
static_assert!(size_of::<ip_tunnel_key>() == SIZE_OF_ip_tunnel_key);
static_assert!(size_of::<napi_struct>() == SIZE_OF_napi_struct);
static_assert!(size_of::<net_device>() == SIZE_OF_net_device);
static_assert!(size_of::<netdev_bpf>() == SIZE_OF_netdev_bpf);
static_assert!(size_of::<netdev_hw_addr>() == SIZE_OF_netdev_hw_addr);
static_assert!(size_of::<netlink_ext_ack>() == SIZE_OF_netlink_ext_ack);
static_assert!(size_of::<page_pool_params>() == SIZE_OF_page_pool_params);
static_assert!(size_of::<rhashtable>() == SIZE_OF_rhashtable);
static_assert!(size_of::<rtable>() == SIZE_OF_rtable);
static_assert!(size_of::<rtnl_link_ops>() == SIZE_OF_rtnl_link_ops);
static_assert!(size_of::<sk_buff>() == SIZE_OF_sk_buff);
static_assert!(size_of::<skb_shared_info>() == SIZE_OF_skb_shared_info);
static_assert!(size_of::<sock_common>() == SIZE_OF_sock_common);
static_assert!(size_of::<socket>() == SIZE_OF_socket);
static_assert!(size_of::<udp_hslot>() == SIZE_OF_udp_hslot);
static_assert!(size_of::<xdp_buff>() == SIZE_OF_xdp_buff);
static_assert!(size_of::<xdp_buff_xsk>() == SIZE_OF_xdp_buff_xsk);
static_assert!(size_of::<xdp_frame>() == SIZE_OF_xdp_frame);
static_assert!(size_of::<xdp_rxq_info>() == SIZE_OF_xdp_rxq_info);

// Padding to a cache line could hide a difference in the size of these.
static_assert!(offset_of!(net_device, priv_len) == OFFSET_OF_net_device_priv_len);
static_assert!(offset_of!(net_device, stat_ops) == OFFSET_OF_net_device_stat_ops);
static_assert!(offset_of!(xsk_buff_pool, unaligned) == OFFSET_OF_xsk_buff_pool_unaligned);
