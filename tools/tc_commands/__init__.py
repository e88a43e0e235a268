"""Starts the tc-* programs of a wheel, which lie in the package `tc`.

Importing that would load NumPy, which takes longer than most commands do.
"""

import importlib.util
import os
import signal
import sys


def main() -> None:
    name = os.path.basename(sys.argv[0])
    package = importlib.util.find_spec("tc")
    # After `pip install -e`, the package has two folders.
    for folder in (package and package.submodule_search_locations) or []:
        program = os.path.join(folder, "bin", name)
        if os.path.exists(program):
            # Python ignores it, and the program would inherit that.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execv(program, [program, *sys.argv[1:]])
    sys.exit(f"{name}: error: this install of tc has the runtime only")
