// Helpers live for one pass, so none spins when idle and a fork loses none. They inherit the
// caller's treatment of denormal numbers. Nobody waits for one to start or to end, which on a busy
// machine can take longer than the pass.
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
  for (Index waits = 0; !team->dismissed;) take_a_job_or_wait(team, &waits);
  leave(team);
  return NULL;
}

Team *start_team(int threads) {
  Team *team = threads > 1 ? calloc(1, sizeof(Team)) : NULL;
  if (!team) return NULL;
  team->members = threads;
  for (int n = 1; n < threads; n++) {
    pthread_t helper;
    if (pthread_create(&helper, NULL, help, team) == 0) {
      pthread_detach(helper);
    } else {
      team->members--;
    }
  }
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
