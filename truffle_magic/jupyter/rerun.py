"""Makes each cell take effect in a replay as often as it did for the author, and checks the result.

Run All runs every cell once, in its own place and in its last form. The author's kernel ran the
earlier forms too, and ran the agent's cells during the turn. So a recorded turn has a `Trace`, with
a plan for each cell that it changed or ran:

- A cell above runs in its place, and the turn leaves its run out, if that gives the same values.
- Otherwise its place gets what the author ran there, and the turn runs the cell.
- A cell below runs in the turn, and in its place it only shows that run's output.
- What a deleted cell did is done again, before the cell that followed it.
- A cell that export made of the turn's code is passed over.
"""

from __future__ import annotations

import ast
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell
from IPython.utils.capture import capture_output

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import listed, one_line
from truffle_magic.jupyter.cell_plans import Touched, plan_for, source_hash
from truffle_magic.jupyter.record import KernelRecord
from truffle_magic.jupyter.recorded_undos import RecordedUndos
from truffle_magic.jupyter.replay_check import ReplayCheck, Replayed
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.notebook.cells import Cell, Notebook, Outputs, users_code
from truffle_magic.notebook.record import Execution
from truffle_magic.secrets.masking import MASK, Secrets
from truffle_magic.store.record_replay import RecordReplay
from truffle_magic.store.steps import CellPlan, CellRan, RecordedTurn, Trace, Undo
from truffle_magic.undo.audit import hear_opens
from truffle_magic.undo.first_use import FirstUses
from truffle_magic.undo.lineage import statements_of

if TYPE_CHECKING:
    from truffle_magic.store.replay import Replay

_AGAIN = "Run this cell again to run it as it stands."


