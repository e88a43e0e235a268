"""Starts the tc-* programs of a wheel, which lie in the package `tc`.

Importing that would load NumPy, which takes longer than most commands do.
"""

import os
import signal
import sys


def main() -> None:
    name = os.path.basename(sys.argv[0])
    packages = os.path.dirname(os.path.dirname(__file__))
    program = os.path.join(packages, "tc", "bin", name)
    if not os.path.exists(program):
        sys.exit(f"{name}: error: this install of tc has the runtime only")
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])
