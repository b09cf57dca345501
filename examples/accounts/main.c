// Streams payments through a ring, which keeps each account's statistics on the device and scores
// each payment against them. Two kernels share the ring and its state.
// Usage: accounts [cpu|vulkan|cuda [PROFILE.json]]

#include "accounts.h" // written by `kiln compile`

#include <stdio.h>
#include <string.h>

enum { ACCOUNTS = 100, PAYMENTS = 5000, FRAUD = 4207 };

static int32_t counts[ACCOUNTS];
static float means[ACCOUNTS], spreads[ACCOUNTS];

static int32_t account_of(int payment) { return payment % ACCOUNTS; }

// Each account has its own habit, and one payment breaks it.
static float amount_of(int payment) {
  int habit = 10 + account_of(payment) + payment / ACCOUNTS % 5;
  return payment == FRAUD ? 900.0f : (float)habit;
}

// Sends until the ring pushes back, then takes a reply to make room.
static KilnStatus stream_payments(KilnRing *ring) {
  for (int sent = 0, received = 0; received < PAYMENTS; received++) {
    KilnStatus status = KILN_OK;
    while (sent < PAYMENTS && !(status = pay_send(ring, account_of(sent), amount_of(sent)))) sent++;
    if (status != KILN_OK && status != KILN_FULL) return status;
    int32_t seen;
    float score;
    status = pay_receive(ring, &seen, &score);
    if (status) return status;
    if (seen > 10 && score > 10)
      printf("payment %d, from account %d, is %.0f deviations above its mean\n", received,
             account_of(received), score);
  }
  return KILN_OK;
}

static KilnStatus print_summary(KilnRing *ring) {
  int32_t wanted[] = {0, 7, 99};
  int64_t length = sizeof wanted / sizeof *wanted;
  DLTensor accounts = {wanted, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &length, NULL, 0};
  const DLTensor *mean, *deviation;
  KilnStatus status = summarise_call(ring, &accounts, &mean, &deviation);
  for (int k = 0; !status && k < length; k++)
    printf("account %d: mean %.1f, deviation %.1f\n", wanted[k], ((const float *)mean->data)[k],
           ((const float *)deviation->data)[k]);
  return status;
}

static KilnStatus run(KilnContext *context, KilnRing **ring) {
  int64_t length = ACCOUNTS;
  DLTensor count = {counts, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &length, NULL, 0};
  DLTensor mean = {means, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
  DLTensor spread = {spreads, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
  KilnStatus status = pay_start(context, NULL, &count, &mean, &spread, ring);
  if (!status) status = summarise_join(*ring, &count, &mean, &spread);
  if (!status) status = stream_payments(*ring);
  if (status) return status;

  // A bad message gets an error reply, and the ring goes on.
  if (pay_call(*ring, ACCOUNTS, 1.0f, NULL, NULL) == KILN_FAULT)
    printf("refused: %s\n", kiln_context_message(context));
  status = print_summary(*ring);

  if (!status) status = kiln_ring_stop(*ring); // brings the state back
  if (!status) printf("account 7 made %d payments\n", counts[7]);
  return status;
}

static bool save(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  bool is_written = file && fputs(text, file) >= 0;
  if (file && !fclose(file) && is_written) return true;
  perror(path);
  return false;
}

int main(int count, char **words) {
  KilnOptions options = KILN_OPTIONS_INIT;
  while (count > 1 && strcmp(words[1], kiln_backend_name(options.backend)) != 0)
    if (options.backend++ == KILN_BACKEND_CUDA)
      return fputs("usage: accounts [cpu|vulkan|cuda [PROFILE.json]]\n", stderr), 2;
  KilnContext *context;
  KilnRing *ring = NULL;
  const char *profile = NULL;
  KilnStatus status = kiln_context_create(&options, &context);
  if (!status) status = run(context, &ring);
  if (!status) status = kiln_ring_profile(ring, &profile);
  if (status) fprintf(stderr, "error: %s\n", kiln_context_message(context));
  bool passed = !status && (count < 3 || save(words[2], profile));
  kiln_ring_destroy(ring);
  kiln_context_destroy(context);
  return !passed;
}
