#ifndef TC_DIALECT
#define TC_DIALECT

include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tc_Dialect : Dialect {
  let name = "tc";
  let summary = "Kernels, launches, and what upstream dialects cannot say";
  let cppNamespace = "::tc";
}

class Tc_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tc_Dialect, mnemonic, traits>;

// Graph level.

def Tc_OpaqueOp : Tc_Op<"opaque", [AllTypesMatch<["input", "result"]>]> {
  let summary = "An identity that nothing folds, fuses or hoists through";
  let arguments = (ins AnyRankedTensor:$input);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Tc_CheckOp : Tc_Op<"check", [AllTypesMatch<["got", "want"]>]> {
  let summary = "Fails the call, once it has ended, if two tensors differ";
  let description = [{
    With `exact` the bytes must be equal. Otherwise each pair is equal, or both
    are NaN, or `want` is finite and `|got - want| <= atol + rtol * |want|`.
  }];
  let arguments = (ins AnyRankedTensor:$got, AnyRankedTensor:$want,
      UnitAttr:$exact, OptionalAttr<F64Attr>:$atol,
      OptionalAttr<F64Attr>:$rtol);
  let assemblyFormat = "$got `,` $want attr-dict `:` type($got)";
}

def Tc_RequireOp : Tc_Op<"require"> {
  let summary = "Fails the call at once, unless a condition holds";
  let description = [{
    Each `{}` in the message stands for the next of `values`. With
    `about_shapes` the fault lies in the caller's arguments; otherwise it is an
    assert of the program's own.
  }];
  let arguments = (ins I1:$condition, StrAttr:$message, Variadic<Index>:$values,
      UnitAttr:$about_shapes);
  let assemblyFormat = "$condition `,` $message `(` $values `)` attr-dict";
}

def Tc_ViewOp : Tc_Op<"view", [Pure]> {
  let summary = "The same bytes, as a tensor of another shape or element";
  let description = [{
    `extents` are the result's dynamic ones. Nothing checks them: whoever makes
    a view sees to it that the source has as many bytes.
  }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$extents);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $source `[` $extents `]` attr-dict `:` type($source) `to` type($result)
  }];
}

include "tc/order.td"

def Tc_UserKernelOp : Tc_Op<"user_kernel", [Pure, AttrSizedOperandSegments]> {
  let summary = "Calls a function in an object file, a cubin or an hsaco";
  let description = [{
    `extents` are the results' dynamic ones. docs/steering.md gives the calling
    convention. Once the target is known, `code` holds the file that suits it.

    ```mlir
    %y = tc.user_kernel "scale" from ["scale.o"] (%x) [%n] {tile = [256]}
        : (tensor<?xf32>) -> tensor<?xf32>
    ```
  }];
  let arguments = (ins StrAttr:$symbol, StrArrayAttr:$files,
      Variadic<AnyRankedTensor>:$inputs, Variadic<Index>:$extents,
      OptionalAttr<I64Attr>:$grid, OptionalAttr<I64ArrayAttr>:$tile,
      OptionalAttr<I64Attr>:$block_size, OptionalAttr<I64Attr>:$shared_bytes,
      OptionalAttr<StrAttr>:$code);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = [{
    $symbol `from` $files ` ` `(` $inputs `)` (` ` `[` $extents^ `]`)? attr-dict
    `:` functional-type($inputs, $outputs)
  }];
}

def Tc_SerialOp : Tc_Op<"serial", [Pure, SingleBlock]> {
  let summary = "Scalar loops that one thread runs, in a kernel of their own";
  let description = [{
    The region takes each operand as a memref. The results start as the last
    operands, one for each, and only their memrefs are written. Every index is
    in range. The region may use scalars from outside.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs) $body
  }];
}

def Tc_KernelOp : Tc_Op<"kernel", [IsolatedFromAbove, Pure, SingleBlock]> {
  let summary = "Ops that become one piece of device code";
  let description = [{
    The region takes the operands, tensors and scalars, as arguments and yields
    the results. `hero` names the emitter, and `config` holds its tile sizes.

    ```mlir
    %y = tc.kernel "sigmoid_8_f32" hero "none" (%x)
        : (tensor<8xf32>) -> tensor<8xf32> { ... }
    ```

    Inside, a dynamic tensor's encoding names the argument that holds each
    dynamic extent: `tensor<?x8x?xf32, [2, 3]>`. `result_extents` does the
    same for the dynamic extents of all the results, in order.
  }];
  let arguments = (ins StrAttr:$label, StrAttr:$hero,
      OptionalAttr<DictionaryAttr>:$config,
      OptionalAttr<DenseI32ArrayAttr>:$result_extents,
      Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $label `hero` $hero ` ` `(` $inputs `)` (`config` $config^)?
    attr-dict-with-keyword `:` functional-type($inputs, $outputs) $body
  }];
  let hasRegionVerifier = 1;
}

