// Bytes that start on a page and are followed by a NUL. They grow with no copy,
// and running out of memory is an ordinary failure, since they may be weights.
#ifndef TC_EMBED_PAGES_H_
#define TC_EMBED_PAGES_H_

#include <stdbool.h>
#include <stddef.h>

// Starts zeroed.
typedef struct {
  char* data;
  size_t size;
  bool has_failed;
} Pages;

// The `write` of a tc_sink whose data is a Pages.
bool append_to_pages(void* pages, const void* bytes, size_t size);
void free_pages(char* data, size_t size);
bool starts_page(const void* address);

#endif  // TC_EMBED_PAGES_H_
