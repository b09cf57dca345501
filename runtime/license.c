// Restricts a context to the kernels whose feature strings the host has licensed. The core reaches
// this file only through a pointer in the context, so a program that sets no license links none of
// it.

#include "runtime/context.h"
#include <string.h>

static bool matches(const char *pattern, const char *feature) {
  size_t length = strcspn(pattern, "*");
  return !strncmp(pattern, feature, length) && (pattern[length] || !feature[length]);
}

static KilnStatus check_license(KilnContext *context, const KilnKernel *kernel) {
  for (const char *pattern = context->license; *pattern; pattern += strlen(pattern) + 1)
    if (matches(pattern, kernel->feature_string)) return KILN_OK;
  return kiln_fail(context, KILN_UNLICENSED, "the context has no license for its feature, '%s'",
                   kernel->feature_string);
}

static bool is_pattern(const char *text) {
  const char *star = text ? strchr(text, '*') : NULL;
  return text && *text && (!star || !star[1]);
}

KilnStatus kiln_context_license(KilnContext *context, const char *const *features, int32_t count) {
  if (!context) return KILN_INVALID_ARGUMENT;
  if (count < 0 || (count && !features))
    return kiln_fail(context, KILN_INVALID_ARGUMENT, "'count' is negative, or 'features' is NULL");
  size_t bytes = 1;
  for (int32_t i = 0; i < count; i++) {
    if (!is_pattern(features[i]))
      return kiln_fail(context, KILN_INVALID_ARGUMENT,
                       "feature %d is NULL or empty, or has a '*' before its end", i);
    bytes += strlen(features[i]) + 1;
  }
  char *license = kiln_host_allocate(context, bytes), *end = license;
  if (!license) return KILN_OUT_OF_MEMORY;
  for (int32_t i = 0; i < count; i++) end = stpcpy(end, features[i]) + 1;
  kiln_host_release(context, context->license);
  context->license = license;
  context->check_license = check_license;
  return KILN_OK;
}
