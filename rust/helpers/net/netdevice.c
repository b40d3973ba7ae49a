// SPDX-License-Identifier: GPL-2.0

#include <linux/netdevice.h>

__rust_helper bool rust_helper_netif_carrier_ok(const struct net_device *dev)
{
	return netif_carrier_ok(dev);
}

__rust_helper unsigned int
rust_helper_netdev_priv_flags_get(const struct net_device *dev)
{
	return dev->priv_flags;
}

__rust_helper void rust_helper_netdev_priv_flags_set(struct net_device *dev,
						     unsigned int flags)
{
	dev->priv_flags = flags;
}

__rust_helper void rust_helper_dev_consume_skb_any(struct sk_buff *skb)
{
	dev_consume_skb_any(skb);
}

__rust_helper bool rust_helper_netdev_xmit_more(void)
{
	return netdev_xmit_more();
}

__rust_helper int rust_helper_netif_set_xps_queue(struct net_device *dev,
						  const struct cpumask *mask,
						  u16 index)
{
	return netif_set_xps_queue(dev, mask, index);
}

__rust_helper void rust_helper___netif_tx_lock_bh(struct netdev_queue *txq)
{
	__netif_tx_lock_bh(txq);
}

__rust_helper void rust_helper___netif_tx_unlock_bh(struct netdev_queue *txq)
{
	__netif_tx_unlock_bh(txq);
}

__rust_helper void rust_helper_netif_tx_stop_queue(struct netdev_queue *txq)
{
	netif_tx_stop_queue(txq);
}

__rust_helper bool
rust_helper_netif_tx_queue_stopped(const struct netdev_queue *txq)
{
	return netif_tx_queue_stopped(txq);
}

__rust_helper bool rust_helper___netdev_tx_sent_queue(struct netdev_queue *txq,
						      unsigned int bytes,
						      bool xmit_more)
{
	return __netdev_tx_sent_queue(txq, bytes, xmit_more);
}

__rust_helper void rust_helper_netdev_tx_reset_queue(struct netdev_queue *txq)
{
	netdev_tx_reset_queue(txq);
}

__rust_helper void
rust_helper_netif_napi_add_config(struct net_device *dev,
				  struct napi_struct *napi,
				  int (*poll)(struct napi_struct *, int),
				  int index)
{
	netif_napi_add_config(dev, napi, poll, index);
}

__rust_helper void rust_helper_netif_napi_set_irq(struct napi_struct *napi,
						  int irq)
{
	netif_napi_set_irq(napi, irq);
}

__rust_helper void rust_helper_netif_napi_del(struct napi_struct *napi)
{
	netif_napi_del(napi);
}

__rust_helper bool rust_helper_netif_tx_owned(struct netdev_queue *txq,
					      unsigned int cpu)
{
	return netif_tx_owned(txq, cpu);
}

__rust_helper void
rust_helper_dev_core_stats_tx_dropped_inc(struct net_device *dev)
{
	dev_core_stats_tx_dropped_inc(dev);
}

__rust_helper bool rust_helper_napi_schedule(struct napi_struct *napi)
{
	return napi_schedule(napi);
}

__rust_helper gro_result_t
rust_helper_napi_gro_receive(struct napi_struct *napi, struct sk_buff *skb)
{
	return napi_gro_receive(napi, skb);
}

__rust_helper bool
rust_helper_netif_device_present(const struct net_device *dev)
{
	return netif_device_present(dev);
}

__rust_helper struct net *rust_helper_dev_net(const struct net_device *dev)
{
	return dev_net(dev);
}

__rust_helper struct net *rust_helper_get_net(struct net *net)
{
	return get_net(net);
}

__rust_helper void rust_helper_put_net(struct net *net)
{
	put_net(net);
}

__rust_helper bool rust_helper_netif_is_l3_master(const struct net_device *dev)
{
	return netif_is_l3_master(dev);
}

__rust_helper void rust_helper_netdev_lltx_set(struct net_device *dev,
					       bool lltx)
{
	dev->lltx = lltx;
}

__rust_helper void
rust_helper_netdev_pcpu_stat_type_set(struct net_device *dev,
				      enum netdev_stat_type type)
{
	dev->pcpu_stat_type = type;
}

__rust_helper void rust_helper_dev_dstats_rx_add(struct net_device *dev,
						 unsigned int len)
{
	dev_dstats_rx_add(dev, len);
}

__rust_helper void rust_helper_dev_dstats_tx_add(struct net_device *dev,
						 unsigned int len)
{
	dev_dstats_tx_add(dev, len);
}

__rust_helper void rust_helper_dev_dstats_rx_dropped(struct net_device *dev)
{
	dev_dstats_rx_dropped(dev);
}

__rust_helper void rust_helper_dev_dstats_tx_dropped(struct net_device *dev)
{
	dev_dstats_tx_dropped(dev);
}

__rust_helper void rust_helper_dev_stats_inc_rx_errors(struct net_device *dev)
{
	DEV_STATS_INC(dev, rx_errors);
}

__rust_helper void
rust_helper_dev_stats_inc_rx_length_errors(struct net_device *dev)
{
	DEV_STATS_INC(dev, rx_length_errors);
}

__rust_helper void
rust_helper_dev_stats_inc_rx_frame_errors(struct net_device *dev)
{
	DEV_STATS_INC(dev, rx_frame_errors);
}

__rust_helper void rust_helper_dev_stats_inc_tx_errors(struct net_device *dev)
{
	DEV_STATS_INC(dev, tx_errors);
}

__rust_helper void
rust_helper_dev_stats_inc_tx_carrier_errors(struct net_device *dev)
{
	DEV_STATS_INC(dev, tx_carrier_errors);
}

__rust_helper void rust_helper_dev_stats_inc_collisions(struct net_device *dev)
{
	DEV_STATS_INC(dev, collisions);
}

__rust_helper bool rust_helper_netif_running(const struct net_device *dev)
{
	return netif_running(dev);
}

__rust_helper void rust_helper_net_prefetch(void *p)
{
	net_prefetch(p);
}

__rust_helper void rust_helper_HARD_TX_LOCK(struct net_device *dev,
					    struct netdev_queue *txq,
					    unsigned int cpu)
{
	HARD_TX_LOCK(dev, txq, cpu);
}

__rust_helper void rust_helper_HARD_TX_UNLOCK(struct net_device *dev,
					      struct netdev_queue *txq)
{
	HARD_TX_UNLOCK(dev, txq);
}

__rust_helper bool
rust_helper_netif_xmit_frozen_or_stopped(const struct netdev_queue *txq)
{
	return netif_xmit_frozen_or_stopped(txq);
}

__rust_helper int rust_helper_____dev_forward_skb(struct net_device *dev,
						  struct sk_buff *skb,
						  bool check_mtu)
{
	return ____dev_forward_skb(dev, skb, check_mtu);
}

__rust_helper netdev_tx_t
rust_helper_netdev_start_xmit(struct sk_buff *skb, struct net_device *dev,
			      struct netdev_queue *txq, bool more)
{
	return netdev_start_xmit(skb, dev, txq, more);
}

__rust_helper bool rust_helper_dev_xmit_complete(int rc)
{
	return dev_xmit_complete(rc);
}
