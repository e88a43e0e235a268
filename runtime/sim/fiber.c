#include "fiber.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum {
  PAGE_BYTES = 4096,
  CACHE_LINE_BYTES = 64,
  // Only spilled registers live here: a kernel's arrays are variables.
  STACK_BYTES = 65 * PAGE_BYTES,
  SAVED_REGISTERS = 6,
};

__asm__(
    ".pushsection .text\n"
    ".globl sim_fiber_switch\n"
    ".hidden sim_fiber_switch\n"
    ".type sim_fiber_switch, @function\n"
    "sim_fiber_switch:\n"
    "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "  mov %rsp, (%rdi)\n"
    "  mov (%rsi), %rsp\n"
    "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "  mov %rdx, %rdi\n"
    "  ret\n"
    ".size sim_fiber_switch, . - sim_fiber_switch\n"
    ".popsection\n");

#ifdef TC_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
// ASan would clear the thread's stack for a call that abandons a fiber's. That
// is cleared before its next use instead.
__asm__(".hidden __asan_handle_no_return");
void __asan_handle_no_return(void) {}
#else
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

static char* map_stack(void) {
  char* stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return NULL;
  if (mprotect(stack, PAGE_BYTES, PROT_NONE) == 0) return stack;
  munmap(stack, STACK_BYTES);
  return NULL;
}

bool sim_fiber_start(sim_fiber* fiber, void (*entry)(void* argument)) {
  if (!fiber->stack) fiber->stack = map_stack();
  if (!fiber->stack) return false;
  ASAN_UNPOISON_MEMORY_REGION(fiber->stack, STACK_BYTES);
  // Staggered, or the frames of all lanes would compete for the same cache
  // sets.
  size_t page = (uintptr_t)fiber->stack / PAGE_BYTES;
  size_t stagger = page * 5 * CACHE_LINE_BYTES % PAGE_BYTES;
  // What the switch pops, then where it returns to, then a null caller.
  uintptr_t frame[SAVED_REGISTERS + 2] = {[SAVED_REGISTERS] = (uintptr_t)entry};
  fiber->stack_pointer = fiber->stack + STACK_BYTES - stagger - sizeof frame;
  memcpy(fiber->stack_pointer, frame, sizeof frame);
  return true;
}

void sim_fiber_destroy(sim_fiber* fiber) {
  if (!fiber->stack) return;
  ASAN_UNPOISON_MEMORY_REGION(fiber->stack, STACK_BYTES);
  munmap(fiber->stack, STACK_BYTES);
}
