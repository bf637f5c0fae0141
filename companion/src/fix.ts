/** The Fix button of a cell that failed. It is no output, so no notebook saves it. */

import { type Cell, CodeCell } from "@jupyterlab/cells";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";

import { element } from "./dom";
import type { Follower } from "./follower";

const PROMPT = "%%agent\nFix the cell above.";
const AGENT_CELL = /^\s*(%%.*\n\s*)*%%agent(?=\s|$)/;
const STOPS = ["Aborted", "KeyboardInterrupt", "CancelledError"];

export function offerFixes(follower: Follower): void {
  const { panel } = follower;
  const notebook = panel.content;
  const buttons = new WeakMap<Cell, HTMLButtonElement>();
  /** Their button has been pressed since they last ran. */
  const asked = new WeakSet<Cell>();
  let hasModel = false;

  const draw = (cell: Cell) => {
    const button = buttons.get(cell);
    if (!button || cell.isDisposed) return;
    if (!hasFailed(cell)) asked.delete(cell);
    if (!hasModel || !hasFailed(cell) || asked.has(cell)) button.remove();
    else if (!button.parentNode) cell.node.append(button);
  };

  // Any cell may have set the model, or loaded the extension.
  const askKernel = async () => {
    if (panel.isDisposed || !notebook.widgets.some(hasFailed)) return;
    const reply = follower.mayHaveRuns ? await follower.link?.ask({ type: "hasModel" }) : null;
    hasModel = !!reply?.hasModel;
    if (!panel.isDisposed) notebook.widgets.forEach(draw);
  };

  const watch = (cell: Cell) => {
    if (buttons.has(cell) || !(cell instanceof CodeCell)) return;
    const button = element("button", "truffle-fix jp-mod-styled", "Fix");
    button.title = "Add an %%agent cell below, and have it fix this one";
    button.dataset.lmSuppressShortcuts = "true"; // Enter would open the cell's editor.
    button.onclick = () => {
      asked.add(cell);
      draw(cell);
      void fix(panel, cell);
    };
    buttons.set(cell, button);
    cell.model.outputs.changed.connect(() => draw(cell), cell);
    void cell.ready.then(() => draw(cell));
  };
  const watchAll = () => notebook.widgets.forEach(watch);
  notebook.model?.cells.changed.connect(() => queueMicrotask(watchAll));
  watchAll();

  NotebookActions.executed.connect((_, ran) => {
    if (ran.notebook === notebook) void askKernel();
  }, panel);
  follower.connected.connect(() => void askKernel(), panel);
}

function hasFailed(cell: Cell): boolean {
  if (!(cell instanceof CodeCell)) return false;
  const { outputs, sharedModel } = cell.model;
  for (let n = 0; n < outputs.length; n++) {
    if (outputs.get(n).type !== "error") continue;
    const name = outputs.get(n).toJSON().ename as string;
    return !STOPS.includes(name) && !AGENT_CELL.test(sharedModel.getSource());
  }
  return false;
}

async function fix({ content: notebook, sessionContext }: NotebookPanel, cell: Cell) {
  const at = notebook.widgets.indexOf(cell) + 1;
  const metadata = { trusted: true };
  notebook.model?.sharedModel.insertCell(at, { cell_type: "code", source: PROMPT, metadata });
  notebook.deselectAll();
  notebook.activeCellIndex = at;
  await NotebookActions.run(notebook, sessionContext);
}
