/** The box for a message to a running agent. It never takes the focus, and loses no text. */

import type { Cell } from "@jupyterlab/cells";

import { element } from "./dom";
import type { Follower } from "./follower";

/** A shared document draws an output anew within this time, if its run goes on. */
const REDRAW_MS = 50;

const LEAVING_KEYS = /^(Escape|Enter|Arrow|Page)/;

const boxes = new Map<string, SteeringBox>();

/** One for each run, however often its output is drawn. */
export class SteeringBox {
  private readonly input = element("input", "");
  readonly node = element("label", "truffle-steering", this.input);
  private origin?: { follower: Follower; cell: Cell };
  /** The output that shows it. */
  private home?: HTMLElement;
  private hasEnded = false;
  private isMoving = false;

  static of(run: string, find: () => Follower | undefined): SteeringBox {
    const box = boxes.get(run) ?? new SteeringBox(run, find);
    boxes.set(run, box);
    return box;
  }

  private constructor(
    private readonly run: string,
    private readonly find: () => Follower | undefined,
  ) {
    const { input } = this;
    input.autocomplete = "off";
    input.dataset.lmSuppressShortcuts = "true"; // Shift+Enter would run the cell again.
    input.oninput = () => {
      this.noteOrigin();
      if (this.hasEnded) void this.moveDraftToCell();
    };
    input.onkeydown = (event) => {
      if (this.hasEnded && !input.value && LEAVING_KEYS.test(event.key)) {
        this.origin?.follower.panel.content.activate();
      }
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      event.stopPropagation();
      if (!this.hasEnded) void this.send();
    };
  }

  showIn(parent: HTMLElement, placeholder: string): void {
    this.input.placeholder = this.input.ariaLabel = placeholder;
    this.home = parent;
    this.returnTo(parent);
  }

  returnTo(parent: HTMLElement): void {
    if (this.home !== parent || this.node.parentNode === parent) return;
    if (parent.isConnected || !this.hasFocus) this.moveTo(parent);
  }

  /** Without the focus, the next letters would be lost, or be taken for the notebook's shortcuts. */
  keepFocus(parent: HTMLElement): void {
    if (this.node.parentNode !== parent || !this.hasFocus) return;
    this.noteOrigin();
    this.moveTo(document.body);
  }

  /** Its output is being removed: to be drawn anew, or because the run has ended. */
  leave(parent: HTMLElement): void {
    if (this.home !== parent) return;
    this.keepFocus(parent);
    this.home = undefined;
    setTimeout(() => {
      if (this.home || this.hasEnded) return;
      boxes.delete(this.run);
      this.hasEnded = true;
      if (this.hasFocus) this.input.onblur = () => setTimeout(() => this.node.remove());
      else this.node.remove();
      void this.moveDraftToCell();
    }, REDRAW_MS);
  }

  private get hasFocus(): boolean {
    return document.activeElement === this.input;
  }

  private moveTo(parent: HTMLElement): void {
    const { hasFocus } = this;
    parent.append(this.node);
    if (hasFocus) this.input.focus({ preventScroll: true });
  }

  private noteOrigin(): void {
    const follower = this.find();
    const cell = follower?.panel.content.widgets.find(({ node }) => node.contains(this.input));
    if (follower && cell) this.origin = { follower, cell };
  }

  private async send(): Promise<void> {
    const { input, run } = this;
    const text = input.value;
    if (!text.trim()) return;
    input.value = "";
    if ((await this.origin?.follower.link?.ask({ type: "steer", run, text }))?.taken) return;
    input.value = `${text} ${input.value}`.trim();
    if (this.hasEnded) await this.moveDraftToCell();
  }

  /** What came too late for this turn becomes the next prompt, unrun. */
  private async moveDraftToCell(): Promise<void> {
    const { input, origin } = this;
    if (this.isMoving || !input.value.trim() || !origin || origin.follower.panel.isDisposed) return;
    const notebook = origin.follower.panel.content;
    const at = notebook.widgets.indexOf(origin.cell) + 1 || notebook.widgets.length;
    const source = () => `%%agent\n${input.value}`;
    notebook.model?.sharedModel.insertCell(at, { cell_type: "code", source: source() });
    const cell = notebook.widgets[at];
    if (this.hasFocus && cell) {
      this.isMoving = true;
      input.oninput = () => cell.model.sharedModel.setSource(source());
      void notebook.scrollToItem(at);
      await cell.ready;
      notebook.activeCellIndex = at;
      notebook.mode = "edit";
      cell.editor?.focus();
      cell.editor?.setCursorPosition({ line: 1, column: cell.editor.getLine(1)?.length ?? 0 });
      this.isMoving = false;
    }
    input.value = "";
  }
}
