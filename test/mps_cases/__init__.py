"""Cases for every mps op, in groups: one for each function named *_cases."""

import numpy as np

from mps_cases import elementwise, movement, ordered, sampling, sums, windows

with np.errstate(all="ignore"):
    CASES = {
        name.removesuffix("_cases"): list(make())
        for module in (elementwise, movement, ordered, sampling, sums, windows)
        for name, make in vars(module).items()
        if name.endswith("_cases")
    }
