// The runtime's public calls on the CPU: options, arguments, descriptions and choosing a variant.

#include "runtime/cpu/machine.h"
#include "test/runtime/Inputs/fixture.h"

static int set_up(void **state) {
  *state = new_fixture(KILN_BACKEND_CPU);
  return 0;
}

static int tear_down(void **state) { return free_fixture(state); }

static void bad_arguments_are_refused_by_name(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  float x_data[16] = {0}, w_data[3] = {0}, y_data[6] = {42}, one = 1;
  const DLTensor x = FLOATS(x_data, 2, 3), w = FLOATS(w_data, 3), y = FLOATS(y_data, 2, 3),
                 scale = SCALAR(&one, kDLFloat);
#define WITH(tensor, field, value) (changed = (tensor), changed.field = (value), &changed)
  // Each is tried on a new instance, and then on one that has just launched.
  KilnInstance *warm;
  assert_ok(context, kiln_instance_create(context, &affine, ARGS(NULL, &w, NULL, NULL), &warm));
#define REFUSES_NEW(text, ...)                                                                     \
  assert_refused(context, kiln_run(context, &affine, ARGS(__VA_ARGS__)), KILN_INVALID_ARGUMENT,    \
                 text)
#define REFUSES(text, ...)                                                                         \
  REFUSES_NEW(text, __VA_ARGS__);                                                                  \
  assert_ok(context,                                                                               \
            kiln_instance_launch(warm, ARGS(&x, NULL, &scale, &FLOATS(x_data + 8, 2, 3))));        \
  for (int twice = 0; twice < 2; twice++)                                                          \
  assert_refused(context, kiln_instance_launch(warm, ARGS(__VA_ARGS__)), KILN_INVALID_ARGUMENT,    \
                 text)
#define REFUSES_X(text, tensor) REFUSES("argument 'x' " text, tensor, &w, &scale, &y)
  DLTensor changed;
  REFUSES("takes 4 arguments, counting its results, but was given 3", &x, &w, &scale);
  REFUSES_X("is NULL", NULL);
  REFUSES_X("has type f64, but must be f32", WITH(x, dtype.bits, 64));
  REFUSES_X("has type i32, but must be f32", WITH(x, dtype.code, kDLInt));
  REFUSES_X("has type f32x4,", WITH(x, dtype.lanes, 4));
  REFUSES_X("has type (DLPack code 200, 32 bits)", WITH(x, dtype.code, 200));
  REFUSES_X("has rank 1, but must have rank 2: [M, N]", &FLOATS(x_data, 6));
  REFUSES_X("has a NULL shape", WITH(x, shape, NULL));
  REFUSES_X("has a negative extent", &FLOATS(x_data, -2, 3));
  REFUSES_X("is too large: its size", &FLOATS(x_data, KILN_ABI_MAX_SIZE, 1 << 20));
  REFUSES_X("is too large: an extent", &FLOATS(x_data, 0, KILN_ABI_MAX_SIZE + 1));
  REFUSES_X("has shape [2, 4], but must be [M, N] = [2, 3]; M = 2 from axis 0 of 'x'; "
            "N = 3 from axis 0 of 'w'",
            &FLOATS(x_data, 2, 4));
  REFUSES_X("has NULL data", WITH(x, data, NULL));
  REFUSES_X("is not aligned", WITH(x, byte_offset, 2));
  REFUSES_X("runs past the end of memory", WITH(x, byte_offset, UINT64_MAX - 3));
  REFUSES_X("is not contiguous", WITH(x, strides, ((int64_t[]){1, 2})));
  REFUSES_X("is not contiguous", WITH(x, strides, ((int64_t[]){4, 1})));
  REFUSES_X("is not contiguous", WITH(x, strides, ((int64_t[]){-3, 1})));
  REFUSES_X("is not contiguous", WITH(x, strides, ((int64_t[]){3, -1})));
  REFUSES_X("is not contiguous", WITH(x, strides, ((int64_t[]){0, 1})));
  REFUSES("argument 'y' is not contiguous", &x, &w, &scale, WITH(y, strides, ((int64_t[]){0, 0})));
  REFUSES_NEW("argument 'w' is not aligned", &x, WITH(w, byte_offset, 1), &scale, &y);
  REFUSES_X("is not in host memory", WITH(x, device.device_type, kDLCUDA));
  REFUSES_NEW("argument 'w' is NULL", &x, NULL, &scale, &y);
  REFUSES_NEW("argument 'w' has NULL data", &x, WITH(w, data, NULL), &scale, &y);
  REFUSES("argument 'scale' has NULL data", &x, &w, WITH(scale, data, NULL), &y);
  REFUSES("'scale' is a scalar", &x, &w, WITH(scale, device.device_type, kDLCUDA), &y);
  REFUSES("argument 'y' has shape [3, 2]", &x, &w, &scale, &FLOATS(y_data, 3, 2));
  REFUSES("'y' is written, so it may not overlap 'x'", &x, &w, &scale, &x);
  REFUSES("may not overlap 'x'", &x, &w, &scale, WITH(x, byte_offset, 20));
  REFUSES_NEW("may not overlap 'w'", &x, WITH(w, data, y_data + 3), &scale, &y);
  assert_true(y_data[0] == 42);
  kiln_instance_destroy(warm);

#define ACCEPTS(...) assert_ok(context, kiln_run(context, &affine, ARGS(__VA_ARGS__)))
  ACCEPTS(&x, &w, &scale, WITH(x, byte_offset, 24));
  ACCEPTS(&x, WITH(w, data, x_data), &scale, &y);
  ACCEPTS(WITH(x, strides, ((int64_t[]){3, 1})), &w, &scale, &y);
  ACCEPTS(WITH(FLOATS(x_data, 1, 3), strides, ((int64_t[]){99, 1})), &w, &scale,
          &FLOATS(y_data, 1, 3));
  ACCEPTS(WITH(FLOATS(NULL, 0, 3), strides, ((int64_t[]){0, 0})), &w, &scale, &FLOATS(NULL, 0, 3));
}

