// Runs a fuzzer's checks on each file that is named, without libFuzzer.
#include <sys/stat.h>

#include "fuzz/fuzzer.h"

static void replay(const char* path) {
  FILE* stream = fopen(path, "rb");
  struct stat file;
  if (!stream || fstat(fileno(stream), &file) != 0) {
    perror(path);
    exit(EXIT_FAILURE);
  }
  uint8_t* data = malloc((size_t)file.st_size + 1);
  if (!data) abort();
  size_t size = fread(data, 1, (size_t)file.st_size, stream);
  fclose(stream);
  fprintf(stderr, "running %s\n", path);
  LLVMFuzzerTestOneInput(data, size);
  free(data);
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) replay(argv[i]);
  return EXIT_SUCCESS;
}
