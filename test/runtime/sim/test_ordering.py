"""What orders shared memory on Hopper, and the report when it is missing or misused."""

import numpy as np
import pytest

from tctest.hopper_ir import (
    SHARED,
    SYNC,
    SYNC_CLUSTER,
    SYNC_WARP,
    arrive,
    barrier,
    expect,
    init,
    nvvm,
    spin,
    tile,
    wait,
)
from tctest.simulator import (
    HOPPER,
    DriverError,
    Image,
    fresh,
    kernel,
    load,
    store,
    when,
)


def by(thread, code):
    return when(f"eq i32 %tid, {thread}", code)


def by_warp(warp, code):
    return when(f"eq i32 %warp, {warp}", code)


def in_rank(rank, code):
    return when(f"eq i32 %bid, {rank}", code)


def named(action, threads=64, number=1):
    return nvvm(f"barrier.cta.{action}.aligned.count(i32 {number}, i32 {threads})")


def registers(change, count):
    return nvvm(f"setmaxnreg.{change}.sync.aligned.u32(i32 {count})")


def ready(count=1):
    return by(0, init(count)) + SYNC


def in_peer(place, code):
    """`code` has PEER for `place` in the cluster's other block."""
    name = fresh("%peer")
    return f"""
        {name}.rank = xor i32 %bid, 1
        {name} = call ptr addrspace(7) @llvm.nvvm.mapa.shared.cluster(
            {place}, i32 {name}.rank)
        {code.replace("PEER", f"ptr addrspace(7) {name}")}"""


def arrive_in_peer():
    arrival = nvvm("mbarrier.arrive.scope.cluster.space.cluster(PEER, i32 1)")
    return by(0, in_peer(barrier(), arrival))


WRITE = f"\nstore i32 %tid, {tile()}\n"
READ = f"\nload i32, {tile()}\n"
ADD = f"\natomicrmw add {tile()}, i32 1 monotonic\n"
COPY = f"""
    %from = addrspacecast ptr %in to ptr addrspace(1)
    {nvvm(f"cp.async.ca.shared.global.4({tile()}, ptr addrspace(1) %from)")}"""
COPY_ARRIVES = nvvm(f"cp.async.mbarrier.arrive.noinc.shared({barrier()})")
OWN_WORD = f"""
    %lane = and i32 %tid, 31
    %word = getelementptr i32, {tile()}, i32 %lane"""
MANY_READS = f"""
    br label %before
  before:
    br label %loop
  loop:
    %i = phi i32 [0, %before], [%next, %loop]
    load i32, ptr addrspace(3) %word
    {named("sync")}
    %next = add i32 %i, 1
    %more = icmp ult i32 %next, 3000
    br i1 %more, label %loop, label %done
  done:"""
SILENT = None

