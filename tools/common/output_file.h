// A file that appears whole or not at all: it is written under a temporary name
// and renamed. `-` is standard output; that, a device and a pipe are written
// directly. A symbolic link is written through. Failures set errno.
#ifndef TC_TOOLS_COMMON_OUTPUT_FILE_H_
#define TC_TOOLS_COMMON_OUTPUT_FILE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

typedef struct {
  FILE* stream;
  char* path;
  char* temporary_path;  // NULL where the file is written directly
} tc_output_file;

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
