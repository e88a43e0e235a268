"""wgmma, against NumPy and the PTX manual's canonical layouts."""

from dataclasses import dataclass

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

from tctest.hopper_ir import PROXY_FENCE, SHARED, SYNC, copy_bytes, nvvm, swizzled, tile
from tctest.simulator import HOPPER, DriverError, Image, kernel, load, store, when

TYPES = {
    "f16": np.float16,
    "bf16": bfloat16,
    "tf32": np.float32,
    "s8": np.int8,
    "u8": np.uint8,
    "e4m3": float8_e4m3fn,
    "e5m2": float8_e5m2,
}
FENCE = nvvm("wgmma.fence.sync.aligned()")
COMMIT = nvvm("wgmma.commit_group.sync.aligned()")
REGION = 16384


def wait(groups=0):
    return nvvm(f"wgmma.wait_group.sync.aligned(i64 {groups})")


@dataclass
class Layout:
    span: int
    k_major: bool = True

    def place(self, matrix):
        """The bytes of a [rows, K] operand, and its descriptor without the address."""
        size = matrix.itemsize
        t, width = 16 // size, max(self.span // 16, 1)
        row, k = np.indices(matrix.shape)
        if self.k_major:
            lbo, sbo = (128, 384) if self.span == 0 else (16, 8 * self.span)
            offsets = (
                row % 8 * width * 16 + row // 8 * sbo + k % t * size + k // t * lbo
            )
        elif self.span == 0:
            lbo, sbo = 128, 384
            offsets = row % t * size + row // t * sbo + k % 8 * 16 + k // 8 * lbo
        else:
            lbo, sbo = 24 * self.span, 8 * self.span
            offsets = row % (t * width) * size + row // (t * width) * lbo
            offsets += k % 8 * self.span + k // 8 * sbo
        plain = np.zeros(REGION // size, matrix.dtype)
        plain[offsets // size] = matrix
        mode = {0: 0, 128: 1, 64: 2, 32: 3}[self.span]
        return swizzled(plain, self.span).view(
            np.uint8
        ), lbo << 12 | sbo << 28 | mode << 62


def descriptor(name, offset, bits):
    return f"""
        {name}.address = ptrtoint {tile(offset)} to i64
        {name}.low = and i64 {name}.address, 262143
        {name}.start = lshr i64 {name}.low, 4
        {name} = or i64 {name}.start, {bits - (bits >> 63 << 64)}
    """


def wgmma(result, sums, n, types, a, switches, accumulate="1"):
    """`sums` and `result` are structs; `a` lists a descriptor or four registers."""
    count, scalar = n // 2, "i32" if types.startswith("s32") else "float"
    struct = f"{{{', '.join([scalar] * count)}}}"
    depth = 32 // np.dtype(TYPES[types.split(".")[1]]).itemsize
    own = [f"${i}" for i in range(2 * count + len(a) + 2)]
    a_text = f"{{{', '.join(own[2 * count : -2])}}}" if len(a) > 1 else own[-3]
    text = f"""{{ .reg .pred p; setp.ne.b32 p, {own[-1]}, 0;
        wgmma.mma_async.sync.aligned.m64n{n}k{depth}.{types}
        {{{", ".join(own[:count])}}}, {a_text}, {own[-2]}, p{switches}; }}"""
    constraints = (
        ["=r"] * count + [*map(str, range(count))] + ["r"] * len(a) + ["l", "r"]
    )
    code = "".join(
        f"\n{result}.{i} = extractvalue {struct} {sums}, {i}" for i in range(count)
    )
    inputs = [f"{scalar} {result}.{i}" for i in range(count)]
    inputs += [*a, "i64 %b", f"i32 {accumulate}"]
    return f"""{code}
        {result} = call {struct} asm sideeffect "{text}", "{",".join(constraints)}"(
            {", ".join(inputs)})
    """


def fill(fence=PROXY_FENCE, size=2048):
    return when("eq i32 %tid, 0", copy_bytes(tile(), "ptr %in", size) + fence)


def fragment_places(count, per_word, words_across):
    """(rows, columns) of each thread's elements, from the manual's figures."""
    thread, i = np.indices((128, count))
    word, element = divmod(i, per_word)
    rows = thread // 32 * 16 + thread % 32 // 4 + word % 2 * 8
    return rows, (word // 2 * words_across + thread % 4) * per_word + element


@pytest.mark.parametrize(
    ("types", "n", "a_layout", "b_layout", "sign"),
    [
        ("f32.f16.f16", 8, Layout(0), Layout(0), 1),
        ("f32.f16.f16", 24, Layout(32), Layout(0, False), -1),
        ("f32.bf16.bf16", 48, Layout(0, False), Layout(32, False), 1),
        ("f32.bf16.bf16", 64, Layout(128, False), Layout(64, False), 1),
        ("f32.f16.f16", 256, None, Layout(128, False), 1),
        ("f32.tf32.tf32", 16, None, Layout(64), 1),
        ("f32.e4m3.e5m2", 16, Layout(128), Layout(32), 1),
        ("s32.s8.u8", 16, None, Layout(128), 1),
    ],
)
def test_product(types, n, a_layout, b_layout, sign):
    sums, a_type, b_type = types.split(".")
    scalar, dtype = ("i32", np.int32) if sums == "s32" else ("float", np.float32)
    per_word = 4 // np.dtype(TYPES[a_type]).itemsize
    random = np.random.default_rng(0)
    a, b = (
        random.integers(-100, 100, (rows, 8 * per_word)).astype(TYPES[name])
        for rows, name in [(64, a_type), (n, b_type)]
    )
    c = random.integers(-100, 100, (64, n)).astype(dtype)
    places = fragment_places(n // 2, 2, 4)
    b_bytes, b_bits = b_layout.place(b)
    a_bytes, a_bits = (a_layout or Layout(0)).place(a)
    a_words = a[fragment_places(4 * per_word, per_word, 4)]
    data = [a_bytes, b_bytes, a_words.view(np.uint8), c[places].view(np.uint8)]

    switches = "" if sums == "s32" else f", {sign}, 1"
    if per_word == 2:
        switches += "".join(
            f", {int(not x.k_major)}" for x in (a_layout, b_layout) if x
        )
    operand = ["i64 %a"] if a_layout else [f"i32 %a{i}" for i in range(4)]
    struct = f"{{{', '.join([scalar] * (n // 2))}}}"
    words = (f"%a{i} = extractelement <4 x i32> %words, i32 {i}" for i in range(4))
    body = f"""
        {fill(size=2 * REGION)}
        {SYNC} {descriptor("%a", 0, a_bits)} {descriptor("%b", REGION, b_bits)}
        %fragments = getelementptr i8, ptr %in, i32 {2 * REGION}
        {load("%words", "<4 x i32>", "%fragments")}
        {" ".join(words)}
        %initial = getelementptr i8, ptr %fragments, i32 2048
        {load("%c", struct, "%initial")}
        %accumulate = trunc i64 %n to i32
        {FENCE} {wgmma("%once", "%c", n, types, operand, switches, "%accumulate")}
        {wgmma("%twice", "%once", n, types, operand, switches)} {COMMIT} {wait()}
        {store("%twice", struct)}"""
    image = Image(SHARED + kernel(HOPPER, body), HOPPER)
    for accumulate in (0, 1):
        got = image.run(
            np.concatenate([x.reshape(-1) for x in data]),
            ((128, n // 2), dtype),
            n=accumulate,
            block=(128, 1, 1),
        )
        expected = 2 * sign * a.astype(float) @ b.astype(float).T + accumulate * c
        np.testing.assert_array_equal(got, expected[places])


SUMS = "{float, float, float, float}"


def product(result="%d", sums="zeroinitializer"):
    return wgmma(result, sums, 8, "f32.f16.f16", ["i64 %b"], ", 1, 1, 0, 0")


def loop(last_wait):
    """Each round reads the results of the one before, while its own are in flight."""
    return f"""
        br label %before
      before:
        br label %loop
      loop:
        %previous = phi {SUMS} [zeroinitializer, %before], [%d, %loop]
        %again = phi i1 [true, %before], [false, %loop]
        {product()} {COMMIT} {last_wait} {store("%previous", SUMS)}
        br i1 %again, label %loop, label %done
      done:
        {wait()}"""


START = fill() + SYNC + FENCE
CASES = {
    "overwritten after the wait": (START + product() + COMMIT + wait() + fill(), None),
    "overwritten in flight": (
        START + product() + COMMIT + wait(1) + SYNC + fill(),
        "follows a wgmma of warpgroup 0",
    ),
    "no commit": (START + product() + wait() + SYNC + fill(), "follows a wgmma"),
    "no barrier": (fill() + FENCE + product(), "race|unwritten"),
    "no proxy fence": (fill("") + SYNC + FENCE + product(), "^missing proxy fence"),
    "no wgmma fence": (fill() + SYNC + product(), "follows no wgmma.fence"),
    "exit in flight": (START + product() + COMMIT, "^early exit.*a wgmma"),
    "sums read early": (
        START + product() + COMMIT + store("%d", SUMS) + wait(),
        "^accumulator in flight",
    ),
    "sums of the round before": (START + loop(wait(1)), None),
    "sums of the round before, early": (
        START + loop(wait(2)),
        "group 1, and has waited for 0 of the 2",
    ),
    "part of a warpgroup": (
        START + when("ult i32 %tid, 64", product() + COMMIT + wait()),
        "^deadlock.*which warp 2 has not committed",
    ),
    "descriptors differ": (
        START
        + "%own = zext i32 %tid to i64"
        + product().replace("i64 %b, i32", "i64 %own, i32"),
        "descriptor differs",
    ),
    "beyond the array": (
        START + descriptor("%far", 40960, 8 << 16) + product().replace("%b", "%far"),
        "^out-of-bounds.*wgmma's read",
    ),
}


@pytest.fixture(scope="module")
def cases():
    start = descriptor("%b", 0, 8 << 16 | 16 << 32)
    kernels = (
        kernel(HOPPER, start + body, f'"{name}"') for name, (body, _) in CASES.items()
    )
    return Image(SHARED + "".join(kernels), HOPPER)


@pytest.mark.parametrize("name", CASES)
def test_ordering(cases, name):
    def run():
        cases.run(np.zeros(256), (512, np.float32), name=name, block=(128, 1, 1))

    if CASES[name][1] is None:
        run()
        return
    with pytest.raises(DriverError, match=CASES[name][1]):
        run()


def test_short_warpgroup(cases):
    with pytest.raises(DriverError, match="a warpgroup of 64 threads"):
        cases.run(np.zeros(256), name="exit in flight", block=(64, 1, 1))
