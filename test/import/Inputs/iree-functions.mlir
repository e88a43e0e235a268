!matrix = tensor<2x2xf32>
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>
module @module attributes {stream.affinity.default = #hal.device.affinity<@device>} {
  util.global private @device = #hal.device.target<"local"> : !hal.device
  util.global private @unused = #stream.parameter.named<"net"::"w"> : tensor<4xf32>
  util.global private @bias {inlining_policy = #util.inline.never} = dense<[10.0, 20.0]> : tensor<2xf32>
  util.global private mutable @stripped = #util.byte_pattern<5> : tensor<3xi16>
  util.global private @zeros = #util.uninitialized : tensor<2xf32>
  util.global private @flags = #util.byte_pattern<1> : tensor<9xi1>
  util.global private @count : i32 = 7 : i32
  ml_program.global public mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
  ml_program.global private @one(dense<1> : tensor<i32>) : tensor<i32>

  util.func public @run$async(%view: !hal.buffer_view, %wait: !hal.fence, %signal: !hal.fence)
      -> (!hal.buffer_view, !hal.buffer_view)
      attributes {inlining_policy = #util.inline.never, iree.abi.model = "coarse-fences", iree.abi.stub} {
    %x = hal.tensor.import on(#hal.device.promise<@device>) wait(%wait) => consume %view "x" : !hal.buffer_view -> !matrix
    %rows = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
    %n = util.assume.int %rows<umin = 1, umax = 96, udiv = 2> : index
    %bias = util.global.load immutable @bias : tensor<2xf32>
    %empty = flow.tensor.alloca : tensor<?x2xf32>{%n}
    %wide = linalg.broadcast ins(%bias : tensor<2xf32>) outs(%empty : tensor<?x2xf32>) dimensions = [0]
    %static = tensor.cast %wide : tensor<?x2xf32> to !matrix
    %sum = arith.addf %x, %static : !matrix
    %stripped = util.global.load @stripped : tensor<3xi16>
    %ready:2 = hal.tensor.barrier join(%sum, %stripped : !matrix, tensor<3xi16>) => %signal : !hal.fence
    %0 = hal.tensor.export %ready#0 "y" : !matrix -> !hal.buffer_view
    %1 = hal.tensor.export %ready#1 : tensor<3xi16> -> !hal.buffer_view
    util.return %0, %1 : !hal.buffer_view, !hal.buffer_view
  }
  util.func public @run(%view: !hal.buffer_view {iree.abi.name = "x"}) -> (!hal.buffer_view, !hal.buffer_view) {
    %null = util.null : !hal.fence
    %c0 = arith.constant 0 : index
    %forever = arith.constant -1 : i32
    %device = hal.devices.get %c0 : !hal.device
    %fence = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    %views:2 = util.call @run$async(%view, %null, %fence)
        : (!hal.buffer_view, !hal.fence, !hal.fence) -> (!hal.buffer_view, !hal.buffer_view)
    %status = hal.fence.await until([%fence]) timeout_millis(%forever) flags("None") : i32
    util.return %views#0, %views#1 : !hal.buffer_view, !hal.buffer_view
  }

  util.func public @alone$async(%view: !hal.buffer_view, %storage: !hal.buffer {iree.abi.output = 0 : index},
                                %scratch: !hal.buffer, %signal: !hal.fence) -> !hal.buffer_view {
    %x = hal.tensor.import %view : !hal.buffer_view -> tensor<4xui8> as tensor<i32>
    %one = ml_program.global_load_const @one : tensor<i32>
    %sum = arith.addi %x, %one : tensor<i32>
    %0 = hal.tensor.alias %sum : tensor<i32> to %storage : !hal.buffer
    %1 = hal.tensor.transients %0 : tensor<i32> from %scratch : !hal.buffer
    hal.fence.signal<%signal : !hal.fence>
    %2 = hal.tensor.export %1 : tensor<ui32> as tensor<i32> -> !hal.buffer_view
    util.return %2 : !hal.buffer_view
  }

  func.func @old(%view: !iree_input.buffer_view) -> !iree_input.buffer_view {
    %x = iree_input.cast.buffer_view_to_tensor %view : !iree_input.buffer_view -> !matrix
    %y = arith.negf %x : !matrix
    %0 = iree_input.cast.tensor_to_buffer_view %y : !matrix -> !iree_input.buffer_view
    return %0 : !iree_input.buffer_view
  }

  func.func @dispatch() attributes {translation_info = #iree_codegen.translation_info<pipeline = None>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %out = hal.interface.binding.subspan layout(#layout) binding(2) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x2xi32>>
    %second = hal.interface.binding.subspan layout(<constants = 0, bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">], flags = Indirect>)
        binding(0) alignment(64) offset(%c64) flags("ReadOnly|Indirect") : !flow.dispatch.tensor<readonly:tensor<2xi32>>
    %first = hal.interface.binding.subspan set(0) binding(0) type(storage_buffer) offset(%c0) alignment(64) : !flow.dispatch.tensor<readonly:tensor<2xi32>>
    %both = hal.interface.binding.subspan layout(#layout) binding(1) flags(Indirect) : !flow.dispatch.tensor<readwrite:tensor<4xi32>>
    %a = flow.dispatch.tensor.load %first, offsets = [], sizes = [], strides = [] : !flow.dispatch.tensor<readonly:tensor<2xi32>> -> tensor<2xi32>
    %b = flow.dispatch.tensor.load %second, offsets = [0], sizes = [2], strides = [1] : !flow.dispatch.tensor<readonly:tensor<2xi32>> -> tensor<2xi32>
    %c = flow.dispatch.tensor.load %both, offsets = [%c1], sizes = [2], strides = [1] : !flow.dispatch.tensor<readwrite:tensor<4xi32>> -> tensor<2xi32>
    %less = linalg.sub {lowering_config = #iree_cpu.lowering_config<distribution = [2]>}
        ins(%a, %b : tensor<2xi32>, tensor<2xi32>) outs(%a : tensor<2xi32>) -> tensor<2xi32>
    %sum = arith.addi %less, %c : tensor<2xi32>
    flow.dispatch.tensor.store %sum, %both, offsets = [1], sizes = [2], strides = [2] : tensor<2xi32> -> !flow.dispatch.tensor<readwrite:tensor<4xi32>>
    %again = flow.dispatch.tensor.load %both, offsets = [1], sizes = [2], strides = [2] : !flow.dispatch.tensor<readwrite:tensor<4xi32>> -> tensor<2xi32>
    iree_tensor_ext.dispatch.tensor.store %again, %out, offsets = [%c1, 0], sizes = [1, 2], strides = [1, 1]
        : tensor<2xi32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<2x2xi32>>
    return
  }

  func.func @checks() {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %x = flow.tensor.dynamic_constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !matrix -> tensor<?x?xf32>
    %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
    %two = util.unfoldable_constant 2 : index
    %sizes:2 = util.assume.int %rows[<umax = 8>, <udiv = 2>], %two[<umin = 1>, <umin = 2>] : index, index
    %one = arith.constant 1.0 : f32
    %ones = flow.tensor.splat %one : tensor<?x?xf32>{%sizes#0, %sizes#1}
    %product = linalg.matmul ins(%x, %x : tensor<?x?xf32>, tensor<?x?xf32>) outs(%ones : tensor<?x?xf32>) -> tensor<?x?xf32>
    %hidden = util.optimization_barrier %product : tensor<?x?xf32>
    %row = flow.tensor.slice %x[%c0, %c0 for %c1, %two] : tensor<?x?xf32>{%rows, %two} -> tensor<1x?xf32>{%two}
    %updated = flow.tensor.update %row, %hidden[%c1, %c0] : tensor<1x?xf32>{%two} -> %hidden as tensor<?x?xf32>{%rows, %two}
    %four = arith.muli %rows, %two : index
    %flat = flow.tensor.reshape %updated : tensor<?x?xf32>{%rows, %two} -> tensor<?x1xf32>{%four}
    %want = flow.tensor.dynamic_constant dense<[[8.0], [11.0], [1.0], [2.0]]> : tensor<4x1xf32> -> tensor<?x1xf32>
    check.expect_eq(%flat, %want) : tensor<?x1xf32>

    %zeros = util.global.load @zeros : tensor<2xf32>
    %near = flow.tensor.constant dense<0.25> : tensor<2xf32>
    %device = hal.devices.get %c0 : !hal.device
    check.expect_almost_eq<%device>(%zeros, %near, tolerance 0.5) : tensor<2xf32>
    %flags = util.global.load @flags : tensor<9xi1>
    check.expect_all_true<%device>(%flags) : tensor<9xi1>
    %count = util.global.load @count : i32
    check.expect_eq_const(%count, 7 : i32) : i32
    return
  }
}
