// Refuses a chosen one of the runtime's requests to the system or to a GPU's
// driver, and sees what is never given back.
#ifndef TC_TEST_RUNTIME_FAILING_FAULTS_H_
#define TC_TEST_RUNTIME_FAILING_FAULTS_H_

#include <stdbool.h>

typedef struct {
  // The stand-in driver whose calls are the requests. With NULL they are those
  // for heap memory, mappings, threads and memory files.
  const char* driver;
  long first;         // the request to refuse, counted from 1
  bool is_permanent;  // all later ones too; not for a driver
} fault;

void start_fault(fault planned);
void end_fault(void);
bool fault_has_struck(void);

// Whether all that was taken since start_fault comes back, within a generous
// time for the runtime's threads. Prints what does not.
bool all_comes_back(void);

#endif  // TC_TEST_RUNTIME_FAILING_FAULTS_H_
