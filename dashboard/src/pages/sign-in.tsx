import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { signIn, token } from "../api/client";
import { useAction } from "../api/hooks";
import { answersOf, Check, Field } from "../parts/forms";
import { Problem } from "../parts/states";
import { useTitle } from "../route";

export function SignInPage(): VNode {
  useTitle("Sign in");
  const { isBusy, error, run } = useAction<void>();
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.select(), [error]);
  useEffect(() => input.current?.focus(), []);

  const submit = (event: Event): void => {
    event.preventDefault();
    const answers = answersOf(event.currentTarget as HTMLFormElement);
    run(() => signIn(answers("token"), answers("stay") !== ""));
  };
  const lapsed = token.value ? new Error("your token is no longer accepted. It may have been revoked") : undefined;
  const hint = (
    <>
      The cluster's admin makes one with <code>tidemill tenant token NAME</code>.
    </>
  );
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <img src="assets/icon.svg" alt="" width="44" height="44" />
        <h1>Sign in to Tidemill</h1>
        <Field label="Token" hint={hint}>
          <input
            ref={input}
            name="token"
            type="password"
            required
            autocomplete="current-password"
            placeholder="tidemill_…"
          />
        </Field>
        <Check name="stay">Stay signed in on this device</Check>
        <Problem error={error ?? lapsed} />
        <button class="primary" aria-disabled={isBusy}>
          Sign in
        </button>
      </form>
    </main>
  );
}
