// Speaks to the JobManager that served the page. Paths are relative, so that a proxy may put a prefix before them.

import { recall, remember, Store } from "../store";
import type { OperationStatus } from "./shapes";

export class Refusal extends Error {
  /** The status is 0 if there was no answer. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  /** Whether asking again would give the same. */
  get isFinal(): boolean {
    return this.status >= 400 && this.status < 500;
  }
}

export const token = new Store(recall("sessionStorage", "token") ?? recall("localStorage", "token"));
/** Whether the server wants a token, or another one. */
export const isLockedOut = new Store(false);
export const isReachable = new Store(true);
/** Counts the requests that may have changed something, so that pages can look again at once. */
export const changes = new Store(0);

interface Options {
  body?: FormData | object;
  signal?: AbortSignal;
  /** A token to try, in place of the one in use. */
  bearer?: string;
}

export async function request<T>(method: string, path: string, { body, signal, bearer }: Options = {}): Promise<T> {
  const [headers, sent] = [new Headers(), bearer ?? token.value];
  if (sent) headers.set("Authorization", `Bearer ${sent}`);
  const isJson = body && !(body instanceof FormData);
  if (isJson) headers.set("Content-Type", "application/json");

  let response: Response;
  try {
    const content = isJson ? JSON.stringify(body) : body;
    response = await fetch(path, { method, headers, body: content, signal, cache: "no-store" });
  } catch {
    if (!signal?.aborted) isReachable.set(false);
    throw new Refusal(0, "the JobManager does not answer");
  }
  const answer = await response.json().catch(() => undefined);
  // A proxy or a standby answers in the place of a JobManager that is down.
  isReachable.set(response.status < 502);
  if (response.status === 401 && sent === token.value) isLockedOut.set(true);
  if (!response.ok || answer === undefined) {
    throw new Refusal(
      response.status,
      answer?.errors?.[0] ?? `the server's answer (${response.status}) makes no sense`,
    );
  }
  if (method !== "GET") changes.set(changes.value + 1);
  return answer;
}

type Result = NonNullable<OperationStatus["operation"]>;

/** Starts an operation, such as a savepoint, and waits for its end. */
export async function operate(path: string, body: object, statusPath = path): Promise<Result> {
  const { "request-id": id } = await request<{ "request-id": string }>("POST", path, { body });
  for (;;) {
    const { operation } = await request<OperationStatus>("GET", `${statusPath}/${id}?wait=20000`);
    if (!operation) continue;
    changes.set(changes.value + 1);
    if (operation["failure-cause"]) throw new Error(operation["failure-cause"]["stack-trace"]);
    return operation;
  }
}

export async function signIn(candidate: string, forGood: boolean): Promise<void> {
  if (!/^[!-~]+$/.test(candidate)) throw new Error("that is not a token. One starts with tidemill_ and has no spaces");
  await request("GET", "whoami", { bearer: candidate });
  signOut();
  remember(forGood ? "localStorage" : "sessionStorage", "token", candidate);
  token.set(candidate);
  isLockedOut.set(false);
}

export function signOut(): void {
  remember("localStorage", "token", null);
  remember("sessionStorage", "token", null);
  token.set(null);
  isLockedOut.set(true);
}
