# SPDX-License-Identifier: GPL-2.0
"""The sizes of the modules and of the abstractions, from the files of a build."""

import lzma
import re
import subprocess
import tempfile
from pathlib import Path

from . import Sample, Values

CHECKOUT = Path(__file__).resolve().parents[2]
MODULES = {
    "build/size/e1000": {"rust": ["rust_e1000"], "c": ["e1000"]},
    "build/size/igb": {"rust": ["rust_igb"], "c": ["igb"]},
    "build/size/tunnel": {
        "udptun": ["rust_udptun"],
        "bareudp": ["bareudp"],
        "fou": ["fou", "ipip"],
    },
    "build/size/present80": {"rust": ["rust_present80"], "c": ["c_present80"]},
}
ABSTRACTION = re.compile(
    r"\bkernel::(net::(?!phy)|dma::streaming|kthread|pci::(ioport|pcix)|sync::published)"
)
# What the loader frees or never keeps.
DISCARDED = re.compile(r"\.init|\.modinfo|__versions")


def loaded(module: Path) -> int:
    """Add up the text and data that stay in memory, without the table of symbols."""
    with tempfile.NamedTemporaryFile() as elf:
        Path(elf.name).write_bytes(
            lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
        )
        command = ["readelf", "--section-headers", "--wide", elf.name]
        headers = subprocess.check_output(command, text=True)
    sections = re.findall(r"\] (\S+) +\w+ +\w{16} \w+ (\w+) \w+ +([A-Za-z]*)", headers)
    kept = [size for name, size, flags in sections if "A" in flags and not DISCARDED.match(name)]
    return sum(int(size, 16) for size in kept)


def abstractions(vmlinux: Path) -> int:
    """Add up the symbols of our abstractions and helpers in the kernel itself."""
    ours = "\n".join(path.read_text() for path in CHECKOUT.glob("rust/helpers/**/*.c"))
    helpers = set(re.findall(r"\brust_helper_\w+", ours))
    symbols = subprocess.check_output(["llvm-nm", "--print-size", "--demangle", vmlinux], text=True)
    # By address, since identical functions are merged.
    sizes = {
        address: int(size, 16)
        for address, size, name in re.findall(r"(?m)^(\w{16}) (\w{16}) \w (.+)", symbols)
        if name in helpers or ABSTRACTION.search(name)
    }
    return sum(sizes.values())


def share(layer: Path, module: Path) -> float:
    """Return the part of the layer's code that a module can reach, by the names in that code."""
    listing = ["objdump", "--disassemble", "--reloc", "--no-show-raw-insn", str(layer)]
    bodies = re.findall(
        r"(?ms)^\w+ <(\S+)>:\n(.*?)\n$", subprocess.check_output(listing, text=True)
    )
    functions = {name: body for name, body in bodies if not name.startswith("__pfx_")}
    needs = ["llvm-nm", "--undefined-only", "--just-symbol-name", str(module)]
    reached, new = set[str](), set(subprocess.check_output(needs, text=True).split())
    while new := new & functions.keys() - reached:
        reached |= new
        new = {word for name in new for word in re.findall(r"\w+", functions[name])}
    lines: dict[str, int] = {name: body.count("\n") + 1 for name, body in functions.items()}
    return sum(lines[name] for name in reached) / sum(lines.values())


def twin(build: Path) -> Path:
    """Return the module that twin/build.sh makes for a kernel."""
    return build.with_name(f"twin-{build.name}") / "c_present80.ko"


def samples(build: Path, case: str) -> list[Sample]:
    """Size the modules of one case."""
    paths = *build.glob("installed/**/*.ko*"), twin(build)
    files = {path.name.partition(".")[0]: path for path in paths}
    # For Debian's kernel the abstractions are a module.
    shared = loaded(files["rust_net"]) if "rust_net" in files else abstractions(build / "vmlinux")
    found: list[Sample] = [{"setup": {"abstractions_bytes": shared}}]
    for subject, names in MODULES[case].items():
        size = sum(loaded(files[name]) for name in names)
        values: Values = {"bytes": size}
        # The cipher uses none of our abstractions.
        if case != "build/size/present80":
            is_ours = names[0].startswith("rust_")
            values["with_abstractions"] = size + shared * is_ours
            if "rust_net" in files:
                part = share(files["rust_net"], files[names[0]]) if is_ours else 0
                values["with_share"] = size + round(shared * part)
        found.append({"case": case, "subject": subject, "round": 0, "values": values})
    return found
