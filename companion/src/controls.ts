/** Draws a run's Stop button, its question, or the box for a message to it. */

import type { IRenderMime } from "@jupyterlab/rendermime";
import { Widget } from "@lumino/widgets";

import { element } from "./dom";
import type { Follower } from "./follower";
import { type Button, CONTROLS, type Controls, type Question } from "./protocol";
import { SteeringBox } from "./steering";

export type FindFollower = (run: string) => Follower | undefined;

const CTRL_D = "\x04";
const MODIFIERS = ["Shift", "Control", "Alt", "Meta"];

/** The user has typed or clicked since they last ran a cell. */
let hasMovedOn = true;

export function noteRun(): void {
  hasMovedOn = false;
}

export function controlsFactory(find: FindFollower): IRenderMime.IRendererFactory {
  addEventListener("keydown", ({ key }) => (hasMovedOn ||= !MODIFIERS.includes(key)), true);
  addEventListener("pointerdown", () => (hasMovedOn = true), true);
  return {
    safe: true,
    mimeTypes: [CONTROLS],
    defaultRank: -100, // Ahead of the widget, which a page that was reloaded cannot draw.
    createRenderer: () => new ControlsView(find),
  };
}

class ControlsView extends Widget implements IRenderMime.IRenderer {
  private readonly button = element("button", "truffle-stop jp-mod-styled");
  private readonly prompt = element("span", "jp-Stdin-prompt");
  private readonly input = element("input", "jp-Stdin-input");
  private readonly box = element("label", "truffle-question", this.prompt, this.input);
  private readonly choices = element("div", "truffle-choices");
  private steering?: SteeringBox;

  constructor(private readonly find: FindFollower) {
    super();
    this.button.title = "Stop this cell and all that it started";
    this.input.autocomplete = "off";
    this.input.dataset.lmSuppressShortcuts = "true"; // Shift+Enter would run the cell again.
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const { run, button, question, holdsUp, steering } = model.data[
      CONTROLS
    ] as unknown as Controls;
    if (button) this.showButton(run, button);
    else if (question) this.showQuestion(run, question, !!holdsUp);
    else if (steering) {
      this.steering = SteeringBox.of(run, () => this.find(run));
      this.steering.showIn(this.node, steering);
    }
    return Promise.resolve();
  }

  dispose(): void {
    this.steering?.leave(this.node);
    super.dispose();
  }

  protected onBeforeDetach(): void {
    this.steering?.keepFocus(this.node);
  }

  protected onAfterAttach(): void {
    this.steering?.returnTo(this.node);
  }

  private showButton(run: string, button: Button): void {
    this.button.textContent = button.label;
    this.button.onclick = () => this.find(run)?.stop(run, button);
    if (!this.button.parentNode) this.node.replaceChildren(this.button);
  }

  private showQuestion(run: string, question: Question, holdsUp: boolean): void {
    const { number, prompt, secret, waiting, approval } = question;
    const { input } = this;
    const type = secret ? "password" : "text";
    if (input.type !== type) input.value = ""; // Half a password must not come into view.
    input.type = type;
    input.placeholder = approval ? "Reason to refuse" : "Type a line. Ctrl+D ends the input.";
    input.ariaLabel = prompt || input.placeholder;
    this.prompt.textContent = approval ? prompt : ""; // A command's own output shows its prompt.
    const answer = (text: string, refuses = false) => {
      void this.find(run)?.link?.ask({ type: "answer", run, question: number, text, refuses });
      input.value = "";
    };
    input.onkeydown = (event) => {
      const endsInput = event.ctrlKey && event.key === "d" && !approval;
      if (event.isComposing || !(endsInput || event.key === "Enter")) return;
      event.preventDefault();
      event.stopPropagation();
      if (endsInput) answer(input.value + CTRL_D);
      // Someone who is stepping through the notebook must not give an empty answer by accident.
      else if (input.value || !(event.shiftKey || event.ctrlKey || event.metaKey || event.altKey))
        answer(input.value);
    };
    const choices = [
      choice("Allow", "jp-mod-accept", () => answer("y")),
      choice("Allow all in this cell", "", () => answer("all")),
      choice("Refuse", "", () => answer(input.value, true)),
    ];
    this.choices.replaceChildren(...(approval ? choices : []));
    if (!this.box.parentNode) this.node.replaceChildren(this.box, this.choices);
    if (waiting && holdsUp) requestAnimationFrame(() => this.takeFocus());
  }

  /** Never from under someone who is typing. Shift+Enter alone leaves the cursor in a new cell. */
  private takeFocus(): void {
    const inEditor = document.activeElement?.matches("input, textarea, [contenteditable=true]");
    if (!(inEditor && hasMovedOn)) this.input.focus({ preventScroll: true });
  }
}

function choice(label: string, look: string, choose: () => void): HTMLButtonElement {
  const button = element("button", `jp-mod-styled ${look}`, label);
  // The second click of a double click could land on the next question, unread.
  button.onclick = ({ detail }) => detail > 1 || choose();
  return button;
}
