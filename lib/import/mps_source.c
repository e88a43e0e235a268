// Where an mps graph's values come from: inputs, literals, files and variables.
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bridge/ir.h"
#include "import/mps.h"
#include "import/regions.h"
#include "import/scan.h"

static Type declared_type(Call* c) {
  Type type = type_of(result(c->op, 0));
  c->failed = !check_type(blame(c->op), type);
  return type;
}

static Value convert_placeholder(Call* c) {
  Type type = declared_type(c);
  return c->failed ? NO_VALUE
                   : mlirBlockAddArgument(c->b->block, type, c->b->loc);
}

static Value convert_identity(Call* c) { return c->x; }

// Literals.

static void free_bytes(void* bytes, const void* data, size_t size,
                       size_t alignment) {
  (void)data, (void)size, (void)alignment;
  free(bytes);
}

// Takes over `bytes`. What may be a shape or an axis becomes a dense<...>.
static Attr literal_from(Type type, void* bytes) {
  size_t size = byte_size(type);
  if (!is_int_list(type)) {
    return mlirUnmanagedDenseResourceElementsAttrGet(
        type, string_ref("mps_data"), bytes, size, sizeof(int64_t), false,
        free_bytes, bytes);
  }
  Attr dense = mlirDenseElementsAttrRawBufferGet(type, size, bytes);
  free(bytes);
  return dense;
}

static bool is_buffer_tensor(Attr value) {
  return mlirAttributeIsADenseResourceElements(value) &&
         strncmp(bridge_resource_name(value).data, MPS_RESOURCE_PREFIX,
                 strlen(MPS_RESOURCE_PREFIX)) == 0;
}

// Only its size tells whether a blob starts with MLIR's word of alignment.
static Attr read_buffer_tensor(Call* c, Attr value) {
  Type type = mlirAttributeGetType(value);
  MlirStringRef blob = bridge_resource_data(value);
  const char* name =
      bridge_resource_name(value).data + strlen(MPS_RESOURCE_PREFIX);
  c->failed = !check_static_type(blame(c->op), type);
  if (!REQUIRE(c, blob.data, "dialect_resources has no '%s' under 'mps'",
               name)) {
    return value;
  }
  size_t size = byte_size(type);
  uint32_t alignment = 0;
  if (blob.length == size + sizeof alignment) {
    memcpy(&alignment, blob.data, sizeof alignment);
  }
  if (!REQUIRE(c, blob.length == size || is_power_of_two(alignment),
               "expected %zu bytes in '%s' for %s, got %zu", size, name,
               type_name(type).text, blob.length)) {
    return value;
  }
  if (blob.length == size && !is_int_list(type)) return value;
  return literal_from(type, memcpy(allocate(size + 1, 1),
                                   blob.data + (blob.length - size), size));
}

static Value convert_constant(Call* c) {
  Attr value = get_attr(c->op, "value");
  c->failed = !check_literal(c->op);
  if (!c->failed && is_buffer_tensor(value))
    value = read_buffer_tensor(c, value);
  return c->failed ? NO_VALUE : constant(c->b, value);
}

// The caller frees.
static char* path_beside_input(Op op, const char* name) {
  MlirLocation loc = file_location(blame(op));
  const char* input =
      loc.ptr && name[0] != '/'
          ? mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(loc)).data
          : "";
  const char* slash = strrchr(input, '/');
  return format_string("%.*s%s", slash ? (int)(slash + 1 - input) : 0, input,
                       name);
}

// Null after a refusal; otherwise the caller frees.
static char* read_range(Call* c, int file, const char* path, int64_t offset,
                        int64_t size) {
  struct stat status = {0};
  REQUIRE(c, fstat(file, &status) == 0 && S_ISREG(status.st_mode),
          "'%s' is not a regular file", path);
  if (!REQUIRE(c, offset + size <= status.st_size,
               "'%s' has %lld bytes, too few for %lld from offset %lld", path,
               (long long)status.st_size, (long long)size, (long long)offset)) {
    return NULL;
  }
  char* bytes = allocate(size + 1, 1);
  for (int64_t done = 0; done < size;) {
    ssize_t got = pread(file, bytes + done, size - done, offset + done);
    if (!REQUIRE(c, got > 0, "cannot read all of '%s'", path)) {
      free(bytes);
      return NULL;
    }
    done += got;
  }
  return bytes;
}

static Value convert_file(Call* c) {
  Type type = type_of(result(c->op, 0));
  Attr stated = get_attr(c->op, "result_type");
  if (stated.ptr && REQUIRE(c,
                            mlirAttributeIsAType(stated) &&
                                mlirTypeIsATensor(mlirTypeAttrGetValue(stated)),
                            "result_type must be a tensor type")) {
    type = mlirTypeAttrGetValue(stated);
  }
  c->failed = c->failed || !check_static_type(blame(c->op), type);
  int64_t offset = int_attribute_or(c, "offset", 0);
  if (!REQUIRE(c, offset >= 0, "the offset is negative")) return NO_VALUE;
  char* path =
      path_beside_input(c->op, attr_string(get_attr(c->op, "file_path")));
  // Opening a pipe would otherwise wait for its writer.
  int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  char* bytes = NULL;
  if (file < 0) {
    refuse_call(c, "cannot open '%s': %s", path, strerror(errno));
  } else {
    bytes = read_range(c, file, path, offset, byte_size(type));
    close(file);
  }
  free(path);
  return bytes ? constant(c->b, literal_from(type, bytes)) : NO_VALUE;
}

