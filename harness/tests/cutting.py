# SPDX-License-Identifier: GPL-2.0
"""`make patches`: the cutter on small files, and the real series. judging.py runs these."""

import subprocess
import tempfile
from pathlib import Path

from upstream import CHECKOUT, Blob, Problem, check, maintainers, manifest, project
from upstream.cut import cut
from upstream.place import place

NAME, ADDRESS = "Test Submitter", "submitter@example.org"


def series_of(*brings, name="1"):
    cover = "=== cover\nwhy\n" * (len(brings) > 1)
    patches = "".join(f"=== patch\nwhy\n--- brings\n{lines}\n" for lines in brings)
    return manifest.parse(name, f"Prefix: PATCH\nTo: list@example.org\n{cover}{patches}")


def tree_of(files):
    return {path: Blob(text) for path, text in files.items()}


def steps(final, *brings, base=None):
    """Return the files after each patch."""
    trees = cut(place(tree_of(base or {}), tree_of(final), [series_of(*brings)]), len(brings))
    assert trees[-1] == tree_of(final)
    return [{path: blob.text for path, blob in tree.items()} for tree in trees[1:]]


def problem_of(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Problem as problem:
        return str(problem)
    raise AssertionError("nothing was refused")


def test_an_item_takes_its_comments_attributes_and_imports():
    imports = "use a::{\n    b::{\n        B,\n        C, //\n    },\n    D,\n    Trait, //\n};\n"
    one = "fn one(_: B) {}\n"
    two = "/// Two.\n#[inline]\nfn two(_: C) {\n    D.go();\n\n    one(B);\n}\n"
    first, _ = steps({"a.rs": f"{imports}\n{two}\n{one}"}, "a.rs", "a.rs:\n    fn two")
    assert first["a.rs"] == f"use a::{{\n    b::B,\n    Trait, //\n}};\n\n{one}"


def test_a_module_takes_its_declaration_and_its_exports():
    parent = "#[cfg(X)]\nmod b;\nmod c;\n\npub use self::{\n    b::B,\n    c::C, //\n};\n"
    files = {"a.rs": parent, "a/b.rs": "pub struct B;\n", "a/c.rs": "pub struct C;\n"}
    first, _ = steps(files, "a{,/c}.rs", "a/b.rs")
    assert first == {"a.rs": "mod c;\n\npub use self::c::C;\n", "a/c.rs": "pub struct C;\n"}


def test_earlier_wordings_and_allowances_go_with_their_patch():
    text = "//! One. Two\n//! too.\n\nconst A: u8 = f(1, 2);\n"
    parts = "a.rs:\n    allow dead_code\n    Two too. <<<\n    f(..., 2) <<< g(\\1)"
    first, _ = steps({"a.rs": text}, "a.rs", parts)
    assert first["a.rs"].startswith("//! One.\n\n// Later")
    assert first["a.rs"].endswith("#![allow(dead_code)]\n\nconst A: u8 = g(1);\n")


def test_a_helper_comes_with_its_caller_or_its_series():
    one, two = (f"void rust_helper_{name}(void)\n{{\n\t{name}();\n}}\n" for name in ("a", "b"))
    files = {"rust/helpers/x.c": f"{one}\n{two}", "a.rs": "bindings::a", "b.rs": "bindings::b"}
    base, files["rust/helpers/all.c"] = {"rust/helpers/all.c": "//\n"}, '//\n#include "x.c"\n'
    files["c"] = "c"
    none, first, _ = steps(files, "c", "a.rs", "b.rs", base=base)
    assert none == base | {"c": "c"}
    assert (first["rust/helpers/x.c"], first["rust/helpers/all.c"]) == (one, '//\n#include "x.c"\n')
    early, *_ = steps(files, "c\nhelpers", "a.rs", "b.rs", base=base)
    assert early["rust/helpers/x.c"] == files["rust/helpers/x.c"]


def test_a_file_of_the_kernel_changes_line_by_line():
    base, final = {"f": "a\nold\nb\n\nc\n"}, {"f": "a\nnew\nb\n\nmore\n\tof it\n\nc\n"}
    assert steps(final, "f", "f:\n    more", base=base)[0]["f"] == "a\nnew\nb\n\nc\n"
    assert steps(final, "f:\n    more", "f", base=base)[0]["f"] == final["f"].replace("new", "old")


def test_mistakes_are_explained():
    files = {"a": "one\n", "b": "two\n"}
    assert problem_of(steps, files, "a").endswith("that it belongs to:\nb")
    assert problem_of(steps, files, "a", base={"b": ""}).endswith(":\nb:\n    two")
    assert "series/1.txt:6: we neither add nor change c" in problem_of(steps, files, "c")
    assert "already brings a" in problem_of(steps, files, "{a,b}", "a")
    assert "1.txt:13: no line of ours has 'on'" in problem_of(steps, files, "*", "a:\n    on")
    assert "'two' is not there" in problem_of(steps, files, "*", "a:\n    two <<< 2")
    assert "16 patches" in problem_of(series_of, *"a" * 16)
    assert "bindings::a" in problem_of(steps, {"rust/helpers/a.c": "rust_helper_a()\n"}, "helpers")


def test_maintainers_follow_their_files():
    sources = place({}, tree_of({"d/a": "", "e": ""}), [series_of("e", "d/a")])
    base, entry = Blob("A\nF:\ta\n\nZ\nF:\tz\n"), "M\nM:\tSUBMITTER\nF:\td/\nF:\te\n"
    source = maintainers.add(base, entry, "me", sources)
    assert source.at(0)[0] == base.text
    assert source.at(1)[0] == "A\nF:\ta\n\nM\nM:\tme\nF:\te\n\nZ\nF:\tz\n"
    assert problem_of(maintainers.add, base, "M\nF:\te\n", "me", sources).endswith("for:\nd/a")


def test_only_what_a_patch_can_affect_is_built():
    before = tree_of({"drivers/net/a/a.rs": "", "samples/rust/b.rs": ""})

    def targets(path):
        return check.targets(before, before | {path: Blob("new")})

    assert targets("drivers/net/a/x.rs") == ["drivers/net/a/a.o"]
    assert targets("rust/kernel/x.rs") == ["drivers/net/a/a.o", "samples/rust/b.o"]
    assert targets("net/x.c") == ["net/x.o"]
    assert targets("Documentation/x.rst") == []


def test_patches_need_a_submitter():
    with tempfile.TemporaryDirectory() as work:
        settings = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.email"}
        settings |= {"GIT_CONFIG_VALUE_0": "", "CACHE": work, "PATH": "/usr/bin"}
        script = CHECKOUT / "harness/patches.sh"
        done = subprocess.run([script], env=settings, capture_output=True, text=True)
    assert done.returncode == 1 and "git config --global user.email" in done.stderr


def test_the_series_give_the_tree_that_we_test():
    """`generate` itself compares what `git am` makes of the base with that tree."""
    with tempfile.TemporaryDirectory() as out:
        for which in project.linux(), project.iproute2(None):
            try:
                which.generate(NAME, ADDRESS, Path(out))
            except Problem as problem:
                raise AssertionError(str(problem)) from None
            for patch in which.patches():
                message = patch.read_text().partition("\n---\n")[0]
                assert message.endswith("\nAssisted-by: LLM"), patch
                assert f"\nFrom: {NAME} <{ADDRESS}>\n" in message, patch
                assert "Signed-off-by" not in message, patch
        assert not any("*** " in cover.read_text() for cover in Path(out).glob("*/0000-*"))
