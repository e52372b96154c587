// The workers, the nodes, the tenants and the namespaces.

const MAX_SLOTS = 128;
// The daemon asks the nodes every 15 seconds.
const OLD_FLEET_SECONDS = 25;

// Only one who sees every tenant needs to be told whose a row is.
const namesTenants = (rows) => !report.node.stats.tenant && rows.some((row) => row.tenant !== "default");
const andMore = (count, shown) => count > shown.length && faint(`And ${number(count - shown.length)} more.`);

function drawWorkers() {
  const { max_workers: limit, families, stats } = report.node;
  const [busy, warm] = [stats.busy_workers, stats.workers - stats.busy_workers];
  const slot = (_, i) => html("i", { class: i < busy ? "missed" : i < stats.workers ? "hit" : "cold" });
  const key = (kind, text) => html("span", {}, html("i", { class: kind }), text);
  const pool = [
    html("div", { class: "slots" }, ...Array.from({ length: Math.min(limit, MAX_SLOTS) }, slot)),
    html("p", { class: "legend" }, key("missed", `${busy} busy`), key("hit", `${warm} warm`), key("cold", `${limit - stats.workers} not started`)),
    faint(`For ${families.join(", ")}.`),
  ];
  const shared = [faint(`Up to ${number(limit)} for all tenants, for ${families.join(", ")}.`)];
  const jobs = report.in_progress;
  const whose = (job) => (namesTenants(jobs) ? `${job.tenant}, ` : "");
  const columns = [
    ["In progress", (job) => [path(job.name || "–"), html("p", { class: "faint line", title: job.target }, whose(job), job.target)], "fill"],
    ["State", (job) => (!job.here ? "in the fleet" : job.has_worker ? "compiling" : "waiting")],
    ["For", (job) => duration(job.seconds), "number"],
  ];
  show(
    "workers",
    ...(!limit ? [faint("This node has none: other nodes compile for it.")] : stats.tenant ? shared : pool),
    jobs.length ? html("div", { class: "scroll" }, table(columns, jobs, (job) => job.id)) : faint("No miss is in progress."),
  );
}

function drawNodes() {
  const { nodes, count, away, age_seconds: fleetAge = 0 } = report.fleet;
  const seesLoad = !report.node.stats.tenant;
  const known = (cell) => (node) => (node.stats ? cell(node.stats, node) : "");
  const columns = [
    ["Name", (node) => clip(node.name)],
    ["Role", (node) => (!node.stats ? html("span", { class: "bad" }, "no answer") : node.families.join(", ") || "cache only")],
    ["Version", (node) => [node.version, " ", html("code", { class: "faint", title: "Its toolset" }, node.toolset.slice(0, 12))]],
    seesLoad && ["Busy workers", known((stats, node) => (node.max_workers ? `${stats.busy_workers} of ${node.max_workers}` : "–")), "number"],
    seesLoad && ["Queue", known((stats) => number(stats.queued)), "number"],
    ["Requests", known((stats) => number(stats.requests)), "number"],
    ["Hit rate", known((stats) => percent(stats.hits, stats.requests)), "number"],
    seesLoad && ["Compiles", known((stats) => number(stats.compiles)), "number"],
    ["Saved", known((stats) => duration(stats.seconds_saved)), "number"],
    ["Store", known((stats) => bytes(stats.disk_bytes)), "number"],
    ["Up", known((stats) => age(stats.uptime_seconds)), "number"],
  ];
  const asOf = `as of ${clock(received - 1000 * fleetAge)}`;
  show("nodes-age", (count > 1 || fleetAge > OLD_FLEET_SECONDS) && html("span", { class: fleetAge > OLD_FLEET_SECONDS ? "bad" : "faint" }, asOf));
  show("nodes", table(columns, nodes, (node) => node.name), away && faint(`The other nodes are not shown: ${away}`), andMore(count, nodes));
}

function drawTenants() {
  const { rows, count } = report.tenants;
  const share = ({ disk_bytes: used, max_disk_bytes: most }) =>
    html("span", { class: most && used > most ? "bad" : "" }, most ? `${bytes(used)} of ${bytes(most)}` : bytes(used));
  const columns = [
    ["Name", (tenant) => clip(tenant.name)],
    ["Requests", (tenant) => number(tenant.requests), "number"],
    ["Hit rate", (tenant) => percent(tenant.hits, tenant.requests), "number"],
    ["Saved", (tenant) => duration(tenant.seconds_saved), "number"],
    ["Failures", (tenant) => number(tenant.failures), "number"],
    ["Entries", (tenant) => number(tenant.entries), "number"],
    ["Store", share, "number"],
    ["Pinned", (tenant) => bytes(tenant.pinned_bytes), "number"],
    ["Evicted", (tenant) => number(tenant.evictions), "number"],
  ];
  byId("tenants").parentElement.hidden = rows.every((tenant) => tenant.name === "default");
  show("tenants", table(columns, rows, (tenant) => tenant.name), andMore(count, rows));
}

function drawNamespaces() {
  const { rows, count } = report.namespaces;
  const columns = [
    ["Name", (space) => clip(space.name)],
    namesTenants(rows) && ["Tenant", (space) => clip(space.tenant)],
    ["Lookups", (space) => number(space.hits + space.misses), "number"],
    ["Hit rate", (space) => percent(space.hits, space.hits + space.misses), "number"],
    ["Saved", (space) => duration(space.seconds_saved), "number"],
    ["Writes", (space) => number(space.writes), "number"],
    ["Refused", (space) => number(space.refusals), "number"],
    ["Waiting", (space) => number(space.waiting), "number"],
    ["Read", (space) => bytes(space.bytes_read), "number"],
    ["Written", (space) => bytes(space.bytes_written), "number"],
    ["Entries", (space) => number(space.entries), "number"],
    ["Store", (space) => bytes(space.stored_bytes), "number"],
  ];
  byId("namespaces").parentElement.hidden = !rows.length;
  show("namespaces", table(columns, rows, (space) => `${space.tenant} ${space.name}`), andMore(count, rows));
}
