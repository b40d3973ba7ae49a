// SPDX-License-Identifier: GPL-2.0

#include <linux/ipv6.h>
#include <net/ipv6.h>

__rust_helper bool rust_helper_ipv6_mod_enabled(void)
{
	return ipv6_mod_enabled();
}

__rust_helper int rust_helper_inet6_iif(const struct sk_buff *skb)
{
	return inet6_iif(skb);
}

__rust_helper bool rust_helper_ipv6_only_sock(const struct sock *sk)
{
	return ipv6_only_sock(sk);
}

__rust_helper int rust_helper_inet6_sdif(const struct sk_buff *skb)
{
	return inet6_sdif(skb);
}

__rust_helper __be32 rust_helper_ip6_make_flowlabel(const struct net *net,
						    struct sk_buff *skb,
						    __be32 flowlabel,
						    bool autolabel,
						    struct flowi6 *fl6)
{
	return ip6_make_flowlabel(net, skb, flowlabel, autolabel, fl6);
}
