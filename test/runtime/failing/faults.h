// Stands in front of all that the runtime takes from the system and from a GPU
// driver, to refuse a chosen request and to see what is never given back.
#ifndef TC_TEST_RUNTIME_FAILING_FAULTS_H_
#define TC_TEST_RUNTIME_FAILING_FAULTS_H_

#include <stdbool.h>

typedef enum {
  // Heap memory, mappings, threads and file descriptors.
  FAULT_SYSTEM,
  // Calls to the stand-in driver.
  FAULT_DRIVER
} fault_kind;

typedef struct {
  fault_kind kind;
  long first;        // the request to refuse, counted from 1
  bool is_permanent;  // all later ones are refused too
} fault;

void start_fault(fault planned);
void end_fault(void);
bool fault_has_struck(void);

// Whether all that was taken since start_fault comes back, within a generous
// time for the runtime's threads. Prints what does not.
bool all_comes_back(void);

#endif  // TC_TEST_RUNTIME_FAILING_FAULTS_H_