// Variables. A handle is a cast of what the variable holds at that point to its
// own type, which drop_signs removes. Its attribute says where an assignment
// goes: to a global, to the argument of that number, or for a unit, nowhere.

static const char handle_op[] = "builtin.unrealized_conversion_cast";
static const char home_name[] = "mps.home";

static Value build_handle(Builder* b, Value contents, Attr home) {
  return BUILD_VALUE(b, type_of(contents), handle_op,
                     .operands = VALUES(contents),
                     .attrs = ATTRS({home_name, home}));
}

static Op function_around(Op op) {
  while (!op_is(op, "func.func")) op = parent_op(op);
  return op;
}

static bool is_assigned(Value handle) {
  FOR_EACH_USE(use, handle) {
    if (op_is(mlirOpOperandGetOwner(use), "mps.assign_variable") &&
        mlirOpOperandGetOperandNumber(use) == 0) {
      return true;
    }
  }
  return false;
}

static bool is_state_input(Op function, Value x) {
  Attr list = get_attr(function, "mps.stateInputIndices");
  if (!list.ptr || !mlirAttributeIsADenseI64Array(list)) return false;
  for (int i = 0; i < mlirDenseArrayGetNumElements(list); i++) {
    int64_t number = mlirDenseI64ArrayGetElement(list, i);
    if (number >= 0 && number < argument_count(body_of(function)) &&
        same_value(argument(body_of(function), (int)number), x)) {
      return true;
    }
  }
  return false;
}

// The symbol table gives it the function's name with a number.
static Attr add_global(Op function, Attr first_value) {
  MlirSymbolTable symbols = mlirSymbolTableCreate(parent_op(function));
  Attr value = signless_literal(first_value);
  Op global =
      build_mutable_global(function, mlirAttributeGetType(value), value);
  Attr name = mlirSymbolTableInsert(symbols, global);
  mlirSymbolTableDestroy(symbols);
  return mlirFlatSymbolRefAttrGet(context_of(function),
                                  mlirStringAttrGetValue(name));
}

static Value convert_variable(Call* c) {
  Op function = function_around(c->op);
  Value contents = c->x;
  Attr home = mlirUnitAttrGet(c->b->context);
  if (is_state_input(function, c->x)) {
    home = i64_attr(c->b->context, mlirBlockArgumentGetArgNumber(c->x));
  } else if (constant_attr(c->x).ptr && is_assigned(result(c->op, 0))) {
    home = add_global(function, constant_attr(c->x));
    contents = BUILD_VALUE(c->b, type_of(c->x), "ml_program.global_load",
                           .attrs = ATTRS({"global", home}));
  }
  return build_handle(c->b, contents, home);
}

// Null after a refusal.
static Attr home_of(Call* c) {
  Op maker = defining_op(c->x);
  Attr home = op_is(maker, handle_op) ? get_attr(maker, home_name) : (Attr){0};
  REQUIRE(c, home.ptr,
          "operand 0 is not the result of mps.variable_from_tensor");
  return home;
}

static Value convert_read(Call* c) {
  return home_of(c).ptr ? operand(defining_op(c->x), 0) : NO_VALUE;
}

static void replace_later_uses(Op op, Value old, Value replacement) {
  MlirBlock block = mlirOperationGetBlock(op);
  MlirOpOperand use = mlirValueGetFirstUse(old);
  while (!mlirOpOperandIsNull(use)) {
    MlirOpOperand next = mlirOpOperandGetNextUse(use);
    Op user = mlirOpOperandGetOwner(use);
    Op outer = user;
    while (!mlirBlockEqual(mlirOperationGetBlock(outer), block)) {
      outer = parent_op(outer);
    }
    if (mlirOperationIsBeforeInBlock(op, outer)) {
      mlirOperationSetOperand(user, mlirOpOperandGetOperandNumber(use),
                              replacement);
    }
    use = next;
  }
}

static Value convert_assignment(Call* c) {
  Op function = function_around(c->op);
  Value contents = operand(c->op, 1);
  Attr home = home_of(c);
  REQUIRE(c, same_op(parent_op(c->op), function),
          "a variable cannot be assigned inside a loop or branch");
  require_same_elements(c, c->x, contents);
  if (!expect_same(c, c->extents, extents_of(c->b, contents),
                   "the value does not fit the variable", c->x, contents)) {
    return NO_VALUE;
  }
  contents = with_static_dims(c->b, contents, dims_of(c->x));
  Value handle = build_handle(c->b, contents, home);
  replace_later_uses(c->op, c->x, handle);
  if (is_assigned(handle)) return NO_VALUE;
  if (mlirAttributeIsAInteger(home)) {
    int number = (int)mlirIntegerAttrGetValueInt(home);
    return_in_place(function, argument(body_of(function), number), contents);
  } else if (mlirAttributeIsASymbolRef(home)) {
    BUILD(c->b, "ml_program.global_store", .operands = VALUES(contents),
          .attrs = ATTRS({"global", home}));
  }
  return NO_VALUE;
}

const MpsOp mps_source_ops[] = {
    {MPS_OP("mps.placeholder", convert_placeholder, ANY)},
    {MPS_OP("mps.constant", convert_constant, ANY)},
    {MPS_OP("mps.read_data_from_file", convert_file, ANY)},
    {MPS_OP("mps.identity", convert_identity, ANY)},
    {MPS_OP("mps.variable_from_tensor", convert_variable, ANY)},
    {MPS_OP("mps.read_variable", convert_read, ANY)},
    {MPS_OP("mps.assign_variable", convert_assignment, ANY)},
    {0},
};
