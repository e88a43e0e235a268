"""A small bundle for the simulator and the CPU, run away from the build."""

import gzip
import importlib.util
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tctest import paths

SIM, CUDA = "sim:sm_80", "cuda:sm_80"
KINDS = ["model", "argmax", "sgd", "dynamic_softmax"]
SWEEP_CASES = 2
CHECKS = len(KINDS) + SWEEP_CASES


def make(folder, *flags):
    command = [sys.executable, paths.ROOT / "test/bundle/make_bundle.py", folder]
    environment = {**os.environ, "PYTHONPATH": str(paths.ROOT / "test")}
    subprocess.run([*command, *flags], env=environment, check=True)
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    flags = ["--targets", SIM, "--problems", "transpose_72x80", "--kinds", *KINDS]
    folder = tmp_path_factory.mktemp("original") / "bundle"
    return make(folder, *flags, f"--cases={SWEEP_CASES}")


@pytest.fixture
def bundle(original, tmp_path):
    folder = shutil.copytree(original, tmp_path / "a copy", symlinks=True)
    # The script's own folder comes first on its path, so this hides the package.
    (folder / "ml_dtypes.py").write_text("raise ImportError")
    return folder


def run(bundle, *flags, **environment):
    command = [*paths.PYTHON, bundle / "run.py", *flags]
    return subprocess.run(
        command, env=environment, cwd="/", capture_output=True, text=True
    )


def edit_manifest(bundle, change):
    manifest = json.loads((bundle / "manifest.json").read_text())
    change(manifest)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    return manifest


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_checks_and_times(bundle, tmp_path):
    def keep_two_configs(manifest):
        del manifest["problems"][0]["variants"][SIM][2:]

    edit_manifest(bundle, keep_two_configs)
    done = run(bundle, "--targets", SIM, "--json", tmp_path / "times.json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{CHECKS} of {CHECKS} programs are right" in done.stdout
    assert done.stdout.count("fastest") == done.stdout.count(" cost model |") == 1
    (row,) = json.loads((tmp_path / "times.json").read_text())
    first, second = row["configs"]
    assert first["config"] != second["config"]
    assert min(first["ms"], second["ms"], row["copy_ms"]) > 0
    assert bool(row["peers"]) == bool(importlib.util.find_spec("torch"))


def test_uses_only_its_own_files(bundle):
    assert [file for file in bundle.rglob("*") if file.is_symlink()] == []
    libraries = subprocess.check_output(["ldd", bundle / "bin/tc-run"], text=True)
    assert str(bundle) in libraries
    assert str(paths.BUILD) not in libraries


def test_no_failure_stops_the_rest(bundle):
    def leave_little(manifest):
        manifest["problems"], manifest["checks"] = [], manifest["checks"][1:]

    checks = edit_manifest(bundle, leave_little)["checks"]
    unlike_cpu, wrong, damaged, hanging, _ = (check["name"] for check in checks)
    path = bundle / f"cases/{wrong}.npz"
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"exact0": arrays["exact0"] + 1})
    (bundle / f"modules/sim-sm_80/{damaged}.tcm.gz").write_bytes(gzip.compress(b"text"))
    (bundle / "bin/tc-run").rename(bundle / "bin/real")
    write_script(
        bundle / "bin/tc-run",
        f"""case "$1" in *sim-*/{hanging}.tcm) /bin/sleep 100;; esac
        "${{0%/*}}/real" "$@" || exit
        for last; do :; done
        case "$1" in *cpu-*/{unlike_cpu}.tcm)
          printf xx 1<> "${{last#--output=@}}";; esac""",
    )
    done = run(bundle, "--targets", SIM, "--call-seconds=5")
    assert done.returncode == 1
    reports = {x.split()[1]: x for x in done.stdout.split("FAILED")[1:]}
    assert "against NumPy" in reports[wrong]
    assert "not a tc module" in reports[damaged]
    assert "no answer in 5 s" in reports[hanging]
    assert "against cpu:x86-64-v3" in reports[unlike_cpu]
    assert done.stdout.endswith("\n1 passed, 4 failed\n")


@pytest.mark.requires("ptxas")
def test_cuda_runs_under_the_sanitizer_too(tmp_path):
    """On the stand-in driver no kernel runs, so each result is wrong."""
    flags = ["--targets", CUDA, "--problems", "--kinds", "transpose_1000x*"]
    bundle = make(tmp_path / "bundle", *flags, "--cases=0")
    write_script(tmp_path / "compute-sanitizer", 'shift 6; exec "$@"')
    done = run(
        bundle, PATH=tmp_path, LD_LIBRARY_PATH=paths.STAND_INS, STAND_IN_ARCH="90"
    )
    assert f"FAILED {CUDA} transpose_1000x2008_f16 under compute-san" in done.stdout
    assert done.stdout.endswith("\n0 passed, 2 failed\n")


def test_fails_when_no_target_runs(bundle):
    done = run(bundle)
    assert done.returncode == 1
    assert "no chosen target runs" in done.stderr
