//! Contractions of `f16` or `bf16` that are summed in `f32`, on NVIDIA's and AMD's matrix instructions.
//!
//! Both operands go through workgroup memory as *words*, each with two neighbours along the depth. A wave has two by four
//! of the instruction's tiles, and each of its lanes four sums of each.

use super::{THREADS, WORKGROUP, tiles::clamp};
use crate::{
    inspect::remarks::{Kind, on_subject},
    ir::mlir::Type,
    program::{
        code::{Name, list},
        dispatch::{Geometry, Kernel, contraction::Contraction, in_workgroup, is_contiguous},
        expr::{Expr, delinearize, product},
    },
};
use kiln_proto::{Family, Target};

/// The rows and columns of a workgroup's tile, and how many words of the depth it takes at a time.
const TILE: i64 = 64;
const WORDS: i64 = 16;

/// Of a row in workgroup memory, so that the lanes which read together use different banks.
const PITCH: i64 = WORDS + 4;

/// How many of the instruction's tiles a wave has.
const EACH: [i64; 2] = [2, 4];

/// Each has 16 rows, and takes 8 words of the depth.
#[derive(Clone, Copy, PartialEq)]
pub enum Instruction {
    /// `mma.m16n8k16`.
    Nvidia,
    /// `v_mfma_f32_16x16x16`.
    Amd,
}

impl Instruction {
    pub fn of(target: &Target) -> Option<Instruction> {
        let digits = target.arch().trim_matches(|letter: char| !letter.is_ascii_digit());
        match target.family() {
            Family::Nvvm if digits.parse().is_ok_and(|chip: u32| chip >= 80) => Some(Instruction::Nvidia),
            Family::Rocdl if ["gfx90a", "gfx942", "gfx950"].contains(&target.arch()) => {
                Some(Instruction::Amd)
            }
            _ => None,
        }
    }

    fn lanes(self) -> i64 {
        if self == Instruction::Nvidia { 32 } else { 64 }
    }

    fn columns(self) -> i64 {
        self.lanes() / 4
    }

    /// The row or column, and the word, of each that a lane brings for the left operand and for the right.
    fn operands(self, lane: Expr) -> [Vec<[Expr; 2]>; 2] {
        match self {
            Instruction::Nvidia => {
                let at = |[index, word]: [i64; 2]| [lane / 4 + index, lane % 4 + word];
                [[[0, 0], [8, 0], [0, 4], [8, 4]].map(at).into(), [[0, 0], [0, 4]].map(at).into()]
            }
            Instruction::Amd => [(); 2].map(|()| [0, 1].map(|word| [lane % 16, lane / 16 * 2 + word]).into()),
        }
    }

    /// The row and the column of a lane's `nth` sum.
    fn sum(self, lane: Expr, nth: i64) -> [Expr; 2] {
        match self {
            Instruction::Nvidia => [lane / 4 + nth / 2 * 8, lane % 4 * 2 + nth % 2],
            Instruction::Amd => [lane / 16 * 4 + nth, lane % 16],
        }
    }

    fn write(self, code: &mut Kernel, is_bfloat: bool, words: [&[Name]; 2], sums: &[Name]) -> Vec<Name> {
        let pack = |code: &mut Kernel, words: &[Name], element: &str| {
            let (from, to) =
                (format!("vector<{}xi32>", words.len()), format!("vector<{}x{element}>", 2 * words.len()));
            let all = code.result(format_args!("vector.from_elements {} : {from}", list(words)));
            (code.result(format_args!("vector.bitcast {all} : {from} to {to}")), to)
        };
        let call = |code: &mut Kernel, name: &str, operands: Vec<(Name, String)>, ty: &str| {
            let (names, types): (Vec<Name>, Vec<String>) = operands.into_iter().unzip();
            code.result(format_args!(
                "llvm.call_intrinsic \"llvm.{name}\"({}) : ({}) -> {ty}",
                list(names),
                list(types)
            ))
        };
        if self == Instruction::Nvidia {
            let word =
                |&word: &Name| if is_bfloat { (word, "i32".into()) } else { pack(code, &[word], "f16") };
            let mut operands = Vec::from_iter(words.concat().iter().map(word));
            operands.extend(sums.iter().map(|&sum| (sum, "f32".into())));
            let (types, ty) =
                (if is_bfloat { "bf16" } else { "f32.f32" }, "!llvm.struct<(f32, f32, f32, f32)>");
            let all = call(code, &format!("nvvm.mma.m16n8k16.row.col.{types}"), operands, ty);
            return (0..4)
                .map(|nth| code.result(format_args!("llvm.extractvalue {all}[{nth}] : {ty}")))
                .collect();
        }
        let (ty, (element, types)) =
            ("vector<4xf32>", if is_bfloat { ("i16", "bf16.1k") } else { ("f16", "f16") });
        let mut operands = Vec::from(words.map(|own| pack(code, own, element)));
        operands.push((code.result(format_args!("vector.from_elements {} : {ty}", list(sums))), ty.into()));
        operands.extend(vec![(code.value(Expr::zero(Type::int(32))), "i32".into()); 3]);
        let all = call(code, &format!("amdgcn.mfma.f32.16x16x16{types}"), operands, ty);
        (0..4).map(|nth| code.result(format_args!("vector.extract {all}[{nth}] : f32 from {ty}"))).collect()
    }
}

