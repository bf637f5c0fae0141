/** What the page and the kernel say to each other. `jupyter/companion.py` is the other half. */

import type { IOutput } from "@jupyterlab/nbformat";

export const PROTOCOL = 2;
export const CONTROLS = `application/vnd.truffle.controls.v${PROTOCOL}+json`;
export const TAG = "truffle_link";

/** In the metadata of each output of a run. */
export interface Tag {
  protocol: number;
  run: string;
  request: string;
  role: "controls" | "status" | "body" | "final";
  slot: string;
  version: number;
  /** Takes the place of the status line if the kernel goes away. */
  epitaph?: string;
}

export interface RunFacts {
  id: string;
  cell: string;
  request: string;
  count: number;
  holdsKernel: boolean;
  /** Its cell waits for it, even if the cell has other output too. */
  blocksCell: boolean;
  ended: boolean;
  restorable: boolean;
  notice: string;
}

export interface WholeRun extends RunFacts {
  source: string;
  outputs: IOutput[];
}

export interface Button {
  label: string;
  kills: boolean;
}

export interface Question {
  number: number;
  prompt: string;
  secret: boolean;
  waiting: boolean;
  approval: boolean;
}

export interface Controls {
  run: string;
  button?: Button;
  question?: Question;
  /** The question holds up its cell. */
  holdsUp?: boolean;
  /** The placeholder of the box for a message to the agent. */
  steering?: string;
}

export interface Job {
  name: string;
  title: string;
  facts: string;
  lastLine: string;
  look: "running" | "ended" | "failed";
  button: Button | null;
  cell: string | null;
  /** A kept job that this kernel has only found in its folder. */
  foreign: boolean;
}

export type Request =
  | { type: "list"; notebook: string; sent: Record<string, string> }
  | { type: "fetch"; run: string }
  | { type: "saved"; notebook: string; finished: string[] }
  | { type: "stop"; run: string; kills: boolean }
  | { type: "answer"; run: string; question: number; text: string; refuses?: boolean }
  | { type: "steer"; run: string; text: string }
  | { type: "ping" | "interrupt" | "hasModel" }
  | { type: "jobs" | "clearJobs" }
  | { type: "stopJob"; job: string; kills: boolean }
  | { type: "log"; job: string };

/** Empty if the kernel has not loaded the extension. */
export interface Reply {
  error?: string;
  interrupts?: boolean;
  hasModel?: boolean;
  runs?: RunFacts[];
  run?: WholeRun;
  jobs?: Job[];
  log?: string;
  taken?: boolean;
}

export function tagOf(output: { metadata?: unknown } | IOutput): Tag | undefined {
  return (output.metadata as Record<string, Tag | undefined> | undefined)?.[TAG];
}
