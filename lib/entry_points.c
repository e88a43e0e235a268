// The public functions. They bring what the caller gives into the form that
// compile_program takes.
#include "compile.h"
#include "embed/callers_module.h"
#include "embed/pages.h"
#include "embed/relay.h"
#include "import/bytecode.h"
#include "passes.h"
#include "tc/compiler_mlir.h"

typedef struct {
  MlirModule module;  // or else `source`
  MlirStringRef source;
  bool is_followed_by_nul;
  const char* file_name;
  Pages* memory;  // where the output goes, if not to the caller's sink
  tc_compile_result outcome;
} Request;

// MLIR wants the resources in bytecode aligned, and reads text up to a NUL.
static bool needs_copy(const Request* request) {
  return is_bytecode(request->source) ? !starts_page(request->source.data)
                                      : !request->is_followed_by_nul;
}

static MlirStringRef copy_to(Pages* pages, MlirStringRef bytes) {
  append_to_pages(pages, bytes.data, bytes.length);
  return mlirStringRefCreate(pages->data, pages->size);
}

static void serve(tc_compile_options options, tc_sink output, void* data) {
  Request* request = data;
  Reporter reporter = {.options = &options, .file_name = request->file_name};
  Pages source = {0};
  Pages spec = {0};
  if (!request->module.ptr) {
    reporter.source = needs_copy(request) ? copy_to(&source, request->source)
                                          : request->source;
  } else if (write_callers_module(request->module, &reporter, &source)) {
    reporter.source = mlirStringRefCreate(source.data, source.size);
  }
  if (options.spec) {
    options.spec =
        copy_to(&spec, mlirStringRefCreate(options.spec, options.spec_size))
            .data;
  }
  if (request->memory) output = (tc_sink){append_to_pages, request->memory};
  bool has_memory = !source.has_failed && !spec.has_failed;
  if (has_memory && !reporter.has_error) {
    request->outcome = compile_program(&options, &reporter, output);
  }
  if (!has_memory || (request->memory && request->memory->has_failed)) {
    report_failure(&reporter, NULL, "out of memory");
  }
  free_pages(source.data, source.size);
  free_pages(spec.data, spec.size);
}

static tc_compile_result submit(const tc_compile_options* given,
                                Request request, tc_sink output) {
  tc_compile_options options = {0};
  if (given) {
    memcpy(&options, given,
           given->size < sizeof options ? given->size : sizeof options);
  }
  if (!request.file_name) request.file_name = "<source>";
  request.outcome = TC_COMPILE_FAILED;
  int error = run_on_own_thread(serve, &options, output, &request);
  if (error) {
    report_failure(&(Reporter){.options = &options}, NULL,
                   "cannot start a thread: %s", strerror(error));
  }
  return request.outcome;
}

static tc_compile_result submit_for_memory(const tc_compile_options* options,
                                           Request request,
                                           tc_compile_output* out) {
  Pages memory = {0};
  request.memory = &memory;
  tc_compile_result outcome = submit(options, request, (tc_sink){0});
  *out = (tc_compile_output){memory.data, memory.size};
  if (outcome != TC_COMPILE_OK) tc_compile_output_free(out);
  return outcome;
}

tc_compile_result tc_compile(const tc_compile_options* options,
                             const char* source, size_t source_size,
                             const char* file_name, tc_sink output) {
  return submit(options,
                (Request){.source = {source, source_size},
                          .is_followed_by_nul = source != NULL,
                          .file_name = file_name},
                output);
}

tc_compile_result tc_compile_source(const tc_compile_options* options,
                                    const void* source, size_t source_size,
                                    const char* file_name,
                                    tc_compile_output* out) {
  return submit_for_memory(
      options,
      (Request){.source = {source, source_size}, .file_name = file_name}, out);
}

tc_compile_result tc_compile_mlir(const tc_compile_options* options,
                                  MlirModule module, tc_compile_output* out) {
  return submit_for_memory(
      options, (Request){.module = module, .file_name = "<module>"}, out);
}

void tc_compile_output_free(tc_compile_output* output) {
  if (!output) return;
  free_pages(output->data, output->size);
  *output = (tc_compile_output){0};
}

void tc_register_dialects(MlirContext context) {
  MlirDialectRegistry registry = create_registry();
  mlirContextAppendDialectRegistry(context, registry);
  mlirDialectRegistryDestroy(registry);
}

bool tc_set_mlir_flags(int argc, const char* const* argv) {
  register_passes();
  return bridge_parse_flags(argc, argv);
}
