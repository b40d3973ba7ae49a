// SPDX-License-Identifier: GPL-2.0
/*
 * iplink_udptun.c	UDP tunnel for peers behind NAT
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <arpa/inet.h>
#include <linux/if_udptun.h>

#include "rt_names.h"
#include "utils.h"
#include "ip_common.h"

#define REQUEST_SIZE 1024

/* Words that turn something on, or off with "no" in front. */
static const struct udptun_switch {
	const char *word;
	int type;
} switches[] = {
	{ "udpcsum", IFLA_UDPTUN_UDP_CSUM },
	{ "udp6zerocsumtx", IFLA_UDPTUN_UDP_ZERO_CSUM6_TX },
	{ "udp6zerocsumrx", IFLA_UDPTUN_UDP_ZERO_CSUM6_RX },
	{ "ecn", IFLA_UDPTUN_ECN },
	{ "external", IFLA_UDPTUN_COLLECT_METADATA },
	{ "roaming", IFLA_UDPTUN_ROAMING },
};

static const char * const df_names[] = {
	[UDPTUN_DF_UNSET] = "unset",
	[UDPTUN_DF_SET] = "set",
	[UDPTUN_DF_INHERIT] = "inherit",
};

static const char * const mode_names[] = {
	[UDPTUN_MODE_IP] = "ip",
	[UDPTUN_MODE_ETHERNET] = "ethernet",
};

static void udptun_print_help(struct link_util *lu, int argc, char **argv, FILE *f)
{
	fputs("Usage: ... udptun [ local { ADDR | any } ] [ remote { ADDR | any } ]\n"
	      "                  [ port { PORT | auto } ] [ dstport PORT ] [ srcport MIN MAX ]\n"
	      "                  [ key KEY | nokey ] [ mode { ip | ethernet } ] [ [no]external ]\n"
	      "                  [ dev DEV | nodev ] [ fwmark MARK ]\n"
	      "                  [ ttl { TTL | auto | inherit } ] [ tos { TOS | inherit } ]\n"
	      "                  [ df { set | unset | inherit } ] [ [no]ecn ]\n"
	      "                  [ flowlabel { LABEL | auto | inherit } ]\n"
	      "                  [ [no]udpcsum ] [ [no]udp6zerocsumtx ] [ [no]udp6zerocsumrx ]\n"
	      "                  [ keepalive SECONDS ] [ timeout SECONDS ]\n"
	      "                  [ [no]roaming ] [ from { PREFIX | ADDR | any } ]\n"
	      "\n"
	      "  local           address to listen on and send from (default: any)\n"
	      "  remote          the peer's address; required unless roaming or external\n"
	      "  port            UDP port to listen on and send from (auto: needs dstport)\n"
	      "  dstport         the peer's UDP port (default: port)\n"
	      "  srcport         send from a port in this range, chosen by flow (0 0: off)\n"
	      "  key             send GRE with this key, by which tunnels share a port\n"
	      "  mode            carry IP packets or, with a key, Ethernet frames (default: ip)\n"
	      "  external        take each packet's peer and key from its tunnel metadata\n"
	      "  dev             reach the peer through this device or VRF only\n"
	      "  fwmark          mark of the outer packets, for policy routing\n"
	      "  ttl             outer TTL, 1 to 255 (default: auto, the route's)\n"
	      "  tos             outer TOS, in hexadecimal or by name (default: 0)\n"
	      "  df              outer Don't Fragment bit (default: inherit)\n"
	      "  flowlabel       outer IPv6 flow label, in hexadecimal (default: auto, by flow)\n"
	      "  ecn             copy the ECN field to the outer header (default: on)\n"
	      "  udpcsum         send UDP checksums over IPv4 (default: on)\n"
	      "  udp6zerocsumtx  send no UDP checksums over IPv6 (default: off)\n"
	      "  udp6zerocsumrx  accept IPv6 datagrams that have none (default: off)\n"
	      "  keepalive       send a keepalive this often, up to 65535 (0: off)\n"
	      "  timeout         drop the carrier after this much silence, up to 65535 (0: off)\n"
	      "  roaming         follow the peer to where it last sent from (default: off)\n"
	      "  from            the addresses that the peer may roam to (default with a key: any)\n"
	      "\n"
	      "The tunnel neither encrypts nor authenticates, even with a key.\n", f);
}

