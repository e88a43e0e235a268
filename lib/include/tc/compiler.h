// The compiler: a program in, a module or one stage's dump out. For an
// MlirModule see tc/compiler_mlir.h; this header needs none of MLIR's.
//
// There is nothing to set up or shut down. Any number of threads may compile at
// once, and each gets the bytes that it would get alone. A compile prints
// nothing, and changes none of the host's settings. It works on threads of its
// own, which have ended when it returns, so the caller's stack may be small.
//
// Every callback runs on the calling thread, before the compile returns. It may
// call tc again, but must not throw or longjmp. What it is given is valid until
// it returns.
#ifndef TC_COMPILER_H_
#define TC_COMPILER_H_

#include <stdbool.h>
#include <stddef.h>

#define TC_COMPILER_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TC_STAGE_MODULE = 0,
  TC_STAGE_LINALG = 1,
  TC_STAGE_KERNELS = 2,
  TC_STAGE_VECTOR = 3,
  TC_STAGE_GPU = 4,
  TC_STAGE_LLVM = 5,
  TC_STAGE_ASM = 6,
  TC_STAGE_BINARY = 7
} tc_stage;

// `name` is as --emit spells it. False where there is no such stage.
TC_COMPILER_API bool tc_stage_from_name(const char* name, tc_stage* out);

// `write` returns false where it cannot take the bytes.
typedef struct {
  bool (*write)(void* data, const void* bytes, size_t size);
  void* data;
} tc_sink;

typedef enum {
  TC_SEVERITY_ERROR = 0,
  TC_SEVERITY_WARNING = 1,
  TC_SEVERITY_REMARK = 2,
  TC_SEVERITY_NOTE = 3  // adds to the diagnostic before it
} tc_severity;

// It may gain fields at its end.
typedef struct {
  tc_severity severity;
  // Where the op says that it came from, or else its place in the source. ""
  // and 0 where unknown. Both count from 1, and a column is a byte.
  const char* file;
  unsigned line;
  unsigned column;
  const char* message;  // without the above
} tc_diagnostic;

// One distinct kernel, with what it takes to check it. It may gain fields at
// its end.
typedef struct {
  const char* name;
  // Its launches, numbered as tc_launch's `site`.
  const size_t* sites;
  size_t site_count;
  // MLIR for the same target, whose `main` takes the kernel's inputs and
  // launches it. A scalar is a tensor of rank 0.
  const char* program;
  // MLIR for -O0, whose `main` takes the same. It returns the kernel's outputs,
  // and then for each an f64 tensor that bounds how far a correct element is
  // from the exact one. A bound of rank 0 holds for all, and one that is not
  // finite says nothing. NULL where the program does not say what the kernel
  // computes: after the kernels stage, and for a tc.user_kernel of its own.
  const char* reference;
  // For a reduction in parts, of which only the total is defined: MLIR whose
  // `main` turns the kernel's outputs into what `reference` and `program`
  // return. Otherwise NULL.
  const char* totals;
  // For each input: whether the reference takes it as it was before packing.
  const bool* is_packed;
  size_t input_count;
  bool packs;  // its one input, into its one output
  // It has no reference, since that of the kernel that reads its output covers
  // both.
  bool is_checked_by_reader;
} tc_replay;

// Zero is the default of every field but `size`.
typedef struct {
  size_t size;  // of this struct
  // As --target spells them. By default this machine's CPU, or the target that
  // a dump records.
  const char* targets;
  tc_stage emit;
  bool unoptimized;  // -O0
  bool remarks;
  bool allow_tf32;
  // Gets each error, warning and remark as whole lines of text.
  tc_sink messages;
  // Gets each stage's and each kernel's IR, with a name fit for a file.
  // Returning false fails the compile.
  bool (*dump)(void* data, const char* name, const char* text, size_t size);
  void* dump_data;
  // .safetensors files, each as "PATH" or "SCOPE=PATH". If there are any, every
  // named parameter goes from them into the module; otherwise all stay outside.
  const char* const* parameters;
  size_t parameter_count;
  // Where compiled kernels are kept for later compiles; by default nowhere. It
  // holds native code, so only trusted users may write to it.
  const char* cache_folder;
  size_t cache_bytes;  // its limit; by default 1 GiB
  // Counts the kernels and host programs that have become machine code.
  void (*progress)(void* data, size_t done, size_t total);
  void* progress_data;
  // A transform spec's text, and its name for messages.
  const char* spec;
  size_t spec_size;
  const char* spec_name;
  bool line_tables;  // -g
  // Gets each distinct kernel of each target. Returning false fails the
  // compile.
  bool (*replay)(void* data, const tc_replay* replay);
  void* replay_data;
  // Gets what `messages` does, in parts. A compile has at most one error.
  void (*diagnostic)(void* data, const tc_diagnostic* diagnostic);
  void* diagnostic_data;
  // How many threads work at once; by default one for each processor. The
  // output does not depend on it.
  size_t thread_count;
  // MLIR and LLVM crash on some bad input, such as damaged bytecode. This makes
  // that an error, and leaks the compile's memory. While the compile lasts, tc
  // then handles SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT and LLVM's
  // fatal errors, and passes the signals of other threads on.
  bool survive_crashes;
} tc_compile_options;

typedef enum {
  TC_COMPILE_OK = 0,
  TC_COMPILE_FAILED = 1,  // bad input, a missing tool, or a failed sink
  TC_COMPILE_BAD_OPTIONS = 2
} tc_compile_result;

// For a module, what tc_module_from_bytes takes and a .tcm file holds. A NUL
// follows the bytes. The fields must not be changed.
typedef struct {
  char* data;
  size_t size;
} tc_compile_output;

// `source` is MLIR text or bytecode, and is not needed afterwards. `file_name`
// is for messages. It and `options` may be NULL. On failure `out` is zeroed.
TC_COMPILER_API tc_compile_result tc_compile_source(
    const tc_compile_options* options, const void* source, size_t source_size,
    const char* file_name, tc_compile_output* out);

// Zeroes `output`, which may be zeroed already.
TC_COMPILER_API void tc_compile_output_free(tc_compile_output* output);

// As tc_compile_source, with no copy of the text or the output, which matters
// where they hold gigabytes of weights. A NUL must follow text. Nothing reaches
// `output` until all of the compiling has succeeded.
TC_COMPILER_API tc_compile_result tc_compile(const tc_compile_options* options,
                                             const char* source,
                                             size_t source_size,
                                             const char* file_name,
                                             tc_sink output);

// Sets MLIR's own flags, such as --mlir-timing, for the whole process. Call it
// at most once, while nothing compiles. It is for command-line tools: argv[0]
// names the program, and complaints and reports go to standard error.
TC_COMPILER_API bool tc_set_mlir_flags(int argc, const char* const* argv);

#ifdef __cplusplus
}
#endif

#endif  // TC_COMPILER_H_
