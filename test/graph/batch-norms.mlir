// RUN: tc-opt %s --linalg-generalize-named-ops --tc-fold-batch-norms | FileCheck %s

#each = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (n)>
#by_column = {indexing_maps = [#each, #column, #column, #each], iterator_types = ["parallel", "parallel"]}
!t = tensor<3x2xf32>
!w = tensor<2xf32>

// CHECK-LABEL: func.func @in_one_body
// CHECK: %[[LINE:.*]]:2 = linalg.generic
// CHECK: math.sqrt
// CHECK: linalg.generic {{.*}} ins(%{{.*}}, %[[LINE]]#0, %[[LINE]]#1 :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK-NEXT: linalg.yield
func.func @in_one_body(%x: !t, %y: tensor<2x2xf32>, %out: !t) -> !t {
  %mean = arith.constant dense<[1.0, 2.0]> : !w
  %variance = arith.constant dense<[3.0, 4.0]> : !w
  %two = arith.constant 2.0 : f32
  %p = linalg.matmul ins(%x, %y : !t, tensor<2x2xf32>) outs(%out : !t) -> !t
  %r = linalg.generic #by_column ins(%p, %mean, %variance : !t, !w, !w) outs(%out : !t) {
  ^bb0(%a: f32, %m: f32, %v: f32, %unused: f32):
    %centred = arith.subf %a, %m : f32
    %deviation = math.sqrt %v : f32
    %unit = arith.divf %centred, %deviation : f32
    %scaled = arith.mulf %two, %unit : f32
    linalg.yield %scaled : f32
  } -> !t
  return %r : !t
}

// CHECK-LABEL: func.func @not_weights
// CHECK-NOT: :2 = linalg.generic
func.func @not_weights(%x: !t, %y: tensor<2x2xf32>, %out: !t, %mean: !w) -> !t {
  %scale = arith.constant dense<[3.0, 4.0]> : !w
  %p = linalg.matmul ins(%x, %y : !t, tensor<2x2xf32>) outs(%out : !t) -> !t
  %r = linalg.generic #by_column ins(%p, %mean, %scale : !t, !w, !w) outs(%out : !t) {
  ^bb0(%a: f32, %m: f32, %s: f32, %unused: f32):
    %0 = arith.subf %a, %m : f32
    %1 = arith.mulf %0, %s : f32
    %2 = arith.addf %1, %s : f32
    linalg.yield %2 : f32
  } -> !t
  return %r : !t
}

// CHECK-LABEL: func.func @not_a_line
// CHECK-NOT: :2 = linalg.generic
func.func @not_a_line(%x: !t, %y: tensor<2x2xf32>, %out: !t) -> !t {
  %w = arith.constant dense<[3.0, 4.0]> : !w
  %p = linalg.matmul ins(%x, %y : !t, tensor<2x2xf32>) outs(%out : !t) -> !t
  %r = linalg.generic #by_column ins(%p, %w, %w : !t, !w, !w) outs(%out : !t) {
  ^bb0(%a: f32, %m: f32, %s: f32, %unused: f32):
    %0 = arith.subf %a, %m : f32
    %1 = arith.divf %s, %0 : f32
    %2 = arith.addf %1, %s : f32
    linalg.yield %2 : f32
  } -> !t
  return %r : !t
}
