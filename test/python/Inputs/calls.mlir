!v = tensor<4xf32>
!m = tensor<?x?xf32>

func.func @main(%x: !v, %y: !v) -> !v {
  %sum = arith.addf %x, %y : !v
  return %sum : !v
}

func.func @"négatif 负"(%x: !m) -> !m {
  %y = arith.negf %x : !m
  return %y : !m
}

func.func @swap(%x: !v, %n: tensor<2xi32>) -> (tensor<2xi32>, !v) {
  return %n, %x : tensor<2xi32>, !v
}

func.func @double(%x: memref<4xf32>) {
  linalg.add ins(%x, %x : memref<4xf32>, memref<4xf32>) outs(%x : memref<4xf32>)
  return
}

func.func @nonzero(%n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %ok = arith.cmpi ne, %n, %zero : i32
  cf.assert %ok, "it is zero"
  return %n : i32
}

// Long enough for another thread to act meanwhile.
func.func @spin(%count: index, %x: !v) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %count step %c1 iter_args(%at = %x) -> !v {
    %next = arith.addf %at, %x : !v
    scf.yield %next : !v
  }
  return %y : !v
}

// Its sum lies in the context's memory between the two kernels.
func.func @twice(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %sum = arith.addf %x, %x : tensor<4096xf32>
  %kept = util.optimization_barrier %sum : tensor<4096xf32>
  %y = arith.addf %kept, %kept : tensor<4096xf32>
  return %y : tensor<4096xf32>
}
