/** The imports of wit/job.wit. */
declare module "tidemill:job/host@1.0.0" {
  type Payload = { tag: "bytes"; val: Uint8Array };

  export function emit(output: number, frame: Payload): void;
  export function report(frame: Payload): void;
  export function get(cell: number, state: number, key: Payload, now: bigint): Uint8Array | undefined;
  export function scan(
    cell: number,
    state: number,
    range: Payload,
    reverse: boolean,
    limit: number,
    now: bigint,
  ): Uint8Array;
  export function moreRows(): Uint8Array;
  export function files(): Uint8Array;
  export function fail(operator: number | undefined, message: string): never;
}
