"""Installs the build, moves it, and uses it as docs/install.md says."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tctest import paths
from tctest.tools import call

GUIDE = (paths.ROOT / "docs/install.md").read_text()
APP = paths.ROOT / "docs/examples/app"
TOOLS = ["tc-bisect", "tc-compile", "tc-dump", "tc-opt", "tc-run", "tc-tune"]
SQUARES = "1 4 9 16\n"

pytestmark = pytest.mark.requires("no-sanitizer")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    install = ["cmake", "--install", paths.BUILD, "--prefix", "/opt/first place"]
    call("env", f"DESTDIR={folder}/stage", *install)
    return (folder / "stage/opt/first place").rename(folder / "second place")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shell(script, prefix):
    """Runs it with the installed tools on the path, and not the build's."""
    search = f"{prefix}/bin:/usr/local/bin:/usr/bin:/bin:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env={**os.environ, "PATH": search, "prefix": str(prefix)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def code_blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def exports(library):
    return set(call("llvm-nm", "-D", "--defined-only", "-j", library).stdout.split())


def released_symbols(library):
    path = Path(__file__).parent / f"Inputs/released-{library}-symbols.txt"
    return set(path.read_text().split())


def configure(project, *flags):
    Path("CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(user C)\n{project}"
    )
    call("cmake", "-S.", "-Bbuild", "-GNinja", *flags)


def test_the_tools(prefix):
    assert sorted(x.name for x in (prefix / "bin").iterdir()) == TOOLS
    version = shell(
        'PKG_CONFIG_PATH="$prefix/lib/pkgconfig" pkg-config --modversion tc', prefix
    )
    for tool in TOOLS:
        assert f"{tool} {version}" in shell(f"{tool} --version", prefix)
    script = """
        tc-compile "$prefix/share/doc/tc/docs/examples/app/square.mlir" \
            --target=cpu,sim:sm_80 -o m.tcm
        for device in cpu sim; do tc-run m.tcm --device=$device --input=4xf32=3; done
    """
    assert len(re.findall("9[, ]9[, ]9[, ]9", shell(script, prefix))) == 2
    assert (prefix / "share/doc/tc/LICENSE").is_file()


def test_nothing_refers_to_where_it_was_built(prefix):
    places = [bytes(paths.ROOT) + b"/", bytes(paths.BUILD), b"first place"]
    for file in prefix.rglob("*"):
        if file.is_symlink():
            assert "/" not in str(file.readlink())
        elif file.is_file():
            data = file.read_bytes()
            if data.startswith(b"\x7fELF"):
                dynamic = call("llvm-readelf", "--dynamic", file).stdout
                for folders in re.findall(r"path: \[(.*)\]", dynamic):
                    assert "" not in folders.split(":"), file
                data = dynamic.encode()
            assert not any(place in data for place in places), file


def test_the_libraries_export_what_the_headers_declare(prefix):
    headers = "".join(x.read_text() for x in (prefix / "include/tc").glob("*.h"))
    declared = re.findall(r"(?m)^TC_\w*API\s[^(;]*?(\w+)\(", headers)
    exported = []
    for name in ["runtime", "compiler"]:
        library = prefix / f"lib/libtc_{name}.so"
        assert (
            f"soname: [libtc_{name}.so.0]" in call("llvm-readelf", "-d", library).stdout
        )
        assert exports(library) >= released_symbols(name)
        exported += exports(library)
    assert sorted(exported) == sorted(declared)
    assert all(x.startswith("tcsim") for x in exports(prefix / "lib/libtc_sim.so"))


def test_each_header_stands_alone(prefix):
    headers = sorted((prefix / "include/tc").glob("*.h"))
    headers = [x for x in headers if "mlir-c/" not in x.read_text()]
    assert {"runtime.h", "compiler.h"} <= {x.name for x in headers}
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include"]
    call("cc", *flags, "-std=c11", "-xc", *headers)
    call("c++", *flags, "-xc++", *headers)


def test_a_program_linked_before_there_were_versions(prefix):
    Path("old.c").write_text(
        "".join(f"void {x}(void) {{}}\n" for x in released_symbols("runtime"))
    )
    script = f"""
        cc -shared -fPIC old.c -Wl,-soname,libtc_runtime.so -o libtc_runtime.so
        cc '{APP}/app.c' -I"$prefix/include" libtc_runtime.so -o app
        rm libtc_runtime.so
        tc-compile '{APP}/square.mlir' --target=sim:sm_80 -o square.tcm
        cmake --install '{paths.BUILD}' --prefix only --component runtime >/dev/null
        LD_LIBRARY_PATH="$PWD/only/lib" ./app
    """
    assert shell(script, prefix) == SQUARES


