!vector = tensor<4xf32>
func.func @main(%x: !vector) -> !vector {
  %w = arith.constant dense<[10.0, 20.0, 30.0, 40.0]> : !vector
  %empty = tensor.empty() : !vector
  %y = linalg.add ins(%x, %w : !vector, !vector) outs(%empty : !vector) -> !vector
  return %y : !vector
}
