// An allocator that counts, spoils new and freed memory, and ends the program on a bad free or a write past the end.
#include <stdlib.h>
#include <string.h>

enum { MARGIN = 64, ALIVE = 0x600d };

long live;

void *grab(size_t size) {
  size_t *head = memset(malloc(size + 2 * MARGIN), 0x5a, size + 2 * MARGIN);
  head[0] = size, head[1] = ALIVE;
  live++;
  return (char *)head + MARGIN;
}

void drop(char *memory) {
  size_t *head = (size_t *)(memory - MARGIN);
  if (head[1] != ALIVE)
    abort();
  for (size_t index = 0; index < MARGIN; index++)
    if (memory[head[0] + index] != 0x5a)
      abort();
  memset(head, 0x5b, head[0] + MARGIN);
  live--;
}
