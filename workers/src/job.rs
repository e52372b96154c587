//! One job, from its message to its reply.

use crate::{
    backend,
    front::{self, Canonical, Made},
    inspect::{self, phase},
    link::plan::Parts,
    lower::Input,
    partition::{self, Partition},
    program,
    report::{self, Failure, Result},
};
use bytes::Bytes;
use kiln_proto::{
    Hasher, Kind, ProgramSettings, Settings, Target,
    worker::{Cut, Job, Reply, job::Step, reply::Status},
};
use std::{collections::HashSet, path::PathBuf};

/// What is asked for, apart from the module.
#[derive(Clone)]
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

    pub fn program(&self) -> &ProgramSettings {
        self.settings.program.as_ref().expect("the kind is `program`")
    }
}

/// The reply's payload is in parts, so that large constants need not be copied into it.
pub fn run(job: &Job, payload: Vec<u8>) -> (Reply, Vec<Bytes>) {
    let result = attempt(job, payload);
    inspect::finish(result.is_err()).and(result).unwrap_or_else(|failure| (refusal(failure), Vec::new()))
}

pub fn refusal(failure: Failure) -> Reply {
    let mut failure = failure.traced();
    if failure.status == Status::Crash
        && let Some(position) = inspect::position::own()
        && let Some(first) = failure.messages.first_mut().and_then(|first| first.diagnostic.as_mut())
    {
        first.message += &format!(", {position}");
    }
    Reply { status: failure.status.into(), messages: failure.messages, ..Default::default() }
}

fn attempt(job: &Job, payload: Vec<u8>) -> Result<(Reply, Vec<Bytes>)> {
    let target: Target = job.target.parse()?;
    let kind = Kind::for_family(&job.kind, target.family())?;
    let request = Request {
        kind,
        settings: Settings::for_output(&job.options.clone().unwrap_or_default(), &target, kind)?,
        input_name: if job.input_name.is_empty() { "input".into() } else { job.input_name.clone() },
        scratch: job.scratch.clone().into(),
        hidden: None,
        target,
    };
    // A wrong target is reported before anything about the input.
    backend::check(&request.target)?;
    request.settings.program.iter().try_for_each(|program| backend::check(&program.host))?;
    if let Some(options) = job.inspect {
        inspect::start(options, &request);
    }
    let stage = match job.step() {
        Step::Canonicalize | Step::Join | Step::Outline => "parse",
        Step::Lower | Step::LowerUnit => "input",
        Step::Link => "link",
    };
    phase(stage, || take_step(job, payload, request))
}

fn take_step(job: &Job, payload: Vec<u8>, mut request: Request) -> Result<(Reply, Vec<Bytes>)> {
    let (mut reply, is_program) = (Reply::default(), request.kind == Kind::Program);
    let payload = match job.step() {
        Step::Canonicalize => made(front::make(payload, &request)?, &mut reply),
        Step::Join => made(front::join(payload, &request)?, &mut reply),
        Step::Outline => {
            reply.outline = Some(front::outline(&front::open(payload, &request)?));
            Vec::new()
        }
        Step::Lower => lower_or_cut(payload, &request, &mut reply)?,
        Step::LowerUnit => {
            let (header, module) = partition::open(&payload)?;
            let artifact = if is_program {
                program::unit::lower(header, module, &request)?
            } else {
                request.hidden = Some(header.hidden.iter().cloned().collect());
                backend::lower(partition::read(header, module, &request)?, &request)?
            };
            answer(artifact, &mut reply)
        }
        Step::Link if is_program => {
            let (manifest, file) = program::link(Parts::read(&job.pieces, payload)?, &request)?;
            reply.manifest = Some(manifest);
            file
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
    inspect::input(&form);
    let (payload, left_out) = match form {
        Canonical::Mlir(module) if request.kind == Kind::Program => {
            let (partition, left_out) = phase("fuse-and-cut", || program::cut(module, request))?;
            (in_units(partition, reply), left_out)
        }
        form => phase("find-kernels", || {
            let (input, left_out) = Input::of(form, request)?;
            if let Input::Mlir(module, _) = &input {
                inspect::remarks::on_lack_of_fusion(module);
            }
            Ok(match phase("cut", || Ok(partition::cut(&input, request)))? {
                Some(partition) => (in_units(partition, reply), left_out),
                None => (answer(backend::lower(input, request)?, reply), left_out),
            })
        })?,
    };
    reply.manifest.get_or_insert_default().left_out = left_out;
    Ok(payload)
}

fn made(made: Made, reply: &mut Reply) -> Vec<Bytes> {
    match made {
        Made::Form(form, source_map) => {
            reply.source_map = Some(source_map);
            vec![form.into()]
        }
        Made::Model(unit, weights) => {
            let ((cut, forms), mut hasher) = (partition::write(vec![unit]), Hasher::default());
            weights.iter().for_each(|bytes| hasher.update(bytes));
            reply.cut = Some(Cut { weights_digest: hasher.digest().as_bytes().to_vec(), ..cut });
            [vec![forms], weights].concat()
        }
    }
}

fn in_units(Partition { units, mut plan, data }: Partition, reply: &mut Reply) -> Vec<Bytes> {
    plan.hidden.extend(units.iter().flat_map(|unit| unit.header.hidden.clone()));
    let (cut, forms) = partition::write(units);
    reply.cut = Some(cut);
    [vec![forms], plan.with_data(data)].concat()
}

fn answer(artifact: backend::Artifact, reply: &mut Reply) -> Vec<Bytes> {
    reply.manifest = Some(artifact.manifest);
    vec![artifact.bytes.into()]
}
