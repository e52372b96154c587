//! `kiln compile --dump-stages`, `--timings` and `--remarks`.

use crate::{terminal, timings::Timing};
use clap::ValueHint;
use kiln::{Client, Error, Fault, Inspect, Module, Receipt, Request, printable, v1};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "Seeing inside the compile (it is made once more for these)")]
pub struct InspectFlags {
    /// Write the IR after each stage, and a script that repeats upstream's stages under stock tools
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    dump_stages: Option<PathBuf>,

    /// Print time and peak memory by stage and by unit
    #[arg(long)]
    timings: bool,

    /// Say what was fused, tiled or vectorized and why not, and what each GPU kernel uses
    #[arg(long)]
    remarks: bool,
}

/// What was asked for, as fields of a line of `--json`.
#[derive(Default, serde::Serialize)]
pub struct Seen {
    #[serde(skip_serializing_if = "Option::is_none")]
    stages: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timings: Option<Vec<Timing>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remarks: Option<Vec<v1::Remark>>,
    #[serde(skip)]
    warnings: Vec<String>,
}

impl InspectFlags {
    /// `compiled` is how the request itself went. In a batch, `output` gives its name to a folder for the stages.
    pub async fn inspect(
        &self,
        client: &Client,
        request: &Request,
        compiled: &Result<Receipt, Error>,
        output: Option<&Path>,
    ) -> Result<Seen, Error> {
        use Fault::*;
        let has_run = compiled
            .as_ref()
            .err()
            .is_none_or(|error| matches!(error.fault, Input | Crash | Timeout | OutOfMemory | Toolchain));
        if !has_run || !(self.dump_stages.is_some() || self.timings || self.remarks) {
            return Ok(Seen::default());
        }
        let mut wanted = Inspect::default();
        wanted.remarks = self.remarks;
        wanted.stages_in = self.dump_stages.as_ref().map(|dir| match output.and_then(Path::file_name) {
            Some(name) => dir.join(name).with_added_extension("stages"),
            None => dir.clone(),
        });
        let mut inspection = match client.inspect(request, &wanted).await {
            Ok(inspection) => inspection,
            // The compile's own error matters more.
            Err(error) if compiled.is_err() => {
                return Ok(Seen { warnings: vec![error.message], ..Default::default() });
            }
            Err(error) => return Err(error),
        };
        for remark in inspection.remarks.iter_mut().filter(|remark| remark.file.is_empty()) {
            remark.file = request.module.name().into();
        }
        Ok(Seen {
            stages: wanted.stages_in.map(|dir| dir.to_string_lossy().into()),
            timings: self.timings.then(|| Timing::of(&inspection.stages)),
            remarks: self.remarks.then_some(inspection.remarks),
            warnings: warnings(inspection.end, compiled.as_ref().ok().map(|receipt| &receipt.manifest)),
        })
    }
}

fn warnings(end: v1::InspectEnd, made: Option<&v1::Manifest>) -> Vec<String> {
    let difference = match made {
        Some(_) if !end.fault.is_empty() => Some(format!("failed: {}", end.message)),
        Some(made) if made.key != end.key => Some("had another toolchain than the artifact".into()),
        Some(made) if made.digest != end.digest => {
            Some("gave other bytes than the artifact has; try --check".into())
        }
        None if end.fault.is_empty() => Some("did not fail".into()),
        _ => None,
    };
    let left_out = end.left_out.into_iter().map(|what| format!("the report lacks {what}"));
    difference.map(|how| format!("the compile that is shown {how}")).into_iter().chain(left_out).collect()
}

impl Seen {
    /// `title` names the input and the target, where a command has several.
    pub fn report(&self, module: &Module, title: Option<String>) {
        let mut lines = Vec::new();
        for v1::Remark { message, file, line, column, .. } in self.remarks.iter().flatten().cloned() {
            lines.push(module.render(&v1::Diagnostic {
                severity: "remark".into(),
                message,
                file,
                line,
                column,
            }));
        }
        lines.extend(self.timings.as_deref().map(Timing::tables));
        if !lines.is_empty() {
            let title = title.as_ref().map(|title| format!("{}:\n", printable(title)));
            terminal::report(&(title.unwrap_or_default() + &lines.join("\n")));
        }
        let which = title.map(|title| title + ": ").unwrap_or_default();
        self.warnings.iter().for_each(|warning| terminal::say("warning", &format!("{which}{warning}")));
    }
}
