#include "link/binary.h"

#include "bridge/toolchain.h"
#include "link/builtins.h"
#include "link/cuda_tools.h"
#include "link/scratch_folder.h"

void free_binary(Binary* binary) {
  free(binary->code.data);
  free(binary->ptx.data);
}

// `extra` is one more flag, or null.
static bool link_objects(const Text* objects, int count, const char* extra,
                         MlirLocation loc, Text* out) {
  ScratchFolder folder;
  if (!open_scratch_folder(&folder, loc)) return false;
  const char* linked = scratch_path(&folder, "linked");
  const char* flags[] = {"ld.lld",      "-shared", "-Bsymbolic",
                         "--threads=1", "-o",      linked};
  ARRAY(const char*) argv = {0};
  for (int i = 0; i < COUNT_OF(flags); i++) PUSH(argv, flags[i]);
  bool ok = true;
  for (int i = 0; ok && i < count; i++) {
    const char* path = scratch_path(&folder, "o");
    PUSH(argv, path);
    ok = write_scratch_file(&folder, path, &objects[i]);
  }
  if (extra) PUSH(argv, extra);
  Text messages = {0};
  if (ok &&
      !bridge_run_lld(argv.count, argv.items, append_callback, &messages)) {
    ok = error_at(loc, "linking failed: %s",
                  messages.data ? messages.data : "ld.lld crashed");
  }
  ok = ok && read_scratch_file(&folder, linked, out);
  free(messages.data);
  free((void*)argv.items);
  close_scratch_folder(&folder);
  return ok;
}

bool link_host_objects(const Architecture* host, const Text* objects, int count,
                       MlirLocation loc, Text* out) {
  if (host == &aarch64) {
    return link_objects(objects, count, "--fix-cortex-a53-843419", loc, out);
  }
  Text* inputs = NEW(Text, count + 1);
  memcpy(inputs, objects, count * sizeof *objects);
  inputs[count] = x86_64_builtins();
  bool ok = link_objects(inputs, count + 1, NULL, loc, out);
  free(inputs);
  return ok;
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
  bool ok = append_object(unit, &object) &&
            link_objects(&object, 1, "--no-undefined", unit->loc, &out->code);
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
      link_host_objects(unit->target->host, &object, 1, unit->loc, &out->code);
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
