#include "graph/sub_bytes.h"

#include "emit/kernel.h"
#include "graph/initialized.h"
#include "import/emulate.h"

// Null where a transpose or a broadcast has been folded into the op.
static Value packed_source(const Generic* generic) {
  if (generic->input_count == 0) {
    FOR_EACH_OP(op, body_of(generic->op)) {
      if (op_is(op, "tensor.extract")) return operand(op, 0);
    }
    return (Value){0};
  }
  int rank = generic->loops.rank;
  MlirAffineMap in_order = projection_map(context_of(generic->op), rank,
                                          identity_projection(rank - 1));
  return mlirAffineMapEqual(indexing_map(generic->op, 0), in_order)
             ? operand(generic->op, 0)
             : (Value){0};
}

bool match_unpacking(Op op, Unpacking* out) {
  Generic generic;
  if (!match_generic(op, &generic) || generic.loops.rank == 0) return false;
  Attr bits = get_attr(op, UNPACKS_ATTR);
  if (!bits.ptr || !mlirAttributeIsAInteger(bits)) return false;
  *out = (Unpacking){packed_source(&generic),
                     (int)mlirIntegerAttrGetValueInt(bits)};
  Type fields = type_of(result(op, 0));
  return (out->bits == 2 || out->bits == 4) && out->bytes.ptr &&
         is_static(fields) &&
         byte_size(type_of(out->bytes)) ==
             ceil_div(element_count(fields) * out->bits, 8);
}

// These two are how import gives a byte the value of its low bits.
static bool clears_spare_bits(Op op, Value byte, int bits) {
  return op_is(op, "arith.andi") && same_value(operand(op, 0), byte) &&
         is_constant(operand(op, 1), (1 << bits) - 1);
}

static bool extends_sign(Op op, Value byte, int bits) {
  if (!op_is(op, "arith.shrsi") || !is_constant(operand(op, 1), 8 - bits)) {
    return false;
  }
  Op raised = defining_op(operand(op, 0));
  return op_is(raised, "arith.shli") && same_value(operand(raised, 0), byte) &&
         is_constant(operand(raised, 1), 8 - bits);
}

// A cast of such a byte starts from the element instead, since CPUs have no
// vector shifts of bytes.
static void shorten_cast(Op op, Value element, Value byte) {
  bool reads_signed = op_is(op, "arith.extsi") || op_is(op, "arith.sitofp");
  if (!reads_signed && !op_is(op, "arith.extui") && !op_is(op, "arith.uitofp"))
    return;
  Op source = defining_op(operand(op, 0));
  int bits = bit_width(type_of(element));
  bool is_signed = reads_signed && extends_sign(source, byte, bits);
  if (!is_signed && !clears_spare_bits(source, byte, bits)) return;
  Builder b = builder_before(op);
  Type type = type_of(result(op, 0));
  Value word = cast(&b, is_signed ? "arith.extsi" : "arith.extui", element,
                    int_type(&b, 32));
  replace_op(op, is_float(type) ? cast(&b, "arith.sitofp", word, type)
                                : convert(&b, word, type));
}

void read_sub_bytes(Op generic, int input, const Unpacking* unpacking) {
  Builder host = builder_before(generic);
  Type narrow = int_type(&host, unpacking->bits);
  Shape shape = shape_of(type_of(operand(generic, input)));
  mlirOperationSetOperand(
      generic, input,
      sized_view(&host, unpacking->bytes, tensor_type(shape, narrow),
                 &(Extents){.rank = shape.rank}));

  MlirBlock body = body_of(generic);
  Value element = argument(body, input);
  Builder b = builder_before(mlirBlockGetFirstOperation(body));
  mlirBlockArgumentSetType(element, narrow);
  Value byte = cast(&b, "arith.extui", element, int_type(&b, 8));
  Op widening = defining_op(byte);
  mlirValueReplaceAllUsesExcept(element, byte, 1, &widening);
  FOR_EACH_OP(op, body) { shorten_cast(op, element, byte); }
  erase_unused_ops(body);
}