static void a_size_cannot_be_negative(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  DLTensor none = FLOATS(NULL, 0);
  assert_refused(context,
                 kiln_run(context, &pick, ARGS(&none, &TENSOR(NULL, kDLInt, 32, 0), &none)),
                 KILN_INVALID_ARGUMENT,
                 "'x' has shape [0], but is declared [N + 1], which would make N negative");
}

static void a_size_cannot_pass_the_limit(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  KilnKernel shifted = pick; // as if x were declared [N - 1]
  shifted.bindings = (const KilnBindingDef[]){{0, 0, 0, 0, -1}, pick.bindings[1]};
  float data[1];
  DLTensor x = FLOATS(data, KILN_ABI_MAX_SIZE), none = FLOATS(NULL, 0);
  assert_refused(context,
                 kiln_run(context, &shifted, ARGS(&x, &TENSOR(NULL, kDLInt, 32, 0), &none)),
                 KILN_INVALID_ARGUMENT, "which would make N pass the limit of 2^48");
}

static void bytes_serve_as_bools(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  uint32_t value = 2000;
  int32_t steps = 5;
  uint8_t watch = 1;
  assert_ok(context, kiln_run(context, &churn,
                              ARGS(&SCALAR(&value, kDLUInt), &SCALAR(&steps, kDLInt),
                                   &SCALAR(&watch, kDLUInt))));
  assert_int_equal(value, 6000);
}

static void residents_are_checked_as_early_as_they_can_be(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  float data[8], y[8];
  DLTensor a = FLOATS(data, 2), b = FLOATS(data, 4), c = FLOATS(data, 5);
  KilnInstance *instance;
  assert_refused(context,
                 kiln_instance_create(context, &odd, ARGS(&a, &c, &c, NULL, NULL), &instance),
                 KILN_INVALID_ARGUMENT, "'b' has shape [5], but must be [2 * N] = [4]; N = 2 from");
  assert_null(instance);
  assert_ok(context, kiln_instance_create(context, &odd, ARGS(&a, &b, &c, NULL, NULL), &instance));
  a.shape[0] = 99; // the instance has its own copy
  for (int i = 0; i < 3; i++) {
    int64_t n = 4 + i % 2;
    KilnStatus status =
        kiln_instance_launch(instance, ARGS(NULL, NULL, NULL, &SCALAR(&n, kDLInt), &FLOATS(y, 3)));
    assert_refused(context, status, n == 5 ? KILN_OK : KILN_INVALID_ARGUMENT,
                   "'c' has shape [5], but must be [n] = [4]");
  }
  kiln_instance_destroy(instance);
}

