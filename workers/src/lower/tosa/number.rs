//! Arithmetic on scalars that picks its ops by their type and sign, so that a lowering reads like TOSA's pseudocode.
//!
//! ```text
//! (x - zero_point).max(0)  =>  arith.subi, arith.maxsi    or arith.subi, arith.maxui    or arith.subf, arith.maximumf
//! ```

use crate::ir::mlir::{Builder, Type, Value};
use std::ops;

/// The integers of OCP's microscaling formats, which count in 64ths.
pub const MX_INT8: &str = "!tosa.mxint8";

/// A float or signless type, and how an integer's bits are read.
#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    pub ty: Type,
    pub is_unsigned: bool,
}

impl Element {
    /// Of a type or of its elements. A quantized number counts as the integer that is stored.
    pub fn of(ty: Type) -> Element {
        let ty = ty.element();
        match ty.storage() {
            Some(storage) => Element { ty: Type::int(storage.bits), is_unsigned: storage.is_unsigned },
            None if ty.bits(64).is_none() && ty.to_string() == MX_INT8 => Element::int(8),
            None => Element { ty: ty.signless(), is_unsigned: ty.is_unsigned() || ty == Type::int(1) },
        }
    }

    pub fn named(name: &str) -> Element {
        Element::of(Type::parse(name))
    }

    pub fn int(bits: u32) -> Element {
        Element::of(Type::int(bits))
    }

    pub fn index() -> Element {
        Element::of(Type::index())
    }

    pub fn bits(self) -> u32 {
        self.ty.bits(64).expect("it is a number")
    }

    pub fn is_float(self) -> bool {
        self.ty.float_bits().is_some()
    }

    /// `f32` for a narrower float, and any other as it is.
    pub fn at_least_f32(self) -> Element {
        if self.is_float() && self.bits() < 32 { Element::named("f32") } else { self }
    }

    /// An integer of more than 64 bits, whose literals an `i64` cannot spell.
    fn is_long(self) -> bool {
        !self.is_float() && self.bits() > 64
    }

    /// The least and the largest integer, of at most 64 bits.
    pub fn range(self) -> (i128, i128) {
        let count = 1 << self.bits();
        if self.is_unsigned { (0, count - 1) } else { (-count / 2, count / 2 - 1) }
    }
}

/// Where ops go: before the op that is lowered, or in a body `depth` levels inside what replaces it.
#[derive(Clone, Copy)]
pub struct Scope<'m> {
    pub at: Builder<'m>,
    pub depth: u32,
}

impl<'m> Scope<'m> {
    pub fn new(at: Builder<'m>) -> Scope<'m> {
        Scope { at, depth: 0 }
    }

    pub fn number(self, value: Value<'m>, element: Element) -> Number<'m> {
        Number { scope: self, value, element }
    }

    /// A whole number, as an integer or a float.
    pub fn whole(self, element: Element, number: i64) -> Number<'m> {
        match element.is_float() {
            true => self.float(element, number as f64),
            false if element.is_long() => self.whole(Element::int(64), number).to(element),
            false => self.number(self.at.int(element.ty, number), element),
        }
    }

    /// The least and the largest integer, of any width.
    pub fn limits(self, element: Element) -> [Number<'m>; 2] {
        if !element.is_long() {
            return <[i128; 2]>::from(element.range()).map(|limit| self.whole(element, limit as i64));
        }
        let ones = self.whole(element, -1);
        let most = ones.binary("arith.shrui", i64::from(!element.is_unsigned));
        [most ^ ones, most]
    }

    pub fn float(self, element: Element, number: f64) -> Number<'m> {
        self.number(self.at.float(element.ty, number), element)
    }

    pub fn index(self, number: i64) -> Number<'m> {
        self.whole(Element::index(), number)
    }
}

/// A scalar or a vector. An op on numbers goes to the innermost of their scopes, so it stays out of loops where it can.
#[derive(Clone, Copy)]
pub struct Number<'m> {
    pub scope: Scope<'m>,
    pub value: Value<'m>,
    pub element: Element,
}

