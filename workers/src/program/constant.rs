//! The bytes of a constant tensor. A model's weights go round the job that cuts it, so that knows only what is to become of
//! each, and the link does it.

use crate::report::{Failure, Result};
use bytes::Bytes;
use prost::Message;
use std::{
    cell::RefCell,
    collections::HashMap,
    hash::{Hash, Hasher},
};

/// Two are equal if they are made the same way, of the same memory or weight.
#[derive(Clone)]
pub enum Constant {
    Known(Bytes),
    OfWeight(Recipe),
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Recipe {
    /// The weight's number, and its size in bytes.
    #[prost(uint64, tag = "1")]
    pub weight: u64,
    #[prost(uint64, tag = "2")]
    pub size: u64,
    #[prost(message, repeated, tag = "3")]
    pub changes: Vec<Arrangement>,
}

/// New elements in row-major order. Each is the old one at an offset that its indices give, plus an entry of the table.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Arrangement {
    /// Of an old element, in bytes.
    #[prost(uint64, tag = "1")]
    pub width: u64,
    #[prost(message, repeated, tag = "2")]
    pub axes: Vec<Axis>,
    #[prost(int64, repeated, tag = "3")]
    pub table: Vec<i64>,
    /// If set, each byte becomes 16 bits: with its sign, or else without.
    #[prost(bool, optional, tag = "4")]
    pub widens_with_sign: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Axis {
    #[prost(int64, tag = "1")]
    pub length: i64,
    #[prost(int64, tag = "2")]
    pub stride: i64,
    #[prost(int64, tag = "3")]
    pub stride_in_table: i64,
}

thread_local! {
    /// A constant that many layers use alike has one copy.
    static ARRANGED: RefCell<HashMap<(Constant, Arrangement), Bytes>> = RefCell::default();
}

impl Constant {
    pub fn arranged(&self, how: Arrangement) -> Constant {
        match self {
            Constant::Known(bytes) => Constant::Known(ARRANGED.with_borrow_mut(|all| {
                all.entry((self.clone(), how)).or_insert_with_key(|(_, how)| how.apply(bytes)).clone()
            })),
            Constant::OfWeight(recipe) => {
                Constant::OfWeight(Recipe { changes: [&recipe.changes[..], &[how]].concat(), ..*recipe })
            }
        }
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        match self {
            Constant::Known(bytes) => bytes.len() as u64,
            Constant::OfWeight(recipe) => recipe.changes.last().map_or(recipe.size, Arrangement::size),
        }
    }

    fn identity(&self) -> std::result::Result<(*const u8, usize), &Recipe> {
        match self {
            Constant::Known(bytes) => Ok((bytes.as_ptr(), bytes.len())),
            Constant::OfWeight(recipe) => Err(recipe),
        }
    }
}

impl Recipe {
    pub fn follow(&self, weights: &[Bytes]) -> Result<Bytes> {
        let weight = weights.get(self.weight as usize).filter(|weight| weight.len() as u64 == self.size);
        let weight = weight
            .ok_or_else(|| Failure::input("a constant has no value; a resource may have been elided"))?;
        Ok(self.changes.iter().fold(weight.clone(), |bytes, how| how.apply(&bytes)))
    }
}

impl Arrangement {
    /// Whether it takes only old elements from 0 up to this.
    pub fn stays_below(&self, count: i64) -> bool {
        let reaches = || self.axes.iter().map(|axis| i128::from(axis.length - 1) * i128::from(axis.stride));
        let (back, forth): (i128, i128) =
            (reaches().map(|it| it.min(0)).sum(), reaches().map(|it| it.max(0)).sum());
        self.count() > 0
            && self
                .table
                .iter()
                .all(|&entry| i128::from(entry) + back >= 0 && i128::from(entry) + forth < count.into())
    }

    fn count(&self) -> u64 {
        self.axes.iter().map(|axis| axis.length as u64).product()
    }

    fn size(&self) -> u64 {
        self.count() * if self.widens_with_sign.is_some() { 2 } else { self.width }
    }

    fn apply(&self, old: &[u8]) -> Bytes {
        let gather = match self.width {
            1 => gather::<1>,
            2 => gather::<2>,
            4 => gather::<4>,
            8 => gather::<8>,
            _ => gather::<16>,
        };
        let mut new = Vec::with_capacity((self.count() * self.width) as usize);
        gather(old, &self.table, &self.axes, [0, 0], &mut new);
        let Some(with_sign) = self.widens_with_sign else { return new.into() };
        new.into_iter()
            .flat_map(|byte| if with_sign { i16::from(byte as i8) } else { byte.into() }.to_le_bytes())
            .collect()
    }
}

fn gather<const WIDTH: usize>(
    old: &[u8],
    table: &[i64],
    axes: &[Axis],
    [offset, entry]: [i64; 2],
    new: &mut Vec<u8>,
) {
    let start = (offset + table[entry as usize]) as usize;
    let element =
        |offset: i64, entry: i64| &old.as_chunks::<WIDTH>().0[(offset + table[entry as usize]) as usize];
    let places = |axis: Axis| {
        (0..axis.length).map(move |nth| [offset + nth * axis.stride, entry + nth * axis.stride_in_table])
    };
    match *axes {
        [] => new.extend(element(offset, entry)),
        [Axis { length, stride: 1, stride_in_table: 0 }] => {
            new.extend_from_slice(&old[start * WIDTH..][..length as usize * WIDTH])
        }
        [last] => places(last).for_each(|[offset, entry]| new.extend_from_slice(element(offset, entry))),
        [first, ref rest @ ..] => {
            places(first).for_each(|place| gather::<WIDTH>(old, table, rest, place, new))
        }
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Constant) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
