# SPDX-License-Identifier: GPL-2.0
"""The benchmark's arithmetic and its checks. tests.judging runs these."""

import contextlib
import random
import tempfile
from math import isclose
from pathlib import Path

from bench import Failed, cases, frames, profiles, rows, run
from bench.ends import Shell
from bench.stats import Ratio, ratio


@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__}")


def test_ratio_has_students_interval():
    found = ratio([4, 5, 6], [10, 10, 10])
    assert found.value == 0.5
    assert isclose(found.interval[1], 0.5 + 4.303 * 0.1 / 3**0.5)
    assert isclose(sum(found.interval), 1)
    assert ratio([1], [4]) == Ratio(0.25, None)


def test_noise_common_to_a_pair_cancels():
    assert ratio([1, 5, 30], [2, 10, 60]) == Ratio(0.5, (0.5, 0.5))
    assert ratio([0, 0], [3, 4]) == Ratio(0, (0, 0))


def test_interval_covers_the_truth_95_times_in_100():
    rng = random.Random(1)
    for rounds in 3, 6:
        hits = 0
        for _ in range(1000):
            ours, theirs = ([rng.gauss(mean, mean / 10) for _ in range(rounds)] for mean in (8, 10))
            low, high = ratio(ours, theirs).interval
            hits += low <= 0.8 <= high
        assert 930 <= hits <= 970, hits


def test_the_best_peer_is_the_one_to_beat():
    results = rows.Results(
        [
            {"case": "x", "subject": name, "round": 0, "values": {"p50": value, "mbps": value}}
            for name, value in {"rust": 4, "a": 2, "b": 8}.items()
        ]
    )
    for metric, peer, value in ("p50", "a", 2), ("mbps", "b", 0.5):
        figure = results.compare(rows.Row("", "x", metric, peers=("a", "b")))
        assert (figure.peer, figure.ratio.value) == (peer, value)


def test_the_far_end_is_taken_out_of_a_stream():
    costs = {("send", "c"): 10, ("receive", "c"): 10, ("send", "rust"): 9, ("receive", "rust"): 8}
    results = rows.Results(
        [
            {"case": case, "subject": name, "round": 0, "values": {"instructions": cost}}
            for (case, name), cost in costs.items()
        ]
    )
    results.derive_near_end("send", "receive")
    figure = results.compare(rows.Row("", "send", "near_instructions"))
    assert (figure.ours, figure.theirs) == (7, 10)


def test_an_unavailable_case_has_no_figure():
    samples = [{"case": "virtual/e1000/xdp_tx", "subject": "rust", "unavailable": "no XDP"}]
    (figure,) = rows.Results(samples).summary()
    assert (figure.ratio, figure.note) == (None, "no XDP")


def test_even_a_quick_run_measures_all_of_the_summary_but_the_hub_and_the_queues():
    quick = set(cases.CASES) - set(cases.select(cases.EXTRAS))
    left_out = {row.case.split("/")[1] for row in rows.SUMMARY if row.case not in quick}
    assert left_out == {"hub", "queues"}


def test_only_cs_own_instructions_include_the_far_end():
    values = {"rust": {"instructions": 18, "own": 1}, "c": {"instructions": 20, "own": 4}}
    results = rows.Results(
        [{"case": "rr", "subject": name, "round": 0, "values": v} for name, v in values.items()]
    )
    results.derive_near_end("rr")
    figure = results.compare(rows.Row("", "rr", "near_instructions"))
    assert (figure.ours, figure.theirs, figure.own, figure.free()) == (8, 10, (1, 2), 0.8)


def test_a_block_counts_for_the_function_that_it_is_in():
    symbols = profiles.Symbols(
        "f000 T stack\nf100 d data\n10000 t poll\t[rust_igb]\n10400 t fill\t[rust_igb]\n"
        "20000 t igb_poll\t[igb]\n"
    )
    blocks = {0: 1, 0xF200: 2, 0x10000: 3, 0x103FF: 4, 0x10500: 5, 0x18000: 6}
    assert symbols.functions(blocks) == {
        "[user] programs": 1,
        "[kernel] stack": 2,
        "[rust_igb] poll": 7,
        "[rust_igb] fill": 5,
        "[freed] programs": 6,
    }


def test_cases_are_chosen_by_whole_parts():
    assert cases.select(["e1000/rx64"]) == ["virtual/e1000/rx64"]
    assert cases.select([]) == cases.CASES
    with raises(ValueError):
        cases.select(["e1000/rx64", "rx"])


def test_only_the_cards_registers_count_less_the_blank():
    line = "memory_region_ops_{} cpu 0 mr 0x1010 addr {:#x} value 0x1000 size 4 name 'x'\n".format
    with tempfile.TemporaryDirectory() as name:
        full, blank = Path(name, "full"), Path(name, "blank")
        full.write_text(line("read", 0x10C0) * 5 + line("write", 0x1000) * 2 + line("read", 0x2000))
        blank.write_text(line("read", 0x10C0))
        trace = {"files": {full: 1, blank: -1}, "registers": [0x1000, 0x2000], "units": 2}
        assert run.count_accesses(trace) == {"reads": 2, "accesses": 3}


def test_a_lost_frame_fails():
    with frames.expect(100, iter([5, 105]).__next__):
        pass
    with raises(Failed), frames.expect(100, iter([5, 104]).__next__):
        pass


def test_a_shell_reports_failures():
    with Shell(["env", "WHERE=far"]) as shell:
        with raises(Failed):
            shell.run("echo no; false")
        assert shell.run("printf $WHERE") == "far"
