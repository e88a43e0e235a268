// RUN: tc-opt %s --tc-import --split-input-file --verify-diagnostics

util.func @undeclared() {
  // expected-error @+1 {{there is no global @w}}
  %0 = util.global.load @w : f32
  check.expect_eq(%0, %0) : f32
  util.return
}

// -----

util.global @w = 1 : i32
util.func @other_type() {
  // expected-error @+1 {{util.global.load: expected a result of i32, got f32}}
  %0 = util.global.load @w : f32
  check.expect_eq(%0, %0) : f32
  util.return
}

// -----

util.func @offset(%v: !hal.buffer, %n: index) {
  // expected-error @+1 {{its shape must be static}}
  %0 = hal.tensor.import %v offset(%n) : !hal.buffer -> tensor<?xf32>{%n}
  util.return
}

// -----

util.func @null() {
  %v = util.null : !hal.buffer
  // expected-error @+1 {{the handle must be an argument}}
  %0 = hal.tensor.import %v : !hal.buffer -> tensor<2xf32>
  util.return
}

// -----

util.func @used_handle() {
  // expected-error @+1 {{the result of util.null is used as a value}}
  %0 = util.null : !hal.fence
  %1 = builtin.unrealized_conversion_cast %0 : !hal.fence to i64
  util.return
}

// -----

util.func @negative_offset() {
  %n = arith.constant -64 : index
  // expected-error @+1 {{a binding's offset must not be negative}}
  %0 = hal.interface.binding.subspan binding(0) offset(%n) : !flow.dispatch.tensor<readonly:tensor<2xf32>>
  util.return
}

// -----

util.func @access() {
  // expected-error @+1 {{a binding is readonly, writeonly or readwrite}}
  %0 = hal.interface.binding.subspan binding(0) : !flow.dispatch.tensor<constant:tensor<2xf32>>
  util.return
}

// -----

util.func @overlap() {
  %c4 = arith.constant 4 : index
  %0 = hal.interface.binding.subspan binding(0) : !flow.dispatch.tensor<readonly:tensor<2xf32>>
  // expected-error @+1 {{bindings that overlap are not supported where one is written}}
  %1 = hal.interface.binding.subspan binding(0) offset(%c4) : !flow.dispatch.tensor<writeonly:tensor<2xf32>>
  util.return
}

// -----

!binding = !flow.dispatch.tensor<readonly:tensor<f32>>
util.func @readonly(%t: tensor<f32>) {
  %0 = hal.interface.binding.subspan binding(0) : !binding
  // expected-error @+1 {{the binding is readonly}}
  flow.dispatch.tensor.store %t, %0, offsets = [], sizes = [], strides = [] : tensor<f32> -> !binding
  util.return
}

// -----

!binding = !flow.dispatch.tensor<writeonly:tensor<f32>>
util.func @tiled(%t: tensor<f32>) {
  %0 = hal.interface.binding.subspan binding(0) : !binding
  scf.forall (%i) in (2) {
  // expected-error @+1 {{use a dump from before tiling}}
  flow.dispatch.tensor.store %t, %0, offsets = [], sizes = [], strides = [] : tensor<f32> -> !binding
  }
  util.return
}

// -----

util.func @bufferized() {
  // expected-error @+1 {{'hal.interface.binding.subspan' is not supported on memrefs}}
  %0 = hal.interface.binding.subspan binding(0) : memref<2xf32>
  util.return
}

// -----

util.func @size(%t: tensor<3xi8>) {
  // expected-error @+1 {{tensor<3xi8> and tensor<1xi32> differ in size}}
  %0 = flow.tensor.bitcast %t : tensor<3xi8> -> tensor<1xi32>
  util.return
}

// -----

util.func @indices(%t: tensor<1xindex>) {
  // expected-error @+1 {{a bitcast of index elements is not supported}}
  %0 = flow.tensor.bitcast %t : tensor<1xindex> -> tensor<8xi8>
  util.return
}

// -----

util.func @no_extent(%t: tensor<2x2xi8>) {
  // expected-error @+1 {{tensor<?xi8> needs one extent for each ?}}
  %0 = flow.tensor.reshape %t : tensor<2x2xi8> -> tensor<?xi8>
  util.return
}

// -----

util.func @length(%t: tensor<4xi8>) {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{length 0 is not that of the result}}
  %0 = flow.tensor.slice %t[%c1 for %c1] : tensor<4xi8> -> tensor<2xi8>
  util.return
}

// -----

util.func @lengths(%t: tensor<4xi8>, %i: index) {
  // expected-error @+1 {{needs a start and a length for each dimension}}
  %0 = flow.tensor.slice %t[%i, %i for %i] : tensor<4xi8> -> tensor<2xi8>
  util.return
}

// -----

util.func @starts(%t: tensor<4xi8>, %i: index) {
  // expected-error @+1 {{needs a start for each dimension}}
  %0 = flow.tensor.update %t, %t[%i, %i] : tensor<4xi8> -> %t as tensor<4xi8>
  util.return
}

// -----

util.func @shapes() {
  %0 = flow.tensor.dynamic_constant dense<1> : tensor<2xi8> -> tensor<?xi8>
  %1 = flow.tensor.dynamic_constant dense<1> : tensor<3xi8> -> tensor<?xi8>
  // expected-error @+1 {{this check cannot pass: expected tensor<3xi8>, got tensor<2xi8>}}
  check.expect_eq(%0, %1) : tensor<?xi8>
  util.return
}

// -----

util.func @parameter() {
  // expected-error @+1 {{expected a parameter named <"KEY"> or <"SCOPE"::"KEY">}}
  %0 = flow.tensor.constant #flow.parameter.named<"net"::w> : tensor<2xf32>
  util.return
}

