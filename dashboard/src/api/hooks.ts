// Keeps components in step with the server.

import { useEffect, useRef, useState } from "preact/hooks";
import { changes, Refusal, request } from "./client";
import type { History } from "./shapes";

export const LIVE = 2000;
export const SLOWLY = 10_000;
/** Until it has an answer, and then only after the user has changed something. */
export const ONCE = Infinity;

/** After a passing error, it has both. */
export interface Polled<T> {
  data?: T;
  error?: Refusal;
}

type Load<T> = (signal: AbortSignal, before: T | undefined) => Promise<T>;

/** Loads again `pause` after each answer, while the page is in view. A new `key` starts afresh, and null rests. */
export function useRepeated<T>(key: string | null, pause: number, load: Load<T>): Polled<T> {
  const [state, setState] = useState<Polled<T> & { key?: string }>({});
  const latest = useRef(state);

  useEffect(() => {
    if (key === null) return;
    const stop = new AbortController();
    let timer: number | undefined;
    let [isLoading, isDue] = [false, false];

    const poll = async (): Promise<void> => {
      clearTimeout(timer);
      const before = latest.current.key === key ? latest.current.data : undefined;
      isDue = isLoading;
      if (isLoading || (document.hidden && before !== undefined)) return;
      isLoading = true;
      const next: Polled<T> = await load(stop.signal, before).then(
        (data) => ({ data }),
        (cause) => {
          const error = cause instanceof Refusal ? cause : new Refusal(0, String(cause));
          return { error, data: error.isFinal ? undefined : before };
        },
      );
      isLoading = false;
      if (stop.signal.aborted) return;
      setState((latest.current = { ...next, key }));
      const wait = isDue ? 0 : !next.error ? pause : next.error.isFinal ? ONCE : LIVE;
      if (wait !== ONCE) timer = setTimeout(poll, wait);
    };

    void poll();
    const unwatch = changes.watch(poll);
    document.addEventListener("visibilitychange", poll, { signal: stop.signal });
    return () => {
      stop.abort();
      clearTimeout(timer);
      unwatch();
    };
  }, [key, pause]);

  return state.key === key ? state : {};
}

export function usePoll<T>(path: string | null, pause = LIVE): Polled<T> {
  return useRepeated(path, pause, (signal) => request<T>("GET", path!, { signal }));
}

/** As much as the server keeps. After the first answer it asks only for what is new. */
export function useHistory(job: string, pause: number): Polled<History> {
  return useRepeated<History>(job, pause, async (signal, before) => {
    const known = new Map(before?.vertices.map(({ id, points }) => [id, points]));
    const since = before?.vertices[0]?.points.at(-1)?.time;
    const news = await request<History>("GET", `jobs/${job}/history${since ? `?since=${since}` : ""}`, { signal });
    const vertices = news.vertices.map(({ id, points }) => {
      return { id, points: [...(known.get(id) ?? []), ...points].slice(-news.capacity) };
    });
    return { ...news, vertices };
  });
}

export interface Action<T> {
  isBusy: boolean;
  result?: T;
  error?: Error;
  /** Only the latest work counts. */
  run: (work: () => Promise<T>) => void;
  reset: () => void;
}

/** Follows work that the user has asked for. */
export function useAction<T>(): Action<T> {
  const [state, setState] = useState<Omit<Action<T>, "run" | "reset">>({ isBusy: false });
  const turns = useRef(0);
  const run = async (work: () => Promise<T>): Promise<void> => {
    const turn = ++turns.current;
    setState({ isBusy: true });
    try {
      const result = await work();
      if (turn === turns.current) setState({ isBusy: false, result });
    } catch (error) {
      if (turn === turns.current) setState({ isBusy: false, error: error as Error });
    }
  };
  const reset = (): void => {
    turns.current++;
    setState({ isBusy: false });
  };
  return { ...state, run, reset };
}
