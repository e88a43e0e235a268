import os

import pytest

from tctest import paths

# The tests already take every core; BLAS threads would only spin against them.
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_configure(config):
    config.addinivalue_line(
        "markers", f"requires(*features): skip without {', '.join(paths.FEATURES)}"
    )


def pytest_runtest_setup(item):
    for marker in item.iter_markers("requires"):
        for feature in marker.args:
            if not paths.FEATURES[feature]:
                pytest.skip(f"needs {feature}")
