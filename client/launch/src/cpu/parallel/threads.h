// The threads that `async` and `omp` code runs on under `kiln run`.

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#pragma GCC visibility push(hidden)

// `--threads`, or else one for each core.
extern int usual_threads;
// `--threads`, or else more than any code needs.
extern int most_threads;

// Whether this thread runs an `async` task, or is in a team that one has started.
extern _Thread_local bool works_for_task;

// Starts `work` at once, on an idle thread or a new one.
void run_on_thread(void (*work)(void *), void *data);

// Zeroed memory, or the end of the process.
void *allocate(size_t bytes);

#pragma GCC visibility pop
