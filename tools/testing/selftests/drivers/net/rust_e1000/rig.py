# SPDX-License-Identifier: GPL-2.0
"""Two cards on one cable: an e1000 or igb under test, and a peer in another namespace.

By default both are QEMU's, and the peer has the C driver. The tests pull cables and cards through
QEMU's monitor, which they expect at /dev/qmp, with the cards nic0 and nic1 in the slots slot0 and
slot1. With NETIF they are real: see RealRig. DRIVER=e1000 or DRIVER=igb puts the C driver under
test.
"""

import contextlib
import errno
import fcntl
import json
import mmap
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

from ksft import KsftFailEx, KsftSkipEx, cmd, defer, ksft_exit, ksft_run

STRESS = os.environ.get("STRESS") == "1"
STRESS_DIVISOR = int(os.environ.get("STRESS_DIVISOR", 1))
MODELS = {"0x100e": "e1000", "0x100c": "e1000-82544gc", "0x100f": "e1000-82545em", "0x10c9": "igb"}
PCI = Path("/sys/bus/pci")
NETIF = os.environ.get("NETIF")


def model_of(pci):
    """Return QEMU's name for a card, if it has such a one."""
    vendor, device = ((pci / name).read_text().strip() for name in ("vendor", "device"))
    return MODELS.get(device) if vendor == "0x8086" else None


def skip_program(reason):
    print(f"1..0 # SKIP {reason}")
    sys.exit(4)


def real_card():
    """Return the PCI function behind NETIF, and the name of its driver."""
    device = Path("/sys/class/net", NETIF, "device")
    driver = (device / "driver").resolve().name
    if driver.removeprefix("rust_") not in ("e1000", "igb"):
        skip_program(f"{NETIF} is no interface of e1000, igb, rust_e1000 or rust_igb")
    return PCI / "devices" / device.resolve().name, driver


CARDS = list(filter(model_of, sorted(PCI.glob("devices/*"))))
IS_IGB = real_card()[1].endswith("igb") if NETIF else "igb" in map(model_of, CARDS)
C_DRIVER, MAX_MTU = ("igb", 9216) if IS_IGB else ("e1000", 16110)
DRIVER = os.environ.get("DRIVER", f"rust_{C_DRIVER}")
# Seconds. Long enough for an emulated debug kernel on a busy host; only a failure takes it all.
PATIENCE = 60

RCTL, TCTL, ITR, TDT = 0x100, 0x400, 0xC4, 0x3818
# These raise, unmask and mask interrupts. With MSI-X, the igb has a bit for each vector.
ICS, IMS, IMC = (0x1520, 0x1524, 0x1528) if IS_IGB else (0xC8, 0xD0, 0xD8)
ENABLE = 1 << 1
SIOCGMIIPHY, SIOCGMIIREG, SIOCSMIIREG = 0x8947, 0x8948, 0x8949
IP_MTU_DISCOVER, IP_PMTUDISC_PROBE = 10, 3

SYSCTLS = {
    "ipv4/tcp_rto_max_ms": 1000,
    "ipv4/tcp_retries2": 200,
    "ipv6/conf/default/accept_dad": 0,
    "ipv6/conf/default/keep_addr_on_down": 1,
    "ipv6/conf/default/router_solicitations": 0,
}
# TSO needs the one after it, so they are switched on again from the last to the first.
PEER_OFFLOADS = {
    "tso": "tcp-segmentation-offload",
    "tx": "tx-checksumming",
    "rx": "rx-checksumming",
}


def wait_for(what, condition, pause=0.05):
    """Return the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise KsftFailEx(f"timed out waiting for {what}")
        time.sleep(pause)
    return value


@contextlib.contextmanager
def repeating(action, pause):
    """Call the action again and again in a thread, until the block ends."""
    done = threading.Event()

    def repeat():
        while not done.wait(pause):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
        if not thread.is_alive():
            raise KsftFailEx("the repeated action has failed")
    finally:
        done.set()
        thread.join()


def write(path, value):
    Path(path).write_text(f"{value}\n")


def override(path, value):
    """Write a file of settings, until the end of the case."""
    defer(write, path, Path(path).read_text().strip())
    write(path, value)


def suspend():
    """Suspend every device and resume it."""
    override("/sys/module/suspend/parameters/pm_test_delay", 0)
    write("/sys/power/pm_test", "devices")
    defer(write, "/sys/power/pm_test", "none")
    write("/sys/power/state", "freeze")


def bounce_slots(which):
    """Count swiotlb's slots: "used", or "nslabs" for all."""
    return int(Path(f"/sys/kernel/debug/swiotlb/io_tlb_{which}").read_text())


