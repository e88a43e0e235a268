// Watches each launch of a kernel, for tracing, profiling and checking.
//
// While an observer is set, each launch runs alone, and a GPU replays no
// graphs. Launches that have nothing to do are not reported.
#ifndef TC_OBSERVER_H_
#define TC_OBSERVER_H_

#include "tc/module_format.h"
#include "tc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TC_UNKNOWN_SITE SIZE_MAX

// Dimensions past TC_MAX_RANK are merged into the last.
typedef struct {
  tc_operand_role role;
  tc_tensor_type type;
  uint64_t word;  // a tensor's address on the device, or a scalar's bits
} tc_launch_operand;

// Valid during a callback, and may gain fields at its end. The strings belong
// to the module.
typedef struct {
  const char* name;
  const char* location;  // "file:line:column", or ""
  size_t kernel;         // its record in the module's TC_SECTION_KERNELS
  // Which of the target's launches it is, counted in the program's text; or
  // TC_UNKNOWN_SITE. Then `location` is that of the kernel's first.
  size_t site;
  // NULL in the prepare step and in a context's initializers.
  const tc_function* function;
  // Inputs, then outputs. A module from an older compiler describes none.
  size_t operand_count;
  const tc_launch_operand* operands;
  double operations;  // arithmetic, as the program spells it
  // Once it has run: by a GPU's own clock, or on the CPU by the host's.
  double ms;
} tc_launch;

// Either callback may be NULL. They run on the caller's thread, and must not
// use the context. One that returns false ends the call, which then fails with
// TC_STATUS_CHECK_FAILED. A launch that fails has no `after`.
struct tc_observer {
  size_t size;  // of this struct
  bool (*before)(void* data, const tc_launch* launch);
  bool (*after)(void* data, const tc_launch* launch);
  void* data;
};

// Within a callback: copies all of an operand as it is now, whose size `size`
// must be. A kernel may overwrite an input, so read those before it runs.
TC_API tc_status tc_launch_read(const tc_launch* launch, size_t operand,
                                void* data, size_t size);

// Replaces the observer that the context has from tc_prepare_options. It is
// copied; NULL is none. On a GPU, tc_context_time_calls applies to each launch
// of an observed call.
TC_API tc_status tc_context_observe(tc_context* context,
                                    const tc_observer* observer);

#ifdef __cplusplus
}
#endif

#endif  // TC_OBSERVER_H_
