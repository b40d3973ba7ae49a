# SPDX-License-Identifier: GPL-2.0
"""The harness must fail what is broken. Run in the Debian root as `python3 -m tests.judging`."""

import contextlib
import subprocess
import tempfile
import traceback
from pathlib import Path
from unittest import mock

import guest
from lint import linters
from overlay import CHECKOUT
from suite import detectors, ktap, kunit, plan, run, stock, stress
from suite.results import Tally, Transcript, implicit_drops

from . import configuring, cutting, fitting, installing, kinds, layering, measuring

FINISHED = "[    9.1] guest: finished, status 0, taint 0\n"


def verdicts(output, programs=("a",)):
    results = []
    transcript = Transcript("g", list(programs), results.append)
    for character in output:
        transcript.feed(character)
    transcript.close()
    return [result.verdict for result in results]


def ran(body, status=0):
    return f"selftests: begin a\n{body}\nselftests: end, status {status}\n"


def test_a_pass_shows_its_retries():
    program = ktap.Program("a")
    for line in "1..1", "# chatter", "# RETRY ping.py: attempt 2 of 3":
        program.feed(line)
    assert program.feed("ok 1 b") == ktap.Result("a: b", "pass", "# RETRY ping.py: attempt 2 of 3")


def test_clean_log_passes():
    assert guest.judge("[    1.0] e1000: Link is Up\n" + FINISHED) == (0, "")


def test_iommu_at_boot_is_no_complaint():
    assert guest.judge("[    1.0] DMAR: DRHD base: 0xfed90000 flags: 0x0\n" + FINISHED) == (0, "")


def test_script_status_is_kept():
    assert guest.judge(FINISHED.replace("status 0", "status 3")) == (3, "")


def test_each_complaint_fails():
    for line in (
        "WARNING: net/core/dev.c:1 at f+0x1/0x2, CPU#0: ip/1",
        "WARNING: possible circular locking dependency detected",
        "BUG: KASAN: slab-use-after-free in f+0x1/0x2",
        "Oops: general protection fault",
        "Kernel panic - not syncing: Fatal exception",
        "rust_kernel: panicked at tx.rs:1:1:",
        "INFO: task ip:1 blocked for more than 120 seconds.",
        "rcu: INFO: rcu_sched self-detected stall on CPU",
        "irq 10: nobody cared",
        "unregister_netdevice: waiting for eth0 to become free. Usage count = 2",
        "DMA-API: cacheline tracking ENOMEM, dma-debug disabled",
        "kmemleak: Kernel memory leak detector disabled",
        "DMAR: DRHD: handling fault status reg 2",
        "DMAR: [DMA Read NO_PASID] Request device [01:00.0] fault addr 0x1000 [fault reason 0x06]",
    ):
        status, problem = guest.judge(f"[    1.0] {line}\n{FINISHED}")
        assert status and line in problem, line


def test_implicit_drop_is_found_once_selftests_run():
    drop = "[    9.1] rust_kernel: net: a packet went out of scope with no drop reason"
    assert drop.partition("net: ")[2] in (CHECKOUT / "rust/kernel/net/skb.rs").read_text()
    assert implicit_drops(f"{drop}\n[   10.0] selftests: begin a\n") == ""
    assert implicit_drops(f"[    8.0] selftests: begin a\n{drop}\nmore\n") == drop


def test_silent_warning_fails():
    assert guest.judge(FINISHED.replace("taint 0", "taint 512"))[0]


def test_guest_that_never_reports_fails():
    assert guest.judge("[    1.0] reboot: Restarting system\n")[0]


def test_hang_is_cut_short():
    with tempfile.TemporaryDirectory() as name, subprocess.Popen(["cat"], stdin=-1) as qemu:
        work = Path(name)
        (work / "output").touch()
        (work / "console").touch()
        assert not guest.watch(qemu, work, guest.Guest(timeout=0.2), len)
        assert not guest.watch(qemu, work, guest.Guest(patience=0.2), len)
        (work / "console").write_text(FINISHED)
        assert guest.watch(qemu, work, guest.Guest(), len)


def test_cases_are_counted():
    body = "1..4\nok 1 a\nnot ok 2 b\nok 3 c # SKIP why\nok 4 d # XFAIL why"
    assert verdicts(ran(body, 1)) == ["pass", "fail", "skip", "skip"]


def test_failure_with_exit_0_fails():
    assert verdicts(ran("1..1\nnot ok 1 a # SKIP")) == ["fail"]


def test_missing_plan_fails():
    assert verdicts(ran("ok 1 a")) == ["pass", "fail"]
    assert verdicts(ran("")) == ["fail"]


def test_broken_plan_fails():
    assert verdicts(ran("1..2\nok 1 a")) == ["pass", "fail"]
    assert verdicts(ran("1..2\nok 1 a\nok 1 a")) == ["pass", "pass", "fail"]
    assert verdicts(ran("1..1\nok 1 a\nok 2 b")) == ["pass", "pass", "fail"]
    assert verdicts(ran("1..0")) == ["fail"]


