"""Each fuzzer's checks hold for its seeds, and for the inputs that once broke them."""

import pytest

from fuzz.seeds import FUZZERS, write_seeds
from tctest import paths
from tctest.tools import call


@pytest.mark.parametrize("name", FUZZERS)
def test_seeds_and_past_findings(name, tmp_path):
    write_seeds(name, tmp_path)
    findings = (paths.ROOT / "test/fuzz/Inputs").glob(f"{name}-*")
    files = [*(tmp_path / name).iterdir(), *findings]
    assert call(f"fuzz-{name}", *files).stderr.count("running ") == len(files) > 1
