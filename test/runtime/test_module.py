"""A damaged module, or one for another machine, is refused with the reason."""

import ctypes
from pathlib import Path

import pytest

from tctest import paths
from tctest.module_editor import ModuleEditor, Section
from tctest.runtime import ADD_WEIGHT, library, refusal
from tctest.tools import call, compile_program

BAD_MODULE = 4
FORMAT_2 = paths.ROOT / "test/link/Inputs/format-2.tcm"
RESULT = "result 0: 4xf32=11,21,31,41\n"
# Offsets in tc_file_target.
NAME, DRIVER, HOST_ARCH, HOST_FEATURES = 0, 4, 12, 16


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return compile_program(ADD_WEIGHT, tmp_path_factory.mktemp("module")).path


@pytest.fixture
def editor(module):
    return ModuleEditor(module)


def open_error(data):
    runtime, opened = library(), ctypes.c_void_p()
    size = ctypes.c_size_t(len(data))
    status = ctypes.c_void_p(
        runtime.tc_module_from_bytes(bytes(data), size, None, ctypes.byref(opened))
    )
    assert runtime.tc_status_get_code(status) == BAD_MODULE
    assert not opened
    message = runtime.tc_status_message(status).decode()
    runtime.tc_status_free(status)
    return message


def sealed(editor, folder):
    return editor.save(folder / "edited.tcm")


def test_other_files(editor):
    assert "not a tc module" in open_error(ADD_WEIGHT.read_bytes())
    assert "as text" in open_error(editor.data.replace(b"\r\n", b"\n"))
    assert "damaged" in open_error(editor.data + b"\n")
    editor.set("I", 20, 2**20 + 1)
    assert "the limit is 1048576" in open_error(editor.data)
    editor.set("I", 16, 7)
    assert "format version 7" in open_error(editor.data)


# The 32-bit words of each record that hold an index, an offset or a size.
CHECKED_WORDS = {
    Section.TENSORS: [0, 1, 3],
    Section.FUNCTIONS: [0, 1, 2, 3],
    Section.TARGETS: [0, 2, 3, 4, 5, 6, 7],
    Section.KERNELS: [0, 1, 2, 3, 4, 9],
    Section.WEIGHTS: [0, 1, 2, 3, 4, 5],
    Section.LAUNCHES: [0, 1, 2],
    Section.EDGES: [0, 1, 2, 3, 4, 5, 6],
}


@pytest.mark.parametrize("kind", CHECKED_WORDS, ids=lambda kind: kind.name)
def test_field_out_of_range(kind, module, tmp_path):
    for word in CHECKED_WORDS[kind]:
        editor = ModuleEditor(module)
        editor.set("I", editor.records(kind)[0] + 4 * word, 0xFFFFFF00)
        assert "out of range" in open_error(sealed(editor, tmp_path).read_bytes())


@pytest.mark.parametrize(
    ("layout", "field", "value", "words"),
    [
        ("I", 0, Section.TENSORS, "appears twice"),
        ("I", 4, 0, "record size"),
        ("I", 4, 8, "record size"),
        ("Q", 8, 36, "misaligned"),
        ("Q", 8, 2**64 - 8, "outside the file"),
        ("Q", 16, 2**64 - 16, "outside the file"),
    ],
)
def test_bad_section(layout, field, value, words, editor, tmp_path):
    editor.set(layout, editor.entry(Section.FUNCTIONS) + field, value)
    assert words in open_error(sealed(editor, tmp_path).read_bytes())


def test_sections_larger_together_than_the_file(editor, tmp_path):
    editor.set("QQ", editor.entry(Section.CODE) + 8, 0, len(editor.data))
    assert "overlaps another" in open_error(sealed(editor, tmp_path).read_bytes())


@pytest.mark.parametrize(("field", "value"), [(0, 9), (4, 9), (4, 1)])
def test_bad_update(field, value, tmp_path):
    editor = ModuleEditor(FORMAT_2)
    editor.set("I", editor.records(Section.UPDATES)[0] + field, value)
    assert "damaged module: update" in open_error(sealed(editor, tmp_path).read_bytes())


@pytest.mark.parametrize(
    ("word", "value"), [(0, 1), (1, 5), (2, 3), (3, 6), (4, 257), (9, 0), (14, 64)]
)
def test_bad_tensor_map(word, value, tmp_path):
    editor = ModuleEditor(FORMAT_2.with_name("format-4.tcm"))
    editor.set("I", editor.records(Section.TENSOR_MAPS)[0] + 4 * word, value)
    message = open_error(sealed(editor, tmp_path).read_bytes())
    assert "damaged module: tensor_map 0" in message


def test_version_1_has_no_dynamic_extents(tmp_path):
    editor = ModuleEditor(FORMAT_2)
    editor.set("I", 16, 1)
    assert "damaged module: tensor" in open_error(sealed(editor, tmp_path).read_bytes())


def test_later_sections_and_fields_are_skipped(editor, tmp_path):
    editor.set("I", editor.entry(Section.EDGES), 1000)
    kernels = editor.records(Section.KERNELS)
    longer = [editor.data[at : at + kernels.step] + b"whatever" for at in kernels]
    editor.replace(Section.KERNELS, b"".join(longer))
    editor.set("I", editor.entry(Section.KERNELS) + 4, kernels.step + 8)
    assert call("tc-run", sealed(editor, tmp_path), "--input=4xf32=1").stdout == RESULT


def lacking_feature():
    """No CPU has both of these."""
    has_xop = " xop " in Path("/proc/cpuinfo").read_text()
    return "avx512f" if has_xop else "xop"


@pytest.mark.parametrize(
    ("field", "text", "words"),
    [
        (HOST_ARCH, "aarch64", "needs an aarch64 CPU"),
        (HOST_FEATURES, "sse2,{0},later", "needs {0}, which this CPU lacks"),
    ],
)
def test_host_code_for_another_cpu(field, text, words, editor, tmp_path):
    target = editor.records(Section.TARGETS)[0]
    editor.set_string(target + field, text.format(lacking_feature()))
    message = refusal("tc-run", sealed(editor, tmp_path), "--input=random")
    assert words.format(lacking_feature()) in message


def test_the_best_cpu_target_that_runs(editor, tmp_path):
    features = ["sse3", "sse3,ssse3,later", f"sse3,ssse3,{lacking_feature()}", ""]
    record = editor.data[editor.span(editor.entry(Section.TARGETS))]
    editor.replace(Section.TARGETS, bytes(record) * len(features))
    for i, target in enumerate(editor.records(Section.TARGETS)):
        editor.set_string(target + NAME, f"cpu:number{i}")
        editor.set_string(target + HOST_FEATURES, features[i])
    done = call("tc-run", sealed(editor, tmp_path), "--input=random", "--benchmark")
    assert "cpu:number1" in done.stdout


def test_only_unknown_drivers(editor, tmp_path):
    editor.set("I", editor.records(Section.TARGETS)[0] + DRIVER, 99)
    assert "no target" in refusal("tc-run", sealed(editor, tmp_path), "--input=random")


def test_host_code_that_does_not_load(editor, tmp_path):
    editor.replace(Section.CODE, bytes(100))
    message = refusal("tc-run", sealed(editor, tmp_path), "--input=random")
    assert "cannot load the host code" in message
