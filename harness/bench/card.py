# SPDX-License-Identifier: GPL-2.0
"""The card under test, which each driver takes in turn, and the far end of its cable."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import Failed, Unavailable, Values, memory, tunnels
from .ends import End, Link, Shell

# The IDs of rust_igb. Any other card is taken for an e1000.
IGB = ("0x10c9", "0x10e8", "0x150a", "0x1526")
DEVICE = "bench0"


class Card(ExitStack):
    """On closing, the card goes back to the driver that it had, and the far end to how it was."""

    def __init__(self, address: str, far_prefix: list[str], far_device: str) -> None:
        super().__init__()
        self.pci = Path("/sys/bus/pci/devices", address)
        if not self.pci.exists() or not self.read("class").startswith("0x0200"):
            raise Failed(f"{address} is not the PCI address of an Ethernet card")
        with ExitStack() as undo:
            far = undo.enter_context(Shell(far_prefix))
            near = undo.enter_context(Shell())
            self.link = Link(End(near, DEVICE, "192.0.2.1"), End(far, far_device, "192.0.2.2"))
            far.run(f"ip address add 192.0.2.2/24 dev {far_device}")
            undo.callback(far.attempt, f"ip address del 192.0.2.2/24 dev {far_device}")
            far.run(f"ip link set {far_device} up")
            override = self.read("driver_override").replace("(null)", "")
            undo.callback(self.restore, override, self.bound())
            self.push(undo.pop_all())

    def read(self, name: str) -> str:
        """Return one of the card's attributes."""
        return (self.pci / name).read_text().strip()

    def registers(self) -> range:
        """Return the physical addresses of the registers."""
        first, last = self.read("resource").split()[:2]
        return range(int(first, 16), int(last, 16) + 1)

    def bound(self) -> bool:
        """Tell whether the card has a driver."""
        return (self.pci / "driver").exists()

    def unbind(self) -> None:
        """Take the card from its driver."""
        if self.bound():
            (self.pci / "driver/unbind").write_text(self.pci.name)

    def restore(self, override: str, probe: bool) -> None:
        """Unbind the card, say which driver may have it, and perhaps offer it."""
        self.unbind()
        (self.pci / "driver_override").write_text(f"{override}\n")
        if probe:
            Path("/sys/bus/pci/drivers_probe").write_text(self.pci.name)

    def bind(self, subject: str) -> None:
        """Give the card to a driver afresh, with every setting at its default."""
        family = "igb" if self.read("device") in IGB else "e1000"
        driver, near = f"rust_{family}" if subject == "rust" else family, self.link.near
        self.restore(driver, probe=True)
        # A module that has just been loaded takes the card by itself.
        near.shell.run(f"[ -d /sys/module/{driver} ] || modprobe {driver}")
        if not self.bound():
            raise Failed(f"{driver} does not take {self.pci.name}")
        (born,) = (self.pci / "net").iterdir()
        near.shell.ip(
            [
                f"link set {born.name} down name {DEVICE} addrgenmode none",
                f"address add {near.address}/24 dev {DEVICE}",
                f"link set {DEVICE} up",
            ]
        )
        self.link.wait()

    def memory(self) -> Values:
        """Unbind the card, and return what that frees."""
        before = memory.kernel_kib()
        self.unbind()
        return {"kib": before - memory.kernel_kib()}

    def ethtool(self, option: str, settings: str) -> None:
        """Change settings that not every card has."""
        success, output = self.link.near.shell.attempt(f"ethtool {option} {DEVICE} {settings}")
        if not success:
            problem = Unavailable if "not supported" in output else Failed
            raise problem(f"ethtool {option} {settings}: {output}")

    @contextmanager
    def set_up(self, group: str, subject: str) -> Iterator[Link]:
        """Yield the link for one group of cases. The groups come in the order of cases.py."""
        if group == "stacked":
            with tunnels.over(self.link, "udptun" if subject == "rust" else "fou+csum") as link:
                yield link
            return
        if group == "ring":
            self.ethtool("-G", "rx 4096 tx 4096")
        elif group == "queues":
            self.ethtool("-L", "combined 4")
        elif group == "matched":
            self.ethtool("-G", "rx 256 tx 256")
            self.ethtool("-K", "rx on tx on sg on tso on gro on")
            self.ethtool("-C", "rx-usecs 0")
        if group != "e1000":
            self.link.wait()
        yield self.link
