#!/usr/bin/env bash
# at-sizes.sh FILE WORK: for each line "# sizes: KERNEL N=1 M=2 | N=3 M=4" of the file, explains that
# kernel and compiles it for the CPU with its sizes open. Then compares it with the interpreter at each
# set of sizes, with guard pages around the buffers.
set -euo pipefail
file=$1 work=$2
mkdir -p "$work"
sed -n 's/^# sizes: //p' "$file" | while read -r kernel sets; do
  kiln explain "$file" --kernel "$kernel"
  kiln compile "$file" --kernel "$kernel" --emit shared --cpu host -o "$work/open"
  tr '|' '\n' <<<"$sets" | while read -ra sizes; do
    given=(--kernel "$kernel" --random "${sizes[@]/#/-D}")
    echo "$kernel ${sizes[*]}" >&2
    kiln run "$file" "${given[@]}" --target ref --out "$work/wanted" >/dev/null
    guarded-kiln-run "$work/open.so" "${given[@]}" --expect "$work/wanted" >&2
  done
done
