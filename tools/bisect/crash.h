// A CPU's kernel runs in the tool's own process, and can take it down.
#ifndef TC_TOOLS_BISECT_CRASH_H_
#define TC_TOOLS_BISECT_CRASH_H_

// Until the next call, a crash names this launch and exits with 1. The text is
// borrowed; NULL names none.
void blame_crashes_on(const char* launch);

#endif  // TC_TOOLS_BISECT_CRASH_H_
