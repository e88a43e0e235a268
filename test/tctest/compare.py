"""Compares a result with its reference. The GPU bundle ships this file."""

from typing import Any

import numpy as np
import numpy.typing as npt


def mismatch(
    got: npt.NDArray[Any], exact: npt.NDArray[Any], error: npt.NDArray[Any]
) -> str:
    """Says where `got` is further than `error` from `exact`; "" if nowhere."""
    if got.shape != exact.shape:
        return f"expected shape {exact.shape}, got {got.shape}"
    got = got.astype(exact.dtype)
    right = got == exact
    if right.all():
        return ""
    if exact.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            right |= np.isfinite(exact) & (np.abs(got - exact) <= error)
        right |= np.isnan(got) & np.isnan(exact)
    wrong = np.argwhere(~right)
    if len(wrong) == 0:
        return ""
    first = tuple(wrong[0].tolist())
    return (
        f"{len(wrong)} of {got.size} elements are wrong, from "
        f"{wrong.min(axis=0).tolist()} to {wrong.max(axis=0).tolist()}; "
        f"at {list(first)} expected {exact[first]} +- {error[first]:.3g}, "
        f"got {got[first]}"
    )


def unequal_values(got: npt.NDArray[Any], want: npt.NDArray[Any]) -> str:
    """Empty where all are equal, whatever their types. A NaN equals a NaN."""
    if got.shape != want.shape:
        return f"the shape is {got.shape}, not {want.shape}"
    same = np.isclose(got.astype(float), want.astype(float), 0, 0, True)
    wrong = np.argwhere(~same)
    return f"{len(wrong)} wrong, first at {wrong[0]}" if len(wrong) else ""
