//! Floats of 8 bits or fewer, from and to their bits.

use super::{
    bits_of,
    chip::Instructions,
    rounding::{DOWNWARD, NEAREST_AWAY, NEAREST_EVEN, UPWARD},
};
use crate::ir::mlir::{Builder, Type, Value};

/// Which codes are not numbers.
#[derive(Clone, Copy, PartialEq)]
enum Special {
    /// As in IEEE 754, those with the highest exponent are the infinities and NaNs.
    HighestExponent,
    /// With either sign, all ones is NaN. So is what is too large.
    AllOnes,
    /// The code of -0 is NaN. So is what is too large.
    NegativeZero,
    /// What is too large becomes the largest number, and a NaN the largest positive one.
    None,
}

#[derive(Clone, Copy)]
pub struct Format {
    pub ty: Type,
    exponent_bits: i64,
    /// Without any, there is also no sign and no zero: code 0 is the least power of two.
    fraction_bits: i64,
    bias: i64,
    special: Special,
}

const F32_FRACTION_BITS: i64 = 23;
const F32_BIAS: i64 = 127;
const F32_INFINITY: i64 = 0x7F80_0000;
const F32_NAN: i64 = 0x7FC0_0000;

impl Format {
    pub fn of(ty: Type) -> Option<Format> {
        ty.float_bits().filter(|&bits| bits <= 8)?;
        let (exponent_bits, fraction_bits, bias, special) = match &ty.to_string()[..] {
            "f8E5M2" => (5, 2, 15, Special::HighestExponent),
            "f8E4M3" => (4, 3, 7, Special::HighestExponent),
            "f8E3M4" => (3, 4, 3, Special::HighestExponent),
            "f8E4M3FN" => (4, 3, 7, Special::AllOnes),
            "f8E8M0FNU" => (8, 0, 127, Special::AllOnes),
            "f8E5M2FNUZ" => (5, 2, 16, Special::NegativeZero),
            "f8E4M3FNUZ" => (4, 3, 8, Special::NegativeZero),
            "f8E4M3B11FNUZ" => (4, 3, 11, Special::NegativeZero),
            "f6E2M3FN" => (2, 3, 1, Special::None),
            "f6E3M2FN" => (3, 2, 3, Special::None),
            "f4E2M1FN" => (2, 1, 1, Special::None),
            other => unreachable!("MLIR 22 has no float type `{other}`"),
        };
        Some(Format { ty, exponent_bits, fraction_bits, bias, special })
    }

    pub fn is_signed(self) -> bool {
        self.fraction_bits > 0
    }

    pub fn has_infinity(self) -> bool {
        self.special == Special::HighestExponent
    }

    pub fn has_nan(self) -> bool {
        self.special != Special::None
    }

    /// The bit that holds the sign, if flipping it negates any code.
    pub fn sign_bit(self) -> Option<i64> {
        (self.is_signed() && self.special != Special::NegativeZero).then(|| 1 << self.size_bits())
    }

    pub fn least_normal(self) -> f64 {
        2f64.powi((i64::from(self.is_signed()) - self.bias) as i32)
    }

    pub fn largest(self) -> f64 {
        let (code, one) = (self.largest_code(), 1 << self.fraction_bits);
        (one + code % one) as f64 * 2f64.powi((code / one - self.bias - self.fraction_bits) as i32)
    }

    /// The place of the sign.
    fn size_bits(self) -> i64 {
        self.exponent_bits + self.fraction_bits
    }

    fn all_ones(self) -> i64 {
        (1 << self.size_bits()) - 1
    }

    /// The first code with the highest exponent.
    fn infinity(self) -> i64 {
        self.all_ones() >> self.fraction_bits << self.fraction_bits
    }

    fn largest_code(self) -> i64 {
        match self.special {
            Special::HighestExponent => self.infinity() - 1,
            Special::AllOnes => self.all_ones() - 1,
            Special::NegativeZero | Special::None => self.all_ones(),
        }
    }