static void only_once(__u64 *seen, int type, const char *word, const char *arg)
{
	if (*seen & (1ULL << type))
		duparg(word, arg);
	*seen |= 1ULL << type;
}

static void __attribute__((noreturn)) bad_value(const char *word, const char *want,
						const char *arg)
{
	char why[128];

	snprintf(why, sizeof(why), "\"%s\" must be %s", word, want);
	invarg(why, arg);
}

static void add_address(struct nlmsghdr *n, int type4, int type6, const char *word,
			const char *arg)
{
	struct in6_addr addr = {};

	if (!strcasecmp(arg, "any") || inet_pton(AF_INET, arg, &addr) == 1)
		addattr_l(n, REQUEST_SIZE, type4, &addr, sizeof(struct in_addr));
	else if (inet_pton(AF_INET6, arg, &addr) == 1)
		addattr_l(n, REQUEST_SIZE, type6, &addr, sizeof(addr));
	else
		bad_value(word, "an IPv4 or IPv6 address, or \"any\"", arg);
}

static void add_from(struct nlmsghdr *n, const char *arg)
{
	const char *want = "a prefix such as 192.0.2.0/24, an address or \"any\"";
	const char *slash = strchr(arg, '/');
	int len = slash ? slash - arg : (int)strlen(arg);
	__u8 prefix[sizeof(struct in6_addr) + 1] = {};
	bool ipv6 = strchr(arg, ':');
	int size = ipv6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
	char addr[INET6_ADDRSTRLEN];

	if (!strcasecmp(arg, "any")) {
		addattr_l(n, REQUEST_SIZE, IFLA_UDPTUN_FROM, NULL, 0);
		return;
	}

	if (snprintf(addr, sizeof(addr), "%.*s", len, arg) >= (int)sizeof(addr) ||
	    inet_pton(ipv6 ? AF_INET6 : AF_INET, addr, prefix) != 1)
		bad_value("from", want, arg);

	prefix[size] = 8 * size;
	if (slash && (get_u8(&prefix[size], slash + 1, 10) || prefix[size] > 8 * size))
		bad_value("from", ipv6 ? "/0 to /128 for IPv6" : "/0 to /32 for IPv4", arg);
	addattr_l(n, REQUEST_SIZE, IFLA_UDPTUN_FROM, prefix, size + 1);
}

static void add_port(struct nlmsghdr *n, int type, const char *word, const char *arg)
{
	bool range = type == IFLA_UDPTUN_SRCPORT_MIN || type == IFLA_UDPTUN_SRCPORT_MAX;
	bool is_auto = type == IFLA_UDPTUN_PORT && !strcasecmp(arg, "auto");
	__be16 port = 0;

	if (!is_auto && get_be16(&port, arg, 10))
		bad_value(word, range ? "two ports, 1 to 65535, or \"0 0\"" : "1 to 65535", arg);
	addattr16(n, REQUEST_SIZE, type, port);
}

static void add_u32(struct nlmsghdr *n, int type, const char *word, const char *want,
		    const char *arg)
{
	__u32 value;

	if (get_u32(&value, arg, 0))
		bad_value(word, want, arg);
	addattr32(n, REQUEST_SIZE, type, value);
}