static void results_get_their_shapes_from_the_inputs(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  int64_t n = 7, shape[1];
#define SHAPE(param)                                                                               \
  kiln_result_shape(                                                                               \
      context, &odd,                                                                               \
      ARGS(&FLOATS(NULL, 2), &FLOATS(NULL, 4), &FLOATS(NULL, n), &SCALAR(&n, kDLInt), NULL),       \
      param, shape)
  assert_ok(context, SHAPE(4));
  assert_int_equal(shape[0], 5);
  assert_refused(context, SHAPE(5), KILN_INVALID_ARGUMENT, "has no parameter 5");
  n = 1;
  assert_refused(context, SHAPE(4), KILN_INVALID_ARGUMENT,
                 "'y' would have a negative extent: [n - N] = [-1]");
}

static void kernels_describe_themselves(void **state) {
  (void)state;
  KilnLibrary library = {KILN_ABI_VERSION, 1, (const KilnKernel *[]){&affine}};
  assert_ptr_equal(kiln_library_kernel(&library, 0), &affine);
  assert_null(kiln_library_kernel(&library, 1));
  KilnKernelInfo info;
  assert_true(kiln_describe_kernel(&affine, &info, sizeof info));
  assert_string_equal(info.id, "test/affine");
  assert_string_equal(info.sizes[info.size_count - 1], "N");
  KilnVariantInfo variant;
  assert_true(kiln_describe_variant(&affine, 1, &variant, sizeof variant));
  assert_int_equal(variant.backend, KILN_BACKEND_CUDA);
  KilnParamInfo param = {.rank = -7};
  assert_false(kiln_describe_param(&affine, info.param_count, &param, sizeof param));
  assert_true(kiln_describe_param(&affine, 1, &param, offsetof(KilnParamInfo, rank)));
  assert_int_equal(param.role, KILN_ROLE_RESIDENT);
  assert_int_equal(param.rank, -7);
}

static void kernels_that_cannot_run_say_why(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  KilnInstance *instance;
  KilnKernel kernel = pick;
#define CANNOT(text)                                                                               \
  assert_refused(context, kiln_instance_create(context, &kernel, NULL, 0, &instance),              \
                 KILN_UNSUPPORTED, text)
  kernel.abi_version++;
  CANNOT("ABI version 2");
  KilnKernelInfo info;
  assert_false(kiln_describe_kernel(&kernel, &info, sizeof info));
  kernel = pick, kernel.requires_gpu_native = true;
  CANNOT("cannot run kernel 'pick': it is marked requires_gpu_native, so there is no CPU fallback");
  kernel = pick, kernel.variants++, kernel.variant_count--;
  CANNOT("compile it with '--target cpu'");

  KilnVariantDef variants[] = {pick.variants[0], pick.variants[0]};
  variants[0].features = "warp-drive";
  kernel.variants = variants, kernel.variant_count = 1;
  CANNOT("'warp-drive', which this runtime does not know");
  kernel.variant_count = 2;
  assert_ok(context, kiln_instance_create(context, &kernel, NULL, 0, &instance));
  kiln_instance_destroy(instance);
}

