// What a ring must do on every back end, with the kernels of kernels.kiln.
// Usage: checks cpu|vulkan|cuda MESSAGES_TO_SOAK [TEST_PATTERN]

#include "kernels.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { ACCOUNTS = 37, CELLS = 300, LONGEST = 70001 };

static KilnBackend backend;
static uint64_t soak_messages;

typedef struct {
  KilnContext *context;
  KilnRing *ring;
  uint64_t hashes[ACCOUNTS], expected[ACCOUNTS]; // the second as of the replies checked so far
  int64_t served;
  int32_t cells[CELLS], x[LONGEST];
  int64_t extents[4];
} Fixture;

static const int32_t BIAS[3] = {100, 200, 300};

static DLTensor tensor(const void *data, uint8_t code, uint8_t bits, int64_t *extent) {
  return (DLTensor){(void *)data, {kDLCPU, 0}, extent != NULL, {code, bits, 1}, extent, NULL, 0};
}

#define EXPECT(status, call, text)                                                                 \
  do {                                                                                             \
    KilnStatus gave = (call);                                                                      \
    const char *said = kiln_context_message(f->context);                                           \
    if (gave != (status) || !strstr(said, text)) fail_msg("%s: %s", kiln_status_name(gave), said); \
  } while (0)
#define OK(call) EXPECT(KILN_OK, call, "")

static DLTensor hashes_of(Fixture *f) { return tensor(f->hashes, kDLUInt, 64, &f->extents[0]); }
static DLTensor served_of(Fixture *f) { return tensor(&f->served, kDLInt, 64, NULL); }

static void start(Fixture *f, int32_t capacity, int32_t idle_us, int64_t bytes) {
  KilnRingOptions options = {sizeof options, capacity, idle_us, bytes};
  DLTensor hashes = hashes_of(f), served = served_of(f);
  DLTensor bias = tensor(BIAS, kDLInt, 32, &f->extents[1]);
  DLTensor cells = tensor(f->cells, kDLInt, 32, &f->extents[2]);
  OK(deposit_start(f->context, &options, &hashes, &served, &f->ring));
  OK(look_join(f->ring, &hashes));
  OK(centre_join(f->ring, &bias, &served));
  OK(pick_join(f->ring, &bias));
  OK(halve_join(f->ring));
  OK(smooth_join(f->ring, &cells));
  OK(mixed_join(f->ring));
  assert_int_equal(kiln_ring_adapter(f->ring)->backend, backend);
}

static int32_t account_of(uint64_t n) { return (int32_t)(n * n % ACCOUNTS); }

static KilnStatus send_deposit(Fixture *f, uint64_t n) {
  return deposit_send(f->ring, account_of(n), n + 1);
}

static void receive_deposit(Fixture *f, uint64_t n) {
  uint64_t hash, *expected = &f->expected[account_of(n)];
  int64_t number;
  KilnStatus status = deposit_receive(f->ring, &hash, &number);
  *expected = *expected * 31 + n + 1;
  if (status || hash != *expected || number != (int64_t)n)
    fail_msg("the reply to %ju is wrong: %s", (uintmax_t)n, kiln_context_message(f->context));
}

static int32_t element(int64_t length, int64_t i) { return (int32_t)((i * 7 + length) % 101); }

// The ring has its own copy once this returns, so the next message overwrites this one.
static KilnStatus send_centre(Fixture *f, int64_t length) {
  for (int64_t i = 0; i < length; i++) f->x[i] = element(length, i);
  DLTensor x = tensor(f->x, kDLInt, 32, &length);
  return centre_send(f->ring, &x);
}

static void check_centre(const DLTensor *y, int64_t length) {
  assert_int_equal(y->shape[0], length + 1);
  int32_t total = 0;
  const int32_t *got = y->data;
  for (int64_t i = 0; i < length; i++) total += element(length, i);
  for (int64_t i = 0; i < length; i++)
    assert_int_equal(got[i], element(length, length - 1 - i) - total + BIAS[i % 3]);
  assert_int_equal(got[length], total);
}

