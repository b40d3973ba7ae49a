# SPDX-License-Identifier: GPL-2.0
"""Undoes a patch that changes files of ours, as its file in series/changes says.

docs/upstream.md describes the format.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from . import Problem
from .items import amended, find, replaced
from .uses import pruned


class Change(NamedTuple):
    """What an item, or with no name the whole file, was before a patch."""

    where: str
    path: str
    verb: str
    name: str
    text: str


def parse(name: str, text: str) -> list[Change]:
    """Parse the changes of one patch."""
    changes: list[Change] = []
    path, takes_text = "", False
    for number, line in enumerate(text.splitlines(), 1):
        where = f"series/changes/{name}.txt:{number}"
        if line.startswith("=== "):
            path, takes_text = line[4:].strip(), False
        elif path and (mark := re.fullmatch(r"--- (adds|changes|rewrites) ?(.*)", line.strip())):
            changes.append(Change(where, path, mark[1], mark[2], ""))
            takes_text = mark[1] != "adds"
        elif takes_text:
            changes[-1] = changes[-1]._replace(text=f"{changes[-1].text}{line}\n")
        elif line.strip() and not line.startswith("#"):
            raise Problem(f"{where}: expected '=== FILE', then '--- adds', 'changes' or 'rewrites'")
    return [one._replace(text=re.sub(r"\n+$", "\n", one.text)) for one in changes]


def undone(text: str, changes: Iterable[Change]) -> str:
    """Return a file as it was before one patch, which makes these changes to it."""
    lines, is_rust = text.splitlines(True), False
    for change in changes:
        is_rust = change.path.endswith(".rs")
        if (change.verb, change.name) == ("rewrites", ""):
            lines = change.text.splitlines(True)
        elif len(found := find(lines, change.name)) == 1:
            edit = amended if change.verb == "changes" else replaced
            lines = edit(lines, found[0], change.text)
        else:
            raise Problem(
                f"{change.where}: after this patch, {change.path} has {len(found)} items named"
                f" '{change.name}', and must have one"
            )
    return "".join(pruned(lines, text) if is_rust else lines)
