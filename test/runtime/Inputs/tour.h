// A tour of the runtime's public calls, with the kernels of tour.kiln, as a list of steps. A step
// gives the runtime's status, checks its results if that is KILN_OK, and may be tried again if not.
#ifndef KILN_TEST_RUNTIME_TOUR_H
#define KILN_TEST_RUNTIME_TOUR_H

#include "tour_kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 70000, ROUNDS = 2, GAIN = 3 };

typedef struct {
  KilnOptions options;
  KilnContext *context;
  KilnInstance *instance;
  KilnRing *ring;
  DLTensor on_device;
  int64_t length, one, extent;
  int64_t long_row; // enough for several tasks
  int32_t gain, x[LONGEST], y[LONGEST];
} Tour;

#define REQUIRE(condition)                                                                         \
  ((condition) ? (void)0                                                                           \
               : (fprintf(stderr, "%s:%d: false: %s\n", __FILE__, __LINE__, #condition), abort()))

static inline DLTensor integers(void *data, uint8_t bits, int64_t *extent) {
  return (DLTensor){data, {kDLCPU, 0}, extent != NULL, {kDLInt, bits, 1}, extent, NULL, 0};
}

#define GAIN_OF(t) ((DLTensor[]){integers(&(t)->gain, 32, &(t)->one)})
#define LENGTH_OF(t) ((DLTensor[]){integers(&(t)->length, 64, NULL)})
#define ROW_OF(t, data) ((DLTensor[]){integers(data, 32, &(t)->extent)})

static inline Tour *new_tour(const char *backend) {
  Tour *t = calloc(1, sizeof *t);
  t->options = (KilnOptions)KILN_OPTIONS_INIT;
  while (strcmp(kiln_backend_name(t->options.backend), backend) != 0) t->options.backend++;
  t->options.threads = 3;
  t->long_row = t->options.backend == KILN_BACKEND_CPU ? LONGEST : 3000;
  t->one = 1, t->gain = GAIN;
  for (int i = 0; i < LONGEST; i++) t->x[i] = 1000 + i % 97;
  return t;
}

static inline void prepare_row(Tour *t, int64_t extent) {
  t->extent = extent;
  memset(t->y, 0xa5, (size_t)extent * sizeof *t->y);
}

static inline KilnStatus check_row(const Tour *t, KilnStatus status, const int32_t *y) {
  for (int64_t i = 0; i < t->extent && !status; i++)
    REQUIRE(y[i] == t->x[(i + ROUNDS) % t->extent] + ROUNDS * GAIN - 1000);
  return status;
}

static KilnStatus open_context(Tour *t) {
  kiln_context_destroy(t->context);
  return kiln_context_create(&t->options, &t->context);
}

static KilnStatus list_adapters(Tour *t) {
  const KilnAdapter *adapter;
  KilnStatus status = kiln_context_adapter(t->context, 0, &adapter);
  bool is_listed = false;
  for (int32_t i = 0; !status && !kiln_context_adapter(t->context, i, &adapter) && adapter; i++)
    is_listed |= adapter->backend == t->options.backend;
  REQUIRE(status || is_listed);
  return status;
}

static KilnStatus give_license(Tour *t) {
  return kiln_context_license(t->context, (const char *[]){"*"}, 1);
}

static KilnStatus create_instance(Tour *t) {
  return turn_create(t->context, GAIN_OF(t), &t->instance);
}

static KilnStatus ask_shape(Tour *t) {
  int32_t rounds = ROUNDS;
  int64_t extent = -1;
  DLTensor scalar = integers(&rounds, 32, NULL);
  const DLTensor *args[] = {ROW_OF(t, NULL), &scalar, GAIN_OF(t), LENGTH_OF(t), NULL};
  KilnStatus status = kiln_result_shape(t->context, &kiln_kernel_turn, args, 5, 4, &extent);
  REQUIRE(status || extent == t->extent);
  return status;
}

static inline KilnStatus launch_row(Tour *t, int64_t extent) {
  prepare_row(t, extent);
  KilnStatus status =
      turn_launch(t->instance, ROW_OF(t, t->x), ROUNDS, LENGTH_OF(t), ROW_OF(t, t->y));
  REQUIRE(status || t->length == extent);
  return check_row(t, status, t->y);
}

static KilnStatus launch_short(Tour *t) { return launch_row(t, 5); }
static KilnStatus launch_long(Tour *t) { return launch_row(t, t->long_row); }

static KilnStatus allocate_tensor(Tour *t) {
  prepare_row(t, 9);
  t->on_device = *ROW_OF(t, NULL);
  return kiln_tensor_allocate(t->context, t->options.backend, &t->on_device);
}

static KilnStatus upload_tensor(Tour *t) {
  return kiln_tensor_upload(t->context, &t->on_device, t->y, 9 * sizeof *t->y);
}

static KilnStatus run_into_tensor(Tour *t) {
  return turn_run(t->context, ROW_OF(t, t->x), ROUNDS, GAIN_OF(t), LENGTH_OF(t), &t->on_device);
}

static KilnStatus download_tensor(Tour *t) {
  return check_row(t, kiln_tensor_download(t->context, &t->on_device, t->y, 9 * sizeof *t->y),
                   t->y);
}

static KilnStatus start_ring(Tour *t) {
  KilnRingOptions options = {sizeof options, .capacity = 4, .idle_us = 100, .bytes = 4096};
  return turn_start(t->context, &options, GAIN_OF(t), LENGTH_OF(t), &t->ring);
}

static KilnStatus join_ring(Tour *t) { return twice_join(t->ring); }

static KilnStatus call_small(Tour *t) {
  int32_t y = 0;
  KilnStatus status = twice_call(t->ring, 21, &y);
  REQUIRE(status || y == 42);
  return status;
}

// Its arena has to grow for this.
static KilnStatus call_large(Tour *t) {
  const DLTensor *y = NULL;
  prepare_row(t, t->long_row);
  KilnStatus status = turn_call(t->ring, ROW_OF(t, t->x), ROUNDS, &y);
  return status ? status : check_row(t, status, y->data);
}

static KilnStatus profile_ring(Tour *t) {
  const char *json;
  return kiln_ring_profile(t->ring, &json);
}

static KilnStatus stop_ring(Tour *t) {
  KilnStatus status = kiln_ring_stop(t->ring);
  REQUIRE(status || t->length == t->long_row);
  return status;
}

typedef KilnStatus Step(Tour *t);

// Each part ends in NULL. The later ones need the first, and nothing of each other.
static Step *const OPENING[] = {open_context, list_adapters, give_license, NULL};
static Step *const LAUNCHING[] = {create_instance, launch_short,    ask_shape,
                                  launch_long,     allocate_tensor, upload_tensor,
                                  run_into_tensor, download_tensor, NULL};
static Step *const MESSAGING[] = {start_ring,   join_ring, call_small, call_large,
                                  profile_ring, stop_ring, NULL};

// Frees all but the context.
static KilnStatus tidy_up(Tour *t) {
  kiln_ring_destroy(t->ring);
  kiln_instance_destroy(t->instance);
  kiln_tensor_free(t->context, &t->on_device);
  t->ring = NULL, t->instance = NULL, t->length = 0;
  return KILN_OK;
}

static inline void take_steps(Tour *t, Step *const *steps) {
  for (; *steps; steps++) {
    KilnStatus status = (*steps)(t);
    if (status) fprintf(stderr, "%s\n", kiln_context_message(t->context));
    REQUIRE(!status);
  }
  tidy_up(t);
}

#endif
