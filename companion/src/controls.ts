/** Draws a run's Stop button, or the box for its question. */

import type { IRenderMime } from "@jupyterlab/rendermime";
import { Widget } from "@lumino/widgets";

import { element } from "./dom";
import type { Follower } from "./follower";
import { type Button, CONTROLS, type Controls, type Question } from "./protocol";

export type FindFollower = (run: string) => Follower | undefined;

export function controlsFactory(find: FindFollower): IRenderMime.IRendererFactory {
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

  constructor(private readonly find: FindFollower) {
    super();
    this.button.title = "Stop this cell and all that it started";
    this.input.autocomplete = "off";
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const { run, button, question } = model.data[CONTROLS] as unknown as Controls;
    if (button) this.showButton(run, button);
    else if (question) this.showQuestion(run, question);
    return Promise.resolve();
  }

  private showButton(run: string, button: Button): void {
    this.button.textContent = button.label;
    this.button.onclick = () => this.find(run)?.stop(run, button);
    if (!this.button.parentNode) this.node.replaceChildren(this.button);
  }

  private showQuestion(run: string, { number, prompt, secret, waiting }: Question): void {
    const { input } = this;
    const type = secret ? "password" : "text";
    if (input.type !== type) input.value = ""; // Half a password must not come into view.
    input.type = type;
    input.placeholder = prompt ? "" : "Type a line for the command";
    input.ariaLabel = prompt || input.placeholder;
    this.prompt.textContent = prompt;
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing || event.shiftKey || event.ctrlKey) return;
      event.stopPropagation();
      void this.find(run)?.link?.ask({ type: "answer", run, question: number, text: input.value });
      input.value = "";
    };
    if (!this.box.parentNode) this.node.replaceChildren(this.box);
    // Never from under someone who is typing elsewhere, or who has moved on from a job's cell.
    const isTyping = document.activeElement?.matches("input, textarea, [contenteditable=true]");
    if (waiting && !isTyping && this.find(run)?.holdsKernel(run)) {
      requestAnimationFrame(() => input.focus({ preventScroll: true }));
    }
  }
}
