// Calls `entry`, and then waits until the code has dropped each reference to a token, value or group that it took.
// The linker's --wrap sends the runtime's calls here.

#include <stdint.h>
#include <unistd.h>

void entry(void);

static _Atomic int64_t references;

#ifdef COUNT
#define WRAP(NAME, CHANGE)                                     \
  void *__real_mlirAsyncRuntime##NAME(void *, int64_t);        \
  void *__wrap_mlirAsyncRuntime##NAME(void *first, int64_t n) { \
    references += CHANGE;                                      \
    return __real_mlirAsyncRuntime##NAME(first, n);            \
  }
WRAP(CreateToken, 1)
WRAP(CreateValue, 1)
WRAP(CreateGroup, 1)
WRAP(AddRef, n)
WRAP(DropRef, -n)
#endif

int main(void) {
  entry();
  for (int tries = 0; references && tries < 30000; tries++) usleep(1000);
  return references != 0;
}