static const DLTensor *receive_centre(Fixture *f, int64_t length, int64_t place) {
  const DLTensor *y;
  int64_t number;
  OK(centre_receive(f->ring, &y, &number));
  assert_int_equal(number, place);
  check_centre(y, length);
  return y;
}

// Keeps the ring as full as it can be, and checks every reply and the final state.
static void soak(void **state) {
  Fixture *f = *state;
  start(f, 0, 0, 0);
  for (uint64_t sent = 0, received = 0; received < soak_messages; receive_deposit(f, received++))
    while (sent < soak_messages && send_deposit(f, sent) == KILN_OK) sent++;
  OK(kiln_ring_stop(f->ring));
  assert_int_equal(f->served, soak_messages);
  assert_memory_equal(f->hashes, f->expected, sizeof f->hashes);
}

static void a_full_ring_pushes_back(void **state) {
  Fixture *f = *state;
  start(f, 3, 0, 0);
  EXPECT(KILN_EMPTY, deposit_receive(f->ring, NULL, NULL), "has been received");
  for (uint64_t n = 0; n < 3; n++) OK(send_deposit(f, n));
  for (uint64_t n = 3; n < 20; n++) {
    EXPECT(KILN_FULL, send_deposit(f, n), "full");
    receive_deposit(f, n - 3);
    OK(send_deposit(f, n));
  }
  assert_int_equal(kiln_ring_counters(f->ring)->sent, 20);
}

static void stopping_drains(void **state) {
  Fixture *f = *state;
  start(f, 0, 0, 0);
  for (uint64_t n = 0; n < 200; n++) OK(send_deposit(f, n));
  OK(kiln_ring_stop(f->ring));
  assert_int_equal(f->served, 200);
  EXPECT(KILN_INVALID_ARGUMENT, send_deposit(f, 200), "stopped");
  for (uint64_t n = 0; n < 200; n++) receive_deposit(f, n);
  assert_memory_equal(f->hashes, f->expected, sizeof f->hashes);
  f->served = -1;
  OK(kiln_ring_stop(f->ring));
  assert_int_equal(f->served, -1);
}

static void destroying_drains_too(void **state) {
  Fixture *f = *state;
  start(f, 0, 0, 0);
  for (uint64_t n = 0; n < 50; n++) OK(send_deposit(f, n));
  kiln_ring_destroy(f->ring);
  f->ring = NULL;
  assert_int_equal(f->served, 50);
}

static void kernels_share_state_in_order(void **state) {
  Fixture *f = *state;
  start(f, 0, 0, 0);
  uint64_t hash = 0;
  OK(deposit_send(f->ring, 5, 7));
  OK(look_send(f->ring, 5));
  OK(deposit_send(f->ring, 5, 1));
  EXPECT(KILN_INVALID_ARGUMENT, look_receive(f->ring, &hash), "from kernel 'deposit'");
  EXPECT(KILN_INVALID_ARGUMENT, look_call(f->ring, 5, &hash), "received first");
  OK(deposit_receive(f->ring, NULL, NULL));
  KilnStatus status;
  while ((status = look_try_receive(f->ring, &hash)) == KILN_EMPTY) continue;
  OK(status);
  assert_int_equal(hash, 7);
  const KilnReply *reply;
  OK(kiln_ring_receive(f->ring, NULL, &reply));
  assert_true(reply->number == 2 && reply->kernel == &kiln_kernel_deposit &&
              reply->result_count == 2);
  OK(look_call(f->ring, 5, &hash));
  assert_int_equal(hash, 7 * 31 + 1);

  const char *json;
  OK(kiln_ring_profile(f->ring, &json));
  assert_non_null(strstr(json, "\"deposit\": {\"messages\": 2,"));
  assert_non_null(strstr(json, "\"pick\": {\"messages\": 0,"));
}

