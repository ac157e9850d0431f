/** Turns generated source into a function: straight-line code for one schema is several times faster than a walk. */
export class Compiler {
  private readonly constants: unknown[] = [];

  /** The name by which generated code reaches `value`. */
  constant(value: unknown): string {
    const known = this.constants.indexOf(value);
    return `c${known >= 0 ? known : this.constants.push(value) - 1}`;
  }

  /** Generated code may use `v` as scratch. It gets the globals that it needs as locals, which are quicker. */
  compile<Compiled>(parameters: string, body: string): Compiled {
    const names = this.constants.map((_, index) => `c${index}`);
    const globals = "const { Array, BigInt, Date, JSON, Number } = globalThis;";
    const make = new Function(...names, `"use strict"; ${globals} return (${parameters}) => { let v; ${body} };`);
    return make(...this.constants) as Compiled;
  }
}

export const quote = JSON.stringify;

/** In an object literal, only a computed `__proto__` is an ordinary member. */
export const member = (name: string, value: string): string =>
  name === "__proto__" ? `["__proto__"]: ${value}` : `${quote(name)}: ${value}`;
