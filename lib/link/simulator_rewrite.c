// Gives each kernel's variables their simulated addresses, has its body
// instrumented, and describes the result in a tc_sim_image.
#include "link/simulator_rewrite.h"

#include <llvm-c/Core.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/Error.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdlib.h>
#include <string.h>

#include "ir/support.h"
#include "link/simulator_instrument.h"
#include "tc/simulator_abi.h"

// The addresses that a matrix descriptor can tell apart.
enum { DESCRIPTOR_SPAN = 1 << 18 };

typedef struct {
  LLVMValueRef function;
  // Constants of tc_sim_variable; NULL for a gap.
  LLVMValueRef variables[TC_SIM_MAX_VARIABLES];
  unsigned variable_count;
  uint64_t static_shared_span;  // down from DESCRIPTOR_SPAN
  LLVMValueRef details;
} Kernel;

typedef struct {
  LLVMModuleRef module;
  LLVMContextRef context;
  LLVMTargetMachineRef host;
  const char* arch;
  char** error;
  ARRAY(Kernel) kernels;
} Rewriter;

static void add_attribute(const Rewriter* r, LLVMValueRef function,
                          const char* name) {
  LLVMAddAttributeAtIndex(
      function, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(r->context, attribute_kind(name), 0));
}

static bool is_kernel(LLVMValueRef function) {
  unsigned convention = LLVMGetFunctionCallConv(function);
  return !LLVMIsDeclaration(function) &&
         (convention == LLVMPTXKernelCallConv ||
          convention == LLVMAMDGPUKERNELCallConv);
}

static void retarget(const Rewriter* r) {
  char* triple = LLVMGetTargetMachineTriple(r->host);
  LLVMSetTarget(r->module, triple);
  LLVMDisposeMessage(triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(r->host);
  LLVMSetModuleDataLayout(r->module, layout);
  LLVMDisposeTargetData(layout);
  LLVMStripModuleDebugInfo(r->module);
}

static void run_passes(const Rewriter* r, const char* pipeline) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMCantFail(LLVMRunPasses(r->module, pipeline, NULL, options));
  LLVMDisposePassBuilderOptions(options);
}

// Leaves each kernel one function whose accesses are all unconditional. With no
// target machine, no masked access is legal: each is split, as it is for a GPU.
static void flatten(const Rewriter* r) {
  for (LLVMValueRef function = LLVMGetFirstFunction(r->module); function;
       function = LLVMGetNextFunction(function)) {
    if (LLVMIsDeclaration(function) || is_kernel(function)) continue;
    LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                   attribute_kind("noinline"));
    add_attribute(r, function, "alwaysinline");
    LLVMSetLinkage(function, LLVMInternalLinkage);
  }
  run_passes(r,
             "always-inline,globaldce,function(scalarize-masked-mem-intrin)");
}

static void collect_kernels(Rewriter* r) {
  for (LLVMValueRef function = LLVMGetFirstFunction(r->module); function;
       function = LLVMGetNextFunction(function)) {
    if (is_kernel(function)) PUSH(r->kernels, (Kernel){.function = function});
  }
}

//===----------------------------------------------------------------------===//
// Constants for the image. Every field of its structs takes 8 bytes.

static LLVMValueRef number(const Rewriter* r, uint64_t value) {
  return LLVMConstInt(LLVMInt64TypeInContext(r->context), value, false);
}

static LLVMValueRef record(const Rewriter* r, LLVMValueRef* fields,
                           size_t count) {
  return LLVMConstStructInContext(r->context, fields, count, false);
}

static LLVMValueRef pointer_to(const Rewriter* r, LLVMValueRef constant) {
  LLVMValueRef global = LLVMAddGlobal(r->module, LLVMTypeOf(constant), "");
  LLVMSetInitializer(global, constant);
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  return global;
}

static LLVMValueRef string(const Rewriter* r, const char* text) {
  return pointer_to(
      r, LLVMConstStringInContext2(r->context, text, strlen(text), false));
}