// Small and large take turns, through an arena that starts too small and then wraps.
static void sizes_differ(void **state) {
  static const int64_t lengths[] = {1, 0, 5, 255, 256, 1, 1500, 2, 3000, 3, 63, LONGEST, 9, 1025};
  enum { KINDS = sizeof lengths / sizeof *lengths, COUNT = 3 * KINDS };
  Fixture *f = *state;
  start(f, 8, 0, 1);
  const DLTensor *held = NULL;
  for (int sent = 0, received = 0; received < COUNT; received++) {
    while (sent < COUNT && send_centre(f, lengths[sent % KINDS]) == KILN_OK) sent++;
    if (held) check_centre(held, lengths[(received - 1) % KINDS]);
    held = receive_centre(f, lengths[received % KINDS], received);
  }
}

// More than the resident kernel's streams hold, of messages that each fill much of its window.
static void bytes_push_back_too(void **state) {
  enum { COUNT = 150, LENGTH = 1400 };
  Fixture *f = *state;
  start(f, 0, 0, 1 << 20);
  int sent = 0;
  while (sent < COUNT && send_centre(f, LENGTH + sent) == KILN_OK) sent++;
  assert_in_range(sent, 50, COUNT - 1);
  for (int received = 0; received < COUNT; received++) {
    receive_centre(f, LENGTH + received, received);
    while (sent < COUNT && send_centre(f, LENGTH + sent) == KILN_OK) sent++;
  }
}

static void bad_messages_get_error_replies(void **state) {
  Fixture *f = *state;
  start(f, 0, 0, 0);
  int64_t two = 2, vast = (int64_t)1 << 40;
  DLTensor floats = tensor(f->x, kDLFloat, 32, &two), huge = tensor(f->x, kDLInt, 32, &vast);
  DLTensor inside = tensor((int32_t[]){2, 0}, kDLInt, 32, &two), elsewhere = inside,
           outside = tensor((int32_t[]){1, 3}, kDLInt, 32, &two);
  elsewhere.device.device_type = kDLCUDA;
  OK(send_deposit(f, 0));
  OK(deposit_send(f->ring, ACCOUNTS, 1));
  OK(centre_send(f->ring, &floats));
  OK(centre_send(f->ring, NULL));
  OK(centre_send(f->ring, &huge));
  OK(centre_send(f->ring, &elsewhere));
  OK(pick_send(f->ring, &outside));
  OK(pick_send(f->ring, &inside));
  OK(kiln_ring_send(f->ring, &kiln_kernel_look, (const DLTensor *[]){NULL}, 1));
  OK(send_deposit(f, 1));

  const DLTensor *y;
  const KilnReply *reply;
  receive_deposit(f, 0);
  EXPECT(KILN_FAULT, deposit_receive(f->ring, NULL, NULL), "subscript 37 is outside");
  EXPECT(KILN_INVALID_ARGUMENT, kiln_ring_receive(f->ring, NULL, &reply), "'x' has type f32");
  assert_true(reply && reply->number == 2 && !reply->result_count);
  EXPECT(KILN_INVALID_ARGUMENT, centre_receive(f->ring, &y, NULL), "'x' is NULL");
  EXPECT(KILN_INVALID_ARGUMENT, centre_receive(f->ring, &y, NULL), "too large");
  EXPECT(KILN_INVALID_ARGUMENT, centre_receive(f->ring, &y, NULL), "host memory");
  EXPECT(KILN_FAULT, pick_receive(f->ring, &y), "kernels.kiln:31:");
  OK(pick_receive(f->ring, &y));
  assert_memory_equal(y->data, ((int32_t[]){300, 100}), 8);
  EXPECT(KILN_INVALID_ARGUMENT, look_receive(f->ring, NULL), "takes 3 arguments");
  receive_deposit(f, 1); // its number shows that no bad message counted itself
  assert_int_equal(kiln_ring_counters(f->ring)->errors, 7);

  int64_t length = LONGEST;
  DLTensor many = tensor(f->x, kDLInt, 32, &length);
  f->x[LONGEST - 1] = -1;
  EXPECT(KILN_FAULT, pick_call(f->ring, &many, &y), "'table'");
  OK(pick_call(f->ring, &inside, &y));
}

