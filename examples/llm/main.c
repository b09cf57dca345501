// Generates tokens with the library compiled from llama.kiln: `prefill` reads the prompt in
// batches, and `decode` takes one token at a time. It maps the weights and copies none of them.
//
// usage: generate WEIGHTS THREADS COUNT TOKEN...
//
// Each line of output is a token, its logit and the milliseconds that it took.
#define _POSIX_C_SOURCE 200809L
#include "llama.h"
#include <err.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// The parameters of both kernels, in order.
enum { TOKENS, POS, KEYS, VALUES, FIRST_WEIGHT, LOGITS = FIRST_WEIGHT + 15, NEXT, PARAMS };
enum { BATCH = 128, MOST_RANK = 4 }; // the batch bounds the workspace

typedef struct {
  KilnContext *context;
  KilnParamInfo params[PARAMS];
  DLTensor tensors[PARAMS];
  int64_t shapes[PARAMS][MOST_RANK];
  const DLTensor *args[PARAMS];
  int32_t layers, key_heads, head_width, pos, next;
} Model;

static void check(const Model *m, KilnStatus status) {
  if (status) errx(1, "%s", kiln_context_message(m->context));
}

static void *zeros(int64_t count, size_t size) {
  void *memory = calloc((size_t)count, size);
  if (!memory) err(1, "cannot allocate");
  return memory;
}

static int32_t number(const char *word) {
  char *end;
  long value = strtol(word, &end, 10);
  if (end == word || *end || value < 0 || value > 1 << 24) errx(2, "'%s' is not in range", word);
  return (int32_t)value;
}

static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void describe_params(Model *m) {
  for (int n = 0; n < PARAMS; n++) {
    KilnParamInfo *param = &m->params[n];
    if (!kiln_describe_param(&kiln_kernel_prefill, n, param, sizeof *param))
      errx(1, "the library has too few parameters");
    m->tensors[n] = (DLTensor){
        .device = {kDLCPU, 0}, .ndim = param->rank, .dtype = param->dtype, .shape = m->shapes[n]};
    m->args[n] = &m->tensors[n];
  }
  m->tensors[POS].data = &m->pos;
  m->tensors[NEXT].data = &m->next;
}

// Points the tensor at the bytes that a safetensors header's entry gives, if they all exist.
static bool locate(DLTensor *tensor, json_t *entry, char *data, int64_t size) {
  json_t *shape;
  json_int_t first, end;
  if (json_unpack(entry, "{so s[II]}", "shape", &shape, "data_offsets", &first, &end)) return false;
  int64_t bytes = tensor->dtype.bits / 8;
  for (int axis = 0; axis < tensor->ndim; axis++) {
    tensor->shape[axis] = json_integer_value(json_array_get(shape, (size_t)axis));
    if (__builtin_mul_overflow(bytes, tensor->shape[axis], &bytes)) return false;
  }
  if (first < 0 || end < first || end > size || end - first != bytes) return false;
  tensor->data = data + first;
  return true;
}

static void map_weights(Model *m, const char *path) {
  struct stat about;
  int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &about)) err(1, "%s", path);
  char *bytes = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED) err(1, "%s", path);
  close(file);
  int64_t length = *(int64_t *)bytes, rest = about.st_size - 8;
  if (length < 0 || length > rest) errx(1, "%s: the header is damaged", path);
  json_t *header = json_loadb(bytes + 8, (size_t)length, 0, NULL);
  const char *layers, *key_heads, *head_width;
  if (json_unpack(header, "{s{ss ss ss}}", "__metadata__", "L", &layers, "G", &key_heads, "E",
                  &head_width))
    errx(1, "%s: the header lacks the model's sizes", path);
  m->layers = number(layers);
  m->key_heads = number(key_heads);
  m->head_width = number(head_width);
  for (int n = FIRST_WEIGHT; n < LOGITS; n++) {
    const char *name = m->params[n].name;
    if (!locate(&m->tensors[n], json_object_get(header, name), bytes + 8 + length, rest - length))
      errx(1, "%s: '%s' is missing or damaged", path, name);
  }
  json_decref(header);
}

// Makes room for the keys or the values of that many positions.
static void allocate(Model *m, int param, int positions) {
  const int64_t shape[] = {m->layers, m->key_heads, positions, m->head_width};
  int64_t count = 1;
  for (int axis = 0; axis < MOST_RANK; axis++) count *= m->shapes[param][axis] = shape[axis];
  m->tensors[param].data = zeros(count, sizeof(float));
}

// Appends tokens to the cache, and leaves the one that follows them in `next`.
static void feed(Model *m, KilnInstance *instance, int32_t *tokens, int count) {
  m->tensors[TOKENS].data = tokens;
  m->shapes[TOKENS][0] = count;
  check(m, kiln_instance_launch(instance, m->args, PARAMS));
  m->pos += count;
}

static void generate(Model *m, int32_t *prompt, int length, int count) {
  KilnInstance *prefill, *decode;
  check(m, kiln_instance_create(m->context, &kiln_kernel_prefill, m->args, PARAMS, &prefill));
  check(m, kiln_instance_create(m->context, &kiln_kernel_decode, m->args, PARAMS, &decode));
  const float *logits = m->tensors[LOGITS].data;
  for (int n = 0; n < count; n++) {
    double start = now_ms();
    int32_t token = m->next;
    if (n) feed(m, decode, &token, 1);
    while (m->pos < length)
      feed(m, prefill, prompt + m->pos, length - m->pos < BATCH ? length - m->pos : BATCH);
    printf("%d %.9g %.3f\n", m->next, logits[m->next], now_ms() - start);
    if (fflush(stdout)) break;
  }
  kiln_instance_destroy(prefill);
  kiln_instance_destroy(decode);
}

int main(int argc, char **argv) {
  if (argc < 5) errx(2, "usage: generate WEIGHTS THREADS COUNT TOKEN...");
  int count = number(argv[3]), length = argc - 4;
  int32_t *prompt = zeros(length, sizeof *prompt);
  for (int n = 0; n < length; n++) prompt[n] = number(argv[4 + n]);

  Model m = {0};
  KilnOptions options = KILN_OPTIONS_INIT;
  options.threads = number(argv[2]);
  KilnStatus status = kiln_context_create(&options, &m.context);
  check(&m, status);
  describe_params(&m);
  map_weights(&m, argv[1]);
  allocate(&m, KEYS, length + count);
  allocate(&m, VALUES, length + count);
  m.shapes[LOGITS][0] = m.shapes[FIRST_WEIGHT][0];
  m.tensors[LOGITS].data = zeros(m.shapes[LOGITS][0], sizeof(float));

  generate(&m, prompt, length, count);

  free(m.tensors[KEYS].data);
  free(m.tensors[VALUES].data);
  free(m.tensors[LOGITS].data);
  free(prompt);
  kiln_context_destroy(m.context);
  return 0;
}
