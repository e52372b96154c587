// Numbers as people read them.

const number = (value) => value.toLocaleString("en");
const counted = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
const percent = (part, whole) => (whole ? `${Math.floor((1000 * part) / whole) / 10}%` : "–");

function scaled(value, units) {
  const [size, unit] = units.findLast(([size]) => value >= size) ?? units[0];
  const amount = value / size;
  return `${amount < 10 && size !== units[0][0] ? +amount.toFixed(1) : Math.round(amount)} ${unit}`;
}
const LONG_TIMES = [[1, "s"], [60, "min"], [3600, "h"], [86400, "d"]];
const duration = (seconds) => scaled(seconds, [[0.001, "ms"], ...LONG_TIMES]);
const age = (seconds) => scaled(seconds, LONG_TIMES);
const bytes = (size) => scaled(size, ["B", "KiB", "MiB", "GiB", "TiB"].map((unit, i) => [1024 ** i, unit]));
const clock = (time) => {
  const [date, isToday] = [new Date(time), new Date(time).toDateString() === new Date().toDateString()];
  return isToday ? date.toLocaleTimeString() : date.toLocaleString();
};
