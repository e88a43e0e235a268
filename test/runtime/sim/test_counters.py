"""The counters, on access patterns whose cost the vendors' guides give."""

import json

import numpy as np
import pytest

from tctest.simulator import AMD, BARRIER, NVIDIA, DriverError, Image, kernel

TILE = "@tile = addrspace(3) global [8192 x i8] undef, align 16"


@pytest.fixture
def count(tmp_path, monkeypatch):
    path = tmp_path / "counters.jsonl"
    monkeypatch.setenv("TC_SIM_COUNTERS", str(path))

    def launch(image, **options):
        image.run(np.zeros(8192, np.int8), (4096, np.int8), **options)
        return json.loads(path.read_text().splitlines()[-1])

    return launch


def strided(code, arch=NVIDIA):
    """`code` gets %global and %shared, which lie %n bytes apart from lane to lane."""
    body = f"""
        %stride = trunc i64 %n to i32
        %offset = mul i32 %tid, %stride
        %global = getelementptr i8, ptr %in, i32 %offset
        %shared = getelementptr i8, ptr addrspace(3) @tile, i32 %offset
        {code}"""
    return Image(TILE + kernel(arch, body), arch)


def test_whole_line(count):
    code = """%x = load i32, ptr %global
              store i32 %x, ptr addrspace(3) %shared
              load i16, ptr addrspace(3) %shared
              store i8 0, ptr %global"""
    line = count(strided(code, AMD), n=4, grid=(5, 2, 1), block=(128, 1, 1))
    (buffer,) = line.pop("buffers_read").values()
    assert buffer == {"size": 8192, "bytes_read": 1280 * 4}
    assert line == {
        "kernel": "k",
        "architecture": AMD,
        "grid": [5, 2, 1],
        "block": [128, 1, 1],
        "global_bytes_read": 1280 * 4,
        "global_bytes_written": 1280,
        "global_requests": 20 * 2,
        "global_sectors": 20 * 2 * 8,
        "uncoalesced_requests": 20,
        "shared_bytes_read": 1280 * 2,
        "shared_bytes_written": 1280 * 4,
        "shared_requests": 20 * 2,
        "bank_conflicts": 0,
        "main_loop_shared_requests": 0,
        "main_loop_bank_conflicts": 0,
    }


@pytest.mark.parametrize(
    ("access", "stride", "expected"),
    [
        ("i32, ptr %global", 0, (1, 1, 0)),
        ("i32, ptr %global", 128, (1, 32, 1)),
        ("<4 x i32>, ptr %global, align 16", 16, (1, 16, 0)),
        ("<4 x i32>, ptr %global, align 4", 16, (4, 64, 4)),
    ],
)
def test_coalescing(count, access, stride, expected):
    line = count(strided(f"load {access}"), n=stride)
    names = ("global_requests", "global_sectors", "uncoalesced_requests")
    assert tuple(line[name] for name in names) == expected


@pytest.mark.parametrize(
    ("type_", "conflicts"),
    [
        ("i8", {1: 0, 128: 31}),
        ("i32", {4: 0, 8: 1, 128: 31, 132: 0}),
        ("<4 x i32>", {16: 0, 32: 4, 128: 28, 144: 0}),
    ],
)
def test_bank_conflicts(count, type_, conflicts):
    image = strided(f"store {type_} zeroinitializer, ptr addrspace(3) %shared")
    assert {n: count(image, n=n)["bank_conflicts"] for n in conflicts} == conflicts


def test_amd_reads_16_bytes_in_crossed_phases(count):
    """Lanes 0 to 3 are served with 20 to 23, so the second 16 may not be shifted."""
    image = strided(
        f"""
        store <4 x i32> zeroinitializer, ptr addrspace(3) %shared
        {BARRIER[AMD]}
        %row = and i32 %tid, 16
        %shift = lshr i32 %row, 2
        %other = xor i32 %tid, %shift
        %p = getelementptr <4 x i32>, ptr addrspace(3) @tile, i32 %other
        load <4 x i32>, ptr addrspace(3) %p
        load <4 x i32>, ptr addrspace(3) %shared
        {BARRIER[AMD]}
        store <4 x i32> zeroinitializer, ptr addrspace(3) %p""",
        AMD,
    )
    assert count(image, n=16)["bank_conflicts"] == 8


def test_main_loop_is_the_innermost_with_a_barrier(count):
    conflict = "store i32 0, ptr addrspace(3) %shared"

    def twice(name, code):
        return f"""
            br label %{name}.before
          {name}.before:
            br label %{name}
          {name}:
            %{name}.again = phi i1 [true, %{name}.before], [false, %{name}.end]
            {code}
            br label %{name}.end
          {name}.end:
            br i1 %{name}.again, label %{name}, label %{name}.after
          {name}.after:
        """

    mfma = """call <4 x float> @llvm.amdgcn.mfma.f32.16x16x4f32(
        float 1.0, float 1.0, <4 x float> zeroinitializer, i32 0, i32 0, i32 0)"""
    slabs = twice("slabs", f"{conflict}\n{BARRIER[AMD]}{twice('steps', mfma)}")
    line = count(strided(twice("tiles", f"{mfma}{slabs}{conflict}"), AMD), n=8)
    assert (line["shared_requests"], line["bank_conflicts"]) == (6, 12)
    assert line["main_loop_shared_requests"] == 4
    assert line["main_loop_bank_conflicts"] == 8


def test_asynchronous_copy_and_ldmatrix(count):
    image = strided(f"""
        %from = addrspacecast ptr %global to ptr addrspace(1)
        call void @llvm.nvvm.cp.async.cg.shared.global.16(
            ptr addrspace(3) %shared, ptr addrspace(1) %from)
        call void @llvm.nvvm.cp.async.wait.all()
        {BARRIER[NVIDIA]}
        call {{i32, i32}} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x2.b16.p3(
            ptr addrspace(3) %shared)""")
    line = count(image, n=64)
    assert line["global_bytes_read"] == line["shared_bytes_written"] == 512
    assert line["shared_bytes_read"] == 256
    assert line["bank_conflicts"] == (4 + 2) * 3


def test_each_iteration_is_a_request(count):
    image = strided("""
        br label %loop
      loop:
        %i = phi i32 [0, %entry], [%next, %loop]
        load i32, ptr %global
        %next = add i32 %i, 8
        %more = icmp ule i32 %next, %tid
        br i1 %more, label %loop, label %done
      done:""")
    line = count(image, n=4)
    assert (line["global_requests"], line["global_sectors"]) == (4, 4 + 3 + 2 + 1)


def test_name_stays_text(count):
    image = Image(kernel(NVIDIA, "", r'"a\22\5C\0Ab"'))
    assert count(image, name='a"\\\nb')["kernel"] == 'a"\\\nb'


def test_unwritable_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TC_SIM_COUNTERS", str(tmp_path))
    with pytest.raises(DriverError, match="TC_SIM_COUNTERS: cannot write"):
        Image(kernel(NVIDIA, "")).run()
