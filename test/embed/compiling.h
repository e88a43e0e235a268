// What the tests of the compiler's library share.
#ifndef TC_TEST_EMBED_COMPILING_H_
#define TC_TEST_EMBED_COMPILING_H_

#include <pthread.h>
#include <string.h>

#include "runtime/require.h"
#include "tc/compiler.h"
#include "tc/runtime.h"

// main(x) = x * [1, 2, 3, 4], from a resource that wants more alignment than
// malloc gives.
static const char scaling[] =
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
    "  %w = arith.constant dense_resource<w> : tensor<4xf32>\n"
    "  %y = arith.mulf %x, %w : tensor<4xf32>\n"
    "  return %y : tensor<4xf32>\n"
    "}\n"
    "{-# dialect_resources: {builtin: {\n"
    "  w: \"0x000100000000803F000000400000404000008040\"}} #-}";

typedef struct {
  pthread_t caller;
  int counts[TC_SEVERITY_NOTE + 1];
  char first[512];  // as file:line:column: message
} Heard;

static inline void hear(void* data, const tc_diagnostic* diagnostic) {
  Heard* heard = data;
  REQUIRE(pthread_equal(heard->caller, pthread_self()));
  heard->counts[diagnostic->severity]++;
  if (*heard->first) return;
  snprintf(heard->first, sizeof heard->first, "%s:%u:%u: %s", diagnostic->file,
           diagnostic->line, diagnostic->column, diagnostic->message);
}

static inline tc_compile_options listening(Heard* heard) {
  *heard = (Heard){.caller = pthread_self()};
  return (tc_compile_options){.size = sizeof(tc_compile_options),
                              .diagnostic = hear,
                              .diagnostic_data = heard};
}

static inline void require_error(const Heard* heard, const char* start) {
  if (heard->counts[TC_SEVERITY_ERROR] == 1 &&
      strncmp(heard->first, start, strlen(start)) == 0) {
    return;
  }
  fprintf(stderr, "expected one error '%s', got '%s'\n", start, heard->first);
  exit(1);
}

static inline tc_compile_output compiled(const tc_compile_options* options,
                                         const char* text) {
  tc_compile_output output;
  REQUIRE(tc_compile_source(options, text, strlen(text), "in.mlir", &output) ==
          TC_COMPILE_OK);
  return output;
}

// Frees `got`.
static inline void require_same(tc_compile_output got,
                                tc_compile_output wanted) {
  REQUIRE(got.size == wanted.size && !memcmp(got.data, wanted.data, got.size));
  tc_compile_output_free(&got);
}

// Runs what was made of `scaling`, and frees it.
static inline void require_scaling(tc_compile_output output) {
  float values[4] = {10, 20, 30, 40};
  tc_tensor_type type = {.element_type = TC_F32, .rank = 1, .dims = {4}};
  tc_module* module = NULL;
  tc_device* device = NULL;
  tc_prepared_module* prepared = NULL;
  tc_context* context = NULL;
  tc_buffer* x = NULL;
  tc_buffer* y = NULL;
  REQUIRE_OK(tc_module_from_bytes(output.data, output.size, NULL, &module));
  tc_compile_output_free(&output);
  REQUIRE_OK(tc_device_open("cpu", NULL, &device));
  REQUIRE_OK(tc_module_prepare(module, device, NULL, &prepared));
  REQUIRE_OK(tc_context_create(prepared, NULL, &context));
  REQUIRE_OK(tc_buffer_create(device, &type, &x));
  REQUIRE_OK(tc_buffer_write(x, values, sizeof values));
  REQUIRE_OK(
      tc_context_call(context, tc_module_function(module, 0), &x, 1, &y, 1));
  REQUIRE_OK(tc_buffer_read(y, values, sizeof values));
  REQUIRE(values[0] == 10 && values[1] == 40 && values[3] == 160);
  tc_buffer_free(y);
  tc_buffer_free(x);
  tc_context_free(context);
  tc_prepared_module_free(prepared);
  tc_device_free(device);
  tc_module_free(module);
}

#endif  // TC_TEST_EMBED_COMPILING_H_
