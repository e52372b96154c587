// The hit rate and the requests, over time.

const SPAN_NAMES = ["10 min", "2 h", "24 h"];

let span = null;

function drawChart() {
  const covers = ({ step_seconds, buckets }) => step_seconds * buckets.length >= report.node.stats.uptime_seconds;
  const shown = span ?? (covers(report.history[0]) ? 0 : 1);
  [...byId("spans").children].forEach((button, i) => button.setAttribute("aria-pressed", i === shown));

  const { step_seconds: step, buckets } = report.history[shown];
  const { width, height } = byId("chart").getBoundingClientRect();
  // The rate is above and the requests below, on one axis of time.
  const [left, top, middle, bottom] = [42, 8, height - 98, height - 20];
  const [pitch, barsHeight] = [(width - left) / buckets.length, 52];
  const most = Math.max(1, ...buckets.map(([requests]) => requests));
  const rateY = (rate) => middle - rate * (middle - top);
  const rule = (y, text) => [
    svg("line", { x1: left, x2: width, y1: y, y2: y }),
    svg("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, text),
  ];
  const shapes = [
    ...[0, 0.5, 1].flatMap((rate) => rule(rateY(rate), `${100 * rate}%`)),
    ...rule(bottom - barsHeight, most.toLocaleString("en", { notation: "compact" })),
    ...rule(bottom, "0"),
    ...["start", "middle", "end"].map((anchor, i) => {
      const text = i === 2 ? "now" : `${scaled(step * buckets.length * (1 - i / 2), LONG_TIMES.slice(0, 3))} ago`;
      return svg("text", { x: left + (i * (width - left)) / 2, y: height - 4, "text-anchor": anchor }, text);
    }),
  ];
  // A step with no requests has no rate, so the line breaks there.
  const runs = [[]];
  buckets.forEach(([requests, hits, joined], i) => {
    if (!requests) return runs.push([]);
    const [x, y] = [left + (i + 0.5) * pitch, rateY(hits / requests)];
    runs.at(-1).push(`${x},${y}`);
    let base = bottom;
    const bars = Object.entries({ hit: hits, joined, missed: Math.max(0, requests - hits - joined) }).map(([kind, count]) => {
      const size = (count / most) * barsHeight;
      return svg("rect", { class: kind, x: x - 0.4 * pitch, y: (base -= size), width: 0.8 * pitch, height: size });
    });
    const title = `${percent(hits, requests)} of ${counted(requests, "request")} in ${age(step)}`;
    shapes.push(svg("g", {}, svg("title", {}, title), ...bars, svg("circle", { class: "rate", cx: x, cy: y, r: 2.5 })));
  });
  const lines = runs.filter((run) => run.length > 1).map((run) => svg("polyline", { points: run.join(" ") }));
  show("chart", ...shapes, ...lines);
}

SPAN_NAMES.forEach((name, i) => {
  const button = html("button", { type: "button" }, name);
  button.addEventListener("click", () => {
    span = i;
    drawChart();
  });
  byId("spans").append(button);
});
addEventListener("resize", drawChart);
