# SPDX-License-Identifier: GPL-2.0
"""Share the blocks that profile.c has counted among the guest's functions."""

import re
import subprocess
from bisect import bisect_right
from collections import Counter

# A driver's own are its module and the Rust that it calls, not the C of the stack.
RUST_DRIVER = re.compile(r"\[rust_\w+\] |\S+ (rust_helper_|.*\bkernel::)")
C_TUNNELS = "bareudp|act_tunnel_key|fou|ipip|gre|ip_gre|ip_tunnel|tunnel4"
C_DRIVER = re.compile(rf"\[(e1000|igb|{C_TUNNELS})\] ")
RUST_SUBJECTS = ("rust", "udptun", "keyed", "crowd")
PAGE = 4096


def is_own(subject: str, function: str) -> bool:
    """Tell whether a function is part of the subject's driver."""
    return bool((RUST_DRIVER if subject in RUST_SUBJECTS else C_DRIVER).match(function))


class Symbols:
    """The functions of a kernel and its modules, from its /proc/kallsyms."""

    def __init__(self, kallsyms: str) -> None:
        plain = subprocess.check_output(["c++filt", "-i"], input=kallsyms, text=True)
        found = re.findall(r"(?m)^(\w+) [tTwW] ([^\t\n]+)\t?(.*)", plain)
        self.table = sorted((int(at, 16), module or "[kernel]", name) for at, name, module in found)

    def function_at(self, address: int) -> str:
        """Name the function, after its module."""
        after = bisect_right(self.table, address, key=lambda entry: entry[0])
        if not after:
            return "[user] programs"
        start, module, name = self.table[after - 1]
        # Code that has been freed, such as a BPF program, lies past the end of some module.
        is_last = after == len(self.table) or self.table[after][1] != module
        if is_last and address // PAGE != start // PAGE:
            return "[freed] programs"
        return f"{module} {name}"

    def functions(self, blocks: dict[int, float]) -> dict[str, float]:
        """Add up the instructions of each function's blocks."""
        sums = Counter[str]()
        for address, count in blocks.items():
            sums.update({self.function_at(address): count})
        return dict(sums)
