// RUN: tc-opt %s --tc-set-target=target=sim:sm_80 --tc-graph | FileCheck %s
// RUN: tc-opt %s --tc-set-target=target=sim:sm_80 --tc-graph --tc-emit --tc-map | FileCheck %s --check-prefix=GPU

!t = tensor<8x8xf32>

ml_program.global private mutable @weights : !t

// CHECK-LABEL: func.func @argument
// CHECK: tc.kernel {{.*}}(%arg0, %arg1){{.*}} {tc.overwrites = array<i32: 1>}
func.func @argument(%g: !t, %w: !t) -> (!t {tc.in_place = 1}) {
  %e = tensor.empty() : !t
  %next = linalg.sub ins(%g, %w : !t, !t) outs(%e : !t) -> !t
  return %next : !t
}

// The same ops make a kernel of their own where nothing is overwritten.
// GPU: gpu.func @[[NAME:[a-z0-9_]+]](%arg0: !llvm.ptr<1> {llvm.noalias}, %arg1: !llvm.ptr<1>, %arg2: !llvm.ptr<1>,
// GPU: gpu.func @[[NAME]]_0(%arg0: !llvm.ptr<1> {llvm.noalias}, %arg1: !llvm.ptr<1> {llvm.noalias}, %arg2: !llvm.ptr<1> {llvm.noalias},
// CHECK-LABEL: func.func @no_state
// CHECK-NOT: tc.overwrites
func.func @no_state(%g: !t, %w: !t) -> !t {
  %e = tensor.empty() : !t
  %next = linalg.sub ins(%g, %w : !t, !t) outs(%e : !t) -> !t
  return %next : !t
}

// CHECK-LABEL: func.func @global_through_a_loop
// CHECK: scf.for
// CHECK: tc.kernel {{.*}} {tc.overwrites = array<i32: 0>}
func.func @global_through_a_loop(%g: !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %w = ml_program.global_load @weights : !t
  %last = scf.for %i = %c0 to %c9 step %c1 iter_args(%now = %w) -> !t {
    %e = tensor.empty() : !t
    %next = linalg.sub ins(%now, %g : !t, !t) outs(%e : !t) -> !t
    scf.yield %next : !t
  }
  ml_program.global_store @weights = %last : !t
  return
}

// CHECK-LABEL: func.func @accumulator
// CHECK: tc.kernel {{.*}} hero "contract" {{.*}} {tc.overwrites = array<i32: 1>}
func.func @accumulator(%x: !t, %w: !t) -> (!t {tc.in_place = 1}) {
  %next = linalg.matmul ins(%x, %x : !t, !t) outs(%w : !t) -> !t
  return %next : !t
}

// CHECK-LABEL: func.func @factor
// CHECK-NOT: tc.overwrites
func.func @factor(%x: !t, %w: !t) -> (!t {tc.in_place = 1}) {
  %next = linalg.matmul ins(%w, %x : !t, !t) outs(%w : !t) -> !t
  return %next : !t
}

// CHECK-LABEL: func.func @also_transposed
// CHECK-NOT: tc.overwrites
func.func @also_transposed(%w: !t) -> (!t {tc.in_place = 0}) {
  %e = tensor.empty() : !t
  %turned = linalg.transpose ins(%w : !t) outs(%e : !t) permutation = [1, 0]
  %next = linalg.add ins(%w, %turned : !t, !t) outs(%e : !t) -> !t
  return %next : !t
}

// CHECK-LABEL: func.func @still_needed
// CHECK-NOT: tc.overwrites
func.func @still_needed(%w: !t) -> (!t, !t {tc.in_place = 0}) {
  %e = tensor.empty() : !t
  %next = linalg.exp ins(%w : !t) outs(%e : !t) -> !t
  return %w, %next : !t, !t
}
