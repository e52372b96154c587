// Teams of threads, their barriers and locks, and the functions of `omp.h` that ask about them.

#include "team.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NEW_TEAM .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER

struct region {
  struct team team;
  void (*work)(void *);
  void *data;
  struct share *share;
  bool is_of_task;
  int wanted_threads, helpers;
  _Atomic int last_number;
};

static _Thread_local struct member *current;

struct member *self(void) {
  static _Thread_local struct team team = {NEW_TEAM, .size = 1};
  static _Thread_local struct task task = {.id = -1};
  static _Thread_local struct member alone;
  if (!alone.team) alone = (struct member){.team = &team, .task = &task, .share = new_share(1)};
  return current ? current : &alone;
}

void GOMP_barrier(void) {
  struct member *member = self();
  struct team *team = member->team;
  pthread_mutex_lock(&team->lock);
  team->arrived++;
  for (long passed = team->barriers; team->barriers == passed;) {
    if (team->arrived < team->size || team->tasks) {
      help_team(member);
    } else {
      team->arrived = 0, team->barriers++;
      pthread_cond_broadcast(&team->changed);
    }
  }
  pthread_mutex_unlock(&team->lock);
}

static void take_part(struct region *region, int number) {
  struct task task = {.id = -1 - number, .wanted_threads = region->wanted_threads};
  struct member member = {.team = &region->team, .number = number, .task = &task, .share = region->share};
  struct member *outer = current;
  current = &member;
  region->work(region->data);
  GOMP_barrier();
  leave_share(&member);
  current = outer;
}

static void help(void *argument) {
  struct region *region = argument;
  works_for_task = region->is_of_task;
  take_part(region, ++region->last_number);
  pthread_mutex_lock(&region->team.lock);
  if (--region->helpers == 0) pthread_cond_broadcast(&region->team.changed);
  pthread_mutex_unlock(&region->team.lock);
}

int omp_get_max_threads(void) {
  int wanted = self()->task->wanted_threads;
  return wanted <= 0 ? usual_threads : wanted < most_threads ? wanted : most_threads;
}

void GOMP_parallel(void (*work)(void *), void *data, unsigned threads, unsigned flags) {
  struct member *outer = self();
  int size = outer->team->is_active             ? 1
             : threads == 0                     ? omp_get_max_threads()
             : threads < (unsigned)most_threads ? (int)threads
                                                : most_threads;
  struct region region = {
      .team = {NEW_TEAM, .size = size, .level = outer->team->level + 1, .is_active = outer->team->is_active || size > 1},
      .work = work, .data = data, .share = new_share(size), .is_of_task = works_for_task,
      .wanted_threads = outer->task->wanted_threads, .helpers = size - 1};
  for (int n = 1; n < size; n++) run_on_thread(help, &region);
  take_part(&region, 0);
  pthread_mutex_lock(&region.team.lock);
  while (region.helpers) pthread_cond_wait(&region.team.changed, &region.team.lock);
  pthread_mutex_unlock(&region.team.lock);
}

void omp_set_num_threads(int threads) { self()->task->wanted_threads = threads; }
int omp_get_thread_num(void) { return self()->number; }
int omp_get_num_threads(void) { return self()->team->size; }
int omp_get_level(void) { return self()->team->level; }
int omp_in_parallel(void) { return self()->team->is_active; }
int omp_get_thread_limit(void) { return most_threads; }
int omp_get_num_procs(void) { return sysconf(_SC_NPROCESSORS_ONLN); }

double omp_get_wtime(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

// A lock is a word of the caller's, too small for a mutex.
enum { FREE, TAKEN, WANTED };

void omp_init_lock(int *word) { *word = FREE; }
void omp_destroy_lock(int *word) {}
int omp_test_lock(int *word) { return __sync_bool_compare_and_swap(word, FREE, TAKEN); }

static void take(int *word) {
  if (__sync_bool_compare_and_swap(word, FREE, TAKEN)) return;
  while (__atomic_exchange_n(word, WANTED, __ATOMIC_SEQ_CST) != FREE)
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, WANTED, NULL);
}

static void give_back(int *word) {
  if (__atomic_exchange_n(word, FREE, __ATOMIC_SEQ_CST) == WANTED) syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

static int critical, atomic;
void omp_set_lock(int *word) { take(word); }
void omp_unset_lock(int *word) { give_back(word); }
void GOMP_critical_name_start(int *word) { take(word); }
void GOMP_critical_name_end(int *word) { give_back(word); }
void GOMP_critical_start(void) { take(&critical); }
void GOMP_critical_end(void) { give_back(&critical); }
void GOMP_atomic_start(void) { take(&atomic); }
void GOMP_atomic_end(void) { give_back(&atomic); }
