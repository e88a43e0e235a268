#include "link/binary.h"

#include "link/builtins.h"
#include "link/cuda_tools.h"

void free_binary(Binary* binary) {
  free(binary->code.data);
  free(binary->ptx.data);
}

bool link_host_objects(const Architecture* host, LinkInputs inputs,
                       MlirLocation loc, Text* out) {
  Text builtins = x86_64_builtins();
  if (host == &aarch64) {
    inputs.flag = "--fix-cortex-a53-843419";
  } else {
    inputs.archive = &builtins;
  }
  return link_shared_object(inputs, loc, out);
}

// The unsigned value of a key in a code object's MessagePack note.
static int64_t note_value(const Text* code, const char* key) {
  enum { LARGEST_FIXINT = 0x7f, UINT8 = 0xcc };
  const unsigned char* at = memmem(code->data, code->length, key, strlen(key));
  if (!at) return 0;
  at += strlen(key);
  if (*at <= LARGEST_FIXINT) return *at;
  int64_t value = 0;
  for (int i = 1; i <= 1 << ((*at - UINT8) & 3); i++)
    value = value << 8 | at[i];
  return value;
}

static bool build_hsaco(Unit* unit, Binary* out) {
  Text object = {0};
  LinkInputs inputs = {
      .objects = &object, .object_count = 1, .flag = "--no-undefined"};
  bool ok = append_object(unit, &object) &&
            link_shared_object(inputs, unit->loc, &out->code);
  free(object.data);
  if (!ok) return false;
  out->registers = note_value(&out->code, ".vgpr_count");
  out->spill_bytes = 4 * note_value(&out->code, ".vgpr_spill_count");
  return true;
}

static bool build_simulator_image(Unit* unit, Binary* out) {
  Text object = {0};
  bool ok =
      append_object(unit, &object) &&
      link_host_objects(unit->target->host,
                        (LinkInputs){.objects = &object, .object_count = 1},
                        unit->loc, &out->code);
  free(object.data);
  return ok;
}

bool build_binary(Unit* unit, Binary* out) {
  switch (unit->target->driver) {
    case TC_DRIVER_CUDA:
      return append_assembly(unit, &out->ptx) && assemble_ptx(unit, out);
    case TC_DRIVER_ROCM:
      return build_hsaco(unit, out);
    case TC_DRIVER_SIM:
      return build_simulator_image(unit, out);
    default:
      return append_object(unit, &out->code);
  }
}
