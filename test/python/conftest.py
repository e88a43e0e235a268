from pathlib import Path

import pytest

import tc

INPUTS = Path(__file__).parent / "Inputs"


@pytest.fixture(scope="session")
def calls_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("python") / "calls.tcm"
    tc.compile(INPUTS / "calls.mlir", ["cpu", "sim:sm_80"]).save(path)
    return path


@pytest.fixture(scope="session")
def cpu(calls_file):
    return tc.load(calls_file)


@pytest.fixture(scope="session")
def sim(calls_file):
    return tc.load(calls_file, "sim")


@pytest.fixture(params=["cpu", "sim"])
def module(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def counter():
    """Tests take a fresh one of it."""
    return tc.compile(INPUTS / "counter.mlir")
