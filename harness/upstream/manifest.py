# SPDX-License-Identifier: GPL-2.0
"""Reads series/*.txt. docs/upstream.md describes the format."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from . import Problem, earlier

MAX_PATCHES = 15


@dataclass
class Entry:
    """One line of what a patch brings: a pattern of paths, or "config" and an option's name."""

    where: str
    text: str


@dataclass
class Patch:
    """A commit message and what goes with it, or a cover letter."""

    where: str
    subject: str
    body: str = ""
    entries: list[Entry] = field(default_factory=list)
    changes: list[earlier.Change] = field(default_factory=list)


@dataclass
class Series:
    """One thread of mail. With no To: it is made and checked, but is not for sending."""

    name: str
    headers: dict[str, str]
    cover: Patch | None
    patches: list[Patch]


def expand(path: str) -> list[str]:
    """Expand {a,b} as a shell does."""
    braces = re.search(r"\{([^{}]*)\}", path)
    if not braces:
        return [path]
    before, after = path[: braces.start()], path[braces.end() :]
    return [name for word in braces[1].split(",") for name in expand(before + word + after)]


def parse(name: str, text: str, changes: dict[str, str]) -> Series:
    """Parse one series. It takes what it names out of `changes`, the files of series/changes."""
    headers: dict[str, str] = {}
    mails: list[Patch] = []
    patches: list[Patch] = []
    for number, line in enumerate(text.splitlines(), 1):
        where = f"series/{name}.txt:{number}"
        if line.startswith("=== "):
            mails.append(Patch(where, line[4:]))
        elif mails and not (patches and patches[-1] is mails[-1]):
            if line == "--- brings":
                patches.append(mails[-1])
            else:
                mails[-1].body += line + "\n"
        elif not line.strip() or line.startswith("#"):
            continue
        elif mails and (named := re.fullmatch(r"changes (\S+)", line.strip())):
            if named[1] not in changes:
                raise Problem(f"{where}: series/changes/{named[1]}.txt is missing, or named twice")
            mails[-1].changes += earlier.parse(named[1], changes.pop(named[1]))
        elif mails:
            mails[-1].entries.append(Entry(where, line.strip()))
        elif header := re.fullmatch(r"(Tree|Prefix|To|Cc|Tests): (.+)", line):
            headers[header[1]] = header[2]
        else:
            raise Problem(f"{where}: expected Tree:, Prefix:, To:, Cc:, Tests: or '=== subject'")

    for mail in mails:
        mail.body = mail.body.strip()
        if not mail.body:
            raise Problem(f"{mail.where}: the message has no body")
    if "Prefix" not in headers:
        raise Problem(f"series/{name}.txt needs a Prefix: line")
    if not 1 <= len(patches) <= MAX_PATCHES:
        raise Problem(f"series/{name}.txt has {len(patches)} patches, not 1 to {MAX_PATCHES}")
    has_cover = len(patches) > 1
    if mails[has_cover:] != patches:
        raise Problem(
            f"series/{name}.txt: each mail needs '--- brings', except that several patches"
            " start with a cover letter, which has none"
        )
    return Series(name, headers, mails[0] if has_cover else None, patches)


def load(directory: Path, tree: str) -> list[Series]:
    """Return the series for one project, in the order in which they apply."""
    changes = {path.stem: path.read_text() for path in directory.glob("changes/*.txt")}
    paths = sorted(directory.glob("[0-9]*.txt"))
    found = [parse(path.stem, path.read_text(), changes) for path in paths]
    if changes:
        raise Problem(f"no patch has the line 'changes {min(changes)}'")
    return [series for series in found if series.headers.get("Tree", "linux") == tree]