/// A number, or a literal that takes the type of the other operand.
pub trait Operand<'m>: Copy {
    fn beside(self, other: Number<'m>) -> Number<'m>;
}

impl<'m> Operand<'m> for Number<'m> {
    fn beside(self, _: Number<'m>) -> Number<'m> {
        self
    }
}

impl<'m> Operand<'m> for i64 {
    fn beside(self, other: Number<'m>) -> Number<'m> {
        if other.element.is_long() {
            return other.scope.whole(other.element, self);
        }
        let (at, ty) = (other.scope.at, other.value.ty());
        Number {
            value: if other.element.is_float() { at.float(ty, self as f64) } else { at.int(ty, self) },
            ..other
        }
    }
}

fn innermost<'m>(numbers: &[Number<'m>]) -> Scope<'m> {
    numbers.iter().map(|number| number.scope).max_by_key(|scope| scope.depth).expect("there is an operand")
}

impl<'m> Number<'m> {
    pub fn like(self, number: i64) -> Number<'m> {
        number.beside(self)
    }

    /// Its value, if it is a constant integer. The sign is extended.
    pub fn known(self) -> Option<i64> {
        self.value.constant()
    }

    /// Whether it is a constant with no bit set.
    pub fn is_zero(self) -> bool {
        let constant = self.value.definition().filter(|op| op.is("arith.constant"));
        constant.and_then(|op| op.attr("value")?.bits()) == Some(0)
    }

    /// The op `name` on this number, with a result of `element`.
    pub fn convert(self, name: &str, element: Element) -> Number<'m> {
        let ty =
            if self.value.ty().is_vector() { self.value.ty().with_element(element.ty) } else { element.ty };
        self.scope.number(self.scope.at.value(name, &[self.value], ty), element)
    }

    pub fn unary(self, name: &str) -> Number<'m> {
        self.convert(name, self.element)
    }

    pub fn binary(self, name: &str, other: impl Operand<'m>) -> Number<'m> {
        let other = other.beside(self);
        let scope = innermost(&[self, other]);
        // Sizes must stay static where they can.
        let known = self.known().zip(other.known()).filter(|_| self.element == Element::index());
        if let Some(result) = known.and_then(|(left, right)| fold(name, left, right)) {
            return scope.index(result);
        }
        match (name, other.known()) {
            ("arith.addi" | "arith.subi", Some(0)) | ("arith.muli" | "arith.divsi", Some(1)) => self,
            _ => scope.number(scope.at.binary(name, self.value, other.value), self.element),
        }
    }

    /// One of three ops of `arith`: for floats, for signed integers, and for unsigned ones.
    fn arith(self, names: [&str; 3], other: impl Operand<'m>) -> Number<'m> {
        let name = names[if self.element.is_float() { 0 } else { 1 + usize::from(self.element.is_unsigned) }];
        self.binary(&format!("arith.{name}"), other)
    }

    pub fn max(self, other: impl Operand<'m>) -> Number<'m> {
        self.arith(["maximumf", "maxsi", "maxui"], other)
    }

    pub fn min(self, other: impl Operand<'m>) -> Number<'m> {
        self.arith(["minimumf", "minsi", "minui"], other)
    }

    /// `relation` is `eq`, `ne`, `lt`, `le`, `gt` or `ge`. Only `ne` holds for a NaN.
    pub fn is(self, relation: &str, other: impl Operand<'m>) -> Number<'m> {
        let prefix = match (self.element.is_float(), relation) {
            (true, "ne") => "u",
            (true, _) => "o",
            (false, "eq" | "ne") => "",
            _ if self.element.is_unsigned => "u",
            _ => "s",
        };
        let other = other.beside(self);
        let scope = innermost(&[self, other]);
        scope.number(
            scope.at.compare(&format!("{prefix}{relation}"), self.value, other.value),
            Element::int(1),
        )
    }

    pub fn is_nan(self) -> Number<'m> {
        self.is("ne", self)
    }

    pub fn select(self, chosen: Number<'m>, otherwise: Number<'m>) -> Number<'m> {
        let scope = innermost(&[self, chosen, otherwise]);
        scope.number(scope.at.select(self.value, chosen.value, otherwise.value), chosen.element)
    }

    /// As C++ casts: a float is rounded to nearest, an integer is cut, and from a float to an integer it must fit.
    pub fn to(self, element: Element) -> Number<'m> {
        let from = self.element;
        let by_sign = |of: Element, signed, unsigned| if of.is_unsigned { unsigned } else { signed };
        let name = match (from.is_float(), element.is_float()) {
            _ if from.ty == element.ty => return Number { element, ..self },
            // Neither of two such types holds all the numbers of the other.
            (true, true) if from.bits().max(element.bits()) < 32 => {
                return self.to(from.at_least_f32()).to(element);
            }
            (true, true) if from.bits() < element.bits() => "arith.extf",
            (true, true) => "arith.truncf",
            (true, false) => by_sign(element, "arith.fptosi", "arith.fptoui"),
            (false, true) if from == Element::index() => return self.to(Element::int(32)).to(element),
            (false, true) => by_sign(from, "arith.sitofp", "arith.uitofp"),
            _ if [from, element].contains(&Element::index()) => {
                by_sign(from, "arith.index_cast", "arith.index_castui")
            }
            _ if from.bits() < element.bits() => by_sign(from, "arith.extsi", "arith.extui"),
            _ => "arith.trunci",
        };
        self.convert(name, element)
    }

    /// The nearest integer of `element`; of two, the even one. A NaN gives zero.
    pub fn saturated(self, element: Element) -> Number<'m> {
        if !self.element.is_float() {
            let ((least, most), (own_least, own_most)) = (element.range(), self.element.range());
            let raised = if least > own_least { self.max(least as i64) } else { self };
            return if most < own_most { raised.min(most as i64) } else { raised }.to(element);
        }
        let whole = self.to(self.element.at_least_f32()).unary("math.roundeven");
        // A float holds a power of two, and may not hold `most`.
        let above = 2f64.powi(element.bits() as i32 - i32::from(!element.is_unsigned));
        let low = if element.is_unsigned { 0.0 } else { -above };
        let [low, above] = [low, above].map(|limit| whole.scope.float(whole.element, limit));
        let inside = (whole.is("gt", low) & whole.is("lt", above)).select(whole, whole.like(0)).to(element);
        let [least, most] = whole.scope.limits(element);
        whole.is("ge", above).select(most, whole.is("le", low).select(least, inside))
    }
}

