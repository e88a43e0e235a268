// RUN: tc-opt %s --tc-import --split-input-file --verify-diagnostics

// expected-error @+1 {{is not supported: the caller's buffers are dense and row-major}}
func.func @padded_rows(%a: memref<4x4xf32, strided<[8, 1]>>) {
  return
}

// -----

// expected-error @+1 {{is not supported: the caller's buffers are dense and row-major}}
func.func @tiled(%a: memref<4xf32, affine_map<(i) -> (i mod 2, i floordiv 2)>>) {
  return
}

// -----

// expected-error @+1 {{memref<*xf32> is not supported: it has no rank}}
func.func @unranked(%a: memref<*xf32>) {
  return
}

// -----

// expected-error @+1 {{is not supported: its elements are not numbers}}
func.func @nested(%a: memref<2xmemref<2xf32>>) {
  return
}

// -----

func.func @reinterpreted(%a: memref<8xi8>) -> memref<2xf32> {
  %c0 = arith.constant 0 : index
  // expected-error @+1 {{'memref.view' is not supported: it depends on where elements lie}}
  %0 = memref.view %a[%c0][] : memref<8xi8> to memref<2xf32>
  return %0 : memref<2xf32>
}

// -----

func.func @write_to_choice(%a: memref<f32>, %b: memref<f32>, %c: i1, %x: f32) {
  %0 = arith.select %c, %a, %b : memref<f32>
  // expected-error @+1 {{this write is not supported: a memref is chosen at run time, at}}
  memref.store %x, %0[] : memref<f32>
  return
}

// -----

func.func @write_after_choice(%a: memref<f32>, %c: i1, %x: f32) -> f32 {
  %0 = scf.if %c -> memref<f32> {
    %new = memref.alloc() : memref<f32>
    scf.yield %new : memref<f32>
  } else {
    scf.yield %a : memref<f32>
  }
  // expected-error @+1 {{a memref is chosen at run time}}
  memref.store %x, %a[] : memref<f32>
  %1 = memref.load %0[] : memref<f32>
  return %1 : f32
}

// -----

func.func @double_buffered(%a: memref<f32>, %b: memref<f32>) {
  // expected-error @+1 {{a loop that carries a memref is not supported}}
  %0:2 = affine.for %i = 0 to 3 iter_args(%from = %a, %to = %b) -> (memref<f32>, memref<f32>) {
    memref.copy %from, %to : memref<f32> to memref<f32>
    affine.yield %to, %from : memref<f32>, memref<f32>
  }
  return
}

// -----

func.func @store_in_body(%a: memref<4xf32>, %last: memref<f32>) {
  linalg.map outs(%a : memref<4xf32>) (%x: f32) {
    // expected-error @+1 {{'memref.store' is not supported inside 'linalg.map'}}
    memref.store %x, %last[] : memref<f32>
    linalg.yield %x : f32
  }
  return
}

// -----

memref.global constant @fixed : memref<f32> = dense<1.0>
func.func @write_to_constant(%x: f32) {
  %0 = memref.get_global @fixed : memref<f32>
  // expected-error @+1 {{this writes to the constant global @fixed}}
  memref.store %x, %0[] : memref<f32>
  return
}

// -----

util.global mutable @g : f32
util.func @other_type(%x: i32) {
  // expected-error @+1 {{util.global.store: @g is f32, not i32}}
  util.global.store %x, @g : i32
  util.return
}

// -----

// expected-error @+1 {{the global @g has no type}}
util.global mutable @g
util.func @no_type(%x: i32) {
  util.global.store %x, @g : i32
  util.return
}

// -----

util.global mutable @g : tensor<2xf32> = dense<1.0> : tensor<3xf32>
// expected-error @-1 {{the global @g is tensor<2xf32>, but its value is tensor<3xf32>}}
util.func @other_value(%x: tensor<2xf32>) {
  util.global.store %x, @g : tensor<2xf32>
  util.return
}

// -----

util.global mutable @g : index
util.func @global_store_in_body() -> tensor<4xindex> {
  %0 = tensor.generate {
  ^bb0(%i: index):
    // expected-error @+1 {{'util.global.store' is not supported inside 'tensor.generate'}}
    util.global.store %i, @g : index
    tensor.yield %i : index
  } : tensor<4xindex>
  util.return %0 : tensor<4xindex>
}

// -----

util.func @alias_in_branch(%v: !hal.buffer_view, %t: tensor<2xf32>, %c: i1) {
  scf.if %c {
    // expected-error @+1 {{hal.tensor.alias must be to an argument, outside any scf op}}
    %0 = hal.tensor.alias %t : tensor<2xf32> to %v : !hal.buffer_view
  }
  util.return
}

// -----

// expected-error @+1 {{expected a type or an argument}}
util.func @tied_to_nothing(%x: tensor<2xf32>) -> %y {
  util.return %x : tensor<2xf32>
}

// -----

// expected-error @+1 {{result 0: tc.in_place results come last, and name arguments of their own types}}
func.func @in_place(%x: tensor<2xf32>, %y: tensor<3xf32>) -> (tensor<2xf32> {tc.in_place = 1}) {
  return %x : tensor<2xf32>
}

// -----

// expected-error @+1 {{an initializer has no arguments or results}}
func.func @initializer(%x: f32) attributes {tc.initializer} {
  return
}

// -----

func.func private @again(%x: f32) -> f32 {
  // expected-error @+1 {{the recursive call of @again is not supported}}
  %0 = call @again(%x) : (f32) -> f32
  return %0 : f32
}
func.func @recursion_in_body(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%e: f32, %out: f32) {
    %y = func.call @again(%e) : (f32) -> f32
    linalg.yield %y : f32
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @loop_in_comparator(%x: tensor<4xi32>) -> tensor<4xi32> {
  %0 = iree_linalg_ext.sort dimension(0) outs(%x : tensor<4xi32>) {
  ^bb0(%a: i32, %b: i32):
    %one = arith.constant 1 : i32
    // expected-error @+1 {{a loop is not supported inside 'tc.sort'}}
    %sum = scf.for %i = %a to %b step %one iter_args(%s = %a) -> i32 : i32 {
      %next = arith.muli %s, %i : i32
      scf.yield %next : i32
    }
    %less = arith.cmpi slt, %sum, %b : i32
    iree_linalg_ext.yield %less : i1
  } -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
