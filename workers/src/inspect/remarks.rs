//! What was done to the user's ops, and why not. No message is even formatted unless remarks were asked for.

use super::{Code, log};
use crate::{
    ir::mlir::{Module, Op},
    report::Place,
};
use kiln_proto::{
    Digest,
    v1::{self, InspectResponse},
    worker::{Event, MAX_REMARKS},
};
use prost::Message;
use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
};

thread_local! {
    static PLACES: RefCell<HashMap<String, Place>> = RefCell::default();
    static SUBJECT: RefCell<Subject> = RefCell::default();
    static GENERATED: RefCell<Vec<Place>> = const { RefCell::new(Vec::new()) };
    static MADE: RefCell<HashSet<Digest>> = RefCell::default();
}

/// As in [`v1::Remark`].
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Fused,
    NotFused,
    Tiled,
    NotTiled,
    Vectorized,
    NotVectorized,
    Loop,
    Dispatch,
    Kernel,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Fused => "fused",
            Kind::NotFused => "not-fused",
            Kind::Tiled => "tiled",
            Kind::NotTiled => "not-tiled",
            Kind::Vectorized => "vectorized",
            Kind::NotVectorized => "not-vectorized",
            Kind::Loop => "loop",
            Kind::Dispatch => "dispatch",
            Kind::Kernel => "kernel",
        }
    }
}

/// An op as the user wrote it.
#[derive(Clone, Default)]
pub struct Subject {
    pub name: String,
    pub place: Place,
}

impl Subject {
    pub fn of(op: Op) -> Subject {
        Subject { name: op.location().original_op().unwrap_or(op.name().into()), place: op.place() }
    }

    /// `what` goes on from the op's name, and may end in words that lead to the `other` op.
    pub fn remark(&self, kind: Kind, what: &str, other: Option<&Subject>) {
        let named = other.map(|other| format!(" `{}`", other.name)).unwrap_or_default();
        let message = format!("`{}` {what}{named}", self.name);
        let remark = v1::Remark { kind: kind.name().into(), ..Default::default() };
        emit(remark, self.place.clone(), &message, other.map(|other| other.place.clone()));
    }
}

pub fn are_wanted() -> bool {
    log::with(|log| log.options.remarks) == Some(true)
}

pub fn on_op(op: Op, kind: Kind, what: impl FnOnce() -> String) {
    if are_wanted() {
        Subject::of(op).remark(kind, &what(), None);
    }
}

/// Chooses the op that [`on_subject`] is about, for code that writes a kernel and knows no ops.
pub fn set_subject(subject: impl FnOnce() -> Subject) {
    if are_wanted() {
        SUBJECT.set(subject());
    }
}

pub fn on_subject(kind: Kind, what: impl FnOnce() -> String) {
    if are_wanted() {
        SUBJECT.with_borrow(|subject| subject.remark(kind, &what(), None));
    }
}

/// kiln has written the loops of the op at `place`, and says itself what they are. That LLVM leaves some of them, such
/// as those for edges, would only mislead.
pub fn note_generated(place: impl FnOnce() -> Place) {
    if are_wanted() {
        GENERATED.with_borrow_mut(|places| places.push(place()));
    }
}

pub(super) fn note_places(code: &impl Code) {
    if are_wanted() {
        PLACES.with_borrow_mut(|places| places.extend(code.places()));
    }
}

fn place_of(function: &str) -> Place {
    PLACES.with_borrow(|places| places.get(function).cloned()).unwrap_or_default()
}

/// Without a `place`, it is at the function's.
pub(super) fn in_function(function: &str, place: Option<Place>, kind: Kind, message: &str) {
    let remark = v1::Remark { kind: kind.name().into(), function: function.into(), ..Default::default() };
    let place = place.unwrap_or_else(|| place_of(function));
    if kind == Kind::Vectorized || !GENERATED.with_borrow(|places| places.contains(&place)) {
        emit(remark, place, message, None);
    }
}

/// `uses` says in words what `figures` has.
pub fn on_kernel(name: &str, uses: &str, figures: &[(&str, u64)]) {
    let figures = figures.iter().map(|&(name, number)| (name.into(), number)).collect();
    let remark =
        v1::Remark { kind: Kind::Kernel.name().into(), function: name.into(), figures, ..Default::default() };
    emit(remark, place_of(name), &format!("the kernel `{name}` {uses}"), None);
}

/// Outside a program nothing is fused. This says so where something might have been.
pub fn on_lack_of_fusion(module: &Module) {
    let is_loop_nest =
        |op: Op| matches!(op.dialect(), "linalg" | "tosa") && !op.is("tosa.const") && !op.is("linalg.fill");
    for op in if are_wanted() { module.op().walk() } else { Vec::new() } {
        if let [result] = op.results()[..]
            && is_loop_nest(op)
            && result.ty().is_tensor()
            && matches!(result.uses()[..], [(user, _)] if is_loop_nest(user))
        {
            on_op(op, Kind::NotFused, || "is not fused: only `--emit program` fuses ops".into());
        }
    }
}

/// Each is made once. Inlining, unrolling and lowering leave many copies of an op.
fn emit(mut remark: v1::Remark, place: Place, message: &str, other: Option<Place>) {
    remark.function.truncate(remark.function.floor_char_boundary(2000));
    let event = Event {
        report: Some(InspectResponse { remark: Some(remark), ..Default::default() }),
        message: Some(place.message("remark", message)),
        other: other.map(|other| other.message("", "")),
        ..Default::default()
    };
    let digest = Digest::of(&event.encode_to_vec());
    match MADE.with_borrow_mut(|made| made.insert(digest).then_some(made.len())) {
        Some(..=MAX_REMARKS) => log::with(|log| log.write(event)),
        Some(_) => log::with(|log| {
            log.options.remarks = false;
            log.write(Event { lacks_remarks: true, ..Default::default() })
        }),
        None => None,
    };
}
