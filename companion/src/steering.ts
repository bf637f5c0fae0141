/** The box for a message to a running agent. It never takes the focus, and loses no text. */

import type { Cell } from "@jupyterlab/cells";

import { element } from "./dom";
import type { Follower } from "./follower";

/** A shared document draws an output anew within this time, if its run goes on. */
const REDRAW_MS = 50;

const boxes = new Map<string, SteeringBox>();

/** One for each run, however often its output is drawn. */
export class SteeringBox {
  private readonly input = element("input", "");
  readonly node = element("label", "truffle-steering", this.input);
  private origin?: { follower: Follower; cell?: Cell };
  private hadFocus = false;

  static of(run: string, find: () => Follower | undefined): SteeringBox {
    const box = boxes.get(run) ?? new SteeringBox(run, find);
    boxes.set(run, box);
    return box;
  }

  private constructor(
    private readonly run: string,
    find: () => Follower | undefined,
  ) {
    const { input } = this;
    input.autocomplete = "off";
    input.dataset.lmSuppressShortcuts = "true"; // Shift+Enter would run the cell again.
    input.oninput = () => {
      const follower = find();
      const cell = follower?.panel.content.widgets.find(({ node }) => node.contains(input));
      if (follower) this.origin = { follower, cell };
    };
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      event.stopPropagation();
      void this.send();
    };
  }

  showIn(parent: HTMLElement, placeholder: string): void {
    this.input.placeholder = this.input.ariaLabel = placeholder;
    if (this.node.parentNode !== parent) parent.replaceChildren(this.node);
  }

  noteFocus(): void {
    this.hadFocus = document.activeElement === this.input;
  }

  /** Its output has been removed: to be drawn anew, or because the run has ended. */
  leave(parent: HTMLElement): void {
    if (this.node.parentNode === parent) this.node.remove();
    setTimeout(() => {
      if (!this.node.parentNode) {
        boxes.delete(this.run);
        this.moveDraftToCell();
      } else if (this.hadFocus) this.input.focus({ preventScroll: true });
      this.hadFocus = false;
    }, REDRAW_MS);
  }

  private async send(): Promise<void> {
    const { input, run } = this;
    const text = input.value;
    if (!text.trim()) return;
    input.value = "";
    if ((await this.origin?.follower.link?.ask({ type: "steer", run, text }))?.taken) return;
    input.value = `${text} ${input.value}`.trim();
    if (!boxes.has(run)) this.moveDraftToCell();
  }

  /** What came too late for this turn becomes the next prompt, unrun. */
  private moveDraftToCell(): void {
    const { input, origin } = this;
    if (!input.value.trim() || !origin || origin.follower.panel.isDisposed) return;
    const notebook = origin.follower.panel.content;
    const index = notebook.widgets.findIndex((cell) => cell === origin.cell) + 1;
    const at = index || notebook.widgets.length;
    const source = `%%agent\n${input.value}`;
    input.value = "";
    notebook.model?.sharedModel.insertCell(at, { cell_type: "code", source });
    const cell = notebook.widgets[at];
    if (!this.hadFocus || !cell) return;
    notebook.activeCellIndex = at;
    void cell.ready.then(() => {
      notebook.mode = "edit";
      cell.editor?.focus();
      cell.editor?.setCursorPosition({ line: 1, column: cell.editor.getLine(1)?.length ?? 0 });
    });
  }
}
