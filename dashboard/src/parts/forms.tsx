import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../api/hooks";
import { Problem, Waiting } from "./states";

export function Field({
  label,
  hint,
  children,
}: {
  label: string;
  hint?: ComponentChildren;
  children: ComponentChildren;
}): VNode {
  return (
    <div class="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <small>{hint}</small>}
    </div>
  );
}

export function Check({ name, children }: { name: string; children: ComponentChildren }): VNode {
  return (
    <label class="check">
      <input type="checkbox" name={name} />
      <span>{children}</span>
    </label>
  );
}

/** Reads a form's fields by name. One that is empty or not ticked is "". */
export type Answers = (name: string) => string;

export function answersOf(form: HTMLFormElement): Answers {
  const data = new FormData(form);
  return (name) => String(data.get(name) ?? "").trim();
}

interface DialogProps {
  title: string;
  /** On the button. */
  verb: string;
  isDestructive?: boolean;
  /** What it gives is shown in the form's place. With null, the dialog closes. */
  act: (answers: Answers) => Promise<VNode | null>;
  onClose: () => void;
  children: ComponentChildren;
}

/** Asks before it acts, and then says what has come of it. */
export function ActionDialog({ title, verb, isDestructive, act, onClose, children }: DialogProps): VNode {
  const [dialog, dismiss, id] = [useRef<HTMLDialogElement>(null), useRef<HTMLButtonElement>(null), useId()];
  const { isBusy, result, error, run } = useAction<VNode | null>();
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  useLayoutEffect(() => {
    if (result === null) close();
    else if (result) dismiss.current?.focus();
  }, [result]);

  const submit = (event: Event): void => {
    event.preventDefault();
    const answers = answersOf(event.currentTarget as HTMLFormElement);
    if (!isBusy) run(() => act(answers));
  };
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby={id}>
      <form onSubmit={submit}>
        <h2 id={id}>{title}</h2>
        {result ? <div role="status">{result}</div> : children}
        <Problem error={error} />
        {isBusy && <Waiting>Under way. It goes on if you close this.</Waiting>}
        <div class="buttons">
          <button type="button" ref={dismiss} onClick={close}>
            Close
          </button>
          {!result && (
            <button class={isDestructive ? "destructive" : "primary"} aria-disabled={isBusy}>
              {verb}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}