def only_rust(reason):
    if DRIVER == C_DRIVER:
        raise KsftSkipEx(f"the C driver {reason}")


def only_on(family):
    if family != C_DRIVER:
        raise KsftSkipEx(f"needs an {family}")


def only_emulated(reason):
    if NETIF:
        raise KsftSkipEx(f"needs QEMU, as it {reason}")


def use_queue(number=0):
    """Have this thread send on one queue, until the end of the case. It goes by the CPU."""
    defer(os.sched_setaffinity, 0, os.sched_getaffinity(0))
    os.sched_setaffinity(0, [number])


class Monitor:
    """The QEMU that we run in. The connection outlives its users, so replies go by their ID."""

    def __init__(self):
        self.port = open("/dev/qmp", "r+b", buffering=0)
        self.lines = open(self.port.fileno(), "rb", closefd=False)
        self.call("qmp_capabilities", {})

    def call(self, name, arguments):
        tag = time.time_ns()
        self.port.write(json.dumps({"execute": name, "arguments": arguments, "id": tag}).encode())
        for line in self.lines:
            if str(tag).encode() in line:
                return json.loads(line)
        raise KsftFailEx("QEMU's monitor has closed")

    def __call__(self, command, /, **arguments):
        reply = self.call(command, arguments)
        if "error" in reply:
            raise KsftFailEx(f"{command}: {reply['error']}")
        return reply["return"]


