// Work that a team shares out: loops, and `single`. All members reach the same ones in the same order, though not
// at the same time, so they form a list. kiln's loops all count from 0 in steps of 1.

#include "team.h"

enum schedule { STATIC, DYNAMIC, GUIDED };

struct share {
  struct share *next;
  // How many members have not yet gone on to the next.
  _Atomic int users;
  enum schedule schedule;
  bool is_ordered;
  long count, chunk, taken;
  // The start of the chunk whose turn it is.
  long turn;
};

struct share *new_share(int users) {
  struct share *share = allocate(sizeof *share);
  share->users = users;
  return share;
}

void leave_share(struct member *member) {
  if (--member->share->users == 0) free(member->share);
}

// Says whether this member is the first there.
static bool enter(struct member *member, struct share how) {
  pthread_mutex_lock(&member->team->lock);
  bool is_first = !member->share->next;
  if (is_first) {
    how.users = member->team->size;
    member->share->next = new_share(0);
    *member->share->next = how;
  }
  struct share *next = member->share->next;
  pthread_mutex_unlock(&member->team->lock);
  leave_share(member);
  member->share = next, member->chunks = member->from = member->to = 0;
  return is_first;
}

bool GOMP_single_start(void) { return enter(self(), (struct share){0}); }

static void wait_for_turn(struct member *member) {
  while (member->share->turn != member->from) pthread_cond_wait(&member->team->changed, &member->team->lock);
}

static bool next_chunk(long *from, long *to) {
  struct member *member = self();
  struct share *share = member->share;
  long threads = member->team->size, chunk = share->chunk;
  pthread_mutex_lock(&member->team->lock);
  if (share->is_ordered && member->from < member->to) {
    wait_for_turn(member);
    share->turn = member->to;
    pthread_cond_broadcast(&member->team->changed);
  }
  long start = share->taken;
  if (share->schedule == STATIC && chunk == 0) {
    // As compiled code shares out a static loop, since OpenMP promises a thread the same iterations of both.
    long each = share->count / threads, spare = share->count % threads, number = member->number;
    start = member->chunks++ ? share->count : number * each + (number < spare ? number : spare);
    chunk = each + (number < spare);
  } else if (share->schedule == STATIC) {
    if (__builtin_mul_overflow(member->chunks++ * threads + member->number, chunk, &start)) start = share->count;
  }
  long left = start < share->count ? share->count - start : 0;
  if (share->schedule == GUIDED && left / threads > chunk) chunk = left / threads;
  *from = member->from = start;
  *to = member->to = share->taken = start + (chunk < left ? chunk : left);
  pthread_mutex_unlock(&member->team->lock);
  return left > 0;
}

static bool first_chunk(enum schedule schedule, bool is_ordered, long count, long chunk, long *from, long *to) {
  enter(self(), (struct share){.schedule = schedule, .is_ordered = is_ordered, .count = count, .chunk = chunk});
  return next_chunk(from, to);
}

#define LOOP(NAME, SCHEDULE, IS_ORDERED)                                                           \
  bool GOMP_loop_##NAME##_start(long zero, long count, long one, long chunk, long *from, long *to) { \
    return first_chunk(SCHEDULE, IS_ORDERED, count, chunk, from, to);                              \
  }                                                                                                \
  bool GOMP_loop_##NAME##_next(long *from, long *to) { return next_chunk(from, to); }
LOOP(dynamic, DYNAMIC, false)
LOOP(guided, GUIDED, false)
LOOP(ordered_static, STATIC, true)
LOOP(ordered_dynamic, DYNAMIC, true)
LOOP(ordered_guided, GUIDED, true)

#define RUNTIME_LOOP(NAME, IS_ORDERED)                                                             \
  bool GOMP_loop_##NAME##_start(long zero, long count, long one, long *from, long *to) {           \
    return first_chunk(STATIC, IS_ORDERED, count, 0, from, to);                                    \
  }                                                                                                \
  bool GOMP_loop_##NAME##_next(long *from, long *to) { return next_chunk(from, to); }
RUNTIME_LOOP(runtime, false)
RUNTIME_LOOP(ordered_runtime, true)

void GOMP_loop_end_nowait(void) {}

// A member keeps the turn until it asks for its next chunk.
void GOMP_ordered_start(void) {
  struct member *member = self();
  pthread_mutex_lock(&member->team->lock);
  if (member->share->is_ordered) wait_for_turn(member);
  pthread_mutex_unlock(&member->team->lock);
}

void GOMP_ordered_end(void) {}
