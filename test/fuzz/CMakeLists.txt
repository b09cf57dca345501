# The fuzzer's copies of `kiln` and `kiln-run`: the same code, with some calls sent through batch.c
# and guards.c by the linker.
set(batched main open_context kiln_context_destroy)
set(guarded launch_and_wait kiln_tensor_allocate kiln_tensor_free)
list(TRANSFORM batched PREPEND LINKER:--wrap=)
list(TRANSFORM guarded PREPEND LINKER:--wrap=)

add_executable(guarded-kiln EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/main/kiln.c)
target_link_libraries(guarded-kiln PRIVATE kiln_tools)
add_executable(guarded-kiln-run EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/main/kiln_run.c)
target_link_libraries(guarded-kiln-run PRIVATE kiln_tools_common)
foreach(program guarded-kiln guarded-kiln-run)
  target_sources(${program} PRIVATE batch.c guards.c)
  target_link_options(${program} PRIVATE ${batched} ${guarded})
  add_dependencies(unit-tests ${program})
endforeach()

# For the checks in a benchmark's pack. It has no guards, whose margins would blind a GPU's sanitizer.
add_executable(batched-kiln-run ${PROJECT_SOURCE_DIR}/tools/main/kiln_run.c batch.c)
target_link_libraries(batched-kiln-run PRIVATE kiln_tools_common)
target_link_options(batched-kiln-run PRIVATE ${batched})
