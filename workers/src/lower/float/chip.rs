//! The instructions with which NVIDIA's and AMD's chips convert two small floats at a time.
//!
//! ```mlir
//! arith.extf %v : vector<2xf8E4M3FN> to vector<2xf32>  =>  llvm.nvvm.e4m3x2.to.f16x2.rn(%v[0] | %v[1] << 8), arith.extf
//! ```

use crate::{
    ir::{
        llvm,
        mlir::{Attr, Builder, Type, Value},
    },
    lower::{
        positions,
        vector::{assemble, extract},
    },
};
use kiln_proto::{Family, Target};

/// Those for one type, with the name that the vendor has for it.
#[derive(Clone, Copy)]
pub enum Instructions {
    Nvidia(&'static str),
    Amd(&'static str),
}

/// Each type that the target's chip converts.
pub fn instructions(target: &Target) -> Vec<(Type, Instructions)> {
    use Instructions::{Amd, Nvidia};
    let mut all = Vec::new();
    match target.family() {
        Family::Nvvm => {
            let digits = target.arch().trim_start_matches("sm_");
            let (chip, is_specific) = (digits.trim_end_matches(['a', 'f']), digits.ends_with(['a', 'f']));
            let chip: u32 = chip.parse().unwrap_or(0);
            // `sm_89` got them from a later PTX than the one that it came with.
            if chip >= 90 || chip == 89 && target.ptx_version() >= 81 {
                all.extend([("f8E4M3FN", Nvidia("e4m3")), ("f8E5M2", Nvidia("e5m2"))]);
            }
            if chip >= 100 && is_specific {
                all.extend([("f6E2M3FN", Nvidia("e2m3")), ("f6E3M2FN", Nvidia("e3m2"))]);
                all.push(("f4E2M1FN", Nvidia("e2m1")));
            }
        }
        Family::Rocdl => {
            // A feature that is switched off may imply these, so any such leaves the portable code.
            let is_off = |(name, on): (&str, bool)| !on && name.ends_with("-insts");
            let own = llvm::enabled_features(target.triple(), target.arch(), "");
            let has = |feature| own.contains(feature) && !target.features().any(is_off);
            if has("fp8-conversion-insts") {
                // The same instructions read other types on the first chips that had them.
                let is_first = target.arch().starts_with("gfx94");
                let types = if is_first { ["f8E4M3FNUZ", "f8E5M2FNUZ"] } else { ["f8E4M3FN", "f8E5M2"] };
                all.extend(types.into_iter().zip([Amd("fp8"), Amd("bf8")]));
            }
            if has("fp4-cvt-scale-insts") {
                all.push(("f4E2M1FN", Amd("fp4")));
            }
        }
        Family::Cpu | Family::Spirv => {}
    }
    all.into_iter().map(|(ty, instructions)| (Type::parse(ty), instructions)).collect()
}

impl Instructions {
    /// From codes in `i32`s to `f32`s. A NaN may lose its sign.
    pub fn decode<'m>(self, at: Builder<'m>, codes: Value<'m>) -> Value<'m> {
        let (single, pair) = (Type::parse("f32"), Type::parse("vector<2xf32>"));
        by_pairs(at, codes, single, |low, high| {
            let word = at.binary("arith.ori", low, at.by("arith.shli", high, self.second_place()));
            let numbers = match self {
                Self::Nvidia(name) => {
                    let packed = at.value("arith.trunci", &[word], Type::int(16));
                    let (name, halves) = (format!("nvvm.{name}x2.to.f16x2.rn"), Type::parse("vector<2xf16>"));
                    at.value("arith.extf", &[call(at, &name, &[packed], halves)], pair)
                }
                Self::Amd("fp4") => {
                    let operands = [word, at.float(single, 1.0), at.int(word.ty(), 0)];
                    call(at, "amdgcn.cvt.scalef32.pk.f32.fp4", &operands, pair)
                }
                Self::Amd(name) => {
                    call(at, &format!("amdgcn.cvt.pk.f32.{name}"), &[word, at.int(Type::int(1), 0)], pair)
                }
            };
            [0, 1].map(|lane| extract(at, numbers, &[lane], single))
        })
    }

    /// From `f32`s to `i32`s with the nearest code in their low bits. That holds only for those that round to
    /// at most `largest`.
    pub fn encode<'m>(self, at: Builder<'m>, mut numbers: Value<'m>, largest: f64) -> Value<'m> {
        let int = Type::int(32);
        if let Self::Amd(_) = self {
            // What AMD makes of anything larger depends on a mode bit.
            numbers = at.binary("arith.minnumf", numbers, at.float(numbers.ty(), largest));
            numbers = at.binary("arith.maxnumf", numbers, at.float(numbers.ty(), -largest));
        }
        by_pairs(at, numbers, int, |low, high| {
            let word = match self {
                Self::Nvidia(name) => {
                    // Both kinds saturate.
                    let suffix = if ["e4m3", "e5m2"].contains(&name) { "" } else { ".satfinite" };
                    let name = format!("nvvm.ff.to.{name}x2.rn{suffix}");
                    at.value("arith.extui", &[call(at, &name, &[high, low], Type::int(16))], int)
                }
                Self::Amd("fp4") => {
                    let operands = [at.int(int, 0), low, high, at.float(low.ty(), 1.0), at.int(int, 0)];
                    call(at, "amdgcn.cvt.scalef32.pk.fp4.f32", &operands, int)
                }
                Self::Amd(name) => {
                    let operands = [low, high, at.int(int, 0), at.int(Type::int(1), 0)];
                    call(at, &format!("amdgcn.cvt.pk.{name}.f32"), &operands, int)
                }
            };
            [word, at.by("arith.shrui", word, self.second_place())]
        })
    }

    /// The bit at which the second code of a pair starts.
    fn second_place(self) -> i64 {
        if matches!(self, Self::Nvidia("e2m1") | Self::Amd("fp4")) { 4 } else { 8 }
    }
}

/// What `convert` makes of a number, or of each two lanes of a vector. A last one is paired with itself.
fn by_pairs<'m>(
    at: Builder<'m>,
    value: Value<'m>,
    element: Type,
    convert: impl Fn(Value<'m>, Value<'m>) -> [Value<'m>; 2],
) -> Value<'m> {
    let ty = value.ty();
    let lane = |place: &[i64]| if ty.is_vector() { extract(at, value, place, ty.element()) } else { value };
    let places = positions(&ty.static_shape().unwrap_or_default());
    let converted = places.chunks(2).flat_map(|pair| convert(lane(&pair[0]), lane(&pair[pair.len() - 1])));
    assemble(at, ty.with_element(element), places.iter().cloned().zip(converted).collect())
}

fn call<'m>(at: Builder<'m>, intrinsic: &str, operands: &[Value<'m>], result: Type) -> Value<'m> {
    let attrs = [
        ("intrin", Attr::string(format!("llvm.{intrinsic}"))),
        ("op_bundle_sizes", Attr::segments(&[])),
        ("operandSegmentSizes", Attr::segments(&[operands.len(), 0])),
    ];
    at.op("llvm.call_intrinsic", operands, &[result], &attrs).result()
}
