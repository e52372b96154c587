//! Counting and sending an artifact, a group or a failure.

use super::calls::{Call, Messages, Reply};
use futures_util::stream::{self, StreamExt};
use kiln_cluster::Memoized;
use kiln_compile::Answer;
use kiln_proto::{
    Failure, Fault,
    v1::{ArtifactResponse, Manifest, Outcome},
};
use kiln_store::Body;
use tonic::Response;

/// Counts, logs and sends the result of a request to compile.
pub fn respond(result: Result<Memoized<Answer>, Failure>, call: Call) -> Reply<Messages<ArtifactResponse>> {
    let counters = &*call.counters;
    match result {
        Ok(Memoized { value: Answer { artifact, warnings }, outcome }) => {
            let (units, units_compiled) = artifact.units(outcome);
            let (manifest, body) = artifact.into_parts();
            counters.count_answer(outcome, manifest.compile_seconds);
            log(&manifest, outcome);
            let head =
                ArtifactResponse { diagnostics: warnings, units, units_compiled, ..head(manifest, outcome) };
            Ok(Response::new(send(head, &body, call)))
        }
        // Clients repeat these until there is room, which would drown the hit rate and the log.
        Err(failure @ Failure { fault: Fault::Busy, .. }) => {
            counters.refusals.add(1);
            Err(failure.into())
        }
        Err(failure) => {
            counters.requests.add(1);
            counters.failures.add(1);
            tracing::info!(fault = failure.fault.name(), summary = ?failure.summary, "failed");
            send_failure(failure)
        }
    }
}

/// For a request that has its answer.
pub fn log(manifest: &Manifest, outcome: Outcome) {
    let Manifest { key, target, kind, size, compile_seconds, .. } = manifest;
    match outcome {
        Outcome::Hit => tracing::debug!(key, target, kind, size, "hit"),
        Outcome::Joined => tracing::debug!(key, target, kind, size, "joined"),
        _ => tracing::info!(key, target, kind, size, seconds = compile_seconds, "compiled"),
    }
}

/// The first message of an answer, without its data.
pub fn head(manifest: Manifest, outcome: Outcome) -> ArtifactResponse {
    ArtifactResponse { manifest: Some(manifest), outcome: outcome.into(), ..Default::default() }
}

pub fn send(mut head: ArtifactResponse, body: &Body, call: Call) -> Messages<ArtifactResponse> {
    let replying = call.into_reply();
    let messages = body.pieces().map(move |piece| {
        let _until_the_last_piece = &replying;
        let data = piece
            .map_err(|error| Fault::Unavailable.to_status(format!("cannot read the artifact: {error}")))?;
        Ok(ArtifactResponse { data, ..std::mem::take(&mut head) })
    });
    messages.boxed()
}

fn send_failure(mut failure: Failure) -> Reply<Messages<ArtifactResponse>> {
    let diagnostics: Vec<_> = failure.messages.drain(..).filter_map(|message| message.diagnostic).collect();
    if diagnostics.is_empty() {
        return Err(failure.into());
    }
    let messages = [Ok(ArtifactResponse { diagnostics, ..Default::default() }), Err(failure.into())];
    Ok(Response::new(stream::iter(messages).boxed()))
}
