"""A full disk or a signal leaves each output as it was or as it should be."""

import os
import resource
import shutil
import signal
import stat
import subprocess
import threading
from pathlib import Path

import pytest

from tctest import paths
from tctest.tools import call

PROGRAM = paths.ROOT / "docs/examples/app/square.mlir"
COMPILE = ["tc-compile", PROGRAM]
OLD = b"the previous output"
FULL_DISK = 0


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("module") / "square.tcm"
    call(*COMPILE, "-o", path)
    return path


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Also the folder for temporary files, so that those show."""
    work = tmp_path / "work"
    work.mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("TMPDIR", str(work))
    return work


def run(command, limits=None, stdout=subprocess.PIPE, pass_fds=(), **environment):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        for kind, value in (limits or {}).items():
            resource.setrlimit(kind, (value, value))

    settings = {name: str(value) for name, value in environment.items()}
    return subprocess.run(
        command,
        stdout=stdout,
        stderr=subprocess.PIPE,
        env={**os.environ, "PATH": paths.SEARCH_PATH, **settings},
        preexec_fn=prepare,
        pass_fds=pass_fds,
        timeout=600,
    )


def interrupt(command, step=0, number=0, **environment):
    preloaded = (
        f"{os.environ.get('LD_PRELOAD', '')} {paths.BUILD}/lib/libinterrupter.so"
    )
    return run(
        command,
        LD_PRELOAD=preloaded,
        ASAN_OPTIONS=f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
        INTERRUPT_STEP=step,
        INTERRUPT_SIGNAL=int(number),
        **environment,
    )


def steps_of(done):
    lines = done.stderr.decode().splitlines()
    return [line.removeprefix("step: ") for line in lines if line.startswith("step: ")]


def files():
    return {str(x): x.read_bytes() for x in Path().rglob("*") if x.is_file()}


def start_from(contents):
    for entry in Path().iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    for name, data in contents.items():
        Path(name).write_bytes(data)


def check_every_step(command, before, number, **environment):
    start_from(before)
    steps = steps_of(interrupt(command, **environment))
    after = files()
    assert "fclose" in steps and OLD not in after.values()
    for step, name in enumerate(steps, 1):
        start_from(before)
        done = interrupt(command, step, number, **environment)
        if number == FULL_DISK:
            assert done.returncode == 1 and b"No space left" in done.stderr, name
        else:
            assert done.returncode == -number, name
        left = files()
        if number == signal.SIGKILL and name == "rename":
            # Linux cannot link over a file, so here the new one has a second name.
            (spare,) = (x for x in left if Path(x).name.startswith(".tc-"))
            assert left.pop(spare) in after.values()
        assert before.keys() <= left.keys() <= after.keys(), name
        assert all(left[x] in (before.get(x), after[x]) for x in left), name
        assert left != after, name


@pytest.mark.parametrize("number", [FULL_DISK, signal.SIGKILL, signal.SIGTERM])
def test_compiling_over_an_output(number):
    check_every_step([*COMPILE, "-o", "out"], {"out": OLD}, number)


def test_a_new_output_has_no_other_name():
    assert "rename" not in steps_of(interrupt([*COMPILE, "-o", "out"]))


@pytest.mark.parametrize("number", [FULL_DISK, signal.SIGINT, signal.SIGHUP])
@pytest.mark.parametrize("no_unnamed_files", [0, 1])
def test_the_outputs_of_a_run(module, number, no_unnamed_files):
    command = ["tc-run", module, "--input=random", "--output=@y.npy"]
    check_every_step(command, {"y.npy": OLD}, number, NO_UNNAMED_FILES=no_unnamed_files)


def test_the_output_of_tuning():
    command = ["tc-tune", PROGRAM, "--seconds=0", "-o", "out"]
    start_from({"out": OLD})
    last = len(steps_of(interrupt(command)))
    for number, code in [(FULL_DISK, 1), (signal.SIGINT, -signal.SIGINT)]:
        start_from({"out": OLD})
        assert interrupt(command, last, number).returncode == code
        assert files() == {"out": OLD}


def test_a_reproducer_has_its_script_only_when_whole(tmp_path):
    program = tmp_path / "exp.mlir"
    program.write_text(
        PROGRAM.read_text().replace("arith.mulf %x,", "math.exp").replace("4x", "999x")
    )
    command = [
        "tc-bisect",
        program,
        "--input=random",
        "--atol=0",
        "--rtol=0",
        "-o",
        "r",
    ]
    last = len(steps_of(interrupt(command)))
    whole = files()
    del whole["r/run.sh"]
    for number in [FULL_DISK, signal.SIGKILL]:
        start_from({})
        assert interrupt(command, last, number).returncode != 0
        assert files() == whole


def test_dumps_on_a_full_disk():
    done = interrupt([*COMPILE, "--dump-dir=dumps", "-o", "out"], 6)
    assert done.returncode == 1 and b"to dumps: No space left" in done.stderr
    assert [Path(x).parent.name for x in files()] == ["dumps"]


@pytest.mark.parametrize("number", [FULL_DISK, signal.SIGKILL])
def test_the_cache_is_never_poisoned(module, number):
    command = [*COMPILE, "-o", "-"]

    def entries():
        return {name: data for name, data in files().items() if "llvmcache-" in name}

    writes = steps_of(interrupt(command, TC_CACHE_DIR="c", INTERRUPT_CALL="write"))
    whole = entries()
    assert len(writes) == len(whole) > 1
    for name, step in [
        ("mkdir", 1),
        ("open", 1),
        *(("write", i + 1) for i in range(len(writes))),
    ]:
        start_from({})
        done = interrupt(command, step, number, TC_CACHE_DIR="c", INTERRUPT_CALL=name)
        assert done.returncode == -number and entries() != whole
        assert number != FULL_DISK or done.stdout == module.read_bytes()
        assert run(command, TC_CACHE_DIR="c").stdout == module.read_bytes()
        assert entries() == whole


def test_linking_and_assembling_need_no_disk():
    cuda = ",cuda:sm_80" if paths.FEATURES["ptxas"] else ""
    command = [*COMPILE, f"--target=cpu,rocm:gfx942,sim:sm_80{cuda}", "-o", "-"]
    done = interrupt(command, TMPDIR="missing")
    assert done.returncode == 0 and steps_of(done) == []


@pytest.mark.requires("ptxas")
def test_a_cubin_that_was_cut_short_is_not_kept(tmp_path):
    ptxas = tmp_path / "bin/ptxas"
    ptxas.parent.mkdir()
    real = paths.find_program("ptxas")
    ptxas.write_text(f'#!/bin/sh\nulimit -f $BLOCKS\nexec "{real}" "$@"\n')
    ptxas.chmod(0o755)
    command = [*COMPILE, "--target=cuda:sm_80", "-o", "-"]
    settings = {"CUDA_HOME": tmp_path, "TC_CACHE_DIR": "cache"}
    cut = run(command, BLOCKS=2, **settings)
    assert cut.returncode == 1 and b"did not write all of its output" in cut.stderr
    assert run(command, BLOCKS="unlimited", **settings).stdout == run(command).stdout


def test_a_limit_on_file_size(module):
    for command in [
        [*COMPILE, "-o", "out"],
        [*COMPILE, "--emit=linalg", "-o", "out"],
        ["tc-run", module, "--input=random", "--output=@out"],
    ]:
        start_from({"out": OLD})
        done = run(command, {resource.RLIMIT_FSIZE: 100})
        assert done.returncode == 1 and b"File too large" in done.stderr
        assert files() == {"out": OLD}


def test_a_full_standard_output(module):
    for command in [
        [*COMPILE, "-o", "-"],
        [*COMPILE, "-o", "/dev/full"],
        ["tc-compile", "--help"],
        ["tc-dump", "--version"],
        ["tc-dump", module],
        ["tc-run", module, "--input=random"],
        ["tc-tune", PROGRAM, "--seconds=0"],
        ["tc-bisect", PROGRAM, "--input=random"],
    ]:
        with open("/dev/full", "wb") as full:
            done = run(command, stdout=full)
        assert done.returncode == 1 and b"cannot write" in done.stderr, command


def test_more_outputs_than_descriptors(tmp_path):
    count = 40
    types = ", ".join(["tensor<4xf32>"] * count)
    program = tmp_path / "many.mlir"
    program.write_text(
        f"func.func @main(%x: tensor<4xf32>) -> ({types}) {{\n"
        f"  return {', '.join(['%x'] * count)} : {types}\n}}"
    )
    call("tc-compile", program, "-o", tmp_path / "many.tcm")
    names = [f"{i}.npy" for i in range(count)]
    command = ["tc-run", tmp_path / "many.tcm", "--input=random"]
    command += [f"--output=@{name}" for name in names]
    assert run(command, {resource.RLIMIT_NOFILE: 24}).returncode == 0
    assert files().keys() == set(names) and len(set(files().values())) == 1


@pytest.fixture
def write(module):
    """Writes the same bytes to any path, and returns them."""

    def write_to(path, **options):
        done = run(
            ["tc-run", module, "--input=4xf32=3", f"--output=@{path}"], **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    write_to.contents = write_to("-")
    return write_to


def test_symbolic_links_are_written_through(write):
    Path("a/b").mkdir(parents=True)
    Path("first").symlink_to("a/second")
    Path("a/second").symlink_to("b/out")
    for _ in ["dangling", "existing"]:
        write("first")
        assert Path("first").is_symlink() and Path("a/second").is_symlink()
        assert Path("a/b/out").read_bytes() == write.contents
        Path("a/b/out").write_bytes(OLD)


def test_modes_and_owners(write):
    mask = os.umask(0o027)
    try:
        write("out")
    finally:
        os.umask(mask)
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o640
    owner = (1, 2) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown("out", *owner)
    os.chmod("out", 0o705)
    write("out")
    status = os.stat("out")
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (
        0o705,
        *owner,
    )


def test_a_fifo_stays_one(write):
    os.mkfifo("fifo")
    got = []
    reader = threading.Thread(
        target=lambda: got.append(Path("fifo").read_bytes()), daemon=True
    )
    reader.start()
    write("fifo")
    reader.join(60)
    assert got == [write.contents] and Path("fifo").is_fifo()


def test_open_files_are_written_and_not_replaced(write):
    with open("log", "ab+") as log:
        write(f"/dev/fd/{log.fileno()}", pass_fds=[log.fileno()])
        write("/dev/stdout", stdout=log)
        log.seek(0)
        assert log.read() == 2 * write.contents
