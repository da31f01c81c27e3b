"""The `soundwood` command that the wheel installs."""

import sys

from . import _native


def main() -> int:
    return _native.main(sys.argv)
