// A private folder under TMPDIR, for tools that read and write only files.
#ifndef TC_LINK_SCRATCH_FOLDER_H_
#define TC_LINK_SCRATCH_FOLDER_H_

#include "ir/ops.h"

typedef struct {
  char* path;
  ARRAY(char*) files;
  MlirLocation loc;  // for errors
} ScratchFolder;

// Those that return a bool return false after an error.
bool open_scratch_folder(ScratchFolder* folder, MlirLocation loc);
// Removes the folder and its files.
void close_scratch_folder(ScratchFolder* folder);

// A new name, which the folder owns.
char* scratch_path(ScratchFolder* folder, const char* extension);
bool write_scratch_file(const ScratchFolder* folder, const char* path,
                        const Text* bytes);
bool read_scratch_file(const ScratchFolder* folder, const char* path,
                       Text* out);

#endif  // TC_LINK_SCRATCH_FOLDER_H_
