//! How a sparse tensor is stored: its encoding, read from the way that MLIR prints it.

use crate::ir::mlir::Type;
use std::fmt;

const PREFIX: &str = "#sparse_tensor.encoding<{ map = ";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Batch,
    Dense,
    Compressed,
    Loose,
    Singleton,
    /// So many entries are stored of each so many.
    Structured(u32, u32),
}

/// Its coordinate is that of `dimension`, divided by `divisor`, modulo `modulus` unless that is 0.
#[derive(Clone, Copy, PartialEq)]
pub struct Level {
    pub kind: Kind,
    pub dimension: usize,
    pub divisor: u32,
    pub modulus: u32,
    pub is_unique: bool,
    pub is_ordered: bool,
    /// A singleton's coordinates have a buffer of their own.
    pub is_soa: bool,
}

/// It leaves out slices, and explicit and implicit values, since kiln stores no tensor differently for them.
#[derive(Clone, PartialEq)]
pub struct Format {
    pub levels: Vec<Level>,
    /// The bits of a position and of a coordinate; 0 for `index`.
    pub widths: [u32; 2],
}

/// One of the buffers of a sparse tensor.
#[derive(Clone, Copy)]
pub enum Field {
    Positions(usize),
    /// The first level, and how many take turns in the buffer.
    Coordinates(usize, usize),
    Values,
}

pub fn is_sparse(ty: Type) -> bool {
    ty.encoding().is_some_and(|encoding| encoding.to_string().starts_with(PREFIX))
}

/// The same shape and elements, without an encoding.
pub fn dense(ty: Type) -> Type {
    Type::tensor(&ty.shape(), ty.element())
}

/// A shape as it is written before an element type.
pub fn spelt(shape: &[Option<i64>]) -> String {
    shape.iter().map(|size| size.map_or("?x".into(), |size| format!("{size}x"))).collect()
}

impl Field {
    pub fn level(self) -> Option<usize> {
        match self {
            Field::Positions(level) | Field::Coordinates(level, _) => Some(level),
            Field::Values => None,
        }
    }
}

impl Level {
    fn parse(source: &str) -> Option<Level> {
        let (coordinate, storage) = source.split_once(" : ")?;
        let (dimension, divisor, modulus) = match Vec::from_iter(coordinate.split(' '))[..] {
            [dimension] => (dimension, "1", "0"),
            [dimension, "floordiv", divisor] => (dimension, divisor, "0"),
            [dimension, "mod", modulus] => (dimension, "1", modulus),
            _ => return None,
        };
        let kind = match storage.split('(').next()? {
            "batch" => Kind::Batch,
            "dense" => Kind::Dense,
            "compressed" => Kind::Compressed,
            "loose_compressed" => Kind::Loose,
            "singleton" => Kind::Singleton,
            other => {
                let (stored, of) = other.strip_prefix("structured[")?.strip_suffix(']')?.split_once(", ")?;
                Kind::Structured(stored.parse().ok()?, of.parse().ok()?)
            }
        };
        Some(Level {
            kind,
            dimension: dimension.parse().ok()?,
            divisor: divisor.parse().ok()?,
            modulus: modulus.parse().ok()?,
            is_unique: !storage.contains("nonunique"),
            is_ordered: !storage.contains("nonordered"),
            is_soa: storage.contains("soa"),
        })
    }

    pub fn properties(self) -> Vec<String> {
        let all = [(!self.is_unique, "nonunique"), (!self.is_ordered, "nonordered"), (self.is_soa, "soa")];
        all.into_iter().filter(|(has, _)| *has).map(|(_, name)| name.into()).collect()
    }
}

impl Format {
    /// That of a sparse tensor, unless its map is more than an order of dimensions and blocks.
    pub fn of(ty: Type) -> Option<Format> {
        Format::parse(&ty.encoding()?.to_string())
    }

    /// Reads the first encoding in `source`.
    pub fn parse(source: &str) -> Option<Format> {
        let (_, rest) = source.split_once(PREFIX)?.1.split_once(" -> (d")?;
        let end = [", pos", ", crd", ", explicit", ", implicit", " }"].map(|next| rest.find(next));
        let (levels, rest) = rest.split_at(end.into_iter().flatten().min()?);
        let width = |name: &str| rest.split_once(name)?.1.split([',', ' ']).next()?.parse().ok();
        Some(Format {
            levels: levels.strip_suffix(')')?.split(", d").map(Level::parse).collect::<Option<_>>()?,
            widths: ["posWidth = ", "crdWidth = "].map(|name| width(name).unwrap_or(0)),
        })
    }

