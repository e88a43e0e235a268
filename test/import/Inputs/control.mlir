// Run by test_flow.py.
!v = tensor<5xf32>
!m = tensor<4x5xf32>
!iv = tensor<5xi32>

func.func @powers(%x: !v, %n: i32, %step: i32) -> (!v, i32) {
  %zero = arith.constant 0 : i32
  %r:2 = scf.for %i = %zero to %n step %step iter_args(%t = %x, %sum = %zero) -> (!v, i32) : i32 {
    %f = arith.sitofp %i : i32 to f32
    %s = tensor.splat %f : !v
    %twice = arith.addf %t, %t : !v
    %y = arith.addf %twice, %s : !v
    %next = arith.addi %sum, %i : i32
    scf.yield %y, %next : !v, i32
  }
  return %r#0, %r#1 : !v, i32
}

func.func @swaps(%x: !v, %y: !v, %n: index) -> (!v, !v) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (!v, !v) {
    %sum = arith.addf %a, %b : !v
    scf.yield %b, %sum : !v, !v
  }
  return %r#0, %r#1 : !v, !v
}

func.func @halves(%x: !v) -> (!v, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %half = arith.constant dense<0.5> : !v
  %r:2 = scf.while (%t = %x, %n = %c0) : (!v, index) -> (!v, index) {
    %first = tensor.extract %t[%c0] : !v
    %more = arith.cmpf ogt, %first, %one : f32
    scf.condition(%more) %t, %n : !v, index
  } do {
  ^bb0(%t: !v, %n: index):
    %y = arith.mulf %t, %half : !v
    %next = arith.addi %n, %c1 : index
    scf.yield %y, %next : !v, index
  }
  return %r#0, %r#1 : !v, index
}

func.func @switch(%x: !v, %which: index) -> !v {
  %r = scf.index_switch %which -> !v
  case 2 {
    %y = arith.negf %x : !v
    scf.yield %y : !v
  }
  case -7 {
    %y = scf.execute_region -> !v {
      %square = arith.mulf %x, %x : !v
      scf.yield %square : !v
    }
    scf.yield %y : !v
  }
  default {
    scf.yield %x : !v
  }
  return %r : !v
}

func.func @select(%x: !v, %y: !v, %first: i1) -> !v {
  %r = arith.select %first, %x, %y : !v
  return %r : !v
}

func.func private @descend(%x: !v, %n: i32) -> !v {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  cf.br ^head(%x, %n : !v, i32)
^head(%t: !v, %left: i32):
  cf.switch %left : i32, [default: ^body, 0: ^done, 10: ^early]
^body:
  %y = arith.addf %t, %x : !v
  %less = arith.subi %left, %one : i32
  cf.br ^head(%y, %less : !v, i32)
^early:
  %negated = arith.negf %t : !v
  return %negated : !v
^done:
  return %t : !v
^never:
  cf.br ^done
}

func.func @blocks(%x: !v, %n: i32) -> !v {
  %r = call @descend(%x, %n) : (!v, i32) -> !v
  return %r : !v
}

func.func @forall(%x: !m) -> (!m, !m) {
  %e = tensor.empty() : !m
  %r:2 = scf.forall (%i, %j) = (0, 0) to (4, 5) step (2, 5) shared_outs(%a = %e, %b = %e) -> (!m, !m) {
    %part = tensor.extract_slice %x[%i, %j] [2, 5] [1, 1] : !m to tensor<2x5xf32>
    %negated = arith.negf %part : tensor<2x5xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %negated into %b[%i, %j] [2, 5] [1, 1] : tensor<2x5xf32> into !m
      tensor.parallel_insert_slice %part into %a[%i, %j] [2, 5] [1, 1] : tensor<2x5xf32> into !m
    }
  }
  return %r#0, %r#1 : !m, !m
}