    /// The number as an `f32`.
    pub fn decode<'m>(self, at: Builder<'m>, value: Value<'m>, chip: Option<Instructions>) -> Value<'m> {
        let (int, float) =
            (value.ty().with_element(Type::int(32)), value.ty().with_element(Type::parse("f32")));
        let code = at.value("arith.extui", &[bits_of(at, value)], int);
        if let Some(chip) = chip {
            return chip.decode(at, code);
        }
        let size = at.by("arith.andi", code, self.all_ones());
        let moved = at.by("arith.shli", size, F32_FRACTION_BITS - self.fraction_bits);
        let normal = at.by("arith.addi", moved, (F32_BIAS - self.bias) << F32_FRACTION_BITS);
        let lowest = if self.fraction_bits == 0 {
            at.int(int, 1 << (F32_FRACTION_BITS - 1))
        } else {
            let unit = at.float(float, 2f64.powi((1 - self.bias - self.fraction_bits) as i32));
            bits_of(at, at.binary("arith.mulf", at.value("arith.uitofp", &[size], float), unit))
        };
        let number = at.select(at.compare_to("ult", size, 1 << self.fraction_bits), lowest, normal);
        let unless = |bits, is_special, special| at.select(is_special, at.int(int, special), bits);
        let bits = match self.special {
            Special::HighestExponent => {
                let ordered = unless(number, at.compare_to("eq", size, self.infinity()), F32_INFINITY);
                unless(ordered, at.compare_to("ugt", size, self.infinity()), F32_NAN)
            }
            Special::AllOnes => unless(number, at.compare_to("eq", size, self.all_ones()), F32_NAN),
            Special::NegativeZero => unless(number, at.compare_to("eq", code, self.all_ones() + 1), F32_NAN),
            Special::None => number,
        };
        let sign = at.by("arith.shli", at.by("arith.shrui", code, self.size_bits()), 31);
        at.value("arith.bitcast", &[at.binary("arith.ori", bits, sign)], float)
    }

