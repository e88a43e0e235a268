// What the tests of buffers.mlir share.
#ifndef TC_TEST_RUNTIME_BUFFERS_FIXTURE_H_
#define TC_TEST_RUNTIME_BUFFERS_FIXTURE_H_

#include "../require.h"
#include "tc/runtime.h"

typedef struct {
  const char* device_name;
  tc_module* module;
  tc_device* device;
  tc_context* context;
  bool is_gpu;
  bool runs_kernels;  // which a stand-in driver does not
} fixture;

static inline tc_tensor_type floats(int64_t count) {
  return (tc_tensor_type){TC_F32, 1, {count}};
}

// Gives the parameter random values.
tc_status prepare(const fixture* f, tc_device* device,
                  tc_prepared_module** out);
// With as many arguments and results as the function has.
tc_status call(const fixture* f, const char* name, tc_buffer* const* arguments,
               tc_buffer** results);

// Holds `first`, `first` + 1, and so on.
tc_buffer* ramp(tc_device* device, int64_t count, float first);
bool is_ramp(const tc_buffer* buffer, int64_t count, float first);
tc_buffer* wrap(tc_device* device, void* data, int64_t count);
char* data_of(tc_buffer* buffer);

void test_wrapping(const fixture* f);
void test_dlpack(const fixture* f);
void test_allocators(const fixture* f);

#endif  // TC_TEST_RUNTIME_BUFFERS_FIXTURE_H_
