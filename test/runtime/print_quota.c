// Prints the threads that fit the quota in the files under a folder.
#include <stdint.h>

#include "cpu/quota.h"
#include "require.h"

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  size_t threads = tc_threads_within_quota(argv[1]);
  if (threads == SIZE_MAX) {
    puts("no quota");
  } else {
    printf("%zu threads\n", threads);
  }
  return 0;
}
