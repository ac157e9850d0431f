// Figures as people read them.

export const NOTHING = "–";
/** Beyond this a watermark is no date, but the start or the end of time. */
const LAST_DATE = 8.64e15;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const count = (value: number): string => (Math.abs(value) < 10_000 ? whole(value) : compact.format(value));
export const whole = (value: number): string => grouped.format(value);
export const number = (value: number): string => (Math.abs(value) < 1000 ? precise.format(value) : count(value));
export const percent = (share: number): string => `${Math.round(share * 100)}%`;
export const cores = (value: number): string => (value > 0 && value < 0.005 ? "<0.01" : `${+value.toFixed(2)}`);
export const plural = (value: number, noun: string): string => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;

export function rate(perSecond: number): string {
  return `${perSecond < 9.95 ? +perSecond.toFixed(1) : count(perSecond)}/s`;
}

export function bytes(value: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** power;
  return `${scaled < 10 ? +scaled.toFixed(1) : Math.round(scaled)} ${units[power]}`;
}

export function duration(millis: number): string {
  if (millis < 0) return NOTHING;
  if (millis < 999.5) return `${millis < 10 ? +millis.toFixed(1) : Math.round(millis)} ms`;
  if (millis < 9950) return `${+(millis / 1000).toFixed(1)} s`;
  const seconds = Math.round(millis / 1000);
  const [minutes, hours, days] = [Math.floor(seconds / 60), Math.floor(seconds / 3600), Math.floor(seconds / 86_400)];
  if (days) return `${whole(days)} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

const pad = (value: number): string => String(value).padStart(2, "0");

/** In the reader's time zone. */
export function clock(time: number): string {
  const date = new Date(time);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(pad).join(":");
}

/** In the reader's time zone. */
export function moment(time: number): string {
  const date = new Date(time);
  return `${date.getFullYear()}-${pad(date.getMonth() + 1)}-${pad(date.getDate())} ${clock(time)}`;
}

export const isDate = (time: number | null | undefined): time is number => time != null && Math.abs(time) < LAST_DATE;

/** In UTC, as event time is in a job's files. */
export function eventTime(time: number | null | undefined): string {
  if (isDate(time)) return new Date(time).toISOString().replace("T", " ").slice(0, -5);
  return time != null && time > 0 ? "End of input" : NOTHING;
}

export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
export const greatest = (values: number[]): number => values.reduce((most, value) => Math.max(most, value), 0);
