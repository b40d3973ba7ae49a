// SPDX-License-Identifier: GPL-2.0

#include <net/udp.h>

__rust_helper void rust_helper_udp_allow_gso(struct sock *sk)
{
	udp_allow_gso(sk);
}

__rust_helper void rust_helper_udp_set_no_check6_rx(struct sock *sk, bool val)
{
	udp_set_no_check6_rx(sk, val);
}

__rust_helper __be16 rust_helper_udp_flow_src_port(struct net *net,
						   struct sk_buff *skb, int min,
						   int max, bool use_eth)
{
	return udp_flow_src_port(net, skb, min, max, use_eth);
}

__rust_helper struct udp_table *rust_helper_net_udp_table(const struct net *net)
{
	return net->ipv4.udp_table;
}

__rust_helper struct udp_hslot *
rust_helper_udp_hashslot(struct udp_table *table,
			 const struct net *net,
			 unsigned int num)
{
	return udp_hashslot(table, net, num);
}

__rust_helper void rust_helper_udp_drops_inc(struct sock *sk)
{
	udp_drops_inc(sk);
}

__rust_helper bool rust_helper_udp_sk_bound_dev_eq(const struct net *net,
						   int bound_dev_if, int dif,
						   int sdif)
{
	return udp_sk_bound_dev_eq(net, bound_dev_if, dif, sdif);
}
