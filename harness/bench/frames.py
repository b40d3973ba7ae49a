# SPDX-License-Identifier: GPL-2.0
"""Loads of frames from pktgen, most of 64 bytes.

The frames are for an IP address that no one has, so a receiver drops them once it has looked for
a route. Those for the Ethernet address NOBODY stop at the card's filter, and cost nothing.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import Failed, Unavailable, Values
from .ends import End, Link
from .meters import BLANK, FULL, Meter

NOBODY = "00:00:5e:00:53:ff"
PKTGEN = "/proc/net/pktgen"
XDP_PROGRAMS = Path(__file__).with_name("xdp.bpf.o")
# The sender sleeps between bursts. Flat out it would spin on a full ring, which counts as work.
PACED = ("burst 64", "delay 500000")
# Each burst comes from the next address, and so goes to any queue.
FLOWS = ("src_min 192.0.2.128", "src_max 192.0.2.191")
# As little work for the sender as can be.
FLOOD = ("burst 32", "clone_skb 1000")
# Enough to use every descriptor of the largest ring.
WARM_UP = 4096 + 256


@contextmanager
def pktgen(end: End, *settings: str) -> Iterator[Callable[..., tuple[int, float]]]:
    """Yield a function that sends to an address, and returns the frames sent and the seconds.

    It may send up to a burst more than it is asked to.
    """
    shell, control = end.shell, f"{PKTGEN}/{end.device}"

    def send(
        count: int, to: str, meter: Meter | None = None, sign: int = FULL
    ) -> tuple[int, float]:
        shell.run(f"echo count {count} >{control} && echo dst_mac {to} >{control}")
        with (meter or Meter()).window(sign):
            shell.run(f"echo start >{PKTGEN}/pgctrl")
        result = shell.run(f"grep Result: {control}")
        if (
            not (sent := re.match(r"Result: OK: (\d+)\S* usec, (\d+) ", result))
            or int(sent[2]) < count
        ):
            raise Failed(f"pktgen did not send {count} frames: {result}")
        return int(sent[2]), int(sent[1]) / 1e6

    shell.run(f"[ -d {PKTGEN} ] || modprobe pktgen")
    with ExitStack() as undo:
        shell.run(f"echo add_device {end.device} >{PKTGEN}/kpktgend_0")
        undo.callback(shell.attempt, f"echo rem_device_all >{PKTGEN}/kpktgend_0")
        for setting in ("pkt_size 60", "dst 192.0.2.99", "flag NO_TIMESTAMP", *settings):
            shell.run(f"echo {setting} >{control}")
        yield send


@contextmanager
def whole_bursts(link: Link) -> Iterator[None]:
    """Keep the byte queue limits from cutting a burst short."""
    with ExitStack() as undo:
        for end in link.near, link.far:
            for queue in range(end.queues()):
                limit = end.sysfs(f"queues/tx-{queue}/byte_queue_limits/limit_min")
                undo.callback(end.shell.attempt, f"echo {end.shell.read(limit)} >{limit}")
                end.shell.run(f"echo 1000000 >{limit}")
        yield


@contextmanager
def expect(count: int, counter: Callable[[], int]) -> Iterator[None]:
    """Check that a counter grows by `count`, give or take a stray packet such as ARP."""
    before = counter()
    yield
    if not count <= (seen := counter() - before) <= count + 16:
        raise Failed(f"expected {count} frames {counter.__name__.replace('_', ' ')}, saw {seen}")


def has_native_xdp(end: End) -> bool:
    """Tell whether the driver runs a program itself, as all do but the C e1000."""
    return not end.shell.run(f"readlink {end.sysfs('device/driver')}").endswith("/e1000")


@contextmanager
def xdp(link: Link, program: str) -> Iterator[None]:
    """Run an XDP program: in the driver, or else in the stack."""
    end = link.near
    attach = f"ip link set {end.device} {'xdpdrv' if has_native_xdp(end) else 'xdpgeneric'}"
    if not XDP_PROGRAMS.exists():
        raise Unavailable(f"{XDP_PROGRAMS.name} has not been built")
    success, output = end.shell.attempt(f"{attach} object {XDP_PROGRAMS} program {program}")
    if not success:
        raise (Unavailable if "not support" in output else Failed)(output)
    try:
        # Attaching and detaching may reset the card.
        link.wait()
        yield
    finally:
        end.shell.attempt(f"{attach} off")
    link.wait()


def tx64(link: Link, count: int, meter: Meter) -> Values:
    """Send in bursts. The counted frames are for nobody, so the far end does no work."""
    each_queue = f"queue_map_max {link.near.queues() - 1}"
    with whole_bursts(link), pktgen(link.near, *PACED, each_queue) as send:
        with expect(WARM_UP, link.far.at_ip):
            send(WARM_UP, link.far.mac())
        with expect(count + 128, link.near.on_cable):
            send(64, NOBODY, meter, BLANK)
            send(count + 64, NOBODY, meter)
    return {}


def receive(link: Link, count: int, meter: Meter, *settings: str) -> None:
    """Receive in bursts. In the blank the far end does the same work, for nobody."""
    flows = FLOWS if link.near.queues() > 1 else ()
    settings = (*PACED, *flows, f"src_mac {NOBODY}", *settings)
    with whole_bursts(link), pktgen(link.far, *settings) as send:
        with expect(WARM_UP + count, link.near.from_driver):
            send(WARM_UP, link.near.mac())
            send(count, NOBODY, meter, BLANK)
            send(count, link.near.mac(), meter)


def rx64(link: Link, count: int, meter: Meter) -> Values:
    """Receive bursts as far as IP."""
    with expect(WARM_UP + count, link.near.at_ip):
        receive(link, count, meter)
    return {}


def rx1518(link: Link, count: int, meter: Meter) -> Values:
    """Receive bursts of full frames, which no driver copies, as far as IP."""
    with expect(WARM_UP + count, link.near.at_ip):
        receive(link, count, meter, "pkt_size 1514", "delay 2000000")
    return {}


def xdp_drop(link: Link, count: int, meter: Meter) -> Values:
    """Drop bursts in XDP."""
    with xdp(link, "drop"), expect(0, link.near.at_ip):
        receive(link, count, meter)
    return {}


def xdp_tx(link: Link, count: int, meter: Meter) -> Values:
    """Return bursts from XDP to their source address, which is nobody's."""
    with xdp(link, "reflect"), expect(WARM_UP + count, link.near.on_cable):
        receive(link, count, meter)
    return {}


