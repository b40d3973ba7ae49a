# SPDX-License-Identifier: GPL-2.0
"""Cuts the overlay into patch series, as series/ says. Runs in the Debian root."""

from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]

# Git's modes.
PLAIN, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000


class Problem(Exception):
    """Something that the user must put right. The message says how."""


class Blob(NamedTuple):
    """The content of a file, or the target of a link."""

    text: str
    mode: int = PLAIN


Tree = dict[str, Blob]


def read(path: Path) -> Blob:
    """Read a file without following a link."""
    if path.is_symlink():
        return Blob(str(path.readlink()), LINK)
    text = path.read_bytes().decode(errors="surrogateescape")
    return Blob(text, EXECUTABLE if path.stat().st_mode & 0o100 else PLAIN)


def write(path: Path, blob: Blob) -> None:
    """Make a new file, so that other links to the old one keep their content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if blob.mode == LINK:
        path.symlink_to(blob.text)
    else:
        path.write_bytes(blob.text.encode(errors="surrogateescape"))
        path.chmod(blob.mode & 0o777)
