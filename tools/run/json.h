#ifndef TC_TOOLS_RUN_JSON_H_
#define TC_TOOLS_RUN_JSON_H_

#include <stdio.h>

// Writes `, "key": "text"`.
void json_print_text(FILE* stream, const char* key, const char* text);

#endif  // TC_TOOLS_RUN_JSON_H_
