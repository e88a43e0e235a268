// Makes each tc.user_kernel a kernel that carries its file.
#include "steer/user_kernel.h"

#include "ir/control.h"
#include "ir/extents.h"
#include "passes.h"
#include "steer/files.h"
#include "steer/object_file.h"

enum { MAX_BLOCK_SIZE = 1024 };

bool refuse_unknown_attributes(Op op) {
  return mlirOperationGetNumDiscardableAttributes(op) == 0 ||
         error_at(
             location_of(op), "%s has no attribute '%s'", op_name(op),
             mlirIdentifierStr(mlirOperationGetDiscardableAttribute(op, 0).name)
                 .data);
}

void push_dynamic_extents(Builder* b, Value tensor, ValueArray* out) {
  Shape shape = shape_of(type_of(tensor));
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == DYNAMIC) PUSH(*out, extent_of(b, tensor, dim));
  }
}

int64_t launch_number(Op call, const char* name, int64_t fallback) {
  Attr number = get_attr(call, name);
  return number.ptr ? mlirIntegerAttrGetValueInt(number) : fallback;
}

int64_t user_tile_size(Attr tile, int dim) {
  return mlirIntegerAttrGetValueInt(mlirArrayAttrGetElement(tile, dim));
}

static int input_count(Op call) {
  return mlirDenseI32ArrayGetElement(get_attr(call, "operandSegmentSizes"), 0);
}

static bool check_range(Op call, const char* name, int64_t value, int64_t least,
                        int64_t most) {
  return (value >= least && value <= most) ||
         error_at(location_of(call), "'%s' must be from %lld to %lld", name,
                  (long long)least, (long long)most);
}

static bool check_tile(Op call) {
  Attr tile = get_attr(call, "tile");
  if (!tile.ptr) return true;
  int rank = shape_of(type_of(result(call, 0))).rank;
  if (get_attr(call, "grid").ptr) {
    return error_at(location_of(call), "give 'grid' or 'tile', not both");
  }
  if (mlirArrayAttrGetNumElements(tile) != rank) {
    return error_at(location_of(call),
                    "'tile' needs a size for each of the "
                    "first result's %d dimensions",
                    rank);
  }
  for (int dim = 0; dim < rank; dim++) {
    if (!check_range(call, "tile", user_tile_size(tile, dim), 1,
                     INT32_MAX / 2)) {
      return false;
    }
  }
  return true;
}

bool check_user_kernel(Op call, const Target* target) {
  int needed = 0;
  for (int i = 0; i < result_count(call); i++) {
    Shape shape = shape_of(type_of(result(call, i)));
    for (int dim = 0; dim < shape.rank; dim++) {
      needed += shape.dims[dim] == DYNAMIC;
    }
  }
  int given = operand_count(call) - input_count(call);
  if (result_count(call) == 0) {
    return error_at(location_of(call), "a kernel needs a result");
  }
  if (given != needed) {
    return error_at(location_of(call),
                    "expected %d extents for the results' dynamic dimensions, "
                    "got %d",
                    needed, given);
  }
  const GpuModel* gpu = target->gpu;
  return check_tile(call) &&
         check_range(call, "grid", launch_number(call, "grid", 1), 1,
                     INT32_MAX / MAX_BLOCK_SIZE) &&
         (!gpu ||
          (check_range(call, "block_size", launch_number(call, "block_size", 0),
                       1, MAX_BLOCK_SIZE) &&
           check_range(call, "shared_bytes",
                       launch_number(call, "shared_bytes", 0), 0,
                       gpu->max_shared_bytes)));
}

static bool take_file(Op call, const char* path, const Text* file) {
  const char* symbol = attr_string(get_attr(call, "symbol"));
  Text names = {0};
  bool ok = object_has_function(file, symbol, &names) ||
            error_at(location_of(call), "%s has no function '%s'; it has %s",
                     path, symbol, names.data ? names.data : "none");
  free(names.data);
  set_attr(call, "code",
           mlirStringAttrGet(context_of(call),
                             mlirStringRefCreate(file->data, file->length)));
  return ok;
}

