#!/usr/bin/env bash
# at-sizes.sh FILE WORK [OPTION...]: for each line "# sizes: KERNEL N=1 M=2 | N=3 M=4" of the file,
# explains that kernel and compiles it with its sizes open, by default for the CPU. Then compares it with
# the interpreter at each set of sizes, with guards around the buffers.
set -euo pipefail
file=$1 work=$2
shift 2
(($#)) || host=(--cpu host)
mkdir -p "$work"
sed -n 's/^# sizes: //p' "$file" | while read -r kernel sets; do
  kiln explain "$file" --kernel "$kernel" "$@"
  kiln compile "$file" --kernel "$kernel" --emit shared "${host[@]}" "$@" -o "$work/open"
  tr '|' '\n' <<<"$sets" | while read -ra sizes; do
    given=(--kernel "$kernel" --random "${sizes[@]/#/-D}")
    echo "$kernel ${sizes[*]}" >&2
    kiln run "$file" "${given[@]}" --target ref --out "$work/wanted" >/dev/null
    guarded-kiln-run "$work/open.so" "${given[@]}" --expect "$work/wanted" >&2
  done
done
