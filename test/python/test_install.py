"""The package as a wheel lays it out, from this build, and the guide's examples.

tools/check_install.sh runs pip itself.
"""

import re
import shutil
import tomllib

import pytest

import tc
from tctest import paths
from tctest.runtime import ADD_WEIGHT
from tctest.tools import call

PROJECT = tomllib.loads((paths.ROOT / "pyproject.toml").read_text())

RUN = """
import sys, numpy as np, tc
def mapped():
    return open("/proc/self/maps").read()
print(tc.load(sys.argv[1], "sim")(*np.ones((2, 4), np.float32)).numpy())
assert "libLLVM" not in mapped()
assert not {"torch", "ml_dtypes", "asyncio"} & set(sys.modules)
try:
    print(tc.compile(sys.argv[2])(np.ones(4, np.float32)))
except tc.UnavailableError as error:
    print(error)
assert sys.argv[3] not in mapped()
"""


def install(folder, components):
    wheel = PROJECT["tool"]["scikit-build"]["wheel"]
    prefix = folder / "first" / wheel["install-dir"]
    for package in map(paths.ROOT.joinpath, wheel["packages"]):
        shutil.copytree(package, prefix.parent / package.name)
    for name in components:
        call("cmake", "--install", paths.BUILD, "--component", name, "--prefix", prefix)
    return prefix.parent.rename(folder / "moved here")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    components = PROJECT["tool"]["scikit-build"]["install"]["components"]
    return install(tmp_path_factory.mktemp("site"), components)


def python(site, *arguments, check=True):
    return call("env", f"PYTHONPATH={site}", *paths.PYTHON, *arguments, check=check)


def command(site, name, *arguments):
    module, function = PROJECT["project"]["scripts"][name].split(":")
    script = site.parent / name
    script.write_text(f"import {module}\n{module}.{function}()")
    return python(site, script, *arguments, check=False)


def test_with_and_without_the_compiler(site, calls_file):
    run = ["-c", RUN, calls_file, ADD_WEIGHT, paths.BUILD]
    assert python(site, *run).stdout == "[2. 2. 2. 2.]\n[11. 21. 31. 41.]\n"
    programs = {x.name for x in (site / "tc/bin").iterdir()}
    assert programs == set(PROJECT["project"]["scripts"])
    assert tc.__version__ in command(site, "tc-compile", "--version").stdout

    for file in [*site.glob("tc/**/*_compiler*.so*"), site / "tc/bin/tc-compile"]:
        file.unlink()
    assert re.match(r"\[2. 2. 2. 2.]\n.*runtime-only", python(site, *run).stdout)
    done = command(site, "tc-run", calls_file, *["--input=4xf32=1"] * 2)
    assert done.stdout == "result 0: 4xf32=2,2,2,2\n"
    done = command(site, "tc-compile")
    assert done.returncode == 1 and "runtime only" in done.stderr


def test_the_guide(tmp_path, monkeypatch):
    text = (paths.ROOT / "docs/python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert len(examples) > 4
    monkeypatch.chdir(tmp_path)
    exec("".join(examples), {})
