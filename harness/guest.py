#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Boot the guest, run one script or a shell in it, and judge the run.

Runs in the Debian root. The exit status is the script's, or 1 if the kernel
complained, the guest hung or it never reported.
"""

import argparse
import codecs
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

BUILD = Path("/build")
ARM64 = os.environ.get("GUEST_ARCH") == "arm64"
KERNEL = "arch/arm64/boot/Image" if ARM64 else "arch/x86/boot/bzImage"
INITRD = "initrd.img"
ROOT_DISK = "/cache/root-arm64.img" if ARM64 else "/cache/root.img"
CONSOLE = "ttyAMA0" if ARM64 else "ttyS0"
NICS = ("e1000", "e1000-82544gc", "e1000-82545em", "igb")
# How the cards reach memory, and what the kernel must be told for that.
DMA_MODES = {"direct": "", "iommu": "intel_iommu=on iommu.strict=1", "swiotlb": "swiotlb=force"}
# A slab cache's sheaves go on pointing to the last few dozen objects that they gave out, which
# hides those from kmemleak. A cache with red zones is slower, but has no sheaves.
NO_SHEAVES = "slab_debug=Z"

COMPLAINT = re.compile(
    r"WARNING:|\bBUG:|kernel BUG|Oops|Kernel panic|Call Trace:|UBSAN:|panicked at"
    r"|blocked for more than|detected stall|nobody cared"
    r"|unregister_netdevice: waiting|page_pool_release_retry\(\) stalled"
    r"|DMAR: .*(?:fault status|fault reason|VT-d detected)"
    # A detector that has given up would let all that follows pass.
    r"|dma-debug disabled|debugging out of memory|leak detector disabled"
)
FINISHED = re.compile(r"guest: finished, status (\d+), taint (\d+)")
# Bad page, oops, warning and soft lockup: set even if a script silenced the console.
BAD_TAINTS = 1 << 5 | 1 << 7 | 1 << 9 | 1 << 14


@dataclass
class Guest:
    """The settings of one boot."""

    flavour: str = "perf"
    nic: str = "e1000"
    cpus: int = 2
    icount: bool = False
    kernel_args: list[str] = field(default_factory=list)
    qemu_args: list[str] = field(default_factory=list)
    timeout: float = 3600
    patience: float = float("inf")  # The longest that the script may print nothing.
    console_log: Path | None = None
    dma: str = "direct"
    files: list[Path] = field(default_factory=list)  # To put beside the script, in /job.
    memory: str = "2G"
    steady: bool = False  # Under emulation, a slow host slows the guest's clock too.


@dataclass
class Outcome:
    """What one boot came to. `problem` is empty if the guest itself behaved."""

    status: int
    problem: str
    output: str
    console: str


def memory_size(text: str) -> str:
    """Check a size of memory, and spell it as QEMU does."""
    if not re.fullmatch(r"[1-9][0-9]*[MmGg]", text):
        raise argparse.ArgumentTypeError(
            f"must be a whole number and M or G, such as 6G or 512M, not '{text}'"
        )
    return text.upper()


def judge(console: str) -> tuple[int, str]:
    """Return the script's status and the kernel's complaint, from the console log."""
    lines = console.splitlines()
    for number, line in enumerate(lines):
        if COMPLAINT.search(line):
            report = "\n".join(lines[max(number - 3, 0) : number + 60])
            return 1, f"the kernel complained:\n{report}"
    finished = FINISHED.search(console)
    if not finished:
        return 1, "the guest did not finish; its last words:\n" + "\n".join(lines[-30:])
    if int(finished[2]) & BAD_TAINTS:
        return 1, f"the kernel is tainted by a warning or an oops ({finished[2]})"
    return int(finished[1]), ""


def make_payload(guest: Guest, script: Path | None, work: Path) -> None:
    """Pack what changes from run to run as a disk that overlays the root."""
    root = work / "payload"
    subprocess.run(["cp", "-al", BUILD / "userland", root], check=True)
    subprocess.run(["cp", "-alT", BUILD / guest.flavour / "installed", root / "usr"], check=True)
    shutil.copytree(Path(__file__).parent / "guest", root / "opt/harness")
    (root / "opt/harness/init").rename(root / "init")
    (root / "boot").mkdir()
    (root / "boot/vmlinuz").hardlink_to(BUILD / guest.flavour / KERNEL)
    if guest.flavour == "stock":
        (root / "boot" / INITRD).hardlink_to(BUILD / guest.flavour / INITRD)
    if script:
        (root / "job").mkdir()
        Path(shutil.copy(script, root / "job")).chmod(0o755)
        (root / "job.name").write_text(script.name)
        for file in guest.files:
            shutil.copy(file, root / "job")
    pack = ["mkfs.erofs", "--quiet", "--all-root", "-x-1"]
    subprocess.run([*pack, work / "payload.img", root], check=True)


def kvm_works(kernel: Path) -> bool:
    """Tell whether a kernel gets to run under KVM: some hosts offer one that cannot."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    memo = Path(f"/cache/kvm-{boot_id}")
    if not memo.exists():
        command = "qemu-system-x86_64 -accel kvm -cpu host -m 1G -nodefaults -display none"
        command += f" -no-reboot -serial stdio -kernel {kernel} -append"
        probe = subprocess.run(
            ["timeout", "15", *command.split(), "console=ttyS0 panic=-1"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        memo.write_text("yes" if b"Unable to mount root" in probe.stdout else "no")
    return memo.read_text() == "yes"


def emulation(guest: Guest, model: str) -> str:
    """Describe emulated CPUs to QEMU."""
    if guest.icount:
        return f"-accel tcg -cpu {model} -smp 1 -icount shift=0"
    # With a thread for each CPU, QEMU can keep the translation of code that another CPU is
    # patching, and the kernel then dies on a breakpoint that is no longer there.
    cpu = f"-accel tcg,thread=single -cpu {model} -smp {guest.cpus}"
    return f"{cpu} -icount shift=0" if guest.steady else cpu


def machine(guest: Guest) -> str:
    """Start QEMU's command line: the CPUs, the board and the kernel."""
    kernel = BUILD / guest.flavour / KERNEL
    common = f"-nodefaults -display none -no-reboot -kernel {kernel}"
    if guest.flavour == "stock":
        common += f" -initrd {BUILD / guest.flavour / INITRD}"
    if ARM64:
        # This CPU has no pointer authentication, which is slow to emulate.
        cpu = emulation(guest, "cortex-a57")
        # kexec refuses a device tree with a seed for KASLR that the kernel has not used.
        board = "virt,gic-version=2,dtb-randomness=off"
        return f"qemu-system-aarch64 {cpu} -m {guest.memory} -machine {board} {common}"

    if not guest.icount and kvm_works(kernel):
        cpu = f"-accel kvm -cpu host -smp {guest.cpus}"
    else:
        cpu = emulation(guest, "qemu64")
    # The IOMMU comes before the devices behind it. Remapping interrupts would need more of KVM.
    iommu = "-device intel-iommu,intremap=off" if guest.dma == "iommu" else ""
    return f"""qemu-system-x86_64 {cpu} -m {guest.memory} -machine q35,sata=off,smbus=off
        {common} {iommu} -global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off"""


def qemu_command(guest: Guest, work: Path, interactive: bool) -> list[str]:
    """Describe the machine to QEMU."""
    # The virtio ports do not come back from a reset, so suspend must not cause one.
    words = f"""{machine(guest)}
        -drive file={ROOT_DISK},format=raw,if=virtio,readonly=on
        -drive file={work}/payload.img,format=raw,if=virtio,readonly=on
        -serial file:{work}/console
        -device pcie-root-port,id=ports,chassis=3,addr=0x12,hotplug=off
        -device virtio-serial,bus=ports,x-pcie-pm-no-soft-reset=on
        -chardev file,id=output,path={work}/output
        -device virtserialport,chardev=output,name=output
        -chardev socket,id=monitor,path={work}/qmp,server=on,wait=off
        -mon monitor,mode=control
        -chardev socket,id=qmp,path={work}/qmp
        -device virtserialport,chardev=qmp,name=qmp"""
    # The hub is the cable. Each card has a slot of its own, for hot plug and error reports.
    for n in range(2):
        words += f"""
        -netdev hubport,id=cable{n},hubid=0
        -device pcie-root-port,id=slot{n},chassis={n + 1},addr={0x10 + n:#x}
        -device {guest.nic},id=nic{n},bus=slot{n},netdev=cable{n},romfile=,mac=00:00:5e:00:53:0{n}
        """
    # For tests of a card that misbehaves: an idle disk that shares the first card's interrupt, and
    # whose ROM of all ones can be laid over the card's registers.
    if guest.flavour == "debug" or ARM64:
        (work / "ones").write_bytes(b"\xff" * (128 << 10))
        words += " -blockdev null-co,node-name=nothing,read-zeroes=on"
        words += f" -device virtio-blk-pci,drive=nothing,addr=0x14,vectors=0,romfile={work}/ones"
    if interactive:
        words += " -chardev stdio,id=tty,signal=off -device virtconsole,chardev=tty"

    kernel_args = [
        f"console={CONSOLE} loglevel=7 printk.devkmsg=on oops=panic panic=-1 tsc=reliable",
        "no_timer_check kunit.enable=0 root=/dev/vda rootfstype=erofs init=/bin/sh",
        f"DMA={guest.dma} {DMA_MODES[guest.dma]}",
        *guest.kernel_args,
        '-- -c "mount -r /dev/vdb /mnt && exec /mnt/init"',
    ]
    return [*words.split(), *guest.qemu_args, "-append", " ".join(kernel_args)]


def read(path: Path) -> str:
    """Return what QEMU has written to a log so far."""
    return path.read_text(errors="replace") if path.exists() else ""


def watch(
    qemu: subprocess.Popen[bytes], work: Path, guest: Guest, show: Callable[[str], object]
) -> bool:
    """Pass on the script's output until the guest is done. Return False if time ran out."""
    start = heard = time.monotonic()
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    recent = ""
    with (work / "output").open("rb") as output, (work / "console").open("rb") as console:
        while time.monotonic() < min(start + guest.timeout, heard + guest.patience):
            recent = recent[-200:] + console.read().decode(errors="replace")
            done = qemu.poll() is not None or re.search(FINISHED.pattern + r"\s", recent)
            if text := decoder.decode(output.read()):
                heard = time.monotonic()
                show(text)
            if done:
                return True
            time.sleep(0.1)
    return False


def boot(guest: Guest, script: Path | None, show: Callable[[str], object]) -> Outcome:
    """Run `script`, or a shell on this terminal, passing its output to `show` as it comes."""
    with tempfile.TemporaryDirectory(dir=BUILD, prefix="run.") as name:
        work = Path(name)
        make_payload(guest, script, work)
        (work / "output").touch()
        (work / "console").touch()
        with (
            (work / "qemu").open("w") as log,
            subprocess.Popen(
                qemu_command(guest, work, interactive=not script),
                stdin=subprocess.DEVNULL if script else None,
                stderr=log,
            ) as qemu,
        ):
            try:
                in_time = watch(qemu, work, guest, show)
                crashed = qemu.poll()
            finally:
                qemu.terminate()
                try:
                    qemu.wait(10)
                except subprocess.TimeoutExpired:
                    qemu.kill()

        console = read(work / "console")
        (guest.console_log or BUILD / guest.flavour / "console.log").write_text(console)
        status, problem = judge(console)
        if crashed:
            status, problem = 1, f"QEMU failed:\n{read(work / 'qemu')}"
        elif not in_time:
            status, problem = 1, f"timed out: {problem}"
        return Outcome(status, problem, read(work / "output"), console)


def main() -> int:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flavour", default="perf")
    parser.add_argument("--nic", default="e1000", choices=NICS)
    parser.add_argument("--cpus", default=2, type=int, choices=range(1, 9))
    parser.add_argument("--icount", default=0, type=int, choices=(0, 1))
    parser.add_argument("--memory", default="2G", type=memory_size)
    parser.add_argument("--dma", default="direct", choices=DMA_MODES)
    parser.add_argument("--timeout", default=3600, type=float)
    parser.add_argument("--append", default="", help="more kernel arguments")
    parser.add_argument("script", nargs="?", type=Path, help="default: a shell")
    args = parser.parse_args()

    guest = Guest(args.flavour, args.nic, args.cpus, bool(args.icount), dma=args.dma)
    guest.memory = args.memory
    guest.kernel_args.append(args.append)
    guest.timeout = args.timeout if args.script else float("inf")
    outcome = boot(guest, args.script, lambda text: print(text, end="", flush=True))
    if outcome.problem:
        print(f"error: {outcome.problem}", file=sys.stderr)
    return outcome.status


if __name__ == "__main__":
    sys.exit(main())
