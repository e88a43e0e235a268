// RUN: split-file %s %t
// RUN: tc-opt %t/good.mlir --tc-expand-math --cse \
// RUN:   | FileCheck %s --implicit-check-not=math. --implicit-check-not=scf.while
// RUN: tc-opt %t/bad.mlir --tc-expand-math --split-input-file --verify-diagnostics

//--- good.mlir
// Straight-line code, with no division.
// CHECK-LABEL: func @epilogue
// CHECK-NOT: arith.divf
// CHECK: llvm.call_intrinsic "llvm.fma"({{.*}}) -> vector<8xf32>
// CHECK-NOT: arith.divf
// CHECK: return
func.func @epilogue(%x: vector<8xf32>) -> vector<8xf32> {
  %0 = math.exp %x : vector<8xf32>
  %1 = math.log %0 : vector<8xf32>
  %2 = math.erf %1 : vector<8xf32>
  return %2 : vector<8xf32>
}

// CHECK-LABEL: func @half_computes_in_f32
// CHECK-SAME: (%[[X:.*]]: bf16)
// CHECK: %[[WIDE:.*]] = arith.extf %[[X]] : bf16 to f32
// CHECK: %[[ROOT:.*]] = llvm.call_intrinsic "llvm.sqrt"(%[[WIDE]])
// CHECK: %[[Y:.*]] = arith.truncf %[[ROOT]] : f32 to bf16
// CHECK: return %[[Y]]
func.func @half_computes_in_f32(%x: bf16) -> bf16 {
  %0 = math.sqrt %x : bf16
  return %0 : bf16
}

// CHECK-LABEL: func @index_counts_in_i64
// CHECK: arith.index_cast {{.*}} : index to i64
// CHECK: llvm.call_intrinsic "llvm.ctlz"({{.*}}, %false) : (i64, i1) -> i64
// CHECK: arith.index_cast {{.*}} : i64 to index
func.func @index_counts_in_i64(%x: index) -> index {
  %0 = math.ctlz %x : index
  return %0 : index
}

// CHECK-LABEL: func @small_power_is_multiplied_out
// CHECK-SAME: (%[[X:.*]]: vector<4xf32>)
// CHECK: %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK: %[[CUBE:.*]] = arith.mulf %[[SQUARE]], %[[X]]
// CHECK: return %[[CUBE]]
func.func @small_power_is_multiplied_out(%x: vector<4xf32>) -> vector<4xf32> {
  %three = arith.constant 3.0 : f32
  %threes = vector.broadcast %three : f32 to vector<4xf32>
  %0 = math.powf %x, %threes : vector<4xf32>
  return %0 : vector<4xf32>
}

// Both results share one reduction, which loops only while some lane needs it.
// CHECK-LABEL: func @sincos
// CHECK: scf.while
// CHECK: %[[ANY:.*]] = vector.reduction <or>
// CHECK: scf.condition(%[[ANY]])
func.func @sincos(%x: vector<4xf64>) -> (vector<4xf64>, vector<4xf64>) {
  %sin, %cos = math.sincos %x : vector<4xf64>
  return %sin, %cos : vector<4xf64>, vector<4xf64>
}

// CHECK-LABEL: gpu.func @nested_remainder
// CHECK: scf.while
// CHECK-NOT: arith.remf
// CHECK: gpu.return
gpu.module @kernels {
  gpu.func @nested_remainder(%x: f32, %y: f32) -> f32 {
    %0 = arith.remf %x, %y : f32
    gpu.return %0 : f32
  }
}

//--- bad.mlir
func.func @too_wide(%x: f128) -> f128 {
  // expected-error @below {{cannot compute math.exp on f128}}
  %0 = math.exp %x : f128
  return %0 : f128
}

// -----

func.func @two_dimensions(%x: vector<2x2xf32>) -> vector<2x2xf32> {
  // expected-error @below {{cannot compute math.sin on vector<2x2xf32>}}
  %0 = math.sin %x : vector<2x2xf32>
  return %0 : vector<2x2xf32>
}
