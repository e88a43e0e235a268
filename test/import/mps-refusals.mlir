// RUN: tc-opt %s --tc-import --split-input-file --verify-diagnostics
// Forms whose meaning is unknown, extents that must be static, and misfits.

func.func @complex_order(%x: tensor<2xcomplex<f32>>) {
  // expected-error @+1 {{expected real elements}}
  %0 = "mps.less"(%x, %x) : (tensor<2xcomplex<f32>>, tensor<2xcomplex<f32>>) -> tensor<*xf32>
  return
}

// -----

func.func @squeeze_dynamic(%x: tensor<?x1xf32>) {
  // expected-error @+1 {{mps.squeeze: without axes, the input must have a static shape}}
  %0 = "mps.squeeze"(%x) : (tensor<?x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @dynamic_weights(%x: tensor<1x2x4x4xf32>, %w: tensor<2x2x?x1xf32>) {
  // expected-error @+1 {{mps.conv_2d: the weights must have a static shape, and axis 2 is dynamic}}
  %0 = "mps.conv_2d"(%x, %w) <{strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>, groups = 1 : ui64, data_layout = #mps.tensor_data_layout<NCHW>, weights_layout = #mps.tensor_data_layout<OIHW>}> : (tensor<1x2x4x4xf32>, tensor<2x2x?x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @dynamic_channels(%x: tensor<1x?x4x4xf32>, %w: tensor<2x2x1x1xf32>) {
  // expected-error @+1 {{the channels and groups do not match, or are dynamic}}
  %0 = "mps.conv_2d"(%x, %w) <{strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>, groups = 1 : ui64, data_layout = #mps.tensor_data_layout<NCHW>, weights_layout = #mps.tensor_data_layout<OIHW>}> : (tensor<1x?x4x4xf32>, tensor<2x2x1x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @dynamic_padding(%x: tensor<1x2x?x4xf32>, %w: tensor<2x2x1x1xf32>) {
  // expected-error @+1 {{axis 2 is dynamic, so with a stride it needs EXPLICIT or TF_VALID}}
  %0 = "mps.conv_2d"(%x, %w) <{strides = dense<[1, 1, 2, 2]> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_SAME>, groups = 1 : ui64, data_layout = #mps.tensor_data_layout<NCHW>, weights_layout = #mps.tensor_data_layout<OIHW>}> : (tensor<1x2x?x4xf32>, tensor<2x2x1x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @dynamic_coordinates(%x: tensor<1x2x4x4xf32>, %i: tensor<2x?xsi32>) {
  // expected-error @+1 {{the number of coordinates must be static}}
  %0 = "mps.gather_nd"(%x, %i) : (tensor<1x2x4x4xf32>, tensor<2x?xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @dynamic_rank(%x: tensor<1x2x4x4xf32>, %s: tensor<?xsi32>) {
  // expected-error @+1 {{a shape must be a static number of si32 or si64}}
  %0 = "mps.reshape"(%x, %s) : (tensor<1x2x4x4xf32>, tensor<?xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @unconfirmed_offsets(%x: tensor<1x2x4x4xf32>, %w: tensor<2x2x1x1xf32>) {
  // expected-error @+1 {{EXPLICIT_OFFSET is read as EXPLICIT only where}}
  %0 = "mps.conv_2d"(%x, %w) <{strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<EXPLICIT_OFFSET>, groups = 1 : ui64, data_layout = #mps.tensor_data_layout<NCHW>, weights_layout = #mps.tensor_data_layout<OIHW>}> : (tensor<1x2x4x4xf32>, tensor<2x2x1x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @which_is_the_gradient(%x: tensor<1x2x4x4xf32>) {
  %s = "mps.constant"() <{value = dense<[2, 2, 1, 1]> : tensor<4xsi32>}> : () -> tensor<4xsi32>
  // expected-error @+1 {{which operand is the gradient is unknown}}
  %0 = "mps.conv_2d_weights_gradient"(%x, %x, %s) <{strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>, groups = 1 : ui64, data_layout = #mps.tensor_data_layout<NCHW>, weights_layout = #mps.tensor_data_layout<OIHW>}> : (tensor<1x2x4x4xf32>, tensor<1x2x4x4xf32>, tensor<4xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @depthwise_channels(%x: tensor<1x2x4x4xf32>, %w: tensor<2x2x1x1xf32>) {
  // expected-error @+1 {{the channels differ}}
  %0 = "mps.depthwise_conv_3d"(%x, %w) <{strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_VALID>}> : (tensor<1x2x4x4xf32>, tensor<2x2x1x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @padding_in_a_maximum(%x: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{whether include_zero_pad lets padding win is unknown}}
  %0:2 = "mps.pooling_max"(%x) <{strides = dense<1> : tensor<4xui64>, dilation_rates = dense<1> : tensor<4xui64>, padding_style = #mps.padding_style<TF_SAME>, window_sizes = dense<[1, 1, 3, 3]> : tensor<4xui64>, include_zero_pad}> : (tensor<1x2x4x4xf32>) -> (tensor<*xf32>, tensor<*xsi32>)
  return
}

// -----

func.func @interleaved_patches(%x: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{whether a column runs by channel or by tap is unknown}}
  %0 = "mps.im_to_col"(%x) <{kernel_sizes = dense<2> : tensor<2xui64>, strides = dense<1> : tensor<2xui64>, dilation_rates = dense<1> : tensor<2xui64>, explicit_padding = dense<0> : tensor<4x2xui64>, data_layout = #mps.tensor_data_layout<NHWC>}> : (tensor<1x2x4x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @wrong_columns(%x: tensor<1x4x5xf32>) {
  %s = "mps.constant"() <{value = dense<3> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  // expected-error @+1 {{the columns are not those of that shape}}
  %0 = "mps.col_to_im"(%x, %s) <{kernel_sizes = dense<2> : tensor<2xui64>, strides = dense<1> : tensor<2xui64>, dilation_rates = dense<1> : tensor<2xui64>, explicit_padding = dense<0> : tensor<4x2xui64>, data_layout = #mps.tensor_data_layout<NCHW>}> : (tensor<1x4x5xf32>, tensor<2xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @descending_blocks(%x: tensor<1x2x4x4xf32>) {
  %a = "mps.constant"() <{value = dense<[3, 2]> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  %b = "mps.constant"() <{value = dense<0> : tensor<si32>}> : () -> tensor<si32>
  %s = "mps.constant"() <{value = dense<2> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  // expected-error @+1 {{unless the spatial axes ascend}}
  %0 = "mps.space_to_batch"(%x, %a, %b, %s) : (tensor<1x2x4x4xf32>, tensor<2xsi32>, tensor<si32>, tensor<2xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @size_without_layout(%x: tensor<1x2x4x4xf32>) {
  %s = "mps.constant"() <{value = dense<8> : tensor<2xsi32>}> : () -> tensor<2xsi32>
  // expected-error @+1 {{or a height and width that the result's type places}}
  %0 = "mps.resize"(%x, %s) <{mode = #mps.sampling_mode<nearest>}> : (tensor<1x2x4x4xf32>, tensor<2xsi32>) -> tensor<*xf32>
  return
}

// -----

func.func @scale_and_flag(%x: tensor<2xf32>) {
  %s = "mps.constant"() <{value = dense<8> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  %f = "mps.constant"() <{value = dense<4.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  // expected-error @+1 {{whether a scale or a flag places the pixels is unknown}}
  %0 = "mps.resize"(%x, %s, %f, %f) <{mode = #mps.sampling_mode<nearest>, center_result}> : (tensor<2xf32>, tensor<1xsi32>, tensor<1xf32>, tensor<1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @scale_alone(%x: tensor<2xf32>) {
  %s = "mps.constant"() <{value = dense<8> : tensor<1xsi32>}> : () -> tensor<1xsi32>
  %f = "mps.constant"() <{value = dense<4.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  // expected-error @+1 {{expected both a scale and an offset}}
  %0 = "mps.resize"(%x, %s, %f) <{mode = #mps.sampling_mode<nearest>}> : (tensor<2xf32>, tensor<1xsi32>, tensor<1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @relative_grid(%x: tensor<1x2x2x1xf32>, %g: tensor<1x2x2x2xf32>, %v: tensor<f32>) {
  // expected-error @+1 {{how relative_coordinates scales them is unknown}}
  %0 = "mps.sample_grid"(%x, %g, %v) <{layout = #mps.tensor_data_layout<NHWC>, padding_mode = #mps.padding_mode<constant>, sampling_mode = #mps.sampling_mode<bilinear>, relative_coordinates}> : (tensor<1x2x2x1xf32>, tensor<1x2x2x2xf32>, tensor<f32>) -> tensor<*xf32>
  return
}

// -----

func.func @pixel_grid(%x: tensor<1x2x2x1xf32>, %g: tensor<1x2x2x2xf32>, %v: tensor<f32>) {
  // expected-error @+1 {{where a pixel's centre lies is unknown}}
  %0 = "mps.sample_grid"(%x, %g, %v) <{layout = #mps.tensor_data_layout<NHWC>, padding_mode = #mps.padding_mode<constant>, sampling_mode = #mps.sampling_mode<bilinear>}> : (tensor<1x2x2x1xf32>, tensor<1x2x2x2xf32>, tensor<f32>) -> tensor<*xf32>
  return
}

// -----

func.func @scatter_updates(%x: tensor<1x2x4x4xf32>, %i: tensor<3xsi32>) {
  %a = "mps.constant"() <{value = dense<1> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{the updates do not fit the data and indices}}
  %0 = "mps.scatter"(%x, %x, %i, %a) <{mode = #mps.scatter_mode<set>}> : (tensor<1x2x4x4xf32>, tensor<1x2x4x4xf32>, tensor<3xsi32>, tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @too_many(%x: tensor<1x2x4x4xf32>) {
  %a = "mps.constant"() <{value = dense<1> : tensor<si32>}> : () -> tensor<si32>
  %k = "mps.constant"() <{value = dense<3> : tensor<si32>}> : () -> tensor<si32>
  // expected-error @+1 {{expected k from 0 to 2, got 3}}
  %0:2 = "mps.top_k"(%x, %a, %k) : (tensor<1x2x4x4xf32>, tensor<si32>, tensor<si32>) -> (tensor<*xf32>, tensor<*xsi32>)
  return
}

// -----

func.func @no_variable(%x: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{operand 0 is not the result of mps.variable_from_tensor}}
  "mps.assign_variable"(%x, %x) : (tensor<1x2x4x4xf32>, tensor<1x2x4x4xf32>) -> ()
  return
}

// -----

func.func @wide_levels(%x: tensor<1x2x4x4xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{cannot quantize to f16}}
  %0 = "mps.quantize"(%x, %s, %s) <{dtype = f16}> : (tensor<1x2x4x4xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
  return
}
