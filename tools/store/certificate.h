// Certificates: records which say that a kernel's code gave right results on one adapter.
#ifndef KILN_TOOLS_STORE_CERTIFICATE_H
#define KILN_TOOLS_STORE_CERTIFICATE_H

#include "tools/store/identify.h"

// Sets the components that come from the kernel and its code for a back end, but not the sizes.
void add_work_to_key(Arena *arena, const KernelIdentity *identity, Variants variants,
                     Backend backend, Key *key);

// Whether the store that `--db` names has a certificate for this code on this machine's adapter,
// at any values of the open sizes.
bool has_certificate(Driver *driver, const Kernel *kernel, Variants variants, Backend backend);

// For `--require-certified`: gives each kernel its certificates, or reports each kernel and back
// end that has none, and returns false.
bool attach_certificates(Driver *driver, Artifact *artifact);

#endif