class Rerun(ast.NodeTransformer):
    """From a ``%truffle record`` or ``%truffle replay`` line to the next."""

    def __init__(
        self,
        shell: InteractiveShell,
        settings: Truffle,
        record: KernelRecord,
        mode: RecordReplay,
        *,
        is_first: bool,
        undo: Callable[[list[str]], str],
    ) -> None:
        self._shell, self._settings, self._record, self._mode = shell, settings, record, mode
        self._start = self._last_turn = len(record.executions)
        self._top = 0 if is_first else self._start
        """Where this pass through the notebook began, which may be above our line."""
        turns = mode.recording.turns.values() if mode.replays else ()
        traces = [turn.end.trace for turn in turns if turn.end.trace]
        self._to_come = [plan for trace in traces for plan in trace.cells]
        self._undos = RecordedUndos(traces, undo)
        self._undone: list[tuple[tuple[str, int], Undo]] = []
        """The undos that this pass has recorded, each with its turn's prompt and occurrence."""
        above = (each for each in record.executions[self._top :] if each.by == "user")
        self._passed = Counter(source_hash(each.source) for each in above)
        """What the author had run up to this place. It tells equal cells apart without ids."""
        self._met: list[CellPlan] = []
        """The cells that have run in their places, ahead of their turns."""
        self._waiting: list[CellPlan] = []
        """The cells that were passed over, for their turn to run."""
        self._ran_early: dict[str, tuple[str, Outputs]] = {}
        """By id, the hash and the outputs of each cell that a turn has run before its place."""
        self._taken: dict[tuple[str, int], int] = {}
        """For each turn of this pass, how long the record was at its end."""
        self._recorded: list[Trace] = []
        self._check = ReplayCheck(shell.user_ns, mode.way_to_ask_again)
        self._skips = False
        self._trace, self._touched = Trace(), dict[str, Touched]()
        self._replay: Replay | None = None
        self._is_traced = self._has_page = True
        self._guesses = False
        """A turn from before version 4 has changed a cell, which is all that is known."""
        self._since = 0
        self._passed_over: list[CellPlan] = []
        self._ahead: set[str] = set()
        self._exported = {p.sha256 for p in self._to_come if p.way == "exported" and p.once}
        self.first_uses = FirstUses()
        changes_files = any(each[:1] != [""] for turn in turns for each in turn.end.files.values())
        self._stop_hearing = hear_opens(self.first_uses.note_open) if changes_files else None
        shell.events.register("pre_run_cell", self._before_cell)
        shell.ast_transformers.insert(0, self)

    def close(self) -> None:
        self._shell.events.unregister("pre_run_cell", self._before_cell)
        self._shell.ast_transformers.remove(self)
        if self._stop_hearing:
            self._stop_hearing()

    # The user's cells

    def visit(self, tree: ast.AST) -> ast.AST:
        skips, self._skips = self._skips, False
        return ast.Module([], []) if skips else tree

    def _before_cell(self, info: ExecutionInfo) -> None:
        self._skips = False
        if not self._record.is_latest(info):
            return
        execution = self._record.executions.pop()
        try:
            self._skips = self._stand_in_for(execution)
        finally:
            if not self._skips:
                self._record.add(execution)
                self.first_uses.note_code(users_code(execution.source))

    def _stand_in_for(self, execution: Execution) -> bool:
        """Does what the author's kernel did at this place. True if the cell is not to run here."""
        own = source_hash(execution.source)
        if own not in self._exported:
            self._note_second_run(execution, own)
        self._note_run_after_undo(own)
        is_spare_undo, told = self._undos.before(execution)
        for note in told:
            self._tell_user(note)
        if is_spare_undo:
            self._tell_user(f"This undo was for a turn that does not stand in this run. {_AGAIN}")
            return True
        self._redo_deleted_before([own])
        if self._taken and own in self._exported:
            self._exported.remove(own)
            self._tell_user(f"This is the exported code of a turn above, which has run. {_AGAIN}")
            return True
        for cell, (early, outputs) in self._ran_early.items():
            if early == own and not self._is_another_cell(execution, cell):
                del self._ran_early[cell]
                self._show(outputs)
                self._tell_user(f"The replayed turn above has run this cell already. {_AGAIN}")
                return True
        for plan in self._waiting:
            if plan.sha256 == own and plan.cell == execution.cell:
                self._waiting.remove(plan)
                return False
        for plan in sorted(self._to_come, key=lambda plan: -plan.depth)[::-1]:  # Topmost, latest.
            if plan.sha256 != own or not plan.above or self._passed[own] < plan.twins:
                continue
            if self._is_another_cell(execution, plan.cell):
                continue
            self._redo_deleted_before(plan.were or [plan.before])
            self._to_come.remove(plan)
            self._passed.update(plan.were)
            if plan.way == "in_turn" and self._may_run(plan):
                self._waiting.append(plan)
                self._run_earlier_forms(plan)
                first = " Here, its earlier form ran, as it did for the author." if plan.ran else ""
                print(f"A replayed turn below will run this cell.{first} {_AGAIN}", file=sys.stderr)
                return True
            self._met.append(plan)
            return False
        self._passed[own] += 1
        return False

    def _is_another_cell(self, execution: Execution, cell: str) -> bool:
        """An offer that the user took has another id, and so has an unsaved cell in VS Code."""
        page = (Origin(self._shell).request.get("metadata") or {}).get("truffle_page")
        return bool(page) and execution.cell != cell and cell in self._ids_in_the_page()

    def _ids_in_the_page(self) -> set[str]:
        traces = (turn.end.trace for turn in self._mode.recording.turns.values())
        return {plan.cell for each in traces if each for plan in each.cells if not plan.offered}

    def _redo_deleted_before(self, hashes: Sequence[str]) -> None:
        for plan in self._to_come[:]:
            is_next = plan.way == "deleted" and plan.before in hashes
            if is_next and self._passed[plan.before] >= plan.twins:
                self._redo_deleted(plan)

    def _redo_deleted(self, plan: CellPlan) -> None:
        if plan not in self._to_come:
            return
        self._to_come.remove(plan)
        self._redo_deleted_before(plan.were)
        is_back = sum(self._passed[each] for each in set(plan.were)) > plan.others
        if is_back:
            return
        self._passed.update(plan.were)
        if plan.ran and self._may_run(plan):
            self._run_earlier_forms(plan)
            code = one_line(" ".join(plan.ran), 80)
            self._tell_user(f"The replay first ran a cell that the agent later deleted: {code}")

    def _may_run(self, plan: CellPlan) -> bool:
        """With ``Truffle.ask``, no code of a recording runs unasked."""
        return not (plan.ran and self._settings.ask) and not any(map(MASK.search, plan.ran))

    def _run_earlier_forms(self, plan: CellPlan) -> None:
        for code in plan.ran:
            execution = self._record.add(Execution("user", code, plan.cell, "failed"))
            execution.facts.add("recorded")
            with capture_output(), suppress(Exception):  # The turn's check finds what is missing.
                for statement in ast.parse(code).body:
                    compiled = compile(ast.Module([statement], []), "<recording>", "exec")
                    exec(compiled, self._shell.user_global_ns, self._shell.user_ns)
                    execution.finished += 1
                execution.outcome = "success"

    def _note_second_run(self, execution: Execution, own: str) -> None:
        """The author runs a cell that the agent has run, so a replay must run it twice too."""
        for turn in list(self._mode.recording.turns.values()) if self._recorded else ():
            trace = turn.end.trace
            for plan in trace.cells if trace and trace in self._recorded else ():
                is_it = plan.offered or execution.cell == plan.cell
                if plan.once and plan.sha256 == own and is_it:
                    plan.once = False
                    self._save_again(turn)
                    return

    def _save_again(self, turn: RecordedTurn) -> None:
        try:
            self._mode.recording.append(turn, Secrets.from_environment())
        except TruffleError as error:
            print(f"This run was not recorded. {error}", file=sys.stderr)

    def _show(self, outputs: Outputs) -> None:
        for output in outputs:
            if "data" in output:
                self._shell.display_pub.publish(output["data"], output["metadata"])
            else:
                print(output.get("text") or "\n".join([*output["traceback"], ""]), end="")

    def _tell_user(self, note: str) -> None:
        """Not under a runner, which may compare the cell's output with the saved one."""
        if Origin(self._shell).has_a_user:
            print(note, file=sys.stderr)

    def _count(self, sha256: str, since: int) -> int:
        ran = self._record.executions[since:]
        return sum(each.by == "user" and source_hash(each.source) == sha256 for each in ran)

    def note_export(self, sources: Iterable[str]) -> None:
        """The last turn's replay does the work of these cells, so they are not to do it again."""
        key = max(self._taken, key=self._taken.__getitem__, default=("", 0))
        turn = self._mode.recording.turns.get(key)
        if not (turn and (trace := turn.end.trace) and self._mode.records):
            return
        if new := set(map(source_hash, sources)) - {plan.sha256 for plan in trace.cells}:
            trace.cells += [
                CellPlan(cell=each, sha256=each, way="exported", offered=True, once=True)
                for each in sorted(new)
            ]
            self._recorded.append(trace)
            self._save_again(turn)

    # Undo, as it is recorded

    def note_undo(self, prompt: str, name: list[str]) -> None:
        prompt = self._mode.recording.spelling_of(prompt)
        keys = [key for key in self._taken if key[0] == prompt]
        if not (keys and self._mode.records) or self._undos.is_following:
            return
        key = max(keys, key=self._taken.__getitem__)
        since = [each for each in self._record.executions[self._taken[key] :] if each.by == "user"]
        if not name:
            self._mode.unfinished.add(key)  # Running its cell again is a wish for another answer.
        if since:
            *after, own = (source_hash(each.source) for each in since)
            undo = Undo(name=name, cell=since[-1].cell, sha256=own, after=sorted({*after} - {own}))
            self._undone.append((key, undo))
            self._save_undos(key)

    def note_redo(self) -> None:
        if self._undone:
            self._save_undos(self._undone.pop()[0])

    def _note_run_after_undo(self, own: str) -> None:
        for key, undo in self._undone:
            if own in undo.after:
                undo.after.remove(own)
                self._save_undos(key)

    def _save_undos(self, key: tuple[str, int]) -> None:
        if (turn := self._mode.recording.turns.get(key)) and (trace := turn.end.trace):
            trace.undos = [each for each in trace.undos if not each.stands]
            trace.undos += [undo for its_key, undo in self._undone if its_key == key]
            self._save_again(turn)

    # A turn that is recorded

    def begin_live_turn(self, *, has_page: bool) -> None:
        self._has_page = has_page
        if waiting := self._waiting:
            self._waiting = []
            raise TruffleError(
                f"Cell {waiting[0].cell[:8]} was left for a recorded turn to run, but this turn "
                "asks the model. Run that cell again, and then this one."
            )
        self._trace, self._touched, self._replay = Trace(), {}, None
        self._since = len(self._record.executions)

    def note_source_before(self, call: str, source: str) -> None:
        self._trace.edits[call] = source_hash(source)

    def note_change(self, notebook: Notebook, cell: Cell, code: str) -> None:
        """`notebook` has `cell` in its place, as it was. `code` is what it holds now, if any."""
        self._touch(notebook, cell).source = code

    def note_run(self, call: str, notebook: Notebook, cell: Cell) -> None:
        if not self._replay:
            self._touch(notebook, cell).source = cell.source
            sha256 = source_hash(cell.source)
            self._trace.runs[call] = CellRan(cell=cell.id, source=cell.source, sha256=sha256)

    def _touch(self, notebook: Notebook, cell: Cell) -> Touched:
        ids = [each.id for each in notebook.cells]
        lower = notebook.cells[ids.index(cell.id) :]
        keys = {key for each in lower for key in (each.id, each.source)}
        new = Touched(cell.source, cell.source, keys, notebook.here in keys)
        return self._touched.setdefault(cell.id, new)

    def trace(self, turn: RecordedTurn) -> Trace:
        """At the turn's end. A stop does not wait for the variables to be read."""
        trace, executions = self._trace, self._record.executions
        key = turn.start.prompt, turn.start.occurrence
        before, during = executions[self._top : self._since], executions[self._since :]
        plans = (
            plan_for(cell, touched, before, during, self._check.lineage)
            for cell, touched in self._touched.items()
        )
        trace.cells = [plan for plan in plans if plan]
        for plan in trace.cells:
            plan.offered = not self._has_page
        users = (each for each in executions[self._last_turn :] if each.by == "user")
        trace.users = sorted({source_hash(each.source) for each in users})
        if turn.end.outcome == "success":
            turns = (self._mode.recording.turns.get(each) for each in self._taken)
            written = {path for each in (turn, *turns) if each for path in each.end.files}
            trace.variables = self._check.note(executions[self._start :], written)
        if (earlier := self._mode.recording.turns.get(key)) and earlier.end.trace:
            trace.undos = [u.model_copy(update={"stands": False}) for u in earlier.end.trace.undos]
            trace.cells += [plan for plan in earlier.end.trace.cells if plan.way == "exported"]
        self._undone = [each for each in self._undone if each[0] != key]
        self._taken[key] = self._last_turn = len(executions)
        self._recorded.append(trace)
        return trace

    # A turn that is replayed

    @contextmanager
    def replaying(self, turn: RecordedTurn, replay: Replay) -> Iterator[None]:
        key, executions = (turn.start.prompt, turn.start.occurrence), self._record.executions
        self._trace, self._is_traced = turn.end.trace or Trace(), turn.end.trace is not None
        self._guesses, self._replay = False, replay
        self._since, is_first = self._taken.get(key, self._top), key not in self._taken
        self._passed_over = [plan for plan in self._trace.cells if plan in self._waiting]
        for plan in self._trace.cells:
            if plan.way == "deleted":
                self._redo_deleted(plan)
        self._to_come = [plan for plan in self._to_come if plan not in self._trace.cells]
        self._waiting = [plan for plan in self._waiting if plan not in self._trace.cells]
        ahead = [plan for plan in self._trace.cells if self._ran_in_place(plan)]
        # Until its run, the agent looked at values that the cell had yet to change.
        self._ahead = {plan.cell for plan in ahead}
        replay.is_out_of_step = bool(ahead)
        start = len(executions)
        try:
            yield
        finally:
            self._replay = None
            self._met = [plan for plan in self._met if plan not in ahead]
            self._taken[key] = self._last_turn = len(executions)
        self._undos.note_replayed(self._trace)
        if is_first and not any(plan.way == "not_run" for plan in ahead):
            self._compare(replay, executions[start:], ahead)

    @property
    def is_replaying(self) -> bool:
        return self._replay is not None

    @property
    def is_replaying_an_old_turn(self) -> bool:
        """One from before version 4."""
        return self._replay is not None and not self._is_traced

    def note_replayed_change(self) -> None:
        self._guesses = not self._is_traced

    def would_overwrite(self, call: str, source: str) -> bool:
        """Whether the cell has been edited since the author's agent changed it."""
        expected = self._trace.edits.get(call) if self._replay else None
        return expected not in (None, source_hash(source))

    def has_recorded_run(self, call: str) -> bool:
        return self._replay is not None and call in self._trace.runs

    def recorded_cell(self, call: str, notebook: Notebook) -> Cell | None:
        """The cell that this call ran for the author, in that form unless it was edited since."""
        if not (self._replay and (ran := self._trace.runs.get(call))):
            return None
        found = next((each for each in notebook.cells if each.id == ran.cell), None)
        if found and (source_hash(found.source) == ran.sha256 or not found.whole):
            return found
        traces = [turn.end.trace for turn in self._mode.recording.turns.values()]
        forms = {p.sha256 for each in traces if each for p in each.cells if p.cell == ran.cell}
        if found and source_hash(found.source) not in forms and not found.offered:
            return found
        if MASK.search(ran.source):
            raise TruffleError(f"Cell {ran.cell[:8]} held a secret, so the recording lacks it.")
        return Cell(ran.cell, "code", ran.source, found.position if found else None)

    def has_run(self, cell: Cell) -> bool:
        """Whether the cell's run in its own place stands for the one that the turn asks for."""
        if not (replay := self._replay):
            return False
        if self._guesses:
            return self._count(source_hash(cell.source), self._since) > 0
        plan = next((each for each in self._trace.cells if each.cell == cell.id), None)
        if not plan or not plan.above or plan.way in ("deleted", "not_run"):
            return False
        if plan in self._passed_over:
            return False
        if source_hash(cell.source) == plan.sha256:
            self._ahead.discard(cell.id)
            replay.is_out_of_step = bool(self._ahead)
        # Where no cell can be read, one that the author never ran is this one, edited.
        return self._ran_in_place(plan) or bool(self._unknown(self._since))

    def note_early_run(self, cell: Cell, outputs: Outputs) -> None:
        if not self._replay:
            return
        plan = next((each for each in self._trace.cells if each.cell == cell.id), None)
        is_owed = plan.once and (plan.offered or not plan.above) if plan else False
        if (is_owed and plan not in self._passed_over) or self._guesses:
            self._ran_early[cell.id] = source_hash(cell.source), outputs

    def _ran_in_place(self, plan: CellPlan) -> bool:
        if not plan.above or plan.way == "deleted" or plan in self._passed_over:
            return False
        return plan in self._met or self._count(plan.sha256, self._since) > plan.twins

    def _unknown(self, since: int) -> list[Execution]:
        """The runs of cells that were edited or added after the recording was made."""
        known: set[str] = set()
        for turn in self._mode.recording.turns.values():
            if trace := turn.end.trace:
                known.update(trace.users, (plan.sha256 for plan in trace.cells))
                known.update(each.sha256 for each in trace.runs.values())
        return [
            each
            for each in self._record.executions[max(since, self._start) :]
            if each.by == "user" and users_code(each.source) and "recorded" not in each.facts
            if source_hash(each.source) not in known
        ]

    def _compare(self, replay: Replay, own: list[Execution], ahead: list[CellPlan]) -> None:
        ran, unknown = self._record.executions[self._start :], self._unknown(self._start)
        moved = {plan.sha256 for plan in ahead}
        own = own + [each for each in ran if source_hash(each.source) in moved]
        used = {n for each in own for s in statements_of(each) for n in s.reads | s.binds}
        also = used if ahead else set()
        turn = Replayed(self._trace.variables, ran, unknown, also, replay.changed_twice)
        differing = self._check.compare(turn)
        if names := sorted(differing if self._trace.runs and unknown else differing & used):
            replay.note_other_values(listed(names))