def flood(sender: End, to: End, count: int, counter: Callable[[], int], *settings: str) -> Values:
    """Send flat out. Only the frames that reach the counter make the rate."""
    with pktgen(sender, *settings) as send:
        send(count // 16, to.mac())
        time.sleep(0.05)
        before = counter()
        count, seconds = send(count, to.mac())
        arrived = min(counter() - before, count)
    if arrived < count // 100:
        raise Failed(f"only {arrived} of {count} frames arrived")
    return {"kpps": arrived / seconds / 1000, "arrived": 100 * arrived / count}


def tx64_flood(link: Link, count: int, _: Meter) -> Values:
    """Send flat out, with a new packet and a doorbell for each frame."""
    return flood(link.near, link.far, count, link.far.at_ip)


def rx64_flood(link: Link, count: int, _: Meter) -> Values:
    """Receive a flood as far as IP."""
    return flood(link.far, link.near, count, link.near.at_ip, *FLOOD)


def xdp_drop_flood(link: Link, count: int, _: Meter) -> Values:
    """Drop a flood in XDP."""
    with xdp(link, "drop"):
        return flood(link.far, link.near, count, link.near.from_driver, *FLOOD)


def xdp_tx_flood(link: Link, count: int, _: Meter) -> Values:
    """Return a flood from XDP to the far end."""
    with xdp(link, "reflect"):
        return flood(link.far, link.near, count, link.far.at_ip, *FLOOD)