# For three warps.
BLOCK_CASES = {
    "warp barrier": (by(9, WRITE) + SYNC_WARP + by(2, READ), SILENT),
    "warp barrier, other warp": (
        by(9, WRITE) + SYNC_WARP + by(40, READ),
        r"follows a write by thread \(9,",
    ),
    "named barrier": (
        by(9, WRITE) + by_warp(0, named("arrive")) + by_warp(1, named("sync") + READ),
        SILENT,
    ),
    "arrival orders nothing after it": (
        by(40, WRITE) + by_warp(1, named("sync")) + by_warp(2, named("arrive") + READ),
        "race",
    ),
    "warp outside the barrier": (
        by(9, WRITE) + when("ult i32 %warp, 2", named("sync")) + by_warp(2, READ),
        "race",
    ),
    "chain of barriers": (
        by(9, WRITE)
        + when("ult i32 %warp, 2", named("sync"))
        + when("ugt i32 %warp, 0", named("sync", number=2))
        + by_warp(2, READ),
        SILENT,
    ),
    "one reader left out": (
        by(0, WRITE)
        + SYNC
        + READ
        + when("ugt i32 %warp, 0", named("sync"))
        + by(64, WRITE),
        "follows a read by warp 0",
    ),
    "read of long ago": (
        OWN_WORD
        + by_warp(2, "store i32 0, ptr addrspace(3) %word")
        + SYNC
        + "load i32, ptr addrspace(3) %word"
        + when("ugt i32 %warp, 0", MANY_READS)
        + by(64, WRITE),
        r"follows a read by thread \(0,",
    ),
    "too few at a barrier": (
        by_warp(0, named("sync")),
        "^deadlock.*barrier 1, which has 32 of 64 threads",
    ),
    "counts disagree": (
        by_warp(0, named("sync")) + by_warp(1, named("sync", 96)),
        "expects 96 threads at barrier 1",
    ),
    "two arrivals": (by_warp(0, named("arrive") * 2), "arrives again"),
    "count of no whole warps": (named("sync", 48), "a barrier for 48 threads"),
    "barrier 16": (named("sync", number=16), "barrier 16, expected 0 to 15"),
    "equal stores": (f"store i32 7, {tile()}" + SYNC + READ, SILENT),
    "equal stores, then another": (f"store i32 7, {tile()}" + by(95, WRITE), "race"),
    "atomics": (by(0, WRITE) + SYNC + ADD + SYNC + READ, SILENT),
    "read among atomics": (by(0, WRITE) + SYNC + ADD + by(95, READ), "race"),
    "mbarrier": (ready() + by(70, WRITE + arrive()) + wait() + READ, SILENT),
    "loop of tests": (ready() + by(70, WRITE + arrive()) + spin() + READ, SILENT),
    "write after arrival": (ready() + by(0, arrive() + WRITE) + wait() + READ, "race"),
    "lane that arrives early": (
        ready() + by(5, WRITE) + by(0, arrive()) + by_warp(1, wait() + READ),
        "race",
    ),
    "wrong parity": (
        ready() + by(0, WRITE + arrive()) + wait(1) + READ,
        "unwritten",
    ),
    "copy that arrives": (
        ready() + by(70, COPY + COPY_ARRIVES) + wait() + READ,
        SILENT,
    ),
    "too few arrivals": (
        ready(2) + by(0, arrive()) + wait(),
        "^deadlock.*phase 0 of the mbarrier .* 1 of 2 arrivals",
    ),
    "bytes that never come": (
        ready() + by(0, expect(64)) + spin(),
        "^deadlock.* 0 of 64 bytes",
    ),
    "too many arrivals": (ready() + by(0, arrive(count=2)), "more than its 1 arrivals"),
    "too many bytes to count": (ready() + by(0, expect(1 << 20)), "can count 1048575"),
    "count of 0": (init(0), "gets a count of 0"),
    "no initialization": (arrive(), "is not initialized"),
    "early use": (by(0, init(96)) + arrive(), "no barrier after its initialization"),
    "overwritten": (
        ready() + by(0, f"store i32 0, {barrier()}" + arrive()),
        "was overwritten",
    ),
    "invalidated": (
        ready() + by(0, nvvm(f"mbarrier.inval.shared({barrier()})") + arrive()),
        "is not initialized",
    ),
    "skipped phase": (
        ready()
        + by(70, (arrive() + wait(0) + arrive() + wait(1)) + arrive())
        + by(0, wait(0)),
        "its parity could match an earlier one",
    ),
    "registers": (
        by_warp(0, registers("inc", 232)) + by_warp(2, registers("dec", 24)),
        SILENT,
    ),
    "too many registers": (
        by_warp(0, registers("inc", 240)) + by_warp(2, registers("dec", 24)),
        "^deadlock.*240 registers.* 128 that each",
    ),
    "fewer by inc": (registers("inc", 64), "setmaxnreg.inc from 128 to 64"),
}

# For a cluster of two such blocks.
CLUSTER_READY = by(0, init(1)) + SYNC_CLUSTER
RELAXED = nvvm("barrier.cluster.arrive.relaxed()") + nvvm("barrier.cluster.wait()")
INIT_FENCE = nvvm("fence.mbarrier_init.release.cluster()")
CLUSTER_CASES = {
    "relaxed start": (
        by(0, init(1) + INIT_FENCE) + RELAXED + arrive_in_peer() + wait(),
        SILENT,
    ),
    "relaxed start, no fence": (
        by(0, init(1)) + RELAXED + arrive_in_peer() + wait(),
        "no fence.mbarrier_init",
    ),
    "remote arrival": (CLUSTER_READY + arrive_in_peer() + wait(), SILENT),
    "peer not initialized": (
        ready() + arrive_in_peer() + wait(),
        "of rank . is (not initialized|used with no barrier)",
    ),
    "exit before the arrival": (
        CLUSTER_READY + arrive_in_peer(),
        "^early exit.* warp 0 of rank 1 still reaches",
    ),
    "barrier before exit": (
        by(0, init(1)) + SYNC_CLUSTER + arrive_in_peer() + SYNC_CLUSTER,
        SILENT,
    ),
    "remote read": (
        by(0, WRITE) + SYNC_CLUSTER + in_peer(tile(), "load i32, PEER") + SYNC_CLUSTER,
        SILENT,
    ),
    "remote race": (
        SYNC_CLUSTER
        + by(0, in_peer(tile(), "store i32 1, PEER"))
        + SYNC
        + READ
        + SYNC_CLUSTER,
        "race|unwritten",
    ),
    "rank that stays away": (
        ready() + in_rank(0, SYNC_CLUSTER) + in_rank(1, wait()),
        "^deadlock.*lacks warp 0 of rank 1; .* of rank 1 waits for phase 0",
    ),
    "two cluster arrivals": (nvvm("barrier.cluster.arrive()") * 2, "two arrivals"),
    "remote wait": (
        CLUSTER_READY + in_peer(barrier(), wait(0, "PEER")),
        "another block's mbarrier",
    ),
}
CASES = BLOCK_CASES | CLUSTER_CASES


