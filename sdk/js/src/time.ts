/** Times over all of i64, kept off BigInt unless they need it. */

/** Milliseconds. */
export type Duration = number | bigint;

/** A `Date`, or milliseconds since 1970. */
export type Instant = Date | number | bigint;

export type TimeDomain = "event" | "processing";

/**
 * A number when that is exact, an infinity at the ends of i64, and otherwise a bigint. Each time has one form, so
 * `===` and `<` are exact.
 */
export type Time = number | bigint;

export const MIN = -Infinity;
export const MAX = Infinity;
export const SAFE = Number.MAX_SAFE_INTEGER;

const { floor } = Math;
const I64_MIN = -(2n ** 63n);
const I64_MAX = 2n ** 63n - 1n;

export const seconds = (count: number): number => Math.round(count * 1000);
export const minutes = (count: number): number => seconds(count * 60);
export const hours = (count: number): number => minutes(count * 60);
export const days = (count: number): number => hours(count * 24);

/** Saturates. */
export function fromBigInt(time: bigint): Time {
  if (time <= SAFE && time >= -SAFE) return Number(time);
  return time <= I64_MIN ? MIN : time >= I64_MAX ? MAX : time;
}

export function toBigInt(time: Time): bigint {
  return time === MIN ? I64_MIN : time === MAX ? I64_MAX : BigInt(time);
}

/** Saturates. */
export function add(time: Time, duration: Duration): Time {
  if (typeof time === "number" && typeof duration === "number") {
    const sum = time + duration;
    if (sum <= SAFE && sum >= -SAFE) return sum;
  }
  return fromBigInt(toBigInt(time) + BigInt(duration));
}

/** For user code, which is told the `remedy` rather than given a rounded time. */
export function toNumber(time: Time, remedy: string): number {
  if (typeof time === "number") return time;
  throw new RangeError(`the time ${time} does not fit a number exactly: ${remedy}`);
}

export function fromInstant(instant: Instant): Time {
  if (typeof instant === "number") {
    if (instant <= SAFE && instant >= -SAFE) return floor(instant);
    if (instant === MIN || instant === MAX) return instant;
    if (instant === instant) throw new RangeError(`the time ${instant} is too large to be exact: use a bigint`);
  } else if (typeof instant === "bigint") {
    return instant <= SAFE && instant >= -SAFE ? Number(instant) : fromBigInt(instant);
  } else if (instant instanceof Date) {
    const time = instant.getTime();
    if (time === time) return time;
  }
  const given = typeof instant === "string" ? JSON.stringify(instant) : String(instant);
  throw new TypeError(`a time must be a Date or milliseconds since 1970, not ${given}`);
}

/** Checks only that the plan can hold it. The host judges the value. */
export function checkDuration(duration: Duration, what: string): Duration {
  if (typeof duration === "bigint") return duration <= SAFE && duration >= -SAFE ? Number(duration) : duration;
  if (Number.isSafeInteger(duration)) return duration;
  throw new TypeError(`${what} must be a whole number of milliseconds, such as minutes(5), not ${String(duration)}`);
}

export function checkOptionalDuration(duration: Duration | undefined, what: string): Duration | undefined {
  return duration === undefined ? undefined : checkDuration(duration, what);
}
