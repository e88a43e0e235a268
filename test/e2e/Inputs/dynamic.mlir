!m = tensor<?x?xf32>
!v = tensor<?xf32>
#all = affine_map<(i, j) -> (i, j)>

func.func private @zeros(%rows: index, %columns: index) -> !m {
  %zero = arith.constant 0.0 : f32
  %r = tensor.splat %zero[%rows, %columns] : !m
  return %r : !m
}

func.func private @extents(%x: !m) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %x, %c0 : !m
  %columns = tensor.dim %x, %c1 : !m
  return %rows, %columns : index, index
}

func.func @matmul(%a: !m, %b: !m, %c: !m) -> !m {
  %r = linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m) -> !m
  return %r : !m
}

func.func @matmul_i8(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>, %c: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xi8>, tensor<?x?xi8>) outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}

func.func @matmul_transposed_f16(%a: tensor<?x?xf16>, %b: tensor<?x?xf16>, %c: !m) -> !m {
  %r = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<?x?xf16>, tensor<?x?xf16>) outs(%c : !m) -> !m
  return %r : !m
}

func.func @matvec(%a: !m, %x: !v, %y: !v) -> !v {
  %r = linalg.matvec ins(%a, %x : !m, !v) outs(%y : !v) -> !v
  return %r : !v
}

func.func @vecmat(%x: !v, %a: !m, %y: !v) -> !v {
  %r = linalg.vecmat ins(%x, %a : !v, !m) outs(%y : !v) -> !v
  return %r : !v
}

// The weight, 3 * k - n, is made and packed once.
func.func @layer(%x: tensor<?x?x37xf32>, %c: tensor<?x?x21xf32>) -> tensor<?x?x21xf32> {
  %w = tensor.generate {
  ^bb0(%k: index, %n: index):
    %i = affine.apply affine_map<(k, n) -> (3 * k - n)>(%k, %n)
    %int = arith.index_cast %i : index to i32
    %float = arith.sitofp %int : i32 to f32
    tensor.yield %float : f32
  } : tensor<37x21xf32>
  %r = linalg.contract indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (k, n)>, affine_map<(b, m, n, k) -> (b, m, n)>]
      ins(%x, %w : tensor<?x?x37xf32>, tensor<37x21xf32>) outs(%c : tensor<?x?x21xf32>) -> tensor<?x?x21xf32>
  return %r : tensor<?x?x21xf32>
}

func.func @large_layer(%x: tensor<?x515xf32>, %c: tensor<?x301xf32>) -> tensor<?x301xf32> {
  %w = tensor.generate {
  ^bb0(%k: index, %n: index):
    %i = affine.apply affine_map<(k, n) -> ((k + 2 * n) mod 7)>(%k, %n)
    %int = arith.index_cast %i : index to i32
    %float = arith.sitofp %int : i32 to f32
    tensor.yield %float : f32
  } : tensor<515x301xf32>
  %r = linalg.matmul ins(%x, %w : tensor<?x515xf32>, tensor<515x301xf32>) outs(%c : tensor<?x301xf32>) -> tensor<?x301xf32>
  return %r : tensor<?x301xf32>
}

func.func @add(%x: !m, %y: !m) -> !m {
  %r = arith.addf %x, %y : !m
  return %r : !m
}

func.func @scale_by_width(%x: !m) -> !m {
  %r = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%x : !m) {
  ^bb0(%element: f32):
    %c1 = arith.constant 1 : index
    %n = tensor.dim %x, %c1 : !m
    %int = arith.index_cast %n : index to i64
    %float = arith.sitofp %int : i64 to f32
    %product = arith.mulf %element, %float : f32
    linalg.yield %product : f32
  } -> !m
  return %r : !m
}

func.func @diagonal(%x: !m, %y: !v) -> !v {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : !m) outs(%y : !v) {
  ^bb0(%element: f32, %out: f32):
    linalg.yield %element : f32
  } -> !v
  return %r : !v
}

func.func @convolve(%x: !v, %w: !v, %y: !v) -> !v {
  %r = linalg.conv_1d ins(%x, %w : !v, !v) outs(%y : !v) -> !v
  return %r : !v
}

func.func @concat(%x: !m, %y: !m) -> !m {
  %r = tensor.concat dim(1) %x, %y, %x, %y, %x : (!m, !m, !m, !m, !m) -> !m
  return %r : !m
}

func.func @pad(%x: !m, %n: index) -> !m {
  %seven = arith.constant 7.0 : f32
  %r = tensor.pad %x low[1, %n] high[%n, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %seven : f32
  } : !m to !m
  return %r : !m
}

func.func @first_columns(%x: !m, %n: index) -> !m {
  %rows, %columns = call @extents(%x) : (!m) -> (index, index)
  %r = tensor.extract_slice %x[0, 0] [%rows, %n] [1, 1] : !m to !m
  return %r : !m
}

func.func @row(%x: !m, %i: index) -> !v {
  %rows, %columns = call @extents(%x) : (!m) -> (index, index)
  %r = tensor.extract_slice %x[%i, 0] [1, %columns] [1, 1] : !m to !v
  return %r : !v
}

func.func @insert(%x: !m, %n: index) -> !m {
  %rows, %columns = call @extents(%x) : (!m) -> (index, index)
  %height = arith.addi %rows, %n : index
  %width = arith.addi %columns, %n : index
  %zeros = call @zeros(%height, %width) : (index, index) -> !m
  %r = tensor.insert_slice %x into %zeros[%n, 0] [%rows, %columns] [1, 1] : !m into !m
  return %r : !m
}

func.func @regroup(%x: !m, %rows: index, %columns: index) -> !m {
  %flat = tensor.collapse_shape %x [[0, 1]] : !m into !v
  %negated = arith.negf %flat : !v
  %r = tensor.expand_shape %negated [[0, 1]] output_shape [%rows, %columns] : !v into !m
  return %r : !m
}

func.func @reshape(%x: !v, %shape: tensor<2xi32>) -> !m {
  %r = tensor.reshape %x(%shape) : (!v, tensor<2xi32>) -> !m
  return %r : !m
}

func.func @cast(%x: !m) -> tensor<4x6xf32> {
  %r = tensor.cast %x : !m to tensor<4x6xf32>
  return %r : tensor<4x6xf32>
}

func.func @gather(%x: !m, %indices: tensor<?x1xindex>) -> !m {
  %r = tensor.gather %x[%indices] gather_dims([0]) : (!m, tensor<?x1xindex>) -> !m
  return %r : !m
}

func.func @pack(%x: !m, %tile: index, %packed: tensor<?x?x?xf32>) -> (tensor<?x?x?xf32>, !m) {
  %nine = arith.constant 9.0 : f32
  %p = linalg.pack %x padding_value(%nine : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0] inner_tiles = [%tile]
      into %packed : !m -> tensor<?x?x?xf32>
  %negated = arith.negf %p : tensor<?x?x?xf32>
  %u = linalg.unpack %negated outer_dims_perm = [1, 0] inner_dims_pos = [0] inner_tiles = [%tile]
      into %x : tensor<?x?x?xf32> -> !m
  return %p, %u : tensor<?x?x?xf32>, !m
}
