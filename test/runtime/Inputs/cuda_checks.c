// The CUDA driver, against the mock library that this program is linked with.

#include "runtime/cuda/program.h"
#include "test/runtime/Inputs/fixture.h"
#include "test/runtime/Inputs/mock_cuda.h"

static int set_up(void **state) {
  mock_cuda =
      (MockCuda){.device_count = 2, .capability = 90, .stages = stages, .stage_count = STAGE_COUNT};
  *state = new_fixture(KILN_BACKEND_CUDA);
  return 0;
}

static int tear_down(void **state) {
  free_fixture(state);
  assert_int_equal(mock_cuda.live, 0);
  assert_int_equal(mock_cuda.depth, 0);
  return 0;
}

static void adapters_are_listed_and_chosen(void **state) {
  Fixture *fixture = *state;
  const KilnAdapter *adapter;
  KilnAdapter last = {0};
  for (int i = 0; !kiln_context_adapter(fixture->context, i, &adapter) && adapter; i++)
    last = *adapter;
  assert_string_equal(last.name, "Mock 71");
  assert_string_equal(last.driver_info,
                      mock_cuda_version() == 12040 ? "CUDA 12.4, sm_90" : "CUDA 12.2, sm_90");
  assert_int_equal(last.number, 2);

  fixture->options.adapter = 3;
  assert_refused(fixture->context, reopen(fixture), KILN_UNAVAILABLE, "no cuda adapter 3");
  fixture->options.adapter = 2;
  assert_ok(fixture->context, reopen(fixture));
  device_tensors_hold_their_data(state);
  float data[1];
  DLTensor elsewhere = FLOATS(data, 1);
  elsewhere.device = (DLDevice){kDLCUDA, 0};
  assert_refused(fixture->context,
                 kiln_run(fixture->context, &pick,
                          ARGS(&elsewhere, &TENSOR(NULL, kDLInt, 32, 0), &FLOATS(NULL, 0))),
                 KILN_INVALID_ARGUMENT, "argument 'x' is on another adapter");
}

static KilnStatus find_backend(Fixture *fixture, const KilnKernel *kernel, KilnBackend *backend) {
  KilnInstance *instance = NULL;
  KilnStatus status = reopen(fixture);
  if (!status) status = kiln_instance_create(fixture->context, kernel, NULL, 0, &instance);
  if (!status) *backend = kiln_instance_adapter(instance)->backend;
  kiln_instance_destroy(instance);
  return status;
}

static void the_best_variant_that_runs_is_taken(void **state) {
  Fixture *fixture = *state;
  KilnBackend backend = KILN_BACKEND_BEST;
  static const int capabilities[] = {80, 89, 90, 100, 120};
  for (int i = 0; i < 5; i++) {
    mock_cuda.capability = capabilities[i];
    assert_ok(fixture->context, find_backend(fixture, &pick, &backend));
    assert_string_equal(mock_cuda.image, capabilities[i] == 90 ? "sm_90a" : "sm_80");
  }
  mock_cuda.capability = 90;
  mock_cuda.failing = "cuModuleLoadDataEx", mock_cuda.error = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  assert_ok(fixture->context, find_backend(fixture, &pick, &backend));
  assert_string_equal(mock_cuda.image, "sm_80");
  mock_cuda.failing = "cuModuleLoadDataEx", mock_cuda.error = 218;
  assert_refused(fixture->context, find_backend(fixture, &pick, &backend), KILN_DEVICE_ERROR,
                 "(218)\nptxas fatal: line 7");
  mock_cuda.capability = 75;
  assert_refused(fixture->context, find_backend(fixture, &pick, &backend), KILN_UNSUPPORTED,
                 "sm_80 does not run on Mock 70, which is sm_75");
}

