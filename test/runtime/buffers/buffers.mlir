// RUN: tc-compile %s --target=cpu,sim:sm_80,rocm:gfx942%if ptxas %{,cuda:sm_80%} -o %t.tcm
// RUN: runtime-buffers-test %t.tcm cpu
// RUN: runtime-buffers-test %t.tcm sim

// DEFINE: %{stand_in} = env LD_LIBRARY_PATH=%build/test/runtime/stand-ins
// RUN: %{stand_in} STAND_IN_ARCH=gfx942 runtime-buffers-test %t.tcm rocm:1 2> %t.log
// RUN: FileCheck %s < %t.log
// RUN: %if ptxas %{ %{stand_in} STAND_IN_ARCH=80 runtime-buffers-test %t.tcm cuda:1 2> %t.log %}
// RUN: FileCheck %s < %t.log
// CHECK: , 0 leaks

!v = tensor<?xf32>
!square = tensor<64x64xf32>

// These two only copy, so they work on the stand-in drivers too.
func.func @same(%x: !v) -> !v {
  return %x : !v
}

func.func @assign(%x: !v, %y: !v) -> (!v {tc.in_place = 1}) {
  return %x : !v
}

func.func @sum_and_product(%x: !v, %y: !v) -> (!v, !v) {
  %sum = arith.addf %x, %y : !v
  %product = arith.mulf %x, %y : !v
  return %sum, %product : !v, !v
}

util.global private @weight = #flow.parameter.named<"model"::"weight"> : !square
ml_program.global private mutable @total(dense<0.0> : !square) : !square

// Has a packed weight, an arena, a block of the pool and a global.
func.func @everything(%x: !v) -> !v {
  %weight = util.global.load @weight : !square
  %total = ml_program.global_load @total : !square
  %once = "mps.matmul"(%total, %weight) : (!square, !square) -> !square
  %twice = "mps.matmul"(%once, %weight) : (!square, !square) -> !square
  ml_program.global_store @total = %twice : !square
  %square = arith.mulf %x, %x : !v
  %kept = util.optimization_barrier %square : !v
  %y = arith.mulf %kept, %kept : !v
  return %y : !v
}
