# SPDX-License-Identifier: GPL-2.0
"""Installing the overlay, and laying it for a build, on small trees. judging.py runs these."""

import difflib
import itertools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

from deb.boot import PAGES, recipes
from lint.linters import SOURCE
from overlay import CHECKOUT, contents, install
from overlay.lay import lay

LINES = "".join(f"line {number}\n" for number in range(20))
KERNEL = {"Makefile": "VERSION = 7\nPATCHLEVEL = 3\n", "rust/kernel/lib.rs": ""}


def put(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def snapshot(top):
    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {str(p.relative_to(top)): (p.lstat().st_mode, content(p)) for p in top.rglob("*")}


def inserted(*numbers):
    text = LINES
    for number in numbers:
        text = text.replace(f"line {number}\n", f"line {number}\nours {number}\n")
    return text


def diff(*numbers):
    old, new = LINES.splitlines(True), inserted(*numbers).splitlines(True)
    return "".join(difflib.unified_diff(old, new, "a", "b"))


class Rig:
    """A made-up kernel, and an old and a new checkout that differ in every way."""

    def __init__(self, top):
        self.top, self.tree, self.old, self.new = top, top / "linux", top / "old", top / "new"
        common = {"Kconfig": "options", "harness/overlay/fetch-kernel.sh": "SERIES=7.3\n"}
        put(self.old, common | {"patches/a.c.diff": diff(3), "patches/b.c.diff": diff(3)})
        put(self.old, {"rust/x.rs": "old", "tools/gone/y": "y", "samples/z": "z"})
        put(self.new, common | {"patches/a.c.diff": diff(3, 12), "rust/x.rs": "new"})
        put(self.new, {"tools/come/y": "y"})
        (self.new / "tools/come/link").symlink_to("y")
        self.reset()
        self.pristine = snapshot(self.tree)

    def reset(self):
        shutil.rmtree(self.tree, ignore_errors=True)
        put(self.tree, KERNEL | {"a.c": LINES, "b.c": LINES, "drivers/net/Kconfig": ""})
        (self.tree / "a.c").chmod(0o440)
        (self.tree / "samples").mkdir(0o700)

    def run(self, action, checkout=None):
        return "\n".join(install.run(action, self.tree, checkout or self.old))

    def refuses(self, action, *reasons, checkout=None):
        before = snapshot(self.top)
        try:
            self.run(action, checkout)
        except install.Refusal as refusal:
            assert all(reason in str(refusal) for reason in reasons), refusal
        else:
            raise AssertionError(f"{action} did not refuse: {reasons}")
        assert snapshot(self.top) == before


@contextmanager
def scratch():
    # In memory, so that a busy disk does not slow each fsync().
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        yield Path(name)


@contextmanager
def rig():
    with scratch() as top:
        yield Rig(top)


def test_install_gives_the_tree_that_we_test_and_uninstall_the_original():
    with scratch() as tree:
        put(tree, KERNEL)
        shutil.copy(SOURCE / "Makefile", tree)
        for path in (CHECKOUT / "patches").rglob("*.diff"):
            name = path.relative_to(CHECKOUT / "patches").with_suffix("")
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            undo = ["patch", "-sfR", "-o", tree / name, SOURCE / name, path]
            subprocess.run(undo, check=True)
            shutil.copymode(SOURCE / name, tree / name)
        pristine = snapshot(tree)

        def make(target):
            command = ["make", "-C", CHECKOUT, target, f"KDIR={tree}"]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stderr

        make("install")
        names = set(contents(CHECKOUT))
        if listed := (SOURCE / ".overlay").read_text().splitlines():
            assert names == {name for name in listed if "__pycache__" not in name}
            for name in names:
                assert install.read(tree / name).digest() == install.read(SOURCE / name).digest()
        make("uninstall")
        assert snapshot(tree) == pristine


def test_the_manual_has_each_recipe_that_check_deb_follows():
    uses = re.findall(r"(?m)^\t(?:follow|save) (.*)", (CHECKOUT / "harness/deb/guest").read_text())
    assert uses
    for page, pattern, *file in map(shlex.split, uses):
        text = (CHECKOUT / f"Documentation/{PAGES[page]}/{page}.rst").read_text()
        found = [block for block in recipes(text) if re.search(f"(?m){pattern}", block)]
        assert len(found) == 1, f"{page}.rst has {len(found)} blocks that match {pattern}"
        assert all(f"``{name}``" in text for name in file), f"{page}.rst does not name {file}"


def test_second_install_touches_nothing():
    with rig() as r:
        r.run("install")
        inodes = {path: path.lstat().st_ino for path in r.tree.rglob("*")}
        assert "0 files written, 0 removed" in r.run("install")
        assert inodes == {path: path.lstat().st_ino for path in r.tree.rglob("*")}
        r.run("uninstall")
        assert "nothing to uninstall" in r.run("uninstall")
        assert snapshot(r.tree) == r.pristine


def test_upgrade_equals_a_fresh_install():
    with rig() as r:
        r.run("install", r.new)
        fresh = snapshot(r.tree)
        assert (r.tree / "a.c").read_text() == inserted(3, 12)
        r.reset()
        r.run("install")
        r.run("check")
        r.refuses("check", "another version", checkout=r.new)
        r.run("install", r.new)
        assert snapshot(r.tree) == fresh
        r.run("uninstall")
        assert snapshot(r.tree) == r.pristine


def test_the_first_release_s_record_still_opens():
    for action in "install", "uninstall":
        with rig() as r:
            r.run("install", r.new)
            ends = {"install": snapshot(r.tree), "uninstall": r.pristine}
            r.run("install")
            shutil.copy(Path(__file__).with_name("record-v1.json"), r.tree / install.RECORD)
            (r.tree / install.RECORD).chmod(ends["install"][install.RECORD][0])
            r.run("check")
            r.run(action, r.new)
            assert snapshot(r.tree) == ends[action]


def test_a_build_tree_follows_the_checkout_and_spares_its_base():
    with rig() as r:
        copy = shutil.copytree(r.tree, r.top / "copy", copy_function=os.link)
        lay(r.tree, copy, r.old)
        lay(r.tree, copy, r.new)
        assert snapshot(r.tree) == r.pristine
        assert [(copy / name).read_text() for name in ("a.c", "b.c")] == [inserted(3, 12), LINES]
        assert (copy / "tools/come/link").is_symlink() and not (copy / "samples/z").exists()
        inodes = {path: path.lstat().st_ino for path in copy.rglob("*")}
        lay(r.tree, copy, r.new)
        assert inodes == {path: path.lstat().st_ino for path in copy.rglob("*")}


def test_install_refuses_a_tree_that_does_not_fit():
    for files, *reasons in (
        ({"Makefile": "all:\n"}, "not the source tree"),
        ({"Makefile": "VERSION = 7\nPATCHLEVEL = 30\n"}, "Linux 7.30", "for 7.3"),
        ({"b.c": LINES.replace("line 1\n", "other\n")}, "b.c: differs"),
        ({"b.c": inserted(3), "rust/x.rs": "old"}, "b.c: has our change", "x.rs: exists"),
        ({"rust/x.rs/mine": ""}, "x.rs: is not a file"),
        ({"tools": ""}, "tools is a symbolic link or a file"),
        ({install.RECORD: "{"}, "damaged"),
    ):
        with rig() as r:
            put(r.tree, files)
            r.refuses("install", *reasons)
    with rig() as r:
        (r.tree / "b.c").unlink()
        (r.tree / "tools").symlink_to(r.new)
        r.refuses("install", "b.c: is missing", "tools is a symbolic link")


def test_install_does_not_write_through_hard_links():
    with rig() as r:
        (r.top / "twin").hardlink_to(r.tree / "b.c")
        r.run("install")
        assert (r.top / "twin").read_text() == LINES


def test_edits_to_installed_lines_stop_both_directions():
    with rig() as r:
        r.run("install")
        put(r.tree, {"rust/x.rs": "mine", "b.c": inserted(3).replace("ours", "mine")})
        for action in "install", "uninstall":
            r.refuses(action, "x.rs: was edited", "b.c: was edited", checkout=r.new)
        # What the messages advise.
        (r.tree / "rust/x.rs").unlink()
        put(r.tree, {"b.c": LINES})
        r.run("uninstall")
        assert snapshot(r.tree) == r.pristine


def test_an_edit_that_the_checkout_has_too_is_accepted():
    with rig() as r:
        r.run("install")
        put(r.tree, {"rust/x.rs": "new"})
        r.run("install", r.new)
        r.run("uninstall")
        assert snapshot(r.tree) == r.pristine


def test_other_edits_survive_upgrade_and_uninstall():
    with rig() as r:
        r.run("install")
        (r.tree / "a.c").chmod(0o600)
        put(r.tree, {"a.c": f"mine\n{inserted(3)}", "tools/gone/mine.o": "mine"})
        r.run("install", r.new)
        assert (r.tree / "a.c").read_text() == f"mine\n{inserted(3, 12)}"
        assert "Kept tools/gone/" in r.run("uninstall")
        after = snapshot(r.tree)
        assert after.pop("a.c") == (0o100600, f"mine\n{LINES}".encode())
        assert set(after) - set(r.pristine) == {"tools", "tools/gone", "tools/gone/mine.o"}


def interrupted(step, *run):
    """Stop a run just before its nth change to the tree. Return False if it makes fewer."""
    steps = itertools.count()

    def stopping(real):
        def call(path, *args, **kwargs):
            idle = kwargs.get("missing_ok") and not os.path.lexists(path)
            if not idle and next(steps) == step:
                raise KeyboardInterrupt
            return real(path, *args, **kwargs)

        return call

    with ExitStack() as stack:
        for name in "replace", "unlink", "mkdir", "rmdir":
            stack.enter_context(mock.patch.object(Path, name, stopping(getattr(Path, name))))
        try:
            install.run(*run)
        except KeyboardInterrupt:
            return True
    return False


def test_every_interruption_can_be_finished_or_undone():
    cached = mock.patch.object(install, "patched", cache(install.patched))
    with rig() as r, cached:
        r.run("install", r.new)
        ends = {"install": snapshot(r.tree), "uninstall": r.pristine}
        starts = (False, "install"), (True, "install"), (True, "uninstall")
        for (installed, action), (recovery, end) in itertools.product(starts, ends.items()):
            for step in itertools.count():
                r.reset()
                if installed:
                    r.run("install")
                if not interrupted(step, action, r.tree, r.new):
                    break
                r.refuses("check", "another version", checkout=r.new)
                r.run(recovery, r.new)
                assert snapshot(r.tree) == end, (installed, action, step, recovery)
            assert step > 8
