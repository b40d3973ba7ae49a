# SPDX-License-Identifier: GPL-2.0
"""The two projects that we send patches to, and the series for each."""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from overlay import CHECKOUT, LOOSELY, contents, diffs, patched

from . import Blob, Problem, Tree, maintainers, manifest, read
from .mail import Repository, format_series, message
from .place import cut, place

SERIES = CHECKOUT / "series"
# The tree that we test. A user's own base is not in sight, so we work back from this.
SOURCE = Path("/build/src")
# What the diffs in iproute2/patches were made against.
IPROUTE2_VERSION = "7.1.0"
FILLER = " not a line of iproute2"


@dataclass
class Project:
    """The files that we touch, before and after."""

    name: str
    release: str
    base: Tree
    final: Tree
    # What `generate` has read and made: the series, the tree at each step, and the patches.
    series: list[manifest.Series] = field(default_factory=list)
    trees: list[Tree] = field(default_factory=list)
    mails: dict[str, list[Path]] = field(default_factory=dict)

    def generate(self, name: str, address: str, out: Path, base_commit: str = "") -> None:
        """Write a folder of mails for each series, and check that they give the final tree."""
        self.series = manifest.load(SERIES, self.name)
        sources = place(self.base, self.final, self.series)
        wanted = dict(self.final)
        if "MAINTAINERS" in self.base:
            template = (SERIES / "MAINTAINERS").read_text()
            added = maintainers.add(
                self.base["MAINTAINERS"], template, f"{name} <{address}>", sources
            )
            sources[added.path], wanted[added.path] = added, added.final

        patches = [(series, patch) for series in self.series for patch in series.patches]
        self.trees = cut(sources, len(patches))
        for step, (_, patch) in enumerate(patches):
            if self.trees[step] == self.trees[step + 1]:
                raise Problem(f"{patch.where}: this patch brings nothing")

        based = f"Based on {self.release}."
        based += f"\n\nbase-commit: {base_commit}" if base_commit else ""
        closing = f"{(SERIES / 'provenance').read_text()}\n{based}"
        messages = [message(patch, "" if series.cover else based) for series, patch in patches]
        with tempfile.TemporaryDirectory() as sender, tempfile.TemporaryDirectory() as receiver:
            repository = Repository(Path(sender), name, address)
            repository.commit(self.trees, ["Base", *messages])
            for series in self.series:
                folder = series.name if "To" in series.headers else f"unsent/{series.name}"
                self.mails[folder] = format_series(
                    repository, series, len(self.patches()), closing, out / folder
                )
            received = Repository(Path(receiver), name, address).apply(self.base, self.patches())
        if any(FILLER in mail.read_text() for mail in self.patches()):
            raise Problem("Git moves a hunk of iproute2/patches: make it with git diff --patience")
        if wrong := sorted({path for path, _ in received.items() ^ wanted.items()}):
            raise Problem("git am does not give the tree that we test:\n" + "\n".join(wrong))

    def patches(self) -> list[Path]:
        """List the patches of all series in order."""
        return [mail for mails in self.mails.values() for mail in mails]


def applied(path: str, blob: Blob, diff: str, *options: str) -> Blob:
    """Return a file with our diff to it applied."""
    if not (file := patched(blob.file(), diff, LOOSELY, *options)):
        raise Problem(f"our diff to {path} does not fit this tree")
    return Blob.of(file)


def linux() -> Project:
    """Describe the overlay, as it has been laid over the kernel."""
    final = {path: read(SOURCE / path) for path in sorted(contents(CHECKOUT))}
    base = {"MAINTAINERS": read(SOURCE / "MAINTAINERS")}
    for path, diff in diffs(CHECKOUT / "patches").items():
        base[path] = applied(path, final[path], diff, "--reverse")
    fields = r"(?m)^(?:VERSION|PATCHLEVEL|SUBLEVEL|EXTRAVERSION) = ?(.*)"
    version = re.findall(fields, (SOURCE / "Makefile").read_text())
    return Project("linux", "Linux {}.{}.{}{}".format(*version), base, final)


def outline(diff: str) -> Blob:
    """Make up a file that has the lines that a diff expects, where it expects them."""
    lines: list[str] = []
    for line in diff.splitlines(True)[2:]:
        if hunk := re.match(r"@@ -(\d+)", line):
            lines += [f"{FILLER} {number}\n" for number in range(len(lines) + 1, int(hunk[1]))]
        elif not line.startswith("+"):
            lines.append(line[1:])
    return Blob("".join(lines) + f"{FILLER}\n")


def iproute2(tree: Path | None) -> Project:
    """Describe the plug-in as a part of `tree`, or else of the tree that our diffs were made in."""
    changes = diffs(CHECKOUT / "iproute2/patches")
    base = {path: read(tree / path) if tree else outline(diff) for path, diff in changes.items()}
    final = {path: applied(path, base[path], diff) for path, diff in changes.items()}
    final["ip/iplink_udptun.c"] = read(CHECKOUT / "iproute2/iplink_udptun.c")
    # iproute2 keeps copies of the kernel's headers, as "make headers_install" leaves them.
    header = "include/uapi/linux/if_udptun.h"
    final[header] = Blob(read(CHECKOUT / header).text.replace("_UAPI_", "_"))
    version = (tree / "include/version.h").read_text().split('"')[1] if tree else IPROUTE2_VERSION
    return Project("iproute2", f"iproute2 {version}", base, final)
