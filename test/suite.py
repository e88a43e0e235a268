"""Builds tc with warnings as errors, then runs the lints and the tests."""

import argparse
import collections
import concurrent.futures
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from tctest import paths

Tally = collections.Counter[str]
Command = Sequence[str | Path]

_SOURCE_FOLDERS = ["dialects", "docs", "lib", "runtime", "test", "tools"]
_CORES = len(os.sched_getaffinity(0))


def _sources(*suffixes: str) -> list[Path]:
    return [
        file
        for suffix in suffixes
        for folder in _SOURCE_FOLDERS
        for file in sorted(Path(folder).rglob(f"*{suffix}"))
    ]


def _check(command: Command) -> Tally:
    """One command is one test. Its output is shown only if it fails."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode == 0:
        return Tally(passed=1)
    print(f"FAILED: {' '.join(map(str, command))}\n{done.stdout}")
    return Tally(failed=1)


def _run_tests(command: Command, report_flag: str) -> Tally:
    """Counts the tests in a runner's JUnit report."""
    report = paths.BUILD / "junit.xml"
    report.unlink(missing_ok=True)
    status = subprocess.run([*command, f"{report_flag}={report}"]).returncode
    outcomes = {"failure": "failed", "error": "failed", "skipped": "skipped"}
    tests = ElementTree.parse(report).iterfind(".//testcase") if report.exists() else []
    tally = Tally(
        next((outcomes[part.tag] for part in test if part.tag in outcomes), "passed")
        for test in tests
    )
    if status != 0:
        tally["failed"] = max(tally["failed"], 1)
    return tally


def build() -> Tally:
    configure = ["cmake", "-S.", f"-B{paths.BUILD}", "-DTC_WARNINGS_AS_ERRORS=ON"]
    configure += ["-DTC_BUILD_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    tally = _check(configure)
    if tally["failed"]:
        return tally
    return _check(["cmake", "--build", paths.BUILD, f"--parallel={_CORES}"])


def clang_format() -> Tally:
    return _check(
        ["clang-format", "--dry-run", "-Werror", *_sources(".c", ".cpp", ".h")]
    )


def clang_tidy() -> Tally:
    command = ["clang-tidy", "--quiet", f"-p={paths.BUILD}"]
    with concurrent.futures.ThreadPoolExecutor(_CORES) as pool:
        # C++ is by far the slowest, so it starts first.
        commands = ([*command, str(file)] for file in _sources(".cpp", ".c"))
        return sum(pool.map(_check, commands), Tally())


def ruff() -> Tally:
    files = _sources(".py")
    return _check(["ruff", "check", *files]) + _check(
        ["ruff", "format", "--diff", *files]
    )


def mypy() -> Tally:
    tests = ["test_*.py", "mps_cases/*.py", "conftest.py", "lit*.cfg.py"]
    files = [file for file in _sources(".py") if not any(map(file.match, tests))]
    return _check(["mypy", *files])


def lit() -> Tally:
    command = ["lit", "--succinct", "--verbose", "--no-progress-bar", "test"]
    return _run_tests(command, "--xunit-xml-output")


def _take_sanitizer_reports() -> Tally:
    reports = sorted(paths.SANITIZER_REPORTS.glob("*"))
    for report in reports:
        print(f"FAILED: {report.name}\n{report.read_text(errors='replace')}")
        report.unlink()
    return Tally(failed=len(reports))


def pytest() -> Tally:
    command = [
        *paths.PYTHON,
        "-m",
        "pytest",
        "--quiet",
        f"--numprocesses={_CORES}",
        "--dist=worksteal",
    ]
    return _run_tests(command, "--junitxml")


def _totals(tally: Tally) -> str:
    skipped = f", {tally['skipped']} skipped" if tally["skipped"] else ""
    return f"{tally['passed']} passed, {tally['failed']} failed{skipped}"


def main() -> int:
    steps = {
        step.__name__.replace("_", "-"): step
        for step in (build, clang_format, clang_tidy, ruff, mypy, lit, pytest)
    }
    parser = argparse.ArgumentParser(prog="tools/test.sh", description=__doc__)
    parser.add_argument(
        "steps", nargs="*", help=f"any of {', '.join(steps)} (default: all)"
    )
    chosen = parser.parse_args().steps or [*steps]
    if unknown := set(chosen) - set(steps):
        parser.error(f"no such step: {', '.join(unknown)}")

    os.chdir(paths.ROOT)
    os.environ["PATH"] = paths.SEARCH_PATH
    total = Tally()
    for name in chosen:
        print(f"== {name}", flush=True)
        start = time.monotonic()
        tally = steps[name]() + _take_sanitizer_reports()
        print(f"== {name} took {time.monotonic() - start:.0f} s ({_totals(tally)})")
        total += tally
        if name == "build" and tally["failed"]:
            break
    print(_totals(total))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
