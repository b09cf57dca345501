// Made by `kiln compile`: do not edit. Link its object file and -lkiln_runtime.
// NAME_run does NAME_create, NAME_launch, NAME_wait and NAME_destroy in one call.
// <kiln/runtime.h> describes the functions that these wrap.

#include <kiln/runtime.h>
#include <kiln/ring.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef KILN_KERNEL_scale
#define KILN_KERNEL_scale

// Kernel scale, "samples/scale": "Scales, and counts its launches"
//   input    x: f32, rank 1
//   resident w: f32, rank 1
//   scalar   by: f32
//   inout    calls: i32, rank 0
//   result   y: f32, rank 1
extern const KilnKernel kiln_kernel_scale;

static inline KilnStatus scale_create(
    KilnContext *context,
    const DLTensor *w_arg,
    KilnInstance **instance) {
  const DLTensor *args[] = {NULL, w_arg, NULL, NULL, NULL};
  return kiln_instance_create(context, &kiln_kernel_scale, args, 5, instance);
}

static inline KilnStatus scale_launch(
    KilnInstance *instance,
    const DLTensor *x_arg,
    float by_arg,
    const DLTensor *calls_arg,
    const DLTensor *y_arg) {
  DLTensor scalar2 = {&by_arg, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, NULL, NULL, 0};
  const DLTensor *args[] = {x_arg, NULL, &scalar2, calls_arg, y_arg};
  return kiln_instance_launch(instance, args, 5);
}

static inline KilnStatus scale_wait(KilnInstance *instance) {
  return kiln_instance_wait(instance);
}

static inline void scale_destroy(KilnInstance *instance) {
  kiln_instance_destroy(instance);
}

static inline KilnStatus scale_run(
    KilnContext *context,
    const DLTensor *x_arg,
    const DLTensor *w_arg,
    float by_arg,
    const DLTensor *calls_arg,
    const DLTensor *y_arg) {
  DLTensor scalar2 = {&by_arg, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, NULL, NULL, 0};
  const DLTensor *args[] = {x_arg, w_arg, &scalar2, calls_arg, y_arg};
  return kiln_run(context, &kiln_kernel_scale, args, 5);
}

#endif

#ifndef KILN_KERNEL_pick
#define KILN_KERNEL_pick

// Kernel pick, "samples/pick"
//   resident table: i32, rank 1
//   scalar   at: i32
//   result   y: i32, rank 0
extern const KilnKernel kiln_kernel_pick;

static inline KilnStatus pick_create(
    KilnContext *context,
    const DLTensor *table_arg,
    KilnInstance **instance) {
  const DLTensor *args[] = {table_arg, NULL, NULL};
  return kiln_instance_create(context, &kiln_kernel_pick, args, 3, instance);
}

static inline KilnStatus pick_launch(
    KilnInstance *instance,
    int32_t at_arg,
    const DLTensor *y_arg) {
  DLTensor scalar1 = {&at_arg, {kDLCPU, 0}, 0, {kDLInt, 32, 1}, NULL, NULL, 0};
  const DLTensor *args[] = {NULL, &scalar1, y_arg};
  return kiln_instance_launch(instance, args, 3);
}

static inline KilnStatus pick_wait(KilnInstance *instance) {
  return kiln_instance_wait(instance);
}

static inline void pick_destroy(KilnInstance *instance) {
  kiln_instance_destroy(instance);
}

static inline KilnStatus pick_run(
    KilnContext *context,
    const DLTensor *table_arg,
    int32_t at_arg,
    const DLTensor *y_arg) {
  DLTensor scalar1 = {&at_arg, {kDLCPU, 0}, 0, {kDLInt, 32, 1}, NULL, NULL, 0};
  const DLTensor *args[] = {table_arg, &scalar1, y_arg};
  return kiln_run(context, &kiln_kernel_pick, args, 3);
}

// <kiln/ring.h> describes the functions that these wrap. Any result may be NULL.
static inline KilnStatus pick_start(
    KilnContext *context,
    const KilnRingOptions *options,
    const DLTensor *table_arg,
    KilnRing **ring) {
  const DLTensor *args[] = {table_arg, NULL, NULL};
  return kiln_ring_start(context, options, &kiln_kernel_pick, args, 3, ring);
}

static inline KilnStatus pick_join(
    KilnRing *ring,
    const DLTensor *table_arg) {
  const DLTensor *args[] = {table_arg, NULL, NULL};
  return kiln_ring_join(ring, &kiln_kernel_pick, args, 3);
}

static inline KilnStatus pick_send(
    KilnRing *ring,
    int32_t at_arg) {
  DLTensor scalar1 = {&at_arg, {kDLCPU, 0}, 0, {kDLInt, 32, 1}, NULL, NULL, 0};
  const DLTensor *args[] = {NULL, &scalar1, NULL};
  return kiln_ring_send(ring, &kiln_kernel_pick, args, 3);
}

static inline KilnStatus pick_receive(
    KilnRing *ring,
    int32_t *y_arg) {
  const KilnReply *reply;
  KilnStatus status = kiln_ring_receive(ring, &kiln_kernel_pick, &reply);
  if (status != KILN_OK) return status;
  if (y_arg) *y_arg = *(const int32_t *)reply->results[0].data;
  return KILN_OK;
}

static inline KilnStatus pick_try_receive(
    KilnRing *ring,
    int32_t *y_arg) {
  const KilnReply *reply;
  KilnStatus status = kiln_ring_try_receive(ring, &kiln_kernel_pick, &reply);
  if (status != KILN_OK) return status;
  if (y_arg) *y_arg = *(const int32_t *)reply->results[0].data;
  return KILN_OK;
}

static inline KilnStatus pick_call(
    KilnRing *ring,
    int32_t at_arg,
    int32_t *y_arg) {
  DLTensor scalar1 = {&at_arg, {kDLCPU, 0}, 0, {kDLInt, 32, 1}, NULL, NULL, 0};
  const DLTensor *args[] = {NULL, &scalar1, NULL};
  const KilnReply *reply;
  KilnStatus status = kiln_ring_call(ring, &kiln_kernel_pick, args, 3, &reply);
  if (status != KILN_OK) return status;
  if (y_arg) *y_arg = *(const int32_t *)reply->results[0].data;
  return KILN_OK;
}

#endif

#ifdef __cplusplus
}
#endif
