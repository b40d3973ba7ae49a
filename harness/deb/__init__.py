# SPDX-License-Identifier: GPL-2.0
"""The Debian packages and their check: see install.rst in the manual."""
