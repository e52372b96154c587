//! Lets a user see inside a job.
//!
//! A job is a series of named *stages*. It always keeps its [`position`] among them where a crash cannot lose it. Only
//! where the daemon asks does it also write a [`log`] of them, with their IR and with [`remarks`].

mod log;
mod loops;
pub mod position;
pub mod remarks;
pub mod stock;
mod text;

pub use log::{aside, finish, start, wants_ir};
pub use loops::{keep_anchors, remark_on_loops};
pub use text::{Code, Ir, Text};

use crate::report::Result;
use kiln_proto::v1::StockRun;
use std::cell::RefCell;

/// So many of a module's functions are named, with so many characters each.
const NAMED_FUNCTIONS: usize = 6;
const NAME_CHARS: usize = 50;

thread_local! {
    static STAGE: RefCell<String> = const { RefCell::new(String::new()) };
}

/// A stage that has begun. One that fails is not ended, so that the job's position stays in it.
#[must_use]
pub struct Stage {
    outer: String,
}

impl Stage {
    /// A stage that a stock tool can repeat on `before`.
    pub fn of_upstream(name: &str, before: &impl Ir, stock: impl FnOnce() -> StockRun) -> Stage {
        Stage { outer: switch(name, before, || Some(stock())) }
    }

    pub fn end(self, after: &impl Ir) {
        switch(&self.outer, after, || None);
    }
}

/// Goes on in the stage `name`, and gives the name of the one that left `ir`.
fn switch(name: &str, ir: &impl Ir, stock: impl FnOnce() -> Option<StockRun>) -> String {
    log::with(|log| log.switch(name, ir, stock()));
    position::set_stage(name);
    STAGE.replace(name.into())
}

/// One of kiln's own stages, which changes `ir`.
pub fn stage<M: Ir, T>(name: &str, ir: &mut M, work: impl FnOnce(&mut M) -> Result<T>) -> Result<T> {
    let stage = Stage { outer: switch(name, ir, || None) };
    work(ir).inspect(|_| stage.end(ir))
}

/// A stage that has no IR to show at its start and its end.
pub fn phase<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    stage(name, &mut (), |()| work())
}

/// Names what the stages from here on work on, and shows it.
pub fn input(code: &impl Code) {
    let functions = code.functions();
    let short = |name: &String| format!("`{name:.NAME_CHARS$}`");
    let mut names = Vec::from_iter(functions.iter().take(NAMED_FUNCTIONS).map(short)).join(", ");
    if functions.len() > NAMED_FUNCTIONS {
        names += &format!(" and {} more", functions.len() - NAMED_FUNCTIONS);
    }
    position::set_functions(functions.len(), &names);
    log::with(|log| log.functions = names.replace('`', ""));
    remarks::note_places(code);
    show(code);
}

/// Shows what the current stage has made so far.
pub fn show(ir: &impl Ir) {
    switch(&STAGE.take(), ir, || None);
}
