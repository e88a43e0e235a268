#ifndef MPSX_DIALECT
#define MPSX_DIALECT

include "mps/base.td"

def Mpsx_Dialect : Mps_BaseDialect<"mpsx"> {
  let summary = "The fused ops of Apple's MPSGraph";
}

def Mpsx_op_sdpa : Mps_BaseOp<Mpsx_Dialect, "sdpa",
    "softmax(query @ key.mT * scale + mask) @ value",
    ["query", "key", "value", "mask", "scale"], (ins)>;

// The framework's op has three more operands, optional and of unknown roles.
def Mpsx_op_quantized_matmul : Mps_BaseOp<Mpsx_Dialect, "quantized_matmul",
    "The matmul of two dequantized tensors",
    ["input", "input_scale", "input_zero_point", "input_minimum",
     "weights", "weights_scale", "weights_zero_point", "weights_minimum"],
    !con(Transposes, (ins Mps_Type:$output_type,
                          OptionalAttr<Mps_Int>:$input_quant_params_axis,
                          OptionalAttr<Mps_Int>:$weights_quant_params_axis,
                          OptionalAttr<AnyAttr>:$operandSegmentSizes))>;

#endif  // MPSX_DIALECT
