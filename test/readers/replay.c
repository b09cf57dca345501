// Stands in for libFuzzer: gives each file that is named to the target, once.
#include "support/text_file.h"
#include "test/readers/target.h"

int main(int argc, char **argv) {
  for (int n = 1; n < argc; n++) {
    Arena arena = {0};
    FILE *file = fopen(argv[n], "rbe");
    MUST(file);
    FileBytes bytes = read_whole_file(&arena, file, INT32_MAX);
    fclose(file);
    MUST(bytes.data);
    LLVMFuzzerTestOneInput((const uint8_t *)bytes.data, bytes.length);
    arena_free(&arena);
  }
  printf("replayed %d files\n", argc - 1);
  return 0;
}
