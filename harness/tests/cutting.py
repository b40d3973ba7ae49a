# SPDX-License-Identifier: GPL-2.0
"""`make patches`: the cutter on small files, and the real series. judging.py runs these."""

import re
import subprocess
import tempfile
from pathlib import Path

from overlay import CHECKOUT
from upstream import Blob, Problem, check, maintainers, manifest, project
from upstream.place import cut, place

NAME, ADDRESS = "Test Submitter", "submitter@example.org"


def series_of(*brings, name="1", **changes):
    cover = "=== cover\nwhy\n" * (len(brings) > 1)
    patches = "".join(f"=== patch\nwhy\n--- brings\n{lines}\n" for lines in brings)
    return manifest.parse(name, f"Prefix: PATCH\nTo: list@example.org\n{cover}{patches}", changes)


def tree_of(files):
    return {path: Blob(text) for path, text in files.items()}


def steps(final, *brings, base=None, **changes):
    """Return the files after each patch."""
    series = series_of(*brings, **changes)
    trees = cut(place(tree_of(base or {}), tree_of(final), [series]), len(brings))
    assert trees[-1] == tree_of(final)
    return [{path: blob.text for path, blob in tree.items()} for tree in trees[1:]]


def problem_of(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Problem as problem:
        return str(problem)
    raise AssertionError("nothing was refused")


def test_the_longest_pattern_takes_a_file():
    files = dict.fromkeys(["d/a", "d/b/x", "d/b/y", "e"], "text\n")
    found = steps(files, "d/*", "d/b/x", "{d/b/*,e}")
    assert [list(tree) for tree in found] == [["d/a"], ["d/a", "d/b/x"], list(files)]


def test_new_source_files_arrive_whole():
    files = {"a.rs": "#[cfg(CONFIG_B)]\nmod b;\n", "a/b.rs": "b\n", "x/Kconfig": "config B\n"}
    assert steps(files, "a.rs", "*")[0] == {"a.rs": files["a.rs"]}


def test_a_line_that_names_a_file_follows_it():
    one, two = "/// A.\npub mod a;\n", "#[cfg(any(\n    X,\n    Y\n))]\nmod b;\n"
    files = {"d/lib.rs": f"//\n{two}{one}", "d/a.rs": "a\n", "d/b.rs": "b\n"}
    first, _ = steps(files, "d/a.rs", "d/b.rs", base={"d/lib.rs": "//\n"})
    assert first["d/lib.rs"] == f"//\n{one}"


def test_an_option_brings_its_entry_and_what_depends_on_it():
    one, two = (f"config {name}\n\tbool\n\thelp\n\t  One.\n\n\t  Two.\n" for name in "AB")
    base = {"d/lib.rs": "//\n", "d/all.c": "//\n"}
    files = {"d/Kconfig": f"{one}\n{two}", "d/lib.rs": "//\n#[cfg(CONFIG_B)]\nmod b;\n"}
    files |= {"d/all.c": "//\n#ifdef CONFIG_B\nint b;\n#endif\n", "d/b.rs": "b\n"}
    first, _ = steps(files, "*", "config B", base=base)
    assert first == base | {"d/Kconfig": one, "d/b.rs": "b\n"}


def test_a_helper_comes_with_its_first_caller():
    one, two = (f"void rust_helper_{name}(void)\n{{\n\t{name}();\n}}\n" for name in ("a", "b"))
    files = {"rust/helpers/x.c": f"{one}\n{two}", "a.rs": "bindings::a", "b.rs": "bindings::b"}
    base, files["rust/helpers/all.c"] = {"rust/helpers/all.c": "//\n"}, '//\n#include "x.c"\n'
    files["c"] = "c"
    none, first, _ = steps(files, "c", "a.rs", "b.rs", base=base)
    assert none == base | {"c": "c"}
    assert (first["rust/helpers/x.c"], first["rust/helpers/all.c"]) == (one, '//\n#include "x.c"\n')


GROWN = """use a::{
    b::{
        One,
        Two, //
    },
    Trait, //
};

impl One {
    /// Old.
    #[inline]
    pub fn old(&self) {
        self.new();
    }

    /// New.
    pub(crate) unsafe fn new(&self) -> Two {
        bindings::late()
    }
}
"""


def before(change, text=GROWN):
    """Return a file as it is before the patch that makes a change."""
    return steps({"a.rs": text}, "a.rs", "changes x", x=f"=== a.rs\n{change}")[0]["a.rs"]


def test_an_item_comes_with_its_imports_and_helpers():
    files = {"a.rs": GROWN, "rust/helpers/x.c": "rust_helper_late()\n"}
    first, _ = steps(files, "a.rs", "changes x", x="# Why.\n\n=== a.rs\n--- adds fn new\n")
    imports = "use a::{\n    b::One,\n    Trait, //\n};\n"
    rest = GROWN[GROWN.index("\nimpl") : GROWN.index("\n    /// New.")]
    assert first == {"a.rs": f"{imports}{rest}}}\n"}


def test_a_change_keeps_what_it_leaves_out():
    comments, code = "    /// Old.\n    #[inline]\n", "    fn old() {}\n"
    assert f"{{\n{comments}{code}\n    /// New." in before(f"--- changes fn old\n{code}\n")
    assert f"{{\n{code}\n    /// New." in before(f"--- rewrites impl One / fn old\n{code}")
    assert before("--- changes fn old\n    /// Was.") == GROWN.replace(comments, "    /// Was.\n")
    assert before("--- rewrites\nall\n") == "all\n"


def test_a_reworded_comment_reaches_the_earlier_patch():
    reworded = GROWN.replace("Old.", "Other words.").replace("New.", "More\n    /// words.")
    wanted = before("--- adds fn new").replace("Old.", "Other words.")
    assert before("--- adds fn new", reworded) == wanted


def test_changes_read_the_same_with_crlf():
    change = "--- changes fn old \n    fn old() {}\n\n--- adds fn new\n"
    assert before(change.replace("\n", "\r\n")) == before(change) != GROWN


def test_mistakes_in_changes_are_explained():
    missing = problem_of(before, "--- adds fn a")
    assert "x.txt:2: after this patch, a.rs has 0 items named 'fn a'" in missing
    assert "has 2 items" in problem_of(before, "--- adds fn a", "fn a() {}\nfn a() {}\n")
    assert "x.txt:3: expected" in problem_of(before, "--- adds fn new\ntext")
    assert "no earlier patch brings b.rs" in problem_of(before, "=== b.rs\n--- rewrites\n")
    assert "changes/y.txt is missing" in problem_of(series_of, "changes y")


def test_mistakes_are_explained():
    files = {"a": "one\n", "b": "two\n"}
    assert problem_of(steps, files, "a").endswith("that it belongs to:\nb")
    assert problem_of(steps, files, "a", base={"b": ""}).endswith("that it belongs to:\nb")
    assert "series/1.txt:6: we neither add nor change c" in problem_of(steps, files, "c")
    assert "nor change config C" in problem_of(steps, files, "*", "config C")
    assert "already brings a" in problem_of(steps, files, "{a,b}", "a")
    assert "16 patches" in problem_of(series_of, *"a" * 16)
    unused = {"rust/helpers/a.c": "rust_helper_a()\n"}
    assert "no Rust code calls bindings::a" in problem_of(steps, unused, "*")


def test_maintainers_follow_their_files():
    sources = place({}, tree_of({"drivers/a": "", "e": ""}), [series_of("e", "drivers/a")])
    base, entry = Blob("A\nF:\ta\n\nZ\nF:\tz\n"), "M\nM:\tSUBMITTER\nF:\tdrivers/\nF:\te\n"
    source = maintainers.add(base, entry, "me", sources)
    assert source.at(0) == base.text
    assert source.at(1) == "A\nF:\ta\n\nM\nM:\tme\nF:\te\n\nZ\nF:\tz\n"
    assert problem_of(maintainers.add, base, "M\nF:\te\n", "me", sources).endswith(":\ndrivers/a")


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
        script = CHECKOUT / "harness/upstream/patches.sh"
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
        sent = "".join(mail.read_text() for mail in Path(out).glob("*/*.patch"))
        samples = re.findall(r"(?m)^\+\+\+ b/samples/rust/(.*\.rs)$", sent)
        assert samples == ["rust_netdev.rs"], samples
        for mail in Path(out).glob("*-udptun*/*.patch"):
            assert "dead_code" not in mail.read_text(), mail.name
        check_the_first_series(sorted(Path(out).glob("04-udptun/*.patch"))[1:])


def check_the_first_series(mails):
    """It must stay small enough to be read."""
    total = 0
    for mail in mails:
        stat = subprocess.check_output(["git", "apply", "--numstat", mail], cwd="/", text=True)
        sizes = {path: int(a) + int(b) for a, b, path in map(str.split, stat.splitlines())}
        assert sum(sizes.values()) <= 600, mail.name
        total += sum(size for path, size in sizes.items() if not re.search(r"tests/|\.rst", path))
    assert "\n+++ b/drivers/net/rust_udptun/rust_udptun.rs\n" in mails[4].read_text()
    assert total < 4000, total
