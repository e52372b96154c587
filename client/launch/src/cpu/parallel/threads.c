// Threads are kept for the next piece of work and never end, so this library is never unloaded.

#include "threads.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define SIGNAL_STACK_BYTES (64 << 10)

int usual_threads, most_threads;
_Thread_local bool works_for_task;
static size_t stack_bytes;

struct thread {
  struct thread *next;
  pthread_cond_t woken;
  void (*work)(void *);
  void *data;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct thread *idle;

void kiln_set_threads(int usual, int most, size_t stack) {
  usual_threads = usual, most_threads = most, stack_bytes = stack;
}

static void give_up(const char *why) {
  fprintf(stderr, "kiln: error: %s\n", why);
  _exit(3);
}

void *allocate(size_t bytes) {
  void *memory = calloc(1, bytes);
  if (!memory) give_up("there is no memory for a task");
  return memory;
}

static void *serve(void *argument) {
  struct thread *self = argument;
  // Where kiln's handler runs to report that the stack has overflowed.
  sigaltstack(&(stack_t){.ss_sp = allocate(SIGNAL_STACK_BYTES), .ss_size = SIGNAL_STACK_BYTES}, NULL);
  for (;;) {
    self->work(self->data);
    pthread_mutex_lock(&lock);
    self->work = NULL, self->next = idle, idle = self;
    while (!self->work) pthread_cond_wait(&self->woken, &lock);
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

void run_on_thread(void (*work)(void *), void *data) {
  pthread_mutex_lock(&lock);
  struct thread *thread = idle;
  if (thread) {
    idle = thread->next, thread->work = work, thread->data = data;
    pthread_cond_signal(&thread->woken);
  }
  pthread_mutex_unlock(&lock);
  if (thread) return;

  thread = allocate(sizeof *thread);
  *thread = (struct thread){.woken = PTHREAD_COND_INITIALIZER, .work = work, .data = data};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t id;
  if (pthread_create(&id, &attributes, serve, thread)) give_up("cannot start a thread; try fewer with --threads");
  pthread_attr_destroy(&attributes);
}
