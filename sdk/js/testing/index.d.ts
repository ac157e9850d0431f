export interface TestOptions {
  /** The job's own arguments. */
  args?: string[];
  /** By default 1, so that records come out in order. */
  parallelism?: number;
  /** Records for sources, by id. Each replaces what the source would read. */
  inputs?: Record<string, Iterable<unknown>>;
  /** The ids of sinks whose records are returned instead of written. */
  capture?: string[];
  /** Settings, as for `-D`. */
  config?: Record<string, string | number | boolean>;
  /** Kills the job when it aborts. */
  signal?: AbortSignal;
}

export interface TestResult {
  /** As JSON gives them: a Date is its text, and an integer too large for a number is a bigint. */
  records<T = unknown>(sinkId: string): T[];
  stdout: string;
  stderr: string;
}

/**
 * Builds and runs a job with the `tidemill` binary that `$TIDEMILL` names, or else the one on the PATH.
 * Rejects with the engine's message if the job fails.
 *
 * @param job A project's folder, a source file or a `.wasm` file.
 */
export function runJob(job: string | URL, options?: TestOptions): Promise<TestResult>;