// Takes the first file that suits the target.
static bool load_code(Op call, const Target* target) {
  MlirLocation loc = location_of(call);
  if (target->driver == TC_DRIVER_SIM) {
    return error_at(loc, "the simulator cannot run a kernel's machine code");
  }
  Attr files = get_attr(call, "files");
  Text seen = {0};
  append_bytes(&seen, "", 0);
  bool ok = true;
  bool suits = false;
  for (intptr_t i = 0; ok && !suits && i < mlirArrayAttrGetNumElements(files);
       i++) {
    const char* path = attr_string(mlirArrayAttrGetElement(files, i));
    Text file = {0};
    append_format(&seen, "%s %s is ", i ? "," : ":", path);
    ok = read_named_file(path, loc, &file);
    suits = ok && object_suits(&file, target, &seen);
    if (suits) ok = take_file(call, path, &file);
    free(file.data);
  }
  if (ok && !suits) {
    ok = error_at(loc, "no file is for %s%s", target->name, seen.data);
  }
  free(seen.data);
  return ok;
}

// `type`, whose dynamic extents are the kernel's arguments from `*next` on.
static Type with_named_extents(Type type, int* next) {
  MlirContext context = mlirTypeGetContext(type);
  Shape shape = shape_of(type);
  Attr positions[MAX_DIMS];
  int count = 0;
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] != DYNAMIC) continue;
    positions[count++] = i64_attr(context, (*next)++);
  }
  return count == 0 ? type
                    : mlirRankedTensorTypeGet(
                          shape.rank, shape.dims, element_of(type),
                          mlirArrayAttrGet(context, count, positions));
}

// The kernel's operands are the function's first parameters, so unlike
// build_kernel, this keeps those that repeat.
static void fill_kernel(Op kernel, Op call) {
  Builder body = add_block(kernel, 0, (Types){0});
  int inputs = input_count(call);
  int next = inputs;
  for (int i = 0; i < operand_count(kernel); i++) {
    Type type = type_of(operand(kernel, i));
    mlirBlockAddArgument(body.block,
                         i < inputs ? with_named_extents(type, &next) : type,
                         body.loc);
  }
  Op copy = mlirOperationClone(call);
  insert_op(&body, copy);
  ARRAY(int32_t) extents = {0};
  for (int i = 0; i < operand_count(copy); i++) {
    int at = i < inputs ? i : next + i - inputs;
    mlirOperationSetOperand(copy, i, argument(body.block, at));
    if (i >= inputs) PUSH(extents, at);
  }
  if (extents.count > 0) {
    set_attr(kernel, "result_extents",
             i32_array_attr(body.context, extents.count, extents.items));
  }
  ValueArray results = results_of(copy);
  for (int i = 0; i < results.count; i++) {
    mlirValueSetType(results.items[i],
                     with_named_extents(type_of(results.items[i]), &next));
  }
  BUILD(&body, "tc.yield", .operands = VALUES_IN(results));
  free(results.items);
  free(extents.items);
}

static void wrap(Op call) {
  Builder b = builder_before(call);
  int inputs = input_count(call);
  ValueArray operands = {0};
  for (int i = 0; i < inputs; i++) PUSH(operands, operand(call, i));
  for (int i = 0; i < inputs; i++) {
    push_dynamic_extents(&b, operand(call, i), &operands);
  }
  for (int i = inputs; i < operand_count(call); i++) {
    PUSH(operands, operand(call, i));
  }
  ValueArray results = results_of(call);
  TypeArray types = types_of(VALUES_IN(results));
  char* label = format_string("user_%s", attr_string(get_attr(call, "symbol")));
  Op kernel = BUILD(&b, "tc.kernel", .operands = VALUES_IN(operands),
                    .results = TYPES_IN(types), .regions = 1,
                    .attrs = ATTRS({"hero", string_attr(b.context, HERO_USER)},
                                   {"label", string_attr(b.context, label)}));
  fill_kernel(kernel, call);
  for (int i = 0; i < results.count; i++) {
    mlirValueReplaceAllUsesOfWith(results.items[i], result(kernel, i));
  }
  mlirOperationDestroy(call);
  free(label);
  free(types.items);
  free(results.items);
  free(operands.items);
}

static bool wrap_all(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  bool ok = target_of(module, &target);
  OpArray calls = collect_ops(module, "tc.user_kernel");
  for (int i = 0; ok && i < calls.count; i++) {
    Op call = calls.items[i];
    if (op_is(mlirOperationGetParentOperation(call), "tc.kernel")) continue;
    ok = refuse_unknown_attributes(call) && check_user_kernel(call, &target) &&
         load_code(call, &target);
    if (ok) wrap(call);
  }
  free(calls.items);
  return ok;
}

const PassDefinition wrap_user_kernels_pass = {
    .name = "tc-wrap-user-kernels",
    .summary = "Make each tc.user_kernel a kernel, with its file's contents",
    .run = wrap_all,
    .dialects = "arith tc tensor"};
