// Generates tokens with a ring, one token a message, from a small model with random weights. The
// prompt's tokens are known, so they are all sent at once. After that each reply is the next
// message. It checks the tokens against ordinary launches of the same kernel.
// Usage: generate [cpu|vulkan|cuda]

#include "generate.h" // written by `kiln compile`

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { L = 2, D = 64, H = 4, G = 2, E = 16, F = 128, V = 500, S = 24 };
enum { WEIGHTS = 11, TENSORS = WEIGHTS + 2, PROMPT = 4 };

// In the order of the kernel's parameters. The last two are the cache.
static int64_t shapes[TENSORS][5] = {
    {V, D},    {L, D},    {L, H, E, D}, {L, G, E, D}, {L, G, E, D}, {L, D, H, E}, {L, D},
    {L, F, D}, {L, F, D}, {L, D, F},    {D},          {L, G, S, E}, {L, G, S, E}};

static uint16_t random_weight(uint32_t *seed) {
  *seed = *seed * 1664525 + 1013904223;
  float value = (float)(*seed >> 8) / (1 << 23) - 1;
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)(bits >> 16); // a bf16 is the upper half of an f32
}

static void make_model(DLTensor t[TENSORS]) {
  uint32_t seed = 1;
  for (int n = 0; n < TENSORS; n++) {
    DLDataType type = n < WEIGHTS ? (DLDataType){kDLBfloat, 16, 1} : (DLDataType){kDLFloat, 32, 1};
    t[n] = (DLTensor){NULL, {kDLCPU, 0}, 0, type, shapes[n], NULL, 0};
    size_t elements = 1;
    while (shapes[n][t[n].ndim]) elements *= (size_t)shapes[n][t[n].ndim++];
    t[n].data = calloc(elements, type.bits / 8);
    if (!t[n].data) abort();
    for (size_t i = 0; n < WEIGHTS && i < elements; i++)
      ((uint16_t *)t[n].data)[i] = random_weight(&seed);
  }
}

// `tokens` starts with the prompt.
static KilnStatus with_ring(KilnContext *context, const DLTensor *t, int32_t tokens[S]) {
  KilnRing *ring;
  KilnStatus status = generate_start(context, NULL, t, t + 1, t + 2, t + 3, t + 4, t + 5, t + 6,
                                     t + 7, t + 8, t + 9, t + 10, t + 11, t + 12, &ring);
  for (int pos = 0; pos < PROMPT && !status; pos++) status = generate_send(ring, tokens[pos], pos);
  for (int pos = 0; pos < PROMPT && !status; pos++)
    status = generate_receive(ring, &tokens[PROMPT]);
  for (int pos = PROMPT; pos + 1 < S && !status; pos++)
    status = generate_call(ring, tokens[pos], pos, &tokens[pos + 1]);
  kiln_ring_destroy(ring);
  return status;
}

static KilnStatus with_launches(KilnContext *context, const DLTensor *t, int32_t tokens[S]) {
  KilnInstance *instance;
  KilnStatus status = generate_create(context, t, t + 1, t + 2, t + 3, t + 4, t + 5, t + 6, t + 7,
                                      t + 8, t + 9, t + 10, &instance);
  for (int pos = 0; pos + 1 < S && !status; pos++) {
    int32_t *token = &tokens[pos < PROMPT ? PROMPT : pos + 1];
    DLTensor next = {token, {kDLCPU, 0}, 0, {kDLInt, 32, 1}, NULL, NULL, 0};
    status = generate_launch(instance, tokens[pos], pos, t + 11, t + 12, &next);
  }
  generate_destroy(instance);
  return status;
}

int main(int count, char **words) {
  KilnOptions options = KILN_OPTIONS_INIT;
  while (count > 1 && strcmp(words[1], kiln_backend_name(options.backend)) != 0)
    if (options.backend++ == KILN_BACKEND_CUDA)
      return fputs("usage: generate [cpu|vulkan|cuda]\n", stderr), 2;
  DLTensor model[TENSORS];
  make_model(model);
  int32_t tokens[S] = {1, 42, 7, 300}, launched[S] = {1, 42, 7, 300};
  KilnContext *context;
  KilnStatus status = kiln_context_create(&options, &context);
  if (!status) status = with_ring(context, model, tokens);
  if (!status) status = with_launches(context, model, launched);
  bool agree = !memcmp(tokens, launched, sizeof tokens);
  if (status) {
    fprintf(stderr, "error: %s\n", kiln_context_message(context));
  } else {
    for (int pos = 0; pos < S; pos++) printf("%d%c", tokens[pos], pos + 1 < S ? ' ' : '\n');
    puts(agree ? "launches give the same tokens" : "launches give OTHER tokens");
  }
  kiln_context_destroy(context);
  for (int n = 0; n < TENSORS; n++) free(model[n].data);
  return status || !agree;
}
