/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The headers and constants that the network abstractions, and the general
 * ones beneath them, need bindings for.
 *
 * Sorted alphabetically.
 */

#include <linux/dim.h>
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/filter.h>
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/interrupt.h>
#include <linux/kthread.h>
#include <linux/netdevice.h>
#include <linux/pci.h>
#include <linux/rhashtable.h>
#include <linux/rtnetlink.h>
#include <linux/skbuff.h>
#include <linux/swiotlb.h>
#include <net/addrconf.h>
#include <net/dst_cache.h>
#include <net/gro.h>
#include <net/gro_cells.h>
#include <net/gso.h>
#include <net/icmp.h>
#include <net/netdev_queues.h>
#include <net/netlink.h>
#include <net/netns/generic.h>
#include <net/page_pool/helpers.h>
#include <net/rtnetlink.h>
#include <net/udp_tunnel.h>
#include <net/xdp.h>
#include <net/xdp_sock_drv.h>

const unsigned int RUST_CONST_HELPER_PP_FLAG_DMA_MAP = PP_FLAG_DMA_MAP;
const unsigned int RUST_CONST_HELPER_PP_FLAG_DMA_SYNC_DEV = PP_FLAG_DMA_SYNC_DEV;
const unsigned long RUST_CONST_HELPER_QUEUE_STATE_FROZEN = QUEUE_STATE_FROZEN;
const pci_power_t RUST_CONST_HELPER_PCI_D3hot = PCI_D3hot;