def test_nonzero_exit_fails():
    assert verdicts(ran("1..1\nok 1 a", 139)) == ["pass", "fail"]


def test_skipped_program_is_no_pass():
    assert verdicts(ran("1..0 # SKIP why", 4)) == ["skip"]


def test_nested_results_are_not_counted():
    assert verdicts(ran("1..1\n# 1..1\n# not ok 1 inner\nok 1 a")) == ["pass"]


def test_crash_fails_this_program_and_the_rest():
    assert verdicts("selftests: begin a\n1..1\nok 1 a\n", "ab") == ["pass", "fail", "fail"]


def test_program_goes_on_after_a_restart():
    assert verdicts("selftests: begin a\n1..2\nok 1 a\n" + ran("ok 2 b")) == ["pass", "pass"]


def test_kunit():
    def judged(*lines):
        log = "".join(f"[    1.000000] {line}\n" for line in lines)
        return [result.verdict for result in kunit.results(log)]

    header = ("KTAP version 1", "1..1")
    start = (*header, "    KTAP version 1", "    # Subtest: s", "    1..2", "    ok 1 a")
    assert judged(*(*start, "    ok 2 b # SKIP why", "ok 1 s", "noise") * 2) == ["pass", "skip"] * 2
    assert judged(*start, "    ok 2 b", "ok 1 s") == ["pass", "pass"]
    assert judged(*start, "    not ok 2 b", "not ok 1 s") == ["pass", "fail"]
    assert "fail" in judged(*start, "    ok 2 b", "not ok 1 s")
    assert "fail" in judged(*start, "ok 1 s")
    assert "fail" in judged(*start)
    assert "fail" in judged(*start, "    ok 2 b", "ok 1 s", *header)
    assert set(judged("no KUnit here")) == {"fail"}


def test_detector_must_report_and_fail_the_run():
    def problem(report, console, output="1..1\nok 1"):
        logs = (
            f"selftests: begin a\n{log}\nselftests: begin b\nBUG: b" for log in (console, output)
        )
        return detectors.problem_of(detectors.Case("a", "", report), *logs)

    assert not problem("BUG: a", "BUG: a")
    assert not problem("leak", "", "1..1\nleak\nnot ok 1")
    assert not problem("", "")
    assert problem("BUG: b", "BUG: a")
    assert problem("mild", "mild")
    assert problem("", "BUG: a")
    assert problem("", "", "")


def test_summary():
    def summary(*names):
        tally = Tally()
        tally.results = [ktap.Result("x", name) for name in names]
        return tally.summary()

    assert summary("pass") == ("1 passed, 0 failed", True)
    assert summary("pass", "fail", "skip") == ("1 passed, 1 failed, 1 skipped", False)
    assert summary("skip") == ("0 passed, 0 failed, 1 skipped", False)


def test_selection():
    selection = plan.Selection(["lint", "x/a.py:one*", "typo"])
    assert selection.match("lint/ruff") == [""]
    assert selection.match("x/a.py") == ["one*"]
    assert selection.match("x/b.py") == []
    assert "typo" not in selection.used


def planned(quick=False, nic="", **programs):
    with tempfile.TemporaryDirectory() as name, mock.patch.object(plan, "SELFTESTS", Path(name)):
        directory = Path(name, "rust_x")
        directory.mkdir()
        (directory / "Makefile").write_text(f"TEST_PROGS := {' '.join(programs)}")
        for program, text in programs.items():
            (directory / program).write_text(text)
        guests = plan.plan_guests(plan.Selection([]), quick=quick, nic=nic)
    return {machine: "".join(name[-1] for name in names) for machine, names in guests.items()}


def test_marks_ask_for_a_guest():
    assert planned(
        a="",
        b="# memory: 6G\n",
        c="# memory:  6g \r\n",
        d="# guests: e1000\n# dma: SWIOTLB\n# append: x=1\n# append: y\n",
    ) == {
        plan.Machine("rust_x"): "a",
        plan.Machine("rust_x", memory="6G"): "bc",
        plan.Machine("e1000", dma="swiotlb", append="x=1 y"): "d",
    }


def test_quick_plan_leaves_out_slow_guests():
    programs = {"a": "# guests: x\n# slow guests: y z\n", "b": "# slow guests: y\n"}
    x, y, z = map(plan.Machine, "xyz")
    assert planned(**programs) == {x: "a", y: "ab", z: "a"}
    assert planned(quick=True, **programs) == {x: "a"}


