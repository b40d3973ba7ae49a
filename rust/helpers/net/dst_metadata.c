// SPDX-License-Identifier: GPL-2.0

#include <net/dst_metadata.h>

__rust_helper struct ip_tunnel_info *
rust_helper_skb_tunnel_info(const struct sk_buff *skb)
{
	return skb_tunnel_info(skb);
}
