"""The flags and subcommands of the magics, and so their help and their completions."""

import functools

from truffle_magic.jupyter.magics.flags import Flags, assignment, number, variable, variables


@functools.cache
def agent_flags() -> Flags:
    flags = Flags(
        "%%agent",
        description="Send the cell, as typed, to an agent that has tools and remembers the "
        "conversation.\nWords after the flags are part of the prompt. @name attaches a variable "
        "or a file.",
    )
    add = flags.flag
    add("-m", "--model", help="provider:name, or acp:NAME for another agent, for this cell")
    add("--tools", metavar="A,B", help="only these tools; '' for none")
    add("--on", metavar="PLACE", help="run its bash commands on ssh:HOST or on slurm")
    add("--read-only", action="store_true", help="only tools that change nothing")
    add("--ask", action="store_true", help="wait for a yes before each command, change or code")
    add("--bg", action="store_true", help="return at once, and run it as a job, with no python")
    add("--out", metavar="VAR", type=variable, help="keep the answer in this variable")
    add("--as", metavar="TYPE", dest="kind", help="answer as this dataclass or pydantic model")
    add("--max-requests", metavar="N", type=number(int), help="stop after N model requests")
    add("--max-tokens", metavar="N", type=number(int), help="stop after N tokens")
    add("--max-cost", metavar="USD", type=number(float), help="stop at this cost")
    add("--max-seconds", metavar="S", type=number(float), help="stop after this time")
    return flags


@functools.cache
def shell_flags() -> Flags:
    flags = _flags_of_a_job("%%shell", "Run the cell in bash, as typed, with live output.")
    add = flags.flag
    add("--var", metavar="NAME", type=variable, action="append", help="Python's NAME as $NAME")
    add("--out", metavar="VAR", type=variable, help="keep .output and .status in this variable")
    add("--tty", action="store_true", help="give it a terminal")
    add("--stdin", action="store_true", help="let you type lines to it")
    return flags


@functools.cache
def job_flags() -> Flags:
    flags = _flags_of_a_job(
        "%%job",
        "Run the cell's Python in a process of its own. The variables that it needs are sent, and\n"
        "what it assigns or changes comes back.",
    )
    add, names = flags.flag, {"metavar": "A,B", "type": variables, "action": "extend"}
    add("--in", **names, dest="inputs", help="send these variables too")
    add("--out", **names, help="bring back only these variables")
    add("--python", metavar="PATH", help="run it with this Python")
    return flags


def _flags_of_a_job(magic: str, description: str) -> Flags:
    flags = Flags(magic, description=description)
    add = flags.flag
    add("--on", metavar="PLACE", help="run it on ssh:HOST or on slurm")
    add("--timeout", metavar="S", type=number(float), help="end it after this many seconds")
    add("--grace", metavar="S", type=number(float, zero=True), help="seconds to handle a stop")
    add("--cwd", metavar="DIR", help="run in this folder")
    add("--env", metavar="NAME=VALUE", type=assignment, action="append", help="set $NAME")
    add("--no-raise", action="store_true", help="go on after a non-zero exit or a time-out")
    add("--log", metavar="FILE", help="write all output to this file")
    add("--bg", action="store_true", help="return at once, and run it as a job")
    add("--job", metavar="VAR", type=variable, help="keep a handle to it in this variable, at once")
    add("--slots", metavar="N", type=number(int), help="queue it until fewer than N such jobs run")
    add("--keep", metavar="NAME", help="let it outlive the kernel; attach if NAME is running")
    paths = {"metavar": "PATH", "action": "append"}
    add("--needs", **paths, help="a file or folder that the kept job reads")
    add("--makes", **paths, help="one that it writes; skip the job if up to date")
    add("--fresh", action="store_true", help="start the kept job, whatever its last run left")
    return flags


@functools.cache
def subcommands() -> dict[str, Flags]:
    table: dict[str, Flags] = {}

    def add(name: str, description: str) -> Flags:
        table[name] = Flags(f"%truffle {name}", description=description)
        return table[name]

    add("history", "show the conversation")
    add("reset", "start a new conversation")
    add("usage", "show tokens and cost, by cell and in total")
    add("compact", "shorten and summarise the conversation")
    add("context", "show what the next prompt would tell the model of the notebook")
    add("diff", "show what the latest turn changed").add_argument(
        "name", metavar="NAME", nargs="*", help="only this file or folder"
    )
    add("undo", "take back what the agent changed, turn by turn").add_argument(
        "name", metavar="NAME", nargs="*", help="only this variable, cell or file"
    )
    add("redo", "take back the latest undo")
    export = add("export", "put the agent's Python into new cells")
    export.add_argument("file", metavar="FILE", nargs="?", help="write all that ran to a notebook")
    export.flag("--last", action="store_true", help="of the last turn only")
    record = add("record", "write each turn to a recording")
    replay = add("replay", "take replies from a recording, and run its calls")
    for recording in (record, replay):
        recording.add_argument("file", metavar="FILE", help="or off")
        recording.flag("--results", action="store_true", help="record results, not only hashes")
    replay.flag("--strict", action="store_true", help="fail if a result differs")
    replay.flag("--record-new", action="store_true", help="record the prompts that it lacks")
    add("resume", "bring back a saved conversation").add_argument("name", metavar="ID", nargs="?")
    add("restore", "bring back the turns that running a cell again dropped")
    add("saved", "list the saved conversations").flag("--delete", metavar="ID", help="or all")
    add("login", "enter a key for this kernel, unseen").add_argument(
        "provider", metavar="PROVIDER", nargs="?"
    )
    add("models", "list the models that a provider offers").add_argument(
        "provider", metavar="PROVIDER", nargs="?", help="or PROVIDER:TEXT, for names that hold TEXT"
    )
    add("share", "let an agent in a terminal use this kernel").add_argument(
        "state", metavar="off", nargs="?", choices=["off"], help="end that"
    )
    add("doctor", "check the set-up, with a real stop and a real tool call")
    add("install-kernel", "register the truffle kernel with this interpreter")
    add("jobs", "list the jobs")
    add("results", "list what Python jobs have stored").flag(
        "--delete", metavar="JOB", help="or all, for this folder's"
    )
    add("stop", "stop a job; run it again to kill it").add_argument(
        "job", metavar="JOB", help="or all"
    )
    add("wait", "wait for a job, or for all, and fail if one did").add_argument(
        "job", metavar="JOB", nargs="?"
    )
    add("attach", "show a job, or the last cell, again").add_argument(
        "job", metavar="JOB", nargs="?"
    )
    return table


def cell_flags(magic: str) -> Flags:
    return {"agent": agent_flags, "shell": shell_flags, "job": job_flags}[magic]()


def truffle_help() -> str:
    usages = {
        name: " ".join(flags.format_usage().split()[2:]) for name, flags in subcommands().items()
    }
    width = max(map(len, usages.values()))
    return "\n".join(
        f"%truffle {usages[name]:{width}}  {flags.description}"
        for name, flags in subcommands().items()
    )