    /// A list of entries in any order.
    pub fn unordered_list(rank: usize) -> Format {
        let level = |dimension| Level {
            kind: if dimension == 0 { Kind::Compressed } else { Kind::Singleton },
            dimension,
            divisor: 1,
            modulus: 0,
            is_unique: dimension + 1 == rank,
            is_ordered: false,
            is_soa: false,
        };
        Format { levels: (0..rank).map(level).collect(), widths: [0, 0] }
    }

    /// Whether entries can be added in any order.
    pub fn takes_any_order(&self) -> bool {
        let is_list = |level: &Level| !level.is_ordered && level.kind != Kind::Dense;
        self.is_all_dense()
            || self.levels.iter().all(is_list)
                && self.levels[1..].iter().all(|level| level.kind == Kind::Singleton)
    }

    /// The nearest format on which upstream's loops are right: sorted, and with no false claim to be unique.
    pub fn sorted(&self) -> Format {
        let mut levels = self.levels.clone();
        let last = levels.len() - 1;
        for (number, level) in levels.iter_mut().enumerate() {
            level.is_ordered = true;
            level.is_unique &= level.kind != Kind::Singleton || number == last;
        }
        Format { levels, widths: self.widths }
    }

    /// Each dimension compressed, in the order in which this format first has them.
    pub fn compressed(&self) -> Format {
        let plain = |level: &Level| Level {
            kind: Kind::Compressed,
            divisor: 1,
            is_unique: true,
            is_ordered: true,
            is_soa: false,
            ..*level
        };
        Format {
            levels: self.levels.iter().filter(|level| level.modulus == 0).map(plain).collect(),
            widths: [0, 0],
        }
    }

    /// The same with dense levels for batches, so that entries can be inserted.
    pub fn without_batches(mut self) -> Format {
        self.levels
            .iter_mut()
            .filter(|level| level.kind == Kind::Batch)
            .for_each(|level| level.kind = Kind::Dense);
        self
    }

    /// How many levels are batches. They come first.
    pub fn batches(&self) -> usize {
        self.levels.iter().take_while(|level| level.kind == Kind::Batch).count()
    }

    pub fn rank(&self) -> usize {
        self.levels.iter().filter(|level| level.modulus == 0).count()
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.levels.iter().any(|level| level.kind == kind)
    }

    pub fn is_all_dense(&self) -> bool {
        self.levels.iter().all(|level| level.kind == Kind::Dense)
    }

    pub fn has_blocks(&self) -> bool {
        self.levels.iter().any(|level| level.modulus != 0)
    }

    /// The two numbers of a structured format.
    pub fn structure(&self) -> Option<(u32, u32)> {
        if let Kind::Structured(stored, of) = self.levels.last()?.kind { Some((stored, of)) } else { None }
    }

    /// Its buffers, in upstream's order.
    pub fn fields(&self) -> Vec<Field> {
        let is_fused = |level: &&Level| level.kind == Kind::Singleton && !level.is_soa;
        let of_level = |(number, level): (usize, &Level)| {
            let coordinates =
                Field::Coordinates(number, 1 + self.levels[number + 1..].iter().take_while(is_fused).count());
            match level.kind {
                Kind::Compressed | Kind::Loose => vec![Field::Positions(number), coordinates],
                Kind::Singleton | Kind::Structured(..) if !is_fused(&level) => vec![coordinates],
                _ => Vec::new(),
            }
        };
        self.levels.iter().enumerate().flat_map(of_level).chain([Field::Values]).collect()
    }

    /// A tensor in this format with the shape and elements of `like`.
    pub fn tensor(&self, like: Type) -> Type {
        Type::parse(&format!("tensor<{}{}, {self}>", spelt(&like.shape()), like.element()))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::Batch => "batch",
            Kind::Dense => "dense",
            Kind::Compressed => "compressed",
            Kind::Loose => "loose_compressed",
            Kind::Singleton => "singleton",
            Kind::Structured(stored, of) => return write!(f, "structured[{stored}, {of}]"),
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |level: &Level| {
            let part = match (level.divisor, level.modulus) {
                (1, 0) => String::new(),
                (divisor, 0) => format!(" floordiv {divisor}"),
                (_, modulus) => format!(" mod {modulus}"),
            };
            let properties = Some(level.properties().join(", ")).filter(|list| !list.is_empty());
            let properties = properties.map(|list| format!("({list})")).unwrap_or_default();
            format!("d{}{part} : {}{properties}", level.dimension, level.kind)
        };
        let dimensions = Vec::from_iter((0..self.rank()).map(|number| format!("d{number}"))).join(", ");
        let (levels, [positions, coordinates]) = (Vec::from_iter(self.levels.iter().map(spell)), self.widths);
        write!(
            f,
            "{PREFIX}({dimensions}) -> ({}), posWidth = {positions}, crdWidth = {coordinates} }}>",
            levels.join(", ")
        )
    }
}
