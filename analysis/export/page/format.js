// Figures in the words of the text report.

const counts = new Intl.NumberFormat("en", {maximumFractionDigits: 2});

/** @param {number} count */
export function formatCount(count) { return counts.format(count); }

/** @param {number} bytes */
export function formatBytes(bytes) {
  if (bytes < 10240) return `${formatCount(bytes)} B`;
  let [value, unit] = [bytes / 1024, 0];
  for (; value >= 1000; ++unit) value /= 1024;
  return `${value.toFixed(value < 10 ? 2 : 1)} ${"KMGTPE"[unit]}iB`;
}

/** @param {number} microseconds */
export function formatTime(microseconds) {
  const seconds = microseconds / 1e6;
  if (seconds < 1) return `${+ (seconds * 1000).toPrecision(3)} ms`;
  if (seconds < 600) return `${+ seconds.toPrecision(3)} s`;
  if (seconds < 7200) return `${+ (seconds / 60).toPrecision(3)} min`;
  return `${+ (seconds / 3600).toPrecision(3)} h`;
}

/** @type {Record<string, (value: number) => string>} */
export const numberFormats = {
  bytes: formatBytes,
  count: formatCount,
  time: formatTime,
  rate: bytes => `${formatBytes(bytes)}/s`,
  change: bytes => formatChange(bytes, "bytes"),
  countChange: count => formatChange(count, "count"),
  rateChange: bytes => formatChange(bytes, "rate"),
};

/** @param {number} change @param {string} kind */
export function formatChange(change, kind) {
  return (change < 0 ? "\u2212" : change > 0 ? "+" : "") + numberFormats[kind](Math.abs(change));
}

/**
 * The kind of a difference between figures of this kind.
 * @param {string} kind
 */
export function changeKind(kind) { return kind === "bytes" ? "change" : `${kind}Change`; }