pub fn fits(it: &Contraction<Expr>) -> bool {
    let source = |operand: Expr| (operand.name() == "arith.extf").then(|| operand.operands[0].ty);
    let is_small = source(it.left).is_some_and(|ty| ty.float_bits() == Some(16));
    it.sum.bits() == 32 && is_small && source(it.left) == source(it.right)
}

pub fn write(
    code: &mut Kernel,
    it: &Contraction<Expr>,
    instruction: Instruction,
    workgroup: Expr,
    thread: Expr,
) -> Geometry {
    on_subject(Kind::Tiled, || {
        format!("is tiled: {TILE} by {TILE} for a workgroup, with matrix instructions")
    });
    let grid = [it.batch.size(), it.rows.size().div_ceil(TILE), it.columns.size().div_ceil(TILE)];
    let (word, is_bfloat) = (Type::int(32), it.left.operands[0].ty == Type::parse("bf16"));
    let copies = [(); 2].map(|()| code.array(TILE * PITCH, word, WORKGROUP));
    in_workgroup(code, workgroup, product(&grid), |code, workgroup| {
        let (place, own) = (delinearize(workgroup, &grid), Expr::counter(THREADS.into()));
        code.set(&[it.batch, own], &[place[0], thread]);
        let (corner, wave, lane) =
            ([place[1] * TILE, place[2] * TILE], own / instruction.lanes(), own % instruction.lanes());
        // Where an instruction's tile starts in the workgroup's.
        let start = |side: usize, nth: i64| {
            ([wave % 2, wave / 2][side] * EACH[side] + nth) * [16, instruction.columns()][side]
        };
        let tiles = Vec::from_iter((0..EACH[0] * EACH[1]).map(|nth| [nth / EACH[1], nth % EACH[1]]));
        let of_sum = |tile: [i64; 2], nth| {
            [0, 1].map(|side| corner[side] + start(side, tile[side]) + instruction.sum(lane, nth)[side])
        };
        let sums = Vec::from_iter(tiles.iter().flat_map(|&tile| (0..4).map(move |nth| of_sum(tile, nth))));

        let (firsts, types) = (super::tiles::firsts(code, it, &sums), vec![it.sum.ty; sums.len()]);
        let totals = code.carrying(
            [0.into(), it.depth.size(), (2 * WORDS).into()],
            &firsts,
            &types,
            |code, level, carried| {
                for (side, (counter, operand)) in
                    [(it.rows, it.left), (it.columns, it.right)].into_iter().enumerate()
                {
                    let along_depth = is_contiguous(&[operand], it.depth);
                    code.stepping([own, (TILE * WORDS).into(), THREADS.into()], |code, at| {
                        let (index, nth) =
                            if along_depth { (at / WORDS, at % WORDS) } else { (at % TILE, at / TILE) };
                        code.set(&[counter], &[clamp(counter, corner[side] + index)]);
                        let pair = pair(code, operand.operands[0], it.depth, level + nth * 2);
                        code.store(&copies[side], index * PITCH + nth, pair);
                    });
                }
                code.line("gpu.barrier");
                let totals = (0..WORDS).step_by(8).fold(carried, |carried, first_word| {
                    let [lefts, rights] = [0, 1].map(|side| {
                        let of_tile = |nth| {
                            let offset = |[index, word]: [Expr; 2]| {
                                (start(side, nth) + index) * PITCH + word + first_word
                            };
                            let offsets = instruction.operands(lane)[side].clone().into_iter().map(offset);
                            let words =
                                Vec::from_iter(offsets.map(|offset| code.load(&copies[side], offset)));
                            code.values(&words)
                        };
                        Vec::from_iter((0..EACH[side]).map(of_tile))
                    });
                    let step = |(&[row, column], sums): (&[i64; 2], &[Name])| {
                        instruction.write(
                            code,
                            is_bfloat,
                            [&lefts[row as usize], &rights[column as usize]],
                            sums,
                        )
                    };
                    tiles.iter().zip(carried.chunks(4)).flat_map(step).collect()
                });
                code.line("gpu.barrier");
                totals
            },
        );
        super::tiles::store_totals(code, it, &sums, totals);
    });
    Geometry { kind: "contract", workgroups: product(&grid), threads: THREADS }
}

/// The word for this level of the depth and the next. Past the end they are zero.
fn pair(code: &mut Kernel, element: Expr, depth: Expr, level: Expr) -> Expr {
    let (word, is_whole) = (Type::int(32), depth.size().div_exact((2 * WORDS).into()).is_some());
    let [low, high] = [level, level + 1].map(|level| {
        let bits = code.or_zero(Expr::from(is_whole) | level.compare("slt", depth.size()), word, |code| {
            code.scoped(|code| {
                code.set(&[depth], &[level]);
                code.value(element.cast("arith.bitcast", Type::int(16)).cast("arith.extui", word))
            })
        });
        code.local(bits, word)
    });
    low | high.binary("arith.shli", Expr::int(word, 16))
}
