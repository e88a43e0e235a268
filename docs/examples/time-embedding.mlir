// The time embedding of a diffusion model: two dense layers with a swish
// between them, for a batch of two timesteps. Weights are stored output-major.
func.func @main(%timesteps: tensor<2x320xf32>,
                %weight1: tensor<1280x320xf32>, %bias1: tensor<1280xf32>,
                %weight2: tensor<1280x1280xf32>, %bias2: tensor<1280xf32>) -> tensor<2x1280xf32> {
  %rows = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  %columns = "mps.constant"() <{value = dense<1> : tensor<si32>}> : () -> tensor<si32>

  %transposed1 = "mps.transpose"(%weight1, %rows, %columns) : (tensor<1280x320xf32>, tensor<si32>, tensor<si32>) -> tensor<320x1280xf32>
  %product1 = "mps.matmul"(%timesteps, %transposed1) <{transpose_lhs = false, transpose_rhs = false}> : (tensor<2x320xf32>, tensor<320x1280xf32>) -> tensor<2x1280xf32>
  %hidden = "mps.add"(%product1, %bias1) : (tensor<2x1280xf32>, tensor<1280xf32>) -> tensor<2x1280xf32>

  %gate = "mps.sigmoid"(%hidden) : (tensor<2x1280xf32>) -> tensor<2x1280xf32>
  %swish = "mps.multiply"(%hidden, %gate) : (tensor<2x1280xf32>, tensor<2x1280xf32>) -> tensor<2x1280xf32>

  %transposed2 = "mps.transpose"(%weight2, %rows, %columns) : (tensor<1280x1280xf32>, tensor<si32>, tensor<si32>) -> tensor<1280x1280xf32>
  %product2 = "mps.matmul"(%swish, %transposed2) <{transpose_lhs = false, transpose_rhs = false}> : (tensor<2x1280xf32>, tensor<1280x1280xf32>) -> tensor<2x1280xf32>
  %embedding = "mps.add"(%product2, %bias2) : (tensor<2x1280xf32>, tensor<1280xf32>) -> tensor<2x1280xf32>
  return %embedding : tensor<2x1280xf32>
}
