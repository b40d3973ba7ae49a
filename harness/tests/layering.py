# SPDX-License-Identifier: GPL-2.0
"""The lint of imports, on small crates with planted faults. judging.py runs these."""

from lint import imports


def in_driver(root="", **files):
    sources = {f"drivers/d/{name.replace('__', '/')}.rs": text for name, text in files.items()}
    return "\n".join(imports.problems(sources | {"drivers/d/d.rs": root}))


def in_kernel(**files):
    sources = {f"rust/kernel/{name.replace('__', '/')}.rs": text for name, text in files.items()}
    return "\n".join(imports.problems(sources))


def test_a_cycle_is_found_however_it_is_spelled():
    for back in (
        "use crate::a::A;",
        "use super::{a::{self, A as _, // x\n}, b};",
        "use crate::a::*;",
        "use crate::a as x; fn f(_: x::A) {}",
        "fn f() { crate::a::A::new(); }",
        "fn f(_: *const super::a::A) {}",
        "fn f(_: &'static crate::a::A) {}",
        "fn f() { 0..crate::a::A }",
        'fn f() { g(\'"\', "//", crate::a::A) }',
        "macro_rules! m { () => { $crate::a::A } }",
        "mod inner { use super::super::a::A; }",
        "use crate::A;",
        "use super::*; fn f(_: A) {}",
        "#[cfg(CONFIG_KUNIT)] mod tests {} use crate::a::A;",
        "#[cfg(not(CONFIG_KUNIT))] use crate::a::A;",
    ):
        found = in_driver("mod a; pub use self::a::A;", a="use crate::b::B; struct A;", b=back)
        assert "a cycle" in found and "a.rs uses b: B" in found and "b.rs uses a" in found, back


def test_what_is_no_dependency_makes_no_cycle():
    for back in (
        "/// [`crate::a::A`]\n/* crate::a::A */",
        'const S: &str = "crate::a::A";',
        "#[kunit_tests(x)] mod tests { use crate::a::A; }",
        '#[cfg(all(CONFIG_KUNIT = "y", X))] mod model;',
        "pub(in crate::a) fn f() {}",
        "use super::*; fn f(a: u8) { x.A }",
        "use kernel::a::A;",
    ):
        model = "use crate::a::A;" if "model" in back else ""
        root = "mod a; pub use self::a::A;"
        assert not in_driver(root, a="use crate::b::B; struct A;", b=back, b__model=model), back


def test_a_long_cycle_is_shown_whole():
    found = in_driver(a="use crate::b::B;", b="use crate::c::C;", c="use crate::a::A;", e="")
    assert found.count("a cycle") == 1 and found.count(" uses ") == 3


def test_a_shared_folder_is_a_module_of_the_driver():
    def with_shared(text):
        root = '#[path = "../shared/mod.rs"]\nmod common; use crate::a::A;'
        sources = {"drivers/d/d.rs": root, "drivers/d/a.rs": "use crate::common::x::X; struct A;"}
        sources |= {"drivers/shared/mod.rs": "mod x;", "drivers/shared/x.rs": f"struct X; {text}"}
        return "\n".join(imports.problems(sources))

    assert not with_shared("")
    assert "drivers/shared/x.rs uses a: A" in with_shared("use crate::a::A;")


def test_a_cycle_between_folders_is_found():
    assert "a cycle" in in_driver(a="", a__x="use crate::b::B;", b="", b__y="use crate::a::A;")


def test_a_parent_depends_only_on_a_child_that_it_uses():
    parent, child = "mod x; pub use self::x::X; struct P;", "use super::P; struct X;"
    assert not in_driver(p=parent, p__x=child)
    assert "a cycle" in in_driver(p=f"{parent} fn f(_: X) {{}}", p__x=child)
    assert "a cycle" in in_driver(p=f"{parent} fn f() {{ x::g() }}", p__x=child)


def test_imports_point_down():
    layer = {"net__nic": "use super::skb::SkBuff;", "net__skb": "use crate::sync::rcu::Cell;"}
    layer["sync__rcu"] = "use crate::bindings;"
    assert not in_kernel(**layer)
    assert "points up" in in_kernel(**layer, net__dev="use super::nic::Nic;")
    assert "points up" in in_kernel(**layer, dma__map="use crate::{net::skb::SkBuff};")
    assert "points up" in in_kernel(**layer, dma__map="use crate::net::phy::Device;")
    assert imports.added_imports({"patches/rust/kernel/pci.rs.diff": "+    net::skb::SkBuff,\n"})
    assert not imports.added_imports({"patches/rust/kernel/lib.rs.diff": " pub mod net;\n+//net\n"})


def test_only_a_framework_has_its_cfg():
    item = "#[cfg(CONFIG_RUST_NET_NIC_ABSTRACTIONS)] fn f() {}"
    assert "has a cfg for a framework" in in_kernel(net__skb=item)
    assert not in_kernel(net__nic=item, net__skb=f"// {item}")
