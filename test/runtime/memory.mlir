// It counts calls of memmove, which ASan renames.
// REQUIRES: no-sanitizer
// RUN: tc-compile %s -o %t.tcm
// RUN: runtime-memory-test %t.tcm

!v = tensor<?xf32>
!weights = tensor<1000xf32>
!pair = tensor<2xf32>

// The square is a temporary.
func.func @fourth_power(%x: !v) -> !v {
  %square = arith.mulf %x, %x : !v
  %kept = util.optimization_barrier %square : !v
  %y = arith.mulf %kept, %kept : !v
  return %y : !v
}

func.func @step(%g: memref<?xf32>, %w: memref<?xf32>) {
  linalg.sub ins(%w, %g : memref<?xf32>, memref<?xf32>) outs(%w : memref<?xf32>)
  return
}

func.func @replace(%x: memref<?xf32>, %y: memref<?xf32>) {
  linalg.square ins(%x : memref<?xf32>) outs(%y : memref<?xf32>)
  return
}

ml_program.global private mutable @weights(dense<9.0> : !weights) : !weights

func.func @step_global(%g: !weights) {
  %w = ml_program.global_load @weights : !weights
  %next = arith.subf %w, %g : !weights
  ml_program.global_store @weights = %next : !weights
  return
}

func.func @read_global() -> !weights {
  %w = ml_program.global_load @weights : !weights
  return %w : !weights
}

func.func @count(%x: !v, %trips: index) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c0 to %trips step %c1 iter_args(%sum = %x) -> !v {
    %next = arith.addf %sum, %x : !v
    scf.yield %next : !v
  }
  return %last : !v
}

func.func @fill_copy(%cache: !weights, %row: !pair) -> !weights {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %end = arith.constant 1000 : index
  %last = scf.for %i = %c0 to %end step %c2 iter_args(%now = %cache) -> !weights {
    %next = tensor.insert_slice %row into %now[%i] [2] [1] : !pair into !weights
    scf.yield %next : !weights
  }
  return %last : !weights
}

func.func @fill_in_place(%cache: !weights, %row: !pair) -> (!weights {tc.in_place = 0}) {
  %last = call @fill_copy(%cache, %row) : (!weights, !pair) -> !weights
  return %last : !weights
}

!rows = tensor<?x64xf32>
!square = tensor<64x64xf32>

// Has an arena, scratch memory, and blocks of two sizes.
func.func @layers(%x: !v, %w: tensor<4096xf32>) -> !v {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %length = tensor.dim %x, %c0 : !v
  %count = arith.divui %length, %c64 : index
  %a = tensor.expand_shape %x [[0, 1]] output_shape [%count, 64] : !v into !rows
  %b = tensor.expand_shape %w [[0, 1]] output_shape [64, 64] : tensor<4096xf32> into !square
  %bb = "mps.matmul"(%b, %b) : (!square, !square) -> !square
  %hidden = "mps.matmul"(%a, %bb) : (!rows, !square) -> !rows
  %gram = "mps.matmul"(%hidden, %a) {transpose_rhs = true} : (!rows, !rows) -> tensor<?x?xf32>
  %out = "mps.matmul"(%gram, %a) : (tensor<?x?xf32>, !rows) -> !rows
  %y = tensor.collapse_shape %out [[0, 1]] : !rows into !v
  return %y : !v
}
