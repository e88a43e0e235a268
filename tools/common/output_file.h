// A file that appears whole or not at all: it gets its name once it is written.
// `-` is standard output; that, a device, a pipe and /dev/fd/N are written
// directly. A symbolic link is written through, and a file that is replaced
// keeps its mode and owner. Failures set errno.
#ifndef TC_TOOLS_COMMON_OUTPUT_FILE_H_
#define TC_TOOLS_COMMON_OUTPUT_FILE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

typedef struct {
  FILE* stream;
  char* path;   // NULL where the file is written directly
  int unnamed;  // a descriptor of the file while it has no name, or 0
  struct tc_temporary_name* temporary;
} tc_output_file;

// Call it first in main. A limit on file size then fails a write, as a full
// disk does, and a signal that ends the tool leaves no unfinished file.
void tc_guard_output_files(void);

// On success the caller writes to `stream`, then commits or discards.
bool tc_output_file_open(tc_output_file* file, const char* path);

// Reports any write that failed, and closes the stream. Commit does this too;
// call it first where several files must all appear, or none.
bool tc_output_file_finish(tc_output_file* file);

// Gives the file its name, or discards it on failure.
bool tc_output_file_commit(tc_output_file* file);

// Keeps errno. Does nothing to a zeroed, committed or discarded file.
void tc_output_file_discard(tc_output_file* file);

// Opens, writes and commits.
bool tc_write_file(const char* path, const void* data, size_t size);

#endif  // TC_TOOLS_COMMON_OUTPUT_FILE_H_
