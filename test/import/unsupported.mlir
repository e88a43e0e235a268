// RUN: tc-opt %s --tc-import --split-input-file --verify-diagnostics

// expected-error @+1 {{vector<4xf32> is not supported: expected a tensor}}
func.func @vector(%a: vector<4xf32>) {
  return
}

// -----

// expected-error @+1 {{tensor<4xi128> is not supported: elements must be}}
func.func @wide(%a: tensor<4xi128>) {
  return
}

// -----

// expected-error @+1 {{tensor<4xi3> is not supported as an argument or result}}
func.func @no_such_buffer(%a: tensor<4xi3>) {
  return
}

// -----

// expected-error @+1 {{arguments and results have at most 8 dimensions}}
func.func @rank_9(%a: tensor<1x1x1x1x1x1x1x1x1xf32>) {
  return
}

// -----

// expected-error @+1 {{is not supported: its rank is too high}}
func.func @rank_17(%a: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  return
}

// -----

// expected-error @+1 {{is not supported: it takes 64 TiB or more}}
func.func @overflowing(%a: tensor<4294967296x4294967296xf32>) {
  return
}

// -----

func.func @no_data() -> tensor<4xf32> {
  // expected-error @+1 {{dense_resource<blob> has no data}}
  %0 = arith.constant dense_resource<blob> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @short_resource() -> tensor<4xf32> {
  // expected-error @+1 {{dense_resource<w>: expected 16 bytes for tensor<4xf32>, got 4}}
  %0 = arith.constant dense_resource<w> : tensor<4xf32>
  return %0 : tensor<4xf32>
}
{-# dialect_resources: { builtin: { w: "0x040000000000803F" } } #-}

// -----

func.func @sparse() -> tensor<4xcomplex<f32>> {
  // expected-error @+1 {{a value that is not a number}}
  %0 = arith.constant sparse<[[0]], [(1.0, 2.0)]> : tensor<4xcomplex<f32>>
  return %0 : tensor<4xcomplex<f32>>
}

// -----

func.func @other_op_in_body(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.map ins(%a : tensor<4xf32>) outs(%a : tensor<4xf32>) (%x: f32, %out: f32) {
    // expected-error @+1 {{'llvm.fneg' is not supported inside a linalg op}}
    %y = llvm.fneg %x : f32
    linalg.yield %y : f32
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @other_type_in_body(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.map ins(%a : tensor<4xf32>) outs(%a : tensor<4xf32>) (%x: f32, %out: f32) {
    // expected-error @+1 {{f80 is not supported}}
    %long = arith.extf %x : f32 to f80
    %root = math.sqrt %long : f80
    %y = arith.truncf %root : f80 to f32
    linalg.yield %y : f32
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @reads_outside(%a: tensor<4xf32>, %b: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{operand 0 (tensor<4xf32>) may be read or written outside dimension 0}}
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0 - d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]}
      ins(%a : tensor<4xf32>) outs(%b : tensor<4x4xf32>) {
  ^bb0(%x: f32, %out: f32):
    linalg.yield %x : f32
  } -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

func.func @recursive() {
  // expected-error @+1 {{the recursive call of @recursive is not supported}}
  call @recursive() : () -> ()
  return
}

// -----

// expected-error @+1 {{function @external has no body}}
func.func private @external()
func.func @calls_external() {
  call @external() : () -> ()
  return
}

// -----

// expected-error @+1 {{the program has no public function}}
module {
  func.func private @hidden() {
    return
  }
}

// -----

// expected-error @+1 {{a function's name cannot hold a NUL}}
func.func @"x\00y"() {
  return
}
