# SPDX-License-Identifier: GPL-2.0
"""One file of the overlay, and the patch that each of its lines arrives with.

Patches are numbered from 1 through all series. Step N is the tree after patch N.
"""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from os.path import commonprefix

from . import Blob
from .earlier import Change, undone
from .items import LEADS_IN, end_of, head_of


@dataclass
class Line:
    """A line that the base has and we keep (" ") or remove ("-"), or one that we add ("+")."""

    sign: str
    text: str
    # The last patch that names it, or 0.
    claim: int = 0


def compare(old: list[str], new: list[str]) -> list[Line]:
    """Merge two versions of a file."""
    same = len(commonprefix([old, new]))
    lines = [Line(" ", text) for text in old[:same]]
    old, new = old[same:], new[same:]
    for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lines += [Line(" " if tag == "equal" else "-", text) for text in old[a:b]]
        lines += [Line("+", text) for text in new[c:d] if tag != "equal"]
    # Of the equal ways to place an insertion, the last keeps an item together with its end.
    start = 0
    for index, line in enumerate(lines):
        if line.sign == "+":
            continue
        if start < index and line.sign == " " and line.text == lines[start].text:
            lines[start].sign, line.sign = " ", "+"
            start += 1
        else:
            start = index + 1
    return lines


@dataclass
class Source:
    """A file as we test it, and as the base has it, if it does."""

    path: str
    final: Blob
    base: Blob | None
    lines: list[Line] = field(default_factory=list)
    # The patch that names the file as a whole, or 0.
    home: int = 0
    # What each later patch changes in it.
    changes: dict[int, list[Change]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.lines:
            old = self.base.text.splitlines(True) if self.base else []
            self.lines = compare(old, self.final.text.splitlines(True))

    def ours(self) -> list[tuple[int, str]]:
        """List the lines that we add, other than blank ones, with their indices."""
        return [
            (index, line.text.rstrip())
            for index, line in enumerate(self.lines)
            if line.sign == "+" and line.text.strip()
        ]

    def arrival(self, index: int) -> int:
        """Return the patch that adds or removes a line, or 0 if there is none yet."""
        line = self.lines[index]
        if line.sign == "-" and index + 1 < len(self.lines) and self.lines[index + 1].sign != " ":
            return self.arrival(index + 1)
        return (line.claim or self.home) if self.base else max(line.claim, self.home)

    def steps(self) -> set[int]:
        """Return the patches that change the file."""
        return {self.home, *self.changes, *(line.claim for line in self.lines)}

    def claim(self, indices: Iterable[int], step: int) -> None:
        """Keep some lines back until a patch."""
        for index in indices:
            if self.lines[index].sign == "+":
                self.lines[index].claim = max(self.lines[index].claim, step)

    def text(self, index: int) -> str:
        """Return a line that we add without its indentation, or else nothing."""
        inside = 0 <= index < len(self.lines) and self.lines[index].sign == "+"
        return self.lines[index].text.strip() if inside else ""

    def item(self, index: int) -> range:
        """Widen a line to the comments and attributes above it, and all that is nested in it."""
        start = index
        while self.text(start - 1).startswith(LEADS_IN) or self.text(start - 1) == "))]":
            start -= 1
            if self.text(start) == "))]":
                start = next(i for i in range(start, -1, -1) if self.text(i).startswith("#["))
        # What the base has is no part of our item.
        ours = takewhile(lambda line: line.sign == "+", self.lines[index:])
        texts = [line.text for line in ours]
        return range(start, index + end_of(texts, head_of(texts, 0, len(texts) - 1), len(texts)))

    def at(self, step: int) -> str:
        """Return the file at a step."""
        text = self.arrived(step)
        for later in sorted(self.changes, reverse=True):
            if self.home <= step < later:
                text = undone(text, self.changes[later])
        return text

    def arrived(self, step: int) -> str:
        """Return the lines that there are at a step, with no blank line that has lost its sense."""
        shown = [
            (line, line.sign == " " or (line.sign == "+") == (self.arrival(index) <= step))
            for index, line in enumerate(self.lines)
        ]
        shown = [(line, is_there) for line, is_there in shown if is_there or line.sign == "+"]
        runs = [
            (solid, list(run))
            for solid, run in groupby(shown, key=lambda pair: pair[1] and pair[0].text != "\n")
        ]
        out: list[Line] = []
        for number, (solid, run) in enumerate(runs):
            lines = [line for line, _ in run]
            after = runs[number + 1][1][0][0] if number + 1 < len(runs) else None
            if solid or all(line.text == "\n" for line in lines):
                out += lines
            elif theirs := [line for line in lines if line.sign != "+"]:
                out += theirs
            elif out and after and "+" in (out[-1].sign, after.sign):
                groups = [list(group) for _, group in groupby(lines, lambda x: x.text == "\n")]
                ends = [group for group in (groups[0], groups[-1]) if group[0].text == "\n"]
                out.extend(sorted(ends, key=len)[-1] if ends else [])
        return "".join(line.text for line in out)
