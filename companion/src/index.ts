/** The companion: it carries the kernel's runs to pages that did not start them. */

import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { ICommandPalette, Notification } from "@jupyterlab/apputils";
import { INotebookTracker, type NotebookPanel } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { terminalIcon } from "@jupyterlab/ui-components";

import outputCss from "../../truffle_magic/display/output.css";
import { controlsFactory } from "./controls";
import { element } from "./dom";
import { offerFixes } from "./fix";
import { Follower } from "./follower";
import { highlightOurCells } from "./highlight";
import { serveKernel } from "./page";
import { type GoToCell, JobsPanel } from "./panel";
import type { RunFacts } from "./protocol";
import { markReplayedCells } from "./replayed";
import { guardRunningCells } from "./rerun";
import { keepScrollPositions } from "./scrolling";
import css from "./style.css";

const SHOW_JOBS = "truffle:show-jobs";

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  rendermime: IRenderMimeRegistry,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
): void {
  const followers = new Set<Follower>();
  const controls = controlsFactory((run) => [...followers].find((each) => each.follows(run)));
  document.head.append(element("style", "", outputCss + css));
  rendermime.addFactory(controls);
  guardRunningCells(followers);

  const goTo: GoToCell = ({ panel }, cell) => {
    if (panel.isDisposed) return;
    app.shell.activateById(panel.id);
    const index = panel.content.widgets.findIndex(({ model }) => model.id === cell);
    if (index < 0) return;
    panel.content.activeCellIndex = index;
    void panel.content.scrollToItem(index);
  };

  const follow = (panel: NotebookPanel) => {
    const follower = new Follower(panel);
    followers.add(follower);
    panel.disposed.connect(() => followers.delete(follower));
    panel.content.rendermime.addFactory(controls); // It may have been copied before ours was added.
    follower.ended.connect((_, run) => announce(follower, run, goTo));
    serveKernel(follower, notebooks);
    highlightOurCells(panel.content);
    markReplayedCells(panel.content);
    offerFixes(follower);
    keepScrollPositions(panel.content.node);
  };
  notebooks.forEach(follow);
  notebooks.widgetAdded.connect((_, panel) => follow(panel));

  const jobs = new JobsPanel(followers, notebooks, goTo);
  jobs.title.icon = terminalIcon;
  app.shell.add(jobs, "right", { rank: 900 });
  restorer?.add(jobs, jobs.id);
  app.commands.addCommand(SHOW_JOBS, {
    label: "Show Jobs",
    execute: () => app.shell.activateById(jobs.id),
  });
  palette?.addItem({ command: SHOW_JOBS, category: "Truffle Magic" });
}

function announce(follower: Follower, { notice, cell }: RunFacts, goTo: GoToCell): void {
  const { panel } = follower;
  const shown = panel.content.widgets.find(({ model }) => model.id === cell)?.node;
  const [place, view] = [shown?.getBoundingClientRect(), panel.node.getBoundingClientRect()];
  const inView = panel.isVisible && !!place && place.bottom > view.top && place.top < view.bottom;
  if (!notice || (inView && document.hasFocus())) return;
  const text = `${panel.title.label}: ${notice}`;
  const actions = [{ label: "Show", callback: () => goTo(follower, cell) }];
  Notification.info(text, { autoClose: false, actions });
  if (!document.hasFocus() && window.Notification?.permission === "granted") {
    new window.Notification(text);
  }
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: "truffle_magic:companion",
  description: "Keeps Truffle Magic's cells live through a reload, and lists their jobs.",
  autoStart: true,
  requires: [INotebookTracker, IRenderMimeRegistry],
  optional: [ICommandPalette, ILayoutRestorer],
  activate,
};

export default plugin;
