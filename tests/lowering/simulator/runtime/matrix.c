// Matrix instructions, from the PTX ISA and AMD's guide to CDNA 3. Each adds A times B to C, with a depth of 16.

#include "runtime.h"

typedef struct {
  uint16_t a[8], b[4];
  float c[4];
} NvidiaOperands;

typedef struct {
  uint16_t a[4], b[4];
  float c[4];
  u32 modifiers[3];
} AmdOperands;

static double decode(u64 is_bfloat, uint16_t bits) {
  return is_bfloat ? __builtin_bit_cast(float, (u32)bits << 16) : (float)__builtin_bit_cast(_Float16, bits);
}

// Where each lane has its operands. They stay there until `with_active_lanes` is called again.
static Exchange gather(const char *instruction, const void *own) {
  Exchange all = *with_active_lanes((u64)own);
  if (all.lanes != ~0ul >> (64 - launch.kernel->lanes)) fail("%s: not all lanes take part", instruction);
  return all;
}

void nv_matrix(u64 is_bfloat, const NvidiaOperands *own, float *d) {
  Exchange all = gather("mma.sync", own);
  double a[16][16], b[16][8];
  for (u32 from = 0; from < 32; from++) {
    const NvidiaOperands *its = (const NvidiaOperands *)all.values[from];
    u32 group = from >> 2, in_group = from % 4;
    for (u32 i = 0; i < 8; i++)
      a[i < 2 || (i >= 4 && i < 6) ? group : group + 8][in_group * 2 + (i & 1) + (i < 4 ? 0 : 8)] = decode(is_bfloat, its->a[i]);
    for (u32 i = 0; i < 4; i++) b[in_group * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = decode(is_bfloat, its->b[i]);
  }
  for (u32 i = 0; i < 4; i++) {
    double sum = own->c[i];
    for (u32 k = 0; k < 16; k++) sum += a[(lane() >> 2) + (i < 2 ? 0 : 8)][k] * b[k][lane() % 4 * 2 + (i & 1)];
    d[i] = sum;
  }
  with_active_lanes(0);
}

void amd_matrix(u64 is_bfloat, const AmdOperands *own, float *d) {
  if (own->modifiers[0] | own->modifiers[1] | own->modifiers[2]) fail("v_mfma: the simulator has no modifiers");
  Exchange all = gather("v_mfma", own);
  for (u32 item = 0; item < 4; item++) {
    u32 i = lane() / 16 * 4 + item, j = lane() % 16;
    double sum = own->c[item];
    for (u32 k = 0; k < 16; k++) {
      const AmdOperands *of_a = (const AmdOperands *)all.values[i + 16 * (k / 4)];
      const AmdOperands *of_b = (const AmdOperands *)all.values[j + 16 * (k / 4)];
      sum += decode(is_bfloat, of_a->a[k % 4]) * decode(is_bfloat, of_b->b[k % 4]);
    }
    d[item] = sum;
  }
  with_active_lanes(0);
}
