// Times a kernel in two contenders, in turns, so that whatever else the machine
// is doing slows both alike.
#ifndef TC_TOOLS_TUNE_RACE_H_
#define TC_TOOLS_TUNE_RACE_H_

#include "tune/contender.h"

typedef struct {
  double usual_ms;  // the median, with the cost model's config
  double ratio;     // the median of the rounds' own ratios
  // Whether the candidate won so many rounds that chance is no likely cause.
  bool is_significant;
} race_result;

typedef enum { ONE_ROUND, SHORT_RACE, LONG_RACE } race_length;

// False where a call fails.
bool race(contender* usual, contender* candidate, const char* label,
          race_length length, race_result* out, problem_text* problem);

#endif  // TC_TOOLS_TUNE_RACE_H_
