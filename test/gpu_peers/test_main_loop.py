"""What the static report counts, on listings whose answers can be seen."""

import pytest

from gpu_peers.figures import GPUS
from gpu_peers.machine_code import Instruction, read_amd_isa, read_sass
from gpu_peers.main_loop import find_main_loop

HMMA = "HMMA.16816.F32.BF16 R4, R8, R12, R4"
HGMMA = "HGMMA.64x256x16.F32.BF16 R24, gdesc[UR4], R24"
WAIT = "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R2"


def sass(code):
    lines = (x.strip() for x in code.replace(";", "\n").splitlines() if x.strip())
    text = "\n".join(x if x.endswith(":") else f"  /*0000*/  {x} ;" for x in lines)
    attributes = "".join(
        f"//----- nvinfo : {key}\n\t.word\tindex@(k)\n\t.word\t{value}\n"
        for key, value in [("EIATTR_REGCOUNT", "0x3a"), ("EIATTR_FRAME_SIZE", "0x10")]
    )
    (kernel,) = read_sass(f"{attributes}.text.k:\n{text}\n")
    assert (kernel.registers, kernel.spill_bytes) == (58, 16)
    return kernel


@pytest.mark.parametrize(
    ("text", "flops"),
    [
        (HMMA, 2 * 16 * 8 * 16),
        ("HMMA.1688.F32.TF32 R4, R8, R12, R4", 2 * 16 * 8 * 8),
        ("IMMA.16832.S8.S8 R4, R8.ROW, R12.COL, R4", 2 * 16 * 8 * 32),
        (HGMMA, 2 * 16 * 256 * 16),
        ("HGMMA.64x8x16.F16 RZ, gdesc[URZ], RZ, !UPT, gsb0", 0),
        ("HFMA2.MMA R0, -RZ, RZ, 0, 0", 0),
        ("v_mfma_f32_32x32x8_bf16 a[0:15], v[0:1], v[2:3], a[0:15]", 2 * 32 * 32 * 8),
    ],
)
def test_flops_of_one_warp(text, flops):
    assert Instruction(text).matrix_flops == flops


def test_inner_loop_by_its_longer_branch():
    kernel = sass(f"""
        .L_tiles:; MOV R0, RZ; {HMMA}
        .L_slabs:; @P1 BRA `(.L_short); LDG R1; LDG R2; BRA `(.L_join)
        .L_short:; MOV R1, RZ
        .L_join:; {HMMA}; {HMMA}; @P0 BRA `(.L_slabs)
        STG R4; @P2 BRA `(.L_tiles); EXIT
        .L_end:; BRA `(.L_end)""")
    loop = find_main_loop(kernel, 4)
    assert (loop.flops, loop.others) == (8192, 5)


def test_straight_code_has_no_loop():
    assert find_main_loop(sass(f"{HMMA}; EXIT"), 4) is None


def test_a_producer_is_shared_out_by_stages_and_warps():
    kernel = sass(f"""
        @P3 BRA `(.L_feed)
        .L_use:; {WAIT}; @!P0 BRA `(.L_retry)
        .L_ready:; {HGMMA}; SYNCS.ARRIVE RZ; @P1 BRA `(.L_use); EXIT
        .L_feed:; {WAIT}; @!P0 BRA `(.L_feed); UTMALDG.2D
        .L_second:; {WAIT}; @!P0 BRA `(.L_second); UTMALDG.2D
        MOV R0, RZ; @P1 BRA `(.L_feed); EXIT
        .L_retry:; {WAIT}; @!P0 BRA `(.L_retry); BRA `(.L_ready)""")
    # The producer's 8 instructions serve two turns of 8 warps.
    assert find_main_loop(kernel, 12).others == 4 + 8 / 2 / 8


def test_amd():
    listing = """0000000000001700 <k>:
\ts_mov_b32 s0, 0    // 000000001700: BE800080
0000000000001704 <L0>:
\tds_read_b128 v[0:3], v4    // 000000001704: D9FE0000
\ts_waitcnt lgkmcnt(0)    // 00000000170C: BF8CC07F
\tv_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]// 000000001710: D3CD8000
\ts_cbranch_scc1 L0    // 000000001718: BF85FFFA
\ts_endpgm    // 00000000171C: BF810000
"""
    notes = """  - .agpr_count: 4
    .group_segment_fixed_size: 512
    .max_flat_workgroup_size: 256
    .name: k
    .private_segment_fixed_size: 0
    .vgpr_count: 12
    .vgpr_spill_count: 2
"""
    (kernel,) = read_amd_isa(listing, notes)
    loop = find_main_loop(kernel, 4)
    assert (kernel.registers, kernel.spill_bytes) == (12, 8)
    assert (loop.flops, loop.others) == (8192, 3)


@pytest.mark.parametrize(
    ("arch", "warps", "registers", "kib", "resident"),
    [
        ("sm_80", 8, 128, 32, 16),
        ("sm_80", 8, 129, 32, 8),
        ("sm_80", 4, 32, 82, 4),
        ("sm_90a", 12, 168, 227, 12),
        ("gfx942", 4, 128, 0, 16),
        ("gfx942", 4, 64, 33, 4),
    ],
)
def test_occupancy(arch, warps, registers, kib, resident):
    assert GPUS[arch].resident_warps(warps, registers, kib << 10) == resident
