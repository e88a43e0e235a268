// RUN: tc-opt %s --tc-cse | FileCheck %s --implicit-check-not=tc.depth

!t = tensor<4xf32>
#each = {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}

// The first two gathers are equal once their sources are merged. The third
// reads a deeper source.
// CHECK-LABEL: @gathers
// CHECK: %[[FIRST:.*]] = linalg.generic
// CHECK: %[[DEEPER:.*]] = linalg.generic
// CHECK: return %[[FIRST]], %[[FIRST]], %[[DEEPER]]
func.func @gathers(%x: !t, %at: index) -> (!t, !t, !t) {
  %empty = tensor.empty() : !t
  %a = arith.negf %x : !t
  %b = arith.negf %x : !t
  %0 = linalg.generic #each outs(%empty : !t) {
  ^bb0(%old: f32):
    %element = tensor.extract %a[%at] : !t
    linalg.yield %element : f32
  } -> !t
  %1 = linalg.generic #each outs(%empty : !t) {
  ^bb0(%old: f32):
    %element = tensor.extract %b[%at] : !t
    linalg.yield %element : f32
  } -> !t
  %2 = linalg.generic #each outs(%empty : !t) {
  ^bb0(%old: f32):
    %element = tensor.extract %1[%at] : !t
    linalg.yield %element : f32
  } -> !t
  return %0, %1, %2 : !t, !t, !t
}
