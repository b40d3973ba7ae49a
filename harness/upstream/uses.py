# SPDX-License-Identifier: GPL-2.0
"""Leaves out the imports of a Rust file that only a later patch needs."""

import re
from itertools import groupby

from .items import items, replaced

USE = re.compile(r"((?:pub\S* )?use )(.*);", re.DOTALL)
NOT_CODE = re.compile(r"(?ms)^(pub\S* )?use .*?;|//.*?$")


def paths(tree: str) -> list[list[str]]:
    """Expand "a::{b, c::d}" to a::b and a::c::d."""
    found, prefixes = [], [""]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree.replace("//", "")):
        if mark == "{":
            prefixes.append(prefixes[-1] + text.strip())
        elif text.strip():
            found.append((prefixes[-1] + text.strip()).split("::"))
        if mark == "}":
            prefixes.pop()
    return found


def vertical(wanted: list[list[str]], margin: str = "") -> str:
    """Write paths that start with one name as the kernel's coding guidelines ask."""
    if len(wanted) == 1:
        return "::".join(wanted[0]).removesuffix("::self")
    inner = f"{margin}    "
    groups = groupby((path[1:] for path in wanted), key=lambda path: path[0])
    parts = [list(group) for _, group in groups]
    if len(parts) == 1:
        return f"{wanted[0][0]}::{vertical(parts[0], margin)}"
    listed = ",\n".join(inner + vertical(part, inner) for part in parts)
    return f"{wanted[0][0]}::{{\n{listed}, //\n{margin}}}"


def is_named(path: list[str], code: str) -> bool:
    """Tell whether `code` names what is imported, and not a field or a variable of that name."""
    name = path[-2] if path[-1] == "self" else path[-1].split()[-1]
    follows = r"(::|\(|!)" if name.islower() else r"\b"
    return name != "*" and bool(re.search(rf"(?<!\w)(?<!::)(?<![^.]\.){name}{follows}", code))


def pruned(lines: list[str], later: str) -> list[str]:
    """Return a file without the imports that only its `later` text names.

    What neither names, such as a trait or a glob, stays.
    """
    now, later = (NOT_CODE.sub("", text) for text in ("".join(lines), later))
    for item in reversed(list(items(lines, range(len(lines))))):
        if use := USE.match("".join(lines[item.lines.start : item.lines.stop])):
            kept = [
                path
                for path in paths(use[2])
                if use[1] != "use " or is_named(path, now) or not is_named(path, later)
            ]
            lines = replaced(lines, item, f"{use[1]}{vertical(kept)};\n" if kept else "")
    return lines
