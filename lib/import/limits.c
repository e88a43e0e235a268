#include "import/limits.h"

#include "bridge/ir.h"
#include "import/scan.h"
#include "ir/pointer_map.h"
#include "mlir-c/AffineExpr.h"
#include "mlir-c/IntegerSet.h"

// Import has lower limits for what it keeps. These keep MLIR's verifiers and
// folders, which come first, from taking hours.
enum { MAX_INTEGER_BITS = 4096, MAX_VECTOR_ELEMENTS = 1 << 20 };

// Of an attribute, type or affine expression. A leaf has depth 0.
typedef struct {
  int32_t depth, parts;
} Extent;

typedef struct {
  PointerMap known;  // an Extent for each that has been met
  int level;         // of what is being measured, within the outermost
  Extent parent;     // as far as it has been measured
  enum { WITHIN_LIMITS, TOO_DEEP, TOO_LARGE, OBJECTED } verdict;
  const char* objection;  // where OBJECTED
} Gauge;

typedef struct {
  AttributeOrType entity;
  MlirAffineExpr expression;  // instead
} Part;

static void measure(Gauge* gauge, Part part);

static void measure_entity(AttributeOrType entity, void* gauge) {
  measure(gauge, (Part){.entity = entity});
}

static void measure_expression(Gauge* gauge, MlirAffineExpr expression) {
  measure(gauge, (Part){.expression = expression});
}

// Null where there is none.
static const char* objection_to(AttributeOrType entity) {
  Type type = entity.type;
  if (!type.ptr) {
    // Only damaged bytecode has this, and reading the data would overrun it.
    return bridge_data_fits_type(entity.attribute)
               ? NULL
               : "a literal's data does not fit its type";
  }
  if (mlirTypeIsAInteger(type) &&
      mlirIntegerTypeGetWidth(type) > MAX_INTEGER_BITS) {
    return "an integer type is wider than 4096 bits";
  }
  if (!mlirTypeIsAShaped(type) || !mlirShapedTypeHasRank(type)) return NULL;
  int64_t rank = mlirShapedTypeGetRank(type);
  if (rank > MAX_PARSED_RANK) return "a type has more than 256 dimensions";
  int64_t elements = 1;
  for (int dim = 0; dim < rank && mlirTypeIsAVector(type); dim++) {
    int64_t extent = mlirShapedTypeGetDimSize(type, dim);
    if (__builtin_mul_overflow(elements, extent, &elements) ||
        elements > MAX_VECTOR_ELEMENTS) {
      return "a vector has more than 1048576 elements";
    }
  }
  return NULL;
}

static void measure_parts_of(Gauge* gauge, Part whole) {
  Attr attr = whole.entity.attribute;
  if (whole.expression.ptr) {
    if (!mlirAffineExprIsABinary(whole.expression)) return;
    measure_expression(gauge, mlirAffineBinaryOpExprGetLHS(whole.expression));
    measure_expression(gauge, mlirAffineBinaryOpExprGetRHS(whole.expression));
  } else if (attr.ptr && mlirAttributeIsAAffineMap(attr)) {
    MlirAffineMap map = mlirAffineMapAttrGetValue(attr);
    for (intptr_t i = 0; i < mlirAffineMapGetNumResults(map); i++) {
      measure_expression(gauge, mlirAffineMapGetResult(map, i));
    }
  } else if (attr.ptr && mlirAttributeIsAIntegerSet(attr)) {
    MlirIntegerSet set = mlirIntegerSetAttrGetValue(attr);
    for (intptr_t i = 0; i < mlirIntegerSetGetNumConstraints(set); i++) {
      measure_expression(gauge, mlirIntegerSetGetConstraint(set, i));
    }
  } else if ((gauge->objection = objection_to(whole.entity))) {
    gauge->verdict = OBJECTED;
  } else {
    bridge_visit_parts(whole.entity, measure_entity, gauge);
  }
}