static void add_ttl(struct nlmsghdr *n, const char *arg)
{
	__u8 ttl = 0;

	if (!strcasecmp(arg, "inherit"))
		addattr8(n, REQUEST_SIZE, IFLA_UDPTUN_TTL_INHERIT, 1);
	else if (!strcasecmp(arg, "auto") || !get_u8(&ttl, arg, 0))
		addattr8(n, REQUEST_SIZE, IFLA_UDPTUN_TTL, ttl);
	else
		bad_value("ttl", "1 to 255, \"auto\" or \"inherit\"", arg);
}

/* Names come first, in any letter case: "ef" is also a number, but not a valid TOS. */
static int get_tos(__u32 *tos, const char *arg)
{
	int id;

	/* Downwards, since 0 has its name only once another lookup has read rt_dsfield. */
	for (id = 255; id >= 0; id--) {
		const char *name = rtnl_dsfield_get_name(id);

		if (name && !strcasecmp(arg, name)) {
			*tos = id;
			return 0;
		}
	}
	return rtnl_dsfield_a2n(tos, arg);
}

static void add_tos(struct nlmsghdr *n, const char *arg)
{
	__u32 tos;

	if (!strcasecmp(arg, "inherit"))
		addattr8(n, REQUEST_SIZE, IFLA_UDPTUN_TOS_INHERIT, 1);
	else if (!get_tos(&tos, arg))
		addattr8(n, REQUEST_SIZE, IFLA_UDPTUN_TOS, tos);
	else
		bad_value("tos", "00 to fc, a DSCP name or \"inherit\"", arg);
}

static void add_name(struct nlmsghdr *n, int type, const char *word, const char *want,
		     const char * const *names, unsigned int count, const char *arg)
{
	unsigned int i;

	for (i = 0; i < count; i++) {
		if (!strcasecmp(arg, names[i])) {
			addattr8(n, REQUEST_SIZE, type, i);
			return;
		}
	}
	bad_value(word, want, arg);
}

/* A number, or the dotted form in which ip shows the key of a gre device. */
static void add_key(struct nlmsghdr *n, const char *arg)
{
	__be32 key;
	__u32 number;

	if (!get_u32(&number, arg, 0))
		key = htonl(number);
	else if (inet_pton(AF_INET, arg, &key) != 1)
		bad_value("key", "0 to 4294967295, or four dotted bytes", arg);
	addattr32(n, REQUEST_SIZE, IFLA_UDPTUN_KEY, key);
}

static void add_flowlabel(struct nlmsghdr *n, const char *arg)
{
	__u32 label;

	if (!strcasecmp(arg, "auto"))
		addattr8(n, REQUEST_SIZE, IFLA_UDPTUN_LABEL_POLICY, UDPTUN_LABEL_AUTO);
	else if (!strcasecmp(arg, "inherit"))
		addattr8(n, REQUEST_SIZE, IFLA_UDPTUN_LABEL_POLICY, UDPTUN_LABEL_INHERIT);
	else if (!get_u32(&label, arg, 16))
		addattr32(n, REQUEST_SIZE, IFLA_UDPTUN_LABEL, htonl(label));
	else
		bad_value("flowlabel", "0 to 0xfffff, \"auto\" or \"inherit\"", arg);
}

/* Returns false if the word is not a switch. */
static bool add_switch(struct nlmsghdr *n, __u64 *seen, const char *word)
{
	bool on = strncmp(word, "no", 2);
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(switches); i++) {
		if (!strcmp(on ? word : word + 2, switches[i].word)) {
			only_once(seen, switches[i].type, switches[i].word, word);
			addattr8(n, REQUEST_SIZE, switches[i].type, on);
			return true;
		}
	}
	return false;
}

