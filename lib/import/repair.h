// Rewrites text as a scan of it says. Lines stay where they were and columns
// can be moved back, so that errors point into the user's file.
#ifndef TC_IMPORT_REPAIR_H_
#define TC_IMPORT_REPAIR_H_

#include "import/scan.h"

// Where a respelling stands in the repaired text, and where it stood before.
typedef struct {
  int64_t line;
  int64_t column, width;
  int64_t old_column, old_width;
} Shift;

// Starts zeroed.
typedef struct {
  ARRAY(Shift) shifts;  // in order; the caller frees the items
  int open_regions;     // how many the source leaves open
} Repair;

// Has no data where the source needs no repair.
Text repair_text(MlirStringRef source, const Scan* scan, Repair* out);

// The source's column for one of the repaired text. Both count from 1.
int64_t original_column(const Repair* repair, int64_t line, int64_t column);

#endif  // TC_IMPORT_REPAIR_H_
