// SPDX-License-Identifier: GPL-2.0
/* XDP programs that do what a test frame tells them to. Other frames pass. */

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct order {
	struct ethhdr eth;
	__u8 serial[4];
	__u8 verdict;
	__u8 ifindex;	/* for XDP_REDIRECT */
	__u8 cut;	/* bytes to remove from the end */
};

static __always_inline int obey(struct xdp_md *ctx)
{
	struct order *order = (void *)(long)ctx->data;
	__u8 verdict, ifindex;

	if ((void *)(order + 1) > (void *)(long)ctx->data_end ||
	    order->eth.h_proto != bpf_htons(ETH_P_802_EX1))
		return XDP_PASS;

	/* A mark, by which the test knows that the program has run and can write. */
	order->eth.h_source[5] = 0xfe;
	verdict = order->verdict;
	ifindex = order->ifindex;
	if (order->cut && bpf_xdp_adjust_tail(ctx, -order->cut))
		return XDP_ABORTED;
	return verdict == XDP_REDIRECT ? bpf_redirect(ifindex, 0) : verdict;
}

SEC("xdp")
int whole(struct xdp_md *ctx)
{
	return obey(ctx);
}

SEC("xdp.frags")
int fragments(struct xdp_md *ctx)
{
	return obey(ctx);
}

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, 8);
	__type(key, __u32);
	__type(value, __u32);
} sockets SEC(".maps");

/* With no ifindex, XDP_REDIRECT is to the AF_XDP socket of the frame's queue. */
SEC("xdp.frags")
int to_socket(struct xdp_md *ctx)
{
	struct order *order = (void *)(long)ctx->data;
	int elsewhere = (void *)(order + 1) <= (void *)(long)ctx->data_end && order->ifindex;
	int verdict = obey(ctx);

	if (verdict != XDP_REDIRECT || elsewhere)
		return verdict;
	return bpf_redirect_map(&sockets, ctx->rx_queue_index, XDP_ABORTED);
}

/*
 * Only IP packets are spread over the queues. One of a protocol for experiments goes back out with
 * its queue in place of its TTL, by the verdict that is in place of its TOS.
 */
SEC("xdp")
int mirror(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct iphdr *ip = (void *)(eth + 1);

	if ((void *)(ip + 1) > (void *)(long)ctx->data_end ||
	    eth->h_proto != bpf_htons(ETH_P_IP) || ip->protocol != 253)
		return XDP_PASS;

	ip->ttl = ctx->rx_queue_index;
	return ip->tos == XDP_REDIRECT ? bpf_redirect(ctx->ingress_ifindex, 0) : XDP_TX;
}

char _license[] SEC("license") = "GPL";
