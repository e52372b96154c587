// Getting the figures, saying when they are old, and signing in.

const REFRESH_MILLISECONDS = 5000;
// A daemon that hangs still has its connections accepted, and then says nothing.
const PATIENCE_MILLISECONDS = 8000;
const OLD_MILLISECONDS = 10000;

let report = JSON.parse(byId("data").textContent);
let received = Date.now();
// Why the last refresh failed, and whether that was for its token.
let [failure, isRefused] = ["", false];
let [timer, asking] = [null, null];

// A token from the form lasts as long as the tab, or as the page where the browser allows no storage.
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
let token = stored((storage) => storage.getItem("kiln-token"));

// The clock has a say of its own: a tab may have been hidden, or its machine asleep.
const trouble = () => failure || (Date.now() - received > OLD_MILLISECONDS ? "Waiting for the daemon." : "");

function drawState() {
  const why = trouble();
  document.title = `${why ? "(old) " : ""}kiln · ${report.node.name}`;
  document.body.classList.toggle("old", Boolean(why));
  // Not the age, or a screen reader would read all of it out each second.
  show("why-old", why && `${why} These figures are from ${clock(received)}`);
  show("how-old", why && `, ${age((Date.now() - received) / 1000)} ago.`);
  byId("open-form").hidden = !report.viewer.may_sign_in || token !== null;
  byId("sign-out").hidden = token === null;
  byId("sign-in-again").hidden = !isRefused;
}

const draw = () =>
  [drawState, drawNotices, drawSummary, drawWorkers, drawNodes, drawTenants, drawNamespaces, drawCompiles, drawChart].forEach((part) => part());

// Gives a report, or why there is none and whether the daemon refused.
async function ask(withToken, cancel) {
  const signal = AbortSignal.any([AbortSignal.timeout(PATIENCE_MILLISECONDS), ...(cancel ? [cancel] : [])]);
  const headers = { "Kiln-Page": "1", ...(withToken && { Authorization: `Bearer ${withToken}` }) };
  try {
    // Not a relative address: `fetch` refuses one when the page's own has a password in it.
    const answer = await fetch(new URL("status.json", location.origin + location.pathname), { headers, signal });
    if (answer.ok) return { fresh: await answer.json() };
    if (answer.status === 401) return { refused: true };
    if (answer.status === 403) return { refused: true, why: `The daemon refuses: ${(await answer.text()).trim()}.` };
    return { why: `The daemon does not answer (status ${answer.status}).` };
  } catch (error) {
    return { why: `The daemon does not answer (${error.name === "TimeoutError" ? "it may hang" : "no connection"}).` };
  }
}

async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  if (!document.hidden) {
    const { signal } = (asking = new AbortController());
    const { fresh, refused = false, why } = await ask(token, signal);
    if (signal.aborted) return;
    const unknown = token || report.viewer.token ? "Your token is no longer accepted: it was revoked, or has expired." : "The daemon now wants a token.";
    [failure, isRefused] = [fresh ? "" : (why ?? unknown), refused];
    if (fresh) [report, received] = [fresh, Date.now()];
  }
  timer = setTimeout(refresh, REFRESH_MILLISECONDS);
  draw();
}

async function signIn(event) {
  event.preventDefault();
  const given = byId("token").value.trim();
  const { fresh, why } = await ask(given);
  show("form-error", !fresh && (why ?? "The daemon does not know this token, or it has expired."));
  if (!fresh) return;
  stored((storage) => storage.setItem("kiln-token", given));
  token = given;
  byId("dialog").close();
  refresh();
}

for (const id of ["open-form", "sign-in-again"]) byId(id).addEventListener("click", () => byId("dialog").showModal());
byId("form").addEventListener("submit", signIn);
byId("cancel").addEventListener("click", () => byId("dialog").close());
byId("dialog").addEventListener("close", () => {
  byId("form").reset();
  show("form-error");
});
byId("sign-out").addEventListener("click", () => {
  stored((storage) => storage.removeItem("kiln-token"));
  location.reload();
});
document.addEventListener("visibilitychange", refresh);
setInterval(() => {
  drawState();
  if (trouble() && !document.hidden) drawCompiles();
}, 1000);
draw();
// The figures that came with the page were not for this token.
timer = setTimeout(refresh, token ? 0 : REFRESH_MILLISECONDS);
