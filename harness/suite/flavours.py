# SPDX-License-Identifier: GPL-2.0
"""How the tests treat each flavour of kernel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    """What a kernel offers the tests, and what they must tell it. The defaults are for ours."""

    kunit: bool = True
    leak_scan: bool = True
    every_program: bool = True  # Otherwise a run with no names leaves the choice to stock.py.
    kernel_args: tuple[str, ...] = ()
    note: str = ""  # Sets its results and logs apart.


STOCK = Traits(
    kunit=False,
    leak_scan=False,
    every_program=False,
    # The tests map the registers of a card that has a driver.
    kernel_args=("iomem=relaxed",),
    note="stock",
)


def traits_of(flavour: str) -> Traits:
    """Describe a flavour."""
    return STOCK if flavour == "stock" else Traits()
