# Answers -h and --help with the comment at the top of the script that sources this.
# shellcheck shell=bash

usage() { sed -n '2,/^set /s/^# \?//p' "$(dirname "${BASH_SOURCE[0]}")/${0##*/}"; }

if [[ ${1-} == -h || ${1-} == --help ]]; then
  usage
  exit 0
fi
