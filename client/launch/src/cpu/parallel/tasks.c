// OpenMP's tasks. A team defers only so many, and runs any more at once, so searching its one list is quick.

#include "team.h"

#include <string.h>

#define MOST_DEFERRED 256

// Among the flags of `GOMP_task`.
#define FINAL 2

struct group {
  struct group *outer;
};

static bool must_follow(const struct task *task, const struct task *earlier) {
  if (task->parent != earlier->parent) return false;
  for (long own = 0; own < task->address_count; own++)
    for (long other = 0; other < (own < task->writes ? earlier->address_count : earlier->writes); other++)
      if (task->addresses[own] == earlier->addresses[other]) return true;
  return false;
}

static bool is_blocked(const struct team *team, const struct task *task) {
  for (struct task *earlier = team->tasks; task->address_count && earlier && earlier != task; earlier = earlier->next)
    if (must_follow(task, earlier)) return true;
  return false;
}

static void run(struct member *member, struct task *task) {
  struct task *outer = member->task;
  member->task = task;
  task->work(task->data);
  member->task = outer;
}

// With the team's lock: runs one task, or else waits for a change. A task that waits takes up only its own children
// and the tasks of `group`, since any other might need a lock that it holds.
static void help(struct member *member, const struct task *waiting, const struct group *group) {
  struct team *team = member->team;
  struct task *task = team->tasks;
  for (; task; task = task->next) {
    bool is_allowed = !waiting || task->parent == waiting->id || (group && task->group == group);
    if (is_allowed && !task->has_started && !is_blocked(team, task)) break;
  }
  if (!task) {
    pthread_cond_wait(&team->changed, &team->lock);
    return;
  }
  task->has_started = true;
  pthread_mutex_unlock(&team->lock);
  run(member, task);
  pthread_mutex_lock(&team->lock);
  struct task **link = &team->tasks;
  while (*link != task) link = &(*link)->next;
  *link = task->next, team->task_count--;
  free(task);
  pthread_cond_broadcast(&team->changed);
}

void help_team(struct member *member) { help(member, NULL, NULL); }

// kiln's code passes no function to copy `data`, which needs the alignment of a pointer. `depend` has the number of
// addresses, the number of those that are written, and the addresses.
void GOMP_task(void (*work)(void *), void *data, void *copy, long bytes, long alignment, bool may_defer,
               unsigned flags, void **depend, int priority, void *detach) {
  struct member *member = self();
  struct team *team = member->team;
  struct task *parent = member->task;
  struct task task = {
      .id = ++team->last_task_id, .parent = parent->id, .group = parent->open_group, .open_group = parent->open_group,
      .is_final = parent->is_final || flags & FINAL, .wanted_threads = parent->wanted_threads, .work = work, .data = data};
  if (depend) task.address_count = (long)depend[0], task.writes = (long)depend[1], task.addresses = depend + 2;

  pthread_mutex_lock(&team->lock);
  if (!may_defer || parent->is_final || team->size == 1 || team->task_count >= MOST_DEFERRED) {
    while (is_blocked(team, &task)) help(member, parent, NULL);
    pthread_mutex_unlock(&team->lock);
    run(member, &task);
    return;
  }
  size_t address_bytes = task.address_count * sizeof(void *);
  struct task *deferred = allocate(sizeof task + address_bytes + bytes), **last = &team->tasks;
  if (depend) task.addresses = memcpy(deferred + 1, task.addresses, address_bytes);
  task.data = memcpy((char *)(deferred + 1) + address_bytes, data, bytes);
  while (*last) last = &(*last)->next;
  *deferred = task, *last = deferred, team->task_count++;
  pthread_cond_broadcast(&team->changed);
  pthread_mutex_unlock(&team->lock);
}

// Waits for the tasks of `group`, or with none for the current task's children.
static void wait_for(struct member *member, const struct group *group) {
  pthread_mutex_lock(&member->team->lock);
  for (struct task *task = member->team->tasks; task;) {
    if (group ? task->group == group : task->parent == member->task->id)
      help(member, member->task, group), task = member->team->tasks;
    else
      task = task->next;
  }
  pthread_mutex_unlock(&member->team->lock);
}

void GOMP_taskwait(void) { wait_for(self(), NULL); }
void GOMP_taskyield(void) {}

void GOMP_taskgroup_start(void) {
  struct task *task = self()->task;
  struct group *group = allocate(sizeof *group);
  group->outer = task->open_group, task->open_group = group;
}

void GOMP_taskgroup_end(void) {
  struct member *member = self();
  struct group *group = member->task->open_group;
  wait_for(member, group);
  member->task->open_group = group->outer;
  free(group);
}
