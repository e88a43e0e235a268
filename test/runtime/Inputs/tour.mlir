!four = tensor<4xf32>
!row = tensor<1x4xf32>
!square = tensor<4x4xf32>
!v = tensor<?xf32>

util.global private @scale = #flow.parameter.named<"scale"> : !four
util.global private @bias = #flow.parameter.named<"bias"> : !four
util.global private @noise = #flow.parameter.named<"noise"> : !four
ml_program.global private mutable @kept(dense<1.0> : tensor<2xf32>) : !v

// 2 * (x * scale + bias), with weights from a file, from memory and from the module.
func.func @layer(%x: !four) -> !four {
  %scale = util.global.load @scale : !four
  %bias = util.global.load @bias : !four
  %scaled = arith.mulf %x, %scale : !four
  %sum = arith.addf %scaled, %bias : !four
  %hidden = util.optimization_barrier %sum : !four
  %row = tensor.expand_shape %hidden [[0, 1]] output_shape [1, 4] : !four into !row
  %w = arith.constant dense<[[2.0, 0.0, 1.0, 0.0], [0.0, 2.0, 0.0, 1.0],
                             [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]]> : !square
  %product = "mps.matmul"(%row, %w) : (!row, !square) -> !row
  %y = tensor.collapse_shape %product [[0, 1]] : !row into !four
  return %y : !four
}

func.func @noise_of() -> !four {
  %noise = util.global.load @noise : !four
  return %noise : !four
}

func.func @thrice(%x: !v) -> !v {
  %double = arith.addf %x, %x : !v
  %temporary = util.optimization_barrier %double : !v
  %y = arith.addf %temporary, %x : !v
  return %y : !v
}

func.func @store(%x: !v) {
  ml_program.global_store @kept = %x : !v
  return
}

func.func @load(%unused: !v) -> !v {
  %y = ml_program.global_load @kept : !v
  return %y : !v
}

func.func @same(%x: !four) -> !four {
  return %x : !four
}

func.func @refuse(%x: !v) {
  %c0 = arith.constant 0 : index
  %length = tensor.dim %x, %c0 : !v
  %is_empty = arith.cmpi eq, %length, %c0 : index
  cf.assert %is_empty, "not empty"
  return
}