def Tc_YieldOp : Tc_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a region of one of these ops";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

class Tc_LayoutOp<string mnemonic> : Tc_Op<mnemonic, [Pure]> {
  let arguments = (ins AnyStaticShapeTensor:$input,
      DenseI32ArrayAttr:$batch_dims,
      DenseI32ArrayAttr:$n_dims,
      DenseI32ArrayAttr:$k_dims,
      OptionalAttr<I64Attr>:$winograd);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Tc_PackOp : Tc_LayoutOp<"pack"> {
  let summary = "Lays a contraction's right operand out in panels";
  let description = [{
    Each list of dimensions is flattened to one index: `b`, `n` and `k`. For a
    result of shape `B x panels x words x W x G`, the element goes to
    `[b][n / W][k / G][n % W][k % G]`. The rest is padding.

    With `winograd = m`, `b` is a 3x3 filter's taps, which become the points of
    F(m x m, 3 x 3). The result is `groups x points x panels x k x W`.
  }];
}

def Tc_UnpackOp : Tc_LayoutOp<"unpack"> {
  let summary = "Undoes a tc.pack that has the same attributes";
}

def Tc_AttentionPartsOp : Tc_Op<"attention_parts", [Pure]> {
  let summary = "What each part of its keys adds to an attention";
  let description = [{
    It ends a GPU's attention kernel, and takes what that would have yielded.
    The result has a row of f32 for each part, head and query: the weighted sums
    of the values, the total of the weights, and the level that those are taken
    against. A kernel with the hero `attention_merge` reads it.
  }];
  let arguments = (ins AnyRankedTensor:$attention);
  let results = (outs AnyRankedTensor:$parts);
  let assemblyFormat = [{
    $attention attr-dict `:` type($attention) `->` type($parts)
  }];
}

def Tc_LaunchOp : Tc_Op<"launch", [Pure]> {
  let summary = "Runs the kernel that the named module holds";
  let description = [{
    The kernel takes 8 bytes for each operand, then for each result: a tensor's
    address, or a scalar's bits at the low end. `result_extents` is tc.kernel's.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel,
      OptionalAttr<DenseI32ArrayAttr>:$result_extents,
      Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
  }];
}

def Tc_LaunchSizeOp : Tc_Op<"launch_size", [IsolatedFromAbove, SingleBlock]> {
  let summary = "Beside a kernel: how the host sizes a launch of dynamic shape";
  let description = [{
    The region takes each of the launch's operands as an i64. It yields, as i64,
    the tasks or blocks, each CPU worker's scratch bytes and the workspace's
    bytes. These stand in for the numbers in `tc.launch_info`. The offset,
    extents and strides of each tensor map follow.
  }];
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$body attr-dict";
}

// Inside kernels.

def Tc_SharedMemoryOp : Tc_Op<"shared_memory", [Pure]> {
  let summary = "The start of a block's shared memory, aligned to 16 bytes";
  let results = (outs AnyType:$address);
  let assemblyFormat = "attr-dict `:` type($address)";
}

def Tc_MmaOp : Tc_Op<"mma", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "A warp's matrix multiply-accumulate";
  let description = [{
    `instruction` names a row of the target's table, which says what elements
    of the matrices each lane holds.
  }];
  let arguments = (ins StrAttr:$instruction, AnyVectorOfNonZeroRank:$lhs,
      AnyVectorOfNonZeroRank:$rhs, AnyVectorOfNonZeroRank:$acc);
  let results = (outs AnyVectorOfNonZeroRank:$result);
  let assemblyFormat = [{
    $instruction $lhs `,` $rhs `,` $acc attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($acc)
  }];
}

