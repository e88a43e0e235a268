// failing-test MODULE PARAMETERS DEVICE [DRIVER]
//
// Tours the runtime's API once for each request that it makes, refusing that
// one; and again, refusing all from that one on. Each tour has a new process,
// so that what the runtime does only once can fail too.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../require.h"
#include "faults.h"
#include "tour.h"

enum { HANG_SECONDS = 120 };

// A tour's exit status, apart from those of crashes and broken requirements.
typedef enum { UNTOUCHED = 10, ABSORBED, REPORTED } outcome;

typedef struct {
  const tour_plan* plan;
  fault planned;
  bool has_reported;
} attempt;

static void* tour_under_fault(void* data) {
  attempt* a = data;
  start_fault(a->planned);
  a->has_reported = tour(a->plan, a->planned.is_permanent);
  end_fault();
  return NULL;
}

// On a thread, whose end frees the last messages of the loader and the
// simulator.
static outcome take_tour(const tour_plan* plan, fault planned) {
  alarm(HANG_SECONDS);
  attempt a = {.plan = plan, .planned = planned};
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, tour_under_fault, &a) == 0);
  REQUIRE(pthread_join(thread, NULL) == 0);
  REQUIRE(all_comes_back());
  if (!fault_has_struck()) return UNTOUCHED;
  return a.has_reported ? REPORTED : ABSORBED;
}

static outcome take_tour_apart(const tour_plan* plan, fault planned) {
  pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) exit((int)take_tour(plan, planned));
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  int code = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  if (code >= UNTOUCHED && code <= REPORTED) return (outcome)code;
  fprintf(stderr, "refusing request %ld%s: the tour ended with %d\n",
          planned.first, planned.is_permanent ? " and all after it" : "", code);
  exit(EXIT_FAILURE);
}

static void refuse_each(const tour_plan* plan, fault planned) {
  long reported = 0;
  for (outcome last; (last = take_tour_apart(plan, planned)) != UNTOUCHED;) {
    reported += last == REPORTED;
    planned.first++;
  }
  printf("%s: %ld of %ld faults gave a status\n",
         planned.is_permanent ? "permanent" : "passing", reported,
         planned.first - 1);
  fflush(stdout);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 4 || argc == 5);
  fault planned = {.driver = argv[4], .first = 1};
  tour_plan plan = {
      .module = argv[1], .parameters = argv[2], .device = argv[3]};
  refuse_each(&plan, planned);
  planned.is_permanent = true;
  if (!planned.driver) refuse_each(&plan, planned);
  return 0;
}
