#ifndef MPS_DIALECT
#define MPS_DIALECT

include "mps/base.td"

def Mps_Dialect : Mps_BaseDialect<"mps"> {
  let summary = "The graph ops of Apple's MPSGraph";
}

// An op's mnemonic is the name of its record, without `Mps_op_`.
class Mps_Op<string meaning, list<string> operandNames, dag rest = (ins)>
    : Mps_BaseOp<Mps_Dialect, !substr(NAME, 7), meaning, operandNames, rest>;

// Sources.

def Mps_op_placeholder : Mps_Op<"An input of the graph", []>;
def Mps_op_constant : Mps_Op<"A literal", [], (ins AnyAttr:$value)>;
def Mps_op_identity : Mps_Op<"x itself", ["x"]>;
def Mps_op_read_data_from_file : Mps_Op<"A literal whose bytes are in a file", [],
    (ins Mps_String:$file_path, OptionalAttr<Mps_Int>:$offset,
         OptionalAttr<AnyAttr>:$result_type)>;

// Variables.

def Mps_op_variable_from_tensor : Mps_Op<"A variable that starts as x", ["x"]>;
def Mps_op_read_variable : Mps_Op<"What the variable holds here", ["variable"]>;
def Mps_op_assign_variable : Mps_Op<"Stores x in the variable", ["variable", "x"]> {
  let results = (outs);
}

// Elementwise ops. Their operands broadcast as in NumPy.

foreach op = [
    ["absolute", "|x|"], ["negative", "-x"], ["reciprocal", "1 / x"],
    ["square", "x * x"], ["absolute_square", "|x| * |x|"],
    ["sign", "-1, 0 or 1"], ["signbit", "Whether the sign bit is set"],
    ["square_root", "sqrt(x)"], ["reciprocal_square_root", "1 / sqrt(x)"],
    ["reverse_square_root", "1 / sqrt(x)"],
    ["exponent", "e ** x"], ["exponent_base_2", "2 ** x"],
    ["exponent_base_10", "10 ** x"], ["logarithm", "log(x)"],
    ["logarithm_base_2", "log2(x)"], ["logarithm_base_10", "log10(x)"],
    ["floor", "Rounds down"], ["ceil", "Rounds up"],
    ["truncate", "Rounds toward zero"], ["rint", "Rounds, with ties to even"],
    ["round", "Rounds, with ties away from zero"],
    ["is_nan", "Whether x is NaN"], ["is_finite", "Whether x is finite"],
    ["is_infinite", "Whether x is infinite"], ["not", "Whether x is 0"],
    ["real_part", "x.real"], ["imaginary_part", "x.imag"],
    ["conjugate", "The complex conjugate"],
    ["bitwise_not", "~x"], ["bitwise_popcount", "How many bits are set"],
    ["relu", "max(x, 0)"], ["sigmoid", "1 / (1 + exp(-x))"],
    ["swish", "x * sigmoid(x)"], ["gelu", "x * (1 + erf(x / sqrt(2))) / 2"],
    ["softplus", "log(1 + exp(x))"], ["softsign", "x / (1 + |x|)"]] in
  def Mps_op_ # op[0] : Mps_Op<op[1], ["x"]>;

foreach name = ["sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos",
                "atan", "asinh", "acosh", "atanh", "erf"] in
  def Mps_op_ # name : Mps_Op<name # "(x)", ["x"]>;

foreach op = [
    ["add", "lhs + rhs"], ["subtract", "lhs - rhs"], ["multiply", "lhs * rhs"],
    ["divide", "lhs / rhs"], ["floor_divide", "floor(lhs / rhs)"],
    ["modulo", "fmod(lhs, rhs)"], ["power", "lhs ** rhs"],
    ["atan2", "atan2(lhs, rhs)"], ["create_complex", "lhs + i * rhs"],
    ["equal", "lhs == rhs"], ["not_equal", "lhs != rhs"],
    ["less", "lhs < rhs"], ["less_equal", "lhs <= rhs"],
    ["greater", "lhs > rhs"], ["greater_equal", "lhs >= rhs"],
    ["bitwise_and", "lhs & rhs"], ["bitwise_or", "lhs | rhs"],
    ["bitwise_xor", "lhs ^ rhs"], ["bitwise_left_shift", "lhs << rhs"],
    ["bitwise_right_shift", "lhs >> rhs"]] in
  def Mps_op_ # op[0] : Mps_Op<op[1], ["lhs", "rhs"]>;