def test_chosen_card_replaces_those_named():
    programs = {"a": "# guests: e1000 igb\n", "b": "# guests: x x.e1000\n", "c": ""}
    assert [one.nic for one in planned(**programs)] == ["e1000", "igb", "", "e1000", ""]
    names = {one.name: names for one, names in planned(nic="igb", **programs).items()}
    assert names == {"igb": "a", "x.igb": "b", "rust_x.igb": "c"}


def test_bad_marks_are_refused():
    for line in "memory: 6", "memory: 6GB", "memory: 0G", "memory: 1G,slots=2", "dma: bounce":
        with contextlib.suppress(SystemExit):
            raise AssertionError(planned(a=f"# {line}\n"))


def test_stock_plan():
    def programs(*names):
        guests = stock.plan_guests(plan.Selection(list(names)))
        return {name: args for one in guests.values() for name, args in one.items()}

    assert programs().keys() <= {name for name, _ in plan.chosen(plan.Selection([]))}
    assert programs("stock") == programs() and programs("rust_udptun") == {}
    assert programs("stock/*/nat.py") == {"rust_udptun/nat.py": ["-t", "test_only_*"]}
    assert programs("stock/*/nat.py:x") == {"rust_udptun/nat.py": ["-t", "x"]}


def test_slow_guests_are_left_to_stress_unless_named():
    def tested(*names):
        jobs = run.test_jobs(run.Suite("debug", None), plan.Selection(list(names)))
        arguments = [argument for job in jobs for argument in getattr(job, "args", ())]
        return {one.name for one in arguments if isinstance(one, plan.Machine)}

    slow = {"reboot", "sites", "upstream.igb", "xsk.igb", "e1000-82544gc", "e1000-82545em"}
    assert {"e1000", "rust_udptun"} <= tested() and not slow & tested()
    assert slow <= tested("rust_e1000", "rust_udptun")


def test_stress_runs_all_that_the_tests_leave_out():
    def on_cards(guests):
        return {(name, one.nic or guest.NICS[0]) for one, names in guests for name in names}

    everything = plan.Selection([])
    runs = stress.plan(run.Suite("debug", None), everything, has_stock=True)
    stressed = on_cards((one, names) for suite, one, names in runs if suite.flavour == "debug")
    tested = on_cards(plan.plan_guests(everything, quick=True).items())
    assert stressed | tested == on_cards(plan.plan_guests(everything).items())


def test_stress_plan():
    def stressed(name, has_stock=True, nic=""):
        runs = stress.plan(run.Suite("debug", None, nic=nic), plan.Selection([name]), has_stock)
        return [(run.flavour, run.dma, run.long and run.divisor, one.nic) for run, one, _ in runs]

    def on_both(*settings):
        return [(*settings, "e1000"), (*settings, "igb")]

    assert stressed("rust_e1000/races.py") == on_both("debug", "direct", 1)
    assert stressed("rust_e1000/races.py", nic="igb") == [("debug", "direct", 1, "igb")]
    assert stressed("rust_e1000/data.py") == on_both("debug", "direct", False)
    assert stressed("rust_e1000/polling.py") == []
    assert stressed("*/scale.py") == [("stock", "direct", 1, "")]
    assert stressed("*/scale.py", has_stock=False) == [("perf", "direct", 1, "")]
    assert stressed("*/fuzz.py") == [("debug", "direct", 10, ""), ("stock", "direct", 1, "")]
    assert stressed("*/fuzz.py", has_stock=False) == [("debug", "direct", 1, "")]
    assert stressed("iommu/*/data.py") == on_both("stock", "iommu", False)
    assert stressed("swiotlb/*/data.py", has_stock=False) == on_both("debug", "swiotlb", False)


def test_clippy_warnings_are_ours_only():
    ours = "warning: one\n --> /build/src/rust/kernel/net/skb.rs:1:1\n\n"
    theirs = "warning: two\n --> rust/kernel/list.rs:1:1\n\n"
    log = theirs + ours + "warning: 2 warnings emitted\n"
    assert linters.our_diagnostics(log, ["rust/kernel/net/skb.rs"]) == [ours]


def test_unsafe_drivers_are_found():
    forbid, root = "#![forbid(unsafe_code)]\n", "kernel::module_pci_driver! {\n}\n"
    assert not linters.unsafe_in({"a.rs": forbid + root, "b.rs": "// no bindings here\n"})
    assert linters.unsafe_in({"a.rs": root})
    assert linters.unsafe_in({"a.rs": "// " + forbid + root})
    assert linters.unsafe_in({"b.rs": "use kernel::bindings as c;\n"})


def main():
    names = dict(globals())
    for module in configuring, cutting, fitting, installing, kinds, layering, measuring:
        names |= vars(module)
    tests = [test for name, test in names.items() if name.startswith("test_")]
    print(f"1..{len(tests)}")
    for number, test in enumerate(tests, 1):
        try:
            test()
            print(f"ok {number} {test.__name__}")
        except Exception:
            print(f"{traceback.format_exc()}not ok {number} {test.__name__}")


main()
