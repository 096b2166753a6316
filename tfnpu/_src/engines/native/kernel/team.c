// Helpers live for one pass, so none spins when idle and a fork loses none. They inherit the
// caller's treatment of denormal numbers. Nobody waits for one to start or to end, which on a busy
// machine can take longer than the pass.
#define _GNU_SOURCE
#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

// Jobs are numbered on through all rounds, so a helper that is late cannot take an old one.
struct Team {
  void (*job)(void *, Index);
  void *context;
  Index first;
  cpu_set_t cpus;  // The caller's.
  _Atomic Index posted, taken, done;
  _Atomic int members;
  _Atomic bool dismissed;
};

// Most waits are shorter than a sleeping core takes to wake. Longer ones should not burn CPU time.
enum { YIELDS_BEFORE_SLEEPING = 500, SLEEP_MICROSECONDS = 50 };

static void take_a_job_or_wait(Team *team, Index *waits) {
  Index n = team->taken;
  if (n >= team->posted) {
    if ((*waits)++ < YIELDS_BEFORE_SLEEPING) {
      sched_yield();
    } else {
      usleep(SLEEP_MICROSECONDS);
    }
  } else if (atomic_compare_exchange_weak(&team->taken, &n, n + 1)) {
    team->job(team->context, n - team->first);
    team->done++;
    *waits = 0;
  }
}

static void leave(Team *team) {
  if (--team->members == 0) free(team);
}

static void *help(void *argument) {
  Team *team = argument;
  sched_setaffinity(0, sizeof team->cpus, &team->cpus);
  for (Index waits = 0; !team->dismissed;) take_a_job_or_wait(team, &waits);
  leave(team);
  return NULL;
}

Team *start_team(int threads) {
  Team *team = threads > 1 ? calloc(1, sizeof(Team)) : NULL;
  if (!team) return NULL;
  // Linux may queue a new thread behind its maker for milliseconds, so each starts on another CPU.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  sched_getaffinity(0, sizeof team->cpus, &team->cpus);
  cpu_set_t others = team->cpus;
  CPU_CLR(sched_getcpu(), &others);
  if (CPU_COUNT(&others)) pthread_attr_setaffinity_np(&attributes, sizeof others, &others);

  team->members = threads;
  for (int n = 1; n < threads; n++) {
    pthread_t helper;
    if (pthread_create(&helper, &attributes, help, team) != 0) team->members--;
  }
  pthread_attr_destroy(&attributes);
  return team;
}

void run_jobs(Team *team, Index count, void (*job)(void *, Index), void *context) {
  if (!team) {
    for (Index n = 0; n < count; n++) job(context, n);
    return;
  }
  team->job = job;
  team->context = context;
  team->first = team->posted;
  team->posted += count;
  for (Index waits = 0; team->done < team->posted;) take_a_job_or_wait(team, &waits);
}

void dismiss(Team *team) {
  if (!team) return;
  team->dismissed = true;
  leave(team);
}
