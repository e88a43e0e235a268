// The command line of the tc-* tools. A flag's value follows `=` or is the next
// word; `-` is an operand, and so is every word after `--`.
#ifndef TC_TOOLS_COMMON_FLAGS_H_
#define TC_TOOLS_COMMON_FLAGS_H_

#include <stdbool.h>
#include <stddef.h>

enum { TC_EXIT_SUCCESS = 0, TC_EXIT_FAILURE = 1, TC_EXIT_USAGE = 2 };

// Words borrowed from argv. Starts zeroed; the caller frees `items`.
typedef struct {
  const char** items;
  size_t count;
} tc_word_list;

// Exactly one of the last three is set.
typedef struct {
  const char* name;        // with its dashes: "--target", "-o", "-O0"
  const char* value_name;  // for --help; NULL for a switch
  const char* help;        // may hold newlines
  bool* is_on;             // a switch
  const char** value;      // the last one given wins
  tc_word_list* values;    // may be repeated
} tc_flag;

typedef struct {
  const char* name;          // "tc-run"
  const char* operand_name;  // of the one operand, which is required
  const char* summary;       // --help prints it above the flags
  const char* epilogue;      // and this below them; may be NULL
  const tc_flag* flags;
  size_t flag_count;
  // If set, takes the flags that `flags` lacks, which are otherwise errors. A
  // value of theirs must follow `=`.
  tc_word_list* unknown_flags;
} tc_command;

// Returns true if the tool should go on. Otherwise it has answered --help or
// --version, or reported a wrong call, and the tool exits with `*exit_code`.
bool tc_parse_flags(const tc_command* command, int argc, char** argv,
                    const char** operand, int* exit_code);

// These read a flag's value: a whole number from `least` up, or any number from
// 0 up. They leave `*out` as it is where `text` is NULL, and return false after
// reporting a wrong call.
bool tc_parse_count(const char* tool, const char* flag, const char* text,
                    long least, long* out);
bool tc_parse_number(const char* tool, const char* flag, const char* text,
                     double* out);

// These print "TOOL: error: ..." and return the exit code that goes with it.
__attribute__((format(printf, 2, 3))) int tc_usage_error(const char* tool,
                                                         const char* format,
                                                         ...);
__attribute__((format(printf, 2, 3))) int tc_tool_error(const char* tool,
                                                        const char* format,
                                                        ...);

// Returns `exit_code`, unless standard output could not be written.
int tc_finish_output(const char* tool, int exit_code);

#endif  // TC_TOOLS_COMMON_FLAGS_H_
