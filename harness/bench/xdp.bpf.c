// SPDX-License-Identifier: GPL-2.0
/* The benchmark's XDP programs. They act on pktgen's frames, and let all others pass. */

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

/* 192.0.2.99 */
#define PKTGEN_DESTINATION 0xc0000263

static __always_inline struct ethhdr *from_pktgen(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct iphdr *ip = (void *)(eth + 1);

	if ((void *)(ip + 1) > (void *)(long)ctx->data_end ||
	    eth->h_proto != bpf_htons(ETH_P_IP) || ip->daddr != bpf_htonl(PKTGEN_DESTINATION))
		return NULL;
	return eth;
}

SEC("xdp")
int drop(struct xdp_md *ctx)
{
	return from_pktgen(ctx) ? XDP_DROP : XDP_PASS;
}

SEC("xdp")
int reflect(struct xdp_md *ctx)
{
	struct ethhdr *eth = from_pktgen(ctx);
	__u8 source[ETH_ALEN];

	if (!eth)
		return XDP_PASS;
	__builtin_memcpy(source, eth->h_source, ETH_ALEN);
	__builtin_memcpy(eth->h_source, eth->h_dest, ETH_ALEN);
	__builtin_memcpy(eth->h_dest, source, ETH_ALEN);
	return XDP_TX;
}

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} sockets SEC(".maps");

SEC("xdp")
int to_socket(struct xdp_md *ctx)
{
	return from_pktgen(ctx) ? bpf_redirect_map(&sockets, 0, XDP_PASS) : XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
