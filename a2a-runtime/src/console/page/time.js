// Times and durations, which the log has in microseconds.

/** @param {number} micros */
export function duration(micros) {
  const seconds = Math.max(0, micros) / 1e6;
  if (seconds < 1) return `${(seconds * 1e3).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

/** The time of day, after its date unless that is today. @param {number} micros */
export function clock(micros) {
  const then = new Date(micros / 1e3);
  const today = new Date();
  if (then.toDateString() === today.toDateString()) return then.toLocaleTimeString([], { hourCycle: "h23" });
  const year = then.getFullYear() === today.getFullYear() ? undefined : "numeric";
  return then.toLocaleString([], {
    year,
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
}
