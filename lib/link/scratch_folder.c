#include "link/scratch_folder.h"

#include <errno.h>
#include <unistd.h>

#include "llvm-c/Core.h"

bool open_scratch_folder(ScratchFolder* folder, MlirLocation loc) {
  const char* parent = getenv("TMPDIR");
  if (!parent || !*parent) parent = P_tmpdir;
  *folder = (ScratchFolder){.path = format_string("%s/tc-XXXXXX", parent),
                            .loc = loc};
  if (mkdtemp(folder->path)) return true;
  error_at(loc, "cannot make a temporary folder in %s: %s", parent,
           strerror(errno));
  free(folder->path);
  return false;
}

void close_scratch_folder(ScratchFolder* folder) {
  for (int i = 0; i < folder->files.count; i++) {
    unlink(folder->files.items[i]);
    free(folder->files.items[i]);
  }
  rmdir(folder->path);
  free((void*)folder->files.items);
  free(folder->path);
}

char* scratch_path(ScratchFolder* folder, const char* extension) {
  char* path =
      format_string("%s/%d.%s", folder->path, folder->files.count, extension);
  PUSH(folder->files, path);
  return path;
}

bool write_scratch_file(const ScratchFolder* folder, const char* path,
                        const Text* bytes) {
  FILE* file = fopen(path, "wbe");
  bool ok =
      file && fwrite(bytes->data, 1, bytes->length, file) == bytes->length;
  if (file && fclose(file) != 0) ok = false;
  return ok ||
         error_at(folder->loc, "cannot write %s: %s", path, strerror(errno));
}

bool read_scratch_file(const ScratchFolder* folder, const char* path,
                       Text* out) {
  LLVMMemoryBufferRef contents = NULL;
  char* message = NULL;
  if (LLVMCreateMemoryBufferWithContentsOfFile(path, &contents, &message)) {
    error_at(folder->loc, "cannot read %s: %s", path, message);
    LLVMDisposeMessage(message);
    return false;
  }
  append_bytes(out, LLVMGetBufferStart(contents), LLVMGetBufferSize(contents));
  LLVMDisposeMemoryBuffer(contents);
  return true;
}
