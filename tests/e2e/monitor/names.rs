//! The files and the page that name metrics agree with the daemon.

use crate::{
    away_from_its_fleet, monitored_in,
    tenants::{kiln, token},
};
use kiln_tests::Sandbox;
use std::collections::BTreeSet;

const ALERTS: &str = include_str!("../../../deploy/monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../../deploy/monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../../docs/monitoring.md");

fn words<'a>(text: &'a str, start: &str) -> BTreeSet<&'a str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with(start)).collect()
}

/// Those of tenants, namespaces and credentials exist only where there is one.
fn metrics_with_rows() -> String {
    let sandbox = Sandbox::new();
    let root = token(&sandbox, "root --may admin --expires 90d");
    let daemon = monitored_in(sandbox, &["--tokens", "tokens"]);
    kiln(&daemon, &root, "exec --in tokens --out out -- touch out").ok();
    daemon.get("/metrics", &["--oauth2-bearer", &root]).body
}

#[test]
fn every_metric_that_is_named_exists_and_every_one_is_in_the_manual() {
    let shared = Sandbox::new();
    let (daemon, _nats) = away_from_its_fleet(&shared);
    let text = daemon.get("/metrics", &[]).body + &metrics_with_rows();
    let served = words(&text, "kiln_");
    for file in [ALERTS, DASHBOARD, MANUAL] {
        let named = words(file, "kiln_");
        assert!(named.len() > 10 && named.is_subset(&served), "{:?}", named.difference(&served));
    }
    for name in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(MANUAL.contains(&format!("`{name}`")), "{name} is not in the manual");
    }
    // That word alone is the gRPC service.
    assert_eq!(words(ALERTS, "Kiln"), &words(MANUAL, "Kiln") - &["Kiln"].into());
}
