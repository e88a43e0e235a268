// A config that someone has edited in a dump is checked before it is used.
// RUN: tc-compile %s --target=cpu:x86-64-v3 --emit=kernels -o %t.cpu
// RUN: tc-compile %s --target=rocm:gfx942 --emit=kernels -o %t.gpu

// RUN: sed 's/tile_n = [0-9]*/tile_n = 0/' %t.cpu | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=RANGE
// RANGE: <stdin>:{{[0-9]+}}:{{[0-9]+}}: error: the kernel's config needs 'tile_n', from 1 to

// RUN: sed 's/tile_n = [0-9]*/tile_n = 20/' %t.cpu | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=WHOLE
// WHOLE: error: the kernel's config cannot work: a tile must be whole register tiles

// RUN: sed 's/k_per_word = 1/k_per_word = 2/' %t.cpu | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=TYPES
// TYPES: error: {{.*}} k_per_word does not suit these types

// RUN: sed 's/tile_k = [0-9]*/tile_k = 256/; s/tile_m = [0-9]*/tile_m = 128/' %t.gpu | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=SHARED
// SHARED: error: {{.*}} more shared memory than a block has

// RUN: sed 's/16x16x4_f32/16x16x16_f16/' %t.gpu | not tc-compile - --emit=vector 2>&1 | FileCheck %s --check-prefix=INSTRUCTION
// INSTRUCTION: error: {{.*}} no such instruction for these types

// RUN: sed 's/hero "contract"/hero "unheard-of"/' %t.cpu | not tc-compile - -o %t.tcm 2>&1 | FileCheck %s --check-prefix=HERO
// HERO: error: no emitted kernel matches this launch

func.func @main(%a: tensor<96x96xf32>) -> tensor<96x96xf32> {
  %0 = "mps.matmul"(%a, %a) : (tensor<96x96xf32>, tensor<96x96xf32>) -> tensor<96x96xf32>
  return %0 : tensor<96x96xf32>
}