/* Only what was typed is sent. The kernel has the defaults and checks the words together. */
static int udptun_parse_opt(struct link_util *lu, int argc, char **argv, struct nlmsghdr *n)
{
	__u64 seen = 0;

	for (; argc > 0; argc--, argv++) {
		const char *word = *argv;

		if (!strcmp(word, "local")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_LOCAL, word, *argv);
			add_address(n, IFLA_UDPTUN_LOCAL, IFLA_UDPTUN_LOCAL6, word, *argv);
		} else if (!strcmp(word, "remote")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_REMOTE, word, *argv);
			add_address(n, IFLA_UDPTUN_REMOTE, IFLA_UDPTUN_REMOTE6, word, *argv);
		} else if (!strcmp(word, "port")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_PORT, word, *argv);
			add_port(n, IFLA_UDPTUN_PORT, word, *argv);
		} else if (!strcmp(word, "dstport")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_DSTPORT, word, *argv);
			add_port(n, IFLA_UDPTUN_DSTPORT, word, *argv);
		} else if (!strcmp(word, "srcport")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_SRCPORT_MIN, word, *argv);
			add_port(n, IFLA_UDPTUN_SRCPORT_MIN, word, *argv);
			NEXT_ARG();
			add_port(n, IFLA_UDPTUN_SRCPORT_MAX, word, *argv);
		} else if (!strcmp(word, "dev")) {
			unsigned int link;

			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_LINK, word, *argv);
			link = ll_name_to_index(*argv);
			if (!link)
				exit(nodev(*argv));
			addattr32(n, REQUEST_SIZE, IFLA_UDPTUN_LINK, link);
		} else if (!strcmp(word, "nodev")) {
			only_once(&seen, IFLA_UDPTUN_LINK, "dev", word);
			addattr32(n, REQUEST_SIZE, IFLA_UDPTUN_LINK, 0);
		} else if (!strcmp(word, "ttl")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_TTL, word, *argv);
			add_ttl(n, *argv);
		} else if (!strcmp(word, "tos")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_TOS, word, *argv);
			add_tos(n, *argv);
		} else if (!strcmp(word, "df")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_DF, word, *argv);
			add_name(n, IFLA_UDPTUN_DF, word, "\"set\", \"unset\" or \"inherit\"",
				 df_names, ARRAY_SIZE(df_names), *argv);
		} else if (!strcmp(word, "flowlabel")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_LABEL, word, *argv);
			add_flowlabel(n, *argv);
		} else if (!strcmp(word, "key")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_KEY, word, *argv);
			add_key(n, *argv);
		} else if (!strcmp(word, "nokey")) {
			only_once(&seen, IFLA_UDPTUN_KEY, "key", word);
			addattr8(n, REQUEST_SIZE, IFLA_UDPTUN_KEYED, 0);
		} else if (!strcmp(word, "mode")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_MODE, word, *argv);
			add_name(n, IFLA_UDPTUN_MODE, word, "\"ip\" or \"ethernet\"",
				 mode_names, ARRAY_SIZE(mode_names), *argv);
		} else if (!strcmp(word, "timeout")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_TIMEOUT, word, *argv);
			add_u32(n, IFLA_UDPTUN_TIMEOUT, word, "0 to 65535 seconds, with no unit",
				*argv);
		} else if (!strcmp(word, "fwmark")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_FWMARK, word, *argv);
			add_u32(n, IFLA_UDPTUN_FWMARK, word, "0 to 0xffffffff", *argv);
		} else if (!strcmp(word, "keepalive")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_KEEPALIVE, word, *argv);
			add_u32(n, IFLA_UDPTUN_KEEPALIVE, word, "0 to 65535 seconds, with no unit",
				*argv);
		} else if (!strcmp(word, "from")) {
			NEXT_ARG();
			only_once(&seen, IFLA_UDPTUN_FROM, word, *argv);
			add_from(n, *argv);
		} else if (!add_switch(n, &seen, word)) {
			if (strcmp(word, "help"))
				fprintf(stderr, "udptun: unknown option \"%s\"\n", word);
			udptun_print_help(lu, argc, argv, stderr);
			return -1;
		}
	}
	return 0;
}

