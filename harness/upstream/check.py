# SPDX-License-Identifier: GPL-2.0
"""Lints the mails, and plans a build for each patch and a boot for each series."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from overlay import put

from . import Tree, read
from .project import SOURCE, Project

COMPILED = re.compile(r"(drivers|include|net|rust|samples)/.*")
# It is named for its folder, or is a sample in one file.
MODULE_ROOT = re.compile(r"((?:drivers|samples)/.*/(\w+)/)\2\.rs|samples/rust/\w+\.rs")
CHECKPATCH = ["--strict", "--terse", "--show-types", "--no-summary", "--no-signoff"]
# What checkpatch.pl cannot know or gets wrong, each for the mails that have some text.
MISTAKEN = {
    # It asks whether MAINTAINERS covers the file, which maintainers.py has checked.
    "FILE_PATH_CHANGES": b"\nnew file mode",
    # The base has no history to look the commit up in.
    "UNKNOWN_COMMIT_ID": b"\nFixes: ",
    # It takes this for the name of drivers/net/Kconfig.
    "EMBEDDED_FILENAME": b'\n+source "drivers/net/Kconfig.rust"',
    # A symbolic link cannot have a licence tag.
    "SPDX_LICENSE_TAG": b"\nnew file mode 120000",
}


def checkpatch(mails: list[Path], passed: Path) -> str:
    """Return what checkpatch.pl finds. `passed` remembers the mails in which that was nothing."""
    script = SOURCE / "scripts/checkpatch.pl"
    passed.mkdir(parents=True, exist_ok=True)

    def one(mail: Path) -> str:
        content = re.sub(rb"(?m)^(Date:|index) .*", b"", mail.read_bytes())
        mark = passed / hashlib.sha256(script.read_bytes() + content).hexdigest()
        if mark.exists():
            return ""
        ignored = [f"--ignore={kind}" for kind, cause in MISTAKEN.items() if cause in content]
        done = subprocess.run(
            [script, f"--root={SOURCE}", *CHECKPATCH, *ignored, mail],
            env=os.environ | {"GIT_DIR": "/nonexistent"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            return f"{done.stdout}{done.stderr}" or f"{mail}: failed\n"
        mark.touch()
        return ""

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return "".join(pool.map(one, mails))


def compiled(tree: Tree) -> Tree:
    """Return the files that kbuild reads."""
    return {path: blob for path, blob in tree.items() if COMPILED.fullmatch(path)}


def changed(before: Tree, after: Tree) -> list[str]:
    """List the files that a patch adds or changes, of those that kbuild reads."""
    return [path for path, blob in compiled(after).items() if before.get(path) != blob]


def targets(before: Tree, after: Tree) -> list[str]:
    """List what a patch can affect: its C files, the Rust crates, and the modules of ours."""
    paths = changed(before, after)
    found = [path[:-1] + "o" for path in paths if re.fullmatch(r"net/.*\.c", path)]
    others = [path for path in paths if not path.startswith("net/")]
    is_shared = any(re.match(r"rust/|include/|drivers/net/Kconfig", path) for path in others)
    for path in after:
        if root := MODULE_ROOT.fullmatch(path):
            if is_shared or any(other.startswith(root[1] or path) for other in others):
                found.append(path.removesuffix("rs") + "o")
    return found or ["prepare"] * bool(others)


def fingerprint(tree: Tree, config: str, options: set[str], arguments: list[str]) -> str:
    """Identify a job. Of our `options`, only those count that the tree has."""
    present = {name for blob in tree.values() for name in re.findall(r"config (\w+)", blob.text)}
    absent = options - present
    settings = [pair for pair in re.findall(r"CONFIG_(\w+)=(.*)", config) if pair[0] not in absent]
    return hashlib.sha256(repr((sorted(tree.items()), settings, arguments)).encode()).hexdigest()


def jobs(project: Project, config: str) -> Iterator[tuple[str, int, str, list[str]]]:
    """Yield what is to be done, each with its step, its fingerprint and its arguments.

    That is "build", with arguments for kbuild, or "boot", with the tests of a whole series.
    """
    trees = project.trees
    kconfigs = [blob.text for path, blob in trees[-1].items() if "Kconfig" in path]
    options = {name for text in kconfigs for name in re.findall(r"config (\w+)", text)}
    last = 0
    for series in project.series:
        first, last = last + 1, last + len(series.patches)
        for step in range(first, last + 1):
            if arguments := targets(trees[step - 1], trees[step]):
                # The crate's examples take longer to build than the crate, so they wait for a boot.
                arguments.append("CONFIG_RUST_KERNEL_DOCTESTS=")
                key = fingerprint(compiled(trees[step]), config, options, arguments)
                yield "build", step, key, arguments
        if tests := series.headers.get("Tests", "").split():
            yield "boot", last, fingerprint(trees[last], config, options, tests), tests


def save_plan(project: Project, config: str, out: Path) -> None:
    """Write the plan that check-patches.sh follows, and the files of each step that it needs."""
    shutil.rmtree(out / "steps", ignore_errors=True)
    lines = []
    patches = project.patches()
    for job, step, key, arguments in jobs(project, config):
        mail = patches[step - 1]
        name = f"{mail.parent.name}/{mail.stem if job == 'build' else job}"
        lines.append(f"{job} {step} {key} {name} {' '.join(arguments)}\n")
        if not (out / "passed" / key).exists():
            directory = out / "steps" / str(step)
            for path, blob in project.trees[step].items():
                put(directory / path, blob.file())
            paths = changed(project.trees[step - 1], project.trees[step])
            (directory / "changed").write_text("\n".join(paths))
    (out / "plan").write_text("".join(lines))
    (out / "ours").write_text("".join(f"/{path}\n" for path in project.final))


def check_out(out: Path, step: int) -> None:
    """Make out/src the tree of a step.

    What the patch changes is always written, so that kbuild repeats any warning about it. No other
    file is written without need.
    """
    directory = out / "steps" / str(step)
    fresh = (directory / "changed").read_text().splitlines()
    for name in (out / "ours").read_text().splitlines():
        path = name.removeprefix("/")
        wanted, there = directory / path, out / "src" / path
        if not wanted.exists():
            there.unlink(missing_ok=True)
        elif path in fresh or not there.exists() or read(there) != read(wanted):
            there.unlink(missing_ok=True)
            put(there, read(wanted).file())
