#layout = #hal.pipeline.layout<constants = 2, bindings = [#hal.pipeline.binding<storage_buffer>]>
!pair = tensor<2xi32>
hal.executable public @wrapper {
  hal.executable.variant public @elf target(<"llvm-cpu", "embedded-elf-x86_64", {cpu = "generic"}>) {
    hal.executable.export public @scale ordinal(0) layout(#layout) count(%device: !hal.device loc("a.py":1:1)) -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      hal.return %x, %y, %z : index, index, index
    } attributes {workgroup_size = [1 : index, 1 : index, 1 : index]}
    builtin.module {
      func.func @scale() {
        %bytes = hal.interface.constant.load layout(#layout) ordinal(0) : i32
        %factor = hal.interface.constant.load[1] values([3 : i32, 4 : i32]) : i32
        %0 = arith.index_castui %bytes : i32 to index
        %offset = util.assume.int %0[<umin = 64, umax = 64>, <umin = 128, umax = 128>] : index
        %in = hal.interface.binding.subspan layout(#layout) binding(0) offset(%offset) : !iree_tensor_ext.dispatch.tensor<readonly:!pair>
        %out = hal.interface.binding.subspan layout(#layout) binding(0) : !iree_tensor_ext.dispatch.tensor<writeonly:!pair>
        %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [2], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:!pair> -> !pair
        %factors = tensor.splat %factor : !pair
        %y = arith.muli %x, %factors : !pair
        iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [0], sizes = [2], strides = [1] : !pair -> !iree_tensor_ext.dispatch.tensor<writeonly:!pair>
        return
      }
    }
  }
}
