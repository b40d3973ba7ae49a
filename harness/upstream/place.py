# SPDX-License-Identifier: GPL-2.0
"""Decides which patch brings each file and each item: as the manifest says, or as follows.

A new file of source code arrives whole, but for what series/changes keeps for a later patch. Lists
grow by themselves: Kconfig entries, C helpers, and the lines that name another file.
"""

import re
from fnmatch import fnmatchcase
from pathlib import PurePath

from . import Blob, Problem, Tree
from .manifest import Entry, Patch, Series, expand
from .source import Source

Sources = dict[str, Source]

# Lines that only name another file, in a `mod`, an #include, a Makefile, a Kconfig or a toctree.
REFERENCES = {
    r".*\.rs": r"(?:pub\S* )?mod (\w+);",
    r".*\.[ch]": r'#include ["<](.+)[">]',
    r".*/Makefile": r"(?:obj-\S+\s+\+= |TARGETS \+= )(\S+?)(?:\.o|/)?",
    r".*/Kconfig.*": r'source "(.+)"',
    r".*/index\.rst": r"([\w/-]+)",
}


def referred_to(path: str, name: str) -> list[str]:
    """List the files that `name` may stand for in the file `path`."""
    file = PurePath(path)
    if file.suffix == ".rs":
        directory = file.parent if file.stem in ("mod", "lib") else file.with_suffix("")
        return [f"{directory}/{name}.rs", f"{directory}/{name}/mod.rs"]
    near = f"{file.parent}/{name}"
    return [near, f"{near}.rs", f"{near}.rst", f"{near}/Makefile", name, f"include/{name}"]


def options(sources: Sources) -> dict[str, tuple[Source, int]]:
    """Find the file and the line of each Kconfig entry that we add."""
    return {
        text: (source, index)
        for source in sources.values()
        if "Kconfig" in source.path
        for index, text in source.ours()
        if text.startswith("config ")
    }


def place_named(sources: Sources, entries: list[tuple[int, Entry]]) -> None:
    """Do what the manifest says. Of the patterns that match a file, the longest takes it."""
    known = options(sources)
    patterns: dict[str, int] = {}
    for step, entry in entries:
        if entry.text in known:
            source, index = known[entry.text]
            source.claim(source.item(index), step)
            continue
        if not any(fnmatchcase(path, one) for one in expand(entry.text) for path in sources):
            raise Problem(f"{entry.where}: we neither add nor change {entry.text}")
        for pattern in expand(entry.text):
            if patterns.setdefault(pattern, step) != step:
                raise Problem(f"{entry.where}: an earlier patch already brings {pattern}")
    for path, source in sources.items():
        if matches := [pattern for pattern in patterns if fnmatchcase(path, pattern)]:
            source.home = patterns[max(matches, key=lambda pattern: len(pattern.replace("*", "")))]


def place_changes(sources: Sources, patches: list[Patch]) -> None:
    """Give each file the changes that later patches make to it."""
    for step, patch in enumerate(patches, 1):
        for change in patch.changes:
            if change.path not in sources or not 0 < sources[change.path].home < step:
                raise Problem(f"{change.where}: no earlier patch brings {change.path}")
            sources[change.path].changes.setdefault(step, []).append(change)


def follow_options(sources: Sources) -> None:
    """Make what is conditional on one of our options, in the kernel's files, wait for it."""
    steps = {text: source.arrival(index) for text, (source, index) in options(sources).items()}
    for source in sources.values():
        for index, text in source.ours() if source.base else []:
            condition = re.fullmatch(r"\s*(#\[cfg\(|#ifdef )CONFIG_(\w+)(\)\])?", text)
            if not condition or not (step := steps.get(f"config {condition[2]}")):
                continue
            if condition[3]:
                source.claim(source.item(index), step)
            else:
                end = next(i for i, text in source.ours() if i > index and text == "#endif")
                source.claim(range(index, end + 1), step)


def follow_callers(sources: Sources) -> None:
    """Bring each C helper with its first caller."""
    first: dict[str, int] = {}
    for source in sources.values():
        for step in source.steps() - {0} if source.path.endswith(".rs") else []:
            for name in re.findall(r"\bbindings::(\w+)", re.sub(r"//.*", "", source.at(step))):
                first[name] = min(step, first.get(name, step))

    for source in sources.values():
        steps = []
        for index, text in source.ours() if source.path.startswith("rust/helpers/") else []:
            if not (helper := re.search(r"(?<!_)rust_helper_(\w+)\(", text)):
                continue
            if helper[1] not in first:
                raise Problem(f"{source.path}: no Rust code calls bindings::{helper[1]}")
            start = index
            while source.text(start - 1):
                start -= 1
            steps.append(first[helper[1]])
            source.claim(range(start, source.item(index).stop), steps[-1])
        if steps and not source.home:
            source.home = min(steps)


def follow_references(sources: Sources) -> None:
    """Make each line that only names a new file wait for that file."""
    new = {path: source.home for path, source in sources.items() if not source.base}
    for source in sources.values():
        if not source.base and source.path.endswith((".rs", ".c", ".h")):
            continue
        for kind, reference in REFERENCES.items():
            for index, text in source.ours() if re.fullmatch(kind, source.path) else []:
                if named := re.fullmatch(reference, text.strip()):
                    paths = [path for path in referred_to(source.path, named[1]) if path in new]
                    source.claim(source.item(index) if paths else [], new[paths[0]] if paths else 0)


def refuse_unplaced(paths: list[str], what: str) -> None:
    """Say what to add to the manifest."""
    if paths:
        raise Problem(
            f"no patch brings {what}. In series/*.txt, add each of these lines below the"
            " '--- brings' of the patch that it belongs to:\n" + "\n".join(paths)
        )


def place(base: Tree, final: Tree, all_series: list[Series]) -> Sources:
    """Give each line of the overlay its patch."""
    sources = {path: Source(path, blob, base.get(path)) for path, blob in final.items()}
    patches = [patch for series in all_series for patch in series.patches]
    entries = [(step, entry) for step, patch in enumerate(patches, 1) for entry in patch.entries]
    place_named(sources, entries)
    homeless = [path for path, source in sources.items() if not source.base and not source.home]
    refuse_unplaced([path for path in homeless if not path.startswith("rust/helpers/")], "a file")
    place_changes(sources, patches)
    follow_options(sources)
    follow_callers(sources)
    refuse_unplaced([path for path in homeless if not sources[path].home], "a file")
    follow_references(sources)

    loose = [
        path
        for path, source in sources.items()
        for index, line in enumerate(source.lines)
        if line.sign != " " and line.text != "\n" and not source.arrival(index)
    ]
    refuse_unplaced(sorted(set(loose)), "a change in patches/")
    return sources


def cut(sources: Sources, count: int) -> list[Tree]:
    """Return the files that we touch, as the base has them and after each of `count` patches."""
    trees = [{path: source.base for path, source in sources.items() if source.base}]
    changes = {path: source.steps() for path, source in sources.items()}
    for step in range(1, count + 1):
        trees.append(dict(trees[-1]))
        for path, source in sources.items():
            if step == max(changes[path]):
                trees[-1][path] = source.final
            elif step in changes[path] and (source.base or source.home <= step):
                trees[-1][path] = Blob(source.at(step), source.final.mode)
    return trees