static __u8 u8_or_zero(const struct rtattr *rta)
{
	return rta ? rta_getattr_u8(rta) : 0;
}

static __u32 u32_or_zero(const struct rtattr *rta)
{
	return rta ? rta_getattr_u32(rta) : 0;
}

static void print_address(const char *key, const char *format, const struct rtattr *v4,
			  const struct rtattr *v6)
{
	const struct rtattr *rta = v4 ? v4 : v6;

	if (rta)
		print_string(PRINT_ANY, key, format,
			     format_host(v4 ? AF_INET : AF_INET6, RTA_PAYLOAD(rta), RTA_DATA(rta)));
}

static void print_from(const struct rtattr *rta)
{
	const __u8 *prefix = RTA_DATA(rta);
	int size = (int)RTA_PAYLOAD(rta) - 1;
	char text[INET6_ADDRSTRLEN + sizeof("/128")] = "any";

	if (size == sizeof(struct in_addr) || size == sizeof(struct in6_addr)) {
		inet_ntop(size == sizeof(struct in_addr) ? AF_INET : AF_INET6, prefix, text,
			  INET6_ADDRSTRLEN);
		if (prefix[size] != 8 * size)
			sprintf(text + strlen(text), "/%u", prefix[size]);
	} else if (RTA_PAYLOAD(rta)) {
		return;
	}
	print_string(PRINT_ANY, "from", "from %s ", text);
}

static void print_peer(struct rtattr *tb[])
{
	print_address("peer", "peer %s ", tb[IFLA_UDPTUN_PEER], tb[IFLA_UDPTUN_PEER6]);
	if (tb[IFLA_UDPTUN_PEER_PORT])
		print_uint(PRINT_ANY, "peer_port", "peer_port %u ",
			   rta_getattr_be16(tb[IFLA_UDPTUN_PEER_PORT]));
	if (tb[IFLA_UDPTUN_LAST_HEARD])
		print_lluint(PRINT_ANY, "last_heard", "last_heard %llums ",
			     rta_getattr_u64(tb[IFLA_UDPTUN_LAST_HEARD]));
	if (tb[IFLA_UDPTUN_MOVES])
		print_lluint(PRINT_ANY, "moves", "moves %llu ",
			     rta_getattr_u64(tb[IFLA_UDPTUN_MOVES]));
}