// Of a signed byte.
typedef struct {
  int64_t least, most;
} ByteRange;

static const ByteRange any_byte = {INT8_MIN, INT8_MAX};

static ByteRange range_of(Value value, int* budget);

// Of an op with a constant on its right.
static ByteRange range_with_constant(Op op, int64_t y, int* budget) {
  bool is_shift = y > 0 && y < 8;
  if (op_is(op, "arith.andi") && y >= 0) return (ByteRange){0, y};
  if (op_is(op, "arith.shrui") && is_shift)
    return (ByteRange){0, UINT8_MAX >> y};
  if (op_is(op, "arith.shrsi") && is_shift) {
    return (ByteRange){-(INT8_MAX >> y) - 1, INT8_MAX >> y};
  }
  if (op_is(op, "arith.subi")) {
    y = -y;
  } else if (!op_is(op, "arith.addi")) {
    return any_byte;
  }
  ByteRange x = range_of(operand(op, 0), budget);
  x = (ByteRange){x.least + y, x.most + y};
  return x.least >= INT8_MIN && x.most <= INT8_MAX ? x : any_byte;
}

// Of a scalar, or of all the elements of a tensor.
static ByteRange range_of(Value value, int* budget) {
  Op op = defining_op(value);
  Generic generic;
  int64_t known = 0;
  if (--*budget < 0 || !mlirTypeIsAInteger(element_of(type_of(value))) ||
      bit_width(type_of(value)) != 8) {
    return any_byte;
  }
  if (!op.ptr) {
    op = mlirBlockGetParentOperation(mlirBlockArgumentGetOwner(value));
    int position = (int)mlirBlockArgumentGetArgNumber(value);
    return match_generic(op, &generic) && position < generic.input_count
               ? range_of(operand(op, position), budget)
               : any_byte;
  }
  if (only_reshapes(op) || op_is(op, "tensor.extract")) {
    return range_of(operand(op, 0), budget);
  }
  if (match_generic(op, &generic) && !generic.has_reduction &&
      has_independent_results(&generic)) {
    int position = (int)mlirOpResultGetResultNumber(value);
    return range_of(operand(terminator_of(op), position), budget);
  }
  if (op_is(op, "arith.select")) {
    ByteRange x = range_of(operand(op, 1), budget);
    ByteRange y = range_of(operand(op, 2), budget);
    return (ByteRange){min64(x.least, y.least), max64(x.most, y.most)};
  }
  return operand_count(op) == 2 && match_int(operand(op, 1), &known)
             ? range_with_constant(op, known, budget)
             : any_byte;
}

void repack_nibbles(Op generic, int input) {
  enum { BITS = 4, LEVELS = 1 << BITS, MAX_STEPS = 64 };
  Value tensor = operand(generic, input);
  int budget = MAX_STEPS;
  ByteRange range = range_of(tensor, &budget);
  bool is_signed = range.least < 0;
  int64_t lowest = is_signed ? -LEVELS / 2 : 0;
  if (range.least < lowest || range.most >= lowest + LEVELS ||
      !follows_from_weights(tensor)) {
    return;
  }
  Builder host = builder_before(generic);
  Type nibble = int_type(&host, BITS);
  Value bytes = write_buffer(&host, one_part(tensor),
                             tensor_type(shape_of(type_of(tensor)), nibble));

  // From here on, the bits above the nibble are arbitrary.
  MlirBlock body = body_of(generic);
  Value byte = argument(body, input);
  Builder b = builder_before(mlirBlockGetFirstOperation(body));
  Value spread = mlirBlockInsertArgument(body, input + 1, type_of(byte), b.loc);
  mlirValueReplaceAllUsesOfWith(byte,
                                exact_scalar(&b, spread, nibble, is_signed));
  mlirBlockEraseArgument(body, input);
  read_sub_bytes(generic, input, &(Unpacking){bytes, BITS});
}
