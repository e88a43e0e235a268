"""Runs PyTorch's own samples of its ops through the back end, and compares with eager
mode. It prints the ops that differ or fall back, and exits with 1 if any differs."""

import argparse
import collections
import fnmatch
import random
import sys
import warnings
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

from tc._torch import backend

# Their values are unspecified, or they are not for a CPU.
_SKIPPED = ["*empty*", "resize*", "jiterator*", "*sparse*", "fft.*", "linalg.[!vn]*"]
# This looks for wrong formulas. Rounding is bounded by the tests of each kernel.
_MARGINS = {torch.float16: 2**-7, torch.bfloat16: 2**-5, torch.float64: 1e-9}


def _function(op: Any, samples: list[Any]) -> tuple[Any, list[torch.Tensor]]:
    """One that runs all the samples, and its arguments."""
    leaves, tree = tree_flatten([(x.input, x.args, x.kwargs) for x in samples])
    places = [i for i, x in enumerate(leaves) if isinstance(x, torch.Tensor)]

    def run(*tensors: torch.Tensor) -> list[Any]:
        given = dict(zip(places, tensors, strict=True))
        calls = tree_unflatten([given.get(i, x) for i, x in enumerate(leaves)], tree)
        results = [op(x, *args, **kwargs) for x, args, kwargs in calls]
        return [x for x in tree_flatten(results)[0] if isinstance(x, torch.Tensor)]

    return run, [leaves[i].clone() for i in places]


def check(op: Any, dtype: torch.dtype, count: int, dynamic: bool) -> tuple[str, str]:
    """A verdict, and its details."""
    samples = [*op.sample_inputs("cpu", dtype)]
    samples = random.Random(0).sample(samples, min(count, len(samples)))
    run, tensors = _function(op, samples)
    torch.compiler.reset()
    opaque = torch.compiler.allow_in_graph(run)
    try:
        torch.manual_seed(0)
        want = run(*map(torch.clone, tensors))
    except Exception as error:
        return "skipped", repr(error)

    def compare(compiler: Any) -> str:
        compiled = torch.compile(
            lambda *xs: opaque(*xs), backend=compiler, fullgraph=True, dynamic=dynamic
        )
        margin = _MARGINS.get(dtype, 1e-4)
        try:
            torch.manual_seed(0)
            got = compiled(*map(torch.clone, tensors))
            torch.testing.assert_close(
                got, want, atol=margin, rtol=margin, equal_nan=True
            )
        except Exception as error:
            return str(error)
        return ""

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        if difference := compare(backend):
            # PyTorch cannot trace some samples faithfully, for any back end.
            return "skipped" if compare("aot_eager") else "differs", difference
    fallbacks = [str(x.message) for x in warned if "tc leaves" in str(x.message)]
    return ("falls back", fallbacks[0].partition(":")[2]) if fallbacks else ("runs", "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=["*"], help="patterns of names")
    parser.add_argument("--dtypes", nargs="+", default=["float32"])
    parser.add_argument("--samples", type=int, default=6, help="of each op")
    parser.add_argument("--dynamic", action="store_true")
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    tally: collections.Counter[str] = collections.Counter()
    for op in op_db:
        is_chosen = any(fnmatch.fnmatch(op.name, x) for x in flags.ops)
        if not is_chosen or any(fnmatch.fnmatch(op.name, x) for x in _SKIPPED):
            continue
        for dtype in (getattr(torch, name) for name in flags.dtypes):
            if op.supports_dtype(dtype, "cpu"):
                verdict, details = check(op, dtype, flags.samples, flags.dynamic)
                tally[verdict] += 1
                if verdict in ("differs", "falls back"):
                    print(
                        op.full_name, dtype, verdict, *details.split()[:70], flush=True
                    )
    print(", ".join(f"{verdict}: {count}" for verdict, count in sorted(tally.items())))
    return tally["differs"] > 0


if __name__ == "__main__":
    sys.exit(main())
