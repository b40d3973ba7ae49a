# SPDX-License-Identifier: GPL-2.0
"""Finds the named items of a file by their indentation, which formatters keep regular.

An item is a line, the comments and attributes above it, and all that is nested in it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

LEADS_IN = ("//", "#[", "# ")
CONTINUES = ("}", ")", "]", "{")
QUALIFIERS = re.compile(r'(pub(\(\w+\))? |unsafe |extern "C" |const (?=fn|unsafe))*')
# What is shorter than its whole first line: "fn new", "const MAX", a field, or an enumerator in C.
SHORT_NAME = re.compile(
    r"(enum|fn|mod|struct|trait|type) \w+|(const |static (mut )?)?\w+(?=:(?!:))|[A-Z_\d]+(?=,| =)"
)


class Item(NamedTuple):
    """Indices: of its lines, the first after its comments, and those that hold further items."""

    name: str
    lines: range
    head: int
    body: range


def indent(text: str) -> int:
    """Return the width of a line's indentation."""
    return len(text.expandtabs()) - len(text.expandtabs().lstrip())


def name_of(line: str) -> str:
    """Return the name of the item that starts with `line`."""
    line = QUALIFIERS.sub("", line.strip(), count=1)
    short = SHORT_NAME.match(line)
    return short[0] if short else line.rstrip(" {},:;=/\\")


def end_of(lines: list[str], first: int, stop: int) -> int:
    """Return the index after the last line that is nested in the line `first`, or closes it."""
    end = first + 1
    for index in range(end, stop):
        if text := lines[index].strip():
            closes = text.startswith((*CONTINUES, "where"))
            if indent(lines[index]) <= indent(lines[first]) and not closes:
                break
            end = index + 1
    return end


def head_of(lines: list[str], start: int, stop: int) -> int:
    """Return the index of the first line from `start` on that is no comment or attribute."""
    while start < stop and lines[start].lstrip().startswith(LEADS_IN):
        start = end_of(lines, start, stop)
    return start


def items(lines: list[str], within: range) -> Iterator[Item]:
    """Yield the outermost items in some of the lines. A comment by itself is one too."""
    start = within.start
    while start < within.stop:
        if not lines[start].strip():
            start += 1
            continue
        head = head_of(lines, start, within.stop)
        if head == within.stop or not lines[head].strip():
            yield Item(lines[start].split()[0], range(start, head), start, range(0))
            start = head
            continue
        end = end_of(lines, head, within.stop)
        body = range(head + 1, end - lines[end - 1].lstrip().startswith(CONTINUES))
        name = name_of(lines[head])
        # An entry of a list in YAML is known by its first value.
        name = lines[head + 1].split()[-1] if name == "-" else name
        yield Item(name, range(start, end), head, range(0) if name.startswith("fn ") else body)
        start = end


def walk(lines: list[str], within: range, path: str = "") -> Iterator[tuple[str, Item]]:
    """Yield all items, each with its full name, such as " / impl Socket / fn open"."""
    for item in items(lines, within):
        yield f"{path} / {item.name}", item
        yield from walk(lines, item.body, f"{path} / {item.name}")


def find(lines: list[str], name: str) -> list[Item]:
    """List the items whose full name is `name` or, if there is none, ends with it."""
    found = [pair for pair in walk(lines, range(len(lines))) if pair[0].endswith(f" / {name}")]
    return [item for path, item in found if path == f" / {name}"] or [item for _, item in found]


def replaced(lines: list[str], item: Item, text: str) -> list[str]:
    """Return the lines with `text` in place of an item. With no text, a blank line goes too."""
    before, after = lines[: item.lines.start], lines[item.lines.stop :]
    if not text and after[:1] == ["\n"] and before and before[-1].endswith(("{\n", ":\n")):
        after.pop(0)
    elif not text and before[-1:] == ["\n"] and "".join(after[:1]).strip() in ("", "}"):
        before.pop()
    return before + text.splitlines(True) + after


def amended(lines: list[str], item: Item, text: str) -> list[str]:
    """As `replaced`, but keep the comments or the code of the item where `text` has none."""
    new = text.splitlines(True)
    head = head_of(new, 0, len(new))
    if head == 0:
        new[:0] = lines[item.lines.start : item.head]
    elif head == len(new) and item.head != item.lines.start:
        new += lines[item.head : item.lines.stop]
    return replaced(lines, item, "".join(new))
