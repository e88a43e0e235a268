#include "run/file_kind.h"

#include <string.h>

const char* recognize_file(const void* start, size_t size) {
  static const char pickle[] = "it is a pickle; save the array with numpy.save";
  static const char* const kinds[][2] = {
      {NPY_MAGIC, "it is a .npy file; give it as @FILE.npy"},
      {"PK\3\4",
       "it is a zip archive, such as a .npz or .pt; save one array with "
       "numpy.save"},
      {"\x1f\x8b\x08", "it is compressed with gzip; unpack it"},
      {"version https://git-lfs", "it is a Git LFS pointer; run git lfs pull"},
      {"\x80\x04\x95", pickle},
      {"\x80\x05\x95", pickle},
  };
  for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
    size_t length = strlen(kinds[i][0]);
    if (size >= length && !memcmp(start, kinds[i][0], length)) {
      return kinds[i][1];
    }
  }
  return NULL;
}
