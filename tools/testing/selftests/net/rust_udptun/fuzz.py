#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# stress: a tenth
"""Random input for the tunnel's two parsers, from SEED.

With STRESS=1 that is 10,000 netlink requests and 1,000,000 datagrams, divided by STRESS_DIVISOR.
Otherwise it is a sample.
"""

import fuzz_datagrams
import fuzz_netlink
import rig

if __name__ == "__main__":
    rig.main(vars(fuzz_netlink) | vars(fuzz_datagrams))
