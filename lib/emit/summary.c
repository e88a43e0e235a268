#include "emit/summary.h"

#include "emit/attention.h"
#include "emit/emitter.h"
#include "ir/control.h"

_Static_assert(MAX_DIMS <= TC_FILE_OPERAND_RANK, "a record holds any tensor");

static tc_file_extent file_extent(Size size) {
  return is_known(size) ? size.factor : ~(int64_t)(size.symbols[0] - 1);
}

static bool is_arithmetic(Op op) {
  static const char* const names[] = {
      "arith.addf",     "arith.subf",     "arith.mulf",    "arith.divf",
      "arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf",
      "arith.addi",     "arith.subi",     "arith.muli"};
  bool found = op_in_dialect(op, "math");
  for (int i = 0; i < COUNT_OF(names); i++) found |= op_is(op, names[i]);
  return found && !mlirTypeIsAIndex(type_of(result(op, 0)));
}

// Null where the body only moves elements.
static Attr work_of(const Generic* generic) {
  int64_t factors[1 + MAX_DIMS] = {0};
  FOR_EACH_OP(op, body_of(generic->op)) {
    factors[0] += is_arithmetic(op) + op_is(op, "math.fma");
  }
  if (factors[0] == 0) return mlirAttributeGetNull();
  Sizes loops = loop_sizes(generic);
  for (int i = 0; i < loops.rank; i++)
    factors[1 + i] = file_extent(loops.dims[i]);
  return i64_array_attr(context_of(generic->op), 1 + loops.rank, factors);
}

// The kernel that merges an attention's parts holds ops that it does not run.
static Attr list_work(Op kernel) {
  ARRAY(Attr) terms = {0};
  FOR_EACH_OP(op, body_of(kernel)) {
    Generic generic;
    if (has_hero(kernel, HERO_ATTENTION_MERGE) || !match_generic(op, &generic))
      continue;
    Attr term = work_of(&generic);
    if (term.ptr) PUSH(terms, term);
  }
  Attr list = mlirArrayAttrGet(context_of(kernel), terms.count, terms.items);
  free(terms.items);
  return list;
}

// The types are the region's, which name their dynamic extents.
Attr summarize_kernel(Op kernel) {
  MlirContext context = context_of(kernel);
  ValueArray inputs = arguments_of(body_of(kernel));
  ValueArray outputs = operands_of(terminator_of(kernel));
  TypeArray from = types_of(VALUES_IN(inputs));
  TypeArray to = types_of(VALUES_IN(outputs));
  Type type =
      mlirFunctionTypeGet(context, from.count, from.items, to.count, to.items);
  free(inputs.items);
  free(outputs.items);
  free(from.items);
  free(to.items);
  return dictionary_attr(context, ATTRS({"type", mlirTypeAttrGet(type)},
                                        {"work", list_work(kernel)}));
}

static bool add_operand(Summary* summary, Type type, tc_operand_role role,
                        int64_t arguments) {
  bool is_scalar = !mlirTypeIsARankedTensor(type);
  if (!is_scalar && mlirShapedTypeGetRank(type) > MAX_DIMS) return false;
  tc_file_operand operand = {.role = is_scalar ? TC_OPERAND_SCALAR : role,
                             .element_type = buffer_element_type(type)};
  Sizes sizes = is_scalar ? (Sizes){0} : sizes_of(type);
  bool fits = operand.element_type != TC_NO_ELEMENT_TYPE;
  for (; (int)operand.rank < sizes.rank; operand.rank++) {
    operand.dims[operand.rank] = file_extent(sizes.dims[operand.rank]);
    fits &= ~operand.dims[operand.rank] < arguments;
  }
  PUSH(summary->operands, operand);
  return fits;
}

static bool add_work(Summary* summary, Attr term, int64_t arguments) {
  tc_file_work work = {0};
  if (!mlirAttributeIsADenseI64Array(term) ||
      mlirDenseArrayGetNumElements(term) > COUNT_OF(work.factors)) {
    return false;
  }
  bool fits = true;
  for (; work.factor_count < mlirDenseArrayGetNumElements(term);
       work.factor_count++) {
    work.factors[work.factor_count] =
        mlirDenseI64ArrayGetElement(term, work.factor_count);
    fits &= ~work.factors[work.factor_count] < arguments;
  }
  PUSH(summary->work, work);
  return fits;
}

// An edited dump can hold anything.
static bool fill_summary(Op module, Summary* summary) {
  Attr given = get_attr(module, SUMMARY_ATTR);
  LaunchInfo launch;
  if (!given.ptr || !mlirAttributeIsADictionary(given) ||
      !read_launch_info(module, &launch))
    return false;
  Attr named = dictionary_entry(given, "type");
  Attr work = dictionary_entry(given, "work");
  if (!named.ptr || !mlirAttributeIsAType(named) || !work.ptr ||
      !mlirAttributeIsAArray(work))
    return false;
  Type type = mlirTypeAttrGetValue(named);
  if (!mlirTypeIsAFunction(type)) return false;
  intptr_t inputs = mlirFunctionTypeGetNumInputs(type);
  intptr_t outputs = mlirFunctionTypeGetNumResults(type);
  bool fits = inputs + outputs == launch.arguments;
  for (intptr_t i = 0; fits && i < inputs; i++) {
    fits = add_operand(summary, mlirFunctionTypeGetInput(type, i),
                       TC_OPERAND_INPUT, inputs);
  }
  for (intptr_t i = 0; fits && i < outputs; i++) {
    fits = add_operand(summary, mlirFunctionTypeGetResult(type, i),
                       TC_OPERAND_OUTPUT, inputs);
  }
  for (intptr_t i = 0; fits && i < mlirArrayAttrGetNumElements(work); i++) {
    fits = add_work(summary, mlirArrayAttrGetElement(work, i), inputs);
  }
  return fits;
}

Summary read_summary(Op module) {
  Summary summary = {0};
  if (!fill_summary(module, &summary))
    summary.operands.count = summary.work.count = 0;
  return summary;
}
