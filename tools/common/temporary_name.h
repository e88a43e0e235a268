// The name that an unfinished file has beside the one that it will replace.
// Signals that ask the tool to end remove such files first.
#ifndef TC_TOOLS_COMMON_TEMPORARY_NAME_H_
#define TC_TOOLS_COMMON_TEMPORARY_NAME_H_

typedef struct tc_temporary_name {
  struct tc_temporary_name* _Atomic next;
  char path[];
} tc_temporary_name;

// A random name in `folder`, for a file that the caller then makes. NULL on
// failure, with errno set.
tc_temporary_name* tc_temporary_name_new(const char* folder);

// Leaves the file, if there still is one. Takes NULL.
void tc_temporary_name_free(tc_temporary_name* name);

// Sets the handlers of those signals, except where they are ignored. Call it
// before any name is made. From then on, only one thread may make and free
// them.
void tc_remove_temporaries_on_signals(void);

#endif  // TC_TOOLS_COMMON_TEMPORARY_NAME_H_
