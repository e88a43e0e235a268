// A kernel that has all that a launch can have. It sums the first 32 columns of
// each tile of 8 rows, which a tensor map brings into dynamic shared memory, and
// notes the number of blocks beside each sum.
module attributes {tc.stage = "vector", tc.target = "sim:sm_90a"} {
  func.func @main(%x: tensor<?x?xf32>) -> (tensor<12x32xf32>, tensor<12x32xi64>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
    %columns = tensor.dim %x, %c1 : tensor<?x?xf32>
    %y:2 = tc.launch @sum_tiles(%x, %rows, %columns)
        : (tensor<?x?xf32>, index, index) -> (tensor<12x32xf32>, tensor<12x32xi64>)
    return %y#0, %y#1 : tensor<12x32xf32>, tensor<12x32xi64>
  }
  module @sum_tiles attributes {tc.launch_info = {
      arguments = 5, tasks = 12, block_size = 32, cluster_size = 2, persistent = 1,
      shared_bytes = 102400, shared_alignment = 1024,
      tensor_maps = [{argument = 0, element_bytes = 4, box = array<i64: 32, 8>,
                      steps = array<i64: 1, 1>, swizzle_bytes = 0}]}} {
    tc.launch_size {
    ^bb0(%x: i64, %rows: i64, %columns: i64):
      %zero = arith.constant 0 : i64
      %tiles = arith.constant 12 : i64
      tc.yield %tiles, %zero, %zero, %zero, %columns, %rows, %columns
          : i64, i64, i64, i64, i64, i64, i64
    }
    func.func @sum_tiles(%x: !llvm.ptr<1>, %rows: i64, %columns: i64, %sums: !llvm.ptr<1>,
                         %counts: !llvm.ptr<1>, %error: !llvm.ptr<1>, %blocks: i64,
                         %map: !llvm.ptr) attributes {nvvm.minctasm = 1 : i32} {
      %false = arith.constant false
      %no_mask = arith.constant 0 : i16
      %no_hint = arith.constant 0 : i64
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c8 = arith.constant 8 : i32
      %c12 = arith.constant 12 : i32
      %c32 = arith.constant 32 : i32
      %c256 = arith.constant 256 : i32
      %tile_bytes = arith.constant 1024 : i32
      %zero = arith.constant 0.0 : f32
      %block_id = gpu.block_id x
      %thread_id = gpu.thread_id x
      %block = arith.index_cast %block_id : index to i32
      %thread = arith.index_cast %thread_id : index to i32
      %step = arith.trunci %blocks : i64 to i32
      %leads = arith.cmpi eq, %thread, %c0 : i32
      %barrier = tc.shared_memory : !llvm.ptr<3>
      %tile = llvm.getelementptr %barrier[101376] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i8
      %target = llvm.addrspacecast %tile : !llvm.ptr<3> to !llvm.ptr<7>
      scf.if %leads {
        nvvm.mbarrier.init %barrier, %c1 : !llvm.ptr<3>, i32
        nvvm.fence.mbarrier.init
      }
      scf.for %task = %block to %c12 step %step iter_args(%phase = %c0) -> i32 : i32 {
        gpu.barrier
        scf.if %leads {
          %row = arith.muli %task, %c8 : i32
          llvm.call_intrinsic "llvm.nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta"(
              %barrier, %tile_bytes) : (!llvm.ptr<3>, i32) -> i64
          llvm.call_intrinsic "llvm.nvvm.cp.async.bulk.tensor.g2s.tile.2d"(
              %target, %barrier, %map, %c0, %row, %no_mask, %no_hint, %false, %false, %c0)
              : (!llvm.ptr<7>, !llvm.ptr<3>, !llvm.ptr, i32, i32, i16, i64, i1, i1, i32) -> ()
        }
        scf.while : () -> () {
          %done = llvm.call_intrinsic "llvm.nvvm.mbarrier.try.wait.parity.scope.cta.space.cta"(
              %barrier, %phase) : (!llvm.ptr<3>, i32) -> i1
          %waits = arith.cmpi eq, %done, %false : i1
          scf.condition(%waits)
        } do {
          scf.yield
        }
        %sum = scf.for %i = %thread to %c256 step %c32 iter_args(%so_far = %zero) -> f32 : i32 {
          %address = llvm.getelementptr %tile[%i] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f32
          %term = llvm.load %address : !llvm.ptr<3> -> f32
          %next = arith.addf %so_far, %term : f32
          scf.yield %next : f32
        }
        %first = arith.muli %task, %c32 : i32
        %place = arith.addi %first, %thread : i32
        %sum_address = llvm.getelementptr %sums[%place] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
        llvm.store %sum, %sum_address : f32, !llvm.ptr<1>
        %count_address = llvm.getelementptr %counts[%place] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i64
        llvm.store %blocks, %count_address : i64, !llvm.ptr<1>
        %other = arith.xori %phase, %c1 : i32
        scf.yield %other : i32
      }
      return
    }
  }
}
