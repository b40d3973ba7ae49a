# SPDX-License-Identifier: GPL-2.0
"""What the tests check on Debian's kernel, where the layer is a module."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from guest import BUILD, Guest, boot, judge, read
from overlay import CHECKOUT

from .plan import Machine, Selection

# The selftests of each guest, some with only a few of their cases. The others need the debug
# kernel, or take long and add little here. The rest of nat.py needs the overlay's fix to NAT.
PROGRAMS = {
    "e1000": """rust_e1000/basic.py rust_e1000/data.py rust_e1000/differential.py
        rust_e1000/filters.py rust_e1000/life_cycle.py:pci_error* rust_e1000/reconfigure.py
        rust_e1000/stacked.py rust_e1000/tunnel.py rust_e1000/xdp.py""",
    "e1000-82544gc": "rust_e1000/basic.py",
    "e1000-82545em": "rust_e1000/basic.py",
    "igb": """rust_e1000/basic.py rust_e1000/data.py:ipv6,segmentation,long_*
        rust_e1000/life_cycle.py:hang_under*,pci_error_under* rust_e1000/xdp.py
        rust_e1000/zero_copy.py""",
    "rust_udptun": """rust_forwarder/forwarder.py:test_interface_*,test_returns_*
        rust_netdev/sink.sh rust_samples/tag.py rust_udptun/datapath.py
        rust_udptun/links.py rust_udptun/nat.py:test_only_*
        rust_udptun/hub.py rust_udptun/keyed.py rust_udptun/manual.py
        rust_udptun/peers.py""",
}


def plan_guests(selection: Selection) -> dict[Machine, dict[str, list[str]]]:
    """Share the programs that are selected as stock/NAME, with their arguments, among guests."""
    guests: dict[Machine, dict[str, list[str]]] = {}
    for guest, programs in PROGRAMS.items():
        for name, _, usual in (program.partition(":") for program in programs.split()):
            args = selection.arguments(f"stock/{name}", usual.replace(",", " ").split())
            if args is not None:
                guests.setdefault(Machine(guest), {})[name] = args
    return guests


def own_driver(patience: float) -> str:
    """Build the tutorial's driver as a user would, and run guest/layer. Return what went wrong."""
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        folder = Path(name)
        shutil.copy(CHECKOUT / "samples/rust/rust_netdev.rs", folder / "own_driver.rs")
        (folder / "Kbuild").write_text("obj-m := own_driver.o\n")
        make = ["make", "-C", f"{BUILD}/stock/modules/layer", f"M={folder}"]
        make += re.findall(r"(?m)^\w.*", (CHECKOUT / "harness/stock/options").read_text())
        built = subprocess.run(make, capture_output=True, text=True, check=False)
        if built.returncode:
            return built.stdout + built.stderr
        guest = Guest("stock", memory="1G", patience=patience, files=[folder / "own_driver.ko"])
        guest.console_log = BUILD / "stock/layer.console"
        outcome = boot(guest, CHECKOUT / "harness/guest/layer", len)
    return outcome.output + outcome.problem if outcome.status else ""


def bochs() -> str:
    """Pass traffic through rust_e1000 on another emulator's card. Return what went wrong."""
    console = BUILD / "stock/bochs.console"
    console.unlink(missing_ok=True)
    command = ["unshare", "--net", f"{CHECKOUT}/harness/suite/bochs/run.sh", str(console)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    status, problem = judge(read(console))
    return f"{done.stderr}{problem or read(console)[-2000:]}" if status else ""
