// SPDX-License-Identifier: GPL-2.0

#include <net/checksum.h>

__rust_helper __sum16 rust_helper_csum_tcpudp_magic(__be32 saddr, __be32 daddr,
						    __u32 len, __u8 proto,
						    __wsum sum)
{
	return csum_tcpudp_magic(saddr, daddr, len, proto, sum);
}

__rust_helper __sum16 rust_helper_csum_fold(__wsum sum)
{
	return csum_fold(sum);
}
