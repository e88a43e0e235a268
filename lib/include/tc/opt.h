#ifndef TC_OPT_H_
#define TC_OPT_H_

// mlir-opt's whole command line, with tc's dialects, passes and pipelines.
// Returns the exit code.
int tc_opt_main(int argc, char** argv);

#endif  // TC_OPT_H_