func.func @parallel(%x: !m) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %start = arith.constant 100.0 : f32
  %r = scf.parallel (%i, %j) = (%c1, %c0) to (%c4, %c5) step (%c1, %c2) init (%start) -> f32 {
    %e = tensor.extract %x[%i, %j] : !m
    scf.reduce(%e : f32) {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      scf.reduce.return %sum : f32
    }
  }
  return %r : f32
}

// The first tensor must keep its elements, though the second starts as it.
func.func @running_sum(%x: !v) -> (!v, !v) {
  %r = affine.for %i = 1 to 5 iter_args(%t = %x) -> !v {
    %next = affine.if affine_set<(i) : (i - 3 == 0)>(%i) -> !v {
      affine.yield %t : !v
    } else {
      %j = affine.apply affine_map<(i) -> (i - 1)>(%i)
      %a = tensor.extract %t[%j] : !v
      %b = tensor.extract %x[%i] : !v
      %sum = arith.addf %a, %b : f32
      %u = tensor.insert %sum into %t[%i] : !v
      affine.yield %u : !v
    }
    affine.yield %next : !v
  }
  return %x, %r : !v, !v
}

// An element is read from a tensor after one was inserted into it.
func.func @stale_read(%x: !v) -> !v {
  %r = affine.for %i = 0 to 4 iter_args(%t = %x) -> !v {
    %j = affine.apply affine_map<(i) -> (i + 1)>(%i)
    %a = tensor.extract %t[%j] : !v
    %u = tensor.insert %a into %t[%i] : !v
    %old = tensor.extract %t[%i] : !v
    %w = tensor.insert %old into %u[%j] : !v
    affine.yield %w : !v
  }
  return %r : !v
}

func.func @histogram(%at: !iv) -> tensor<3xi32> {
  %none = arith.constant dense<0> : tensor<3xi32>
  %one = arith.constant 1 : i32
  %r = affine.for %i = 0 to 5 iter_args(%t = %none) -> tensor<3xi32> {
    %word = tensor.extract %at[%i] : !iv
    %bin = arith.index_cast %word : i32 to index
    %count = tensor.extract %t[%bin] : tensor<3xi32>
    %more = arith.addi %count, %one : i32
    %u = tensor.insert %more into %t[%bin] : tensor<3xi32>
    affine.yield %u : tensor<3xi32>
  }
  return %r : tensor<3xi32>
}

func.func private @collatz(%start: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %c3 = arith.constant 3 : i32
  %r:2 = scf.while (%x = %start, %n = %c0) : (i32, i32) -> (i32, i32) {
    %more = arith.cmpi ne, %x, %c1 : i32
    scf.condition(%more) %x, %n : i32, i32
  } do {
  ^bb0(%x: i32, %n: i32):
    %odd = arith.trunci %x : i32 to i1
    %y = scf.if %odd -> i32 {
      %triple = arith.muli %x, %c3 : i32
      %up = arith.addi %triple, %c1 : i32
      scf.yield %up : i32
    } else {
      %down = arith.divsi %x, %c2 : i32
      scf.yield %down : i32
    }
    %next = arith.addi %n, %c1 : i32
    scf.yield %y, %next : i32, i32
  }
  return %r#1 : i32
}

// The loop would never end for 0, or for any element beyond the last.
func.func @while_in_body(%x: !iv) -> !iv {
  %c0 = arith.constant 0 : i32
  %r = linalg.map ins(%x : !iv) outs(%x : !iv) (%e: i32, %out: i32) {
    %positive = arith.cmpi sgt, %e, %c0 : i32
    %n = scf.if %positive -> i32 {
      %steps = func.call @collatz(%e) : (i32) -> i32
      scf.yield %steps : i32
    } else {
      scf.yield %e : i32
    }
    linalg.yield %n : i32
  }
  return %r : !iv
}

func.func @for_in_body(%x: !v, %scale: f32, %step: index) -> !v {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %r = tensor.generate {
  ^bb0(%i: index):
    %sum = scf.for %j = %c0 to %i step %step iter_args(%s = %zero) -> f32 {
      %e = tensor.extract %x[%j] : !v
      %term = arith.mulf %e, %scale : f32
      %next = arith.addf %s, %term : f32
      scf.yield %next : f32
    }
    tensor.yield %sum : f32
  } : !v
  return %r : !v
}

