// DLPack in and out. test_embedding.py holds tc/dlpack.h to the real one.
#include "tc/dlpack.h"

#include "fixture.h"

typedef struct DLManagedTensorVersioned* versioned_handle;

static int deletions;
static float values[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

static void count_deletion(versioned_handle self) {
  (void)self;
  deletions++;
}

static tc_dlpack_versioned offer(int rank, int64_t* shape, int64_t* strides) {
  return (tc_dlpack_versioned){
      .version = {1, 9},
      .deleter = count_deletion,
      .dl_tensor = {
          values, {TC_DLPACK_CPU, 0}, rank, {2, 32, 1}, shape, strides, 0}};
}

static void require_taken(const fixture* f, tc_dlpack_versioned tensor,
                          const char* type) {
  tc_buffer* buffer = NULL;
  deletions = 0;
  REQUIRE_OK(
      tc_buffer_from_dlpack(f->device, (versioned_handle)&tensor, &buffer));
  require(!strcmp(tc_tensor_type_text(tc_buffer_type(buffer)).text, type), type,
          __FILE__, __LINE__);
  REQUIRE(data_of(buffer) ==
          (char*)tensor.dl_tensor.data + tensor.dl_tensor.byte_offset);
  REQUIRE(tc_buffer_device(buffer) == (f->is_gpu ? NULL : f->device));
  REQUIRE(tc_buffer_is_read_only(buffer) == (tensor.flags & 1));
  REQUIRE(deletions == 0);
  tc_buffer_free(buffer);
  REQUIRE(deletions == (tensor.deleter != NULL));
}

static void require_left(const fixture* f, tc_dlpack_versioned tensor,
                         const char* words) {
  tc_buffer* buffer = NULL;
  deletions = 0;
  REQUIRE_REFUSED(
      tc_buffer_from_dlpack(f->device, (versioned_handle)&tensor, &buffer),
      words);
  REQUIRE(!buffer && deletions == 0);
}

static void test_shapes_and_strides(const fixture* f) {
  require_taken(f, offer(0, NULL, NULL), "f32");
  require_taken(f, offer(2, (int64_t[]){3, 4}, NULL), "3x4xf32");
  require_taken(f, offer(2, (int64_t[]){3, 4}, (int64_t[]){4, 1}), "3x4xf32");
  require_taken(f, offer(3, (int64_t[]){1, 4, 1}, (int64_t[]){-7, 1, 0}),
                "1x4x1xf32");
  require_taken(f, offer(2, (int64_t[]){5, 0}, (int64_t[]){3, 3}), "5x0xf32");
  require_left(f, offer(2, (int64_t[]){3, 4}, (int64_t[]){1, 3}),
               "not contiguous: expected a stride of 1 in dimension 1 of "
               "3x4xf32, got 3");
  require_left(f, offer(2, (int64_t[]){3, 4}, (int64_t[]){0, 1}),
               "a stride of 4 in dimension 0");
  require_left(f, offer(9, NULL, NULL), "at most 8 dimensions, got 9");
  require_left(f, offer(1, NULL, NULL), "is NULL");
  require_left(f, offer(1, (int64_t[]){-1}, (int64_t[]){1}), "none negative");
  require_left(f, offer(2, (int64_t[]){INT64_MAX, 4}, (int64_t[]){4, 1}),
               "fewer than");
}

static void test_fields(const fixture* f) {
  int64_t shape[] = {4};
  tc_dlpack_versioned tensor = offer(1, shape, NULL);
  tensor.dl_tensor.byte_offset = 12;
  tensor.dl_tensor.device.device_type = TC_DLPACK_CUDA_HOST;
  tensor.flags = TC_DLPACK_READ_ONLY;
  tensor.deleter = NULL;
  require_taken(f, tensor, "4xf32");

  tensor = offer(1, shape, NULL);
  tensor.dl_tensor.dtype = (tc_dlpack_data_type){17, 4, 2};
  require_taken(f, tensor, "8xf4E2M1FN");
  tensor.dl_tensor.dtype.lanes = 1;
  tensor.flags = TC_DLPACK_PADDED;
  require_left(f, tensor, "got padded ones");
  tensor.dl_tensor.dtype = (tc_dlpack_data_type){2, 32, 4};
  require_left(f, tensor, "code 2 with 32 bits and 4 lanes");
  tensor.dl_tensor.dtype = (tc_dlpack_data_type){5, 32, 1};
  require_left(f, tensor, "code 5 with 32 bits");

  tensor = offer(1, shape, NULL);
  tensor.dl_tensor.device = (tc_dlpack_device){TC_DLPACK_CUDA, 0};
  require_left(f, tensor, "got device type 2, number 0");
  tensor.version.major = 2;
  require_left(f, tensor, "expected DLPack version 1, got 2");
}

static tc_dlpack_versioned* exported(tc_buffer* buffer) {
  versioned_handle tensor = NULL;
  REQUIRE_OK(tc_buffer_to_dlpack(buffer, &tensor));
  return (tc_dlpack_versioned*)tensor;
}

static tc_buffer* imported(tc_device* device, tc_dlpack_versioned* tensor) {
  tc_buffer* buffer = NULL;
  REQUIRE_OK(tc_buffer_from_dlpack(device, (versioned_handle)tensor, &buffer));
  return buffer;
}

static void test_every_type_goes_out_and_back(const fixture* f) {
  for (tc_element_type element = 1; tc_element_type_info(element); element++) {
    tc_tensor_type type = {element, 2, {element % 3, 4}};
    tc_buffer* buffer = NULL;
    REQUIRE_OK(tc_buffer_create_lazy(f->device, &type, &buffer));
    tc_dlpack_versioned* tensor = exported(buffer);
    const tc_dlpack_tensor* view = &tensor->dl_tensor;
    REQUIRE(view->strides[0] == 4 && view->strides[1] == 1 && !tensor->flags);
    REQUIRE(view->data == (type.dims[0] ? data_of(buffer) : NULL));
    REQUIRE(view->device.device_id == tc_device_ordinal(f->device));
    tc_buffer* back = imported(f->device, tensor);
    REQUIRE(tc_tensor_type_equal(tc_buffer_type(back), &type));
    tc_buffer_free(buffer);
    tc_buffer_free(back);
  }
}

static void test_a_tensor_outlives_all_that_made_it(const fixture* f) {
  fixture own = *f;
  tc_prepared_module* prepared = NULL;
  REQUIRE_OK(tc_device_open(f->device_name, NULL, &own.device));
  REQUIRE_OK(prepare(&own, own.device, &prepared));
  REQUIRE_OK(tc_context_create(prepared, NULL, &own.context));
  tc_buffer* inputs[] = {ramp(NULL, 4, 1), ramp(NULL, 4, 5), ramp(NULL, 9, 0)};
  tc_buffer* y = NULL;
  REQUIRE_OK(call(&own, "same", &inputs[0], &y));
  tc_dlpack_versioned* before_growing = exported(y);
  REQUIRE_OK(call(&own, "same", &inputs[1], &y));
  REQUIRE_OK(call(&own, "same", &inputs[2], &y));
  tc_dlpack_versioned* after = exported(y);
  struct DLManagedTensor* legacy = NULL;
  REQUIRE_OK(tc_buffer_to_legacy_dlpack(y, &legacy));
  tc_buffer_free(y);
  tc_context_free(own.context);
  tc_prepared_module_free(prepared);
  tc_device_free(own.device);

  tc_buffer* views[] = {imported(f->device, before_growing),
                        imported(f->device, after), NULL};
  REQUIRE_OK(tc_buffer_from_legacy_dlpack(f->device, legacy, &views[2]));
  for (int i = 0; i < 3; i++) {
    REQUIRE(i == 0 ? is_ramp(views[i], 4, 5) : is_ramp(views[i], 9, 0));
    tc_buffer_free(views[i]);
    tc_buffer_free(inputs[i]);
  }
}

static void test_exporting_what_was_imported(void) {
  int64_t shape[] = {4};
  tc_dlpack_versioned tensor = offer(1, shape, NULL);
  tensor.flags = TC_DLPACK_READ_ONLY;
  deletions = 0;
  tc_buffer* buffer = imported(NULL, &tensor);
  struct DLManagedTensor* legacy = NULL;
  REQUIRE_REFUSED(tc_buffer_to_legacy_dlpack(buffer, &legacy), "read-only");
  tc_dlpack_versioned* again = exported(buffer);
  REQUIRE(again->flags == TC_DLPACK_READ_ONLY && !legacy);
  tc_buffer_free(buffer);
  REQUIRE(deletions == 0);
  again->deleter((versioned_handle)again);
  REQUIRE(deletions == 1);
}

void test_dlpack(const fixture* f) {
  test_shapes_and_strides(f);
  test_fields(f);
  test_every_type_goes_out_and_back(f);
  test_a_tensor_outlives_all_that_made_it(f);
  test_exporting_what_was_imported();
}
