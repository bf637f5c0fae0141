/** One run as this page knows it, and the keeping of its cell in step with that. */

import type { ICodeCellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";

import { paint, shows } from "./cells";
import { tagOf, type WholeRun } from "./protocol";

const TURN_MS = 1200;

export class Run {
  /** Unknown until it has been fetched. */
  facts?: WholeRun;
  /** The id of the request that started it. */
  request = "";
  /** Its live view is over, and its final output has yet to be fetched. */
  ending = false;
  /** This page may have missed some of its messages. */
  outdated = true;
  private readonly slots = new Map<string, IOutput>();
  /** This page ran the cell, so it need not wait for any other. */
  isOwn = false;
  private watched?: ICodeCellModel;
  private painting = false;
  private quietAt = 0;
  private timer = 0;

  constructor(
    private readonly findCell: (id: string) => ICodeCellModel | undefined,
    private readonly isShared: boolean,
    private readonly onSettled: () => void,
  ) {
    this.giveWay();
  }

  get cell(): ICodeCellModel | undefined {
    return this.facts && this.findCell(this.facts.cell);
  }

  /** Updates and snapshots come by different channels, and so in any order. */
  update(output: IOutput): void {
    const tag = tagOf(output);
    const before = tag && this.slots.get(tag.slot);
    if (tag && !(before && (tagOf(before)?.version ?? 0) > tag.version)) {
      this.slots.set(tag.slot, output);
    }
  }

  take(facts: WholeRun): void {
    if (this.facts?.ended) return;
    const newer = [...this.slots.values()];
    this.slots.clear();
    [...facts.outputs, ...newer].forEach((output) => this.update(output));
    this.facts = facts;
    this.outdated = false;
  }

  show(): void {
    const { cell, facts } = this;
    clearTimeout(this.timer);
    if (!cell || !facts || (this.ending && !facts.ended)) return;
    this.watch(cell);
    const outputs = facts.ended ? facts.outputs : this.liveOutputs();
    if (!shows(cell, facts, outputs)) {
      const wait = this.isOwn ? 0 : this.quietAt - performance.now();
      if (wait <= 0) {
        this.painting = true;
        paint(cell, facts, outputs, this.isShared);
        this.painting = false;
      }
      // Another page may have written the same at the same moment, so the end gets a second look.
      if (wait > 0 || (facts.ended && this.isShared)) {
        this.timer = window.setTimeout(() => this.show(), wait > 0 ? wait : TURN_MS);
        return;
      }
    }
    if (facts.holdsKernel && !facts.ended) {
      if (cell.executionState !== "running") cell.executionState = "running";
    } else if (facts.holdsKernel || cell.executionState !== "running") {
      cell.executionCount = facts.count;
      cell.executionState = "idle";
    }
    if (facts.ended) this.onSettled();
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.watch(undefined);
  }

  /** In a shared document, all that follows a change is drawn anew. A half-typed answer must not be. */
  private liveOutputs(): IOutput[] {
    const outputs = [...this.slots.values()];
    const isLater = (output: IOutput, n: number) => n > 0 && tagOf(output)?.role === "controls";
    if (!this.isShared) return outputs;
    return [...outputs.filter(isLater), ...outputs.filter((output, n) => !isLater(output, n))];
  }

  private watch(cell: ICodeCellModel | undefined): void {
    if (cell === this.watched) return;
    this.watched?.outputs?.changed.disconnect(this.giveWay);
    cell?.outputs.changed.connect(this.giveWay);
    this.watched = cell;
  }

  /** In a shared document, one page's changes reach all. So ours wait until nobody else's come. */
  private readonly giveWay = (): void => {
    if (this.isShared && !this.painting) {
      this.quietAt = performance.now() + TURN_MS * (1 + Math.random() / 2);
    }
  };
}
