// RUN: tc-compile %s --target=cpu,sim:sm_80 -o %t.tcm
// RUN: not tc-run %t.tcm --check | FileCheck %s
// RUN: not tc-run %t.tcm --check --device=sim | FileCheck %s
// RUN: tc-run %t.tcm --check --function=right | grep -x '1 passed, 0 failed'

// CHECK: FAIL wrong: {{.*}}tc-run-check.mlir:[[@LINE+4]]:3: check failed:
// CHECK-SAME: at [1, 0]: expected 9, got 3 (1 of 4 elements differ)
func.func @wrong() {
  %x = util.unfoldable_constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  check.expect_eq_const(%x, dense<[[1, 2], [9, 4]]> : tensor<2x2xi32>) : tensor<2x2xi32>
  return
}

// CHECK-NEXT: PASS right
func.func @right() {
  %x = util.unfoldable_constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  check.expect_eq_const(%x, dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>) : tensor<2x2xi32>
  return
}

// CHECK-NEXT: 1 passed, 1 failed
func.func @takes_an_argument(%x: tensor<2xi32>) -> tensor<2xi32> {
  return %x : tensor<2xi32>
}
