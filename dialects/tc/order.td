// The ops whose results depend on the order of elements. lib/ir/order.c checks
// their shapes and regions.
//
// As in linalg, each result has the type of one of the `outs`. A region takes
// two scalars for each tensor that it works on: (a0, b0, a1, b1, ...).

class Tc_OrderOp<string mnemonic, dag attributes>
    : Tc_Op<mnemonic, [Pure, AttrSizedOperandSegments]> {
  let arguments = !con((ins Variadic<AnyRankedTensor>:$inputs,
                            Variadic<AnyRankedTensor>:$outputs), attributes);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region MaxSizedRegion<1>:$body);
  let assemblyFormat = [{
    attr-dict `ins` `(` $inputs `:` type($inputs) `)`
    `outs` `(` $outputs `:` type($outputs) `)` ($body^)? `->` type($results)
  }];
}

def Tc_ScanOp : Tc_OrderOp<"scan", (ins I64Attr:$axis, UnitAttr:$reverse)> {
  let summary = "Running totals along an axis";
  let description = [{
    The region is `f(running, next)`. With an input for each result,
    `y[0] = x[0]` and `y[i] = f(y[i - 1], x[i])`. With twice as many the scan is
    exclusive: the second half lack the axis and give `y[0]`, and
    `y[i] = f(y[i - 1], x[i - 1])`. With `reverse`, `i` counts from the end.

    The region may work in a wider float than a tensor holds. The contents of
    the `outs` are ignored.
  }];
}

defvar Tc_SortAttributes = (ins I64Attr:$axis, UnitAttr:$descending,
    UnitAttr:$as_unsigned, UnitAttr:$nan_first);

def Tc_SortOp : Tc_OrderOp<"sort", Tc_SortAttributes> {
  let summary = "Permutes tensors together along an axis, keeping ties in order";
  let description = [{
    `a` goes before `b` where the region's `f(a, b)` holds and `f(b, a)` does
    not. If that is no strict weak order, the result is some permutation.

    With no region the first input is the key, and the attributes give its
    order. Zeros of either sign tie, as do all NaNs, which go last unless
    `nan_first`.

    One result more than there are inputs, of integers, says where along the
    axis each element was. The contents of the `outs` are ignored.
  }];
}

def Tc_TopKOp : Tc_OrderOp<"top_k", Tc_SortAttributes> {
  let summary = "The start of what tc.sort gives";
  let description = [{
    The `outs` have an extent of their own along the axis. Whatever of them lies
    past the inputs' extent is undefined.
  }];
}

def Tc_ScatterOp : Tc_OrderOp<"scatter", (ins DenseI64ArrayAttr:$index_axes,
    DenseI64ArrayAttr:$index_dims, DenseI64ArrayAttr:$window_axes,
    UnitAttr:$unique)> {
  let summary = "Combines updates into the places that indices name";
  let description = [{
    The inputs are updates for each of the `outs`, then signed indices. Each
    element of the updates, in row-major order, replaces one of the `outs` with
    the region's `f(incoming, present)`.

    Dimension `i` of the indices runs with the updates' `index_dims[i]`. One
    more, which may be left out if it is 1, counts the components of an index.
    The place along an axis of the `outs` is the sum of component `c`, where
    `index_axes[c]` is that axis, and the position along the updates' dimension
    `d`, where `window_axes[d]` is; -1 there is no axis. An update is skipped if
    a component is negative or the place is out of range.

    `unique` promises that no place is named twice. One that is gets some value.
  }];
}
