"""The kernel cache, and the progress bar."""

import concurrent.futures
import os
import pty
import re
import shutil
import subprocess

import pytest

from tctest import paths
from tctest.tools import call

EXAMPLE = paths.ROOT / "docs/examples/time-embedding.mlir"
# With any flag of MLIR's, no whole module is stored or recalled.
RUN_PASSES = "--mlir-timing=false"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "a cache/of 100% kernels"
    monkeypatch.setenv("TC_CACHE_DIR", str(folder))
    return folder


def entries(folder):
    """A new file has a new inode."""
    return {x: x.stat().st_ino for x in folder.glob("*/llvmcache-*")}


def compiled(output, *flags, source=EXAMPLE):
    assert call("tc-compile", source, "-o", output, *flags).stderr == ""
    return output.read_bytes()


def test_a_second_compile_builds_no_kernel(cache, tmp_path):
    output = tmp_path / "m.tcm"
    targets = "--target=cpu,rocm:gfx942" + ",cuda:sm_80" * paths.FEATURES["ptxas"]
    want = compiled(output, targets, "--no-cache")
    assert not cache.exists()
    assert compiled(output, targets, RUN_PASSES) == want
    first = entries(cache)
    assert len(first) >= 6
    assert compiled(output, targets, RUN_PASSES) == want
    assert entries(cache) == first


def test_a_repeated_compile_needs_only_its_module(cache, tmp_path):
    output = tmp_path / "m.tcm"
    want = compiled(output, RUN_PASSES)
    kernels = entries(cache)
    assert compiled(output) == want
    for entry in kernels:
        entry.unlink()
    assert compiled(output) == want
    assert len(entries(cache)) == 1


def test_no_module_is_recalled_for_another_compile(cache, tmp_path):
    output, source = tmp_path / "m.tcm", tmp_path / "copy.mlir"
    modules = [compiled(output), compiled(output, "-O0")]
    modules += [compiled(output, "--target=cpu:x86-64")]
    for activation in ["sigmoid", "tanh"]:
        source.write_text(EXAMPLE.read_text().replace("sigmoid", activation))
        modules.append(compiled(output, source=source))
    assert len(set(modules)) == 5
    assert "remark" in call("tc-compile", EXAMPLE, "--remarks", "-o", output).stderr


def test_a_warning_comes_again(cache, tmp_path):
    source = tmp_path / "elided.mlir"
    source.write_text("""func.func @main() -> tensor<4xf32> {
      %w = arith.constant dense_resource<__elided__> : tensor<4xf32>
      return %w : tensor<4xf32> }""")
    for _ in range(2):
        assert "warning" in call("tc-compile", source, "-o", tmp_path / "m.tcm").stderr


def test_targets_and_configs_have_entries_of_their_own(cache, tmp_path):
    output, dump = tmp_path / "m.tcm", tmp_path / "kernels.mlir"
    for target in ["--target=cpu:x86-64-v3", "--target=cpu:znver3"]:
        assert compiled(output, target) == compiled(output, target, "--no-cache")
    text = compiled(dump, "--emit=kernels", target).decode()
    plain = compiled(output, source=dump)
    dump.write_text(re.sub(r"tile_n = \d+", "tile_n = 32", text))
    edited = compiled(output, source=dump)
    assert plain != edited == compiled(output, "--no-cache", source=dump)


@pytest.mark.requires("ptxas")
def test_another_ptxas_assembles_again(cache, tmp_path, monkeypatch):
    compiled(tmp_path / "m.tcm", "--target=cuda:sm_80")
    ptxas = tmp_path / "bin/ptxas"
    ptxas.parent.mkdir()
    shutil.copy("/bin/false", ptxas)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    command = ["tc-compile", EXAMPLE, "--target=cuda:sm_80", "-o", tmp_path / "m.tcm"]
    assert "ptxas failed" in call(*command, check=False).stderr


def test_damaged_entries_are_replaced(cache, tmp_path):
    want = compiled(tmp_path / "m.tcm", RUN_PASSES)
    whole = {x: x.read_bytes() for x in entries(cache)}
    cut, flipped, swapped, *_ = whole
    cut.write_bytes(whole[cut][:40])
    flipped.write_bytes(whole[flipped][:200] + b"damage" + whole[flipped][206:])
    swapped.write_bytes(whole[cut])
    assert compiled(tmp_path / "m.tcm", RUN_PASSES) == want
    assert {x: x.read_bytes() for x in entries(cache)} == whole


def test_a_cache_that_cannot_be_written_is_skipped(cache, tmp_path):
    cache.parent.write_text("a file")
    assert compiled(tmp_path / "m.tcm") == compiled(tmp_path / "m.tcm", "--no-cache")


def test_compiles_share_a_folder(cache, tmp_path):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        modules = set(pool.map(compiled, (tmp_path / f"{i}.tcm" for i in range(4))))
    assert modules == {compiled(tmp_path / "m.tcm", "--no-cache")}
    assert {x.suffix for x in entries(cache)} == {""}


def test_the_oldest_entries_go(cache, tmp_path, monkeypatch):
    compiled(tmp_path / "m.tcm", RUN_PASSES)
    new = set(entries(cache))
    assert new
    for entry in new:
        old = entry.with_name("llvmcache-old")
        old.write_bytes(bytes(64 << 10))
        os.utime(old, (1e9, 1e9))
        entry.unlink()
    monkeypatch.setenv("TC_CACHE_MIB", "1")
    compiled(tmp_path / "m.tcm", RUN_PASSES)
    assert set(entries(cache)) == new
    monkeypatch.setenv("TC_CACHE_MIB", "1G")
    assert call("tc-compile", EXAMPLE, "--emit=linalg", check=False).returncode == 2


def test_the_usual_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    compiled(tmp_path / "m.tcm")
    assert not (tmp_path / ".cache").exists()
    monkeypatch.delenv("TC_CACHE_DIR")
    compiled(tmp_path / "m.tcm")
    assert entries(tmp_path / ".cache/tc")


def test_a_long_compile_shows_a_bar_on_a_terminal(tmp_path):
    """Its input arrives late."""
    ours, theirs = pty.openpty()
    script = '(sleep 1.5; cat "$0") | tc-compile - -o "$1"'
    subprocess.run(
        ["sh", "-c", script, EXAMPLE, tmp_path / "m.tcm"],
        stderr=theirs,
        env={**os.environ, "PATH": paths.SEARCH_PATH, "TERM": "xterm"},
        check=True,
    )
    os.write(theirs, b".")
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"] 1 of " in shown
    assert shown.rstrip(b".").endswith(b"\r\033[K")