foreach name = ["and", "nand", "or", "nor", "xor", "xnor"] in
  def Mps_op_ # name : Mps_Op<"(lhs != 0) " # name # " (rhs != 0)", ["lhs", "rhs"]>;

foreach name = ["minimum", "maximum"] in
  def Mps_op_ # name : Mps_Op<"The " # name # " of two", ["lhs", "rhs"],
                           (ins Mps_Flag:$propagate_nans)>;

foreach name = ["leaky_relu", "prelu"] in
  def Mps_op_ # name : Mps_Op<"alpha * x where x < 0, else x", ["x", "alpha"]>;

def Mps_op_elu : Mps_Op<"x where x > 0, else alpha * expm1(x)", ["x", "alpha"]>;
def Mps_op_sigmoid_hard : Mps_Op<"alpha * x + beta, limited to 0 and 1",
    ["x", "alpha", "beta"]>;
def Mps_op_clamp : Mps_Op<"x, limited to low and high", ["x", "low", "high"]>;
def Mps_op_select : Mps_Op<"lhs where the condition is not 0, else rhs",
    ["condition", "lhs", "rhs"]>;

defvar ResultType = (ins Mps_Type:$resultElementType);
def Mps_op_cast : Mps_Op<"The same numbers in another type", ["x"], ResultType>;
def Mps_op_reinterpret_cast : Mps_Op<"The same bytes as another type", ["x"],
    ResultType>;

// Normalization.

def Mps_op_softmax : Mps_Op<"Softmax along an axis", ["x", "axis"]>;
def Mps_op_normalization : Mps_Op<
    "gamma * (x - mean) / sqrt(variance + epsilon) + beta",
    ["x", "mean", "variance", "gamma", "beta"], (ins Mps_Float:$epsilon)>;
def Mps_op_instance_norm : Mps_Op<"Normalizes by the statistics of some axes",
    ["x", "axes"], (ins Mps_Float:$epsilon)>;
def Mps_op_bias_add : Mps_Op<"Adds a vector along the channels", ["x", "bias"],
    (ins Mps_Keyword:$data_layout)>;

// Shapes and data movement.

defvar OptionalAxes = (ins Optional<AnyTensor>:$axes);

def Mps_op_shape : Mps_Op<"The extents", ["x"]>;
def Mps_op_size : Mps_Op<"The number of elements", ["x"]>;
def Mps_op_rank : Mps_Op<"The number of axes", ["x"]>;
def Mps_op_dimension_size : Mps_Op<"The extents of some axes", ["x", "axes"]>;
def Mps_op_transpose : Mps_Op<"Swaps two axes",
    ["x", "first_axis", "second_axis"]>;
def Mps_op_permute : Mps_Op<"Reorders the axes", ["x", "permutation"]>;
def Mps_op_reshape : Mps_Op<"The same elements in another shape", ["x", "shape"]>;
def Mps_op_flatten_2d : Mps_Op<"A matrix whose rows are the axes before this one",
    ["x", "axis"]>;
def Mps_op_expand_dims : Mps_Op<"Adds axes of extent 1", ["x", "axes"]>;
def Mps_op_squeeze : Mps_Op<"Drops axes of extent 1", ["x"], OptionalAxes>;
def Mps_op_broadcast_to : Mps_Op<"Broadcasts with a shape", ["x", "shape"]>;
def Mps_op_tile : Mps_Op<"Repeats along each axis", ["x", "multiplier"]>;
def Mps_op_reverse : Mps_Op<"Reverses some axes, or all", ["x"], OptionalAxes>;

foreach op = [["space_to_depth_2d", "into"], ["depth_to_space_2d", "out of"]] in
  def Mps_op_ # op[0] : Mps_Op<"Moves square blocks " # op[1] # " the depth axis",
      ["x", "width_axis", "height_axis", "depth_axis"],
      (ins Mps_Int:$block_size, Mps_Flag:$pixel_shuffle)>;

foreach op = [["space_to_batch", "into"], ["batch_to_space", "out of"]] in
  def Mps_op_ # op[0] : Mps_Op<"Moves blocks " # op[1] # " the batch axis",
      ["x", "spatial_axes", "batch_axis", "block_sizes"],
      (ins Mps_Flag:$pixel_shuffle)>;

