/** The side panel that lists the jobs of the open notebooks. It asks only while it is in view. */

import type { INotebookTracker } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";

import { element } from "./dom";
import type { Follower } from "./follower";
import type { Job } from "./protocol";

const REFRESH_MS = 1000;
const NO_JOBS =
  "No jobs. Start one with %%shell --bg. Kept jobs show here once the kernel has loaded truffle_magic.";

export type GoToCell = (follower: Follower, cell: string | null) => void;

export class JobsPanel extends Widget {
  private readonly sections = new Map<Follower, Section>();
  private readonly empty = element("p", "truffle-jobs-empty", NO_JOBS);
  private timer = 0;

  constructor(
    private readonly followers: Set<Follower>,
    private readonly notebooks: INotebookTracker,
    private readonly goTo: GoToCell,
  ) {
    super();
    this.id = "truffle-jobs";
    this.title.caption = "Jobs";
    this.node.append(element("h2", "", "Jobs"), this.empty);
  }

  protected onAfterShow(): void {
    this.refresh();
    this.timer = window.setInterval(() => document.hidden || this.refresh(), REFRESH_MS);
  }

  protected onBeforeHide(): void {
    clearInterval(this.timer);
  }

  private refresh(): void {
    for (const [follower, section] of this.sections) {
      if (this.followers.has(follower)) continue;
      section.node.remove();
      this.sections.delete(follower);
    }
    for (const follower of this.followers) {
      const section = this.sections.get(follower) ?? new Section(follower, this.goTo);
      this.sections.set(follower, section);
      if (!section.node.parentNode) this.node.append(section.node);
      section.node.classList.toggle(
        "truffle-jobs-current",
        follower.panel === this.notebooks.currentWidget,
      );
      void section.refresh().then(() => {
        this.empty.hidden = [...this.sections.values()].some(({ node }) => !node.hidden);
      });
    }
  }
}

class Section {
  private readonly heading = element("h3", "");
  private readonly list = element("ul", "");
  private readonly clear = element("button", "jp-mod-styled", "Clear ended");
  private readonly summary = element("summary", "");
  private readonly foreignList = element("ul", "");
  private readonly foreign = element("details", "", this.summary, this.foreignList);
  private readonly header = element("header", "", this.heading, this.clear);
  readonly node = element("section", "", this.header, this.list, this.foreign);
  private readonly rows = new Map<string, Row>();
  private askedAt = -Infinity;

  constructor(
    private readonly follower: Follower,
    private readonly goTo: GoToCell,
  ) {
    this.node.hidden = true;
    this.clear.title = "Take ended jobs off this list. Their results and logs stay.";
    this.clear.onclick = () =>
      void follower.link?.ask({ type: "clearJobs" }).then(() => this.refresh());
  }

  async refresh(): Promise<void> {
    // A kernel that cannot answer must not find hundreds of requests waiting when it can.
    if (performance.now() - this.askedAt < 10 * REFRESH_MS) return;
    this.askedAt = performance.now();
    const link = this.follower.mayHaveRuns ? this.follower.link : undefined;
    const jobs = (await link?.ask({ type: "jobs" }))?.jobs ?? [];
    this.askedAt = -Infinity;
    this.heading.textContent = this.follower.panel.title.label;
    this.node.hidden = !jobs.length;
    for (const [name, row] of this.rows) {
      if (jobs.some((job) => job.name === name)) continue;
      row.node.remove();
      this.rows.delete(name);
    }
    const foreign = jobs.filter((job) => job.foreign);
    this.clear.hidden = jobs.every((job) => job.button);
    this.foreign.hidden = !foreign.length;
    setText(this.summary, `Other kept jobs in this folder (${foreign.length})`);
    this.fill(
      this.list,
      jobs.filter((job) => !job.foreign),
    );
    this.fill(this.foreignList, foreign);
  }

  private fill(list: HTMLElement, jobs: Job[]): void {
    jobs.forEach((job, place) => {
      const row = this.rows.get(job.name) ?? new Row(this.follower, this.goTo);
      this.rows.set(job.name, row);
      row.show(job);
      const there = list.children[place] ?? null;
      if (there !== row.node) list.insertBefore(row.node, there);
    });
  }
}

/** Changed in place, so that a refresh takes neither the focus nor a click. */
class Row {
  private readonly title = element("button", "truffle-job-title");
  private readonly facts = element("div", "truffle-job-facts");
  private readonly lastLine = element("div", "truffle-job-line");
  private readonly stop = element("button", "jp-mod-styled");
  private readonly log = element("button", "jp-mod-styled", "Log");
  readonly node = element("li", "", this.title, this.facts, this.lastLine, this.stop, this.log);

  constructor(
    private readonly follower: Follower,
    private readonly goTo: GoToCell,
  ) {}

  show({ name, title, facts, lastLine, look, button, cell }: Job): void {
    const { follower } = this;
    this.node.className = `truffle-job truffle-job-${look}`;
    setText(this.title, `${name}  ${title}`);
    setText(this.facts, facts);
    setText(this.lastLine, lastLine);
    setText(this.stop, button?.label ?? "");
    this.stop.hidden = !button;
    this.title.title = cell ? "Go to its cell" : "Open its log";
    this.title.onclick = () => (cell ? this.goTo(follower, cell) : void this.openLog(name));
    this.log.onclick = () => void this.openLog(name);
    this.stop.onclick = () => {
      void follower.link?.ask({ type: "stopJob", job: name, kills: !!button?.kills });
    };
  }

  private async openLog(job: string): Promise<void> {
    const log = (await this.follower.link?.ask({ type: "log", job }))?.log;
    if (log === undefined) return;
    const address = URL.createObjectURL(new Blob([log], { type: "text/plain;charset=utf-8" }));
    window.open(address);
    setTimeout(() => URL.revokeObjectURL(address), 60_000);
  }
}

function setText(node: HTMLElement, text: string): void {
  if (node.textContent !== text) node.textContent = text;
}
