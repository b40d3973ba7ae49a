# SPDX-License-Identifier: GPL-2.0
"""The kernel's fault injection, set up so that it spares the detectors that judge the outcome."""

import contextlib
import functools
import os
import threading
from pathlib import Path

from ksft import KsftSkipEx, defer
from rig import override, write

DEBUGFS = Path("/sys/kernel/debug")
SLABS = Path("/sys/kernel/slab")
INJECTORS = ("failslab", "fail_page_alloc", "fail_skb_realloc")
# More allocations than anything here makes.
NEVER = 1_000_000_000


@functools.cache
def mark_caches():
    """Let every slab cache fail but those that the detectors use.

    kmemleak gives each object a twin. DMA debugging takes a varying number of radix tree nodes, and
    gives up for good without one. The marks count only while cache-filter is on, so they can stay.
    """
    for name in os.listdir(SLABS):
        if not name.startswith(("kmemleak", "radix_tree_node")):
            with open(f"{SLABS}/{name}/failslab", "wb", 0) as mark:
                mark.write(b"1")


def prepare():
    """Make the injectors silent, and able to fail any size, until the end of the case."""
    if not all((DEBUGFS / name).exists() for name in INJECTORS):
        raise KsftSkipEx("needs fault injection")
    mark_caches()
    for name in INJECTORS:
        override(DEBUGFS / name / "verbose", 0)
    override(DEBUGFS / "failslab/cache-filter", "Y")
    override(DEBUGFS / "fail_page_alloc/ignore-gfp-highmem", "N")
    override(DEBUGFS / "fail_page_alloc/min-order", 0)


def error_of(action):
    """Return the errno with which the action fails, or 0."""
    try:
        action()
    except OSError as error:
        return error.errno
    return 0


class Nth:
    """Fails one allocation that this thread makes."""

    def __init__(self):
        prepare()
        override(DEBUGFS / "failslab/ignore-gfp-wait", "N")
        override(DEBUGFS / "fail_page_alloc/ignore-gfp-wait", "N")
        self.fd = os.open("/proc/thread-self/fail-nth", os.O_RDWR)
        defer(os.close, self.fd)

    def choose(self, kind):
        """Count "objects", or "pages" with the atomic objects, which cannot be left out.

        A slab cache takes a page now and then. Counted together, the objects would change their
        numbers from one attempt to the next, and some would be missed.
        """
        write(DEBUGFS / "failslab/ignore-gfp-wait", "N" if kind == "objects" else "Y")
        write(DEBUGFS / "fail_page_alloc/min-order", 99 if kind == "objects" else 0)

    def attempt(self, nth, action):
        """Return the action's errno or 0, and how many allocations it got to, up to `nth`."""
        os.pwrite(self.fd, b"%d" % nth, 0)
        try:
            error = error_of(action)
        finally:
            left = os.pread(self.fd, 16, 0)
            os.pwrite(self.fd, b"0", 0)
        return error, nth - int(left)


def twice_after(size, action):
    """Let the action have `size` bytes of objects, then fail two in a row. Return its errno or 0.

    kvrealloc() tries twice, so failing any one allocation does not fail that.
    """
    knobs = DEBUGFS / "failslab"
    write(knobs / "space", size)
    write(knobs / "times", 2)
    with open("/proc/thread-self/make-it-fail", "wb", 0) as switch:
        switch.write(b"1")
        error = error_of(action)
        switch.write(b"0")
    return error


def prepare_twice():
    prepare()
    for name, value in {
        "ignore-gfp-wait": "N",
        "task-filter": "Y",
        "space": 0,
        "times": 0,
        "probability": 100,
    }.items():
        override(DEBUGFS / "failslab" / name, value)


def without_xarray_nodes(action):
    """Fail the first ten objects that the action cannot wait for, tree nodes among them.

    Return its errno or 0, and whether it got to all ten.
    """
    prepare()
    knobs = DEBUGFS / "failslab"
    override(SLABS / "radix_tree_node/failslab", 1)
    override(knobs / "task-filter", "Y")
    override(knobs / "times", 10)
    override(knobs / "probability", 100)
    # DMA debugging falls back on this CPU's reserve of eleven nodes, which making a thread fills.
    cpus = os.sched_getaffinity(0)
    defer(os.sched_setaffinity, 0, cpus)
    os.sched_setaffinity(0, [min(cpus)])
    thread = threading.Thread()
    thread.start()
    thread.join()
    with open("/proc/thread-self/make-it-fail", "wb", 0) as switch:
        switch.write(b"1")
        error = error_of(action)
        switch.write(b"0")
    return error, int((knobs / "times").read_text()) == 0


@contextlib.contextmanager
def at_random(injector):
    """Inject faults wherever the kernel cannot wait for memory. Yields a function that counts them.

    The choice is the kernel's, which takes no seed.
    """
    prepare()
    knobs = DEBUGFS / injector
    # Never two in a row, so that the detectors' caches get a page when they ask again.
    override(knobs / "interval", 3)
    override(knobs / "times", NEVER)
    write(knobs / "probability", 50)
    try:
        yield lambda: NEVER - int((knobs / "times").read_text())
    finally:
        write(knobs / "probability", 0)
