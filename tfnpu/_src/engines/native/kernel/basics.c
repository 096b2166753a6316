#define _GNU_SOURCE
#include "basics.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// The tests set this to 0, so that the sanitizers see each block's true end.
#ifndef MOST_KEPT_BYTES
#define MOST_KEPT_BYTES (256 << 20)
#endif

enum { ALIGNMENT = 64, SMALLEST_KEPT = 32 << 10, MOST_KEPT_BLOCKS = 128, HUGE_PAGE = 2 << 20 };

// It stands before each block's memory.
typedef struct {
  _Alignas(ALIGNMENT) Index bytes;
  void *previous;  // In its arena.
} Block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Block *kept[MOST_KEPT_BLOCKS];  // The oldest first.
static Index kept_count, kept_bytes;

static void lock_blocks(void) { pthread_mutex_lock(&lock); }
static void unlock_blocks(void) { pthread_mutex_unlock(&lock); }

// Otherwise a child could inherit the lock from a thread that it does not have.
__attribute__((constructor)) static void lock_around_forks(void) {
  pthread_atfork(lock_blocks, unlock_blocks, unlock_blocks);
}

bool refuse(Error *error, const char *format, ...) {
  if (error->kind != NO_ERROR) return false;
  error->kind = BAD_ARGUMENT;
  va_list values;
  va_start(values, format);
  vsnprintf(error->message, sizeof error->message, format, values);
  va_end(values);
  return false;
}

static bool is_worth_keeping(Index bytes) {
  return bytes >= SMALLEST_KEPT && bytes <= MOST_KEPT_BYTES;
}

static Block *remove_kept(Index n) {
  Block *block = kept[n];
  memmove(kept + n, kept + n + 1, (--kept_count - n) * sizeof *kept);
  kept_bytes -= block->bytes;
  return block;
}

// The smallest that fits, unless half of it would be wasted.
static Block *kept_block(Index bytes) {
  lock_blocks();
  Index best = -1;
  for (Index n = kept_count - 1; n >= 0; n--) {
    bool fits = kept[n]->bytes >= bytes && kept[n]->bytes < 2 * bytes;
    if (fits && (best < 0 || kept[n]->bytes < kept[best]->bytes)) best = n;
  }
  Block *block = best < 0 ? NULL : remove_kept(best);
  unlock_blocks();
  return block;
}

static Block *new_block(Index bytes) {
  void *memory;
  size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : ALIGNMENT;
  if (posix_memalign(&memory, alignment, sizeof(Block) + bytes) != 0) return NULL;
  if (bytes >= HUGE_PAGE) madvise(memory, bytes, MADV_HUGEPAGE);
  Block *block = memory;
  block->bytes = bytes;
  return block;
}

void *take_memory(Index count, Index size, Error *error) {
  Index bytes = times(count, size);
  Block *block = is_worth_keeping(bytes) ? kept_block(bytes) : NULL;
  // With room to spare, the block also serves a later batch that is a little longer.
  if (!block && bytes < PTRDIFF_MAX / 2) {
    block = new_block(is_worth_keeping(bytes) ? bytes + bytes / 8 : bytes);
  }
  if (block) return block + 1;
  if (error->kind == NO_ERROR) {
    refuse(error, "no memory for %td more bytes; try a smaller batch", bytes);
    error->kind = NO_MEMORY;
  }
  return NULL;
}

void give_back_memory(void *memory) {
  if (!memory) return;
  Block *block = (Block *)memory - 1;
  if (!is_worth_keeping(block->bytes)) {
    free(block);
    return;
  }
  lock_blocks();
  while (kept_count == MOST_KEPT_BLOCKS || kept_bytes + block->bytes > MOST_KEPT_BYTES) {
    free(remove_kept(0));
  }
  kept[kept_count++] = block;
  kept_bytes += block->bytes;
  unlock_blocks();
}

void *allocate(Arena *arena, Index count, Index size) {
  void *memory = take_memory(count, size, arena->error);
  if (!memory) return NULL;
  ((Block *)memory - 1)->previous = arena->last;
  return arena->last = memory;
}

void release(Arena *arena) {
  while (arena->last) {
    void *memory = arena->last;
    arena->last = ((Block *)memory - 1)->previous;
    give_back_memory(memory);
  }
}
