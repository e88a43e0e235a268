!any = tensor<?xi32>
!four = tensor<4xi32>
!wide = tensor<262144xi32>

ml_program.global private mutable @total(dense<0> : !four) : !four
ml_program.global private mutable @kept(dense<0> : !four) : !four

func.func @twice(%x: !any) -> !any {
  %y = arith.addi %x, %x : !any
  return %y : !any
}

// Enough work for the CPU's pool.
func.func @twice_wide(%x: !wide) -> !wide {
  %y = arith.addi %x, %x : !wide
  return %y : !wide
}

// Two kernels, with the arena between them.
func.func @four_times(%x: !four) -> !four {
  %sum = arith.addi %x, %x : !four
  %held = util.optimization_barrier %sum : !four
  %y = arith.addi %held, %held : !four
  return %y : !four
}

func.func @accumulate(%x: !four) -> !four {
  %old = ml_program.global_load @total : !four
  %new = arith.addi %old, %x : !four
  ml_program.global_store @total = %new : !four
  return %new : !four
}

// The host reads the device here.
func.func @positive(%x: !four) -> !four {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %first = tensor.extract %x[%c0] : !four
  %holds = arith.cmpi sgt, %first, %zero : i32
  cf.assert %holds, "not positive"
  return %x : !four
}

// The rest only copy, so they compute on the stand-in drivers too.
func.func @copy(%x: !any) -> !any {
  return %x : !any
}

func.func @keep(%x: !four) {
  ml_program.global_store @kept = %x : !four
  return
}

func.func @recall() -> !four {
  %x = ml_program.global_load @kept : !four
  return %x : !four
}