def Mps_op_concat : Mps_Op<"Joins tensors along an axis", ["first"],
    (ins Variadic<AnyTensor>:$others, AnyTensor:$axis, Mps_Flag:$interleave)>;
def Mps_op_split : Mps_Op<"Cuts into pieces along an axis", ["x", "axis"],
    (ins Optional<AnyTensor>:$lengths, OptionalAttr<Mps_Int>:$num_splits)> {
  let results = (outs AnyTensor:$first, Variadic<AnyTensor>:$others);
}
def Mps_op_slice : Mps_Op<"A range of one axis", ["x", "axis", "start", "length"]>;
def Mps_op_pad : Mps_Op<"Extends each axis at both ends",
    ["x", "paddings", "value"], (ins Mps_Keyword:$paddingMode)>;

defvar SliceMasks = (ins OptionalAttr<Mps_Int>:$begin_mask,
                         OptionalAttr<Mps_Int>:$end_mask,
                         OptionalAttr<Mps_Int>:$shrink_axis_mask,
                         Mps_Flag:$end_is_size);
def Mps_op_strided_slice : Mps_Op<"A Python slice of every axis",
    ["x", "begin", "end", "strides"], SliceMasks>;
def Mps_op_strided_slice_update : Mps_Op<"x with a strided slice replaced",
    ["x", "update", "begin", "end", "strides"], SliceMasks>;

// Indexing.

defvar Wrapping = (ins Mps_Flag:$allow_negative_indices);
defvar BatchedWrapping = !con(Wrapping, (ins OptionalAttr<Mps_Int>:$batch_dims));

def Mps_op_gather : Mps_Op<"The slices at the indices along an axis",
    ["x", "indices", "axis"], BatchedWrapping>;
def Mps_op_gather_nd : Mps_Op<"The slices at each row of coordinates",
    ["x", "indices"], BatchedWrapping>;
def Mps_op_gather_along_axis : Mps_Op<"An element for each index",
    ["x", "indices", "axis"], Wrapping>;
def Mps_op_one_hot : Mps_Op<"A new axis with 1 at the index and 0 elsewhere",
    ["indices", "depth", "axis"], ResultType>;
def Mps_op_get_coordinates : Mps_Op<"Each element's position along an axis",
    ["shape", "axis"], (ins OptionalAttr<Mps_Type>:$resultElementType)>;
def Mps_op_band_part : Mps_Op<"Zero outside a band of diagonals",
    ["x", "lower", "upper"]>;

// Scatters, sorts and scans.

defvar Mode = (ins Mps_Keyword:$mode);

def Mps_op_scatter : Mps_Op<"Combines slices into those at the indices",
    ["data", "updates", "indices", "axis"], Mode>;
def Mps_op_scatter_nd : Mps_Op<"Combines slices into those at the coordinates",
    ["data", "updates", "indices"],
    !con(Mode, (ins OptionalAttr<Mps_Int>:$batch_dims))>;
def Mps_op_scatter_along_axis : Mps_Op<"Combines an element for each index",
    ["data", "updates", "indices", "axis"], Mode>;

let results = (outs AnyTensor:$result, AnyTensor:$indices) in {
  def Mps_op_sort : Mps_Op<"The elements in order, and where they were",
      ["x", "axis"], (ins Mps_Flag:$descending)>;
  def Mps_op_top_k : Mps_Op<"The k largest elements, and where they were",
      ["x", "axis", "k"], (ins Mps_Flag:$smallest)>;
}

def Mps_op_non_zero : Mps_Op<"The coordinates of each element that is not 0", ["x"]>;

foreach name = ["sum", "product", "minimum", "maximum"] in
  def Mps_op_cumulative_ # name : Mps_Op<"The running " # name # " along an axis",
      ["x", "axis"], (ins Mps_Flag:$exclusive, Mps_Flag:$reverse)>;

// Reductions.

class Mps_Reduction<string what, dag more = (ins)>
    : Mps_Op<"The " # what # " over some axes, or all", ["x"],
             !con(OptionalAxes, (ins Mps_Flag:$keep_dims), more)>;

foreach name = ["sum", "prod", "mean", "variance", "logsumexp", "argmin",
                "argmax", "and", "or"] in
  def Mps_op_reduction_ # name : Mps_Reduction<name>;

