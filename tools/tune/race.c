#include "tune/race.h"

#include "common/timing.h"

enum { CALLS_A_TURN = 3 };
enum { FEW_ROUNDS = 3, LEAST_ROUNDS = 9, MOST_ROUNDS = 256 };
static const double short_race_seconds = 0.06;
static const double long_race_seconds = 0.3;
static const double turn_seconds = 0.02;
static const double hopeless_ratio = 1.1;

// The best of a few calls: the first finds the other side's data in the caches,
// and any may be interrupted.
static bool take_turn(contender* any, const char* label, double* out_ms,
                      problem_text* problem) {
  double end = tc_seconds_now() + turn_seconds;
  for (int call = 0;
       call < CALLS_A_TURN && (call == 0 || tc_seconds_now() < end); call++) {
    if (!contender_call(any, problem)) return false;
    double ms = label_ms(any, label);
    if (call == 0 || ms < *out_ms) *out_ms = ms;
  }
  return true;
}

bool race(contender* usual, contender* candidate, const char* label,
          race_length length, race_result* out, problem_text* problem) {
  contender* sides[] = {usual, candidate};
  double usual_ms[MOST_ROUNDS];
  double ratios[MOST_ROUNDS];
  double end = tc_seconds_now() +
               (length == LONG_RACE ? long_race_seconds : short_race_seconds);
  int least = length == LONG_RACE ? 2 * LEAST_ROUNDS : LEAST_ROUNDS;
  int rounds = 0;
  int lead = 0;
  do {
    double ms[2] = {0};
    for (int turn = 0; turn < 2; turn++) {
      int side = (rounds + turn) % 2;
      if (!take_turn(sides[side], label, &ms[side], problem)) return false;
    }
    lead += ms[1] < ms[0] ? 1 : -1;
    usual_ms[rounds] = ms[0];
    ratios[rounds++] = ms[0] > 0 && ms[1] > 0 ? ms[1] / ms[0] : 1;
    out->ratio = tc_median(ratios, rounds);
  } while (length != ONE_ROUND && rounds < MOST_ROUNDS &&
           (rounds < least || tc_seconds_now() < end) &&
           (rounds < FEW_ROUNDS || ratios[0] < hopeless_ratio));
  out->usual_ms = tc_median(usual_ms, rounds);
  // The lead of an even match has a variance of `rounds`.
  out->is_significant = lead > 0 && lead * lead >= 5 * rounds;
  return true;
}
