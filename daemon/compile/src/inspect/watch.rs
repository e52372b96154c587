//! Collecting what the jobs of an inspected compile have logged.

use super::report::Report;
use kiln_proto::{
    CHUNK_BYTES,
    v1::{InspectEnd, InspectOptions, InspectResponse, Remark, Stage},
    worker::{self, EVENTS_FILE, Event, Job, Message, SourceMap, job::Step},
};
use kiln_store::{Body, Scratch, blocking};
use prost::Message as _;
use std::{
    fs::File,
    io::{self, BufReader, Read},
    iter,
    path::Path,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

/// A job is not trusted to keep to the limits, so no more than this is read of its log.
const MAX_LOG_BYTES: u64 = 2 * worker::MAX_IR_BYTES;
const MAX_EVENT_BYTES: u64 = 2 * CHUNK_BYTES as u64;

/// On the jobs of a module, or of one of its units.
#[derive(Clone)]
pub struct Watch {
    shared: Arc<Shared>,
    unit: Option<Arc<(u32, worker::Unit)>>,
}

struct Shared {
    options: InspectOptions,
    map: OnceLock<SourceMap>,
    /// Then no job need print any more.
    is_full_of_ir: AtomicBool,
    /// `None` once it is finished.
    report: Mutex<Option<Report>>,
}

pub struct JobLog {
    file: File,
    started: Instant,
}

impl Watch {
    pub(super) fn new(options: InspectOptions, scratch: &Scratch) -> Watch {
        let (report, (map, is_full_of_ir)) = (Mutex::new(Some(Report::new(scratch))), Default::default());
        Watch { shared: Arc::new(Shared { options, map, is_full_of_ir, report }), unit: None }
    }

    /// Once the input has been parsed.
    pub(super) fn place_with(&self, map: SourceMap) {
        self.shared.map.get_or_init(|| map);
    }

    /// The unit that imports a model is a part of its parsing.
    pub fn of_unit(&self, index: usize, unit: &worker::Unit) -> Watch {
        let unit = self.shared.map.get().map(|_| Arc::new((index as u32, unit.clone())));
        Watch { shared: self.shared.clone(), unit }
    }

    /// Asks a job for a log. The daemon keeps the file open, so it does not matter what the job does to the name.
    pub fn begin(&self, job: &mut Job) -> io::Result<JobLog> {
        let Shared { options, is_full_of_ir, .. } = &*self.shared;
        let ir = options.ir && job.step() != Step::Link && !is_full_of_ir.load(Relaxed);
        job.inspect = Some(InspectOptions { ir, ..*options });
        Ok(JobLog {
            file: File::create_new(Path::new(&job.scratch).join(EVENTS_FILE))?,
            started: Instant::now(),
        })
    }

    /// Adds the log of a job that has ended, in whichever way, to the report.
    pub async fn record(&self, log: JobLog) -> io::Result<()> {
        let (watch, seconds) = (self.clone(), log.started.elapsed().as_secs_f64());
        blocking(move || {
            let mut report = watch.shared.report.lock().unwrap();
            report.as_mut().map_or(Ok(()), |report| watch.copy(log.file, seconds, report))
        })
        .await
    }

    fn copy(&self, log: File, mut seconds_left: f64, report: &mut Report) -> io::Result<()> {
        let (mut log, mut unfinished) = (BufReader::new(log.take(MAX_LOG_BYTES)), None);
        let unit = self.unit.as_ref().map(|unit| unit.0);
        for event in iter::from_fn(|| next_event(&mut log)) {
            report.lacks_ir |= event.lacks_ir;
            report.lacks_remarks |= event.lacks_remarks;
            match event.report.unwrap_or_default() {
                InspectResponse { stage: Some(stage), .. } if event.is_beginning => unfinished = Some(stage),
                InspectResponse { stage: Some(stage), .. } => {
                    (unfinished, seconds_left) = (None, seconds_left - stage.seconds);
                    report.add_stage(Stage { unit, ..stage })?;
                }
                InspectResponse { remark: Some(remark), .. } => {
                    if let Some(remark) = self.placed(remark, event.message.unwrap_or_default(), event.other)
                    {
                        report.add_remark(remark)?;
                    }
                }
                InspectResponse { ir, .. } => report.add_ir(ir)?,
            }
        }
        self.shared.is_full_of_ir.store(report.is_full_of_ir(), Relaxed);
        let died = |stage| Stage { unit, seconds: seconds_left.max(0.0), failed: true, ..stage };
        unfinished.map_or(Ok(()), |stage| report.add_stage(died(stage)))
    }

    /// `None` for a remark on code of kiln's own.
    fn placed(&self, remark: Remark, message: Message, other: Option<Message>) -> Option<Remark> {
        let map = self.shared.map.get()?;
        let locate = |message: Message| {
            map.locate(&self.unit.as_ref().map(|unit| unit.1.anchor(&message)).unwrap_or(message))
        };
        let is_users = match &self.unit {
            Some(unit) => unit.1.anchor(&message).anchor > 0,
            None => message.anchor > 0,
        };
        let mut at = locate(message);
        match other.map(locate).filter(|other| other.line > 0) {
            Some(other) if other.file == at.file => at.message += &format!(" at line {}", other.line),
            Some(other) if !other.file.is_empty() => {
                at.message += &format!(" at {}:{}", other.file, other.line)
            }
            _ => {}
        }
        (is_users || at.line > 0 || !remark.figures.is_empty()).then_some(Remark {
            message: at.message,
            file: at.file,
            line: at.line,
            column: at.column,
            ..remark
        })
    }

    pub(super) async fn finish(self, end: InspectEnd) -> io::Result<Body> {
        blocking(move || self.shared.report.lock().unwrap().take().expect("it is finished once").finish(end))
            .await
    }
}

/// `None` at the end of the log, or of what a job that died has left whole.
fn next_event(log: &mut impl Read) -> Option<Event> {
    let mut length = [0; 4];
    log.read_exact(&mut length).ok()?;
    let length = Some(u32::from_le_bytes(length)).filter(|&length| u64::from(length) <= MAX_EVENT_BYTES)?;
    let mut bytes = vec![0; length as usize];
    log.read_exact(&mut bytes).ok()?;
    Event::decode(bytes::Bytes::from(bytes)).ok()
}
