# SPDX-License-Identifier: GPL-2.0
"""Decides which patch brings each line: as the manifest says, or as follows from that."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePath

from . import Problem, Tree
from .manifest import Entry, Part, Series
from .source import Source, rewording

Sources = dict[str, Source]

# Lines that only name another file, in a `mod`, an #include, a Makefile, a Kconfig or a toctree.
REFERENCES = {
    r".*\.rs": r"(?:pub\S* )?mod (\w+);",
    r".*\.[ch]": r'#include "(.+)"',
    r".*/Makefile": r"(?:obj-\S+\s+\+= |TARGETS \+= |(?=\S+ \\$))(\S+?)(?:\.o|/| \\)?",
    r".*/Kconfig.*": r'source "(.+)"',
    r".*/index\.rst": r"([\w/-]+)",
}


def module_paths(path: str, name: str) -> list[str]:
    """List where the Rust module `name` may be, if the file `path` declares it."""
    file = PurePath(path)
    is_root = file.stem in ("mod", "lib", file.parent.name)
    directory = file.parent if is_root else file.with_suffix("")
    return [f"{directory}/{name}.rs", f"{directory}/{name}/mod.rs"]


def referred_to(path: str, name: str) -> list[str]:
    """List the files that `name` may stand for in the file `path`."""
    if path.endswith(".rs"):
        return module_paths(path, name)
    near = f"{PurePath(path).parent}/{name}"
    return [near, f"{near}.rs", f"{near}.rst", f"{near}/Makefile", name]


def matching(sources: Sources, entry: Entry) -> Iterator[tuple[Source, bool]]:
    """Yield the files of an entry, each with whether a wildcard found it."""
    for pattern in entry.paths:
        found = [source for path, source in sources.items() if fnmatchcase(path, pattern)]
        if not found:
            raise Problem(f"{entry.where}: we neither add nor change {pattern}; correct the path")
        yield from ((source, "*" in pattern) for source in found)


def place_part(files: list[Source], part: Part, step: int) -> None:
    """Give a patch one part of some files."""
    found = False
    for source in files:
        if part.earlier is not None:
            source.rewordings.append((step, rewording(part.text), part.earlier))
        elif part.text.startswith("allow "):
            source.allowances += [(step, lint) for lint in part.text.split()[1:]]
        else:
            for item in source.find(part.text):
                source.claim(item, step)
                found = True
            continue
        found = True
    if not found:
        raise Problem(f"{part.where}: no line of ours has '{part.text}'; correct or remove it")


def place_named(sources: Sources, entries: list[tuple[int, Entry]]) -> None:
    """Do what the manifest says. A wildcard takes only the files that nothing else does."""
    wholes = [
        (is_wild, step, source, entry)
        for step, entry in entries
        if entry.parts is None
        for source, is_wild in matching(sources, entry)
    ]
    for is_wild, step, source, entry in sorted(wholes, key=lambda whole: whole[:2]):
        if source.home and not is_wild:
            raise Problem(f"{entry.where}: an earlier patch already brings {source.path}")
        source.home = source.home or step
    for step, entry in entries:
        for part in entry.parts or []:
            place_part([source for source, _ in matching(sources, entry)], part, step)


def follow_options(sources: Sources) -> None:
    """Make what is conditional on one of our options wait for the option."""
    options = {
        option[1]: source.arrival(index)
        for source in sources.values()
        for index, text in source.ours()
        if "Kconfig" in source.path and (option := re.fullmatch(r"config (\w+)", text))
    }
    for source in sources.values():
        for index, text in source.ours():
            condition = re.fullmatch(r"\s*(#\[cfg\(|#ifdef )CONFIG_(\w+)(\)\])?", text)
            if not condition or not (step := options.get(condition[2])):
                continue
            if condition[3]:
                source.claim(source.item(index), step)
            else:
                end = next(i for i, text in source.ours() if i > index and text == "#endif")
                source.claim(range(index, end + 1), step)


def follow_callers(sources: Sources, helpers_patch: dict[int, int]) -> None:
    """Bring each C helper with its first caller, or with the helpers of that caller's series."""
    first: dict[str, int] = {}
    for source in sources.values():
        for index, text in source.ours() if source.path.endswith(".rs") else []:
            for name in re.findall(r"\bbindings::(\w+)", text.partition("//")[0]):
                step = source.arrival(index)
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
            steps.append(helpers_patch.get(first[helper[1]], first[helper[1]]))
            source.claim(range(start, source.item(index).stop), steps[-1])
        if steps and not source.home:
            source.home = min(steps)


def follow_references(sources: Sources) -> None:
    """Make each line that only names a new file wait for that file."""
    new = {path: source.home for path, source in sources.items() if not source.base}
    for source in sources.values():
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
    entries: list[tuple[int, Entry]] = []
    helpers_patch: dict[int, int] = {}
    step = 0
    for series in all_series:
        helpers = 0
        for patch in series.patches:
            step += 1
            entries += [(step, entry) for entry in patch.entries]
            if helpers := step if patch.helpers else helpers:
                helpers_patch[step] = helpers

    place_named(sources, entries)
    homeless = [path for path, source in sources.items() if not source.base and not source.home]
    refuse_unplaced([path for path in homeless if not path.startswith("rust/helpers/")], "a file")
    follow_options(sources)
    follow_callers(sources, helpers_patch)
    refuse_unplaced([path for path in homeless if not sources[path].home], "a file")
    follow_references(sources)

    loose = []
    for path, source in sources.items():
        changed = [
            i for i, line in enumerate(source.lines) if line.sign != " " and line.text != "\n"
        ]
        if left := [source.lines[i].text.strip() for i in changed if not source.arrival(i)]:
            loose.append(f"{path}:\n    {left[0]}")
    refuse_unplaced(loose, "a change in patches/ (a path with no colon takes all that is left)")

    for step, entry in entries:
        for part in entry.parts or []:
            used = (p for source, _ in matching(sources, entry) for p in source.at(step - 1)[1])
            if part.earlier is not None and rewording(part.text) not in used:
                raise Problem(
                    f"{part.where}: '{part.text}' is not there before this patch;"
                    " make it read as the source now does"
                )
    return sources
