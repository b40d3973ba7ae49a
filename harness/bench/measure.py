# SPDX-License-Identifier: GPL-2.0
"""Run the cases on this machine, as root, and print a line of JSON for each sample.

The card is taken from its driver meanwhile, so the far end must be reached some other way.
"""

import argparse
import os
import shlex
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from . import Failed, Sample, Unavailable, cases, hub, present80, tunnels
from .card import Card
from .ends import Link
from .meters import Counter, Marks, Meter, Monitor
from .sampling import add_options, emit, exit_on_failure, turns


@dataclass
class Session:
    """How to measure."""

    rounds: int
    scale: float
    marks: Marks | None
    qemu: Monitor | None
    logs: Path

    def sample(self, case: str, link: Link, registers: range | None) -> Sample:
        """Run one case once."""
        load = cases.LOADS[case.split("/")[2]]
        # The tunnels differ by a few percent, which takes longer runs to resolve.
        count = load.scaled(self.scale * (3 if case.startswith("virtual/tunnel") else 1))
        meter = Counter(self.qemu, self.logs, registers, self.marks) if self.qemu else Meter()
        try:
            values = load.run(link, count, meter)
        except Failed as error:
            raise Failed(f"{case}: {error}") from None
        sample = meter.reading(count)
        values |= sample.get("values", {})
        return sample | {"values": values, "unit": load.unit}

    def visit(self, card: Card, chosen: list[str], number: int, subject: str) -> None:
        """Run every case of the card on one driver."""
        turn = {"subject": subject, "round": number}
        traffic = [case for case in chosen if not case.endswith("/memory")]
        card.bind(subject)
        for case in set(chosen) - set(traffic):
            emit({"case": case, **turn, "values": card.memory(), "unit": "interface"})
            card.bind(subject)
        for group, members in groupby(traffic, lambda case: case.split("/")[1]):
            names = list(members)
            try:
                with card.set_up(group, subject) as link:
                    for case in names:
                        try:
                            sample = self.sample(case, link, card.registers())
                        except Unavailable as reason:
                            sample = {"unavailable": str(reason)}
                        emit({"case": case, **turn, **sample})
            except Unavailable as reason:
                for case in names:
                    emit({"case": case, **turn, "unavailable": str(reason)})

    def over_veth(self, chosen: list[str]) -> None:
        """Run the cases of the tunnels."""
        subjects = [kind for kind in tunnels.SUBJECTS if self.qemu or kind != "crowd"]
        traffic = [case for case in chosen if not case.endswith("/memory")]
        with tunnels.Veths() as veths:
            for case in set(chosen) - set(traffic):
                for number, kind in turns(("udptun", "bareudp", "fou"), min(self.rounds, 2)):
                    turn = {"case": case, "subject": kind, "round": number}
                    emit(turn | {"values": veths.memory(kind), "unit": "interface"})
            links = {kind: veths.tunnel(kind) for kind in subjects if traffic}
            for case in traffic:
                for number, kind in turns(subjects, self.rounds):
                    sample = self.sample(case, links[kind], None)
                    emit({"case": case, "subject": kind, "round": number, **sample})


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(prog="python3 -m bench.measure", description=__doc__)
    parser.add_argument("--card", required=True, help="PCI address of the card under test")
    parser.add_argument("--far", required=True, help="prefix that runs a command at the far end")
    parser.add_argument("--far-device", required=True, help="the far end's interface")
    add_options(parser)
    parser.add_argument("--qmp", type=Path, help="the monitor of a QEMU that counts instructions")
    parser.add_argument("--logs", default=".", type=Path, help="where that QEMU may write")
    parser.add_argument("--profile", action="store_true", help="that QEMU has profile.c")
    parser.add_argument("cases", nargs="*", help="default: all")
    args = parser.parse_args()

    clock = "virtual" if args.qmp else "real"
    try:
        chosen = [case for case in cases.select(args.cases) if cases.guest_for(case) == clock]
        if not chosen or args.rounds < 1 or args.scale <= 0:
            raise ValueError(f"nothing to measure in {clock} time")
    except ValueError as error:
        parser.error(str(error))
    on_veth = [case for case in chosen if "/tunnel/" in case]
    on_cipher = [case for case in chosen if "/present80/" in case]
    on_card = [case for case in chosen if case not in [*on_veth, *on_cipher, hub.CASE]]

    with exit_on_failure():
        qemu = Monitor(args.qmp) if args.qmp else None
        marks = Marks() if args.profile else None
        session = Session(args.rounds, args.scale, marks, qemu, args.logs)
        setup = {"kernel": os.uname().release, "rounds": args.rounds, "scale": args.scale}
        emit({"setup": setup})
        if on_card:
            with Card(args.card, shlex.split(args.far), args.far_device) as card:
                for number, subject in turns(["rust", "c"], args.rounds):
                    session.visit(card, on_card, number, subject)
        if on_veth:
            session.over_veth(on_veth)
        for case in on_cipher:
            for sample in present80.samples(case, args.rounds, args.scale):
                emit(sample)
        if qemu and hub.CASE in chosen:
            for sample in hub.samples(args.rounds, partial(Counter, qemu, args.logs, None)):
                emit(sample)
        if marks:
            emit({"kallsyms": Path("/proc/kallsyms").read_text()})


if __name__ == "__main__":
    main()