//===----------------------------------------------------------------------===//
// Variables: globals and allocas.

typedef struct {
  tc_sim_space space;
  uint64_t size;
  uint64_t alignment;
  const char* name;
  LLVMValueRef value;  // of a constant
  uint64_t number;     // a parameter's place or a shared array's displacement
} Variable;

static LLVMValueRef describe_variable(const Rewriter* r, Variable variable) {
  LLVMValueRef fields[] = {number(r, variable.space), number(r, variable.size),
                           number(r, variable.alignment),
                           string(r, variable.name),
                           variable.value ? pointer_to(r, variable.value)
                                          : number(r, variable.number)};
  return record(r, fields, sizeof(tc_sim_variable) / 8);
}

static bool is_used_in(LLVMValueRef value, LLVMValueRef function) {
  if (LLVMIsAInstruction(value)) {
    return LLVMGetBasicBlockParent(LLVMGetInstructionParent(value)) == function;
  }
  for (LLVMUseRef use = LLVMGetFirstUse(value); use;
       use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    if (!LLVMIsAGlobalValue(user) && is_used_in(user, function)) return true;
  }
  return false;
}

// Dynamic shared memory starts at the bottom of the descriptors' span, and the
// static arrays fill it from the top. Each keeps its alignment and gains none.
static uint64_t displace(Rewriter* r, LLVMValueRef pointer, Variable variable) {
  int64_t taken = 0;
  for (int i = 0; i < r->kernels.count; i++) {
    const Kernel* k = &r->kernels.items[i];
    if (!is_used_in(pointer, k->function)) continue;
    taken = max64(taken, k->static_shared_span);
  }
  taken = round_up(taken + variable.size + variable.alignment,
                   2 * variable.alignment);
  for (int i = 0; i < r->kernels.count; i++) {
    Kernel* k = &r->kernels.items[i];
    if (is_used_in(pointer, k->function)) k->static_shared_span = taken;
  }
  return max64(DESCRIPTOR_SPAN - taken, 0);
}

// Replaces `pointer` by an address that is free in all kernels that use it.
static bool assign_address(Rewriter* r, LLVMValueRef pointer,
                           Variable variable) {
  unsigned index = 0;
  for (int i = 0; i < r->kernels.count; i++) {
    Kernel* k = &r->kernels.items[i];
    if (k->variable_count > index && is_used_in(pointer, k->function)) {
      index = k->variable_count;
    }
  }
  const char* problem = NULL;
  if (variable.space == TC_SIM_UNUSED) {
    problem = "the mutable or external global";
  } else if (variable.size > TC_SIM_MAX_VARIABLE_SIZE) {
    problem = "an array as large as";
  } else if (index == TC_SIM_MAX_VARIABLES) {
    problem = "so many arrays as to include";
  }
  uint64_t address = tc_sim_variable_address(index, variable.alignment);
  if (variable.space == TC_SIM_SHARED) {
    variable.number = displace(r, pointer, variable);
    address += variable.number;
  }
  LLVMValueRef description = describe_variable(r, variable);
  for (int i = 0; i < r->kernels.count; i++) {
    Kernel* k = &r->kernels.items[i];
    if (!is_used_in(pointer, k->function)) continue;
    if (problem) {
      return tc_simulator_lacks(r->error, problem, variable.name, k->function);
    }
    k->variables[index] = description;
    k->variable_count = index + 1;
  }
  LLVMReplaceAllUsesWith(
      pointer, LLVMConstIntToPtr(number(r, address), LLVMTypeOf(pointer)));
  return true;
}

static Variable variable_of_global(const Rewriter* r, LLVMValueRef global) {
  LLVMTargetDataRef layout = LLVMGetModuleDataLayout(r->module);
  Variable variable = {
      .size = LLVMABISizeOfType(layout, LLVMGlobalGetValueType(global)),
      .alignment = LLVMPreferredAlignmentOfGlobal(layout, global),
      .name = name_of(global)};
  if (LLVMGetPointerAddressSpace(LLVMTypeOf(global)) == SHARED_ADDRESS_SPACE) {
    variable.space = variable.size ? TC_SIM_SHARED : TC_SIM_DYNAMIC_SHARED;
  } else if (LLVMIsGlobalConstant(global) && LLVMGetInitializer(global)) {
    variable.space = TC_SIM_CONSTANT;
    variable.value = LLVMGetInitializer(global);
  }
  return variable;
}

