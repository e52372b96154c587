// The heading, the notices and the figures.

const MAX_EXPIRING = 10;

function describeExpiry({ kind, name, seconds_left: left }) {
  return `The ${kind} ${name} ${left > 0 ? `expires in ${age(left)}` : `expired ${age(-left)} ago`}.`;
}

function drawNotices() {
  const { stats } = report.node;
  const unless = (state, what) => state && state !== "ok" && `${what} is ${state}`;
  const expiring = stats.expiring.toSorted((a, b) => a.seconds_left - b.seconds_left);
  const silent = report.fleet.nodes.filter((node) => !node.stats).length;
  const notices = [
    report.unconfined && `Workers are not confined: ${report.unconfined}`,
    stats.store_outage && `Nothing is being stored: ${stats.store_outage}`,
    stats.failed_checks && `${counted(stats.failed_checks, "hit")} differed from a fresh compile; see the log.`,
    unless(stats.nats, "NATS"),
    unless(stats.shared_store, "The shared store"),
    silent && `${counted(silent, "node")} of the fleet did not answer.`,
    ...expiring.slice(0, MAX_EXPIRING).map(describeExpiry),
    expiring.length > MAX_EXPIRING && `And ${number(expiring.length - MAX_EXPIRING)} more expire; kiln doctor lists them.`,
  ];
  show("notices", ...notices.filter(Boolean).map((text) => html("p", { class: "notice" }, text)));
}

function drawSummary() {
  const { name, version, stats } = report.node;
  const { token } = report.viewer;
  const viewer = [token && `signed in as ${token}`, stats.tenant && `tenant ${stats.tenant}`];
  show("name", name);
  show("about", [`Version ${version}`, `up ${age(stats.uptime_seconds)}`, ...viewer].filter(Boolean).join(" · "));
  const daemons = [
    ["Compiles", number(stats.compiles), `${counted(stats.failures, "failure")}, ${counted(stats.crashes, "crash", "crashes")}`],
    ["Queue", number(stats.queued), `of ${number(report.max_queue)}, ${number(stats.refusals)} refused`],
  ];
  // A tenant is not told how busy the daemon is, and a 0 would be false.
  const own = [["Failures", number(stats.failures), `and ${number(stats.refusals)} refused`]];
  const figures = [
    ["Hit rate", percent(stats.hits, stats.requests), `${number(stats.hits)} of ${counted(stats.requests, "request")}`],
    ["Time saved", duration(stats.seconds_saved), "of compiling, by hits"],
    ...(stats.tenant ? own : daemons),
    ["Store", bytes(stats.disk_bytes), `of ${bytes(stats.max_disk_bytes)}`],
    ["Entries", number(stats.entries), `${number(stats.evictions)} evicted for room, ${number(stats.removals)}\u00a0on\u00a0request`],
  ];
  const card = ([label, value, note]) =>
    html("div", {}, html("dt", {}, label), html("dd", { class: "figure" }, value), html("dd", { class: "faint" }, note));
  show("figures", ...figures.map(card));
}
