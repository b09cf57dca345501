#!/bin/sh
# Checks that the installation in $1 is whole, loads nothing from the folders $2 and $3 but its own
# files, and does the main job. Works in the current folder.
set -eux
prefix=$(realpath "$1")
for file in include/kiln/runtime.h lib/libkiln_runtime.a lib/libkiln_runtime.so \
  share/doc/kiln/copyright share/man/man1/kiln.1 share/bash-completion/completions/kiln; do
  test -s "$prefix/$file"
done
diff -r "$2/library" "$prefix/share/kiln/library"
diff -r "$2/chips" "$prefix/share/kiln/chips"
if ldd "$prefix/bin/kiln" "$prefix/bin/kiln-run" | grep -vF "$prefix" |
  grep -F -e "$2" -e "$3" -e 'not found'; then exit 1; fi
if grep -rF "$2" "$prefix/lib/cmake" "$prefix/lib/pkgconfig"; then exit 1; fi

printf 'import "nn.kiln"\nkernel k(x: f32[N], at: i32[M]) -> (y: f32[M]) { y[i] = x[at[i]] }\n' >k.kiln
"$prefix/bin/kiln" compile k.kiln --target cpu --target vulkan --target cuda --emit shared -o k \
  --depfile k.d
grep -F 'share/kiln/library/nn.kiln' k.d
"$prefix/bin/kiln-run" k.so 'x=[5,6]' 'at=[1]' | grep -Fx 'y = [6]'
