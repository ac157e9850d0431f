/** An input frame. */

import { fromUtf8, readTime, Columns } from "../codec/bytes.js";
import { decodeKeys } from "../codec/keys.js";
import { Batch, type Codec, type Decode } from "../codec/values.js";
import type { Time } from "../time.js";

export class Frame {
  readonly columns: Columns;
  readonly header: Int32Array;
  readonly ops: Uint8Array;
  readonly ports: Uint8Array;
  readonly cells: Uint32Array;
  readonly valueIndexes: Uint32Array;
  readonly keyIndexes: Uint32Array;
  readonly times: Int32Array;
  /** Parsed, but not yet decoded. */
  readonly values: unknown[];
  /** By port. */
  readonly decoders: Decode[];
  private keys: unknown[] | undefined;
  private savedBlobs: unknown[] | undefined;
  private bounds: Int32Array | undefined;
  private boundsRead = 0;

  constructor(bytes: Uint8Array, codecs: readonly Codec[], storedRows: boolean) {
    const columns = new Columns(bytes);
    this.columns = columns;
    this.header = columns.words(0);
    this.ops = columns.u8(2);
    this.ports = columns.u8(3);
    this.cells = columns.u32(4);
    this.valueIndexes = columns.u32(5);
    this.keyIndexes = columns.u32(6);
    this.times = columns.words(7);
    // In flight, each value ends with a comma, so the column can be parsed as it is.
    const batch = storedRows ? Batch.ofBlobs(columns, 8) : new Batch(fromUtf8(columns.u8(9)) + "0");
    this.values = batch.parsed;
    this.decoders = codecs.map((codec) => batch.decoder(codec));
  }

  /** The record of the step at `index`. */
  record(index: number): unknown {
    return this.decoders[this.ports[index]](this.values[this.valueIndexes[index]]);
  }

  key(keyIndex: number): unknown {
    return (this.keys ??= decodeKeys(this.columns, 10))[keyIndex];
  }

  /** The parsed saved blob of the step at `index`. */
  saved(index: number): unknown {
    return (this.savedBlobs ??= Batch.ofBlobs(this.columns, 12).parsed)[this.valueIndexes[index]];
  }

  /** Gives each window's start, then its end. */
  nextBound(): Time {
    return readTime((this.bounds ??= this.columns.words(14)), this.boundsRead++);
  }
}
