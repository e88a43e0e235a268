// RUN: tc-opt %s --tc-freeze-undefined | FileCheck %s

// CHECK-LABEL: @cast_and_shifts
// CHECK: %[[CAST:.*]] = arith.fptosi
// CHECK-NEXT: %[[FROZEN:.*]] = llvm.freeze %[[CAST]]
// CHECK-NEXT: %[[SAFE:.*]] = arith.shli %[[FROZEN]]
// CHECK-NEXT: arith.index_cast %[[SAFE]]
// CHECK-NEXT: arith.shrui
// CHECK-NEXT: arith.index_cast
// CHECK-NEXT: llvm.freeze
// CHECK-NEXT: %[[RESULT:.*]] = arith.index_cast
// CHECK-NEXT: return %[[RESULT]]
func.func @cast_and_shifts(%x: f32, %amount: index) -> index {
  %two = arith.constant 2 : i32
  %0 = arith.fptosi %x : f32 to i32
  %1 = arith.shli %0, %two : i32
  %2 = arith.index_cast %1 : i32 to index
  %3 = arith.shrui %2, %amount : index
  return %3 : index
}
