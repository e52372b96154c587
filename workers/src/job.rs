//! One job, from its message to its reply.

use crate::{
    backend, front,
    link::plan::Parts,
    lower::Input,
    partition,
    report::{self, Failure, Result},
};
use bytes::Bytes;
use kiln_proto::{
    Kind, Settings, Target,
    worker::{Job, Reply, job::Step},
};
use std::{collections::HashSet, path::PathBuf};

/// What is asked for, apart from the module.
pub struct Request {
    pub target: Target,
    pub kind: Kind,
    pub settings: Settings,
    /// What locations call the input. It is only the user's name for it with `-g`.
    pub input_name: String,
    pub scratch: PathBuf,
    /// Set for a unit: the private functions and globals that it shares with other units, as definitions or declarations.
    pub hidden: Option<HashSet<String>>,
}

impl Request {
    pub fn is_unit(&self) -> bool {
        self.hidden.is_some()
    }
}

/// The reply's payload is in parts, so that large constants need not be copied into it.
pub fn run(job: &Job, payload: Vec<u8>) -> (Reply, Vec<Bytes>) {
    attempt(job, payload).unwrap_or_else(|failure| (refusal(failure), Vec::new()))
}

pub fn refusal(failure: Failure) -> Reply {
    let failure = failure.traced();
    Reply { status: failure.status.into(), messages: failure.messages, ..Default::default() }
}

fn attempt(job: &Job, payload: Vec<u8>) -> Result<(Reply, Vec<Bytes>)> {
    let target: Target = job.target.parse()?;
    let mut request = Request {
        kind: Kind::for_family(&job.kind, target.family())?,
        settings: Settings::new(&job.options.clone().unwrap_or_default(), target.family())?,
        input_name: if job.input_name.is_empty() { "input".into() } else { job.input_name.clone() },
        scratch: job.scratch.clone().into(),
        hidden: None,
        target,
    };
    // A wrong target is reported before anything about the input.
    backend::check(&request.target)?;
    let mut reply = Reply::default();
    let payload = match job.step() {
        Step::Canonicalize => {
            let (form, source_map) = front::make(payload, &request)?;
            reply.source_map = Some(source_map);
            vec![form.into()]
        }
        Step::Outline => {
            reply.outline = Some(front::outline(&front::open(payload, &request)?));
            Vec::new()
        }
        Step::Lower => lower_or_cut(payload, &request, &mut reply)?,
        Step::LowerUnit => {
            let input = partition::open(&payload, &mut request)?;
            answer(backend::lower(input, &request)?, &mut reply)
        }
        Step::Link => answer(backend::link(Parts::read(&job.pieces, payload)?, &request)?, &mut reply),
    };
    report::check()?;
    reply.messages = report::take();
    Ok((reply, payload))
}

fn lower_or_cut(form: Vec<u8>, request: &Request, reply: &mut Reply) -> Result<Vec<Bytes>> {
    let form = front::open(form, request)?;
    reply.outline = Some(front::outline(&form));
    form.anchor(request);
    let (input, left_out) = Input::of(form, request)?;
    let payload = match partition::cut(&input, request) {
        Some((cut, payload)) => {
            reply.cut = Some(cut);
            payload
        }
        None => answer(backend::lower(input, request)?, reply),
    };
    reply.manifest.get_or_insert_default().left_out = left_out;
    Ok(payload)
}

fn answer(artifact: backend::Artifact, reply: &mut Reply) -> Vec<Bytes> {
    reply.manifest = Some(artifact.manifest);
    vec![artifact.bytes.into()]
}
