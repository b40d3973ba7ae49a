# SPDX-License-Identifier: GPL-2.0
"""The two ends of a link, each reached through a shell."""

import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from . import Failed

MARK = "bench-status "


def wait_for(what: str, condition: Callable[[], object]) -> None:
    """Poll until the condition holds."""
    for _ in range(100):
        if condition():
            return
        time.sleep(0.2)
    raise Failed(f"timed out waiting for {what}")


class Shell(ExitStack):
    """One `sh` behind a prefix such as ssh. It stays, so a command costs no new connection."""

    def __init__(self, prefix: Sequence[str] = ()) -> None:
        super().__init__()
        self.name = " ".join([*prefix, "sh"])
        pipe = subprocess.PIPE
        self.process = self.enter_context(
            subprocess.Popen(
                [*prefix, "sh"], stdin=pipe, stdout=pipe, text=True, start_new_session=True
            )
        )
        self.commands = 0
        self.servers: set[str] = set()
        self.run("export LC_ALL=C")

    def attempt(self, command: str) -> tuple[bool, str]:
        """Run a command, and return whether it succeeded and what it printed."""
        assert self.process.stdin and self.process.stdout
        # The number tells this reply from that to a command which was interrupted.
        self.commands += 1
        mark = f"{MARK}{self.commands} "
        self.process.stdin.write(f"{{ {command}\n}} </dev/null 2>&1; printf '\\n{mark}%d\\n' $?\n")
        self.process.stdin.flush()
        output = ""
        for line in self.process.stdout:
            if line.startswith(mark):
                return line == f"{mark}0\n", output.strip()
            output = "" if line.startswith(MARK) else output + line
        raise Failed(f"`{self.name}` has exited")

    def run(self, command: str) -> str:
        """Run a command that must succeed."""
        success, output = self.attempt(command)
        if not success:
            raise Failed(f"`{command[:300]}` failed in `{self.name}`: {output}")
        return output

    def read(self, path: str) -> str:
        """Return a file's first line, without starting a process."""
        return self.run(f'read -r line <{path} && echo "$line"')

    def ip(self, commands: Iterable[str]) -> None:
        """Run many commands of `ip` in one process."""
        self.run("\n".join(["ip -batch - <<END", *commands, "END"]))

    def serve(self, command: str, address: str, port: int) -> None:
        """Have a server listen until this shell closes."""
        if command not in self.servers:
            self.servers.add(command)
            pid = self.run(f"{command} >/dev/null 2>&1 & echo $!")
            self.callback(self.attempt, f"kill {pid}")
            wait_for(f"`{command}`", lambda: self.run(f"ss -Hltn src {address}:{port}"))


@dataclass(frozen=True)
class End:
    """An interface and its address."""

    shell: Shell
    device: str
    address: str

    def sysfs(self, name: str) -> str:
        """Return the path of one of the interface's attributes."""
        return f"/sys/class/net/{self.device}/{name}"

    def mac(self) -> str:
        """Return the Ethernet address."""
        return self.shell.read(self.sysfs("address"))

    def queues(self) -> int:
        """Count the transmit queues."""
        return len(self.shell.run(f"echo {self.sysfs('queues/tx-*')}").split())

    def from_driver(self) -> int:
        """Count the packets that the driver has received."""
        return int(self.shell.read(self.sysfs("statistics/rx_packets")))

    def at_ip(self) -> int:
        """Count the packets that have reached IPv4 with a sound header."""
        names, values = self.shell.run("grep ^Ip: /proc/net/snmp").splitlines()
        counters = dict(zip(names.split(), values.split(), strict=True))
        return int(counters["InReceives"]) - int(counters["InHdrErrors"])

    def on_cable(self) -> int:
        """Count the frames that the card says it has sent. The C driver asks it every 2 s."""
        time.sleep(2.5)
        words = self.shell.run(f"ethtool -S {self.device}").split()
        return int(words[words.index("tx_packets:") + 1])


@dataclass(frozen=True)
class Link:
    """The end under test, and the other."""

    near: End
    far: End

    def reversed(self) -> "Link":
        """Swap the ends."""
        return Link(self.far, self.near)

    def wait(self) -> None:
        """Wait until packets cross both ways."""
        ping = f"ping -n -c 1 -W 2 {self.far.address}"
        wait_for(f"a reply to `{ping}`", lambda: self.near.shell.attempt(ping)[0])
