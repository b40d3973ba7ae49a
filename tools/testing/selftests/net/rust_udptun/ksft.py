# SPDX-License-Identifier: GPL-2.0
"""What the tests of both Rust drivers use of the networking selftests' library."""

import functools
import sys
from pathlib import Path

# Tests in other folders link to this file, and are installed with a copy of it.
KSFT_DIR = next(up for up in Path(__file__).resolve().parents if (up / "kselftest").is_dir())
sys.path.append(str(KSFT_DIR))

# pylint: disable=import-error,unused-import,wrong-import-position
from net.lib.py import (  # noqa: E402, F401
    KsftFailEx,
    KsftNamedVariant,
    KsftSkipEx,
    NetdevFamily,
    NetNSEnter,
    NlError,
    RtnlFamily,
    cmd,
    defer,
    ksft_eq,
    ksft_exit,
    ksft_ge,
    ksft_gt,
    ksft_in,
    ksft_lt,
    ksft_ne,
    ksft_not_in,
    ksft_pr,
    ksft_raises,
    ksft_run,
    ksft_true,
    ksft_variants,
)
from net.lib.py.netns import libc  # noqa: E402, F401

# The library allows 20 seconds, which an emulated debug kernel can take to unload a busy driver.
cmd = functools.partial(cmd, timeout=120)
