//! The events of a job that is inspected. Each is written at once, so that a job that dies leaves those before.

#![allow(unsafe_code)]

use super::{Ir, STAGE};
use crate::{job::Request, report::Result, sandbox::broker};
use kiln_proto::{
    CHUNK_BYTES, Digest,
    v1::{InspectOptions, InspectResponse, Stage, StockRun},
    worker::{self, EVENTS_FILE, Event, MAX_IR_BYTES, MAX_STAGE_IR_BYTES},
};
use std::{
    cell::RefCell,
    collections::HashMap,
    fs::File,
    io::{self, Write},
    time::Instant,
};

thread_local! {
    static LOG: RefCell<Option<Log>> = const { RefCell::new(None) };
}

pub(super) struct Log {
    /// Or why a write has failed.
    file: io::Result<File>,
    pub options: InspectOptions,
    pub has_debug_info: bool,
    pub input_name: String,
    /// As in [`Stage`].
    pub functions: String,
    /// The stage that is running, and since when.
    stage: Option<Stage>,
    since: Instant,
    /// The latest IR in each language.
    shown: HashMap<&'static str, Digest>,
    shown_bytes: u64,
}

pub fn start(options: InspectOptions, request: &Request) {
    let path = request.scratch.join(EVENTS_FILE);
    LOG.set(Some(Log {
        file: broker::call(|| File::options().append(true).open(path)),
        options,
        has_debug_info: request.settings.debug_info,
        input_name: request.input_name.clone(),
        functions: String::new(),
        stage: None,
        since: Instant::now(),
        shown: HashMap::new(),
        shown_bytes: 0,
    }));
}

/// Ends the last stage. It fails if the log is not whole.
pub fn finish(failed: bool) -> Result<()> {
    let Some(mut log) = LOG.take() else { return Ok(()) };
    log.stage.iter_mut().for_each(|stage| stage.failed = failed);
    log.end_stage(&());
    Ok(log.file.map(drop)?)
}

/// `None` unless the job is inspected. Meanwhile it seems not to be, so `work` leaves no stages.
pub(super) fn with<T>(work: impl FnOnce(&mut Log) -> T) -> Option<T> {
    let mut log = LOG.take()?;
    let result = work(&mut log);
    LOG.set(Some(log));
    Some(result)
}

pub fn wants_ir() -> bool {
    with(|log| log.options.ir) == Some(true)
}

/// Does work that only an inspection needs, and that counts for no stage.
pub fn aside<T>(work: impl FnOnce() -> T) -> Option<T> {
    with(|log| {
        let (start, stage, result) = (Instant::now(), STAGE.with_borrow(String::clone), work());
        // It may have failed in a stage of its own.
        super::switch(&stage, &(), || None);
        log.since += start.elapsed();
        result
    })
}

impl Log {
    pub fn write(&mut self, event: Event) {
        if let Ok(file) = &mut self.file
            && let Err(error) = file.write_all(&worker::delimited(&event))
        {
            self.file = Err(error);
        }
    }

    fn report(&mut self, report: InspectResponse, is_beginning: bool) {
        self.write(Event { report: Some(report), is_beginning, ..Default::default() });
    }

    /// Ends the stage that has left `ir`, and begins the next, if that has a name.
    pub fn switch(&mut self, name: &str, ir: &impl Ir, stock: Option<StockRun>) {
        self.end_stage(ir);
        if !name.is_empty() {
            let stock = stock.filter(|_| self.options.ir);
            let stage =
                Stage { name: name.into(), functions: self.functions.clone(), stock, ..Default::default() };
            self.report(InspectResponse { stage: Some(stage.clone()), ..Default::default() }, true);
            (self.stage, self.since) = (Some(stage), Instant::now());
        }
    }

    fn end_stage(&mut self, ir: &impl Ir) {
        let Some(stage) = self.stage.take() else { return };
        let (seconds, peak_bytes) = (self.since.elapsed().as_secs_f64(), peak_bytes());
        let (language, text) = self.if_changed(ir).unwrap_or_default();
        let (language, functions) = (language.into(), self.functions.clone());
        let stage = Stage { seconds, peak_bytes, language, functions, ..stage };
        self.report(InspectResponse { stage: Some(stage), ..Default::default() }, false);
        for piece in text.chunks(CHUNK_BYTES) {
            self.report(InspectResponse { ir: piece.to_vec().into(), ..Default::default() }, false);
        }
    }

    /// Once some IR is left out all the rest is, since a stock tool would be given what came before it.
    fn if_changed(&mut self, ir: &impl Ir) -> Option<(&'static str, Vec<u8>)> {
        let (language, text) = self.options.ir.then(|| ir.print(self.has_debug_info))??;
        let digest = Digest::of(&text);
        if self.shown.insert(language, digest) == Some(digest) {
            return None;
        }
        let fits = |text: &[u8]| text.len() as u64 <= MAX_STAGE_IR_BYTES;
        let text = if fits(&text) { ir.readable(text) } else { text };
        self.shown_bytes += text.len() as u64;
        if !fits(&text) || self.shown_bytes > MAX_IR_BYTES {
            self.options.ir = false;
            self.write(Event { lacks_ir: true, ..Default::default() });
            return None;
        }
        Some((language, text))
    }
}

/// Of this process, or of a tool that it has run.
fn peak_bytes() -> u64 {
    let kilobytes = [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].map(|who| {
        // SAFETY: `rusage` is plain data, which the call fills in.
        unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage.ru_maxrss as u64
        }
    });
    kilobytes[0].max(kilobytes[1]) << 10
}
