#!/bin/sh
# BatchMode does not reach the ssh for a jump host, which asks this instead of the user.
[ "${SSH_ASKPASS_PROMPT-}" = none ] && exit 0 # Only a notice, to touch a security key.
printf 'asked: %s\n' "$1" >>"$TRUFFLE_SSH_SAID"
case ${SSH_ASKPASS_PROMPT-}$1 in
    confirm* | *passphrase* | *"(yes/no"*) ;;
    *) kill "$PPID" ;; # Or it would try empty passwords, which can lock an account.
esac
exit 1
