/* SPDX-License-Identifier: GPL-2.0 */
/* The functions that ip exports and the plug-in calls, and stand-ins for its inline ones. */
#ifndef COMPAT_UTILS_H
#define COMPAT_UTILS_H

#include <stdbool.h>
#include <string.h>
#include <arpa/inet.h>
#include <linux/rtnetlink.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* The command line */

void incomplete_command(void) __attribute__((noreturn));
void invarg(const char *why, const char *arg) __attribute__((noreturn));
void duparg(const char *word, const char *arg) __attribute__((noreturn));
int nodev(const char *name);
int get_u8(__u8 *value, const char *arg, int base);
int get_u32(__u32 *value, const char *arg, int base);
int get_be16(__be16 *value, const char *arg, int base);
unsigned int ll_name_to_index(const char *name);

#define NEXT_ARG()				\
	do {					\
		if (argc < 2)			\
			incomplete_command();	\
		argc--;				\
		argv++;				\
	} while (0)

/* Attributes */

int addattr_l(struct nlmsghdr *n, int maxlen, int type, const void *data, int len);
int addattr8(struct nlmsghdr *n, int maxlen, int type, __u8 value);
int addattr16(struct nlmsghdr *n, int maxlen, int type, __u16 value);
int addattr32(struct nlmsghdr *n, int maxlen, int type, __u32 value);

#define rta_getattr_u8(rta)	(*(const __u8 *)RTA_DATA(rta))
#define rta_getattr_u32(rta)	(*(const __u32 *)RTA_DATA(rta))
#define rta_getattr_be16(rta)	ntohs(*(const __be16 *)RTA_DATA(rta))
#define rta_getattr_be32(rta)	ntohl(*(const __be32 *)RTA_DATA(rta))

static inline __u64 rta_getattr_u64(const struct rtattr *rta)
{
	__u64 value;

	memcpy(&value, RTA_DATA(rta), sizeof(value));
	return value;
}

/* Output */

enum output_type { PRINT_FP = 1, PRINT_JSON = 2, PRINT_ANY = 4 };
enum color_attr { COLOR_NONE = 6 };

const char *format_host(int family, int len, const void *addr);
const char *ll_index_to_name(unsigned int index);
void open_json_object(const char *key);
void close_json_object(void);
int print_color_string(enum output_type to, enum color_attr color, const char *key,
		       const char *format, const char *value);
int print_color_uint(enum output_type to, enum color_attr color, const char *key,
		     const char *format, unsigned int value);
int print_color_lluint(enum output_type to, enum color_attr color, const char *key,
		       const char *format, unsigned long long value);
int print_color_0xhex(enum output_type to, enum color_attr color, const char *key,
		      const char *format, unsigned long long value);
int print_color_bool(enum output_type to, enum color_attr color, const char *key,
		     const char *format, bool value);

#define print_string(to, ...)	print_color_string(to, COLOR_NONE, __VA_ARGS__)
#define print_uint(to, ...)	print_color_uint(to, COLOR_NONE, __VA_ARGS__)
#define print_lluint(to, ...)	print_color_lluint(to, COLOR_NONE, __VA_ARGS__)
#define print_0xhex(to, ...)	print_color_0xhex(to, COLOR_NONE, __VA_ARGS__)
#define print_bool(to, ...)	print_color_bool(to, COLOR_NONE, __VA_ARGS__)

#endif
