// What the files of the SIMT runtime share.
//
// Retargeted code passes every operand as its bits in a `u64`, after the constants that intrinsics.py adds.

#include <stdbool.h>
#include <stdint.h>

typedef uint64_t u64;
typedef int64_t i64;
typedef uint32_t u32;
typedef int32_t i32;

typedef struct {
  u64 first, second;
} Pair;

enum { MAX_THREADS = 1024, MAX_LANES = 64 };

// Shared and private memory lie below 2 GiB, so that AMD's 32-bit pointers are plain addresses. memory.py has the
// first two numbers too.
enum { SHARED_BASE = 0x10000000, SHARED_WINDOW = 1 << 20, STACK_BASE = 0x40000000, STACK_BYTES = 1 << 20 };

// Of memory that nothing has written. As an integer it is large, and as a float too.
enum { GARBAGE = 0x5a };

typedef struct {
  const char *name;
  u64 bytes;
} Variable;

// retarget.py writes one of these.
typedef struct {
  void (*run)(void *const *bindings, const u32 *constants);
  // The first is dynamic shared memory, which all external declarations name.
  const Variable *shared;
  u32 shared_count;
  u32 lanes;
  // 80 for sm_80, 9 for gfx942, 11 for gfx1100.
  u32 generation;
  // AMD's, such as 500; 0 for NVIDIA.
  u32 code_object;
  // Whether the chip's 8-bit floats are the FNUZ ones, as on gfx942.
  u32 has_fnuz;
} Kernel;

typedef struct {
  const Kernel *kernel;
  void *const *bindings;
  const u32 *constants;
  u32 group[3], count[3], size[3];
  // The one that runs, numbered with x fastest.
  u32 thread;
} Launch;

// The lanes that executed an instruction together, and the value that each brought. It holds until the next one.
typedef struct {
  u64 lanes;
  u64 values[MAX_LANES];
} Exchange;

extern Launch launch;

static inline u32 lane(void) { return launch.thread % launch.kernel->lanes; }
static inline bool has(u64 lanes, u64 one) { return lanes >> one & 1; }
static inline i64 sign_extend(u64 value, u64 bits) { return (i64)(value << (64 - bits)) >> (64 - bits); }

// For each lane in a mask, from the lowest.
#define FOR_LANES(one, lanes) \
  for (u64 rest_ = (lanes), one; rest_ && (one = __builtin_ctzll(rest_), 1); rest_ &= rest_ - 1)

// schedule.c
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
const Exchange *with_active_lanes(u64 value);
const Exchange *with_members(const char *instruction, u64 mask, u64 value);
u64 at_barrier(u64 id, bool predicate);

// lanes.c
u64 read_lane(const char *instruction, const Exchange *exchange, u64 source);
u64 lanes_with(const Exchange *exchange, u64 value);
u64 reduce(const Exchange *exchange, u64 kind, u64 bits);

// print.c
int print_message(const u64 *words, u64 count);

// hostcall.c
void *hostcall_buffer(void);

// memory.c
void map_memory(u32 threads);
void reset_shared_memory(void);