// Goes backwards, since describing a variable appends globals.
static bool replace_globals(Rewriter* r) {
  LLVMValueRef previous = LLVMGetLastGlobal(r->module);
  while (previous) {
    LLVMValueRef global = previous;
    previous = LLVMGetPreviousGlobal(global);
    if (!assign_address(r, global, variable_of_global(r, global))) return false;
    LLVMDeleteGlobal(global);
  }
  return true;
}

static bool replace_alloca(Rewriter* r, LLVMValueRef alloca,
                           LLVMValueRef kernel) {
  LLVMValueRef count = LLVMGetOperand(alloca, 0);
  if (!LLVMIsAConstantInt(count)) {
    return tc_simulator_lacks(r->error, "a run-time size in", "alloca", kernel);
  }
  uint64_t element_size = LLVMABISizeOfType(LLVMGetModuleDataLayout(r->module),
                                            LLVMGetAllocatedType(alloca));
  Variable variable = {.space = TC_SIM_PRIVATE,
                       .size = element_size * LLVMConstIntGetZExtValue(count),
                       .alignment = LLVMGetAlignment(alloca),
                       .name = name_of(alloca)};
  if (!assign_address(r, alloca, variable)) return false;
  LLVMInstructionEraseFromParent(alloca);
  return true;
}

static bool replace_allocas(Rewriter* r, LLVMValueRef kernel) {
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(kernel); block;
       block = LLVMGetNextBasicBlock(block)) {
    LLVMValueRef next = LLVMGetFirstInstruction(block);
    while (next) {
      LLVMValueRef alloca = LLVMIsAAllocaInst(next);
      next = LLVMGetNextInstruction(next);
      if (alloca && !replace_alloca(r, alloca, kernel)) return false;
    }
  }
  return true;
}

static bool replace_grid_constants(Rewriter* r, LLVMValueRef kernel) {
  const char* marker = "nvvm.grid_constant";
  for (unsigned i = 0; i < LLVMCountParams(kernel); i++) {
    LLVMAttributeRef byval =
        LLVMGetEnumAttributeAtIndex(kernel, i + 1, attribute_kind("byval"));
    LLVMAttributeRef align =
        LLVMGetEnumAttributeAtIndex(kernel, i + 1, attribute_kind("align"));
    if (!byval ||
        !LLVMGetStringAttributeAtIndex(kernel, i + 1, marker, strlen(marker)))
      continue;
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(r->module);
    LLVMTypeRef type = LLVMGetTypeAttributeValue(byval);
    LLVMValueRef parameter = LLVMGetParam(kernel, i);
    Variable variable = {
        .space = TC_SIM_PARAMETER,
        .size = LLVMABISizeOfType(layout, type),
        .alignment = align ? LLVMGetEnumAttributeValue(align)
                           : LLVMABIAlignmentOfType(layout, type),
        .name = name_of(parameter),
        .number = i};
    if (!assign_address(r, parameter, variable)) return false;
  }
  return true;
}

static LLVMValueRef describe_variables(const Rewriter* r, Kernel* kernel) {
  for (unsigned i = 0; i < kernel->variable_count; i++) {
    if (kernel->variables[i]) continue;
    kernel->variables[i] = describe_variable(r, (Variable){.name = ""});
  }
  return pointer_to(r, record(r, kernel->variables, kernel->variable_count));
}

//===----------------------------------------------------------------------===//
// Kernels.

