// SPDX-License-Identifier: GPL-2.0

#include <net/ip.h>
#include <net/route.h>

__rust_helper int rust_helper_ip4_dst_hoplimit(const struct dst_entry *dst)
{
	return ip4_dst_hoplimit(dst);
}

__rust_helper int rust_helper_inet_iif(const struct sk_buff *skb)
{
	return inet_iif(skb);
}

__rust_helper int
rust_helper_l3mdev_master_ifindex_rcu(const struct net_device *dev)
{
	return l3mdev_master_ifindex_rcu(dev);
}

__rust_helper int rust_helper_inet_sdif(const struct sk_buff *skb)
{
	return inet_sdif(skb);
}