static void the_cpu_is_the_fallback_unless_forbidden(void **state) {
  Fixture *fixture = *state;
  KilnBackend backend = KILN_BACKEND_BEST;
  KilnKernel native = pick;
  native.requires_gpu_native = true;
  fixture->options.backend = KILN_BACKEND_BEST;
  assert_ok(fixture->context, find_backend(fixture, &native, &backend));
  assert_int_equal(backend, KILN_BACKEND_CUDA);
  mock_cuda.capability = 75;
  assert_ok(fixture->context, find_backend(fixture, &pick, &backend));
  assert_int_equal(backend, KILN_BACKEND_CPU);
  mock_cuda.device_count = 0;
  assert_ok(fixture->context, find_backend(fixture, &pick, &backend));
  assert_refused(fixture->context, find_backend(fixture, &native, &backend), KILN_UNAVAILABLE,
                 "CUDA_ERROR_NO_DEVICE (100); it is marked requires_gpu_native");
}

static void graphs_are_replayed_and_updated(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  KilnInstance *instance;
  assert_ok(context, create_affine(context, &instance));
  for (int i = 0; i < 3; i++) assert_ok(context, launch_affine(instance, 5, 1));
  int allocations = mock_cuda.allocations;
  assert_int_equal(mock_cuda.updates, 0);
  assert_ok(context, launch_affine(instance, 5, 2));
  assert_int_equal(mock_cuda.updates, 1);
  assert_ok(context, launch_affine(instance, 4, 2));
  assert_int_equal(mock_cuda.allocations, allocations);
  assert_ok(context, launch_affine(instance, 50, 2)); // moves the workspace
  assert_int_equal(mock_cuda.graphs_built, 1);
  assert_int_equal(mock_cuda.graph_launches, 6);
  assert_int_equal(mock_cuda.launches, 1); // `prepare`

  mock_cuda.failing = "cuGraphExecKernelNodeSetParams", mock_cuda.error = 1;
  assert_ok(context, launch_affine(instance, 50, 3));
  assert_int_equal(mock_cuda.graphs_built, 2);
  kiln_instance_destroy(instance);
}

static void only_stages_that_wait_by_themselves_start_early(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  KilnInstance *instance;
  assert_ok(context, kiln_instance_create(context, &churn, NULL, 0, &instance));
  check_churn(instance, 10, false);
  kiln_instance_destroy(instance);
  assert_int_equal(mock_cuda.graphs_built, 1);
  assert_int_equal(mock_cuda.early_edges, 0);

  assert_ok(context, create_affine(context, &instance));
  assert_ok(context, launch_affine(instance, 5, 1));
  kiln_instance_destroy(instance);
  assert_int_equal(mock_cuda.graphs_built, 2);
  assert_int_equal(mock_cuda.early_edges, mock_cuda_version() >= 12030);
}

static void some_plans_are_launched_directly(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  KilnInstance *instance;
  assert_ok(context, kiln_instance_create(context, &churn, NULL, 0, &instance));
  check_churn(instance, 1, false);
  assert_int_equal(mock_cuda.graphs_built, 0);
  for (int i = 0; i < 2; i++) check_churn(instance, MAX_GRAPHS * BATCH_LAUNCHES + 5, false);
  assert_int_equal(mock_cuda.graphs_built, MAX_GRAPHS);
  assert_int_equal(mock_cuda.launches, 1 + 2 * 5);
  check_churn(instance, 100, true);
  assert_int_equal(mock_cuda.graph_launches, 2 * MAX_GRAPHS);
  kiln_instance_destroy(instance);
}

static void the_hosts_stream_is_used_and_can_be_captured(void **state) {
  Fixture *fixture = *state;
  mock_cuda.stream = fixture->options.cuda_stream = fixture;
  assert_ok(fixture->context, reopen(fixture));
  mock_cuda.capturing = 1;
  sizes_change_between_launches(state);
  mock_cuda.capturing = 0;
  sizes_change_between_launches(state);
  assert_int_equal(mock_cuda.graphs_built, 1);
}

