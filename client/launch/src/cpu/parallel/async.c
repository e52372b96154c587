// What `async` code calls, by the names and the rules of MLIR's own runtime.

#include "threads.h"

#include <stdint.h>
#include <stdio.h>

// A suspended coroutine, or a group that waits for one of its tokens.
struct job {
  struct job *next;
  void (*resume)(void *);
  void *handle;
  struct object *group;
};

// A token, a value or a group. It is ready once nothing is pending.
struct object {
  _Atomic int64_t references;
  int64_t pending, members;
  bool has_failed, is_awaited;
  struct job *waiting;
  _Alignas(16) char storage[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct job *first, **last = &first;
// A worker that waits for an object is blocked and not running, so that another can take its place. The
// threads of its OpenMP team give way too, since it may be waiting for them at a barrier.
static int running, blocked;

static void work(void *unused) {
  works_for_task = true;
  pthread_mutex_lock(&lock);
  while (first && running <= usual_threads) {
    struct job job = *first;
    free(first);
    if (!(first = job.next)) last = &first;
    pthread_mutex_unlock(&lock);
    job.resume(job.handle);
    pthread_mutex_lock(&lock);
  }
  if (--running == 0) pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
}

static void add_worker(void) {
  if (first && running < usual_threads) running++, run_on_thread(work, NULL);
}

static struct job *new_job(void (*resume)(void *), void *handle, struct object *group) {
  struct job *job = allocate(sizeof *job);
  *job = (struct job){.resume = resume, .handle = handle, .group = group};
  return job;
}

static struct object *create(int64_t references, int64_t pending, int64_t bytes) {
  struct object *object = allocate(sizeof *object + bytes);
  object->references = references;
  object->pending = pending;
  return object;
}

void mlirAsyncRuntimeAddRef(struct object *object, int64_t count) { object->references += count; }

void mlirAsyncRuntimeDropRef(struct object *object, int64_t count) {
  if ((object->references -= count) == 0) free(object);
}

static void settle(struct object *object, bool has_failed);

// With the lock, once what the job has waited for is ready.
static void release(struct job *job, bool has_failed) {
  if (job->group) {
    settle(job->group, has_failed);
    free(job);
  } else {
    job->next = NULL, *last = job, last = &job->next;
    add_worker();
  }
}

// With the lock. One thing less is pending, and the reference that was held for it goes.
static void settle(struct object *object, bool has_failed) {
  object->has_failed |= has_failed;
  if (--object->pending == 0) {
    for (struct job *job; (job = object->waiting);) object->waiting = job->next, release(job, object->has_failed);
    if (object->is_awaited) pthread_cond_broadcast(&changed);
  }
  mlirAsyncRuntimeDropRef(object, 1);
}

static void complete(struct object *object, bool has_failed) {
  pthread_mutex_lock(&lock);
  settle(object, has_failed);
  pthread_mutex_unlock(&lock);
}

static void when_ready(struct object *object, struct job *job) {
  pthread_mutex_lock(&lock);
  if (object && object->pending > 0)
    job->next = object->waiting, object->waiting = job;
  else
    release(job, object && object->has_failed);
  pthread_mutex_unlock(&lock);
}

static void await(struct object *object) {
  pthread_mutex_lock(&lock);
  if (object->pending > 0) {
    if (works_for_task) running--, blocked++, add_worker();
    object->is_awaited = true;
    while (object->pending > 0) pthread_cond_wait(&changed, &lock);
    if (works_for_task) running++, blocked--;
  }
  pthread_mutex_unlock(&lock);
}

static bool has_failed(struct object *object) {
  pthread_mutex_lock(&lock);
  bool answer = object->has_failed;
  pthread_mutex_unlock(&lock);
  return answer;
}

// Waits for the tasks that nothing has waited for, since their code is about to be unloaded.
void kiln_finish_tasks(void) {
  pthread_mutex_lock(&lock);
  while (running || blocked) pthread_cond_wait(&changed, &lock);
  pthread_mutex_unlock(&lock);
}

// A token and a value have a second reference until they are ready.
struct object *mlirAsyncRuntimeCreateToken(void) { return create(2, 1, 0); }
struct object *mlirAsyncRuntimeCreateValue(int64_t bytes) { return create(2, 1, bytes); }
struct object *mlirAsyncRuntimeCreateGroup(int64_t size) { return create(1, size, 0); }
void *mlirAsyncRuntimeGetValueStorage(struct object *value) { return value->storage; }

void mlirAsyncRuntimeEmplaceToken(struct object *token) { complete(token, false); }
void mlirAsyncRuntimeEmplaceValue(struct object *value) { complete(value, false); }
void mlirAsyncRuntimeSetTokenError(struct object *token) { complete(token, true); }
void mlirAsyncRuntimeSetValueError(struct object *value) { complete(value, true); }

int64_t mlirAsyncRuntimeAddTokenToGroup(struct object *token, struct object *group) {
  mlirAsyncRuntimeAddRef(group, 1);
  when_ready(token, new_job(NULL, NULL, group));
  return __atomic_fetch_add(&group->members, 1, __ATOMIC_RELAXED);
}

void mlirAsyncRuntimeExecute(void *handle, void (*resume)(void *)) { when_ready(NULL, new_job(resume, handle, NULL)); }

#define AWAITABLE(KIND, AWAIT)                                                                            \
  bool mlirAsyncRuntimeIs##KIND##Error(struct object *object) { return has_failed(object); }              \
  void mlirAsyncRuntime##AWAIT(struct object *object) { await(object); }                                  \
  void mlirAsyncRuntime##AWAIT##AndExecute(struct object *object, void *handle, void (*resume)(void *)) { \
    when_ready(object, new_job(resume, handle, NULL));                                                    \
  }
AWAITABLE(Token, AwaitToken)
AWAITABLE(Value, AwaitValue)
AWAITABLE(Group, AwaitAllInGroup)

// MLIR spells it so.
int64_t mlirAsyncRuntimGetNumWorkerThreads(void) { return usual_threads; }

void mlirAsyncRuntimePrintCurrentThreadId(void) { printf("Current thread id: %lu\n", (unsigned long)pthread_self()); }