// A type that holds itself, as LLVM's structs may, finds itself empty.
static Extent extent_of_part(Gauge* gauge, Part part, const void* key) {
  Extent extent;
  const MapItem* found = map_find(&gauge->known, key);
  if (found) {
    memcpy(&extent, found, sizeof extent);
    return extent;
  }
  map_insert(&gauge->known, key);
  Extent outer = gauge->parent;
  gauge->parent = (Extent){.parts = 1};
  gauge->level++;
  measure_parts_of(gauge, part);
  gauge->level--;
  extent = gauge->parent;
  gauge->parent = outer;
  memcpy(map_insert(&gauge->known, key), &extent, sizeof extent);
  return extent;
}

static void measure(Gauge* gauge, Part part) {
  const void* key = part.expression.ptr    ? part.expression.ptr
                    : part.entity.type.ptr ? part.entity.type.ptr
                                           : part.entity.attribute.ptr;
  if (gauge->level > MAX_NESTING) gauge->verdict = TOO_DEEP;
  if (!key || gauge->verdict != WITHIN_LIMITS) return;
  Extent extent = extent_of_part(gauge, part, key);
  if (extent.depth > MAX_NESTING) gauge->verdict = TOO_DEEP;
  if (gauge->level == 0) return;
  gauge->parent.depth = max64(gauge->parent.depth, extent.depth + 1);
  gauge->parent.parts += extent.parts;
  if (gauge->parent.parts > MAX_PARTS) gauge->verdict = TOO_LARGE;
}

static void measure_attribute(Gauge* gauge, Attr attr) {
  measure_entity((AttributeOrType){.attribute = attr}, gauge);
}

static void measure_value(Gauge* gauge, Value value) {
  measure_entity((AttributeOrType){.type = type_of(value)}, gauge);
  measure_attribute(gauge,
                    mlirLocationGetAttribute(mlirValueGetLocation(value)));
}

static bool check_verdict(const Gauge* gauge, MlirLocation loc) {
  static const char subject[] = "an attribute, type or location";
  if (gauge->verdict == OBJECTED) return error_at(loc, "%s", gauge->objection);
  if (gauge->verdict == TOO_DEEP) {
    return error_at(loc, "%s nests more than %d deep", subject, MAX_NESTING);
  }
  return gauge->verdict == WITHIN_LIMITS ||
         error_at(loc, "%s expands to more than %d parts", subject, MAX_PARTS);
}

#define FOR_EACH_BLOCK(block, op)                                        \
  for (MlirRegion region = mlirOperationGetFirstRegion(op); region.ptr;  \
       region = mlirRegionGetNextInOperation(region))                    \
    for (MlirBlock block = mlirRegionGetFirstBlock(region); (block).ptr; \
         (block) = mlirBlockGetNextInRegion(block))

// `outer` is blamed where the op's own location cannot be looked into.
static bool check_op(Gauge* gauge, Op op, MlirLocation outer, int depth) {
  MlirLocation loc = location_of(op);
  measure_attribute(gauge, mlirLocationGetAttribute(loc));
  if (!check_verdict(gauge, outer)) return false;
  if (depth > MAX_NESTING) {
    return error_at(loc, "regions nest more than %d deep", MAX_NESTING);
  }
  bridge_visit_attributes(op, measure_entity, gauge);
  measure_attribute(gauge, bridge_unregistered_properties(op));
  for (int i = 0; i < result_count(op); i++) {
    measure_value(gauge, result(op, i));
  }
  FOR_EACH_BLOCK(block, op) {
    for (int i = 0; i < argument_count(block); i++) {
      measure_value(gauge, argument(block, i));
    }
  }
  if (!check_verdict(gauge, loc)) return false;
  FOR_EACH_BLOCK(block, op) {
    FOR_EACH_OP(nested, block) {
      if (!check_op(gauge, nested, loc, depth + 1)) return false;
    }
  }
  return true;
}

bool check_limits(Op module) {
  Gauge gauge = {0};
  bool ok =
      check_op(&gauge, module, mlirLocationUnknownGet(context_of(module)), 0);
  map_free(&gauge.known);
  return ok;
}

MlirModule keep_within_limits(MlirModule module) {
  if (!module.ptr || check_limits(mlirModuleGetOperation(module))) {
    return module;
  }
  mlirModuleDestroy(module);
  return (MlirModule){0};
}
