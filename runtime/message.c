// Formats the text that describes a failure, and names statuses and back ends.

#include "runtime/context.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void format_at(KilnMessage *message, size_t at, const char *format, va_list values) {
  vsnprintf(message->text + at, sizeof message->text - at, format, values);
}

void kiln_message_set(KilnMessage *message, const char *format, ...) {
  va_list values;
  va_start(values, format);
  format_at(message, 0, format, values);
  va_end(values);
}

void kiln_message_add(KilnMessage *message, const char *format, ...) {
  va_list values;
  va_start(values, format);
  format_at(message, strlen(message->text), format, values);
  va_end(values);
}

KilnStatus kiln_fail(KilnContext *context, KilnStatus status, const char *format, ...) {
  if (context->keep_message) return status;
  va_list values;
  va_start(values, format);
  format_at(&context->message, 0, format, values);
  va_end(values);
  return status;
}

const char *kiln_context_message(const KilnContext *context) {
  return context ? context->message.text : "there is no context, or there was no memory for one";
}

const char *kiln_status_name(KilnStatus status) {
  switch (status) {
  case KILN_OK: return "ok";
  case KILN_INVALID_ARGUMENT: return "invalid argument";
  case KILN_FAULT: return "fault";
  case KILN_OUT_OF_MEMORY: return "out of memory";
  case KILN_UNAVAILABLE: return "unavailable";
  case KILN_UNSUPPORTED: return "unsupported";
  case KILN_DEVICE_LOST: return "device lost";
  case KILN_DEVICE_ERROR: return "device error";
  case KILN_FULL: return "full";
  case KILN_EMPTY: return "empty";
  case KILN_UNLICENSED: return "unlicensed";
  }
  return "unknown";
}

const char *kiln_backend_name(KilnBackend backend) {
  switch (backend) {
  case KILN_BACKEND_BEST: return "best";
  case KILN_BACKEND_CPU: return "cpu";
  case KILN_BACKEND_VULKAN: return "vulkan";
  case KILN_BACKEND_CUDA: return "cuda";
  }
  return "unknown";
}
