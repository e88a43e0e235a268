// Inputs/format-2.tcm is this file as compiled in format version 2, with
// --target=cpu:x86-64. Every later release must run it. Never compile it again.

// RUN: tc-run %S/Inputs/format-2.tcm --function=step --input=3xf32=1,2,3 --input=3xf32=1 --input=2 | FileCheck %s --check-prefix=STEP
// STEP: result 0: 5xf32=7,8,3,4,5
// STEP-NEXT: argument 0: 3xf32=3,4,5
// STEP-NEXT: argument 1: 3xf32=1,2,3

// RUN: not tc-run %S/Inputs/format-2.tcm --function=step --input=3xf32 --input=3xf32 --input=0 2>&1 | FileCheck %s --check-prefix=ASSERT
// ASSERT: format-2.mlir:{{[0-9]+}}:3: no trips

// RUN: tc-run %S/Inputs/format-2.tcm --check | FileCheck %s --check-prefix=CHECKED
// CHECKED: 1 passed, 0 failed

// RUN: tc-dump %S/Inputs/format-2.tcm | FileCheck %s --check-prefix=DUMP
// DUMP: function step(?xf32, ?xf32, i64) -> (?xf32), updates argument 0, argument 1

// An edge leads through the loop, and another back into the argument.
// RUN: tc-dump %S/Inputs/format-2.tcm --dot | FileCheck %s --check-prefix=DOT
// DOT-DAG: [[ADD:launch_[0-9]+]] -> [[ADD]] [label="?xf32"]
// DOT-DAG: [[ADD]] -> argument_0_0_0

!v = tensor<?xf32>
ml_program.global private mutable @log(dense<[7.0, 8.0]> : tensor<2xf32>) : !v

func.func @step(%x: !v, %y: !v, %trips: index)
    -> (!v, !v {tc.in_place = 0}, !v {tc.in_place = 1}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %some = arith.cmpi sgt, %trips, %c0 : index
  cf.assert %some, "no trips"
  %sum = scf.for %i = %c0 to %trips step %c1 iter_args(%now = %x) -> !v {
    %next = arith.addf %now, %y : !v
    scf.yield %next : !v
  }
  %old = ml_program.global_load @log : !v
  %new = tensor.concat dim(0) %old, %sum : (!v, !v) -> !v
  ml_program.global_store @log = %new : !v
  return %new, %sum, %x : !v, !v, !v
}

func.func @checked() {
  %log = ml_program.global_load @log : !v
  check.expect_eq(%log, %log) : !v
  return
}
