#include <stdbool.h>
#include <stdint.h>

typedef struct {
  // For each match: its pattern, its number of captures, and then each
  // capture's index, start byte, end byte and named children. The caller frees it.
  uint32_t *words;
  uint64_t length, capacity;
  bool partial;   // the tree has an error, or matches were dropped at a limit
  bool exhausted; // time or memory ran out, and words is incomplete
} batchd_matches;

void batchd_use_libc_allocator(void);

batchd_matches batchd_match(const void *language, const void *query, const char *source, uint32_t size,
                            uint32_t max_depth, double max_seconds);