func.func @asserts(%x: !v, %ok: i1) -> !v {
  cf.assert %ok, "not {} ok"
  return %x : !v
}

func.func @embedding(%table: !m, %rows: tensor<3xi32>) -> tensor<3x5xf32> {
  %c4 = arith.constant 4 : index
  %none = arith.constant -1 : i32
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<3x5xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<3xi32>) outs(%e : tensor<3x5xf32>) {
  ^bb0(%row: i32, %out: f32):
    %wanted = arith.cmpi ne, %row, %none : i32
    %j = linalg.index 1 : index
    %y = scf.if %wanted -> f32 {
      %i = arith.index_cast %row : i32 to index
      %inside = arith.cmpi ult, %i, %c4 : index
      cf.assert %inside, "no such row"
      %found = tensor.extract %table[%i, %j] : !m
      scf.yield %found : f32
    } else {
      scf.yield %zero : f32
    }
    linalg.yield %y : f32
  } -> tensor<3x5xf32>
  return %r : tensor<3x5xf32>
}

func.func @assert_on_position(%x: !m, %limit: index) -> !m {
  %r = tensor.generate {
  ^bb0(%i: index, %j: index):
    %inside = arith.cmpi ult, %j, %limit : index
    cf.assert %inside, "too wide"
    %e = tensor.extract %x[%i, %j] : !m
    tensor.yield %e : f32
  } : !m
  return %r : !m
}

func.func @assert_on_sum(%x: !m, %start: tensor<4xf32>) -> tensor<4xf32> {
  %limit = arith.constant 100.0 : f32
  %r = linalg.reduce ins(%x : !m) outs(%start : tensor<4xf32>) dimensions = [1] (%e: f32, %sum: f32) {
    %small = arith.cmpf olt, %sum, %limit : f32
    cf.assert %small, "too large"
    %next = arith.addf %sum, %e : f32
    linalg.yield %next : f32
  }
  return %r : tensor<4xf32>
}

// Only the assert ends the loop, where no element is 0.
func.func @search(%x: !iv) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %zero = arith.constant 0 : i32
  %r = scf.while (%i = %c0) : (index) -> index {
    %inside = arith.cmpi ult, %i, %c5 : index
    cf.assert %inside, "not found"
    %e = tensor.extract %x[%i] : !iv
    %more = arith.cmpi ne, %e, %zero : i32
    scf.condition(%more) %i : index
  } do {
  ^bb0(%i: index):
    %next = arith.addi %i, %c1 : index
    scf.yield %next : index
  }
  return %r : index
}

func.func @host_division(%x: !v, %a: i32, %b: i32) -> !v {
  %quotient = arith.divsi %a, %b : i32
  %zero = arith.constant 0 : i32
  %negative = arith.cmpi slt, %quotient, %zero : i32
  %r = scf.if %negative -> !v {
    %y = arith.negf %x : !v
    scf.yield %y : !v
  } else {
    scf.yield %x : !v
  }
  return %r : !v
}

func.func @narrow_counter(%signed: i8, %unsigned: i8) -> i32 {
  %zero = arith.constant 0 : i8
  %step = arith.constant 50 : i8
  %none = arith.constant 0 : i32
  %first = scf.for %i = %zero to %signed step %step iter_args(%sum = %none) -> i32 : i8 {
    %wide = arith.extui %i : i8 to i32
    %next = arith.addi %sum, %wide : i32
    scf.yield %next : i32
  }
  %r = scf.for unsigned %i = %zero to %unsigned step %step iter_args(%sum = %first) -> i32 : i8 {
    %wide = arith.extui %i : i8 to i32
    %next = arith.addi %sum, %wide : i32
    scf.yield %next : i32
  }
  return %r : i32
}
