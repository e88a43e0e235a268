#include "module.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { KIB = 1024 };

#define NVIDIA(name, shared_kib, cluster_blocks) \
  {name,                                         \
   SIM_NVIDIA,                                   \
   32,                                           \
   64,                                           \
   {INT32_MAX, 65535, 65535},                    \
   UINT64_MAX,                                   \
   48 * KIB,                                     \
   (shared_kib) * KIB,                           \
   cluster_blocks}
#define AMD(name)                                                           \
  {name,       SIM_AMD,  64,       1024, {INT32_MAX, INT32_MAX, INT32_MAX}, \
   UINT32_MAX, 64 * KIB, 64 * KIB, 1}

static const sim_architecture architectures[] = {
    NVIDIA("sm_80", 163, 1),  NVIDIA("sm_86", 99, 1), NVIDIA("sm_89", 99, 1),
    NVIDIA("sm_90a", 227, 8), AMD("gfx90a"),          AMD("gfx942"),
};

struct sim_module {
  // Open while loaded: dlopen knows the library by this descriptor's path, and
  // would return it again for any later file that got the same number.
  int file;
  void* library;
  const tc_sim_image* image;
  sim_function* functions;
};

// Returns 0 if `elf` is not a shared object for this host.
static size_t elf_size(const char* elf) {
  if (strncmp(elf, ELFMAG, SELFMAG) != 0) return 0;
  Elf64_Ehdr header;
  memcpy(&header, elf, sizeof header);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_type != ET_DYN ||
      header.e_machine != EM_X86_64) {
    return 0;
  }
  size_t size = header.e_shoff + ((size_t)header.e_shnum * header.e_shentsize);
  for (size_t i = 0; i < header.e_phnum; i++) {
    Elf64_Phdr segment;
    memcpy(&segment, elf + header.e_phoff + (i * sizeof segment),
           sizeof segment);
    size = MAX(size, segment.p_offset + segment.p_filesz);
  }
  return size;
}

static sim_status open_library(sim_module* module, const void* elf) {
  size_t size = elf_size(elf);
  if (size == 0) {
    return sim_fail(SIM_INVALID_IMAGE,
                    "the image is not an x86-64 shared object");
  }
  module->file = memfd_create("tc_sim_image", MFD_CLOEXEC);
  if (module->file < 0 || write(module->file, elf, size) != (ssize_t)size) {
    return sim_fail(SIM_OPERATING_SYSTEM, "cannot copy the image: %s",
                    strerror(errno));
  }
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", module->file);
  // An image names no libraries, so it finds libm only in the global scope.
  if (dlopen(LIBM_SO, RTLD_NOW | RTLD_GLOBAL)) {
    module->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  }
  if (module->library) {
    module->image = dlsym(module->library, TC_SIM_IMAGE_SYMBOL);
  }
  if (module->image) return SIM_SUCCESS;
  return sim_fail(SIM_INVALID_IMAGE, "cannot load the image: %s", dlerror());
}

static const sim_architecture* find_architecture(const char* name) {
  for (size_t i = 0; i < sizeof architectures / sizeof *architectures; i++) {
    if (strcmp(architectures[i].name, name) == 0) return &architectures[i];
  }
  return NULL;
}

// Gives the variables of `space` consecutive places from `end` on.
static uint64_t place_variables(sim_function* function, tc_sim_space space,
                                uint64_t end) {
  for (uint64_t i = 0; i < function->kernel->variable_count; i++) {
    const tc_sim_variable* variable = &function->kernel->variables[i];
    if (variable->space != space) continue;
    function->offsets[i] = roundup(end, variable->alignment);
    end = function->offsets[i] + variable->size;
  }
  return end;
}

