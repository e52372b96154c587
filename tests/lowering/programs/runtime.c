// Just enough of a C library and of MLIR's runner to run these programs on any architecture, with no
// cross toolchain installed. What a program needs beyond this fails to link.
#include <stddef.h>
#include <stdint.h>

static void call_system(long number, long first, long second, long third) {
#if defined(__x86_64__)
  __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
#define WRITE 1
#define EXIT 60
#elif defined(__aarch64__)
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
#define WRITE 64
#define EXIT 93
#else
  register long a7 __asm__("a7") = number, a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
#define WRITE 64
#define EXIT 93
#endif
}

static void put(const char *text) {
  for (; *text; text++)
    call_system(WRITE, 1, (long)text, 1);
}

void printU64(uint64_t value) {
  if (value > 9)
    printU64(value / 10);
  put((char[]){'0' + value % 10, 0});
}

void printI64(int64_t value) {
  put(value < 0 ? "-" : "");
  printU64(value < 0 ? -(uint64_t)value : (uint64_t)value);
}

// The programs print only whole floats.
void printF32(float value) { value == (int64_t)value ? printI64(value) : put("?"); }
void printOpen(void) { put("( "); }
void printClose(void) { put(" )"); }
void printComma(void) { put(", "); }
void printNewline(void) { put("\n"); }

// For assertions.
void puts(const char *text) { put(text); }
void abort(void) { call_system(EXIT, 1, 0, 0); }

static _Alignas(4096) char heap[1 << 20];
static size_t used;
static long live;

static void *take(size_t alignment, size_t size) {
  used = (used + alignment - 1) / alignment * alignment + size;
  live++;
  return heap + used - size;
}

// Only the allocator that the test asks for is defined.
#ifdef ALIGNED
void *aligned_alloc(size_t alignment, size_t size) { return take(alignment, size); }
#else
void *ALLOCATE(size_t size) { return take(16, size + 16) + 16; }
#endif
void RELEASE(void *memory) { live -= memory != 0; }

void *memcpy(void *to, const void *from, size_t size) {
  while (size--)
    ((char *)to)[size] = ((const char *)from)[size];
  return to;
}

// No program here moves memory onto itself.
void *memmove(void *to, const void *from, size_t size) { return memcpy(to, from, size); }

void *memset(void *to, int byte, size_t size) {
  while (size--)
    ((char *)to)[size] = byte;
  return to;
}

void main(void);

#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {
  main();
  put(live ? "leaked\n" : "");
  call_system(EXIT, 0, 0, 0);
}
