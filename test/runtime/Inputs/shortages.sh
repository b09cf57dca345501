# Builds shortages.c with the kernels for one target and route, and runs it. CUDA is emulated.
# Usage: shortages.sh FOLDER TARGET ROUTE 'CC AND ITS FLAGS' 'LIBRARIES'
set -eu
here=$(dirname "$0") root=$(dirname "$0")/../../.. folder=$1
mkdir -p "$folder"
compile="kiln compile $here/tour.kiln --target $2 --route $3"
$compile -o "$folder/tour_kernels"
driver=
if [ "$2" = cuda ]; then
  $compile --emit llvm | sed -E -f "$root/test/ring/Inputs/to_host.sed" |
    llc -O1 -relocation-model=pic -filetype=obj -o "$folder/gpu.o"
  ${4%% *} -O1 -D_GNU_SOURCE -I"$root" -shared -fPIC -Wl,-soname,libcuda.so.1 \
    "$root/test/ring/Inputs/emulated_cuda.c" "$folder/gpu.o" -lm -o "$folder/libcuda.so.1"
  driver="-Wl,--no-as-needed $folder/libcuda.so.1 -Wl,-rpath,$folder"
fi
[ -f "$folder/shortages.o" ] ||
  $4 -g -Wall -Werror -I"$root" -I"$folder" -c "$here/shortages.c" -o "$folder/shortages.o"
$4 "$folder/shortages.o" "$folder/tour_kernels.o" $driver $5 \
  -Wl,--wrap=dlsym,--wrap=pthread_create -o "$folder/shortages"
"$folder/shortages" "$2"
