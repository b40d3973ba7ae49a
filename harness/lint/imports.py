# SPDX-License-Identifier: GPL-2.0
"""Checks that imports point down only: from frameworks to blocks, and never in a circle.

For cycles, each module is taken apart into its own file and its children, and each child stands for
all that is beneath it. So `a/x.rs` may not use `b.rs` if `b/y.rs` uses `a.rs`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from os.path import commonprefix
from pathlib import PurePath

from .rust_paths import Crate, Path, tokens_of

KERNEL = "rust/kernel"
# Each other module of `net` is a block.
FRAMEWORKS = ("lower", "nic", "port", "rtnl", "udp_tunnel")
FRAMEWORK_OPTION = re.compile(rf"CONFIG_RUST_NET_({'|'.join(FRAMEWORKS).upper()})_\w+")
# How the root of a driver takes a neighbouring folder as one of its modules.
SHARED_MODULE = re.compile(r'#\[path = "\.\./(\w+)/mod\.rs"\]\s*mod (\w+);')


def level(module: Path) -> int:
    """Rank a module of the kernel crate: outside `net`, a block, or a framework."""
    return 0 if module[:1] != ("net",) else 2 if set(module[1:2]) & set(FRAMEWORKS) else 1


def crates(sources: dict[str, str]) -> dict[str, dict[Path, str]]:
    """Sort files into crates, by folder, and give each the path of its module."""
    found: dict[str, dict[Path, str]] = defaultdict(dict)
    for name in sources:
        file = PurePath(name)
        # The root of a driver or a sample is named for its folder.
        roots = [top for top in file.parents if f"{top}/{top.name}.rs" in sources]
        if name.startswith(f"{KERNEL}/"):
            found[KERNEL][file.relative_to(KERNEL).with_suffix("").parts] = name
        elif roots:
            module = file.relative_to(roots[-1]).with_suffix("").parts
            found[str(roots[-1])][() if module == (roots[-1].name,) else module] = name
    for top, files in found.items():
        for folder, child in SHARED_MODULE.findall(sources[files[()]] if () in files else ""):
            shared = PurePath(top).parent / folder
            for file in map(PurePath, sources):
                if shared in file.parents:
                    files[(child, *file.relative_to(shared).with_suffix("").parts)] = str(file)
    return {
        top: {at[:-1] if at[-1:] in (("mod",), ("lib",)) else at: n for at, n in files.items()}
        for top, files in found.items()
    }


def shortest_cycle(graph: dict[Path, set[Path]], start: Path) -> list[Path]:
    """Return the nodes of a shortest way from `start` back to it, or none."""
    ways, seen = [[start]], {start}
    for way in ways:
        if start in graph[way[-1]]:
            return way
        ways += [[*way, node] for node in sorted(graph[way[-1]] - seen)]
        seen |= graph[way[-1]]
    return []


def cycles(uses: dict[tuple[Path, Path], str]) -> Iterator[list[str]]:
    """Yield the steps of a cycle through each module that is in one, given what each file uses."""
    graphs: dict[Path, dict[Path, set[Path]]] = defaultdict(lambda: defaultdict(set))
    steps: dict[tuple[Path, Path], list[str]] = defaultdict(list)
    for (user, used), text in uses.items():
        parent = tuple(commonprefix([user, used]))
        one, other = user[: len(parent) + 1], used[: len(parent) + 1]
        graphs[parent][one].add(other)
        steps[one, other].append(text)
    for graph in graphs.values():
        shown: set[Path] = set()
        for start in sorted(graph):
            if start not in shown and (way := shortest_cycle(graph, start)):
                shown |= set(way)
                yield [text for n, node in enumerate(way) for text in steps[way[n - 1], node]]


def problems(sources: dict[str, str]) -> list[str]:
    """List what breaks the rules, given the text of each Rust file."""
    found = []
    for top, names in crates(sources).items():
        items: dict[tuple[Path, Path], set[str]] = defaultdict(set)
        crate = Crate({at: sources[name] for at, name in names.items()})
        for user, used, item in crate.dependencies():
            items[user, used].add(item)

        uses = {}
        for (user, used), named in sorted(items.items()):
            text = f"{names[user]} uses {'::'.join(used) or 'crate'}: {', '.join(sorted(named))}"
            if top == KERNEL and level(user) < level(used):
                found.append(f"an import points up: {text}")
            elif user != used and used in names:
                uses[user, used] = text
        found += ["\n    ".join(["a cycle:", *steps]) for steps in cycles(uses)]

        for at, name in names.items():
            options = filter(FRAMEWORK_OPTION.fullmatch, tokens_of(sources[name]))
            if top == KERNEL and level(at) < 2:
                found += [f"{name} has a cfg for a framework: {o}" for o in sorted(set(options))]
    return found


def added_imports(diffs: dict[str, str]) -> list[str]:
    """List the diffs to the kernel crate that name `net` from outside it."""
    return [
        f"an import points up: {name} uses net"
        for name, text in diffs.items()
        if name.startswith(f"patches/{KERNEL}/") and not name.startswith(f"patches/{KERNEL}/net/")
        if "net" in tokens_of("".join(re.findall(r"(?m)^\+(?!\+\+)(.*\n)", text)))
    ]
