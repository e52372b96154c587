// What `omp` code calls, by the names and the rules of GCC's OpenMP runtime.

#include "threads.h"

#pragma GCC visibility push(hidden)

struct team {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  int size, level;
  // Whether this team or one around it has several threads.
  bool is_active;
  // How many threads are at the barrier, and how many barriers have been passed.
  int arrived;
  long barriers;
  // Those that were deferred and are unfinished, oldest first.
  struct task *tasks;
  int task_count;
  _Atomic long last_task_id;
};

struct task {
  struct task *next;
  // Numbers, since a task may outlive its parent. The threads' own tasks have negative ones.
  long id, parent;
  // The group that it is in, and the one that its children will be in.
  struct group *group, *open_group;
  bool is_final, has_started;
  // What `omp_set_num_threads` has asked for, or 0.
  int wanted_threads;
  void (*work)(void *);
  void *data;
  // The addresses that it depends on. The first `writes` are written.
  void **addresses;
  long address_count, writes;
};

// A thread, as a member of its innermost team.
struct member {
  struct team *team;
  int number;
  struct task *task;
  // The last loop or `single` that it has reached, how many chunks of that it has taken, and the last of them.
  struct share *share;
  long chunks, from, to;
};

// A thread outside any team is the one member of its own.
struct member *self(void);

// The start of a team's list of shares; and a member's leaving of its last.
struct share *new_share(int users);
void leave_share(struct member *member);

// With the team's lock: runs one of its tasks, or else waits for a change.
void help_team(struct member *member);

#pragma GCC visibility pop

void GOMP_barrier(void);
