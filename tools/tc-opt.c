#include "tc/opt.h"

int main(int argc, char** argv) { return tc_opt_main(argc, argv); }
