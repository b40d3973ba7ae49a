/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
#ifndef _UAPI_LINUX_IF_UDPTUN_H
#define _UAPI_LINUX_IF_UDPTUN_H

/*
 * IFLA_INFO_DATA of a link of kind "udptun". An attribute that a request
 * leaves out keeps its value. See Documentation/networking/udptun.rst.
 */
enum {
	IFLA_UDPTUN_UNSPEC,
	IFLA_UDPTUN_LOCAL,		/* be32; zero for any */
	IFLA_UDPTUN_LOCAL6,		/* struct in6_addr; zero for any */
	IFLA_UDPTUN_REMOTE,		/* be32; zero for none */
	IFLA_UDPTUN_REMOTE6,		/* struct in6_addr; zero for none */
	IFLA_UDPTUN_PORT,		/* be16; zero for the kernel to choose */
	IFLA_UDPTUN_DSTPORT,		/* be16 */
	IFLA_UDPTUN_LINK,		/* u32 ifindex; zero for any */
	IFLA_UDPTUN_TTL,		/* u8; zero for the route's */
	IFLA_UDPTUN_TTL_INHERIT,	/* u8, 0 or 1 */
	IFLA_UDPTUN_TOS,		/* u8, with the ECN bits clear */
	IFLA_UDPTUN_TOS_INHERIT,	/* u8, 0 or 1 */
	IFLA_UDPTUN_DF,			/* u8, enum ifla_udptun_df */
	IFLA_UDPTUN_FWMARK,		/* u32 */
	IFLA_UDPTUN_SRCPORT_MIN,	/* be16; both zero to send from PORT */
	IFLA_UDPTUN_SRCPORT_MAX,	/* be16 */
	IFLA_UDPTUN_UDP_CSUM,		/* u8, 0 or 1 */
	IFLA_UDPTUN_UDP_ZERO_CSUM6_TX,	/* u8, 0 or 1 */
	IFLA_UDPTUN_UDP_ZERO_CSUM6_RX,	/* u8, 0 or 1 */
	IFLA_UDPTUN_KEEPALIVE,		/* u32 seconds, up to 65535; zero for none */
	IFLA_UDPTUN_ROAMING,		/* u8, 0 or 1 */
	IFLA_UDPTUN_FROM,		/* address, then u8 prefix length; empty for any */
	IFLA_UDPTUN_ECN,		/* u8, 0 or 1 */
	IFLA_UDPTUN_KEY,		/* be32 */
	IFLA_UDPTUN_KEYED,		/* u8, 0 or 1; zero takes the key away */
	IFLA_UDPTUN_MODE,		/* u8, enum ifla_udptun_mode; fixed at creation */
	IFLA_UDPTUN_TIMEOUT,		/* u32 seconds, up to 65535; zero for none */
	IFLA_UDPTUN_COLLECT_METADATA,	/* u8, 0 or 1 */
	IFLA_UDPTUN_LABEL,		/* be32, up to 0xfffff; makes the policy fixed */
	IFLA_UDPTUN_LABEL_POLICY,	/* u8, enum ifla_udptun_label_policy */
	IFLA_UDPTUN_PEER,		/* be32; read-only */
	IFLA_UDPTUN_PEER6,		/* struct in6_addr; read-only */
	IFLA_UDPTUN_PEER_PORT,		/* be16; read-only */
	IFLA_UDPTUN_LAST_HEARD,		/* uint, milliseconds ago; read-only */
	IFLA_UDPTUN_MOVES,		/* uint; read-only */
	__IFLA_UDPTUN_MAX
};

#define IFLA_UDPTUN_MAX (__IFLA_UDPTUN_MAX - 1)

enum ifla_udptun_df {
	UDPTUN_DF_UNSET,
	UDPTUN_DF_SET,
	UDPTUN_DF_INHERIT,
};

enum ifla_udptun_mode {
	UDPTUN_MODE_IP,
	UDPTUN_MODE_ETHERNET,
};

enum ifla_udptun_label_policy {
	UDPTUN_LABEL_AUTO,
	UDPTUN_LABEL_FIXED,
	UDPTUN_LABEL_INHERIT,
};

#endif /* _UAPI_LINUX_IF_UDPTUN_H */
