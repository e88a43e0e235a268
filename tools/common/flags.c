#include "common/flags.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HELP_COLUMN = 26 };

__attribute__((format(printf, 2, 0))) static void print_error(
    const char* tool, const char* format, va_list arguments) {
  fflush(stdout);
  fprintf(stderr, "%s: error: ", tool);
  vfprintf(stderr, format, arguments);
}

int tc_usage_error(const char* tool, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_error(tool, format, arguments);
  va_end(arguments);
  fprintf(stderr, " (see %s --help)\n", tool);
  return TC_EXIT_USAGE;
}

int tc_tool_error(const char* tool, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_error(tool, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  return TC_EXIT_FAILURE;
}

int tc_finish_output(const char* tool, int exit_code) {
  bool written = fflush(stdout) == 0 && !ferror(stdout);
  if (written || exit_code != TC_EXIT_SUCCESS) return exit_code;
  return tc_tool_error(tool, "cannot write to standard output");
}

static void print_flag_help(const tc_flag* flag) {
  int column = printf("  %s", flag->name);
  if (flag->value_name) {
    column +=
        printf("%c%s", flag->name[1] == '-' ? '=' : ' ', flag->value_name);
  }
  for (const char* line = flag->help; *line; column = 0) {
    int length = (int)strcspn(line, "\n");
    int padding = column < HELP_COLUMN ? HELP_COLUMN - column : 1;
    printf("%*s%.*s\n", padding, "", length, line);
    line += length + (line[length] == '\n');
  }
}

static void print_help(const tc_command* command) {
  printf("usage: %s %s [flags]\n\n%s\n\n", command->name, command->operand_name,
         command->summary);
  for (size_t i = 0; i < command->flag_count; i++) {
    print_flag_help(&command->flags[i]);
  }
  print_flag_help(&(tc_flag){.name = "--help", .help = "print this text"});
  print_flag_help(&(tc_flag){.name = "--version", .help = "print the version"});
  if (command->epilogue) printf("\n%s\n", command->epilogue);
}

static int append(const tc_command* command, tc_word_list* list,
                  const char* word) {
  const char** items = (const char**)realloc((void*)list->items,
                                             (list->count + 1) * sizeof *items);
  if (!items) return tc_tool_error(command->name, "out of memory");
  items[list->count++] = word;
  list->items = items;
  return TC_EXIT_SUCCESS;
}

static const tc_flag* find_flag(const tc_command* command, const char* name,
                                size_t length) {
  for (size_t i = 0; i < command->flag_count; i++) {
    const tc_flag* flag = &command->flags[i];
    if (strlen(flag->name) == length && !strncmp(flag->name, name, length)) {
      return flag;
    }
  }
  return NULL;
}

// Takes the flag at argv[*at], and moves past its value if that is a word.
static int take_flag(const tc_command* command, int argc, char** argv,
                     int* at) {
  const char* word = argv[*at];
  size_t length = strcspn(word, "=");
  const tc_flag* flag = find_flag(command, word, length);
  if (!flag) {
    if (command->unknown_flags) {
      return append(command, command->unknown_flags, word);
    }
    return tc_usage_error(command->name, "unknown flag '%.*s'", (int)length,
                          word);
  }
  const char* value = word[length] ? word + length + 1 : NULL;
  if (flag->is_on) {
    if (value) {
      return tc_usage_error(command->name, "%s takes no value", flag->name);
    }
    *flag->is_on = true;
    return TC_EXIT_SUCCESS;
  }
  if (!value) {
    if (*at + 1 == argc) {
      return tc_usage_error(command->name, "%s needs a value", flag->name);
    }
    value = argv[++*at];
  }
  if (flag->values) return append(command, flag->values, value);
  *flag->value = value;
  return TC_EXIT_SUCCESS;
}

bool tc_parse_flags(const tc_command* command, int argc, char** argv,
                    const char** operand, int* exit_code) {
  *operand = NULL;
  *exit_code = TC_EXIT_SUCCESS;
  bool flags_ended = false;
  for (int at = 1; at < argc && *exit_code == TC_EXIT_SUCCESS; at++) {
    const char* word = argv[at];
    if (flags_ended || word[0] != '-' || !word[1]) {
      if (*operand) {
        *exit_code =
            tc_usage_error(command->name, "expected one %s, got '%s' and '%s'",
                           command->operand_name, *operand, word);
      }
      *operand = word;
    } else if (!strcmp(word, "--")) {
      flags_ended = true;
    } else if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
      print_help(command);
      *exit_code = tc_finish_output(command->name, TC_EXIT_SUCCESS);
      return false;
    } else if (!strcmp(word, "--version")) {
      printf("%s %s\n", command->name, TC_VERSION);
      *exit_code = tc_finish_output(command->name, TC_EXIT_SUCCESS);
      return false;
    } else {
      *exit_code = take_flag(command, argc, argv, &at);
    }
  }
  if (*exit_code == TC_EXIT_SUCCESS && !*operand) {
    *exit_code =
        tc_usage_error(command->name, "missing %s", command->operand_name);
  }
  return *exit_code == TC_EXIT_SUCCESS;
}

bool tc_parse_count(const char* tool, const char* flag, const char* text,
                    long least, long* out) {
  if (!text) return true;
  char* end = NULL;
  *out = strtol(text, &end, 10);
  if (*text && !*end && *out >= least) return true;
  tc_usage_error(tool, "%s: expected a whole number from %ld up, got '%s'",
                 flag, least, text);
  return false;
}

bool tc_parse_number(const char* tool, const char* flag, const char* text,
                     double* out) {
  if (!text) return true;
  char* end = NULL;
  *out = strtod(text, &end);
  if (*text && !*end && *out >= 0 && isfinite(*out)) return true;
  tc_usage_error(tool, "%s: expected a number from 0 up, got '%s'", flag, text);
  return false;
}
