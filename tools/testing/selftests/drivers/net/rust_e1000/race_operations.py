# SPDX-License-Identifier: GPL-2.0
"""What the racing processes do to the card and to the tunnel over it.

An operation that returns has taken effect. One that finds its device gone, or has otherwise lost a
race, raises OSError with an errno that LOSSES names. None starts a program, which takes longer than
most of them do.
"""

import contextlib
import ctypes
import errno
import functools
import multiprocessing
import os
import time
from pathlib import Path

import rtnl
from ksft import KSFT_DIR, cmd
from rig import DRIVER, MAX_MTU, PCI, wait_for, write
from rtnl import IFF_LOWER_UP, IFF_UP, IFLA_MTU, IFLA_NET_NS_FD, u32

CARD, TUNNEL = "eth0", "t0"
PORT = 6635
INNER = "203.0.113.1", "203.0.113.2"

PCI_CAPABILITY_LIST, PCI_CAP_ID_EXP, PCI_EXP_SLTCTL = 0x34, 0x10, 0x18
# The power and power indicator bits of the Slot Control register.
SLOT_ON, SLOT_EMPTY = 0x100, 0x700

MTUS = {CARD: [1280, 1400, 1500, 1501, 3000, 9000, MAX_MTU], TUNNEL: [1280, 1400, 1472, 9000]}
RING_SIZES = [48, 64, 80, 128, 256]
HARMLESS_SETTINGS = {
    "ttl": [0, 1, 255],
    "tos": [0, 0x28],
    "df": [0, 1, 2],
    "udp_csum": [0, 1],
    "ecn": [0, 1],
    "keepalive": [0, 1],
    "roaming": [0, 1],
}
# An empty IFLA_UDPTUN_FROM.
FROM_ANY = rtnl.attr(rtnl.NUMBERS["roaming"] + 1)

# The device is not there, or is in another namespace.
GONE = {errno.ENODEV}
# A card whose slot has no power does not answer, and has no address if it is probed then.
DEAD = {errno.ETIMEDOUT, errno.EADDRNOTAVAIL}
# From require(): another process has already done the same, or the opposite.
NO_EFFECT = {errno.EALREADY}
# The module is not loaded, or is being loaded or unloaded, or is in use.
MODULE_BUSY = {errno.ENOENT, errno.EBUSY, errno.EWOULDBLOCK}
# A driver's directory in sysfs is missing, or is there without its files.
NO_DRIVER = {errno.ENOENT, errno.EACCES}
# A tunnel that is away in another namespace still has the name, or the port.
TAKEN = {errno.EEXIST, errno.EADDRINUSE}
# The card has an XDP program, and an MTU that is too large for one.
XDP_AND_MTU = {errno.EINVAL}

# The ways in which each operation can lose a race. Any other error fails the test.
LOSSES = {
    (CARD, "down"): GONE | NO_EFFECT,
    (CARD, "mtu"): GONE | DEAD | XDP_AND_MTU,
    (CARD, "rings"): GONE | DEAD,
    (CARD, "channels"): GONE | DEAD,
    (CARD, "features"): GONE | NO_EFFECT,
    (CARD, "link_flap"): NO_EFFECT,
    (CARD, "xdp_attach"): GONE | DEAD | XDP_AND_MTU,
    (CARD, "xdp_detach"): GONE | DEAD | XDP_AND_MTU,
    (CARD, "move"): GONE | DEAD,
    (CARD, "delete_namespace"): GONE | DEAD,
    (CARD, "unbind"): GONE | NO_DRIVER,
    (CARD, "hot_unplug"): set(),
    (CARD, "rmmod"): MODULE_BUSY,
    (CARD, "mend"): GONE | DEAD | MODULE_BUSY | NO_DRIVER | {errno.EEXIST},
    (TUNNEL, "down"): GONE | NO_EFFECT,
    (TUNNEL, "mtu"): GONE,
    (TUNNEL, "features"): GONE | NO_EFFECT,
    (TUNNEL, "changelink"): GONE | {errno.EADDRINUSE},
    (TUNNEL, "move"): GONE | TAKEN,
    (TUNNEL, "delete_namespace"): GONE | TAKEN,
    (TUNNEL, "dellink"): GONE,
    (TUNNEL, "rmmod"): MODULE_BUSY,
    (TUNNEL, "mend"): GONE | TAKEN | MODULE_BUSY | {errno.EOPNOTSUPP},
}

libc = ctypes.CDLL(None, use_errno=True)


def check(status):
    if status < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def tolerating(errors, seen=None):
    """End the block at one of these errors, and append its name to `seen`."""
    try:
        yield
    except OSError as error:
        if error.errno not in errors:
            raise
        if seen is not None:
            seen.append(errno.errorcode[error.errno])


def require(condition):
    if not condition:
        raise OSError(errno.EALREADY, "it would have no effect")


def other_than(rng, value, choices):
    return rng.choice([choice for choice in choices if choice != value])


