// The cache key: everything that a piece of evidence depends on. Evidence is used only where every
// component is the same, and the components that differ are the reason why it was passed over.
// Names and source lines are in none of them.
#ifndef KILN_TOOLS_STORE_KEY_H
#define KILN_TOOLS_STORE_KEY_H

#include "backends/llvm/digest.h"
#include "support/arena.h"
#include <jansson.h>
#include <kiln/runtime.h>

// Of the store's tables, of its JSON Lines, and of the way that a key is hashed.
enum { STORE_SCHEMA_VERSION = 1 };

// Every component is text. NULL means the same as "": that it does not apply.
typedef struct {
  const char *op;        // a kernel's semantic hash; for a cost cell, the stage's structure
  const char *dtype;     // of a cost cell
  const char *sizes;     // from spell_sizes, or from spell_size_class
  const char *schedule;  // with the route; a cost cell's "kernel source". "" is the default
  const char *revision;  // the hash of the emitted source
  const char *tolerance; // absolute and relative, for each output

  // The adapter's identity.
  const char *backend, *name, *vendor, *device, *device_type, *driver, *driver_info;
  // Versions.
  const char *kiln, *llvm, *spirv_tools, *vulkan, *cuda;
} Key;

typedef enum { OF_WORK = 1, OF_ADAPTER = 2, OF_TOOLS = 4, OF_ALL = 7 } KeyParts;

typedef struct {
  const char *name;   // in JSON and in the store's table
  const char *phrase; // for people
  size_t offset;
  KeyParts part;
} KeyComponent;

enum { KEY_COMPONENTS = sizeof(Key) / sizeof(const char *) };

const KeyComponent *key_component(int n);
const char *get_component(const Key *key, int n); // never NULL
bool has_component(const Key *key, int n);        // whether it is not NULL
void set_component(Key *key, int n, const char *text);

// A key with the adapter's identity, and the versions that apply to its back end.
Key key_for_adapter(Arena *arena, const KilnAdapter *adapter);
// The same with no adapter, and so without CUDA's version, which is its driver's.
Key key_for_backend(Arena *arena, KilnBackend backend);
// The same from an adapter in a report, as adapter_json wrote it. False if it is not one.
bool key_for_reported_adapter(Arena *arena, json_t *adapter, Key *key);

// The components of those parts, and NULL for the others.
Key key_parts(Key key, KeyParts parts);
void copy_parts(Key *to, const Key *from, KeyParts parts);

// "4096,1000", and its class "2^12,2^9". A size of zero is in the class "0".
const char *spell_sizes(Arena *arena, const int64_t *sizes, int count);
const char *spell_size_class(Arena *arena, const int64_t *sizes, int count);

// The BLAKE3 hash of the schema's version and of every component.
Digest cache_key(const Key *key);
int count_differences(const Key *a, const Key *b, KeyParts parts);
// "the sizes changed from '8' to '9'", for each of those parts' components that differs; or NULL.
const char *describe_differences(Arena *arena, const Key *stored, const Key *wanted,
                                 KeyParts parts);

// An object with each component under its name.
json_t *key_json(const Key *key);
// The key points into the object. Gives NULL, or the name of a member that is unknown or not text.
const char *key_from_json(json_t *object, Key *key);

#endif
