// Checks the blocks that are kept between calls. It includes basics.c, to see inside it.
#define MOST_KEPT_BYTES (8 << 20)
#include <sys/wait.h>
#include <unistd.h>

#include "basics.c"
#include "testing.h"

enum { KB = 1024 };

static char *take(Index bytes) {
  char *memory = take_memory(bytes, 1, &(Error){0});
  require(memory && (uintptr_t)memory % 64 == 0, "no aligned memory");
  return memory;
}

static void empty_the_pool(void) {
  while (kept_count) free(remove_kept(0));
  require(kept_bytes == 0, "the count of bytes is off");
}

static bool is_served_by(char *block, Index bytes) {
  char *memory = take(bytes);
  memset(memory, 0, bytes);
  give_back_memory(memory);
  return memory == block;
}

static void check_reuse(void) {
  char *small = take(100 * KB), *large = take(150 * KB);
  give_back_memory(small);
  give_back_memory(large);
  require(is_served_by(small, 100 * KB), "the smallest block that fits is not taken");
  require(is_served_by(small, 110 * KB), "a block has no room to spare");
  require(is_served_by(large, 120 * KB), "a block that is too small is taken");
  require(!is_served_by(small, 50 * KB), "half of a block is wasted");
  empty_the_pool();
}

static void check_limit(Index count, Index bytes, Index expected) {
  char *blocks[count];
  for (Index n = 0; n < count; n++) blocks[n] = take(bytes);
  for (Index n = 0; n < count; n++) give_back_memory(blocks[n]);
  require(kept_count == expected, "another number of blocks is kept");
  require(!expected || (char *)(kept[0] + 1) == blocks[count - expected], "the oldest are kept");
  empty_the_pool();
}

static void check_refusal(Index count, Index size) {
  Error error = {0};
  require(!take_memory(count, size, &error) && error.kind == NO_MEMORY, "a huge size is accepted");
}

// Two threads that got the same block would see each other's marks.
static void *churn(void *mark) {
  for (Index n = 0; n < 2000; n++) {
    Arena arena = {.error = &(Error){0}};
    void *volatile *blocks[3];
    for (int m = 0; m < 3; m++) *(blocks[m] = allocate(&arena, 20 + (n + m) * 37 % 200, KB)) = mark;
    for (int m = 0; m < 3; m++) require(*blocks[m] == mark, "a block has two owners");
    release(&arena);
  }
  return NULL;
}

static void check_threads(void) {
  pthread_t threads[3];
  char marks[COUNT(threads)] = {0};
  for (int n = 0; n < COUNT(threads); n++) pthread_create(&threads[n], NULL, churn, &marks[n]);
  for (int n = 0; n < COUNT(threads); n++) pthread_join(threads[n], NULL);
  empty_the_pool();
}

static void *hold_the_lock(void *barrier) {
  lock_blocks();
  pthread_barrier_wait(barrier);
  usleep(50000);
  unlock_blocks();
  return NULL;
}

static void check_fork(void) {
  pthread_t holder;
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, 2);
  pthread_create(&holder, NULL, hold_the_lock, &barrier);
  pthread_barrier_wait(&barrier);
  const pid_t child = fork();
  if (child == 0) _exit(pthread_mutex_trylock(&lock) != 0);
  int status;
  require(waitpid(child, &status, 0) == child && status == 0, "a child inherits the lock");
  pthread_join(holder, NULL);
}

int main(void) {
  strcpy(subject, "the pool");
  check_reuse();
  check_limit(3, KB, 0);
  check_limit(200, 32 * KB, MOST_KEPT_BLOCKS);
  check_limit(5, 2048 * KB, 3);
  check_limit(1, MOST_KEPT_BYTES, 0);  // With its room to spare, it is too large.
  check_refusal(PTRDIFF_MAX, 1);
  check_refusal((Index)1 << 62, 4);
  check_threads();
  check_fork();
  puts("done");
}
