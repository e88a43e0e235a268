// RUN: tc-opt %s --tc-import --split-input-file --verify-diagnostics

func.func @no_results(%a: tensor<2xf32>) {
  %0 = "mps.sigmoid"(%a) : (tensor<2xf32>) -> tensor<2xf32>
  // expected-warning @+1 {{the graph returns nothing}}
  return
}

// -----

func.func @no_broadcast(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{mps.add: the shapes do not broadcast: tensor<2x3xf32> and tensor<2xf32>}}
  %0 = "mps.add"(%a, %b) : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @no_promotion(%a: tensor<2xsi32>, %b: tensor<2xui32>) {
  // expected-error @+1 {{the element types differ: tensor<2xsi32> and tensor<2xui32>}}
  %0 = "mps.multiply"(%a, %b) : (tensor<2xsi32>, tensor<2xui32>) -> tensor<*xf32>
  return
}

// -----

func.func @wrong_result(%a: tensor<2xf32>) {
  // expected-error @+1 {{expected a result of tensor<2xf32>, got tensor<3xf32>}}
  %0 = "mps.sigmoid"(%a) : (tensor<2xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @integer_sigmoid(%a: tensor<2xsi32>) {
  // expected-error @+1 {{expected floating-point elements, got tensor<2xsi32>}}
  %0 = "mps.sigmoid"(%a) : (tensor<2xsi32>) -> tensor<2xsi32>
  return
}

// -----

func.func @boolean_sum(%a: tensor<2xi1>, %b: tensor<2xi1>) {
  // expected-error @+1 {{expected numeric elements, got tensor<2xi1>}}
  %0 = "mps.add"(%a, %b) : (tensor<2xi1>, tensor<2xi1>) -> tensor<2xi1>
  return
}

// -----

func.func @inner_sizes(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) {
  // expected-error @+1 {{the inner sizes 3 and 4 differ: tensor<2x3xf32> and tensor<3x4xf32>}}
  %0 = "mps.matmul"(%a, %b) <{transpose_rhs = true}> : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @batches(%a: tensor<2x1x1xf32>, %b: tensor<3x1x1xf32>) {
  // expected-error @+1 {{the batch dimensions do not broadcast: tensor<2x1x1xf32> and tensor<3x1x1xf32>}}
  %0 = "mps.matmul"(%a, %b) : (tensor<2x1x1xf32>, tensor<3x1x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @transposed_vector(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{tensor<2xf32> has too few dimensions to be transposed}}
  %0 = "mps.matmul"(%a, %b) {transpose_lhs = true} : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return
}

// -----

func.func @integer_matmul(%a: tensor<2x2xsi8>, %b: tensor<2x2xsi8>) {
  // expected-error @+1 {{expected floating-point elements}}
  %0 = "mps.matmul"(%a, %b) : (tensor<2x2xsi8>, tensor<2x2xsi8>) -> tensor<2x2xsi8>
  return
}

// -----

func.func @too_many_loops(%a: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>, %b: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  // expected-error @+1 {{more than 16 loops are not supported}}
  %0 = "mps.matmul"(%a, %b) : (tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>, tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @misspelt_attribute(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>) {
  // expected-error @+1 {{mps.matmul: unknown attribute 'transpose_b'}}
  %0 = "mps.matmul"(%a, %b) {transpose_b = true} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @axis_out_of_range(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  %c = "mps.constant"() <{value = dense<-3> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{axis -3 is out of range for tensor<2x3xf32>}}
  %0 = "mps.transpose"(%a, %b, %c) : (tensor<2x3xf32>, tensor<si32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @variable_axis(%a: tensor<2x3xf32>, %b: tensor<si32>, %c: tensor<si32>) {
  // expected-error @+1 {{an axis must be a constant}}
  %0 = "mps.transpose"(%a, %b, %c) : (tensor<2x3xf32>, tensor<si32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @unranked_placeholder() {
  // expected-error @+1 {{tensor<*xf32> is not supported: shapes must be static}}
  %0 = "mps.placeholder"() : () -> tensor<*xf32>
  return
}

// -----

func.func @buffer_constant() {
  // expected-error @+1 {{a value that is not a number, dense<...> or dense_resource<...> is not supported}}
  %0 = "mps.constant"() <{value = #mps.buffer_tensor<w> : tensor<2xf32>}> : () -> tensor<2xf32>
  return
}