def load_xdp_program():
    """Return a descriptor of a program that passes every frame."""
    libbpf = ctypes.CDLL("libbpf.so.1", use_errno=True)
    libbpf.bpf_object__open.restype = ctypes.c_void_p
    libbpf.bpf_object__find_program_by_name.restype = ctypes.c_void_p
    path = bytes(KSFT_DIR / "net/lib/xdp_dummy.bpf.o")
    file = ctypes.c_void_p(libbpf.bpf_object__open(path))
    check(libbpf.bpf_object__load(file))
    program = libbpf.bpf_object__find_program_by_name(file, b"xdp_dummy_prog")
    return libbpf.bpf_program__fd(ctypes.c_void_p(program))


class Namespace:
    """A new network namespace, which goes when it is closed."""

    def __init__(self):
        with open("/proc/thread-self/ns/net") as home:
            os.unshare(os.CLONE_NEWNET)
            self.file, self.rtnl = open("/proc/thread-self/ns/net"), rtnl.Rtnl()
            os.setns(home)
        self.as_target = u32(IFLA_NET_NS_FD, self.file.fileno())

    def close(self):
        self.rtnl.close()
        self.file.close()


class Racer:
    """Each process has a copy, and calls start(). Only one may use QEMU's monitor."""

    def __init__(self, rig):
        self.rig = rig
        self.mending = {dev: multiprocessing.Lock() for dev in (CARD, TUNNEL)}
        self.xdp_program = load_xdp_program()
        modules = [DRIVER, "rust_udptun"]
        paths = cmd(["modinfo", "-n", *modules]).stdout.split()
        self.images = {n: Path(p).read_bytes() for n, p in zip(modules, paths, strict=True)}
        # The settings with which the tunnel reaches the peer.
        self.ends = {"local": rtnl.address(rig.dut.v4), "remote": rtnl.address(rig.peer.v4)}
        self.ends |= {"port": PORT, "dstport": PORT, "link": 0}

    def start(self):
        self.rtnl, self.spare = rtnl.Rtnl(), Namespace()
        self.as_target = u32(IFLA_NET_NS_FD, os.open("/proc/thread-self/ns/net", os.O_RDONLY))

    def mend(self, dev):
        """Bring back what is missing or down. What is there and up is left to work by itself."""
        if self.is_ready(dev):
            return
        with self.mending[dev], tolerating(LOSSES[dev, "mend"]):
            if not self.is_ready(dev):
                self.mend_card() if dev == CARD else self.mend_tunnel()

    def is_ready(self, dev):
        with tolerating(GONE | {errno.EADDRNOTAVAIL}):
            self.rtnl.ioctl(rtnl.SIOCGIFADDR, dev)
            return self.rtnl.is_up(dev)
        return False

    def mend_card(self):
        dut, peer = self.rig.dut, self.rig.peer
        if not (dut.pci / "driver").exists():
            self.insmod(DRIVER)
            write(PCI / f"drivers/{DRIVER}/bind", dut.pci.name)
        self.rtnl.set(CARD, up=True)
        index = self.rtnl.get(CARD).index
        # QEMU's card hears nothing for a second after it is opened, so ARP would stop the sending.
        self.rtnl.add_neighbour(index, peer.v4, peer.mac)
        self.rtnl.add_address(index, dut.v4, 24)

    def mend_tunnel(self):
        self.insmod("rust_udptun")
        missing = []
        with tolerating(GONE, missing):
            self.rtnl.set(TUNNEL, up=True)
        if missing:
            self.rtnl.add(TUNNEL, rtnl.udptun(rtnl.settings(**self.ends)), up=True)
        self.rtnl.add_address(self.rtnl.get(TUNNEL).index, INNER[0], 24)

    def insmod(self, module):
        if not os.path.exists(f"/sys/module/{module}"):
            image = self.images[module]
            check(libc.init_module(image, ctypes.c_ulong(len(image)), b""))

    def set_tunnel(self, **settings):
        who_may_roam = FROM_ANY if settings.get("roaming") else b""
        self.rtnl.set(TUNNEL, rtnl.udptun(rtnl.settings(**self.ends | settings) + who_may_roam))

    def set_xdp(self, program):
        self.rtnl.set(CARD, rtnl.xdp(program))

    def has_xdp(self):
        return rtnl.xdp_id_in(self.rtnl.get(CARD).attrs) != 0

    @functools.cached_property
    def slot_control(self):
        """The file of the slot's configuration space, and the register's offset in it."""
        config = os.open(PCI / "devices" / self.rig.dut.slot / "config", os.O_RDWR)
        space = os.pread(config, 256, 0)
        at = space[PCI_CAPABILITY_LIST]
        while space[at] != PCI_CAP_ID_EXP:
            at = space[at + 1]
        return config, at + PCI_EXP_SLTCTL

    def set_slot(self, state):
        config, at = self.slot_control
        old = int.from_bytes(os.pread(config, 2, at), "little")
        os.pwrite(config, (old & ~SLOT_EMPTY | state).to_bytes(2, "little"), at)

    # The operations. What one takes down or away, mend() brings back.

    def down(self, rng, dev):
        require(self.rtnl.get(dev).flags & IFF_UP)
        self.rtnl.set(dev, up=False)

    def mtu(self, rng, dev):
        mtu = other_than(rng, rtnl.mtu_of(self.rtnl.get(dev)), MTUS[dev])
        self.rtnl.set(dev, u32(IFLA_MTU, mtu))

    def features(self, rng, dev):
        offload = rng.choice(list(rtnl.OFFLOADS))
        on = not self.rtnl.offload(dev, offload)
        self.rtnl.set_offload(dev, offload, on)
        require(self.rtnl.offload(dev, offload) == on)

    def move(self, rng, dev):
        self.rtnl.set(dev, self.spare.as_target, up=True)
        stuck = []
        # It may have been destroyed, or be a tunnel whose name another has taken.
        with tolerating(GONE | {errno.EEXIST}, stuck):
            self.spare.rtnl.set(dev, self.as_target)
        if stuck:
            with tolerating(GONE):
                self.spare.rtnl.delete(dev)

    def delete_namespace(self, rng, dev):
        with contextlib.closing(Namespace()) as doomed:
            self.rtnl.set(dev, doomed.as_target, up=True)
            # And a tunnel that stays outside, but whose socket goes.
            settings = rtnl.udptun(rtnl.settings(**self.ends, keepalive=1))
            with tolerating(LOSSES[TUNNEL, "mend"]):
                doomed.rtnl.add("orphan%d", settings, self.as_target, up=True)

    def rmmod(self, rng, dev):
        module = DRIVER if dev == CARD else "rust_udptun"
        check(libc.delete_module(module.encode(), os.O_NONBLOCK))

    def rings(self, rng, dev):
        rx = other_than(rng, self.rtnl.rings(dev)[0], RING_SIZES)
        self.rtnl.set_rings(dev, rx, rng.choice(RING_SIZES))

    def channels(self, rng, dev):
        self.rtnl.set_channels(dev, other_than(rng, self.rtnl.channels(dev), range(1, 9)))

    def xdp_attach(self, rng, dev):
        if self.has_xdp():
            self.set_xdp(-1)
        if rtnl.mtu_of(self.rtnl.get(dev)) > 1500:
            self.rtnl.set(dev, u32(IFLA_MTU, 1500))
        self.set_xdp(self.xdp_program)

    def xdp_detach(self, rng, dev):
        if not self.has_xdp():
            self.xdp_attach(rng, dev)
        self.set_xdp(-1)

    def link_flap(self, rng, dev):
        def has_carrier():
            with tolerating(GONE):
                return self.rtnl.get(dev).flags & IFF_LOWER_UP
            return False

        require(has_carrier())
        self.rig.cable(False)
        wait_for("the carrier to go", lambda: not has_carrier(), 0.02)
        self.rig.cable(True)

    def unbind(self, rng, dev):
        write(PCI / f"drivers/{DRIVER}/unbind", self.rig.dut.pci.name)

    def hot_unplug(self, rng, dev):
        """Half of the time, the card is gone before the kernel is told."""
        dut, qemu = self.rig.dut, self.rig.qemu
        if rng.random() < 0.5:
            self.set_slot(SLOT_EMPTY)
            time.sleep(rng.random() / 10)
        write(dut.pci / "remove", 1)
        self.set_slot(SLOT_EMPTY)

        def slot_is_empty():
            devices = qemu("qom-list", path="/machine/peripheral")
            return all(device["name"] != "nic0" for device in devices)

        wait_for("QEMU to remove the card", slot_is_empty)
        card = {"driver": dut.model, "mac": dut.mac, "romfile": ""}
        qemu("device_add", id="nic0", bus="slot0", netdev="cable0", **card)
        self.set_slot(SLOT_ON)
        write(PCI / "devices" / dut.slot / "rescan", 1)

    def changelink(self, rng, dev):
        """A third of them first give the tunnel another socket."""
        if rng.random() < 1 / 3:
            match rng.randrange(4):
                case 0:
                    self.set_tunnel(port=PORT + 1)
                case 1:
                    self.set_tunnel(local=0)
                case 2:
                    self.set_tunnel(link=self.rtnl.get(CARD).index)
                case 3:
                    ends = {"local6": self.rig.dut.v6, "remote6": self.rig.peer.v6}
                    ends = {name: rtnl.address(address) for name, address in ends.items()}
                    self.rtnl.set(dev, rtnl.udptun(rtnl.settings(**ends)))
        settings = {name: rng.choice(values) for name, values in HARMLESS_SETTINGS.items()}
        ports = (0, 0) if settings["roaming"] else rng.choice([(0, 0), (5000, 6000)])
        settings |= dict(zip(("srcport_min", "srcport_max"), ports, strict=True))
        if settings["roaming"]:
            settings["roam_from"] = rtnl.ANY
        self.set_tunnel(fwmark=rng.getrandbits(32), **settings)

    def dellink(self, rng, dev):
        self.rtnl.delete(dev)
