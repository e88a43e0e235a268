import os

import pytest

from tctest import paths

# The tests already take every core; BLAS threads would only spin against them.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Tests neither read nor fill the user's kernel cache.
os.environ["TC_CACHE_DIR"] = ""


def pytest_configure(config):
    config.addinivalue_line(
        "markers", f"requires(*features): skip without {', '.join(paths.FEATURES)}"
    )


def pytest_runtest_setup(item):
    if paths.SANITIZER_SETTINGS:
        # What pytest and its workers started with is not for the tests' programs.
        os.environ.pop("LD_PRELOAD", None)
        os.environ.update(paths.SANITIZER_SETTINGS)
    for marker in item.iter_markers("requires"):
        for feature in marker.args:
            if not paths.FEATURES[feature]:
                pytest.skip(f"needs {feature}")


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