// Reads an attribute of up to three comma-separated numbers, if there is one.
// Those that it leaves out are 1.
static bool read_sizes(LLVMValueRef kernel, const char* name,
                       uint64_t sizes[3]) {
  LLVMAttributeRef attribute = LLVMGetStringAttributeAtIndex(
      kernel, LLVMAttributeFunctionIndex, name, strlen(name));
  if (!attribute) return false;
  unsigned length;
  const char* text = LLVMGetStringAttributeValue(attribute, &length);
  const char* end = text + length;
  for (int i = 0; i < 3; i++) {
    char* rest = NULL;
    sizes[i] = text < end ? strtoull(text, &rest, 10) : 1;
    if (rest) text = rest + 1;
  }
  return true;
}

static uint64_t declared_max_threads(LLVMValueRef kernel) {
  uint64_t sizes[3];
  if (read_sizes(kernel, "nvvm.maxntid", sizes)) {
    return sizes[0] * sizes[1] * sizes[2];
  }
  return read_sizes(kernel, "amdgpu-flat-work-group-size", sizes) ? sizes[1]
                                                                  : 0;
}

static void read_required_block(const Rewriter* r, LLVMValueRef kernel,
                                uint64_t sizes[3]) {
  if (read_sizes(kernel, "nvvm.reqntid", sizes)) return;
  const char* name = "reqd_work_group_size";
  unsigned kind = LLVMGetMDKindIDInContext(r->context, name, strlen(name));
  size_t count;
  LLVMValueMetadataEntry* entries = LLVMGlobalCopyAllMetadata(kernel, &count);
  for (unsigned i = 0; i < count; i++) {
    if (LLVMValueMetadataEntriesGetKind(entries, i) != kind) continue;
    LLVMValueRef node = LLVMMetadataAsValue(
        r->context, LLVMValueMetadataEntriesGetMetadata(entries, i));
    for (unsigned axis = 0; axis < 3; axis++) {
      sizes[axis] = LLVMConstIntGetZExtValue(LLVMGetOperand(node, axis));
    }
  }
  LLVMDisposeValueMetadataEntries(entries);
}

static void set_host_attributes(const Rewriter* r, LLVMValueRef function) {
  add_attribute(r, function, "nounwind");
  // The host's own rounding to bf16 flushes subnormals, and a GPU's does not.
  char* features = LLVMGetTargetMachineFeatureString(r->host);
  char* narrowed = format_string("%s,-avx512bf16,-avxneconvert", features);
  LLVMAddTargetDependentFunctionAttr(function, "target-features", narrowed);
  free(narrowed);
  LLVMDisposeMessage(features);
}

static LLVMValueRef describe_details(const Rewriter* r, LLVMValueRef kernel,
                                     Text in_main_loop) {
  uint64_t cluster[3] = {0};
  uint64_t registers[3] = {0};
  uint64_t blocks[3] = {0};
  read_sizes(kernel, "nvvm.cluster_dim", cluster);
  read_sizes(kernel, "nvvm.maxnreg", registers);
  read_sizes(kernel, "nvvm.minctasm", blocks);
  LLVMValueRef fields[] = {
      number(r, cluster[0]),
      number(r, cluster[1]),
      number(r, cluster[2]),
      number(r, registers[0]),
      number(r, blocks[0]),
      pointer_to(r, LLVMConstStringInContext2(r->context, in_main_loop.data,
                                              in_main_loop.length, true))};
  return record(r, fields, sizeof(tc_sim_kernel_details) / 8);
}

// Returns the kernel's tc_sim_kernel, or NULL.
static LLVMValueRef rewrite_kernel(Rewriter* r, Kernel* kernel) {
  if (!replace_allocas(r, kernel->function) ||
      !replace_grid_constants(r, kernel->function))
    return NULL;
  uint64_t block[3] = {0};
  read_required_block(r, kernel->function, block);
  bool amd = strncmp(r->arch, "gfx", strlen("gfx")) == 0;
  Text in_main_loop = {0};
  LLVMValueRef run =
      tc_instrument_kernel(kernel->function, amd, &in_main_loop, r->error);
  if (!run) return NULL;
  set_host_attributes(r, run);
  kernel->details = describe_details(r, kernel->function, in_main_loop);
  free(in_main_loop.data);
  LLVMValueRef fields[] = {string(r, name_of(kernel->function)),
                           run,
                           number(r, declared_max_threads(kernel->function)),
                           number(r, block[0]),
                           number(r, block[1]),
                           number(r, block[2]),
                           number(r, in_main_loop.length),
                           number(r, kernel->variable_count),
                           describe_variables(r, kernel)};
  return record(r, fields, sizeof(tc_sim_kernel) / 8);
}

