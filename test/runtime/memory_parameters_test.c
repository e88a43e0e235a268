// Named parameters from the caller's memory. Takes the module of
// memory_parameters.mlir, and a device's name.
#include <string.h>

#include "require.h"
#include "tc/runtime.h"

enum { SIDE = 128, ROW = 5 };

static const tc_tensor_type matrix = {TC_F32, 2, {SIDE, SIDE}};
static float table[SIDE][SIDE], weight[SIDE][SIDE], zeros[SIDE][SIDE];
static tc_module* module;
static tc_device* device;

static void fill(void) {
  for (int i = 0; i < SIDE; i++) {
    for (int j = 0; j < SIDE; j++) {
      table[i][j] = (float)(i + j);
      weight[i][j] = i == j ? 2 : 0;
    }
  }
}

static tc_status prepare(const tc_parameter* given, size_t count,
                         const char* file, tc_prepared_module** out) {
  tc_prepare_options options = {.size = sizeof options,
                                .parameters = &file,
                                .parameter_count = file != NULL,
                                .memory_parameters = given,
                                .memory_parameter_count = count};
  return tc_module_prepare(module, device, &options, out);
}

// Frees the prepared module, and returns how much it read in place.
static size_t expect_scaled_row(tc_prepared_module* prepared, float scale) {
  tc_context* context = NULL;
  tc_buffer* at = NULL;
  tc_buffer* result = NULL;
  const tc_function* function = tc_module_function(module, 0);
  REQUIRE_OK(tc_context_create(prepared, NULL, &context));
  REQUIRE_OK(tc_buffer_create(device, function->arguments, &at));
  REQUIRE_OK(tc_buffer_write(at, &(int64_t){ROW}, sizeof(int64_t)));
  REQUIRE_OK(tc_context_call(context, function, &at, 1, &result, 1));
  float got[SIDE];
  REQUIRE_OK(tc_buffer_read(result, got, sizeof got));
  for (int j = 0; j < SIDE; j++) REQUIRE(got[j] == scale * (float)(ROW + j));
  size_t in_place = tc_context_memory_bytes(context, TC_MEMORY_MAPPED);
  tc_buffer_free(at);
  tc_buffer_free(result);
  tc_context_free(context);
  tc_prepared_module_free(prepared);
  return in_place;
}

static void test_lifetime(bool is_cpu) {
  tc_parameter given[] = {{NULL, "table", matrix, table},
                          {NULL, "weight", matrix, weight},
                          {NULL, "unused", {TC_F32, 1, {0}}, NULL}};
  tc_prepared_module* prepared = NULL;
  REQUIRE_OK(prepare(given, 3, NULL, &prepared));
  memset(given, 0, sizeof given);
  if (!is_cpu) memset(table, 0, sizeof table);
  size_t in_place = expect_scaled_row(prepared, 2);
  REQUIRE(is_cpu ? in_place >= sizeof table : in_place == 0);
  // A file's pages are dropped after packing, which would zero these.
  REQUIRE(weight[SIDE / 2][SIDE / 2] == 2);
  fill();
}

static void test_precedence(void) {
  tc_parameter given[] = {{NULL, "table", matrix, zeros},
                          {"model", "table", matrix, table},
                          {"model", "weight", matrix, zeros},
                          {NULL, "weight", matrix, weight}};
  tc_prepared_module* prepared = NULL;
  REQUIRE_OK(prepare(given, 4, "random", &prepared));
  expect_scaled_row(prepared, 2);
  // The weight is then random, and multiplies zeros.
  REQUIRE_OK(prepare(given, 1, "random", &prepared));
  expect_scaled_row(prepared, 0);
}

static void expect_refusal(tc_parameter second, const char* message) {
  tc_parameter given[] = {{NULL, "table", matrix, table}, second};
  tc_prepared_module* prepared = NULL;
  tc_status status = prepare(given, 2, NULL, &prepared);
  REQUIRE(status && !prepared);
  require(!strcmp(tc_status_message(status), message),
          tc_status_message(status), __FILE__, __LINE__);
  tc_status_free(status);
}

static void test_refusals(void) {
  expect_refusal((tc_parameter){NULL, "other", matrix, weight},
                 "parameter 'weight': it is not among those given");
  expect_refusal((tc_parameter){"", "table", matrix, weight},
                 "parameter 'model::table': it is given twice");
  expect_refusal(
      (tc_parameter){NULL, "weight", {TC_F16, 2, {SIDE, SIDE}}, weight},
      "parameter 'weight': expected 128x128xf32, got 128x128xf16 in memory");
  expect_refusal((tc_parameter){NULL, "weight", matrix, NULL},
                 "parameter 'weight': its data is NULL");
  expect_refusal((tc_parameter){NULL, NULL, matrix, weight},
                 "memory parameter 1 has no key");
  expect_refusal(
      (tc_parameter){NULL, "weight", {TC_F32, 1, {TC_DYNAMIC}}, weight},
      "parameter 'weight': its type is malformed, dynamic or too large");
}

// What follows an older caller's struct is not read.
static void test_older_options(void) {
  tc_prepare_options options = {
      .size = offsetof(tc_prepare_options, memory_parameters),
      .parameters = (const char*[]){"random"},
      .parameter_count = 1,
      .memory_parameter_count = 1};
  tc_prepared_module* prepared = NULL;
  REQUIRE_OK(tc_module_prepare(module, device, &options, &prepared));
  tc_prepared_module_free(prepared);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  REQUIRE_OK(tc_module_open(argv[1], NULL, &module));
  REQUIRE_OK(tc_device_open(argv[2], NULL, &device));
  fill();
  test_lifetime(!strcmp(argv[2], "cpu"));
  test_precedence();
  test_refusals();
  test_older_options();
  tc_device_free(device);
  tc_module_free(module);
  return 0;
}