static void plans_loop_and_ask_the_device(void **state) {
  Fixture *f = *state;
  for (int i = 0; i < CELLS; i++) f->cells[i] = 1000 * i;
  start(f, 0, 0, 0);
  int64_t three = 3;
  int32_t got;
  DLTensor x = tensor((int32_t[]){1, 9, 4}, kDLInt, 32, &three);
  OK(send_deposit(f, 0));
  OK(halve_send(f->ring, &x));
  OK(smooth_send(f->ring, 5));
  OK(smooth_send(f->ring, 0));
  OK(smooth_send(f->ring, 2));
  OK(send_deposit(f, 1));
  receive_deposit(f, 0);
  OK(halve_receive(f->ring, &got));
  assert_int_equal(got, 4);
  for (int i = 0; i < 3; i++) {
    OK(smooth_receive(f->ring, &got));
    assert_int_equal(got, i < 2 ? 5005 : 7007);
  }
  receive_deposit(f, 1);
  OK(kiln_ring_stop(f->ring));
  for (int i = 0; i < CELLS; i++) assert_int_equal(f->cells[i], (i + 7) % CELLS * 1000 + 7);
}

static void types_mix(void **state) {
  Fixture *f = *state;
  start(f, 0, 0, 0);
  int64_t one = 1, three = 3;
  DLTensor a = tensor((uint8_t[]){1, 2, 255}, kDLUInt, 8, &three),
           c = tensor((int16_t[]){-3}, kDLInt, 16, &one);
  for (int round = 0; round < 2; round++)
    OK(mixed_send(f->ring, &a, round, 0.5, &c, -1, 65535, 0.25f, 2, 3, 4, 5, 6, round));
  for (int round = 0; round < 2; round++) {
    const DLTensor *bytes;
    double wide;
    bool not_flag;
    int16_t narrow;
    OK(mixed_receive(f->ring, &bytes, &wide, &not_flag, &narrow));
    assert_memory_equal(bytes->data, ((uint8_t[]){2, 3, 0}), 3);
    assert_true(wide == 0.75 - 6 + 12 + 30 - 1 + 65535 + round);
    assert_true(not_flag == !round && narrow == -3);
  }
}

// The gaps are of about the idle time, so that messages also arrive just as the ring parks. However
// slow the machine, it goes on until the ring has parked often enough.
static void an_idle_ring_parks_and_wakes(void **state) {
  Fixture *f = *state;
  start(f, 0, 50, 0);
  const KilnRingCounters *counters = kiln_ring_counters(f->ring);
  for (uint64_t n = 0; (backend == KILN_BACKEND_VULKAN ? n : counters->wakes) < 100; n++) {
    OK(send_deposit(f, n));
    receive_deposit(f, n);
    if (n % 4) usleep((useconds_t)(n % 64));
  }
}

static void gpus_submit_seldom(void **state) {
  Fixture *f = *state;
  start(f, 0, 0, 0);
  for (uint64_t n = 0; n < 100; n++) OK(send_deposit(f, n));
  OK(send_centre(f, 1000));
  OK(smooth_send(f->ring, 3));
  OK(kiln_ring_stop(f->ring));
  assert_int_equal(kiln_ring_counters(f->ring)->submits, backend == KILN_BACKEND_VULKAN ? 2 : 0);
}

