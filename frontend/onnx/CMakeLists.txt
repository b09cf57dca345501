# The reader of the format is generated from the system's copy of ONNX's schema.
find_file(KILN_ONNX_SCHEMA onnx/onnx.proto REQUIRED)
find_program(KILN_PROTOC_C protoc-c REQUIRED)
find_library(KILN_PROTOBUF_C NAMES libprotobuf-c.a protobuf-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
get_filename_component(schema_folder ${KILN_ONNX_SCHEMA} DIRECTORY)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${KILN_PROTOC_C} --proto_path=${schema_folder} --c_out=${generated} onnx.proto
  DEPENDS ${KILN_ONNX_SCHEMA})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(kiln_onnx_parts OBJECT ${sources} ${generated}/onnx.pb-c.c)
target_include_directories(kiln_onnx_parts SYSTEM PRIVATE ${generated})

# The parts call each other by short names, such as `text` and `input`. They are linked into one
# object that shows only its entry point, so that those names cannot clash with the compiler's.
add_custom_command(
  OUTPUT importer.o
  COMMAND ${CMAKE_LINKER} -r -o importer.o $<TARGET_OBJECTS:kiln_onnx_parts>
  COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=import_onnx importer.o
  DEPENDS kiln_onnx_parts $<TARGET_OBJECTS:kiln_onnx_parts>
  COMMAND_EXPAND_LISTS)
add_library(kiln_onnx STATIC importer.o)
set_target_properties(kiln_onnx PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(kiln_onnx PUBLIC kiln_frontend ${KILN_PROTOBUF_C} m)
