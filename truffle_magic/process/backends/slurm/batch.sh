# shellcheck shell=bash disable=SC2154,SC2329
# The body of the batch script. folder.py sets the variables that it reads.

# Without our ticket, the folder is that of a kept job's next run.
tell() { if [ -e "$folder/$ticket" ]; then echo "$*" >>"$folder/events"; fi; }

if [ ! -e "$folder/$ticket" ]; then
    echo "This node cannot see $folder, or the cell has gone." >&2
    exit 126
fi
for name in ${needed[@]+"${needed[@]}"}; do
    if ! printenv -- "$name" >/dev/null; then
        echo "Slurm did not pass on $name. Add it to the job's --export." >>"$folder/$errors"
        tell end 126
        exit 126
    fi
done

# Files that the cell's own --output and --error name get a copy.
copiers=()
if [ /dev/stdout -ef "$folder/slurm" ]; then exec 3>>"$folder/out"; else
    exec 3> >(trap '' INT TERM USR1 USR2; exec tee -a "$folder/out")
    copiers+=($!)
fi
if [ /dev/stderr -ef "$folder/slurm" ]; then exec 4>>"$folder/$errors"
elif [ /dev/stderr -ef /dev/stdout ] && [ "$errors" = out ]; then exec 4>&3; else
    exec 4> >(trap '' INT TERM USR1 USR2; exec tee -a "$folder/$errors" >&2 3>&-)
    copiers+=($!)
fi

stop() {
    stopped=1
    trap '' INT
    if ! "${ender[@]}" "$script" 2>/dev/null; then # This node cannot see the kernel's Python.
        scancel --quiet --signal=INT "$SLURM_JOB_ID"
        kill -INT -- "-$script"
    fi
}

set -m # Or the script would start with SIGINT ignored.
if [ ${#interpreter[@]} -gt 0 ]; then
    env "${settings[@]}" "${interpreter[@]}" "$folder/script" "${arguments[@]}" >&3 2>&4 3>&- 4>&- &
else
    env "${settings[@]}" "$BASH" "${arguments[@]}" <"$folder/script" >&3 2>&4 3>&- 4>&- &
fi
script=$!
set +m
exec 3>&- 4>&-
stopped='' killed=''
trap stop INT
# Slurm sends TERM to every process, and kills all of them once this one exits.
trap 'killed=1; tell killed; if [ "$warned_by_term" ]; then kill -TERM $script; fi' TERM
for name in USR1 USR2 HUP; do
    # shellcheck disable=SC2064
    trap "kill -$name $script" $name # For --signal=B:USR1.
done
tell start "$SLURMD_NODENAME"

while kill -0 "$script"; do wait "$script"; done 2>/dev/null
wait "$script" 2>/dev/null
status=$?
for _ in {1..20}; do # A process that the script left running would keep a copier for ever.
    if kill -0 ${copiers[@]+"${copiers[@]}"} 2>/dev/null; then sleep 0.05; fi
done
# The script may have had itself requeued, and Slurm's TERM be on its way. That is seldom slow,
# so a sweep of short jobs is spared the question.
if [ ! "$stopped$killed" ]; then
    sleep 0.1
    if ((SECONDS >= 60)); then
        state=$(timeout 10 squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T 2>/dev/null)
        if [ "${state:-RUNNING}" != RUNNING ]; then tell killed; fi
    fi
fi
tell end "$status"
kill -KILL -- "-$script" 2>/dev/null # Without cgroups, Slurm loses track of what it left running.
# To be cancelled, or Slurm would say that it failed.
if [ "$stopped" ] && [ ! "$killed" ]; then sleep 5; fi
exit "$status"
