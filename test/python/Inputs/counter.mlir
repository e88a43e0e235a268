ml_program.global private mutable @total(dense<10> : tensor<i64>) : tensor<i64>

func.func @add(%n: tensor<i64>) -> tensor<i64> {
  %old = ml_program.global_load @total : tensor<i64>
  %new = arith.addi %old, %n : tensor<i64>
  ml_program.global_store @total = %new : tensor<i64>
  return %new : tensor<i64>
}