foreach name = ["min", "max"] in
  def Mps_op_reduction_ # name : Mps_Reduction<name, (ins Mps_Flag:$propagate_nans)>;

// Products, convolutions and pooling.

def Mps_op_matmul : Mps_Op<
    "lhs @ rhs, after swapping the last two axes of each flagged operand",
    ["lhs", "rhs"], Transposes>;

defvar Window = (ins Mps_Ints:$strides, Mps_Ints:$dilation_rates,
                     Mps_Keyword:$padding_style,
                     OptionalAttr<Mps_Ints>:$explicit_padding);
defvar Convolution = !con(Window, (ins Mps_Keyword:$data_layout,
                                       Mps_Keyword:$weights_layout));
defvar GroupedConvolution = !con(Convolution, (ins Mps_Int:$groups));
defvar Pool = !con(Window, (ins Mps_Ints:$window_sizes, Mps_Flag:$ceil_mode,
                                Mps_Flag:$include_zero_pad));

foreach rank = ["2", "3"] in
  def Mps_op_conv_ # rank # "d" : Mps_Op<"Cross-correlates " # rank # " axes",
      ["x", "weights"], GroupedConvolution>;

def Mps_op_conv_2d_data_gradient : Mps_Op<"The adjoint of conv_2d on that shape",
    ["y", "weights", "shape"], GroupedConvolution>;
def Mps_op_conv_2d_weights_gradient : Mps_Op<"The adjoint of conv_2d in its weights",
    ["y", "x", "shape"], GroupedConvolution>;
def Mps_op_depthwise_conv_3d : Mps_Op<"Cross-correlates each channel alone",
    ["x", "weights"], !con(Window, (ins OptionalAttr<Mps_Int>:$channelAxis))>;
def Mps_op_depthwise_conv_2d : Mps_Op<"Cross-correlates each channel alone",
    ["x", "weights"], Convolution>;

def Mps_op_pooling_average : Mps_Op<"Each window's mean", ["x"], Pool>;
def Mps_op_pooling_l2_norm : Mps_Op<"Each window's Euclidean length", ["x"], Pool>;
def Mps_op_pooling_max : Mps_Op<"Each window's maximum, and its place", ["x"],
    !con(Pool, (ins OptionalAttr<Mps_Keyword>:$indices_mode,
                    OptionalAttr<Mps_Type>:$indices_result_type))> {
  let results = (outs AnyTensor:$result, AnyTensor:$indices);
}

defvar Patches = (ins Mps_Ints:$kernel_sizes, Mps_Ints:$strides,
                      Mps_Ints:$dilation_rates, Mps_Ints:$explicit_padding,
                      Mps_Keyword:$data_layout);

def Mps_op_im_to_col : Mps_Op<"A column for each patch", ["x"], Patches>;
def Mps_op_col_to_im : Mps_Op<"The sum of the columns, each at its patch",
    ["x", "shape"], Patches>;

// Resampling.

defvar Sampling = (ins Mps_Flag:$align_corners,
                       OptionalAttr<Mps_Keyword>:$nearest_rounding_mode);

def Mps_op_resize : Mps_Op<"Resamples to another shape", ["x", "size"],
    !con((ins Variadic<AnyTensor>:$scale_and_offset, Mps_Flag:$center_result,
              OptionalAttr<AnyAttr>:$operandSegmentSizes), Mode, Sampling)>;
def Mps_op_sample_grid : Mps_Op<"Samples images at coordinates",
    ["x", "coordinates", "value"],
    !con((ins Mps_Keyword:$layout, Mps_Keyword:$padding_mode,
              Mps_Keyword:$sampling_mode, Mps_Flag:$normalize_coordinates,
              Mps_Flag:$relative_coordinates), Sampling)>;

// Quantization.

defvar Axis = (ins OptionalAttr<Mps_Int>:$axis);
defvar Quantization = !con(Axis, (ins Mps_Type:$dtype));

def Mps_op_quantize : Mps_Op<"round(x / scale) + zero_point, limited to dtype",
    ["x", "scale", "zero_point"], Quantization>;
def Mps_op_dequantize : Mps_Op<"(x - zero_point) * scale + minimum",
    ["x", "scale", "zero_point", "minimum"], Quantization>;
def Mps_op_dequantize_lut : Mps_Op<"table[x]", ["x", "table"], Axis>;

#endif  // MPS_DIALECT
