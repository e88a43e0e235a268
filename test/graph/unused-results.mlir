// RUN: tc-opt %s --tc-drop-unused-results | FileCheck %s

#argmax = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>],
           iterator_types = ["reduction"]}

// CHECK-LABEL: @only_the_maximum
// CHECK: outs(%arg2 : tensor<f32>)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.maximumf
// CHECK-NEXT: linalg.yield
func.func @only_the_maximum(%x: tensor<9xf32>, %at: tensor<index>, %best: tensor<f32>) -> tensor<f32> {
  %0:2 = linalg.generic #argmax ins(%x : tensor<9xf32>) outs(%at, %best : tensor<index>, tensor<f32>) {
  ^bb0(%a: f32, %j: index, %m: f32):
    %i = linalg.index 0 : index
    %wins = arith.cmpf ogt, %a, %m : f32
    %k = arith.select %wins, %i, %j : index
    %n = arith.maximumf %a, %m : f32
    linalg.yield %k, %n : index, f32
  } -> (tensor<index>, tensor<f32>)
  return %0#1 : tensor<f32>
}

// CHECK-LABEL: @position_needs_the_maximum
// CHECK: outs(%arg1, %arg2 :
func.func @position_needs_the_maximum(%x: tensor<9xf32>, %at: tensor<index>, %best: tensor<f32>) -> tensor<index> {
  %0:2 = linalg.generic #argmax ins(%x : tensor<9xf32>) outs(%at, %best : tensor<index>, tensor<f32>) {
  ^bb0(%a: f32, %j: index, %m: f32):
    %i = linalg.index 0 : index
    %wins = arith.cmpf ogt, %a, %m : f32
    %k = arith.select %wins, %i, %j : index
    %n = arith.select %wins, %a, %m : f32
    linalg.yield %k, %n : index, f32
  } -> (tensor<index>, tensor<f32>)
  return %0#0 : tensor<index>
}
