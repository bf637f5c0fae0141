/** Marks each replayed cell. Only its metadata tells, so that its output equals the recorded one. */

import { type Cell, isCodeCellModel } from "@jupyterlab/cells";
import type { Notebook } from "@jupyterlab/notebook";

export function markReplayedCells(notebook: Notebook): void {
  const watched = new WeakSet<Cell>();
  const watch = (cell: Cell) => {
    if (watched.has(cell) || !isCodeCellModel(cell.model)) return;
    const { outputs } = cell.model;
    const mark = () => {
      const all = Array.from({ length: outputs.length }, (_, n) => outputs.get(n).metadata);
      const facts = all.map(({ truffle }) => truffle as { replayed?: string } | undefined);
      const isReplayed = facts.some((each) => each?.replayed !== undefined);
      cell.toggleClass("truffle-replayed", isReplayed);
    };
    watched.add(cell);
    outputs.changed.connect(mark, cell);
    mark();
  };
  const watchAll = () => notebook.widgets.forEach(watch);
  notebook.model?.cells.changed.connect(() => queueMicrotask(watchAll));
  watchAll();
}
