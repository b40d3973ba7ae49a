# SPDX-License-Identifier: GPL-2.0
"""Turn a file of samples into JSON, tables and a plot beside it, and print the summary."""

import argparse
import json
import math
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from . import Sample, batches
from .profiles import is_own
from .rows import HIGHER_IS_BETTER, Figure, Results


def number(value: float | None) -> str:
    """Give three digits or more, with no exponent."""
    if value is None:
        return ""
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value) or 100)), 0)}f}"


def table(figures: list[Figure]) -> str:
    """Lay figures out as a table of Markdown, which is also fit for a terminal."""
    rows = [["Measure", "Rust", "Peer", "Ratio", "95% interval", "Own", "Peer's own", "If free"]]
    for figure in figures:
        found, row = figure.ratio, figure.row
        peer = f" ({figure.peer})" if figure.peer and row.subject == "udptun" else ""
        rows.append(
            [
                row.label + peer,
                number(figure.ours),
                number(figure.theirs),
                f"{found.value:.3f}" if found else "unavailable" * bool(figure.note),
                "{:.3f} to {:.3f}".format(*found.interval) if found and found.interval else "",
                *map(number, (*(figure.own or (None, None)), figure.free())),
            ]
        )
    if not any(figure.own for figure in figures):
        rows = [row[:5] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in rows)


def plot(figures: list[Figure]) -> str:
    """Return a gnuplot script that draws each ratio with its interval."""
    lines: list[str] = []
    for figure in figures:
        if found := figure.ratio:
            low, high = found.interval or (found.value, found.value)
            points = (min(max(x, 0.125), 8) for x in (found.value, low, high))
            label = figure.row.label + (" ↑" if figure.row.metric in HIGHER_IS_BETTER else " ↓")
            lines.append(f'{-len(lines)} "{label}" {" ".join(map(str, points))}')
    data = "\n".join(lines)
    return f"""$data <<END\n{data}\nEND
        set terminal svg size 900,{120 + 20 * len(lines)} font "sans,12" noenhanced \\
            background "white"
        set encoding utf8
        set logscale x 2
        set xrange [0.125:8]
        set xtics (0.125, 0.25, 0.5, 1, 2, 4, 8)
        set yrange [{-len(lines)}:1]
        set ytics scale 0
        set grid xtics ytics linecolor "#dddddd" dashtype solid
        unset key
        set xlabel "Rust / peer, with 95% interval; the arrow says which way is better"
        set arrow from 1, graph 0 to 1, graph 1 nohead
        plot $data using 3:1:4:5:ytic(2) with xerror pt 7 ps 0.6 lc "#0072b2"
    """


def draw(script: str, path: Path) -> None:
    """Run gnuplot."""
    svg = subprocess.check_output(["gnuplot"], input=script, text=True)
    path.write_text(re.sub(r"(?m)^[ \t]+|[ \t]+$", "", svg))


def profile(sample: Sample) -> str:
    """Share a case's instructions among the driver and the rest, and list the top of each."""
    counts, subject = sample["profile"], sample["subject"]
    total = sum(counts.values())
    lines = [f"{sample['case']}, {subject}: {number(total)} instructions"]
    for title, wanted, top in ("the driver", True, 24), ("the rest", False, 32):
        part = [(n, name) for name, n in counts.items() if is_own(subject, name) == wanted]
        functions = [(n, f"  {name[:150]}") for n, name in sorted(part, reverse=True)[:top]]
        for count, name in (sum(n for n, _ in part), title), *functions:
            if count >= total / 2000:
                lines.append(f"{count / total:7.1%} {number(count):>8} {name}")
    return "\n".join(lines) + "\n\n"


def write(path: Path) -> str:
    """Write the report of a file of samples, and return its summary."""
    samples = [json.loads(line) for line in path.read_text().splitlines()]
    setup = {key: value for sample in samples for key, value in sample.get("setup", {}).items()}
    results = Results(samples)
    main_rows, everything = results.summary(), results.everything()
    profiles = "".join(profile(s) for s in samples if "profile" in s and s["round"] == 0)
    document = {
        "setup": setup,
        "summary": [*map(asdict, main_rows)],
        "figures": [*map(asdict, everything)],
        "samples": [sample for sample in samples if "case" in sample],
    }
    path.with_name("results.json").write_text(json.dumps(document, indent=1) + "\n")
    path.with_name("summary.md").write_text(table(main_rows))
    path.with_name("figures.md").write_text(table(everything))
    if profiles:
        path.with_name("profile.txt").write_text(profiles)
    if any(figure.ratio for figure in main_rows):
        draw(plot(main_rows), path.with_name("performance.svg"))
    if script := batches.plot(results):
        draw(script, path.with_name("batches.svg"))

    summary = [profiles, batches.summary(results)]
    # A short selection fits on the screen in full.
    summary += [table(everything), "\n"] if 0 < len(everything) <= 40 else []
    summary += [table(main_rows)] if main_rows else []
    summary += [f"{case} is unavailable: {why}\n" for case, why in results.unavailable.items()]
    return "".join(summary)


def main() -> int:
    """Run the command line."""
    parser = argparse.ArgumentParser(prog="python3 -m bench.report", description=__doc__)
    parser.add_argument("samples", type=Path, help="what bench.measure printed")
    try:
        print(write(parser.parse_args().samples), end="")
    except (OSError, json.JSONDecodeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
