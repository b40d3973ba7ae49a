// SPDX-License-Identifier: GPL-2.0
/* tc programs that send every packet to the peer and key that were heard last. */

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct bpf_tunnel_key heard;

SEC("tcx/ingress")
int note(struct __sk_buff *skb)
{
	if (bpf_skb_get_tunnel_key(skb, &heard, sizeof(heard), 0))
		return TCX_DROP;
	return TCX_PASS;
}

SEC("tcx/egress")
int answer(struct __sk_buff *skb)
{
	struct bpf_tunnel_key key = {
		.tunnel_id = heard.tunnel_id,
		.remote_ipv4 = heard.remote_ipv4,
	};

	if (bpf_skb_set_tunnel_key(skb, &key, sizeof(key), 0))
		return TCX_DROP;
	return TCX_PASS;
}

char _license[] SEC("license") = "GPL";