@pytest.fixture(scope="module")
def cases():
    text = SHARED
    for name, (body, _) in CASES.items():
        size = 2 if name in CLUSTER_CASES else 1
        attributes = f'"nvvm.maxnreg"="128" "nvvm.cluster_dim"="{size}"'
        text += kernel(
            HOPPER, f"%warp = lshr i32 %tid, 5\n{body}", f'"{name}"', attributes
        )
    return Image(text, HOPPER)


@pytest.mark.parametrize("name", CASES)
def test_case(cases, name):
    launch = {"name": name, "grid": (2, 1, 1), "block": (96, 1, 1)}
    if CASES[name][1] is SILENT:
        cases.run(**launch)
        return
    with pytest.raises(DriverError, match=CASES[name][1]):
        cases.run(**launch)


def pipeline(missing=None):
    """Warp 0 passes 7 rows through two stages, and warps 1 and 2 each sum them."""
    full, empty = "ptr addrspace(3) %full", "ptr addrspace(3) %empty"
    steps = {
        "wait for space": wait("%previous", empty),
        "write": load("%x", "i32", index="%at") + store("%x", "i32", "%stage", "%lane"),
        "publish": SYNC_WARP,
        "wait for data": spin("%parity", full),
        "finish reading": SYNC_WARP,
    } | {missing: ""}
    counts = "".join(init(n, barrier(i)) for i, n in enumerate([1, 1, 2, 2]))
    body = f"""
        {by(0, counts)} {SYNC}
        %lane = and i32 %tid, 31
        %opposite = xor i32 %lane, 31
        %sum = getelementptr i32, ptr %out, i32 %tid
        store i32 0, ptr %sum
        br label %before
      before:
        br label %loop
      loop:
        %row = phi i32 [0, %before], [%next, %latch]
        %slot = and i32 %row, 1
        %round = lshr i32 %row, 1
        %parity = and i32 %round, 1
        %previous = xor i32 %parity, 1
        %full = getelementptr i64, {barrier(0)}, i32 %slot
        %empty = getelementptr i64, {barrier(2)}, i32 %slot
        %shared = getelementptr [32 x i32], {tile()}, i32 %slot
        %stage = addrspacecast ptr addrspace(3) %shared to ptr
        %start = mul i32 %row, 32
        %at = add i32 %start, %lane"""
    body += when(
        "ult i32 %tid, 32",
        f"""{steps["wait for space"]} {steps["write"]} {steps["publish"]}
            {by(0, arrive(full))}""",
    )
    body += when(
        "uge i32 %tid, 32",
        f"""{steps["wait for data"]} {load("%y", "i32", "%stage", "%opposite")}
            atomicrmw add ptr %sum, i32 %y monotonic
            {steps["finish reading"]} {when("eq i32 %lane, 0", arrive(empty))}""",
    )
    body += """
        br label %latch
      latch:
        %next = add i32 %row, 1
        %more = icmp ult i32 %next, 7
        br i1 %more, label %loop, label %done
      done:"""
    rows = np.arange(7 * 32, dtype=np.int32).reshape(7, 32)
    image = Image(SHARED + kernel(HOPPER, body), HOPPER)
    sums = image.run(rows, ((3, 32), np.int32), block=(96, 1, 1))
    assert (sums[1:] == rows.sum(0)[::-1]).all()


def test_pipeline():
    pipeline()


@pytest.mark.parametrize(
    "missing", ["wait for space", "publish", "wait for data", "finish reading"]
)
def test_pipeline_needs_each_step(missing):
    with pytest.raises(DriverError, match=r"race|unwritten|deadlock"):
        pipeline(missing)


def test_cluster_ids_and_limits():
    names = [
        f"{x}.{axis}"
        for x in ("clusterid", "nclusterid", "cluster.ctaid", "cluster.nctaid")
        for axis in "xyz"
    ]
    names += ["cluster.ctarank", "cluster.nctarank"]
    body = """
        %y = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
        %row = getelementptr [4 x [14 x i32]], ptr %out, i32 %y, i32 %bid"""
    for i, name in enumerate(names):
        body += f"\n%v{i} = call i32 @llvm.nvvm.read.ptx.sreg.{name}()"
        body += store(f"%v{i}", "i32", "%row", str(i))
    text = kernel(HOPPER, body, attributes='"nvvm.cluster_dim"="2,3,1"')
    image = Image(text + kernel(HOPPER, "", "large", '"nvvm.cluster_dim"="16"'), HOPPER)
    ids = image.run(out=((6, 4, 14), np.int32), grid=(4, 6, 1))
    for y, x in np.ndindex(6, 4):
        expected = [x // 2, y // 3, 0, 2, 2, 1, x % 2, y % 3, 0, 2, 3, 1]
        assert ids[y, x].tolist() == [*expected, y % 3 * 2 + x % 2, 6]
    with pytest.raises(DriverError, match="y is 4, expected a multiple of the cluster"):
        image.run(grid=(4, 4, 1))
    with pytest.raises(DriverError, match="of a cluster is 16, expected at most 8"):
        image.run(name="large", grid=(16, 1, 1))