def Tc_LoadMatricesOp : Tc_Op<"load_matrices"> {
  let summary = "A warp's load of blocks of 8 rows by 16 bytes";
  let description = [{
    Lane `l` gives the shared address of row `l % 8` of block `l / 8`, and gets
    one word of each block: word `l % 4` of row `l / 4`. With `transposed`, each
    block is first transposed as 8 by 8 elements of 16 bits.
  }];
  let arguments = (ins AnyType:$address, UnitAttr:$transposed);
  let results = (outs FixedVectorOfLengthAndType<[2, 4], [I32]>:$words);
  let assemblyFormat = "$address attr-dict `:` type($address) `->` type($words)";
}

def Tc_CopyAsyncOp : Tc_Op<"copy_async"> {
  let summary = "Starts a thread's copy from global to shared memory";
  let description = [{
    `bytes` is 4, 8 or 16. Where `valid` is false, nothing is read and zeros are
    written. The data has arrived after a commit and a wait that covers it.
  }];
  let arguments = (ins AnyType:$to, AnyType:$from, Optional<I1>:$valid,
      I32Attr:$bytes);
  let assemblyFormat = [{
    $bytes $from `to` $to (`if` $valid^)? attr-dict `:` type($from) `,` type($to)
  }];
}

def Tc_CommitCopiesOp : Tc_Op<"commit_copies"> {
  let summary = "Makes a group of the thread's copies since the last commit";
  let assemblyFormat = "attr-dict";
}

def Tc_WaitForCopiesOp : Tc_Op<"wait_for_copies"> {
  let summary = "Waits for all but the thread's latest groups of copies";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def Tc_BufferOp : Tc_Op<"buffer", [Pure]> {
  let summary = "A range of global memory, the same for all of a warp";
  let arguments = (ins AnyType:$base, I64:$bytes);
  let results = (outs AnyType:$buffer);
  let assemblyFormat = [{
    $base `,` $bytes attr-dict `:` type($base) `->` type($buffer)
  }];
}

def Tc_BufferLoadOp : Tc_Op<"buffer_load"> {
  let summary = "Loads at an unsigned byte offset, or zeros from past the end";
  let description = [{
    `step` is the same in all lanes, and is added after the offset is checked.
  }];
  let arguments = (ins AnyType:$buffer, I32:$offset, I32:$step);
  let results = (outs AnyTypeOf<[I8, I16, I32,
      FixedVectorOfLengthAndType<[2, 4], [I32]>]>:$result);
  let assemblyFormat = [{
    $buffer `[` $offset `,` $step `]` attr-dict
    `:` type($buffer) `->` type($result)
  }];
}

def Tc_PickBytesOp : Tc_Op<"pick_bytes", [Pure]> {
  let summary = "A word of any four of two words' bytes";
  let description = [{
    Each hexadecimal digit of `selector` picks a byte of the result: 0 to 3 from
    `low`, and 4 to 7 from `high`.
  }];
  let arguments = (ins I32:$low, I32:$high, I32Attr:$selector);
  let results = (outs I32:$result);
  let assemblyFormat = "$selector $low `,` $high attr-dict";
}

def Tc_ScheduleGroupOp : Tc_Op<"schedule_group"> {
  let summary = "Asks the back end to put this many instructions of a kind next";
  let description = [{
    The kinds are `matrix` and `shared_store`. A group draws on what precedes
    it, back to the last fence.
  }];
  let arguments = (ins StrAttr:$kind, I32Attr:$count);
  let assemblyFormat = "$count $kind attr-dict";
}

def Tc_ScheduleFenceOp : Tc_Op<"schedule_fence"> {
  let summary = "Asks the back end to move no instruction across this point";
  let assemblyFormat = "attr-dict";
}

include "tc/wgmma.td"

def Tc_DotOp : Tc_Op<"dot", [Pure, AllTypesMatch<["acc", "result"]>,
                             AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "Adds to each i32 lane the products of the elements within it";
  let description = [{
    The operands hold four i8 or two i16 for each lane of `acc`. All are signed,
    except that i8 elements of `lhs` are unsigned without `all_signed`. The sum
    wraps.
  }];
  let arguments = (ins FixedVectorOfRankAndType<[1], [I8, I16]>:$lhs,
      FixedVectorOfRankAndType<[1], [I8, I16]>:$rhs,
      FixedVectorOfRankAndType<[1], [I32]>:$acc, UnitAttr:$all_signed);
  let results = (outs FixedVectorOfRankAndType<[1], [I32]>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $acc attr-dict `:` type($lhs) `,` type($acc)
  }];
}

#endif  // TC_DIALECT
