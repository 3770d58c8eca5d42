// Figures as people read them. One that is not defined yet is a dash.

function formatter(options) {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (Number.isFinite(value) ? format.format(value) : "–");
}

const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 2 });

export const count = formatter({ maximumFractionDigits: 0 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export function number(value) {
  const size = Math.abs(value);
  return size >= 1e15 || (size > 0 && size < 1e-4) ? scientific(value) : compact(value);
}

export const signed = (value) => (value > 0 ? "+" : "") + number(value);

export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${number(size / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

export function time(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString([], { dateStyle: "short", timeStyle: "short" });
}

/** The server's quality metrics, in the order shown. */
export const METRICS = [
  { key: "log_loss", title: "Log loss", format: number },
  { key: "rmse", title: "RMSE", format: number },
  { key: "mae", title: "MAE", format: number },
  { key: "accuracy", title: "Accuracy", format: percent },
  { key: "auc", title: "AUC", format: number },
];
