/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the C compiler makes of the structures that the network abstractions
 * embed or reach into. rust/kernel/net/layout.rs compares bindgen with it.
 */

#define RUST_SIZE_OF(type) \
	const size_t RUST_CONST_HELPER_SIZE_OF_##type = sizeof(struct type)

RUST_SIZE_OF(bpf_redirect_info);
RUST_SIZE_OF(dim);
RUST_SIZE_OF(dst_cache);
RUST_SIZE_OF(dst_entry);
RUST_SIZE_OF(gro_cells);
RUST_SIZE_OF(ip_tunnel_info);
RUST_SIZE_OF(ip_tunnel_key);
RUST_SIZE_OF(napi_struct);
RUST_SIZE_OF(net_device);
RUST_SIZE_OF(netdev_bpf);
RUST_SIZE_OF(netdev_hw_addr);
RUST_SIZE_OF(netlink_ext_ack);
RUST_SIZE_OF(page_pool_params);
RUST_SIZE_OF(rhashtable);
RUST_SIZE_OF(rtable);
RUST_SIZE_OF(rtnl_link_ops);
RUST_SIZE_OF(sk_buff);
RUST_SIZE_OF(skb_shared_info);
RUST_SIZE_OF(sock_common);
RUST_SIZE_OF(socket);
RUST_SIZE_OF(udp_hslot);
RUST_SIZE_OF(xdp_buff);
RUST_SIZE_OF(xdp_buff_xsk);
RUST_SIZE_OF(xdp_frame);
RUST_SIZE_OF(xdp_rxq_info);

const size_t RUST_CONST_HELPER_OFFSET_OF_net_device_priv_len =
	offsetof(struct net_device, priv_len);
const size_t RUST_CONST_HELPER_OFFSET_OF_net_device_stat_ops =
	offsetof(struct net_device, stat_ops);
const size_t RUST_CONST_HELPER_OFFSET_OF_xsk_buff_pool_unaligned =
	offsetof(struct xsk_buff_pool, unaligned);
