// A file in memory, for tools that read and write only files. It needs no room
// on a disk, and goes with the process however that ends.
#ifndef TC_LINK_SCRATCH_FILE_H_
#define TC_LINK_SCRATCH_FILE_H_

#include "ir/ops.h"

// Zeroed, it is closed.
typedef struct {
  int descriptor;  // above those of the standard streams
  char path[32];   // valid in any process that has the descriptor
} ScratchFile;

// Those that return a bool return false after an error. `contents` may be NULL.
bool open_scratch_file(ScratchFile* file, const Text* contents,
                       MlirLocation loc);
bool read_scratch_file(const ScratchFile* file, MlirLocation loc, Text* out);
void close_scratch_file(ScratchFile* file);

#endif  // TC_LINK_SCRATCH_FILE_H_
