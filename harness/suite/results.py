# SPDX-License-Identifier: GPL-2.0
"""Counts results, and finds them in what a guest prints."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from guest import NICS

from . import ktap
from .ktap import Result

# What guest/selftests does after the last program.
LEAK_SCAN = "kmemleak"
# What the debug kernel logs when Rust frees a packet and no one has said why.
IMPLICIT_DROP = re.compile(r"(?m)^.*a packet went out of scope with no drop reason.*$")


def implicit_drops(console: str) -> str:
    """Return the log of packets dropped with no reason. KUnit, which runs earlier, may do that."""
    return "\n".join(IMPLICIT_DROP.findall(console.partition("selftests: begin")[2]))


class Tally:
    """Counts results from any thread, and shows each as it comes."""

    def __init__(self) -> None:
        self.results: list[Result] = []
        self.lock = threading.Lock()
        self.start = time.monotonic()

    def say(self, text: str) -> None:
        """Print a line of progress."""
        minutes, seconds = divmod(int(time.monotonic() - self.start), 60)
        with self.lock:
            print(f"{minutes:2}:{seconds:02} {text}", flush=True)

    def add(self, result: Result) -> None:
        """Count one result, and show it."""
        self.results.append(result)
        word = {"pass": "ok  ", "fail": "FAIL", "skip": "skip"}[result.verdict]
        detail = "".join(f"\n        {line}" for line in result.detail.splitlines()[-200:])
        self.say(f"{word} {result.name}{detail}")

    def add_many(self, name: str, results: list[Result]) -> None:
        """Count many results, and show those that passed as one line."""
        passed = [result for result in results if result.verdict == "pass"]
        self.results += passed
        self.say(f"ok   {name}: {len(passed)} cases")
        for result in results:
            if result.verdict != "pass":
                self.add(result)

    def summary(self) -> tuple[str, bool]:
        """Return the last line of the run, and whether the run succeeded."""
        count = Counter(result.verdict for result in self.results)
        line = f"{count['pass']} passed, {count['fail']} failed"
        line += f", {count['skip']} skipped" if count["skip"] else ""
        return line, count["pass"] > 0 and not count["fail"]


@dataclass
class Transcript:
    """Splits a guest's output into programs, at the marks that guest/selftests prints."""

    guest: str
    waiting: list[str]
    report: Callable[[Result], None]
    # What sets this run apart from others of the same programs, and where its comments go.
    mode: str = ""
    comment: Callable[[str], object] = str
    current: ktap.Program | None = None
    partial_line: str = ""

    def label(self, program: str) -> str:
        """Name a program in results, with the guest if that tells runs apart."""
        telling = self.guest.endswith(NICS) or program == LEAK_SCAN
        notes = ", ".join(filter(None, [self.guest if telling else "", self.mode]))
        return f"{program} [{notes}]" if notes else program

    def feed(self, text: str) -> None:
        """Take the next piece of output."""
        *lines, self.partial_line = (self.partial_line + text).split("\n")
        for line in lines:
            # A program that restarts the guest begins again, and goes on with its cases.
            if begin := re.fullmatch(r"selftests: begin (\S+)", line):
                if begin[1] in self.waiting:
                    self.end(None)
                    self.waiting.remove(begin[1])
                    self.current = ktap.Program(self.label(begin[1]))
            elif end := re.fullmatch(r"selftests: end, status (\d+)", line):
                self.end(int(end[1]))
            elif self.current and (result := self.current.feed(line)):
                self.report(result)
            elif self.current and line.startswith("# "):
                self.comment(f"     {self.current.name}: {line[2:]}")

    def end(self, status: int | None) -> None:
        """Judge the running program."""
        for result in self.current.finish(status) if self.current else []:
            self.report(result)
        self.current = None

    def close(self) -> None:
        """Fail whatever the guest left undone."""
        self.end(None)
        for program in self.waiting:
            self.report(ktap.check(self.label(program), "never ran"))
