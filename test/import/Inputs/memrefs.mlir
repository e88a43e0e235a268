// Run by test_flow.py.
!v = memref<6xf32>
!m = memref<4x6xf32>
!any = memref<4x6xf32, strided<[?, ?], offset: ?>>

func.func @matmul(%a: !m, %b: memref<6x4xf32>, %c: memref<4x4xf32>) {
  linalg.matmul ins(%a, %b : !m, memref<6x4xf32>) outs(%c : memref<4x4xf32>)
  return
}

func.func @loops(%a: !m, %x: !v, %y: memref<4xf32>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 6 {
      %e = affine.load %a[%i, %j] : !m
      %f = affine.load %x[5 - %j] : !v
      %sum = affine.load %y[%i] : memref<4xf32>
      %next = math.fma %e, %f, %sum : f32
      affine.store %next, %y[%i] : memref<4xf32>
    }
  }
  return
}

func.func private @double(%row: memref<6xf32, strided<[1], offset: ?>>) {
  linalg.add ins(%row, %row : memref<6xf32, strided<[1], offset: ?>>, memref<6xf32, strided<[1], offset: ?>>)
             outs(%row : memref<6xf32, strided<[1], offset: ?>>)
  return
}

func.func @rows(%a: !m, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %same = scf.for %i = %c0 to %n step %c1 iter_args(%m = %a) -> !m {
    %row = memref.subview %m[%i, 0] [1, 6] [1, 1] : !m to memref<6xf32, strided<[1], offset: ?>>
    func.call @double(%row) : (memref<6xf32, strided<[1], offset: ?>>) -> ()
    scf.yield %m : !m
  }
  return
}

// Each view sees what was written through the others.
func.func @views(%a: !m) -> f32 {
  %c1 = arith.constant 1 : index
  %seven = arith.constant 7.0 : f32
  %flat = memref.collapse_shape %a [[0, 1]] : !m into memref<24xf32>
  %cube = memref.expand_shape %flat [[0, 1, 2]] output_shape [2, 3, 4] : memref<24xf32> into memref<2x3x4xf32>
  %part = memref.subview %cube[1, 0, 1] [1, 2, 2] [1, 2, 2] : memref<2x3x4xf32> to memref<2x2xf32, strided<[8, 2], offset: 13>>
  linalg.fill ins(%seven : f32) outs(%part : memref<2x2xf32, strided<[8, 2], offset: 13>>)
  %first = memref.load %a[%c1, %c1] : !m
  memref.store %first, %part[%c1, %c1] : memref<2x2xf32, strided<[8, 2], offset: 13>>
  %c13 = arith.constant 13 : index
  %seen = memref.load %flat[%c13] : memref<24xf32>
  return %seen : f32
}

func.func @transposed(%a: !any, %b: memref<6x4xf32>) {
  %t = memref.transpose %b (i, j) -> (j, i) : memref<6x4xf32> to memref<4x6xf32, strided<[1, 4]>>
  linalg.add ins(%a, %t : !any, memref<4x6xf32, strided<[1, 4]>>) outs(%t : memref<4x6xf32, strided<[1, 4]>>)
  return
}

memref.global "private" constant @shape : memref<2xindex> = dense<[2, 3]>
func.func @reshaped(%a: !v, %b: memref<2x3xf32>) {
  %shape = memref.get_global @shape : memref<2xindex>
  %r = memref.reshape %a(%shape) : (!v, memref<2xindex>) -> memref<2x3xf32>
  linalg.mul ins(%r, %b : memref<2x3xf32>, memref<2x3xf32>) outs(%r : memref<2x3xf32>)
  return
}

func.func @exchange(%a: memref<6xui8>, %b: memref<6xui8>, %wanted: i1) {
  scf.if %wanted {
    %spare = memref.alloca() : memref<6xui8>
    memref.copy %a, %spare : memref<6xui8> to memref<6xui8>
    memref.copy %b, %a : memref<6xui8> to memref<6xui8>
    memref.copy %spare, %b : memref<6xui8> to memref<6xui8>
  }
  return
}

func.func @allocates(%a: !v, %negate: i1) -> !v {
  %r = scf.if %negate -> !v {
    %new = memref.alloc() : !v
    linalg.negf ins(%a : !v) outs(%new : !v)
    scf.yield %new : !v
  } else {
    %new = bufferization.clone %a : !v to !v
    scf.yield %new : !v
  }
  linalg.add ins(%r, %r : !v, !v) outs(%r : !v)
  return %r : !v
}

func.func @picks(%a: !v, %b: !v, %first: i1, %out: !v) {
  %chosen = arith.select %first, %a, %b : !v
  memref.copy %chosen, %out : !v to !v
  return
}

func.func @mixed(%a: !v, %x: tensor<6xf32>) -> tensor<6xf32> {
  %old = bufferization.to_tensor %a restrict : !v to tensor<6xf32>
  %copy = bufferization.alloc_tensor() copy(%old) : tensor<6xf32>
  %sum = arith.addf %copy, %x : tensor<6xf32>
  %product = arith.mulf %copy, %x : tensor<6xf32>
  bufferization.materialize_in_destination %sum in writable %a : (tensor<6xf32>, !v) -> ()
  return %product : tensor<6xf32>
}

func.func @gathers(%table: !v, %at: memref<4xi32>, %out: memref<4xf32>) {
  linalg.map ins(%at : memref<4xi32>) outs(%out : memref<4xf32>) (%word: i32, %unused: f32) {
    %i = arith.index_cast %word : i32 to index
    %e = memref.load %table[%i] : !v
    linalg.yield %e : f32
  }
  return
}

func.func @insertion_sort(%a: !v) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %a, %c0 : !v
  scf.for %i = %c1 to %n step %c1 {
    %key = memref.load %a[%i] : !v
    %hole = scf.while (%j = %i) : (index) -> index {
      %inside = arith.cmpi ugt, %j, %c0 : index
      %more = scf.if %inside -> i1 {
        %k = arith.subi %j, %c1 : index
        %e = memref.load %a[%k] : !v
        %larger = arith.cmpf ogt, %e, %key : f32
        scf.yield %larger : i1
      } else {
        scf.yield %inside : i1
      }
      scf.condition(%more) %j : index
    } do {
    ^bb0(%j: index):
      %k = arith.subi %j, %c1 : index
      %e = memref.load %a[%k] : !v
      memref.store %e, %a[%j] : !v
      scf.yield %k : index
    }
    memref.store %key, %a[%hole] : !v
  }
  return
}

func.func @all_odd(%x: memref<2xi32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%x : memref<2xi32>) {
  ^bb0(%e: i32):
    %odd = arith.trunci %e : i32 to i1
    cf.assert %odd, "even"
    linalg.yield
  }
  return
}
