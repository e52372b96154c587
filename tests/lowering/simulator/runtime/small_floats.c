// The instructions that convert two floats of 8, 6 or 4 bits at a time.

#include <math.h>
#include <string.h>

#include "runtime.h"

typedef struct {
  int exponent_bits, fraction_bits, bias;
  double largest;
  // Whether the code of -0 is the only NaN.
  bool has_one_zero;
} Format;

// intrinsics.py has the first five in this order.
enum { E4M3, E5M2, E2M3, E3M2, E2M1, E4M3_FNUZ, E5M2_FNUZ };
static const Format formats[] = {{4, 3, 7, 448}, {5, 2, 15, 57344},    {2, 3, 1, 7.5},         {3, 2, 3, 28},
                                 {2, 1, 1, 6},   {4, 3, 8, 240, true}, {5, 2, 16, 57344, true}};

static u64 sign_bit(Format format) { return 1 << (format.exponent_bits + format.fraction_bits); }

// Where the second of a pair starts. Six bits take a byte.
static int second(u64 kind) { return kind == E2M1 ? 4 : 8; }

static double from_word(u64 word) {
  float number;
  memcpy(&number, &word, sizeof number);
  return number;
}

// A NaN gets no sign.
static float decode(u64 kind, u64 code) {
  Format format = formats[kind];
  u64 sign = code & sign_bit(format), size = code & (sign_bit(format) - 1), one = 1 << format.fraction_bits;
  int exponent = size / one;
  double number = ldexp(exponent ? size % one + one : 2 * size, exponent - format.bias - format.fraction_bits);
  if (number > format.largest) number = kind == E5M2 && size % one == 0 ? INFINITY : NAN;
  if (isnan(number) || (format.has_one_zero && sign && !size)) return NAN;
  return sign ? -number : number;
}

// To nearest even, of a number that is no larger than the largest.
static u64 encode(u64 kind, double number) {
  Format format = formats[kind];
  int least = 1 - format.bias, exponent = ilogb(fmax(fabs(number), ldexp(1, least)));
  u64 size = ((exponent - least) << format.fraction_bits) + rint(ldexp(fabs(number), format.fraction_bits - exponent));
  return signbit(number) && (size || !format.has_one_zero) ? size | sign_bit(format) : size;
}

// With `.satfinite`. All ones is a NaN, or in a format without any the largest number.
static u64 saturated(u64 kind, u64 word) {
  double number = from_word(word), largest = formats[kind].largest;
  return isnan(number) ? sign_bit(formats[kind]) - 1 : encode(kind, fmax(-largest, fmin(number, largest)));
}

// cvt.rn.satfinite.e4m3x2.f32 and its like. The first operand goes to the upper half.
u64 nv_to_small_floats(u64 kind, u64 a, u64 b) { return saturated(kind, a) << second(kind) | saturated(kind, b); }

// cvt.rn.f16x2.e4m3x2 and its like.
u64 nv_from_small_floats(u64 kind, u64 pair) {
  u64 padding = kind == E2M3 || kind == E3M2 ? 0xc0c0 : 0;
  if (pair & padding) fail("the two bits above a float of 6 bits are not zero");
  _Float16 halves[] = {decode(kind, pair), decode(kind, pair >> second(kind))};
  u32 word;
  memcpy(&word, halves, sizeof word);
  return word;
}

static u64 amd_kind(u64 kind) { return launch.kernel->has_fnuz ? kind + E4M3_FNUZ : kind; }

// v_cvt_pk_fp8_f32 and its like write one part of `old`. What they give out of range depends on a mode bit, which is
// not modelled.
u64 amd_to_small_floats(u64 kind, u64 a, u64 b, u64 old, u64 part) {
  kind = amd_kind(kind);
  if (!(fabs(from_word(a)) <= formats[kind].largest && fabs(from_word(b)) <= formats[kind].largest))
    fail("a conversion to a small float is out of its range");
  u64 bits = 2 * second(kind), pair = encode(kind, from_word(a)) | encode(kind, from_word(b)) << second(kind);
  return (old & ~(((1ul << bits) - 1) << part * bits)) | pair << part * bits;
}

// v_cvt_pk_f32_fp8 and its like read one part of `word`.
u64 amd_from_small_floats(u64 kind, u64 word, u64 part) {
  kind = amd_kind(kind);
  word >>= part * 2 * second(kind);
  float numbers[] = {decode(kind, word), decode(kind, word >> second(kind))};
  u64 both;
  memcpy(&both, numbers, sizeof both);
  return both;
}

static void require_no_scale(u64 scale) {
  if (from_word(scale) != 1) fail("a conversion has a scale other than 1, which is not modelled");
}

// v_cvt_scalef32_pk_fp4_f32.
u64 amd_to_nibbles(u64 old, u64 a, u64 b, u64 scale, u64 part) {
  require_no_scale(scale);
  return amd_to_small_floats(E2M1, a, b, old, part);
}

// v_cvt_scalef32_pk_f32_fp4.
u64 amd_from_nibbles(u64 word, u64 scale, u64 part) {
  require_no_scale(scale);
  return amd_from_small_floats(E2M1, word, part);
}
