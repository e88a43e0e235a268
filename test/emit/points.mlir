// RUN: tc-compile %s --target=cpu --emit=vector | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: tc-compile %s --target=cuda:sm_80 --emit=vector | FileCheck %s --check-prefixes=CHECK,GPU
// RUN: tc-compile %s --target=cpu --emit=kernels | sed 's/hero "loops"/hero "points"/' \
// RUN:   | not tc-compile - -o %t 2>&1 | FileCheck %s --check-prefix=WRONG

// A body with a loop is shared out among threads.
// CHECK: module @points_1000_i32
// CPU-SAME: tasks = 16
// GPU-SAME: block_size = 256 {{.*}} tasks = 4
// CHECK: scf.for
// CHECK: llvm.load
// CHECK: scf.for
// CHECK: arith.muli
// CHECK: llvm.store
func.func @factorials(%x: tensor<1000xi32>) -> tensor<1000xi32> {
  %one = arith.constant 1 : i32
  %r = linalg.map ins(%x : tensor<1000xi32>) outs(%x : tensor<1000xi32>) (%n: i32, %out: i32) {
    %product = scf.for %i = %one to %n step %one iter_args(%p = %n) -> i32 : i32 {
      %next = arith.muli %p, %i : i32
      scf.yield %next : i32
    }
    linalg.yield %product : i32
  }
  return %r : tensor<1000xi32>
}

// Threads would race to write these results.
// CHECK: module @loops_2_i32
// CHECK-SAME: tasks = 1
// WRONG: error: this hero takes one generic, indexed one to one by its results
func.func @overlapping(%x: tensor<4xi32>, %y: tensor<2xi32>) -> tensor<2xi32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i floordiv 2)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xi32>) outs(%y : tensor<2xi32>) {
  ^bb0(%e: i32, %sum: i32):
    %next = arith.addi %e, %sum : i32
    linalg.yield %next : i32
  } -> tensor<2xi32>
  return %r : tensor<2xi32>
}
