// Run by test_flow.py.
!v = tensor<3xf32>

util.global private mutable @count = 10 : i32
util.global private mutable @total : !v
util.global private @scale : !v
util.global private @base = dense<[1.0, 2.0, 3.0]> : !v

util.initializer {
  %base = util.global.load immutable @base : !v
  util.global.store %base, @scale : !v
  util.return
}
util.initializer attributes {iree.note} {
  %scale = util.global.load @scale : !v
  %square = arith.mulf %scale, %scale : !v
  util.global.store %square, @scale : !v
  util.return
}

// Returns the total from before the call.
util.func public @accumulate(%x: !v) -> (!v, i32) {
  %old = util.global.load @total : !v
  %scale = util.global.load @scale : !v
  %term = arith.mulf %x, %scale : !v
  %new = arith.addf %old, %term : !v
  util.global.store %new, @total : !v
  %count = util.global.load @count : i32
  %one = arith.constant 1 : i32
  %more = arith.addi %count, %one : i32
  util.global.store %more, @count : i32
  util.return %old, %more : !v, i32
}

ml_program.global private mutable @seed(dense<3> : tensor<i64>) : tensor<i64>
func.func @advance(%n: index) -> tensor<i64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %seed = ml_program.global_load @seed : tensor<i64>
    %next = arith.addi %seed, %seed : tensor<i64>
    ml_program.global_store @seed = %next : tensor<i64>
  }
  %last = ml_program.global_load @seed : tensor<i64>
  return %last : tensor<i64>
}

memref.global "private" @slots : memref<3xui8> = dense<[200, 201, 202]>
func.func @exchange(%at: index, %new: ui8) -> ui8 {
  %slots = memref.get_global @slots : memref<3xui8>
  %old = memref.load %slots[%at] : memref<3xui8>
  %again = memref.get_global @slots : memref<3xui8>
  memref.store %new, %again[%at] : memref<3xui8>
  return %old : ui8
}

util.func private @negate(%x: !v) -> %x {
  %y = arith.negf %x : !v
  util.return %y : !v
}
util.func public @tied(%other: !v, %x: !v) -> (!v, %x as !v) {
  %y = util.call @negate(%x) : (!v) -> %x
  util.return %other, %y : !v, !v
}

func.func @storage(%x: !v, %out: !v {iree.abi.output = 0 : index}) -> !v {
  %y = arith.addf %x, %x : !v
  return %y : !v
}

util.func public @mutates(%wait: !hal.fence, %view: !hal.buffer_view) -> !hal.buffer_view {
  %x = hal.tensor.import wait(%wait) => %view : !hal.buffer_view -> !v
  %square = arith.mulf %x, %x : !v
  %kept = hal.tensor.alias wait(%wait) => %square : !v to %view : !hal.buffer_view
  %sum = arith.addf %kept, %x : !v
  %r = hal.tensor.export %sum : !v -> !hal.buffer_view
  util.return %r : !hal.buffer_view
}
