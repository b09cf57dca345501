// `auto` takes a Vulkan megakernel only on a device where it has been certified, since Vulkan
// promises nothing about how workgroups that wait for each other make progress.
#ifndef KILN_TOOLS_VOUCH_H
#define KILN_TOOLS_VOUCH_H

#include "tools/driver.h"

// Both return false after reporting an error.

// Lets `auto` take a megakernel if the command's device has a certificate for it, or if the
// artifact is to carry its certificates.
bool vouch_for_megakernels(Driver *driver);
// Once an artifact has its certificates: adds `dispatch` code for the devices that they leave out.
bool add_uncertified_fallbacks(Driver *driver, Targets targets, Artifact *artifact);

#endif
