// The threads of one pass. TensorFlow's C API does not lend its own.
#pragma once

#include "basics.h"

typedef struct Team Team;

// Starts up to `threads` - 1 helpers. NULL stands for the calling thread alone.
Team *start_team(int threads);

// Calls `job(context, n)` for each n below `count`, on this thread and any helper that is free.
void run_jobs(Team *team, Index count, void (*job)(void *, Index), void *context);

void dismiss(Team *team);