class Card:
    """One card, its interface and its network namespace."""

    def __init__(self, pci, name, netns, mac, v4, v6):
        """The addresses come with the lengths of their prefixes. A real peer has no `pci`."""
        self.pci, self.name, self.netns, self.mac = pci, name, netns, mac
        self.slot = pci and pci.resolve().parent.name
        self.model = pci and model_of(pci)
        self.prefixes = v4, v6
        self.v4, self.v6 = (prefix.partition("/")[0] for prefix in self.prefixes)

    @classmethod
    def emulated(cls, number, name, netns=None):
        addresses = f"198.51.100.{number + 1}/24", f"2001:db8:1::{number + 1}/64"
        return cls(CARDS[number], name, netns, f"00:00:5e:00:53:0{number}", *addresses)

    @classmethod
    def real(cls, pci, netns, *addresses):
        """Find the interface that has these two addresses."""
        ip = f"ip -netns {netns}" if netns else "ip"
        for link in json.loads(cmd(f"{ip} -json address show").stdout):
            lengths = {entry["local"]: entry["prefixlen"] for entry in link["addr_info"]}
            if set(addresses) <= set(lengths):
                prefixes = (f"{address}/{lengths[address]}" for address in addresses)
                return cls(pci, link["ifname"], netns, link["address"], *prefixes)
        raise KsftFailEx(f"no interface has both {' and '.join(addresses)}")

    @contextlib.contextmanager
    def inside(self):
        """Put this thread in the card's namespace, which is much cheaper than `ip netns exec`."""
        if not self.netns:
            yield
            return
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.netns}") as there:
            os.setns(there)
            try:
                yield
            finally:
                os.setns(home)

    def run(self, command, fail=True):
        """Run a command, in which DEV stands for the interface."""
        with self.inside():
            return cmd(command.replace("DEV", self.name), fail=fail, timeout=PATIENCE)

    def refusal(self, command):
        """Run a command. Return None if it succeeds, or else the end of its last complaint."""
        done = self.run(command, fail=False)
        return done.stderr.strip().rpartition(": ")[2] if done.ret else None

    def ip(self, *commands):
        """Run several commands of `ip` in one process."""
        batch = "\n".join(commands).replace("DEV", self.name)
        with self.inside():
            subprocess.run(["ip", "-batch", "-"], input=batch, text=True, check=True)

    def change(self, command, undo):
        """Run a command, and its opposite at the end of the case."""
        self.run(command)
        defer(self.run, undo)

    def socket(self, *args):
        with self.inside():
            sock = socket.socket(*args)
        sock.settimeout(PATIENCE)
        return sock

    def driver(self):
        link = self.pci / "driver"
        return link.resolve().name if link.exists() else None

    def unbind(self):
        if self.driver():
            write(self.pci / "driver/unbind", self.pci.name)

    def bind(self, driver):
        self.unbind()
        write(self.pci / "driver_override", driver)
        if not (PCI / "drivers" / driver).exists():
            cmd(f"modprobe {driver}", timeout=PATIENCE)
        write(PCI / "drivers_probe", self.pci.name)

    def first_name(self):
        """Return the name of the interface of a card that was just bound."""
        if shutil.which("udevadm"):
            cmd("udevadm settle")
        (name,) = os.listdir(self.pci / "net")
        return name

    def configure(self):
        """Name, address and raise the interface of a card that was just bound."""
        born = self.first_name()
        if self.netns:
            cmd(f"ip link set {born} netns {self.netns} name {self.name}")
        self.add_addresses("link set DEV up" if self.netns else f"link set {born} name DEV up")

    def add_addresses(self, *first):
        v4, v6 = self.prefixes
        self.ip(*first, f"address replace {v4} dev DEV", f"address replace {v6} dev DEV nodad")

    def sysfs(self, name):
        return Path("/sys/class/net", self.name, name)

    def read(self, name):
        return self.sysfs(name).read_text().strip()

    def carrier(self):
        return self.read("carrier") == "1"

    def inflight(self):
        """Count the bytes that the driver has taken and not completed."""
        paths = self.sysfs("queues").glob("tx-*/byte_queue_limits/inflight")
        return sum(int(path.read_text()) for path in paths)

    def statistics(self):
        lines = self.run("ethtool -S DEV").stdout.splitlines()[1:]
        return {name.strip(): int(value) for name, value in (line.split(":") for line in lines)}

    def query(self, option):
        return json.loads(self.run(f"ethtool --json {option} DEV").stdout)[0]

    def mii(self, request, register=0, value=0, phy=1):
        """Return the PHY's address and the register's value."""
        with self.socket() as sock:
            ifreq = struct.pack("16s4H16x", self.name.encode(), phy, register, value, 0)
            phy, _, _, value = struct.unpack_from("4H", fcntl.ioctl(sock, request, ifreq), 16)
        return phy, value

    def register(self, offset, value=None):
        """Read or write a register behind the driver's back."""
        with open(self.pci / "resource0", "r+b") as file, mmap.mmap(file.fileno(), 0) as bar:
            with memoryview(bar) as view, view.cast("I") as words:
                if value is None:
                    return words[offset // 4]
                words[offset // 4] = value

    def damaged(self):
        """Count the packets that the stack found damaged, which TCP would hide by resending."""
        with self.inside():
            rows = Path("/proc/thread-self/net/snmp").read_text().splitlines()
            rows += Path("/proc/thread-self/net/netstat").read_text().splitlines()
        return sum(
            int(value)
            for names, values in zip(rows[::2], rows[1::2], strict=True)
            for name, value in zip(names.split(), values.split(), strict=True)
            if name in ("InCsumErrors", "InHdrErrors", "InTruncatedPkts")
        )


class Rig:
    """The two cards, bound, addressed and up."""

    def __init__(self):
        if NETIF or not os.path.exists("/dev/qmp"):
            skip_program("needs two of QEMU's Intel cards and QEMU's monitor")
        if len(CARDS) != 2:
            raise KsftFailEx(f"found {len(CARDS)} cards, not two")
        self.qemu = Monitor()
        self.dut, self.peer = Card.emulated(0, "eth0"), Card.emulated(1, "far0", "peer")

    def __enter__(self):
        with contextlib.ExitStack() as self.cleanup:
            self.take_cards()
            self.reset()
            if os.environ.get("DMA") == "swiotlb" and not bounce_slots("used"):
                raise KsftFailEx("DMA=swiotlb, but the cards' buffers are not bounced")
            self.cleanup = self.cleanup.pop_all()
        return self

    def take_cards(self):
        """Bring the peer up, and see that both cards are given back."""
        cmd("ip netns add peer")
        self.cleanup.callback(cmd, "ip netns del peer")
        for card, driver in ((self.dut, DRIVER), (self.peer, C_DRIVER)):
            write(card.pci / "driver_override", driver)
            self.cleanup.callback(write, card.pci / "driver_override", "")
            self.cleanup.callback(card.unbind)
        self.set_sysctls()
        self.reset_peer()

    def __exit__(self, *exception):
        self.cleanup.close()

    def set_sysctls(self, peer_conf="default"):
        # The cases stall the card and count every frame. fq_codel drops those that wait long.
        self.set_sysctl(self.dut, "core/default_qdisc", "pfifo_fast")
        for name, value in SYSCTLS.items():
            self.set_sysctl(self.dut, name, value)
            self.set_sysctl(self.peer, name.replace("default", peer_conf), value)

    def set_sysctl(self, card, name, value):
        """Change a setting of the card's namespace, for as long as the rig stands."""

        def swap(value):
            with card.inside():
                old = Path("/proc/sys/net", name).read_text().strip()
                write(f"/proc/sys/net/{name}", value)
            return old

        self.cleanup.callback(swap, swap(value))

    def reset_peer(self):
        self.peer.bind(C_DRIVER)
        self.peer.configure()
        self.stop_peer_offloads()

    def stop_peer_offloads(self):
        """The peer makes and checks checksums in software, so it is a fair judge of ours."""
        self.peer.run(f"ethtool -K DEV {' off '.join(PEER_OFFLOADS)} off")

    def peer_driver(self):
        return self.peer.run("ethtool -i DEV").stdout.split()[1]

    def reset(self, driver=DRIVER):
        """Bind the card under test afresh, with every setting at its default."""
        self.dut.bind(driver)
        self.dut.configure()
        self.ping()

    def set_peer_mtu(self, mtu):
        # The C driver goes on transmitting while a new MTU empties its ring, and leaks packets.
        self.peer.ip("link set DEV down", f"link set DEV mtu {mtu}", "link set DEV up")

    def set_mtu(self, mtu):
        self.set_peer_mtu(mtu)
        self.dut.run(f"ip link set DEV mtu {mtu}")

    def cable(self, plugged):
        self.qemu("set_link", name="nic0", up=plugged)

    def ping(self, mtu=100, addresses=None):
        """Wait until an IPv4 packet of `mtu` bytes has gone each way in one piece."""
        addresses = addresses or (self.dut.v4, self.peer.v4)
        payload = os.urandom(mtu - 28)

        def crosses(source, sink):
            try:
                source.sendto(payload, sink.getsockname())
                return sink.recv(1 << 16) == payload
            except OSError as error:
                if error.errno in (None, errno.ENETUNREACH, errno.EHOSTUNREACH):
                    return False
                raise

        udp = (socket.AF_INET, socket.SOCK_DGRAM)
        with self.dut.socket(*udp) as near, self.peer.socket(*udp) as far:
            for sock, address in zip((near, far), addresses, strict=True):
                sock.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE)
                sock.bind((address, 0))
                sock.settimeout(0.1)
            wait_for(f"{mtu} bytes to reach the peer", lambda: crosses(near, far), 0.01)
            wait_for(f"{mtu} bytes from the peer", lambda: crosses(far, near), 0.01)

    def add_vlan(self, options=""):
        """Add VLAN 100 at both ends, until the end of the case. Return its addresses."""
        addresses = ("203.0.113.1", "203.0.113.2")
        for card, address in zip((self.dut, self.peer), addresses, strict=True):
            card.ip(
                f"link add link DEV name vlan100 up type vlan id 100 {options}",
                f"address add {address}/24 dev vlan100",
            )
            defer(card.run, "ip link del vlan100", fail=False)
        return addresses


class RealRig(Rig):
    """Two cards that the user has set up, as drivers/net/README.rst describes.

    The peer is a card of any kind in a namespace of this machine, and both have an IPv4 and an IPv6
    address. The card under test is bound afresh, and gets back only its driver, name and addresses.
    """

    def __init__(self):
        names = "LOCAL_V4", "LOCAL_V6", "REMOTE_ARGS", "REMOTE_V4", "REMOTE_V6"
        if os.environ.get("REMOTE_TYPE") != "netns" or not set(names) <= set(os.environ):
            skip_program(f"with NETIF, needs REMOTE_TYPE=netns and {', '.join(names)}")
        values = [os.environ[name] for name in names]
        pci, self.first_driver = real_card()
        self.dut, self.peer = Card.real(pci, None, *values[:2]), Card.real(None, *values[2:])
        if self.dut.name != NETIF:
            raise KsftFailEx(f"LOCAL_V4 and LOCAL_V6 are on {self.dut.name}, not on {NETIF}")
        if self.peer_driver() == f"rust_{C_DRIVER}":
            skip_program(f"needs a peer that does without rust_{C_DRIVER}, which is unloaded")

    def take_cards(self):
        choice = self.dut.pci / "driver_override"
        self.cleanup.callback(write, choice, choice.read_text().strip().replace("(null)", ""))
        self.cleanup.callback(self.reset, self.first_driver)
        self.set_sysctls(self.peer.name)
        features = self.peer.query("-k")
        for short, name in PEER_OFFLOADS.items():
            if features[name]["active"]:
                self.cleanup.callback(self.peer.run, f"ethtool -K DEV {short} on")
        self.stop_peer_offloads()


def main(cases, family=C_DRIVER, real=True):
    """Run the cases, each of which takes the rig and leaves it as it found it.

    Without `real`, all of them need QEMU.
    """
    if family != C_DRIVER:
        skip_program(f"needs an {family}")
    with RealRig() if NETIF and real else Rig() as rig:
        ksft_run(cases, args=(rig,))
    ksft_exit()