// -----

util.func @operands() {
  // expected-error @+1 {{the number or kind of its operands, results or regions is wrong}}
  %0 = "flow.tensor.clone"() : () -> tensor<2xf32>
  util.return
}

// -----

util.func @generic() {
  // expected-error @+1 {{lacks an attribute; write it in its custom form}}
  %0 = "util.global.load"() <{global = @w}> : () -> f32
  util.return
}

// -----

!t = tensor<2x2xf32>
util.func @flag(%t: !t) {
  // expected-error @+1 {{tm_tensor.attention: unknown attribute 'is_causal'}}
  %0 = tm_tensor.attention {is_causal = true} ins(%t, %t, %t : !t, !t, !t) outs(%t : !t) -> !t
  util.return
}

// -----

!t = tensor<2x2xf32>
util.func @kind(%t: !t) {
  // expected-error @+1 {{'scale' is the wrong kind of attribute}}
  %0 = tm_tensor.attention {scale = 1} ins(%t, %t, %t : !t, !t, !t) outs(%t : !t) -> !t
  util.return
}

// -----

!t = tensor<2x2xf32>
util.func @key(%t: !t, %k: tensor<2x3xf32>) {
  // expected-error @+1 {{the key, tensor<2x3xf32>, does not fit the other operands}}
  %0 = tm_tensor.attention ins(%t, %k, %t : !t, tensor<2x3xf32>, !t) outs(%t : !t) -> !t
  util.return
}

// -----

!t = tensor<2xf32>
util.func @rank(%t: !t) {
  // expected-error @+1 {{the query must have 2 to 14 dimensions}}
  %0 = tm_tensor.attention ins(%t, %t, %t : !t, !t, !t) outs(%t : !t) -> !t
  util.return
}

// -----

!t = tensor<2xf32>
util.func @maps(%t: !t) {
  // expected-error @+1 {{needs an indexing map for each operand}}
  %0 = iree_linalg_ext.attention {indexing_maps = []} ins(%t, %t, %t : !t, !t, !t) outs(%t : !t) -> !t
  util.return
}

// -----

!t = tensor<2xf32>
#i = affine_map<(i, j) -> (i)>
#j = affine_map<(i, j) -> (j)>
util.func @roles(%t: !t) {
  // expected-error @+1 {{its indexing maps are not those of an attention}}
  %0 = iree_linalg_ext.attention {indexing_maps = [#i, #j, #i, #i]} ins(%t, %t, %t : !t, !t, !t) outs(%t : !t) -> !t
  util.return
}

// -----

!t = tensor<2xf32>
util.func @axis(%t: !t) {
  // expected-error @+1 {{dimension 1 is out of range or repeated}}
  %0 = iree_linalg_ext.reverse dimensions(dense<1> : tensor<1xi64>) ins(%t : !t) outs(%t : !t) : !t
  util.return
}

// -----

!t = tensor<2x2xi32>
util.func @slices(%t: !t, %out: tensor<2x3xi32>, %at: tensor<2xi32>) {
  // expected-error @+1 {{outs is not a batch of slices of the source}}
  %0 = iree_linalg_ext.gather dimension_map = [0] ins(%t, %at : !t, tensor<2xi32>) outs(%out : tensor<2x3xi32>) -> tensor<2x3xi32>
  util.return
}

// -----

!t = tensor<2x2xi32>
util.func @batch(%t: !t, %at: tensor<3xi32>) {
  // expected-error @+1 {{expected indices of tensor<2xi32>, got tensor<3xi32>}}
  %0 = iree_linalg_ext.gather dimension_map = [0] ins(%t, %at : !t, tensor<3xi32>) outs(%t : !t) -> !t
  util.return
}

// -----

!t = tensor<2xf32>
util.func @floats(%t: !t) {
  // expected-error @+1 {{indices must be integers}}
  %0 = iree_linalg_ext.gather dimension_map = [0] ins(%t, %t : !t, !t) outs(%t : !t) -> !t
  util.return
}

// -----

!one = tensor<i32>
util.func @region(%t: tensor<2xi32>, %s: !one) {
  // expected-error @+1 {{the region must take 2 of i32 and yield i1}}
  %0:2 = iree_linalg_ext.arg_compare dimension(0) ins(%t : tensor<2xi32>) outs(%s, %s : !one, !one) {
  ^bb0(%a: i32, %b: i32):
    iree_linalg_ext.yield %a : i32
  } -> !one, !one
  util.return
}

// -----

// expected-error @+1 {{the global @w has no value}}
util.global private @w : f32
util.func @no_value() -> f32 {
  %0 = util.global.load @w : f32
  util.return %0 : f32
}

// -----

// expected-warning @+1 {{argument 0 is never imported, so it has no type; it is left out}}
util.func @never_imported(%v: !hal.buffer_view) {
  util.return
}

// -----

// expected-error @+1 {{function @unfinished has no return}}
util.func @unfinished() {
  %0 = flow.tensor.empty : tensor<2xf32>
}

// -----

// expected-error @+1 {{a parameter of tensor<4xi4> is not supported in a global that is stored to}}
util.global private mutable @packed = #flow.parameter.named<"w"> : tensor<4xi4>
util.func @store(%t: tensor<4xi4>) {
  util.global.store %t, @packed : tensor<4xi4>
  util.return
}

// -----

util.func @no_padding(%t: tensor<4xf32>) {
  // expected-error @+1 {{the region must take 1 of index and yield index, f32}}
  %0 = iree_linalg_ext.map_load %t into %t {
  ^bb0(%i: index):
    iree_linalg_ext.yield %i : index
  } : tensor<4xf32> into tensor<4xf32> -> tensor<4xf32>
  util.return
}
