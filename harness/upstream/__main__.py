# SPDX-License-Identifier: GPL-2.0
"""The command line, for patches.sh and check-patches.sh."""

import argparse
import shutil
import sys
from pathlib import Path

from . import Problem, check, project

MAILS = Path("/build/patches")
WORK = Path("/build/series")


def generate(args: argparse.Namespace) -> None:
    """Write all series. With --check, also lint them and prepare their builds."""
    shutil.rmtree(MAILS, ignore_errors=True)
    tree = WORK / "iproute2"
    linux, iproute2 = project.linux(), project.iproute2(tree if tree.exists() else None)
    try:
        linux.generate(args.name, args.address, MAILS, args.linux_commit)
        iproute2.generate(args.name, args.address, MAILS, args.iproute2_commit)
    except Problem:
        shutil.rmtree(MAILS, ignore_errors=True)
        raise
    for name, mails in (linux.mails | iproute2.mails).items():
        print(f"{name:24}{len(mails):3} patch{'es' * (len(mails) > 1)}")
    if args.check:
        found = check.checkpatch(linux.patches(), WORK / "linted")
        (WORK / "checkpatch.log").write_text(found)
        check.save_plan(linux, Path("/build/debug/.config").read_text(), WORK)


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("generate")
    command.set_defaults(run=generate)
    for option in "--name", "--address", "--linux-commit", "--iproute2-commit":
        command.add_argument(option, default="")
    command.add_argument("--check", action="store_true")
    command = commands.add_parser("check-out")
    command.set_defaults(run=lambda args: check.check_out(WORK, args.step))
    command.add_argument("step", type=int)
    args = parser.parse_args()
    try:
        args.run(args)
    except Problem as problem:
        sys.exit(f"error: {problem}")


if __name__ == "__main__":
    main()