// The context launches a batch kernel, and runs a second ring, while the first is awake.
static void state_on_the_device_and_other_work(void **state) {
  Fixture *f = *state;
  start(f, 0, 0, 0);
  uint64_t theirs[ACCOUNTS] = {[3] = 2}, hash;
  int64_t served = 0;
  DLTensor hashes = hashes_of(f), counter = tensor(&served, kDLInt, 64, NULL);
  OK(kiln_tensor_allocate(f->context, backend, &hashes));
  OK(kiln_tensor_upload(f->context, &hashes, theirs, sizeof theirs));
  KilnRing *second;
  OK(deposit_start(f->context, NULL, &hashes, &counter, &second));
  int32_t y = 0;
  DLTensor result = tensor(&y, kDLInt, 32, NULL);
  OK(send_deposit(f, 0));
  OK(deposit_call(second, 3, 1, &hash, NULL));
  OK(batch_run(f->context, 9, &result));
  receive_deposit(f, 0);
  kiln_ring_destroy(second);
  OK(kiln_tensor_download(f->context, &hashes, theirs, sizeof theirs));
  kiln_tensor_free(f->context, &hashes);
  assert_true(hash == 63 && theirs[3] == 63 && served == 1 && y == 9);
}

static void misuse_is_refused(void **state) {
  Fixture *f = *state;
  DLTensor hashes = hashes_of(f), served = served_of(f), part = hashes;
  part.shape = &f->extents[1];
  DLTensor inner = tensor(&f->hashes[1], kDLInt, 64, NULL);
  KilnRingOptions options = {sizeof options, -1};
  KilnRing **ring = &f->ring;
  const KilnStatus BAD = KILN_INVALID_ARGUMENT;
  EXPECT(BAD, deposit_start(f->context, &options, &hashes, &served, ring), "'capacity'");
  EXPECT(BAD, deposit_start(f->context, NULL, &hashes, NULL, ring), "'served' is NULL");
  EXPECT(BAD, deposit_start(f->context, NULL, &hashes, &inner, ring), "overlaps");
  EXPECT(BAD, kiln_ring_start(f->context, NULL, &kiln_kernel_batch, NULL, 0, ring), "mode = ring");
  EXPECT(BAD, kiln_ring_start(f->context, NULL, NULL, NULL, 0, ring), "NULL");
  assert_null(*ring);
  OK(deposit_start(f->context, NULL, &hashes, &served, ring));
  EXPECT(BAD, deposit_join(*ring, &hashes, &served), "already");
  EXPECT(BAD, look_join(*ring, &part), "overlaps 'hashes' of kernel 'deposit'");
  EXPECT(BAD, look_send(*ring, 0), "has not joined");
  OK(send_deposit(f, 0));
  EXPECT(BAD, look_join(*ring, &hashes), "before its first message");
  receive_deposit(f, 0);
}

static int set_up(void **state) {
  Fixture *f = *state = calloc(1, sizeof *f);
  memcpy(f->extents, (int64_t[]){ACCOUNTS, 3, CELLS, 0}, sizeof f->extents);
  KilnOptions options = KILN_OPTIONS_INIT;
  options.backend = backend;
  options.threads = 3;
  OK(kiln_context_create(&options, &f->context));
  return 0;
}

static int tear_down(void **state) {
  Fixture *f = *state;
  kiln_ring_destroy(f->ring);
  kiln_context_destroy(f->context);
  free(f);
  return 0;
}

int main(int count, char **words) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
  const struct CMUnitTest tests[] = {TEST(a_full_ring_pushes_back),
                                     TEST(stopping_drains),
                                     TEST(destroying_drains_too),
                                     TEST(kernels_share_state_in_order),
                                     TEST(sizes_differ),
                                     TEST(bytes_push_back_too),
                                     TEST(bad_messages_get_error_replies),
                                     TEST(plans_loop_and_ask_the_device),
                                     TEST(types_mix),
                                     TEST(an_idle_ring_parks_and_wakes),
                                     TEST(gpus_submit_seldom),
                                     TEST(state_on_the_device_and_other_work),
                                     TEST(misuse_is_refused),
                                     TEST(soak)};
  if (count < 3) return 2;
  while (backend < KILN_BACKEND_CUDA && strcmp(kiln_backend_name(backend), words[1]) != 0)
    backend++;
  soak_messages = strtoull(words[2], NULL, 10);
  if (count > 3) cmocka_set_test_filter(words[3]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
