"""A small bundle for the simulator and the CPU, run away from the build."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tctest import paths

TARGETS = ["sim:sm_80", "cpu"]
KINDS = ["argmax", "conv_3x3_nchw", "sgd", "dynamic_softmax"]
SWEEP_CASES, MATMULS = 5, 4
CASES = SWEEP_CASES + len(KINDS)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original") / "bundle"
    command = [sys.executable, paths.ROOT / "test/bundle/make_bundle.py", folder]
    flags = ["--targets", *TARGETS, "--shapes=33x17x40", f"--cases={SWEEP_CASES}"]
    flags += ["--kinds", *KINDS]
    environment = {**os.environ, "PYTHONPATH": str(paths.ROOT / "test")}
    subprocess.run([*command, *flags], env=environment, check=True)
    return folder


@pytest.fixture
def bundle(original, tmp_path):
    folder = shutil.copytree(original, tmp_path / "a copy", symlinks=True)
    # The script's own folder comes first on its path, so this hides the package.
    (folder / "ml_dtypes.py").write_text("raise ImportError")
    return folder


def run(bundle, *flags):
    command = [sys.executable, bundle / "run.py", *flags]
    return subprocess.run(command, env={}, cwd="/", capture_output=True, text=True)


def test_checks_and_times(bundle):
    done = run(bundle, "--targets", *TARGETS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(f"\n{2 * (CASES + MATMULS)} passed, 0 failed\n")
    assert done.stdout.count("| 33x17x40 |") == 2 * MATMULS


def test_uses_only_its_own_files(bundle):
    assert [file for file in bundle.rglob("*") if file.is_symlink()] == []
    libraries = subprocess.check_output(["ldd", bundle / "bin/tc-run"], text=True)
    assert str(bundle) in libraries
    assert str(paths.BUILD) not in libraries


def test_a_failure_does_not_stop_the_rest(bundle):
    first, second, *_ = json.loads((bundle / "manifest.json").read_text())["cases"]
    for case, key, change in [
        (first, "exact0", lambda x: np.nan_to_num(x, posinf=0, neginf=0) + 1000),
        (second, "input0", lambda x: x[:-1]),
    ]:
        path = bundle / f"cases/{case['name']}.npz"
        arrays = dict(np.load(path))
        np.savez(path, **arrays | {key: change(arrays[key])})
    done = run(bundle, "--targets", "cpu")
    assert done.returncode == 1
    assert f"FAILED cpu {first['name']}" in done.stdout
    assert done.stdout.endswith(f"\n{CASES + MATMULS - 2} passed, 2 failed\n")


def test_fails_when_no_target_runs(bundle):
    done = run(bundle)
    assert done.returncode == 1
    assert "no chosen target runs" in done.stderr
