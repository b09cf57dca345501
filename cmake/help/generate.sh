#!/bin/sh
# Writes the manual page and the bash completion from what the programs print for --help, so that
# both follow the tables of commands and options. Usage: generate.sh KILN KILN_RUN FOLDER
set -eu
kiln=$1 kiln_run=$2 out=$3
here=$(dirname "$0")
mkdir -p "$out"

for verb in $("$kiln" --help | sed -n 's/^  \([a-z][a-z-]*\)  *[A-Z].*/\1/p'); do
  "$kiln" "$verb" --help
done >"$out/help.txt"
"$kiln_run" --help >>"$out/help.txt"

awk -v version="$("$kiln" --version)" -f "$here/manual.awk" "$out/help.txt" >"$out/kiln.1"
{ awk -f "$here/completion.awk" "$out/help.txt" && cat "$here/completion.bash"; } >"$out/kiln.bash"
