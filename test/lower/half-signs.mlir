// A function that ends by copying the sign of a value rounded in the same kernel.
// RUN: tc-compile %s --target=rocm:gfx942 --emit=asm | FileCheck %s

// CHECK: global_store_dwordx4
func.func @sign(%x: tensor<9xf16>, %n: tensor<i64>) -> tensor<9xbf16> {
  %empty = tensor.empty() : tensor<9xbf16>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x, %n : tensor<9xf16>, tensor<i64>) outs(%empty : tensor<9xbf16>) {
  ^bb0(%element: f16, %count: i64, %out: bf16):
    %shift = arith.sitofp %count : i64 to f16
    %less = arith.subf %element, %shift : f16
    %wide = arith.extf %less : f16 to f32
    %half = arith.truncf %wide : f32 to bf16
    %angle = math.atan %half : bf16
    linalg.yield %angle : bf16
  } -> tensor<9xbf16>
  return %y : tensor<9xbf16>
}
