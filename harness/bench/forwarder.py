# SPDX-License-Identifier: GPL-2.0
"""Count the instructions of the forwarder sample, beside pktgen and tc mirred.

Runs in a guest that has four cards on two cables, all with the Rust driver:

    source ==== inside [forwarder] outside ==== sink

Only a promiscuous card takes the frames, so the sink does no work, nor does the inside in a blank.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import Failed, Values, cases
from .ends import End, Link, Shell, wait_for
from .frames import NOBODY, expect, pktgen, whole_bursts
from .meters import BLANK, FULL, Counter, Monitor
from .sampling import add_options, emit, exit_on_failure, turns

ROOT = Path("/sys/kernel/config/rust_forwarder")
NAMES = ("source", "inside", "outside", "sink")
BURST = 256
# Long enough for the slowest setting to finish one burst before the next.
PAUSE = 0.02
# QEMU's card takes nothing for a second after its filter has changed.
DEAF = 1.1
NULL_STAGES = ["add null"] * 5
RULES = ";".join(
    "deny " + " ".join(f"203.0.113.{16 * rule + 4 * leaf}/30" for leaf in range(4))
    for rule in range(16)
)


@contextmanager
def forwarder(ports: str, batch: int, *stages: str) -> Iterator[Path]:
    """Yield the directory of a new forwarder."""
    directory = ROOT / ports.replace(" ", "-")
    directory.mkdir()
    try:
        for command in stages:
            (directory / "stages").write_text(command)
        (directory / "batch").write_text(str(batch))
        (directory / "ports").write_text(ports)
        yield directory
    finally:
        directory.rmdir()


class Bench(ExitStack):
    """The four cards, and one method for each case."""

    def __init__(self, qemu: Monitor, count: int) -> None:
        super().__init__()
        self.qemu, self.count = qemu, count
        self.shell = self.enter_context(Shell())
        self.shell.run("modprobe -a rust_e1000 rust_igb rust_forwarder")
        cards = sorted(
            Path("/sys/class/net").glob("eth*"), key=lambda c: (c / "address").read_text()
        )
        for card, name in zip(cards, NAMES, strict=True):
            self.shell.run(f"ethtool -G {card.name} rx 4096 tx 4096")
            self.shell.run(f"ip link set {card.name} name {name} addrgenmode none up")
        ends = [End(self.shell, name, "") for name in NAMES]
        self.source, _, self.outside, _ = ends
        wait_for("the links", lambda: all(self.shell.read(e.sysfs("carrier")) == "1" for e in ends))
        self.enter_context(whole_bursts(Link(self.source, self.outside)))

    def check_order(self) -> None:
        """Fail unless numbered frames cross both cables and the forwarder, all and in order."""
        for batch in cases.BATCHES:
            with (
                forwarder("sink", batch, "add sequence") as sink,
                forwarder("inside outside", batch, *NULL_STAGES),
                forwarder("source", batch) as source,
            ):
                time.sleep(DEAF)
                for _ in range(4):
                    (source / "generate").write_text("1000")
                    time.sleep(PAUSE)
                if (tally := (sink / "sequence").read_text()) != "seen=4000 skipped=0 late=0\n":
                    raise Failed(f"4000 frames in batches of {batch} gave {tally}")

    def cost(self, count: int, full: Callable[[], object], blank: Callable[[], object]) -> float:
        """Return the instructions for each of `count` frames."""
        meter = Counter(self.qemu, Path(), None)
        for sign, work in (BLANK, blank), (FULL, full):
            with meter.window(sign):
                work()
                time.sleep(PAUSE)
        return meter.instructions / count

    def sending(self, send: Callable[[int], object]) -> float:
        """Return what a generator costs."""
        time.sleep(DEAF)
        send(self.count)
        with expect(self.count + 2 * BURST, self.source.on_cable):
            return self.cost(self.count, lambda: send(self.count + BURST), lambda: send(BURST))

    def generate(self, subject: str) -> Values:
        """Send new frames flat out. In a burst pktgen sends one frame again, with one number."""
        values = {}
        for batch in cases.BATCHES:
            if subject == "rust":
                with forwarder("source", batch) as it:
                    file = it / "generate"
                    cost = self.sending(lambda n: file.write_text(str(n)))  # noqa: B023
            elif subject == "pktgen burst" or batch == 1:
                with pktgen(self.source, f"burst {batch}") as send:
                    cost = self.sending(lambda n: send(n, NOBODY))  # noqa: B023
            values[f"batch{batch}"] = cost
        return values

    @contextmanager
    def traffic(self, count: int, burst: int = BURST) -> Iterator[Callable[[int], float]]:
        """Yield a function that gives what the inside now costs, and checks how many got out."""
        delay = int(1e9 * (PAUSE if burst > 1 else PAUSE / 20))
        with pktgen(self.source, f"burst {burst}", f"delay {delay}") as send:
            time.sleep(DEAF)
            blank = self.cost(count, lambda: send(count, NOBODY), lambda: None)

            def measure(forwarded: int) -> float:
                time.sleep(DEAF)
                send(4 * burst, NOBODY)
                with expect(forwarded, self.outside.on_cable):
                    return self.cost(count, lambda: send(count, NOBODY), lambda: None) - blank

            yield measure

    @contextmanager
    def mirred(self, subject: str) -> Iterator[None]:
        """Forward with tc, to the default queueing discipline or to none."""
        redirect = "mirred egress redirect dev outside"
        steps = [
            ("ip link set inside promisc on", "ip link set inside promisc off"),
            ("tc qdisc add dev inside ingress", "tc qdisc del dev inside ingress"),
            (
                f"tc filter add dev inside ingress matchall action {redirect}",
                ":",
            ),
        ]
        if subject == "mirred noqueue":
            steps += [("tc qdisc add dev outside root noqueue", "tc qdisc del dev outside root")]
        with ExitStack() as undo:
            for do, revert in steps:
                self.shell.run(do)
                undo.callback(self.shell.run, revert)
            yield

    def forward(self, subject: str) -> Values:
        """Forward bursts, with the receive and the transmit of the cards' driver."""
        values = {}
        with self.traffic(self.count) as measure:
            if subject != "rust":
                with self.mirred(subject):
                    cost = measure(self.count)
                return {f"batch{batch}": cost for batch in cases.BATCHES}
            for batch in cases.BATCHES:
                with forwarder("inside outside", batch):
                    values[f"batch{batch}"] = measure(self.count)
        return values

    def sparse(self, subject: str) -> Values:
        """Forward frames that come one at a time."""
        count = self.count // 16
        with (
            self.traffic(count, burst=1) as measure,
            forwarder("inside outside", 32) if subject == "rust" else self.mirred(subject),
        ):
            return {"instructions": measure(count)}

    def stages(self, subject: str) -> Values:
        """Forward through five null stages, or through none."""
        values = {}
        stages = NULL_STAGES if subject == "rust" else []
        # The difference is under one percent, which takes a longer run to resolve.
        count = 4 * self.count
        with self.traffic(count) as measure:
            for batch in 1, 32:
                with forwarder("inside outside", batch, *stages):
                    values[f"batch{batch}"] = measure(count)
        return values

    def recovery(self, subject: str) -> Values:
        """Have the last stage fail on every frame, or else be revoked, which drops them too."""
        values = {}
        for kind, count in ("null", self.count), ("firewall", self.count // 8):
            with self.traffic(max(count, BURST)) as measure:
                with forwarder("inside outside", 1, *NULL_STAGES[1:], f"add {kind}") as it:
                    if kind == "firewall":
                        (it / "rules").write_text(RULES)
                    (it / "stages").write_text(
                        "fail 4 9999999" if subject == "rust" else "revoke 4"
                    )
                    values[kind] = measure(0)
                    if " lost=0 " not in (stats := (it / "stats").read_text()):
                        raise Failed(f"the forwarder fell behind: {stats}")
        return values


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(prog="python3 -m bench.forwarder", description=__doc__)
    add_options(parser)
    parser.add_argument("--qmp", required=True, type=Path, help="the monitor of our QEMU")
    parser.add_argument("cases", nargs="+")
    args = parser.parse_args()

    count = BURST * max(round(32 * args.scale), 1)
    with exit_on_failure(), Bench(Monitor(args.qmp), count) as bench:
        bench.check_order()
        for case in args.cases:
            load = case.rpartition("/")[2]
            for number, subject in turns(("rust", *cases.FORWARDER_PEERS[load]), args.rounds):
                turn = {"case": case, "subject": subject, "round": number, "unit": "frame"}
                emit(turn | {"values": getattr(bench, load)(subject)})


if __name__ == "__main__":
    main()
