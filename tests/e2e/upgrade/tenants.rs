//! The last release knows no tenants, and takes only the default one's jobs.

use crate::{
    block_on, compile,
    fleet::{Fleet, PATIENT},
    kernel, old_node, request,
    tokens::{Tokens, client_with},
};
use async_nats::jetstream;
use futures_util::TryStreamExt;

#[test]
#[ignore = "needs the last release: make test-upgrade"]
fn a_node_of_the_last_release_gets_no_tenants_job() {
    let (fleet, tokens) = (Fleet::start(PATIENT), Tokens::new());
    let token = tokens.add("team", &[]);
    let (old, front) = (old_node(&fleet, "1"), fleet.node(&tokens.flags("0")));
    let refusal = block_on(client_with(&front, &token).compile(&request(kernel(0)))).unwrap_err();
    assert!(refusal.to_string().contains("a release that knows tenants"), "{refusal}");

    // Nor does it get one that lies in its own toolchain's queue.
    let planted = block_on(async {
        let nats = jetstream::new(async_nats::connect(fleet.nats[0].address.to_string()).await.unwrap());
        let queues: Vec<_> =
            nats.get_stream("kiln_v1_jobs").await.unwrap().consumer_names().try_collect().await.unwrap();
        for queue in &queues {
            let subject = format!("kiln.v1.job.{queue}.team.{}", "0".repeat(64));
            nats.publish(subject, "job".into()).await.unwrap().await.unwrap();
        }
        queues.len() as u64
    });
    assert_eq!(compile(&front, &kernel(0)).ok().outcome(), "compiled");
    kiln_tests::wait_until("only those are left", || fleet.stream("kiln_v1_jobs").state.messages == planted);
    assert!(planted > 0 && !old.log().contains("dropping a job"));

    let new = fleet.node(&tokens.flags("1"));
    block_on(client_with(&new, &token).compile(&request(kernel(1)))).unwrap();
    assert_eq!((old.stat("jobs_pulled"), new.stat("compiles")), (1, 1));
}