static LLVMValueRef parameter_sizes(const Rewriter* r, LLVMValueRef kernel) {
  Text sizes = {0};
  for (unsigned i = 0; i < LLVMCountParams(kernel); i++) {
    LLVMAttributeRef by_value =
        LLVMGetEnumAttributeAtIndex(kernel, i + 1, attribute_kind("byval"));
    LLVMTypeRef type = by_value ? LLVMGetTypeAttributeValue(by_value)
                                : LLVMTypeOf(LLVMGetParam(kernel, i));
    uint64_t size =
        LLVMStoreSizeOfType(LLVMGetModuleDataLayout(r->module), type);
    append_bytes(&sizes, &(uint8_t){(uint8_t)size}, 1);
  }
  LLVMValueRef text = string(r, sizes.data ? sizes.data : "");
  free(sizes.data);
  return text;
}

// Capturing a launch copies its parameters.
static void export_parameter_sizes(const Rewriter* r) {
  LLVMValueRef* sizes = NEW(LLVMValueRef, r->kernels.count);
  for (int i = 0; i < r->kernels.count; i++) {
    sizes[i] = parameter_sizes(r, r->kernels.items[i].function);
  }
  LLVMValueRef table = pointer_to(r, record(r, sizes, r->kernels.count));
  LLVMSetLinkage(table, LLVMExternalLinkage);
  LLVMSetValueName2(table, TC_SIM_PARAMETERS_SYMBOL,
                    strlen(TC_SIM_PARAMETERS_SYMBOL));
  free(sizes);
}

static void export_image(const Rewriter* r, LLVMValueRef* kernels) {
  LLVMValueRef* details = NEW(LLVMValueRef, r->kernels.count);
  for (int i = 0; i < r->kernels.count; i++)
    details[i] = r->kernels.items[i].details;
  LLVMValueRef fields[] = {number(r, TC_SIM_ABI_VERSION), string(r, r->arch),
                           number(r, r->kernels.count),
                           pointer_to(r, record(r, kernels, r->kernels.count)),
                           pointer_to(r, record(r, details, r->kernels.count))};
  free(details);
  LLVMValueRef image =
      pointer_to(r, record(r, fields, sizeof(tc_sim_image) / 8));
  LLVMSetLinkage(image, LLVMExternalLinkage);
  LLVMSetValueName2(image, TC_SIM_IMAGE_SYMBOL, strlen(TC_SIM_IMAGE_SYMBOL));
}

static bool rewrite_kernels(Rewriter* r) {
  LLVMValueRef* kernels = NEW(LLVMValueRef, r->kernels.count);
  export_parameter_sizes(r);
  bool rewritten = true;
  for (int i = 0; rewritten && i < r->kernels.count; i++) {
    kernels[i] = rewrite_kernel(r, &r->kernels.items[i]);
    rewritten = kernels[i] != NULL;
  }
  if (rewritten) {
    // The emptied kernels and the GPU's intrinsics go, and free their names.
    run_passes(r, "strip-dead-prototypes");
    export_image(r, kernels);
  }
  free(kernels);
  return rewritten;
}

bool tc_rewrite_for_simulator(LLVMModuleRef module, LLVMTargetMachineRef host,
                              const char* arch, char** error) {
  Rewriter r = {.module = module,
                .context = LLVMGetModuleContext(module),
                .host = host,
                .arch = arch,
                .error = error};
  retarget(&r);
  flatten(&r);
  collect_kernels(&r);
  bool rewritten = replace_globals(&r) && rewrite_kernels(&r);
  free(r.kernels.items);
  return rewritten;
}