static void features_agree_with_the_c_compilers(void **state) {
#ifdef __x86_64__
  KilnContext *context = ((Fixture *)*state)->context;
  KilnVariantDef variant = {.processor = "test", .features = "avx,avx2"};
  assert_refused(context, kiln_cpu_check_features(context, 0, &variant), KILN_UNSUPPORTED,
                 "needs the CPU feature 'avx', which this processor lacks");
  uint64_t present = kiln_cpu_features();
#define F(name)                                                                                    \
  { name, __builtin_cpu_supports(name) }
  const struct {
    const char *name;
    bool supported;
  } known[] = {F("sse3"),
               F("ssse3"),
               F("sse4.1"),
               F("sse4.2"),
               F("popcnt"),
               F("avx"),
               F("avx2"),
               F("fma"),
               F("fma4"),
               F("xop"),
               F("sse4a"),
               F("bmi"),
               F("bmi2"),
               F("gfni"),
               F("avx512f"),
               F("avx512vl"),
               F("avx512bw"),
               F("avx512dq"),
               F("avx512cd"),
               F("avx512vbmi"),
               F("avx512vbmi2"),
               F("avx512vnni"),
               F("avx512ifma"),
               F("avx512bf16"),
               F("avx512bitalg"),
               F("avx512vpopcntdq"),
#ifndef __clang__
               F("tbm"),
               F("f16c"),
               F("lzcnt"),
               F("movbe"),
               F("avxvnni"),
               F("avx512fp16")
#endif
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    variant.features = known[i].name;
    assert_ok(context, kiln_cpu_check_features(context, UINT64_MAX, &variant));
    assert_int_equal(!kiln_cpu_check_features(context, present, &variant), known[i].supported);
  }
#else
  (void)state;
  skip(); // only x86 has optional features to check
#endif
}

static void options_are_checked(void **state) {
  Fixture *fixture = *state;
  const KilnOptions good = fixture->options;
#define BAD_OPTION(field, value, status, text)                                                     \
  fixture->options = good, fixture->options.field = (value);                                       \
  assert_refused(fixture->context, reopen(fixture), status, text)
  BAD_OPTION(struct_size, 0, KILN_INVALID_ARGUMENT, "KILN_OPTIONS_INIT");
  BAD_OPTION(backend, (KilnBackend)9, KILN_INVALID_ARGUMENT, "'backend'");
  BAD_OPTION(threads, -1, KILN_INVALID_ARGUMENT, "'threads'");
  BAD_OPTION(release, NULL, KILN_INVALID_ARGUMENT, "give both");
  BAD_OPTION(adapter, 2, KILN_UNAVAILABLE, "no cpu adapter 2");

  struct {
    KilnOptions options;
    int64_t later;
  } newer = {good, 0};
  newer.options.struct_size = sizeof newer;
  for (; newer.later < 2; newer.later++) {
    kiln_context_destroy(fixture->context);
    assert_int_equal(kiln_context_create(&newer.options, &fixture->context),
                     newer.later ? KILN_INVALID_ARGUMENT : KILN_OK);
  }
}

static void the_cpu_is_the_first_adapter(void **state) {
  KilnContext *context = ((Fixture *)*state)->context;
  const KilnAdapter *adapter;
  assert_ok(context, kiln_context_adapter(context, 0, &adapter));
  assert_string_equal(adapter->device_type, "cpu");
  assert_string_equal(adapter->driver_info, "3 threads");
  assert_true(*adapter->name);
  assert_ok(context, kiln_context_adapter(context, 1000, &adapter));
  assert_null(adapter);
}

static void large_memory_is_aligned_for_huge_pages(void **state) {
  (void)state;
  KilnContext *context;
  assert_ok(context, kiln_context_create(NULL, &context));
  DLTensor large = FLOATS(NULL, 1 << 21), vast = FLOATS(NULL, KILN_ABI_MAX_SIZE);
  assert_refused(context, kiln_tensor_allocate(context, KILN_BACKEND_CPU, &vast),
                 KILN_OUT_OF_MEMORY, "out of host memory");
  assert_ok(context, kiln_tensor_allocate(context, KILN_BACKEND_CPU, &large));
  assert_int_equal((uintptr_t)large.data % (2 << 20), 0);
  kiln_tensor_free(context, &large);
  kiln_context_destroy(context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      DRIVER_TESTS,
      TEST(bad_arguments_are_refused_by_name),
      TEST(a_size_cannot_be_negative),
      TEST(a_size_cannot_pass_the_limit),
      TEST(bytes_serve_as_bools),
      TEST(residents_are_checked_as_early_as_they_can_be),
      TEST(results_get_their_shapes_from_the_inputs),
      TEST(kernels_describe_themselves),
      TEST(kernels_that_cannot_run_say_why),
      TEST(features_agree_with_the_c_compilers),
      TEST(options_are_checked),
      TEST(the_cpu_is_the_first_adapter),
      TEST(large_memory_is_aligned_for_huge_pages),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
