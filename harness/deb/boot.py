# SPDX-License-Identifier: GPL-2.0
"""Boot the Debian in which check-deb.sh or check-dkms.sh has installed the packages.

Judges what it reports. Runs in the Debian root.
"""

import argparse
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from guest import COMPLAINT, Guest, emulation, kvm_works, read
from suite import ktap
from suite.results import Tally

PAGES = {"e1000": "rust/net", "udptun": "networking"}
# A literal block or a code block of reStructuredText, outside any list.
BLOCK = re.compile(r"(?m)^(?:[\w(].*::|::|\.\. code-block::.*)\n\n((?: +.*\n|\n)+)")

SERVICE = """\
[Unit]
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff

[Service]
ExecStart=/check/guest
StandardOutput=file:/dev/ttyS1
"""


def recipes(page: str) -> list[str]:
    """List the blocks of commands or settings in the text of a page."""
    return [textwrap.dedent(block).strip() + "\n" for block in BLOCK.findall(page)]


def make_disk(work: Path) -> None:
    """Pack the root, with the checks and the manual's recipes, and copy its latest kernel."""
    root = work / "guest"
    releases = [image.name.removeprefix("vmlinuz-") for image in root.glob("boot/vmlinuz-*")]
    release = max(releases, key=lambda name: [int(part) for part in re.findall(r"\d+", name)])
    for name in "vmlinuz", "initrd.img":
        shutil.copy(root / f"boot/{name}-{release}", work / name)
    check = root / "check"
    check.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("guest"), check)
    (check / "release").write_text(release)
    for driver in work.glob("driver/*.ko"):
        shutil.copy(driver, check)
    for page, folder in PAGES.items():
        source = shutil.copy(work / f"clone/Documentation/{folder}/{page}.rst", check)
        for number, block in enumerate(recipes(Path(source).read_text())):
            (check / f"{page}-{number}").write_text(block)
    (root / "etc/systemd/system/check.service").write_text(SERVICE)
    (root / "etc/fstab").write_text("/dev/vda / ext4 defaults 0 0\n")
    subprocess.run(["mkfs.ext4", "-qF", "-d", root, work / "disk", "8G"], check=True)


def boot(work: Path, stage: str, timeout: float, keep: bool) -> list[ktap.Result]:
    """Boot the installed kernel with its initramfs, and run one stage of the checks.

    Without `keep` the disk stays as it was, so that the stage can be run again.
    """
    kernel, initramfs = work / "vmlinuz", work / "initrd.img"
    console, output = work / f"{stage}.console", work / f"{stage}.out"
    # On a busy host, only a steady clock keeps the time limits of systemd, udev and RCU.
    steady = emulation(Guest(cpus=1, steady=True), "qemu64")
    cpu = "-accel kvm -cpu host" if kvm_works(kernel) else steady
    snapshot = "off" if keep else "on"
    words = f"""timeout --foreground {timeout} qemu-system-x86_64 {cpu} -m 1G -machine pc
        -nodefaults -display none -no-reboot -kernel {kernel} -initrd {initramfs}
        -serial file:{console} -serial file:{output}
        -drive file={work}/disk,format=raw,if=none,id=disk,cache=unsafe,snapshot={snapshot}
        -device virtio-blk-pci,drive=disk,addr=5"""
    if stage == "live":
        words += f""" -drive file={work}/installed.tar,format=raw,if=none,id=tar,readonly=on
            -device virtio-blk-pci,drive=tar,addr=6"""
    # QEMU keeps two slots for the virtual functions of an igb, 16 above its own.
    for slot, model, hub in (3, "e1000", 0), (4, "e1000", 0), (7, "igb", 1), (9, "igb", 1):
        words += f""" -netdev hubport,id=cable{slot},hubid={hub}
            -device {model},addr={slot},netdev=cable{slot},romfile=,mac=00:00:5e:00:53:0{slot}"""
    kernel_args = f"""root=/dev/vda console=ttyS0 oops=panic panic=-1 tsc=reliable no_timer_check
        systemd.mask=serial-getty@ttyS0.service systemd.wants=check.service
        systemd.setenv=STAGE={stage}"""
    # What an earlier run reported must not pass for this one's.
    output.unlink(missing_ok=True)
    qemu = subprocess.run(
        [*words.split(), "-append", " ".join(kernel_args.split())],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )

    program = ktap.Program(stage)
    results = [result for line in read(output).splitlines() if (result := program.feed(line))]
    problems = [line for line in read(console).splitlines() if COMPLAINT.search(line)]
    if qemu.returncode:
        problems.append(f"QEMU failed or timed out: {qemu.stderr}")
    calm = ktap.check(f"no warning, oops or hang [{stage}]", "\n".join(problems))
    return [*results, *program.finish(0), calm]


def main() -> int:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", default=3600, type=float, help="for each boot")
    parser.add_argument("--pack", action="store_true", help="first make the disk anew")
    parser.add_argument("work", type=Path)
    parser.add_argument("stages", nargs="*", help="one boot for each; see the end of ./guest")
    args = parser.parse_intermixed_args()

    if args.pack:
        make_disk(args.work)
    if not args.stages:
        return 0
    tally = Tally()
    for stage in args.stages:
        for result in boot(args.work, stage, args.timeout, keep=stage != args.stages[-1]):
            tally.add(result)
    line, success = tally.summary()
    print(line)
    return 0 if success else 1


if __name__ == "__main__":
    sys.exit(main())
