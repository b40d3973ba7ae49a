// SPDX-License-Identifier: GPL-2.0

#include <linux/cpumask.h>
#include <linux/device.h>
#include <linux/interrupt.h>

__rust_helper int rust_helper_dev_to_node(struct device *dev)
{
	return dev_to_node(dev);
}

__rust_helper unsigned int rust_helper_num_online_cpus(void)
{
	return num_online_cpus();
}

__rust_helper unsigned int rust_helper_cpumask_local_spread(unsigned int i,
							    int node)
{
	return cpumask_local_spread(i, node);
}

__rust_helper int rust_helper_irq_set_affinity(unsigned int irq,
					       const struct cpumask *cpumask)
{
	return irq_set_affinity(irq, cpumask);
}