def test_the_guides_programs(prefix):
    script = "".join(code_blocks(GUIDE.partition("## Using it")[2], "sh"))
    assert shell(script, prefix).count(SQUARES) == 2


def test_the_compiler_from_c(prefix):
    Path("user.c").write_text(
        "#include <tc/compiler.h>\n"
        'int main(void) { tc_stage s; return !tc_stage_from_name("asm", &s); }'
    )
    project = """
        find_package(tc 99 QUIET)
        if(tc_FOUND)
          message(FATAL_ERROR "a later version was found")
        endif()
        find_package(tc QUIET COMPONENTS runtime missing)
        if(tc_FOUND)
          message(FATAL_ERROR "a missing component was found")
        endif()
        find_package(tc 0.1 REQUIRED COMPONENTS compiler OPTIONAL_COMPONENTS missing)
        add_executable(user user.c)
        target_link_libraries(user PRIVATE tc::compiler)
    """
    # As / leads to what is under /usr.
    Path("root").mkdir()
    Path("root/lib").symlink_to(prefix / "lib")
    configure(project, f"-DCMAKE_PREFIX_PATH={Path.cwd()}/root")
    script = """
        cmake --build build && build/user
        export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
        for package in tc tc-compiler; do
          pkg-config --cflags --libs $package | xargs cc user.c -o user
          LD_LIBRARY_PATH="$prefix/lib" ./user
        done
    """
    shell(script, prefix)


def test_the_runtime_inside_another_project():
    project = code_blocks(GUIDE, "cmake")[1]
    project += f'add_executable(app "{APP}/app.c")\n'
    project += "target_link_libraries(app PRIVATE tc::runtime)\n"
    # The quickest to compile.
    debug = ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_C_FLAGS_DEBUG="]
    configure(project, f"-DTC_CHECKOUT={paths.ROOT}", *debug)
    assert not Path("build/_deps/tc-build/test").exists()
    call("cmake", "--build", "build", "--target", "app")
    call("tc-compile", APP / "square.mlir", "--target=sim:sm_80", "-o", "square.tcm")
    assert call("build/app").stdout == SQUARES


def test_the_runtime_alone_needs_only_a_c_compiler():
    cmake = ["cmake", "-S", paths.ROOT, "-Bbuild", "-GNinja"]
    refused = call(*cmake, "-DTC_LLVM_ROOT=/missing", check=False)
    assert refused.returncode == 1 and "TC_BUILD_COMPILER=OFF" in refused.stderr
    no_python = "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON"
    call(*cmake, "-DTC_BUILD_COMPILER=OFF", "-DTC_BUILD_TESTS=OFF", no_python)
    commands = call("ninja", "-Cbuild", "-t", "commands", "all").stdout
    commands = commands.replace(str(paths.ROOT), "").replace(str(Path.cwd()), "")
    assert "bin/tc-run" in commands
    assert not re.search(r"(?i)mlir|llvm|python|\+\+|\btest/", commands)
    assert 'PACKAGE_NAME "tc-runtime"' in Path("build/CPackConfig.cmake").read_text()


def test_the_debian_package():
    config = paths.BUILD / "CPackConfig.cmake"
    # dpkg-shlibdeps is slow, so tools/check_install.sh checks the dependencies.
    quick = ["PACKAGE_SHLIBDEPS=OFF", "COMPRESSION_TYPE=none"]
    flags = [word for x in quick for word in ("-D", f"CPACK_DEBIAN_{x}")]
    assert call("cpack", "--config", config, "-B", ".", *flags).stderr == ""
    (package,) = Path().glob("tc_*.deb")
    call("dpkg-deb", "--raw-extract", package, "tree")
    assert "ldconfig" in Path("tree/DEBIAN/postinst").read_text()
    prefix = Path("tree/usr").resolve()
    assert (
        ".symtab"
        not in call("llvm-readelf", "-S", prefix / "lib/libtc_compiler.so").stdout
    )
    script = f"""
        tc-compile '{APP}/square.mlir' -o m.tcm
        tc-run m.tcm --input=4xf32=3 --expect=4xf32=9
    """
    shell(script, prefix)
