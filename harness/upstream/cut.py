# SPDX-License-Identifier: GPL-2.0
"""Makes the tree that each patch leaves."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from . import CHECKOUT, Blob, Problem, Tree, imports, read, write
from .place import Sources, module_paths

RUSTFMT = ["rustfmt", "--config-path=/build/src/.rustfmt.toml", "--config=skip_children=true"]
RUFF = ["--quiet", "--no-cache", f"--config={CHECKOUT}/ruff.toml"]
TIDY = [
    (".rs", RUSTFMT),
    (".py", ["ruff", "check", *RUFF, "--select=F401", "--fix"]),
    (".py", ["ruff", "format", *RUFF]),
]


def module_text(tree: Tree, path: str, name: str) -> str:
    """Return what there is of a module that the file `path` declares."""
    return "".join(tree[child].text for child in module_paths(path, name) if child in tree)


def tidy(trees: list[Tree], sources: Sources) -> None:
    """Format each file of ours that is not yet whole."""
    parts: dict[tuple[str, Blob], Path] = {}
    with tempfile.TemporaryDirectory() as work:
        for step, tree in enumerate(trees):
            for path, blob in tree.items():
                is_part = not sources[path].base and blob != sources[path].final
                if is_part and (path, blob) not in parts:
                    parts[path, blob] = Path(work, f"patch-{step}", path)
                    write(parts[path, blob], blob)
        for suffix, command in TIDY:
            if files := [file for file in parts.values() if file.suffix == suffix]:
                done = subprocess.run([*command, *files], capture_output=True, text=True)
                if done.returncode:
                    said = (done.stdout + done.stderr).replace(f"{work}/", "")
                    raise Problem(f"a cut in series/ leaves what {command[0]} cannot read:\n{said}")
        tidied = {key: read(file) for key, file in parts.items()}
    for tree in trees:
        tree.update({key[0]: tidied[key] for key in tree.items() if key in tidied})


def cut(sources: Sources, count: int) -> list[Tree]:
    """Return the files that we touch, as the base has them and after each of `count` patches."""
    trees = [{path: source.base for path, source in sources.items() if source.base}]
    changes = {path: source.steps() for path, source in sources.items()}
    unpruned = dict(trees[0])
    for step in range(1, count + 1):
        for path, source in sources.items():
            if step in changes[path] and (source.base or source.home <= step):
                is_whole = step == max(changes[path])
                text = source.final.text if is_whole else source.at(step)[0]
                unpruned[path] = Blob(text, source.final.mode)
        tree = dict(unpruned)
        # A module comes before the one that re-exports from it.
        for path in sorted(tree, key=lambda path: -path.count("/")):
            source = sources[path]
            if not path.endswith(".rs") or source.base:
                continue
            if tree[path] != source.final or "use self::" in source.final.text:
                module = partial(module_text, tree, path)
                tree[path] = Blob(imports.prune(tree[path].text, source.final.text, module))
        trees.append(tree)
    tidy(trees, sources)
    return trees
