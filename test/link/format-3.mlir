// Inputs/format-3.tcm is this file as compiled in format version 3, with
// --target=cpu:x86-64. Every later release must run it. Never compile it again.

// RUN: %python -c "import struct, sys; table = open(sys.argv[1], 'rb').read(); open(sys.argv[2], 'wb').write(struct.pack('<Q', len(table)) + table + struct.pack('<2f', 10, 20))" %S/Inputs/format-3-weights.json %t.safetensors
// RUN: tc-run %S/Inputs/format-3.tcm --params=model=%t.safetensors --input=2xf32=1,2 | FileCheck %s
// CHECK: result 0: 2xf32=33,88

// RUN: tc-dump %S/Inputs/format-3.tcm | FileCheck %s --check-prefix=DUMP
// DUMP: model::bias{{.*}}outside the module

util.global private @bias = #flow.parameter.named<"model"::"bias"> : tensor<2xf32>

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %bias = util.global.load @bias : tensor<2xf32>
  %scale = arith.constant dense<[3.0, 4.0]> : tensor<2xf32>
  %sum = arith.addf %x, %bias : tensor<2xf32>
  %y = arith.mulf %sum, %scale : tensor<2xf32>
  return %y : tensor<2xf32>
}
