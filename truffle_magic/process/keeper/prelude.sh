# Read by every bash in a command's tree, through BASH_ENV.
#
# The keeper sends SIGURG to end a script between two commands. The trap lets the script's own INT
# trap run (TERM, if it ignores INT) and then exits, whatever that trap does. Ignoring SIGURG tells
# the keeper that the trap has begun. Untrapped, SIGURG does nothing, so no script relies on it.
# Bash 3, which macOS ships, warns of a signal sent from a trap, so there we run the code.
{
    # shellcheck disable=SC2154  # The first eval assigns it.
    trap '{ set +x; } 2>/dev/null
        trap "" URG
        if [[ ${BASH_VERSINFO[0]} -lt 4 ]]; then
            eval "_truffle_traps=($(trap -p INT TERM))"
            eval "${_truffle_traps[2]:-${_truffle_traps[6]-}}"
            exit 130
        fi
        case $(trap -p INT) in
            "") ;;
            "trap -- "??" "*INT) kill -TERM $$ ;;
            *) kill -INT $$ ;;
        esac
        exit 130' URG
} 2>/dev/null
# Jobs that a script starts with & ignore SIGINT. See startup/sitecustomize.py. Other scripts keep
# their PYTHONPATH as it is.
{
    _truffle_has_job() {
        case $1 in
            *[!\&\<\>\|]\&[!\&\>]*) ;;
            *) return 1 ;;
        esac
        # Quotes do not hide an & that ends a line, or one in code for another shell.
        local nl=$'\n' nested="(sh -[a-z]*c|eval) .*[^&<>|]&[ '\"]"
        if [[ ${#1} -gt 20000 || $1 == *[!\&]\&$nl* || $1 =~ $nested ]]; then return 0; fi
        # There is no job if the whole text reads as these. In doubt, there is one.
        local plain="[^\"'\\&#]|[^\"'\\&#[:space:];]#+|\\\\.|&&|&>|[<>|]&"
        local quoted="'[^']*'|\"([^\"\\]|\\\\.)*\"" comments="[[:space:];](#[^$nl]*$nl)+"
        local jobless="^($plain|$quoted|$comments)*\$"
        ! [[ $nl$1$nl =~ $jobless ]]
    }
    _truffle_prepare_for_jobs() {
        local text=${BASH_EXECUTION_STRING-} folder=${BASH_SOURCE[0]%/*}/startup
        if [[ -n $text ]]; then
            :
        elif [[ ${BASH_VERSINFO[0]} -lt 4 ]]; then
            text=': &' # It has yet to name its script, which may have a job.
        elif [[ -f $0 && ! $0 -ef $BASH ]]; then
            read -rd '' -n 200000 text <"$0" || :
        elif [[ -f /dev/stdin ]]; then
            text=': &' # Only /proc lets it be read without being used up.
            read -rd '' -n 200000 text </proc/self/fd/0 || :
        fi
        if [[ -d $folder && :${PYTHONPATH-}: != *:"$folder":* ]] && _truffle_has_job "$text "; then
            export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
        fi
        unset _truffle_after_reading
        unset -f _truffle_has_job _truffle_prepare_for_jobs
    } 2>/dev/null
    # A cell's script is still waiting on standard input.
    case ${BASH_EXECUTION_STRING-} in
        *_truffle_after_reading*) _truffle_after_reading=_truffle_prepare_for_jobs ;;
        *) _truffle_prepare_for_jobs ;;
    esac
} 2>/dev/null
# shellcheck source=/dev/null
if { [ -r "${TRUFFLE_BASH_ENV-}" ]; } 2>/dev/null; then . "$TRUFFLE_BASH_ENV"; fi
