"""libtc_compiler.so within other programs. The checks are in the C files."""

import os
import re
import shlex

import pytest

from tctest import paths
from tctest.tools import call

# MLIR's parser builds this op's body, and takes its operands for tensors.
CRASHES_READER = """
func.func @main(%i: index) {
  %r = linalg.map { arith.addf } ins(%i : index) outs(%i : index)
  return
}
"""


def test_api():
    done = call("compiler-api-test")
    assert done.stdout + done.stderr == ""


def test_mlir_modules():
    done = call("compiler-mlir-test")
    assert done.stdout + done.stderr == ""


def make_locale_with_decimal_comma(folder):
    characters = "".join(f"<U{i:04X}> \\x{i:02x}\n" for i in range(128))
    (folder / "ascii").write_text(
        f"<code_set_name> ASCII\nCHARMAP\n{characters}END CHARMAP\n"
    )
    (folder / "source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    files = ["-f", folder / "ascii", "-i", folder / "source", folder / "comma"]
    call("localedef", "--force", *files, check=False)  # It misses the other parts.
    return [f"LOCPATH={folder}", "LC_ALL=", "LC_NUMERIC=comma"]


@pytest.mark.parametrize(
    "targets",
    [
        "cpu,rocm:gfx942",
        pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas")),
    ],
)
def test_the_hosts_settings(targets, tmp_path):
    variables = make_locale_with_decimal_comma(tmp_path)
    done = call("env", *variables, "compiler-host-test", "settings", targets)
    assert done.stdout + done.stderr == ""


@pytest.mark.requires("no-sanitizer")
def test_steady_state():
    count = os.environ.get("TC_COMPILE_COUNT", "24")
    print(call("compiler-host-test", "steady", count, "rocm:gfx942,sim:sm_80").stdout)


@pytest.mark.requires("no-sanitizer")
def test_crashes_become_errors(tmp_path):
    reader, back_end = tmp_path / "reader.mlir", tmp_path / "back_end.mlir"
    reader.write_text(CRASHES_READER)
    back_end.write_text(
        "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {"
        " %y = arith.negf %x : tensor<4xf32> return %y : tensor<4xf32> }"
    )
    dump = call("tc-compile", back_end, "--emit=vector").stdout
    barrier = 'llvm.call_intrinsic "llvm.amdgcn.s.barrier"() : () -> ()\n'
    back_end.write_text(re.sub(r"(?m)^ *return$", barrier + "return", dump))
    done = call("compiler-host-test", "crashes", reader, back_end)
    assert done.stderr == ""
    assert done.stdout.count("MLIR gave up reading it (SIGSEGV)") == 2
    assert done.stdout.count("failed on this input (Cannot select") == 2
    assert call("tc-compile", reader, "--emit=linalg", check=False).returncode == 1


@pytest.mark.requires("no-sanitizer")
def test_headers_are_cpp_too(tmp_path):
    source = tmp_path / "user.cpp"
    source.write_text(
        '#include "tc/compiler_mlir.h"\n#include "tc/opt.h"\n'
        "int main(int n, char** v) { tc_register_dialects({});"
        " tc_compile_output_free(nullptr); return tc_opt_main(n, v); }"
    )
    call(
        *("clang++", source, "-o", tmp_path / "user", "-ltc_compiler"),
        *(f"-I{x}/include" for x in (paths.ROOT / "lib", paths.LLVM_BIN.parent)),
        f"-L{paths.BUILD}/lib",
    )


def test_a_plugin_in_cpp_loads(tmp_path):
    (tmp_path / "plugin.cpp").write_text("""
        #include "mlir/Pass/Pass.h"
        #include "mlir/Tools/Plugins/PassPlugin.h"
        namespace {
        struct Mark : mlir::PassWrapper<Mark, mlir::OperationPass<>> {
          MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Mark)
          llvm::StringRef getArgument() const override { return "mark"; }
          void runOnOperation() override { getOperation()->emitRemark("marked"); }
        };
        }
        extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
          return {1, "mark", "1", [] { mlir::PassRegistration<Mark>(); }};
        }""")
    plugin = tmp_path / "plugin.so"
    flags = ["-shared", "-fPIC", "-DNDEBUG", f"-I{paths.LLVM_BIN.parent}/include"]
    call("clang++", *flags, tmp_path / "plugin.cpp", "-o", plugin)
    pipeline = "--pass-pipeline=builtin.module(mark)"
    assert "marked" in call("tc-opt", f"--load-pass-plugin={plugin}", pipeline).stderr


def test_it_loads_after_any_libraries():
    """One with static TLS does not, once others have used up the room for that."""
    flags = call("llvm-readelf", "--dynamic", paths.BUILD / "lib/libtc_compiler.so")
    assert "NODELETE" in flags.stdout and "STATIC_TLS" not in flags.stdout


def test_the_guide():
    guide = (paths.ROOT / "docs/compiler-api.md").read_text()
    runs = re.findall(r"(?m)^\$ \./compile_source (.*)\n(.*)\n", guide)
    assert len(runs) == 2
    for arguments, printed in runs:
        done = call("compile-source-example", *shlex.split(arguments), check=False)
        assert done.stdout + done.stderr == printed + "\n"
