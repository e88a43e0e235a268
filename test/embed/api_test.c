// tc/compiler.h as a caller sees it.
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include "embed/compiling.h"

// The copy ends where readable memory does.
static const char* at_the_edge(const char* text) {
  size_t page = getpagesize();
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED && !mprotect(pages + page, page, PROT_NONE));
  char* copy = pages + page - strlen(text);
  for (size_t i = 0; text[i]; i++) copy[i] = text[i];
  return copy;
}

static void text_needs_no_nul(void) {
  tc_compile_output output;
  REQUIRE(tc_compile_source(NULL, at_the_edge(scaling), strlen(scaling), NULL,
                            &output) == TC_COMPILE_OK);
  require_scaling(output);

  static const char spec[] =
      "transform.named_sequence @__transform_main(%p: !transform.any_op) {\n"
      "  transform.yield }";
  Heard heard;
  tc_compile_options options = listening(&heard);
  options.spec = at_the_edge(spec);
  options.spec_size = strlen(spec);
  options.emit = TC_STAGE_KERNELS;
  output = compiled(&options, scaling);
  REQUIRE(heard.counts[TC_SEVERITY_WARNING] == 1);
  REQUIRE(strstr(heard.first, "<spec>:1:1: the spec changes nothing"));
  REQUIRE(strlen(output.data) == output.size);
  tc_compile_output_free(&output);
  tc_compile_output_free(&output);
}

static bool write_to_stream(void* stream, const void* bytes, size_t size) {
  return fwrite(bytes, 1, size, stream) == size;
}

static void errors_come_in_parts_and_as_text(void) {
  static const char text[] = "func.func @f() {\n  return %x : f32\n}";
  char lines[256] = "";
  FILE* stream = fmemopen(lines, sizeof lines, "w");
  REQUIRE(stream);
  Heard heard;
  tc_compile_options options = listening(&heard);
  options.messages = (tc_sink){write_to_stream, stream};
  tc_compile_output output = {lines, 1};
  REQUIRE(tc_compile_source(&options, text, strlen(text), "a b", &output) ==
          TC_COMPILE_FAILED);
  fclose(stream);
  REQUIRE(!output.data && !output.size);
  require_error(&heard, "a b:2:10: use of undeclared SSA value name");
  REQUIRE(!strcmp(lines,
                  "a b:2:10: error: use of undeclared SSA value name\n"
                  "  return %x : f32\n         ^\n"));

  options = listening(&heard);
  REQUIRE(tc_compile_source(&options, NULL, 0, NULL, &output) ==
          TC_COMPILE_FAILED);
  require_error(&heard, "<source>:1:1: the file is empty");

  options = listening(&heard);
  options.targets = "abacus";
  REQUIRE(tc_compile_source(&options, text, strlen(text), NULL, &output) ==
          TC_COMPILE_BAD_OPTIONS);
  require_error(&heard, ":0:0: unknown target");
}

static void older_options_end_at_their_size(void) {
  Heard heard;
  tc_compile_options options = listening(&heard);
  options.size = offsetof(tc_compile_options, diagnostic);
  REQUIRE(tc_compile(&options, "?", 1, "in.mlir", (tc_sink){0}) ==
          TC_COMPILE_FAILED);
  REQUIRE(!*heard.first);
}

static void compile_again(void* data, size_t done, size_t total) {
  Heard* heard = data;
  REQUIRE(pthread_equal(heard->caller, pthread_self()));
  if (done < total) return;
  tc_compile_options options = listening(heard);
  options.remarks = true;
  require_scaling(compiled(&options, scaling));
}

static void a_callback_may_compile(void) {
  Heard heard = {.caller = pthread_self()};
  tc_compile_options options = {.size = sizeof options,
                                .progress = compile_again,
                                .progress_data = &heard};
  require_scaling(compiled(&options, scaling));
  REQUIRE(heard.counts[TC_SEVERITY_REMARK] > 0);
}

typedef struct {
  tc_compile_options options;
  tc_compile_output alone;
} Task;

static void* repeat_task(void* data) {
  Task* task = data;
  for (task->options.thread_count = 0; task->options.thread_count < 3;
       task->options.thread_count++) {
    require_same(compiled(&task->options, scaling), task->alone);
  }
  return NULL;
}

static void threads_with_small_stacks_get_what_they_would_alone(void) {
  Task tasks[] = {{.options = {.targets = "cpu"}},
                  {.options = {.targets = "cpu:x86-64", .unoptimized = true}},
                  {.options = {.targets = "cpu", .line_tables = true}},
                  {.options = {.targets = "rocm:gfx942,cpu:x86-64-v3"}},
                  {.options = {.targets = "sim:sm_80"}},
                  {.options = {.targets = "cuda", .emit = TC_STAGE_ASM}}};
  enum { COUNT = sizeof tasks / sizeof *tasks };
  for (int i = 0; i < COUNT; i++) {
    tasks[i].options.size = sizeof tasks[i].options;
    tasks[i].alone = compiled(&tasks[i].options, scaling);
  }
  pthread_attr_t small;
  pthread_attr_init(&small);
  REQUIRE(!pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN));
  pthread_t threads[COUNT];
  for (int i = 0; i < COUNT; i++) {
    REQUIRE(!pthread_create(&threads[i], &small, repeat_task, &tasks[i]));
  }
  for (int i = 0; i < COUNT; i++) {
    pthread_join(threads[i], NULL);
    tc_compile_output_free(&tasks[i].alone);
  }
  pthread_attr_destroy(&small);
}

int main(void) {
  text_needs_no_nul();
  errors_come_in_parts_and_as_text();
  older_options_end_at_their_size();
  a_callback_may_compile();
  threads_with_small_stacks_get_what_they_would_alone();
  return 0;
}
