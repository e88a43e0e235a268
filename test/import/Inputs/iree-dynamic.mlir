#layout = #hal.pipeline.layout<constants = 4, bindings = [#hal.pipeline.binding<storage_buffer>]>
!matrix = tensor<?x?xf32>
!input = !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x?xf32>>
!output = !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?x?xf32>>
!counts = !flow.dispatch.tensor<writeonly:tensor<?xi32>>

// The arguments give three extents; the fourth push constant stays a scalar.
func.func @dispatch() {
  %c0 = arith.constant 0 : index
  %0 = hal.interface.constant.load layout(#layout) ordinal(0) : i32
  %1 = hal.interface.constant.load layout(#layout) ordinal(1) : index
  %2 = hal.interface.constant.load layout(#layout) ordinal(2) : index
  %3 = hal.interface.constant.load layout(#layout) ordinal(3) : i32
  %rows = arith.index_castui %0 : i32 to index
  %length = arith.index_castui %3 : i32 to index
  %known:3 = util.assume.int %rows<umin = 0>, %1<umax = 99>, %length<udiv = 1> : index, index, index
  %m = iree_tensor_ext.dispatch.workload.ordinal %known#0, 0 : index
  %k = iree_tensor_ext.dispatch.workload.ordinal %known#1, 1 : index
  %n = flow.dispatch.workload.ordinal %2, 2 : index
  %a = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) offset(%c0) flags("ReadOnly|Indirect") : !input{%m, %k}
  %b = hal.interface.binding.subspan layout(#layout) binding(1) : !input{%k, %n}
  %c = hal.interface.binding.subspan layout(#layout) binding(2) offset(%c0) : !output{%m, %n}
  %untied = hal.interface.binding.subspan layout(#layout) binding(3) : !counts{%known#2}
  %d = flow.dispatch.tie_shape %untied : !counts{%known#2}
  %x = iree_tensor_ext.dispatch.tensor.load %a, offsets = [0, 0], sizes = [%m, %k], strides = [1, 1] : !input{%m, %k} -> !matrix
  %y = iree_tensor_ext.dispatch.tensor.load %b, offsets = [0, 0], sizes = [%k, %n], strides = [1, 1] : !input{%k, %n} -> !matrix
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m, %n] : !matrix
  %z = linalg.matmul ins(%x, %y : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  iree_tensor_ext.dispatch.tensor.store %z, %c, offsets = [0, 0], sizes = [%m, %n], strides = [1, 1] : !matrix -> !output{%m, %n}
  %count = arith.index_cast %m : index to i32
  %first = tensor.splat %count : tensor<1xi32>
  flow.dispatch.tensor.store %first, %d, offsets = [0], sizes = [1], strides = [1] : tensor<1xi32> -> !counts{%known#2}
  return
}

util.func public @parts(%buffer: !hal.buffer) -> tensor<2xi32> {
  %c8 = arith.constant 8 : index
  %low = hal.tensor.import %buffer : !hal.buffer -> tensor<2xi32>
  %high = hal.tensor.import consume %buffer offset(%c8) "high" : !hal.buffer -> tensor<2xi32>
  %sum = arith.addi %low, %high : tensor<2xi32>
  util.return %sum : tensor<2xi32>
}

func.func @expand(%x: !matrix) -> tensor<?x3x?x1xf32> {
  %y = tensor.expand_shape %x [[0, 1], [2, 3]] : !matrix into tensor<?x3x?x1xf32>
  return %y : tensor<?x3x?x1xf32>
}

func.func @fft(%x: tensor<?xf32>, %stage: index) -> tensor<?xf32> {
  %y:2 = iree_linalg_ext.fft ins(%stage : index) outs(%x, %x : tensor<?xf32>, tensor<?xf32>) : tensor<?xf32>, tensor<?xf32>
  return %y#0 : tensor<?xf32>
}
