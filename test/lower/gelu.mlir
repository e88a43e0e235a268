// RUN: tc-opt %s --tc-expand-math --canonicalize | FileCheck %s
// RUN: tc-opt %s --tc-expand-math=leave-libm=true | FileCheck %s --check-prefix=PLAIN

// The division goes with the rest, and so does erf's copysign.
// CHECK-LABEL: func @with_erf
// CHECK-NOT: {{arith.divf|copysign}}
// CHECK: arith.select {{.*}} : vector<8xi1>, vector<8xf32>
// CHECK-NOT: {{arith.divf|copysign}}
// CHECK: return
// PLAIN: math.erf
func.func @with_erf(%x: vector<8xf32>) -> vector<8xf32> {
  %root = arith.constant dense<1.41421354> : vector<8xf32>
  %one = arith.constant dense<1.0> : vector<8xf32>
  %half = arith.constant dense<0.5> : vector<8xf32>
  %0 = arith.divf %x, %root : vector<8xf32>
  %1 = math.erf %0 : vector<8xf32>
  %2 = arith.addf %1, %one : vector<8xf32>
  %3 = arith.mulf %2, %half : vector<8xf32>
  %4 = arith.mulf %x, %3 : vector<8xf32>
  return %4 : vector<8xf32>
}

// CHECK-LABEL: func @curve_is_read_twice
// CHECK: llvm.copysign
func.func @curve_is_read_twice(%x: f32) -> (f32, f32) {
  %root = arith.constant 0.707106769 : f32
  %one = arith.constant 1.0 : f32
  %half = arith.constant 0.5 : f32
  %0 = arith.mulf %x, %root : f32
  %1 = math.erf %0 : f32
  %2 = arith.addf %1, %one : f32
  %3 = arith.mulf %2, %half : f32
  %4 = arith.mulf %x, %3 : f32
  return %4, %2 : f32, f32
}

// CHECK-LABEL: func @gates_another_value
// CHECK: llvm.copysign
func.func @gates_another_value(%x: f32, %y: f32) -> f32 {
  %root = arith.constant 0.707106769 : f32
  %one = arith.constant 1.0 : f32
  %half = arith.constant 0.5 : f32
  %0 = arith.mulf %x, %root : f32
  %1 = math.erf %0 : f32
  %2 = arith.addf %1, %one : f32
  %3 = arith.mulf %2, %half : f32
  %4 = arith.mulf %y, %3 : f32
  return %4 : f32
}

// CHECK-LABEL: func @doubles
// CHECK: llvm.copysign
func.func @doubles(%x: f64) -> f64 {
  %root = arith.constant 0.70710678118654752 : f64
  %one = arith.constant 1.0 : f64
  %half = arith.constant 0.5 : f64
  %0 = arith.mulf %x, %root : f64
  %1 = math.erf %0 : f64
  %2 = arith.addf %1, %one : f64
  %3 = arith.mulf %2, %half : f64
  %4 = arith.mulf %x, %3 : f64
  return %4 : f64
}
