// The recent compiles, and why each missed.

const MAX_FEATURES = 4;

const code = (text) => html("code", {}, text);
const tag = (text, kind = "") => [html("span", { class: `tag ${kind}` }, text), " "];

function describeChange({ field, name, earlier, now }, kind) {
  if (field === "module") {
    return [kind === "changed" ? "the file was edited" : "it differs from a module that has a kernel of the same name"];
  }
  const flag = { opt_level: "-O", debug_info: "-g" }[name] ?? `--${name.replaceAll("_", "-")}`;
  const known = { option: `option ${flag}`, family: "target", kind: "output", path: "the path, which -g records," };
  const value = (text) => code((field === "toolchain" ? text.slice(0, 8) : text) || "none");
  return [`${known[field] ?? `${field} ${name}`.trim()} `, value(earlier), " → ", value(now)];
}

// `native` names dozens, which must not crowd out the other changes.
function describeFeatures(features) {
  const text = ({ name, now }) => ({ on: `+${name}`, off: `-${name}` })[now] ?? `${name} not named`;
  const all = features.toSorted((a, b) => (b.now === "on") - (a.now === "on")).map(text);
  const more = all.length > MAX_FEATURES ? ` and ${all.length - MAX_FEATURES} more` : "";
  return ["features ", html("code", { title: all.join(", ") }, all.slice(0, MAX_FEATURES).join(", ")), more];
}

function describeMiss({ reason, result }) {
  if (result.cause) {
    const hint = report.viewer.may_sign_in ? "; sign in as an admin to see the error" : "";
    return [...tag("failed", "bad"), result.cause, result.error === null ? html("span", { class: "faint" }, hint) : `: ${result.error}`];
  }
  if (reason.kind === "new") return [...tag("new"), "nothing like it was compiled lately"];
  if (reason.kind === "evicted") return [...tag("evicted"), "it was compiled before, and the store no longer had it"];
  const features = reason.differences.filter(({ field }) => field === "feature");
  const changes = reason.differences.flatMap((change) => {
    if (features.length < 2 || change.field !== "feature") return [describeChange(change, reason.kind)];
    return change === features[0] ? [describeFeatures(features)] : [];
  });
  const since = html("span", { class: "faint" }, reason.kind === "changed" ? " since " : ", ", code(reason.nearest.slice(0, 8)));
  return [...tag(reason.kind), ...changes.flatMap((change, i) => [i ? "; " : "", ...change]), since];
}

function describeModule({ name, input, result }) {
  const kernels = result.names?.join(", ");
  return [
    name ? path(name) : html("p", { class: "line", title: `Its BLAKE3 hash is ${input}` }, "module ", code(input.slice(0, 8))),
    kernels ? html("p", { class: "line faint", title: kernels }, code(kernels)) : "",
  ];
}

function drawCompiles() {
  const { compiles } = report;
  const sinceReport = trouble() ? (Date.now() - received) / 1000 : 0;
  const describeTarget = ({ target, kind, here }) => [
    html("p", { class: "line", title: target }, code(target)),
    html("p", { class: "faint" }, kind, here ? "" : ", in the fleet"),
  ];
  const columns = [
    ["When", (compile) => `${age(compile.age_seconds + sinceReport)} ago`],
    namesTenants(compiles) && ["Tenant", ({ tenant }) => html("p", { class: "line", title: tenant }, code(tenant)), "tenant"],
    ["Module", describeModule, "module"],
    ["Target", describeTarget, "target"],
    ["Took", ({ seconds }) => (seconds === null ? "–" : duration(seconds)), "number"],
    ["Waited", (compile) => duration(compile.waited_seconds), "number"],
    ["Size", ({ result }) => (result.key ? bytes(result.size) : "–"), "number"],
    ["Key", ({ result }) => (result.key ? html("code", { title: result.key }, result.key.slice(0, 8)) : "–")],
    ["Why it missed", describeMiss, "prose"],
  ];
  show("compiles", compiles.length ? table(columns, compiles, (compile) => compile.id) : faint("None since the daemon started."));
}
