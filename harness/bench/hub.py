# SPDX-License-Identifier: GPL-2.0
"""What a crowd of keys on one port costs: to create, to delete, and for the packets of another."""

from collections.abc import Callable, Iterator

from . import Sample, Values, streams, tunnels
from .ends import Link
from .meters import FULL, Meter

CASE = "virtual/hub/keys"
CROWDS = 1000, 10_000
GROUP = 7
ROUND_TRIPS = 1024


def cost(meter: Meter, units: int, action: Callable[[], object]) -> float:
    """Return the instructions of an action, for each of its units."""
    with meter.window(FULL):
        action()
    return float(meter.reading(units)["values"]["instructions"])


def round_trip(link: Link, meter: Meter) -> Values:
    """Count the instructions of a request and its response."""
    streams.round_trips("TCP_RR", link, ROUND_TRIPS, meter)
    return dict(meter.reading(ROUND_TRIPS)["values"])


def crowd(link: Link, keys: int, rounds: int, meter: Callable[[], Meter]) -> Iterator[Values]:
    """Fill the near end's port up to `keys`, and yield the values of each round."""
    shell, others = link.near.shell, keys - 1
    words = f"up group {GROUP} type udptun local 192.0.2.1 port {tunnels.PORT} roaming timeout 75"
    commands = [f"link add site{n} {words} key {tunnels.KEY + 1 + n}" for n in range(others)]
    create = cost(meter(), others, lambda: shell.ip(commands))
    first, *rest = [round_trip(link, meter()) for _ in range(rounds)]
    delete = cost(meter(), others, lambda: shell.run(f"ip link del group {GROUP}"))
    yield first | {"create": create, "delete": delete}
    yield from rest


def samples(rounds: int, meter: Callable[[], Meter]) -> Iterator[Sample]:
    """Measure one key alone, and then among each crowd. A crowd is made only once."""
    with tunnels.Veths() as veths:
        link = veths.tunnel("keyed")
        series = {"1 key": [round_trip(link, meter()) for _ in range(rounds)]}
        series |= {f"{keys} keys": list(crowd(link, keys, rounds, meter)) for keys in CROWDS}
    for subject, all_values in series.items():
        for number, values in enumerate(all_values):
            yield {"case": CASE, "subject": subject, "round": number, "values": values}
