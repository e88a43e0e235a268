// What a compile leaves alone in its host, and what it does not depend on. The
// first argument names the test.
#include <dirent.h>
#include <fenv.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#include "embed/compiling.h"

// The divisor is folded with libm, and is not exact.
static const char dividing[] =
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
    "  %c = arith.constant dense<2.1> : tensor<4xf32>\n"
    "  %e = math.exp %c : tensor<4xf32>\n"
    "  %l = math.log %e : tensor<4xf32>\n"
    "  %s = math.sqrt %l : tensor<4xf32>\n"
    "  %y = arith.divf %x, %s : tensor<4xf32>\n"
    "  return %y : tensor<4xf32>\n"
    "}";

typedef struct {
  void (*of[NSIG])(int);
} Handlers;

static Handlers current_handlers(void) {
  Handlers handlers = {0};
  for (int i = 1; i < NSIG; i++) {
    struct sigaction action;
    if (sigaction(i, NULL, &action) == 0) handlers.of[i] = action.sa_handler;
  }
  return handlers;
}

static void require_handlers(const Handlers* wanted) {
  Handlers now = current_handlers();
  for (int i = 1; i < NSIG; i++) REQUIRE(now.of[i] == wanted->of[i]);
}

static void check_handlers(void* wanted, size_t done, size_t total) {
  (void)done, (void)total;
  require_handlers(wanted);
}

// The environment names a locale with a decimal comma.
static void test_settings(const char* targets) {
  Handlers handlers = current_handlers();
  tc_compile_options options = {.size = sizeof options,
                                .targets = targets,
                                .progress = check_handlers,
                                .progress_data = &handlers};
  tc_compile_options for_text = options;
  for_text.emit = TC_STAGE_ASM;
  tc_compile_output module = compiled(&options, dividing);
  tc_compile_output text = compiled(&for_text, dividing);
  require_handlers(&handlers);

  REQUIRE(setlocale(LC_NUMERIC, "") && *localeconv()->decimal_point == ',');
  REQUIRE(fesetround(FE_UPWARD) == 0);
  signal(SIGCHLD, SIG_IGN);
  handlers = current_handlers();
  require_same(compiled(&options, dividing), module);
  require_same(compiled(&for_text, dividing), text);
  REQUIRE(fegetround() == FE_UPWARD);
  signal(SIGCHLD, SIG_DFL);  // LeakSanitizer waits for a child.
  tc_compile_output_free(&module);
  tc_compile_output_free(&text);
}

static int entries_in(const char* path) {
  DIR* folder = opendir(path);
  REQUIRE(folder);
  int count = 0;
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static long mapped_bytes(void) {
  char pages[32] = "";
  FILE* file = fopen("/proc/self/statm", "r");
  REQUIRE(file && fgets(pages, sizeof pages, file));
  fclose(file);
  return strtol(pages, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void compile_in_turn(long count, const char* targets) {
  tc_compile_options options = {.size = sizeof options, .thread_count = 2};
  for (long i = 0; i < count; i++) {
    options.targets = i % 4 == 0 ? targets : NULL;
    size_t size = strlen(scaling) / (i % 4 == 3 ? 3 : 1);
    tc_compile_output output;
    tc_compile_result result =
        tc_compile_source(&options, scaling, size, NULL, &output);
    REQUIRE(result == (i % 4 == 3 ? TC_COMPILE_FAILED : TC_COMPILE_OK));
    tc_compile_output_free(&output);
  }
}

static void test_steady_state(long count, const char* targets) {
  enum { HEAP_SLACK = 16 << 10, MAPPED_SLACK = 32 << 20 };
  // Each further arena would be 64 MiB of addresses.
  mallopt(M_ARENA_MAX, 1);
  compile_in_turn(4, targets);
  int descriptors = entries_in("/proc/self/fd");
  long heap = (long)mallinfo2().uordblks;
  long mapped = mapped_bytes();
  compile_in_turn(count, targets);
  heap = (long)mallinfo2().uordblks - heap;
  mapped = mapped_bytes() - mapped;
  printf("growth: heap %ld bytes, mapped %ld bytes\n", heap, mapped);
  REQUIRE(heap < HEAP_SLACK && mapped < MAPPED_SLACK);
  REQUIRE(entries_in("/proc/self/fd") == descriptors);
  // The kernel may list a thread for a moment after it has been joined.
  for (int i = 0; i < 1000 && entries_in("/proc/self/task") > 3; i++) {
    usleep(1000);
  }
  REQUIRE(entries_in("/proc/self/task") == 3);  // with . and ..
}

static volatile sig_atomic_t own_signals;

static void count_signal(int number) { own_signals += number == SIGSEGV; }

static void raise_signal(void* data, size_t done, size_t total) {
  (void)data;
  if (done == total) raise(SIGSEGV);
}

// Each file crashes MLIR or LLVM.
static void test_crashes(char** paths) {
  signal(SIGSEGV, count_signal);
  Handlers handlers = current_handlers();
  for (; *paths; paths++) {
    static char source[1 << 16];
    FILE* file = fopen(*paths, "rb");
    REQUIRE(file);
    size_t size = fread(source, 1, sizeof source, file);
    fclose(file);
    for (size_t threads = 1; threads <= 2; threads++) {
      Heard heard;
      tc_compile_options options = listening(&heard);
      options.survive_crashes = true;
      options.thread_count = threads;
      tc_compile_output output;
      REQUIRE(tc_compile_source(&options, source, size, *paths, &output) ==
              TC_COMPILE_FAILED);
      require_error(&heard, *paths);
      puts(heard.first);
    }
  }
  tc_compile_options options = {.size = sizeof options,
                                .survive_crashes = true,
                                .progress = raise_signal};
  require_scaling(compiled(&options, scaling));
  REQUIRE(own_signals == 1);
  require_handlers(&handlers);
}

int main(int argc, char** argv) {
  REQUIRE(argc >= 3);
  if (!strcmp(argv[1], "settings")) {
    test_settings(argv[2]);
  } else if (!strcmp(argv[1], "crashes")) {
    test_crashes(argv + 2);
  } else {
    REQUIRE(!strcmp(argv[1], "steady") && argc == 4);
    test_steady_state(strtol(argv[2], NULL, 10), argv[3]);
  }
  return 0;
}
