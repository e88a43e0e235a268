#include "tune/search.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/timing.h"
#include "tune/race.h"

enum { PROFILING_CALLS = 3, MOST_CANDIDATES = 256 };
// A smaller gain could come from where the buffers happen to lie.
static const double winning_ratio = 0.97;

typedef struct {
  char* label;
  double ms;
} tunable;

typedef struct {
  workload* work;
  const search_options* options;
  contender* usual;
  tunable* kernels;
  kernel_pin* pins;  // one for each
  size_t count;
} tuning;

// The search for one kernel.
typedef struct {
  tuning* all;
  const char* label;
  double deadline;
  config usual;
  // The best so far: the keys that were asked for, the first kernel's config
  // that came of them, and what all of the label's kernels share of it.
  config asked, best, shared;
  double ratio;
  config seen[MOST_CANDIDATES + 1];
  long run_count, refused_count, wrong_count;
} climb;

static bool compile_with(contender* candidate, const workload* work,
                         const kernel_pin* pins, size_t count,
                         problem_text* problem) {
  char* spec = spec_text(work->target, pins, count);
  bool ok = spec ? contender_compile(candidate, work, spec, problem)
                 : REFUSE(problem, "out of memory");
  free(spec);
  return ok;
}

static void print_change(const climb* c, config changed) {
  config_filter(&changed, &c->usual, false);
  config_print(&changed, stderr);
}

static void report(const climb* c, const config* tried, const char* outcome) {
  fprintf(stderr, "  %s with ", c->label);
  print_change(c, *tried);
  fprintf(stderr, ": %s\n", outcome);
}

static bool is_new(climb* c, const config* made) {
  for (long i = 0; i <= c->run_count; i++) {
    if (config_equal(&c->seen[i], made)) return false;
  }
  c->seen[++c->run_count] = *made;
  return true;
}

// Returns whether it is the best so far.
static bool try_compiled(climb* c, contender* candidate, const config* made) {
  const workload* work = c->all->work;
  problem_text outcome;
  race_result result;
  if (!contender_check(candidate, work, &outcome) ||
      !race(c->all->usual, candidate, c->label,
            work->is_simulated ? ONE_ROUND : SHORT_RACE, &result, &outcome)) {
    c->wrong_count++;
    report(c, made, outcome.text);
    return false;
  }
  snprintf(outcome.text, sizeof outcome.text, "%.2f of the time", result.ratio);
  if (c->all->options->verbose) {
    report(c, made, work->is_simulated ? "right" : outcome.text);
  }
  if (!result.is_significant || result.ratio > winning_ratio * c->ratio) {
    return false;
  }
  c->ratio = result.ratio;
  c->best = *made;
  c->shared = label_config(candidate, c->label, false);
  return true;
}

// The compiler adapts the keys that have not been asked for.
static bool try_setting(climb* c, const setting* changed) {
  kernel_pin pin = {.label = c->label, .pinned = c->asked};
  config_set(&pin.pinned, changed);
  contender candidate = {0};
  problem_text problem;
  bool wins = false;
  if (compile_with(&candidate, c->all->work, &pin, 1, &problem)) {
    config made = label_config(&candidate, c->label, true);
    wins = is_new(c, &made) && try_compiled(c, &candidate, &made);
  } else {
    c->refused_count++;
    if (c->all->options->verbose) report(c, &pin.pinned, problem.text);
  }
  contender_free(&candidate);
  if (wins) c->asked = pin.pinned;
  return wins;
}

static bool may_go_on(const climb* c) {
  return c->run_count < MIN(c->all->options->candidates, MOST_CANDIDATES) &&
         tc_seconds_now() < c->deadline;
}

// Every key's likeliest change comes before any key's second. Returns whether
// any won.
static bool sweep(climb* c) {
  bool has_won = false;
  for (size_t rank = 0; rank < MAX_NEIGHBOURS; rank++) {
    // Keys are in alphabetical order, and tile sizes matter most.
    for (size_t i = c->best.count; i-- > 0 && may_go_on(c);) {
      setting neighbours[MAX_NEIGHBOURS];
      while (i < c->best.count && may_go_on(c) &&
             rank < setting_neighbours(&c->best.settings[i], neighbours) &&
             try_setting(c, &neighbours[rank])) {
        has_won = true;
      }
    }
  }
  return has_won;
}

// The best of many is partly the luckiest. So it must win again, as the spec
// will spell it, with both sides in new memory.
static bool confirm(const climb* c, kernel_pin* pin) {
  const workload* work = c->all->work;
  contender usual = {0};
  contender winner = {0};
  problem_text problem;
  race_result result = {0};
  bool ok = compile_with(&winner, work, pin, 1, &problem) &&
            contender_check(&winner, work, &problem) &&
            contender_compile(&usual, work, NULL, &problem) &&
            contender_check(&usual, work, &problem) &&
            race(&usual, &winner, c->label, LONG_RACE, &result, &problem);
  if (!ok) report(c, &c->best, problem.text);
  contender_free(&usual);
  contender_free(&winner);
  if (!ok || !result.is_significant || result.ratio > winning_ratio) {
    return false;
  }
  pin->ratio = result.ratio;
  fprintf(stderr, "%s: %.4g ms, and %.4g ms with ", c->label, result.usual_ms,
          result.usual_ms * result.ratio);
  print_change(c, c->best);
  return true;
}

