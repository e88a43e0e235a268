"""What the tests, the benchmark and the GPU bundle share."""

import sys

from tctest import paths

# The package `tc` with its extension modules, which tools/ lacks.
sys.path.insert(0, str(paths.PYTHON_PACKAGES))
