// SPDX-License-Identifier: GPL-2.0

#include <linux/jiffies.h>

__rust_helper u64 rust_helper_get_jiffies_64(void)
{
	return get_jiffies_64();
}
