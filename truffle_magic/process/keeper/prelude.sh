# Read by every bash in a command's tree, through BASH_ENV.
#
# The keeper sends SIGURG to end a script between two commands. The trap lets the script's own INT
# trap run (TERM, if it ignores INT) and then exits, whatever that trap does. Ignoring SIGURG tells
# the keeper that the trap has begun. Untrapped, SIGURG does nothing, so no script relies on it.
{
    trap '{ set +x; } 2>/dev/null
        trap "" URG
        case $(trap -p INT) in
            "") ;;
            "trap -- "??" "*INT) kill -TERM $$ ;;
            *) kill -INT $$ ;;
        esac
        exit 130' URG
} 2>/dev/null
# Jobs that a script starts with & ignore SIGINT. See startup/sitecustomize.py. Other scripts keep
# their PYTHONPATH as it is. A cell's script is still waiting on standard input.
{
    case ${BASH_EXECUTION_STRING-} in
        "") [[ -f $0 && ! $0 -ef $BASH ]] && _truffle_file=$0 || _truffle_file=/proc/self/fd/0 ;;
        *BASH_EXECUTION_STRING*) _truffle_file=/proc/self/fd/0 ;;
        *) _truffle_file= ;;
    esac
    _truffle_text=${BASH_EXECUTION_STRING-}
    if [ -f "$_truffle_file" ]; then read -rd '' -n 200000 _truffle_text <"$_truffle_file" || :; fi
    _truffle_file=${BASH_SOURCE[0]%/*}/startup
    case "$_truffle_text " in
        *[!\&\<\>\|]\&[!\&\>]*)
            if [[ -d $_truffle_file && :${PYTHONPATH-}: != *:"$_truffle_file":* ]]; then
                export PYTHONPATH=$_truffle_file${PYTHONPATH:+:$PYTHONPATH}
            fi
            ;;
    esac
    unset _truffle_file _truffle_text
} 2>/dev/null
# shellcheck source=/dev/null
if { [ -r "${TRUFFLE_BASH_ENV-}" ]; } 2>/dev/null; then . "$TRUFFLE_BASH_ENV"; fi