static void udptun_print_opt(struct link_util *lu, FILE *f, struct rtattr *tb[])
{
	unsigned int i;

	if (!tb)
		return;

	print_address("local", "local %s ", tb[IFLA_UDPTUN_LOCAL], tb[IFLA_UDPTUN_LOCAL6]);
	print_address("remote", "remote %s ", tb[IFLA_UDPTUN_REMOTE], tb[IFLA_UDPTUN_REMOTE6]);

	if (tb[IFLA_UDPTUN_PORT])
		print_uint(PRINT_ANY, "port", "port %u ", rta_getattr_be16(tb[IFLA_UDPTUN_PORT]));
	if (tb[IFLA_UDPTUN_DSTPORT])
		print_uint(PRINT_ANY, "dstport", "dstport %u ",
			   rta_getattr_be16(tb[IFLA_UDPTUN_DSTPORT]));
	if (tb[IFLA_UDPTUN_SRCPORT_MIN] && tb[IFLA_UDPTUN_SRCPORT_MAX]) {
		open_json_object("srcport");
		print_uint(PRINT_ANY, "min", "srcport %u ",
			   rta_getattr_be16(tb[IFLA_UDPTUN_SRCPORT_MIN]));
		print_uint(PRINT_ANY, "max", "%u ", rta_getattr_be16(tb[IFLA_UDPTUN_SRCPORT_MAX]));
		close_json_object();
	}

	if (tb[IFLA_UDPTUN_KEY])
		print_uint(PRINT_ANY, "key", "key %u ", rta_getattr_be32(tb[IFLA_UDPTUN_KEY]));
	if (tb[IFLA_UDPTUN_MODE] && rta_getattr_u8(tb[IFLA_UDPTUN_MODE]) < ARRAY_SIZE(mode_names))
		print_string(PRINT_ANY, "mode", "mode %s ",
			     mode_names[rta_getattr_u8(tb[IFLA_UDPTUN_MODE])]);

	if (u32_or_zero(tb[IFLA_UDPTUN_LINK]))
		print_string(PRINT_ANY, "dev", "dev %s ",
			     ll_index_to_name(rta_getattr_u32(tb[IFLA_UDPTUN_LINK])));

	if (u8_or_zero(tb[IFLA_UDPTUN_TTL_INHERIT]))
		print_string(PRINT_ANY, "ttl", "ttl %s ", "inherit");
	else if (u8_or_zero(tb[IFLA_UDPTUN_TTL]))
		print_uint(PRINT_ANY, "ttl", "ttl %u ", rta_getattr_u8(tb[IFLA_UDPTUN_TTL]));
	else
		print_string(PRINT_ANY, "ttl", "ttl %s ", "auto");

	if (u8_or_zero(tb[IFLA_UDPTUN_TOS_INHERIT]))
		print_string(PRINT_ANY, "tos", "tos %s ", "inherit");
	else if (u8_or_zero(tb[IFLA_UDPTUN_TOS]))
		print_0xhex(PRINT_ANY, "tos", "tos %#llx ", rta_getattr_u8(tb[IFLA_UDPTUN_TOS]));

	if (tb[IFLA_UDPTUN_DF] && rta_getattr_u8(tb[IFLA_UDPTUN_DF]) < ARRAY_SIZE(df_names))
		print_string(PRINT_ANY, "df", "df %s ",
			     df_names[rta_getattr_u8(tb[IFLA_UDPTUN_DF])]);

	if (tb[IFLA_UDPTUN_LABEL])
		print_0xhex(PRINT_ANY, "flowlabel", "flowlabel %#llx ",
			    rta_getattr_be32(tb[IFLA_UDPTUN_LABEL]));
	else if (u8_or_zero(tb[IFLA_UDPTUN_LABEL_POLICY]) == UDPTUN_LABEL_INHERIT)
		print_string(PRINT_ANY, "flowlabel", "flowlabel %s ", "inherit");

	if (u32_or_zero(tb[IFLA_UDPTUN_FWMARK]))
		print_0xhex(PRINT_ANY, "fwmark", "fwmark %#llx ",
			    rta_getattr_u32(tb[IFLA_UDPTUN_FWMARK]));

	if (u32_or_zero(tb[IFLA_UDPTUN_KEEPALIVE]))
		print_uint(PRINT_ANY, "keepalive", "keepalive %u ",
			   rta_getattr_u32(tb[IFLA_UDPTUN_KEEPALIVE]));
	if (u32_or_zero(tb[IFLA_UDPTUN_TIMEOUT]))
		print_uint(PRINT_ANY, "timeout", "timeout %u ",
			   rta_getattr_u32(tb[IFLA_UDPTUN_TIMEOUT]));

	for (i = 0; i < ARRAY_SIZE(switches); i++) {
		bool on = u8_or_zero(tb[switches[i].type]);

		if (!tb[switches[i].type])
			continue;
		print_bool(PRINT_JSON, switches[i].word, NULL, on);
		print_string(PRINT_FP, NULL, on ? "%s " : "no%s ", switches[i].word);
	}

	if (tb[IFLA_UDPTUN_FROM])
		print_from(tb[IFLA_UDPTUN_FROM]);

	print_peer(tb);
}

struct link_util udptun_link_util = {
	.id		= "udptun",
	.maxattr	= IFLA_UDPTUN_MAX,
	.parse_opt	= udptun_parse_opt,
	.print_opt	= udptun_print_opt,
	.print_help	= udptun_print_help,
};