static void lay_out(sim_function* function) {
  uint64_t shared = place_variables(function, TC_SIM_SHARED, 0);
  shared = place_variables(function, TC_SIM_DYNAMIC_SHARED, shared);
  // All names for dynamic shared memory mean the same bytes.
  for (uint64_t i = 0; i < function->kernel->variable_count; i++) {
    const tc_sim_variable* variable = &function->kernel->variables[i];
    if (variable->space == TC_SIM_DYNAMIC_SHARED) function->offsets[i] = shared;
    function->addresses[i] =
        tc_sim_variable_address(i, variable->alignment) +
        (variable->space == TC_SIM_SHARED ? variable->displacement : 0);
  }
  function->static_shared_bytes = shared;
  function->private_bytes = place_variables(function, TC_SIM_PRIVATE, 0);
  function->max_dynamic_shared_bytes =
      function->architecture->default_shared_bytes - shared;
}

static sim_status create_functions(sim_module* module) {
  static const tc_sim_kernel_details no_details;
  const tc_sim_image* image = module->image;
  if (image->abi_version > TC_SIM_ABI_VERSION) {
    return sim_fail(SIM_INVALID_IMAGE,
                    "the image needs simulator version %" PRIu64
                    ", and this is version %d",
                    image->abi_version, TC_SIM_ABI_VERSION);
  }
  const sim_architecture* architecture = find_architecture(image->architecture);
  if (!architecture) {
    return sim_fail(SIM_INVALID_IMAGE, "the simulator does not model %s",
                    image->architecture);
  }
  module->functions = calloc(image->kernel_count + 1, sizeof(sim_function));
  if (!module->functions) return sim_fail(SIM_OUT_OF_MEMORY, "out of memory");
  const unsigned char* const* sizes = (const unsigned char* const*)dlsym(
      module->library, TC_SIM_PARAMETERS_SYMBOL);
  for (uint64_t i = 0; i < image->kernel_count; i++) {
    sim_function* function = &module->functions[i];
    function->parameter_sizes = sizes ? sizes[i] : NULL;
    function->kernel = &image->kernels[i];
    function->details =
        image->abi_version >= 3 ? &image->details[i] : &no_details;
    function->architecture = architecture;
    for (int axis = 0; axis < 3; axis++) {
      function->cluster[axis] = MAX(function->details->cluster[axis], 1);
    }
    lay_out(function);
    if (function->static_shared_bytes > architecture->default_shared_bytes) {
      return sim_fail(SIM_INVALID_IMAGE,
                      "kernel %s has %" PRIu64
                      " bytes of static shared memory; %s allows %u",
                      function->kernel->name, function->static_shared_bytes,
                      architecture->name, architecture->default_shared_bytes);
    }
  }
  return SIM_SUCCESS;
}

sim_status sim_module_load(const void* elf, sim_module** module) {
  *module = malloc(sizeof **module);
  if (!*module) return sim_fail(SIM_OUT_OF_MEMORY, "out of memory");
  **module = (sim_module){.file = -1};
  sim_status status = open_library(*module, elf);
  if ((*module)->image) status = create_functions(*module);
  if (status != SIM_SUCCESS) {
    sim_module_unload(*module);
    *module = NULL;
  }
  return status;
}

void sim_module_unload(sim_module* module) {
  if (module->library) dlclose(module->library);
  if (module->file >= 0) close(module->file);
  free(module->functions);
  free(module);
}

sim_status sim_module_find(sim_module* module, const char* name,
                           sim_function** function) {
  for (uint64_t i = 0; i < module->image->kernel_count; i++) {
    if (strcmp(module->image->kernels[i].name, name) == 0) {
      *function = &module->functions[i];
      return SIM_SUCCESS;
    }
  }
  return sim_fail(SIM_NOT_FOUND, "the image has no kernel named %s", name);
}

sim_status sim_function_allow_dynamic_shared(sim_function* function,
                                             int64_t bytes) {
  const sim_architecture* architecture = function->architecture;
  uint64_t limit =
      architecture->max_shared_bytes - function->static_shared_bytes;
  if ((uint64_t)bytes > limit) {
    return sim_fail(SIM_INVALID_VALUE,
                    "kernel %s asks for %" PRId64
                    " bytes of dynamic shared memory; %s leaves it %" PRIu64,
                    function->kernel->name, bytes, architecture->name, limit);
  }
  function->max_dynamic_shared_bytes = bytes;
  return SIM_SUCCESS;
}
