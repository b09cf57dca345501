# Turns the LLVM IR of CUDA kernels into IR for this machine, which emulated_cuda.c runs.
/^target /d
/^attributes /d
s/ #[0-9]+//g
s/ ptx_kernel//
s/addrspacecast \(ptr addrspace\(3\) (.*) to ptr\)/\1/
s/ = addrspacecast / = bitcast /
s/external addrspace\(3\) global/external thread_local global/
s/ addrspace\([0-9]\)//g
s/ syncscope\("[a-z]+"\)//
s/llvm\.nvvm\./gpu./g
s/call i32 asm sideeffect "atom\.release\.[^(]*\((.*)\)$/atomicrmw add \1 release/
