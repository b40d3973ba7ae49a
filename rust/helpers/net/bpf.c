// SPDX-License-Identifier: GPL-2.0

#include <linux/bpf.h>
#include <linux/bpf_trace.h>
#include <linux/filter.h>

__rust_helper void rust_helper_bpf_prog_put(struct bpf_prog *prog)
{
	bpf_prog_put(prog);
}

__rust_helper bool
rust_helper_bpf_prog_xdp_has_frags_get(const struct bpf_prog *prog)
{
	return prog->aux->xdp_has_frags;
}

__rust_helper void rust_helper_trace_xdp_exception(const struct net_device *dev,
						   const struct bpf_prog *prog,
						   u32 action)
{
	trace_xdp_exception(dev, prog, action);
}

__rust_helper struct bpf_redirect_info *rust_helper_bpf_net_ctx_get_ri(void)
{
	return bpf_net_ctx_get_ri();
}
