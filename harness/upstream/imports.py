# SPDX-License-Identifier: GPL-2.0
"""Makes the `use` declarations of a Rust file follow what is left of it."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby

USE = re.compile(r"(?m)^( *)(pub(?:\([^)]*\))? )?use ([^;]*);\n")

Leaf = tuple[str, ...]


def leaves(tree: str) -> Iterator[Leaf]:
    """Yield the path of each name in a use tree."""
    groups: list[Leaf] = [()]
    path: Leaf = ()
    for token in re.findall(r"[{},]|[\w$*]+(?: as \w+)?", re.sub("//.*", "", tree) + ","):
        if token == "{":
            groups.append(groups[-1] + path)
        elif token not in "},":
            path += (token,)
            continue
        elif path:
            yield groups[-1] + path
        if token == "}":
            groups.pop()
        path = ()


def vertical(paths: list[Leaf], indent: str) -> list[str]:
    """Write paths as the items of a use tree, in the kernel's style."""
    items = []
    for head, group in groupby(paths, key=lambda path: path[0]):
        inner = vertical([path[1:] for path in group if path[1:]], indent + "    ")
        if inner in ([], ["self"]):
            items.append(head)
        elif len(inner) == 1:
            items.append(f"{head}::{inner[0]}".replace("\n    ", "\n"))
        else:
            lines = ",\n".join(f"{indent}    {item}" for item in inner)
            items.append(f"{head}::{{\n{lines}, //\n{indent}}}")
    return items


@cache
def words(text: str) -> set[str]:
    """Return the names in some code that a `use` could have brought into scope."""
    code = re.sub(r'//.*|"(?:[^"\\\n]|\\.)*"', "", text)
    return set(re.findall(r"(?<!\w)(?<!::)(?<![^.]\.)\w+", code))


def prune(text: str, whole: str, module: Callable[[str], str]) -> str:
    """Drop what only the missing parts of `whole` use, and re-exports of what is missing.

    `module` returns the present text of a module that this file declares.
    """
    gone = words(USE.sub("", whole)) - words(USE.sub("", text))

    def wanted(path: Leaf, exported: bool) -> bool:
        name = path[-2] if path[-1] == "self" else path[-1].split()[-1]
        if not exported:
            return name not in gone or name == "_"
        child = path[path[0] == "self"]
        if name == "*" or not re.search(rf"\bmod {child};", whole):
            return True
        return bool(re.search(rf"(?m)^[^/\n]*\b{name}\b", module(child)))

    def rewrite(use: re.Match[str]) -> str:
        indent, visibility, tree = use.groups("")
        paths = list(leaves(tree))
        kept = [path for path in paths if wanted(path, bool(visibility))]
        if kept == paths and use[0] in whole:
            return use[0]
        return "".join(f"{indent}{visibility}use {item};\n" for item in vertical(kept, indent))

    return USE.sub(rewrite, text)
