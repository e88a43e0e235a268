#include "emit/gpu_guard.h"

#include "emit/gpu_choice.h"
#include "emit/gpu_config.h"

static void guard_rows(AlignedExtents* aligned, Value tensor) {
  Type type = type_of(tensor);
  Sizes sizes = sizes_of(type);
  if (sizes.rank == 0 || is_sub_byte(type)) return;
  int symbol = sizes.dims[sizes.rank - 1].symbols[0];
  if (symbol == 0 || symbol >= MAX_ALIGNED_SYMBOLS) return;
  aligned->symbols |= UINT64_C(1) << symbol;
  aligned->unit = max64(aligned->unit, GPU_ACCESS_BYTES / element_bytes(type));
}

Contraction with_guard(const Contraction* c) {
  Contraction guarded = *c;
  AlignedExtents* aligned = &guarded.space.aligned;
  if (c->lhs.input >= 0) guard_rows(aligned, factor_input(c, &c->lhs));
  if (c->rhs.input >= 0) guard_rows(aligned, factor_input(c, &c->rhs));
  if (aligned->symbols)
    guard_rows(aligned, operand(terminator_of(c->kernel.op), 0));
  return guarded;
}

Attr choose_guarded_config(const Contraction* guarded, const GpuModel* gpu) {
  // A smaller product is not worth compiling a second kernel.
  const double least_products = 1 << 26;
  double products = (double)estimate(guarded->m) *
                    (double)estimate(guarded->n) * (double)estimate(guarded->k);
  if (!guarded->space.aligned.symbols || products < least_products) {
    return mlirAttributeGetNull();
  }
  Attr chosen = choose_gpu_kernel(guarded, gpu).config;
  const char* instruction =
      attr_string(dictionary_entry(chosen, "instruction"));
  if (!find_instruction(gpu, instruction)) return mlirAttributeGetNull();
  MlirContext context = context_of(guarded->kernel.op);
  intptr_t count = mlirDictionaryAttrGetNumElements(chosen);
  MlirNamedAttribute* entries = NEW(MlirNamedAttribute, count + 1);
  for (intptr_t i = 0; i < count; i++) {
    entries[i] = mlirDictionaryAttrGetElement(chosen, i);
  }
  entries[count] =
      mlirNamedAttributeGet(mlirIdentifierGet(context, string_ref("guarded")),
                            mlirBoolAttrGet(context, true));
  Attr config = mlirDictionaryAttrGet(context, count + 1, entries);
  free(entries);
  return config;
}

bool is_guarded_config(Attr config) {
  return dictionary_int(config, "guarded", 0) != 0;
}