fn fold(name: &str, left: i64, right: i64) -> Option<i64> {
    match name {
        "arith.addi" => left.checked_add(right),
        "arith.subi" => left.checked_sub(right),
        "arith.muli" => left.checked_mul(right),
        "arith.divsi" => left.checked_div(right),
        "arith.remsi" => left.checked_rem(right),
        "arith.shli" => (0..63).contains(&right).then(|| left.checked_mul(1 << right))?,
        "arith.maxsi" => Some(left.max(right)),
        "arith.minsi" => Some(left.min(right)),
        _ => None,
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $names:expr;)*) => {$(
        impl<'m, T: Operand<'m>> ops::$trait<T> for Number<'m> {
            type Output = Number<'m>;

            fn $method(self, other: T) -> Number<'m> {
                self.arith($names, other)
            }
        }
    )*};
}

operators! {
    Add add ["addf", "addi", "addi"];
    Sub sub ["subf", "subi", "subi"];
    Mul mul ["mulf", "muli", "muli"];
    Div div ["divf", "divsi", "divui"];
    Rem rem ["remf", "remsi", "remui"];
    Shl shl ["shli"; 3];
    Shr shr ["shrsi", "shrsi", "shrui"];
    BitAnd bitand ["andi"; 3];
    BitOr bitor ["ori"; 3];
    BitXor bitxor ["xori"; 3];
}
