#include "link/simulator_assembly.h"

#include <ctype.h>
#include <fnmatch.h>

#include "link/simulator_instrument.h"

enum { MAX_OPERANDS = 1024 };

typedef struct {
  Instrumenter* in;
  LLVMValueRef call;
  // The text, cut at spaces, brackets and punctuation. Declarations of
  // predicates and comments are left out.
  ARRAY(const char*) words;
  int next;
  // By the number after `$`, in which outputs come first. An output has the
  // value of the input that is tied to it, until the instruction sets it.
  LLVMValueRef values[MAX_OPERANDS];
  int output_count;
  int operand_count;
} Assembly;

static bool starts_with(const char* text, const char* prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void split_words(Assembly* a, char* text) {
  for (char* comment; (comment = strstr(text, "//"));) {
    memset(comment, ' ', strcspn(comment, "\n"));
  }
  for (char* declaration; (declaration = strstr(text, ".reg "));) {
    memset(declaration, ' ', strcspn(declaration, ";"));
  }
  const char* separators = " \t\n,;{}[]";
  char* rest;
  for (char* word = strtok_r(text, separators, &rest); word;
       word = strtok_r(NULL, separators, &rest)) {
    PUSH(a->words, word);
  }
}

static bool read_constraints(Assembly* a, const char* text, size_t length) {
  unsigned input = 0;
  for (const char* at = text; at < text + length; at += strcspn(at, ",") + 1) {
    if (*at == '~') continue;
    if (a->operand_count == MAX_OPERANDS) return false;
    LLVMValueRef value = *at == '=' ? NULL : LLVMGetOperand(a->call, input++);
    a->output_count += !value;
    if (isdigit(*at)) a->values[strtol(at, NULL, 10)] = value;
    a->values[a->operand_count++] = value;
  }
  return true;
}

static const char* peek(const Assembly* a) {
  return a->next < a->words.count ? a->words.items[a->next] : "";
}

static bool accept(Assembly* a, const char* pattern) {
  bool matches = a->next < a->words.count && fnmatch(pattern, peek(a), 0) == 0;
  a->next += matches;
  return matches;
}

// Reads `$n` or a number. Returns NULL for anything else.
static LLVMValueRef read_value(Assembly* a) {
  const char* word = peek(a);
  bool named = *word == '$';
  char* end;
  long number = strtol(word + named, &end, 0);
  if (end == word + named || *end) return NULL;
  a->next++;
  if (!named) return int32(a->in, number);
  return number >= 0 && number < a->operand_count ? a->values[number] : NULL;
}

static bool read_constant(Assembly* a, int64_t* number) {
  LLVMValueRef value = read_value(a);
  if (!value || !LLVMIsAConstantInt(value)) return false;
  *number = LLVMConstIntGetSExtValue(value);
  return true;
}

static LLVMTypeRef output_type(const Assembly* a, int index) {
  LLVMTypeRef type = LLVMTypeOf(a->call);
  return a->output_count == 1 ? type : LLVMStructGetTypeAtIndex(type, index);
}

static unsigned bits_of(const Assembly* a, LLVMValueRef value) {
  return value ? LLVMSizeOfTypeInBits(a->in->layout, LLVMTypeOf(value)) : 0;
}

//===----------------------------------------------------------------------===//
// wgmma.

static const struct {
  const char* name;
  tc_sim_type type;
  int depth;
} input_types[] = {{"tf32", TC_SIM_TF32, 8},  {"f16", TC_SIM_F16, 16},
                   {"bf16", TC_SIM_BF16, 16}, {"s8", TC_SIM_I8, 32},
                   {"u8", TC_SIM_U8, 32},     {"e4m3", TC_SIM_E4M3, 32},
                   {"e5m2", TC_SIM_E5M2, 32}};

typedef struct {
  uint32_t modifier;
  int sums;  // in each thread
  bool scales;
  bool transposes;
} Wgmma;

static bool read_input_type(char** rest, int depth, tc_sim_type* type) {
  const char* name = strsep(rest, ".");
  for (int i = 0; name && i < COUNT_OF(input_types); i++) {
    *type = input_types[i].type;
    if (strcmp(name, input_types[i].name) == 0)
      return depth == input_types[i].depth;
  }
  return false;
}

// Reads what follows "wgmma.mma_async.sync.aligned.m64n".
static bool read_wgmma_name(char* name, Wgmma* out) {
  int columns = (int)strtol(name, &name, 10);
  int depth = *name == 'k' ? (int)strtol(name + 1, &name, 10) : 0;
  bool saturates = strstr(name, ".satfinite");
  if (starts_with(name, ".satfinite")) name += strlen(".satfinite");
  bool integer = starts_with(name, ".s32.");
  if (!integer && !starts_with(name, ".f32.")) return false;
  name += strlen(".f32.");
  tc_sim_type a;
  tc_sim_type b;
  if (!read_input_type(&name, depth, &a) ||
      !read_input_type(&name, depth, &b)) {
    return false;
  }
  *out = (Wgmma){.modifier = (columns / 8) | (saturates ? TC_SIM_SATURATE : 0) |
                             (a << TC_SIM_WGMMA_A_TYPE_SHIFT) |
                             (b << TC_SIM_WGMMA_B_TYPE_SHIFT),
                 .sums = columns / 2,
                 .scales = !integer,
                 .transposes = depth == 16};
  return columns >= 8 && columns <= 256 && columns % 8 == 0 &&
         integer == (a == TC_SIM_I8 || a == TC_SIM_U8);
}

// Reads a constant that is `off` or `on`, and flips `flag` for the latter.
static bool read_switch(Assembly* a, int off, int on, uint32_t flag, Wgmma* w) {
  int64_t value;
  if (!read_constant(a, &value)) return false;
  if (value == on) w->modifier ^= flag;
  return value == on || value == off;
}

static bool read_switches(Assembly* a, Wgmma* w) {
  for (int i = 0; w->scales && i < 2; i++) {
    if (!read_switch(a, 1, -1, TC_SIM_WGMMA_NEGATE, w)) return false;
  }
  return !w->transposes ||
         (((w->modifier & TC_SIM_WGMMA_A_IN_REGISTERS) ||
           read_switch(a, 0, 1, TC_SIM_WGMMA_TRANSPOSE_A, w)) &&
          read_switch(a, 0, 1, TC_SIM_TRANSPOSE, w));
}

// The sums stay in the mailbox from one wgmma to the next where they can.
static void call_wgmma(Assembly* a, const Wgmma* w,
                       const LLVMValueRef* operands, unsigned count) {
  Instrumenter* in = a->in;
  size_t start = offsetof(tc_sim_registers, accumulators);
  for (int i = 0; i < w->sums; i++) {
    if (!a->values[i] || a->values[i] == in->held[i]) continue;
    store_host_field(in, a->values[i], in->thread,
                     start + (sizeof(uint32_t) * i));
  }
  call_instruction(in, TC_SIM_WGMMA, w->modifier, operands, count);
  LLVMValueRef group = load_result(in, in->i32);
  for (int i = 0; i < w->sums; i++) {
    a->values[i] = in->held[i] = load_host_field(
        in, output_type(a, i), in->thread, start + (sizeof(uint32_t) * i));
  }
  // They arrive together, so one stands for all.
  PUSH(in->accumulators, (Accumulator){a->values[0], group});
}

static bool simulate_wgmma(Assembly* a) {
  // Whether to accumulate, B's descriptor, and A's or its four registers.
  LLVMValueRef operands[6] = {0};
  const char* predicate = NULL;
  if (accept(a, "setp.ne.?32")) {
    predicate = peek(a);
    if (!accept(a, "*") || !(operands[0] = read_value(a)) || !accept(a, "0"))
      return false;
  }
  const char* prefix = "wgmma.mma_async.sync.aligned.m64n";
  if (!starts_with(peek(a), prefix)) return false;
  char* name = format_string("%s", a->words.items[a->next++] + strlen(prefix));
  Wgmma w;
  bool known = read_wgmma_name(name, &w);
  free(name);
  if (!known || w.sums != a->output_count) return false;
  for (int i = 0; i < w.sums; i++) {
    char expected[16];
    snprintf(expected, sizeof expected, "$%d", i);
    if (!accept(a, expected)) return false;
  }
  unsigned count = 2;
  operands[count++] = read_value(a);
  if (bits_of(a, operands[2]) != 64) {
    w.modifier |= TC_SIM_WGMMA_A_IN_REGISTERS;
    while (count < 6) operands[count++] = read_value(a);
    for (int i = 2; i < 6; i++) {
      if (bits_of(a, operands[i]) != 32) return false;
    }
  }
  operands[1] = read_value(a);
  if (!predicate || !accept(a, predicate)) operands[0] = read_value(a);
  if (!operands[0] || bits_of(a, operands[0]) > 32 ||
      bits_of(a, operands[1]) != 64 || !read_switches(a, &w)) {
    return false;
  }
  call_wgmma(a, &w, operands, count);
  return true;
}

//===----------------------------------------------------------------------===//
// Waits.

static bool simulate_wgmma_wait(Assembly* a) {
  LLVMValueRef groups = read_value(a);
  if (groups) call_instruction(a->in, TC_SIM_WGMMA_WAIT, 0, &groups, 1);
  return groups;
}

// A label, the test, and a branch back unless it passes: by itself, or after a
// branch over it.
static bool simulate_mbarrier_wait(Assembly* a) {
  if (!accept(a, "mbarrier.t*_wait.parity*") || !accept(a, "*")) return false;
  LLVMValueRef operands[] = {read_value(a), NULL};
  operands[1] = read_value(a);
  read_value(a);  // a time limit
  bool loops = accept(a, "@!*")
                   ? accept(a, "bra*") && accept(a, "*")
                   : accept(a, "@*") && accept(a, "bra*") && accept(a, "*") &&
                         accept(a, "bra*") && accept(a, "*") && accept(a, "*:");
  if (!loops || !operands[0] || !operands[1]) return false;
  if (LLVMGetTypeKind(LLVMTypeOf(operands[0])) == LLVMIntegerTypeKind) {
    operands[0] =
        LLVMBuildZExtOrBitCast(a->in->builder, operands[0], a->in->i64, "");
  }
  call_instruction(a->in, TC_SIM_MBARRIER_WAIT, 0, operands, 2);
  return true;
}

static bool simulate(Assembly* a) {
  if (a->words.count == 0) return true;
  if (a->in->amd) return false;
  if (accept(a, "wgmma.wait_group.sync.aligned")) return simulate_wgmma_wait(a);
  return accept(a, "*:") ? simulate_mbarrier_wait(a) : simulate_wgmma(a);
}

// Aggregates are slow to compile, so the members go straight to their users.
// The extractions are left, unused, for the walk over the block to pass.
static bool replace_outputs(Assembly* a) {
  for (int i = 0; i < a->output_count; i++) {
    if (!a->values[i]) return false;
    a->values[i] =
        LLVMBuildBitCast(a->in->builder, a->values[i], output_type(a, i), "");
  }
  if (a->output_count == 0) return true;
  LLVMValueRef whole =
      a->output_count == 1 ? a->values[0] : LLVMGetPoison(LLVMTypeOf(a->call));
  bool needs_whole = false;
  for (LLVMUseRef use = LLVMGetFirstUse(a->call); use && a->output_count > 1;
       use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    if (LLVMIsAExtractValueInst(user)) {
      LLVMReplaceAllUsesWith(user, a->values[*LLVMGetIndices(user)]);
    } else {
      needs_whole = true;
    }
  }
  for (int i = 0; needs_whole && i < a->output_count; i++) {
    whole = LLVMBuildInsertValue(a->in->builder, whole, a->values[i], i, "");
  }
  LLVMReplaceAllUsesWith(a->call, whole);
  return true;
}

bool tc_simulate_assembly(Instrumenter* in, LLVMValueRef call) {
  LLVMValueRef callee = LLVMGetCalledValue(call);
  size_t length;
  char* text = format_string("%s", LLVMGetInlineAsmAsmString(callee, &length));
  const char* constraints = LLVMGetInlineAsmConstraintString(callee, &length);
  Assembly a = {.in = in, .call = call};
  split_words(&a, text);
  bool done = read_constraints(&a, constraints, length) && simulate(&a) &&
              a.next == a.words.count && replace_outputs(&a);
  free(a.words.items);
  free(text);
  if (done) LLVMInstructionEraseFromParent(call);
  return done;
}
