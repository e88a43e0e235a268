// Run by test_flow.py.
!v = tensor<?xf32>
!m = tensor<?x?xf32>

func.func @grows(%x: !v, %n: index) -> !v {
  %r = affine.for %i = 0 to %n iter_args(%t = %x) -> !v {
    %longer = tensor.concat dim(0) %t, %x : (!v, !v) -> !v
    affine.yield %longer : !v
  }
  return %r : !v
}

func.func @select(%x: !v, %y: !v, %first: i1) -> !v {
  %r = arith.select %first, %x, %y : !v
  return %r : !v
}

func.func @tiles(%x: !v) -> !v {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !v
  %r = scf.forall (%i) = (0) to (%n) step (4) shared_outs(%out = %x) -> !v {
    %size = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%n]
    %part = tensor.extract_slice %out[%i] [%size] [1] : !v to !v
    %negated = arith.negf %part : !v
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %negated into %out[%i] [%size] [1] : !v into !v
    }
  }
  return %r : !v
}

// A row that no column reads is not checked.
func.func @embedding(%table: !m, %rows: tensor<?xi32>) -> !m {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %rows, %c0 : tensor<?xi32>
  %width = tensor.dim %table, %c1 : !m
  %e = tensor.empty(%n, %width) : !m
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<?xi32>) outs(%e : !m) {
  ^bb0(%row: i32, %out: f32):
    %i = arith.index_cast %row : i32 to index
    %j = linalg.index 1 : index
    %height = tensor.dim %table, %c0 : !m
    %inside = arith.cmpi ult, %i, %height : index
    cf.assert %inside, "no such row"
    %found = tensor.extract %table[%i, %j] : !m
    linalg.yield %found : f32
  } -> !m
  return %r : !m
}

func.func @row_sums(%a: memref<?x?xf32>, %y: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %y, %c0 : memref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    %width = memref.dim %a, %c1 : memref<?x?xf32>
    scf.for %j = %c0 to %width step %c1 {
      %e = memref.load %a[%i, %j] : memref<?x?xf32>
      %sum = memref.load %y[%i] : memref<?xf32>
      %next = arith.addf %e, %sum : f32
      memref.store %next, %y[%i] : memref<?xf32>
    }
  }
  return
}

func.func @copy(%a: memref<?xf32>, %b: memref<?xf32>) {
  memref.copy %a, %b : memref<?xf32> to memref<?xf32>
  return
}

// Upstream takes this op for its input, whatever the output's extent.
func.func @generic_copy(%a: memref<?xf32>, %b: memref<?xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%a : memref<?xf32>) outs(%b : memref<?xf32>) {
  ^bb0(%e: f32, %out: f32):
    linalg.yield %e : f32
  }
  return
}

func.func @fill_start(%a: memref<?x?xf32>, %n: index) {
  %one = arith.constant 1.0 : f32
  %flat = memref.collapse_shape %a [[0, 1]] : memref<?x?xf32> into memref<?xf32>
  %part = memref.subview %flat[0] [%n] [1] : memref<?xf32> to memref<?xf32, strided<[1]>>
  linalg.fill ins(%one : f32) outs(%part : memref<?xf32, strided<[1]>>)
  return
}

util.global private mutable @history : !v = dense<[5.0]> : tensor<1xf32>
util.func public @remember(%x: !v) -> !v {
  %old = util.global.load @history : !v
  %new = tensor.concat dim(0) %old, %x : (!v, !v) -> !v
  util.global.store %new, @history : !v
  util.return %new : !v
}

util.func public @handles(%view: !hal.buffer_view) -> !hal.buffer_view {
  %c2 = arith.constant 2 : index
  %given = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
  %n = util.assume.int %given<umin = 1, umax = 96> : index
  %x = hal.tensor.import %view "x" : !hal.buffer_view -> tensor<?x2xf32>{%n}
  %tied = flow.tensor.tie_shape %x : tensor<?x2xf32>{%n}
  %negated = arith.negf %tied : tensor<?x2xf32>
  %kept = hal.tensor.alias %negated : tensor<?x2xf32>{%n} to %view : !hal.buffer_view
  %count = arith.muli %n, %c2 : index
  %flat = flow.tensor.reshape %kept : tensor<?x2xf32>{%n} -> !v{%count}
  %r = hal.tensor.export %flat : !v{%count} -> !hal.buffer_view
  util.return %r : !hal.buffer_view
}

// The first `n` of `x`, after one 7 and before another.
util.func public @flow_ops(%x: !v, %n: index) -> (!v, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %seven = arith.constant 7.0 : f32
  %all = tensor.dim %x, %c0 : !v
  %wider = arith.addi %n, %c2 : index
  %part = flow.tensor.slice %x[%c0 for %n] : !v{%all} -> !v{%n}
  %sevens = flow.tensor.splat %seven : !v{%wider}
  %r = flow.tensor.update %part, %sevens[%c1] : !v{%n} -> %sevens as !v{%wider}
  %last = flow.tensor.load %r[%n] : !v{%wider}
  util.return %r, %last : !v, f32
}

util.func public @bytes(%view: !hal.buffer_view, %count: index) -> tensor<?xi8> {
  %n = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
  %x = hal.tensor.import %view : !hal.buffer_view -> !v as tensor<?xi32>{%n}
  %r = flow.tensor.bitcast %x : tensor<?xi32>{%n} -> tensor<?xi8>{%count}
  util.return %r : tensor<?xi8>
}

util.func public @hidden_extents() -> !m {
  %x = flow.tensor.dynamic_constant dense<[[1.0, 2.0, 3.0]]> : tensor<1x3xf32> -> !m
  %r = arith.addf %x, %x : !m
  util.return %r : !m
}

func.func @loop_in_reduction(%x: tensor<?x6xi32>, %start: tensor<?xi32>, %y: tensor<6xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j floordiv 2)>, affine_map<(i, j) -> (i)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%x, %y : tensor<?x6xi32>, tensor<6xi32>) outs(%start : tensor<?xi32>) {
  ^bb0(%e: i32, %weight: i32, %sum: i32):
    %j = linalg.index 1 : index
    %term = arith.muli %e, %weight : i32
    %next = scf.for %k = %c0 to %j step %c1 iter_args(%s = %sum) -> i32 {
      %more = arith.addi %s, %term : i32
      scf.yield %more : i32
    }
    linalg.yield %next : i32
  } -> tensor<?xi32>
  return %r : tensor<?xi32>
}