// The mock's device memory is host memory, so these stand for tensors that the host allocated.
static void device_tensors_are_neither_copied_nor_waited_for(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  float x[] = {5, 6}, y[] = {0, 0};
  int32_t at[] = {1, 2};
  DLTensor tensors[] = {FLOATS(x, 2), TENSOR(at, kDLInt, 32, 2), FLOATS(y, 2)};
  for (int i = 0; i < 3; i++) tensors[i].device.device_type = i ? kDLCUDA : kDLCUDAManaged;
  KilnInstance *instance;
  assert_ok(context, kiln_instance_create(context, &pick, NULL, 0, &instance));
  assert_ok(context, kiln_instance_launch(instance, ARGS(tensors, tensors + 1, tensors + 2)));
  assert_int_equal(mock_cuda.waits, 0);
  assert_refused(context, kiln_instance_wait(instance), KILN_FAULT, "pick.kiln:3:10");
  assert_ok(context, kiln_instance_wait(instance));
  assert_true(y[0] == 6);
  assert_int_equal(mock_cuda.copies + mock_cuda.allocations, 0);
  assert_ok(context, kiln_instance_launch(instance, ARGS(tensors, tensors + 1, tensors + 2)));
  kiln_instance_destroy(instance);
}

// Fails each of the driver's calls in turn, first for want of memory and then for good.
static void failed_calls_become_statuses(void **state) {
  Fixture *fixture = *state;
  for (int lost = 0; lost < 2; lost++) {
    int failing = 0;
    for (bool failed = true; failed;) {
      mock_cuda.lost = mock_cuda.failing_call = 0;
      assert_ok(fixture->context, reopen(fixture));
      mock_cuda.calls = 0, mock_cuda.failing_call = ++failing;
      mock_cuda.error = lost ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_OUT_OF_MEMORY;
      KilnInstance *instance;
      KilnStatus status = create_affine(fixture->context, &instance);
      if (!status) status = launch_affine(instance, 3, 2);
      failed = mock_cuda.calls >= failing;
      if (failed)
        assert_refused(fixture->context, status, lost ? KILN_DEVICE_LOST : KILN_OUT_OF_MEMORY,
                       lost ? "the device is lost" : "out of device memory");
      if (failed && !lost) {
        if (!instance) assert_ok(fixture->context, create_affine(fixture->context, &instance));
        assert_ok(fixture->context, launch_affine(instance, 3, 2));
      }
      mock_cuda.failing_call = 0;
      kiln_instance_destroy(instance);
      assert_int_equal(mock_cuda.live, 1);
    }
    assert_true(failing > 20);
  }
}

// A megakernel's stages are launched so that all their blocks start together.
static void failures_of_resident_stages_are_survived(void **state) {
  KilnStageDef resident[STAGE_COUNT];
  for (int i = 0; i < STAGE_COUNT; i++)
    resident[i] = stages[i], resident[i].needs = KILN_CUDA_RESIDENT;
  KilnVariantDef variant = affine.variants[1];
  KilnKernel kernel = affine;
  mock_cuda.stages = variant.stages = resident;
  kernel.variants = &variant, kernel.variant_count = 1;
  KilnContext *context = ((Fixture *)*state)->context;
  KilnInstance *instance;
  float w[] = {10, 20, 30};
  assert_ok(context, kiln_instance_create(context, &kernel, ARGS(NULL, &FLOATS(w, 3), NULL, NULL),
                                          &instance));
  static const char *const calls[] = {"cuOccupancyMaxActiveBlocksPerMultiprocessor",
                                      "cuLaunchKernel"};
  for (int i = 0; i < 2; i++) {
    mock_cuda.failing = calls[i], mock_cuda.error = CUDA_ERROR_OUT_OF_MEMORY;
    assert_refused(context, launch_affine(instance, 2, 1), KILN_OUT_OF_MEMORY, "launch a stage");
    assert_ok(context, launch_affine(instance, 2, 3));
  }
  assert_int_equal(mock_cuda.graphs_built, 0);
  kiln_instance_destroy(instance);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      DRIVER_TESTS,
      TEST(adapters_are_listed_and_chosen),
      TEST(the_best_variant_that_runs_is_taken),
      TEST(the_cpu_is_the_fallback_unless_forbidden),
      TEST(graphs_are_replayed_and_updated),
      TEST(only_stages_that_wait_by_themselves_start_early),
      TEST(some_plans_are_launched_directly),
      TEST(the_hosts_stream_is_used_and_can_be_captured),
      TEST(device_tensors_are_neither_copied_nor_waited_for),
      TEST(failed_calls_become_statuses),
      TEST(failures_of_resident_stages_are_survived),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