static void tune_kernel(climb* c, const tunable* kernel, kernel_pin* pin) {
  const tuning* t = c->all;
  c->usual = c->best = c->seen[0] = label_config(t->usual, c->label, true);
  c->ratio = 1;
  while (sweep(c)) continue;
  kernel_pin found = {.label = c->label, .pinned = c->shared};
  if (c->ratio < 1 && confirm(c, &found)) {
    *pin = found;
  } else if (t->work->is_simulated) {
    fprintf(stderr, "%s: not timed", c->label);
  } else {
    fprintf(stderr, "%s: %.4g ms, and nothing faster", c->label, kernel->ms);
  }
  fprintf(stderr, " (%ld run, of which %ld wrong; %ld refused)\n", c->run_count,
          c->wrong_count, c->refused_count);
}

static int costliest_first(const void* left, const void* right) {
  const tunable* x = left;
  const tunable* y = right;
  if (x->ms != y->ms) return x->ms > y->ms ? -1 : 1;
  return strcmp(x->label, y->label);
}

static bool is_listed(const tuning* t, const char* label) {
  for (size_t i = 0; i < t->count; i++) {
    if (!strcmp(t->kernels[i].label, label)) return true;
  }
  return false;
}

// Those that have a config and ran in the first call.
static bool list_kernels(tuning* t, problem_text* problem) {
  size_t most = t->usual->kernel_count + 1;
  t->kernels = calloc(most, sizeof *t->kernels);
  t->pins = calloc(most, sizeof *t->pins);
  if (!t->kernels || !t->pins) return REFUSE(problem, "out of memory");
  for (size_t i = 0; i < t->usual->kernel_count; i++) {
    char* label = kernel_label(t->usual, i);
    if (!label) return REFUSE(problem, "out of memory");
    double ms = label_ms(t->usual, label);
    if (ms > 0 && !is_listed(t, label) &&
        label_config(t->usual, label, true).count > 0) {
      t->kernels[t->count++] = (tunable){label, ms};
    } else {
      free(label);
    }
  }
  for (int call = 0; !t->work->is_simulated && call < PROFILING_CALLS; call++) {
    if (!contender_call(t->usual, problem)) return false;
    for (size_t i = 0; i < t->count; i++) {
      tunable* kernel = &t->kernels[i];
      double ms = label_ms(t->usual, kernel->label);
      kernel->ms = MIN(kernel->ms, ms);
    }
  }
  qsort(t->kernels, t->count, sizeof *t->kernels, costliest_first);
  return true;
}

// Each kernel gets twice its share, by cost, of the time that is left: a short
// search finds little.
static bool tune_kernels(tuning* t, double deadline, problem_text* problem) {
  double cost_left = 0;
  for (size_t i = 0; i < t->count; i++) cost_left += t->kernels[i].ms;
  size_t reached = 0;
  for (; reached < t->count && tc_seconds_now() < deadline; reached++) {
    const tunable* kernel = &t->kernels[reached];
    climb* c = calloc(1, sizeof *c);
    if (!c) return REFUSE(problem, "out of memory");
    double share = 2 * kernel->ms / (cost_left + kernel->ms);
    double now = tc_seconds_now();
    c->all = t;
    c->label = kernel->label;
    c->deadline = now + (MIN(share, 1) * (deadline - now));
    tune_kernel(c, kernel, &t->pins[reached]);
    free(c);
    cost_left -= kernel->ms;
  }
  if (reached < t->count) {
    fprintf(stderr, "no time was left for %zu of %zu kernels\n",
            t->count - reached, t->count);
  }
  return true;
}

// Differences that are each within the tolerance may add up.
static bool check_together(const tuning* t, problem_text* problem) {
  size_t faster = 0;
  for (size_t i = 0; i < t->count; i++) {
    kernel_pin* pin = &t->pins[i];
    faster += pin->label != NULL;
    if (pin->label || !t->options->pin_all) continue;
    pin->label = t->kernels[i].label;
    pin->pinned = label_config(t->usual, pin->label, false);
  }
  contender all = {0};
  bool ok = compile_with(&all, t->work, t->pins, t->count, problem) &&
            contender_check(&all, t->work, problem);
  contender_free(&all);
  if (ok) fprintf(stderr, "%zu of %zu kernels are faster\n", faster, t->count);
  return ok;
}

char* tune(workload* work, const search_options* options) {
  double deadline = tc_seconds_now() + options->seconds;
  contender usual = {0};
  tuning t = {.work = work, .options = options, .usual = &usual};
  char* spec = NULL;
  if (contender_start_first(&usual, work)) {
    if (work->is_simulated) {
      fprintf(stderr,
              "%s: warning: the simulator has no meaningful time, so "
              "candidates are only checked\n",
              TOOL);
    }
    problem_text problem = {"out of memory"};
    if (list_kernels(&t, &problem) && tune_kernels(&t, deadline, &problem) &&
        check_together(&t, &problem)) {
      spec = spec_text(work->target, t.pins, t.count);
    }
    if (!spec) tc_tool_error(TOOL, "%s", problem.text);
  }
  contender_free(&usual);
  for (size_t i = 0; i < t.count; i++) free(t.kernels[i].label);
  free(t.kernels);
  free(t.pins);
  return spec;
}
