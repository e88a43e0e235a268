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
  // expected-error @+1 {{axis -3 is out of range for 2 dimensions}}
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
  // expected-error @+1 {{tensor<*xf32> is not supported: its rank must be known}}
  %0 = "mps.placeholder"() : () -> tensor<*xf32>
  return
}

// -----

func.func @buffer_constant() {
  // expected-error @+1 {{a value that is not a number, dense<...> or dense_resource<...> is not supported}}
  %0 = "mps.constant"() <{value = #mps.buffer_tensor<w> : tensor<2xf32>}> : () -> tensor<2xf32>
  return
}

// -----

func.func @other_op(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{unregistered operation 'mps.lstm'}}
  %0 = "mps.lstm"(%a) : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @misspelt_property(%a: tensor<2xf32>) {
  // expected-error @+1 {{invalid properties {fast} for op mps.relu}}
  %0 = "mps.relu"(%a) <{fast}> : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @both_spellings(%a: tensor<2xf32>) {
  // expected-error @+1 {{the attribute 'keep_dims' is given twice}}
  %0 = "mps.reduction_sum"(%a) <{keep_dims}> {keep_dims = false} : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @flag_of_another_kind(%a: tensor<2xf32>) {
  // expected-error @+1 {{'keep_dims' failed to satisfy constraint: true, false or bare}}
  %0 = "mps.reduction_sum"(%a) <{keep_dims = 1}> : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @missing_attribute(%a: tensor<2xf32>) {
  // expected-error @+1 {{requires attribute 'resultElementType'}}
  %0 = "mps.cast"(%a) : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @small_float(%a: tensor<2xf32>) {
  // expected-error @+1 {{f80 elements are not supported}}
  %0 = "mps.cast"(%a) <{resultElementType = f80}> : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @missing_operand(%a: tensor<2xf32>) {
  // expected-error @+1 {{expected 2 operands, but found 1}}
  %0 = "mps.add"(%a) : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @index_elements(%a: tensor<2xindex>) {
  // expected-error @+1 {{index elements are not supported}}
  %0 = "mps.relu"(%a) : (tensor<2xindex>) -> tensor<*xf32>
  return
}

// -----

func.func @ambiguous_alpha(%a: tensor<3x3xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{alpha must have one element, or the rank of the input}}
  %0 = "mps.prelu"(%a, %b) : (tensor<3x3xf32>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @bias(%a: tensor<1x2x4x4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{expected a bias for each channel}}
  %0 = "mps.bias_add"(%a, %b) <{data_layout = #mps.tensor_data_layout<NCHW>}> : (tensor<1x2x4x4xf32>, tensor<4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @no_permutation(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<[1, -1]> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  // expected-error @+1 {{axis 1 is given twice}}
  %0 = "mps.permute"(%a, %b) : (tensor<2x3xf32>, tensor<2xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @reshape_count(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<[4, -1]> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  // expected-error @+1 {{tensor<2x3xf32> cannot be reshaped to tensor<4x1xf32>}}
  %0 = "mps.reshape"(%a, %b) : (tensor<2x3xf32>, tensor<2xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @two_unknown_extents(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<[-1, -1]> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  // expected-error @+1 {{-1 needs the other extents to be positive}}
  %0 = "mps.reshape"(%a, %b) : (tensor<2x3xf32>, tensor<2xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @negative_extent(%a: tensor<2xf32>) {
  %b = "mps.constant"() <{value = dense<[-3, 2]> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  // expected-error @+1 {{the extent -3 is negative}}
  %0 = "mps.broadcast_to"(%a, %b) : (tensor<2xf32>, tensor<2xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @broadcast(%a: tensor<2xf32>) {
  %b = "mps.constant"() <{value = dense<[3]> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  // expected-error @+1 {{does not broadcast to that shape}}
  %0 = "mps.broadcast_to"(%a, %b) : (tensor<2xf32>, tensor<1xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @flatten(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<-1> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{expected an axis from 0 to 2, got -1}}
  %0 = "mps.flatten_2d"(%a, %b) : (tensor<2x3xf32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @squeeze(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{is not of extent 1}}
  %0 = "mps.squeeze"(%a, %b) : (tensor<2x3xf32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @huge_tile(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<[2147483647, 2147483647]> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  // expected-error @+1 {{the result is too large}}
  %0 = "mps.tile"(%a, %b) : (tensor<2x3xf32>, tensor<2xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @short_list(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<[2]> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  // expected-error @+1 {{expected 2 values for the multiplier, got 1}}
  %0 = "mps.tile"(%a, %b) : (tensor<2x3xf32>, tensor<1xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @blocks(%a: tensor<1x2x4x4xf32>) {
  %b = "mps.constant"() <{value = dense<3> : tensor<si32>}> : () -> tensor<si32>
  %c = "mps.constant"() <{value = dense<2> : tensor<si32>}> : () -> tensor<si32>
  %d = "mps.constant"() <{value = dense<1> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{is not a whole number of blocks}}
  %0 = "mps.space_to_depth_2d"(%a, %b, %c, %d) <{block_size = 3 : ui32}> : (tensor<1x2x4x4xf32>, tensor<si32>, tensor<si32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @slice(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<1> : tensor<si32>}> : () -> tensor<si32>
  %c = "mps.constant"() <{value = dense<-1> : tensor<si32>}> : () -> tensor<si32>
  %d = "mps.constant"() <{value = dense<2> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{2 elements from 2 on are outside axis 1}}
  %0 = "mps.slice"(%a, %b, %c, %d) : (tensor<2x3xf32>, tensor<si32>, tensor<si32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @split(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<1> : tensor<si32>}> : () -> tensor<si32>
  %c = "mps.constant"() <{value = dense<[2]> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  // expected-error @+1 {{the 1 pieces do not add up to the extent 3}}
  %0 = "mps.split"(%a, %b, %c) : (tensor<2x3xf32>, tensor<si32>, tensor<1xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @zero_stride(%a: tensor<2xf32>) {
  %b = "mps.constant"() <{value = dense<[0]> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  %c = "mps.constant"() <{value = dense<[2]> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  %d = "mps.constant"() <{value = dense<[0]> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  // expected-error @+1 {{a stride is 0}}
  %0 = "mps.strided_slice"(%a, %b, %c, %d) : (tensor<2xf32>, tensor<1xsi32>, tensor<1xsi32>, tensor<1xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @update(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  %c = "mps.constant"() <{value = dense<[0]> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  %d = "mps.constant"() <{value = dense<[1]> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  %e = "mps.constant"() <{value = dense<[1]> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  // expected-error @+1 {{expected an update of tensor<1xf32>, got tensor<2xf32>}}
  %0 = "mps.strided_slice_update"(%a, %b, %c, %d, %e) : (tensor<2xf32>, tensor<2xf32>, tensor<1xsi32>, tensor<1xsi32>, tensor<1xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @concat(%a: tensor<2x3xf32>, %b: tensor<3x2xf32>) {
  %c = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{the shapes do not match}}
  %0 = "mps.concat"(%a, %b, %c) : (tensor<2x3xf32>, tensor<3x2xf32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @padding_mode(%a: tensor<2xf32>, %c: tensor<f32>) {
  %b = "mps.constant"() <{value = dense<[[1, 1]]> : tensor<1x2xsi32>}> : () -> tensor<1x2xsi32>
  // expected-error @+1 {{must be #mps.padding_mode<...> of constant, reflect, symmetric, clampToEdge}}
  %0 = "mps.pad"(%a, %b, %c) <{paddingMode = #mps.padding_mode<periodic>}> : (tensor<2xf32>, tensor<1x2xsi32>, tensor<f32>) -> tensor<*xf32>
  return
}

// -----

func.func @transposed_paddings(%a: tensor<2xf32>, %c: tensor<f32>) {
  %b = "mps.constant"() <{value = dense<[[1], [1]]> : tensor<2x1xsi32>}> : () -> tensor<2x1xsi32>
  // expected-error @+1 {{expected paddings of shape 1x2}}
  %0 = "mps.pad"(%a, %b, %c) <{paddingMode = #mps.padding_mode<constant>}> : (tensor<2xf32>, tensor<2x1xsi32>, tensor<f32>) -> tensor<*xf32>
  return
}

// -----

func.func @long_reflection(%a: tensor<2xf32>, %c: tensor<f32>) {
  %b = "mps.constant"() <{value = dense<[[2, 0]]> : tensor<1x2xsi32>}> : () -> tensor<1x2xsi32>
  // expected-error @+1 {{axis 0 is too short to pad by 2}}
  %0 = "mps.pad"(%a, %b, %c) <{paddingMode = #mps.padding_mode<reflect>}> : (tensor<2xf32>, tensor<1x2xsi32>, tensor<f32>) -> tensor<*xf32>
  return
}

// -----

func.func @no_axes(%a: tensor<2x3xf32>) {
  %b = "mps.constant"() <{value = dense<> : tensor<0xsi32>}> : () -> tensor<0xsi32>
  // expected-error @+1 {{an empty list of axes may mean none or all}}
  %0 = "mps.reduction_sum"(%a, %b) : (tensor<2x3xf32>, tensor<0xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @empty_maximum(%a: tensor<0xf32>) {
  // expected-error @+1 {{a reduced axis of tensor<0xf32> is empty}}
  %0 = "mps.reduction_max"(%a) : (tensor<0xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @float_indices(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  %c = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{expected integer elements, got tensor<2xf32>}}
  %0 = "mps.gather"(%a, %b, %c) : (tensor<2x3xf32>, tensor<2xf32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @batch_past_axis(%a: tensor<2x3xf32>, %b: tensor<2xsi32>) {
  %c = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{expected batch_dims from 0 to 0, got 1}}
  %0 = "mps.gather"(%a, %b, %c) <{batch_dims = 1 : ui32}> : (tensor<2x3xf32>, tensor<2xsi32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @gather_batches(%a: tensor<2x3xf32>, %b: tensor<3xsi32>) {
  %c = "mps.constant"() <{value = dense<1> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{the batch dimensions differ}}
  %0 = "mps.gather"(%a, %b, %c) <{batch_dims = 1 : ui32}> : (tensor<2x3xf32>, tensor<3xsi32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @coordinates(%a: tensor<2x3xf32>, %b: tensor<3xsi32>) {
  // expected-error @+1 {{the coordinates do not fit the input's rank}}
  %0 = "mps.gather_nd"(%a, %b) : (tensor<2x3xf32>, tensor<3xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @along_axis(%a: tensor<2x3xf32>, %b: tensor<1x1xsi32>) {
  %c = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{the shapes differ outside the axis}}
  %0 = "mps.gather_along_axis"(%a, %b, %c) : (tensor<2x3xf32>, tensor<1x1xsi32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @scale_without_axis(%a: tensor<2x2xf32>, %b: tensor<2xf32>) {
  %c = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{needs one element, the input's rank, or to be a vector along 'axis'}}
  %0 = "mps.quantize"(%a, %b, %c) <{dtype = si8}> : (tensor<2x2xf32>, tensor<2xf32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @scale_length(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  %c = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{a parameter does not fit the input}}
  %0 = "mps.quantize"(%a, %b, %c) <{dtype = si8, axis = 1 : si32}> : (tensor<2x3xf32>, tensor<2xf32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @vector_table(%a: tensor<2xui8>, %b: tensor<2xf32>) {
  // expected-error @+1 {{a table of vectors is not supported}}
  %0 = "mps.dequantize_lut"(%a, %b) <{axis = 0 : si32}> : (tensor<2xui8>, tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @attention_mask(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %c: tensor<2x3xf32>, %d: tensor<4x2x2xf32>, %e: tensor<f32>) {
  // expected-error @+1 {{the mask is larger than the scores}}
  %0 = "mpsx.sdpa"(%a, %b, %c, %d, %e) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<4x2x2xf32>, tensor<f32>) -> tensor<*xf32>
  return
}

// -----

func.func @channels(%a: tensor<1x2x4x4xf32>, %b: tensor<1x1x1x1xf32>) {
  // expected-error @+1 {{the channels and groups do not match}}
  %0 = "mps.conv_2d"(%a, %b) <{strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>, data_layout = #mps.tensor_data_layout<NCHW>, weights_layout = #mps.tensor_data_layout<OIHW>, groups = 1 : ui64}> : (tensor<1x2x4x4xf32>, tensor<1x1x1x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @strides_in_another_order(%a: tensor<1x2x4x4xf32>, %b: tensor<1x2x1x1xf32>) {
  // expected-error @+1 {{axis C of NCHW cannot have a stride}}
  %0 = "mps.depthwise_conv_2d"(%a, %b) <{strides = dense<[1, 2, 2, 1]> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>, data_layout = #mps.tensor_data_layout<NCHW>, weights_layout = #mps.tensor_data_layout<OIHW>}> : (tensor<1x2x4x4xf32>, tensor<1x2x1x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @two_strides(%a: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{the attribute 'strides' must hold 4 integers}}
  %0 = "mps.pooling_average"(%a) <{window_sizes = dense<[1, 1, 1, 2]> : tensor<4xui64>, strides = dense<1> : tensor<2xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>}> : (tensor<1x2x4x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @large_window(%a: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{the window is larger than axis 3}}
  %0 = "mps.pooling_average"(%a) <{window_sizes = dense<[1, 1, 1, 5]> : tensor<4xui64>, strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>}> : (tensor<1x2x4x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @window_past_the_end(%a: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{a window starts past the end of axis 1}}
  %0 = "mps.pooling_average"(%a) <{window_sizes = dense<[1, 1, 1, 1]> : tensor<4xui64>, strides = dense<2> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>, ceil_mode}> : (tensor<1x2x4x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @overhang(%a: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{whether include_zero_pad counts what ceil_mode adds}}
  %0 = "mps.pooling_average"(%a) <{window_sizes = dense<[1, 1, 1, 3]> : tensor<4xui64>, strides = dense<[1, 1, 1, 2]> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>, ceil_mode, include_zero_pad}> : (tensor<1x2x4x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @one_result(%a: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{op expected 2 results}}
  %0 = "mps.pooling_max"(%a) <{window_sizes = dense<[1, 1, 1, 1]> : tensor<4xui64>, strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>}> : (tensor<1x2x4x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @pooling_indices(%a: tensor<1x2x4x4xf32>) -> tensor<*xsi32> {
  // expected-error @+1 {{its second result, the indices, needs indices_mode}}
  %0:2 = "mps.pooling_max"(%a) <{window_sizes = dense<[1, 1, 1, 1]> : tensor<4xui64>, strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>}> : (tensor<1x2x4x4xf32>) -> (tensor<*xf32>, tensor<*xsi32>)
  return %0#1 : tensor<*xsi32>
}

// -----

func.func @no_return(%a: tensor<2xf32>) {
  // expected-error @+1 {{block with no terminator}}
  %0 = "mps.relu"(%a) : (tensor<2xf32>) -> tensor<2xf32>
}

// -----

// The verifier takes an unregistered op for a possible terminator.
// expected-error @+1 {{function @no_return has no return}}
func.func @no_return(%a: tensor<2xf32>) {
  %0 = "flow.tensor.clone"(%a) : (tensor<2xf32>) -> tensor<2xf32>
}

// -----

func.func @partial_element(%a: tensor<3xf16>) {
  // expected-error @+1 {{a row of tensor<3xf16> is not a whole number of f32}}
  %0 = "mps.reinterpret_cast"(%a) <{resultElementType = f32}> : (tensor<3xf16>) -> tensor<*xf32>
  return
}

// -----

func.func @gradient_shape(%a: tensor<1x1x1x1xf32>) {
  %b = "mps.constant"() <{value = dense<[1, 1, 2, 2]> : tensor<4xsi32>}> : () -> tensor<4xsi32>
  // expected-error @+1 {{convolving that shape does not give tensor<1x1x1x1xf32>}}
  %0 = "mps.conv_2d_data_gradient"(%a, %a, %b) <{strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>, data_layout = #mps.tensor_data_layout<NCHW>, weights_layout = #mps.tensor_data_layout<OIHW>, groups = 1 : ui64}> : (tensor<1x1x1x1xf32>, tensor<1x1x1x1xf32>, tensor<4xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @dropped_element(%a: tensor<2xf32>) {
  %b = "mps.constant"() <{value = dense<2> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  // expected-error @+1 {{axis 0 is to be dropped, but has no element 2}}
  %0 = "mps.strided_slice"(%a, %b, %b, %b) <{shrink_axis_mask = 1 : ui32}> : (tensor<2xf32>, tensor<1xsi32>, tensor<1xsi32>, tensor<1xsi32>) -> tensor<*xf32>
  return
}