    /// Rounds an `f32` or an `f64` in this `arith::RoundingMode`.
    pub fn encode<'m>(
        self,
        at: Builder<'m>,
        value: Value<'m>,
        mode: i64,
        chip: Option<Instructions>,
    ) -> Value<'m> {
        let source = Source::of(at, value);
        let int = source.bits.ty();
        let code = match chip.filter(|_| mode == NEAREST_EVEN && source.width == 32) {
            // Chips differ from the type, and from each other, in what they make of all that is out of range.
            Some(chip) => {
                let half_step = 1 << (F32_FRACTION_BITS - self.fraction_bits - 1);
                let last_in_range = source.bits_for(self.largest()) + half_step - self.largest_code() % 2;
                at.select(
                    at.compare_to("ugt", source.size, last_in_range),
                    self.signed_code(at, source, at.int(int, self.all_ones() + 1)),
                    chip.encode(at, value, self.largest()),
                )
            }
            None => self.signed_code(at, source, self.rounded_size(at, source, mode)),
        };
        let narrow = int.with_element(Type::int(self.ty.float_bits().expect("it is a float")));
        at.value("arith.bitcast", &[at.value("arith.trunci", &[code], narrow)], int.with_element(self.ty))
    }

    /// The code without its sign, counted on past the largest.
    fn rounded_size<'m>(self, at: Builder<'m>, source: Source<'m>, mode: i64) -> Value<'m> {
        let Source { bits, size, fraction_bits, bias, .. } = source;
        let int = |number| at.int(bits.ty(), number);
        // Below the least normal exponent, each step down shifts one more bit out of the significand.
        let least = i64::from(self.fraction_bits > 0);
        let exponent =
            at.by("arith.addi", at.by("arith.shrui", size, fraction_bits), self.bias - bias - least);
        let below = at.by("arith.maxsi", at.binary("arith.subi", int(0), exponent), 0);
        let shift = at.by(
            "arith.minsi",
            at.by("arith.addi", below, fraction_bits - self.fraction_bits),
            fraction_bits + 2,
        );
        let significand =
            at.by("arith.ori", at.by("arith.andi", size, (1 << fraction_bits) - 1), 1 << fraction_bits);
        let half = at.binary("arith.shli", int(1), at.by("arith.subi", shift, 1));
        // In a mode with a direction, whether that leads away from zero. It never does from zero itself.
        let goes_outward = (mode != NEAREST_EVEN && mode != NEAREST_AWAY).then(|| {
            let bits = if self.is_signed() { bits } else { size };
            match mode {
                UPWARD => at.compare_to("sgt", bits, 0),
                DOWNWARD => at.compare_to("ugt", bits, 1 << (source.width - 1)),
                _ => at.int(bits.ty().with_element(Type::int(1)), 0),
            }
        });
        let nudge = match goes_outward {
            Some(outward) => at.select(outward, at.by("arith.subi", at.by("arith.shli", half, 1), 1), int(0)),
            None if mode == NEAREST_AWAY => half,
            None => {
                let is_odd = at.by("arith.andi", at.binary("arith.shrui", significand, shift), 1);
                at.binary("arith.addi", at.by("arith.subi", half, 1), is_odd)
            }
        };
        let rounded = at.binary("arith.shrui", at.binary("arith.addi", significand, nudge), shift);
        let above = at.by("arith.shli", at.by("arith.maxsi", exponent, 0), self.fraction_bits);
        let mut code = at.binary("arith.addi", above, rounded);
        if self.fraction_bits == 0 {
            // What lies between the two least codes is subnormal in an `f32`.
            let [first, halfway, second] =
                [1.0, 1.5, 2.0].map(|times| source.bits_for(times * self.least_normal()));
            let border =
                goes_outward.map_or(int(halfway), |outward| at.select(outward, int(first + 1), int(second)));
            let higher = at.by("arith.maxsi", at.by("arith.subi", code, 1), 1);
            code = at.select(at.compare("ult", size, border), int(0), higher);
        }
        let Some(outward) = goes_outward else { return code };
        let may_overflow = at.binary("arith.ori", outward, at.compare_to("uge", size, source.infinity()));
        at.select(may_overflow, code, at.by("arith.minui", code, self.largest_code()))
    }

    /// The whole code, from one that [`Format::rounded_size`] gives.
    fn signed_code<'m>(self, at: Builder<'m>, source: Source<'m>, code: Value<'m>) -> Value<'m> {
        let int = |number| at.int(code.ty(), number);
        let sign = at.by("arith.shli", at.by("arith.shrui", source.bits, source.width - 1), self.size_bits());
        let signed = |code| at.binary("arith.ori", code, sign);
        let unless_nan =
            |code, nan| at.select(at.compare_to("ugt", source.size, source.infinity()), int(nan), code);
        match self.special {
            Special::HighestExponent => signed(unless_nan(
                at.by("arith.minui", code, self.infinity()),
                self.infinity() | 1 << (self.fraction_bits - 1),
            )),
            Special::AllOnes => signed(at.by("arith.minui", code, self.all_ones())),
            // The sign of a NaN differs between chips, and must not become that of a number.
            Special::None => unless_nan(signed(at.by("arith.minui", code, self.all_ones())), self.all_ones()),
            Special::NegativeZero => at.select(
                at.compare_to("ugt", code, self.all_ones()),
                int(self.all_ones() + 1),
                at.select(at.compare_to("eq", code, 0), code, signed(code)),
            ),
        }
    }
}

/// An `f32` or an `f64` that is to be rounded.
#[derive(Clone, Copy)]
struct Source<'m> {
    bits: Value<'m>,
    /// The bits without the sign.
    size: Value<'m>,
    width: i64,
    fraction_bits: i64,
    bias: i64,
}

impl<'m> Source<'m> {
    fn of(at: Builder<'m>, value: Value<'m>) -> Source<'m> {
        let bits = bits_of(at, value);
        let is_double = bits.ty().element() == Type::int(64);
        let (width, fraction_bits, bias) =
            if is_double { (64, 52, 1023) } else { (32, F32_FRACTION_BITS, F32_BIAS) };
        Source { bits, size: at.by("arith.andi", bits, i64::MAX >> (64 - width)), width, fraction_bits, bias }
    }

    fn bits_for(self, number: f64) -> i64 {
        if self.width == 64 { number.to_bits() as i64 } else { (number as f32).to_bits().into() }
    }

    fn infinity(self) -> i64 {
        self.bits_for(f64::INFINITY)
    }
}
