# The runtime needs only libc. Programs build against it with -I build/include and -lkiln_runtime.
find_package(Threads REQUIRED)
find_file(KILN_DLPACK_HEADER dlpack/dlpack.h REQUIRED)

file(GLOB host_sources CONFIGURE_DEPENDS *.c cpu/*.c ring/*.c)
file(GLOB gpu_sources CONFIGURE_DEPENDS cuda/*.c vulkan/*.c)
add_library(kiln_runtime STATIC ${host_sources} ${gpu_sources})
set_target_properties(kiln_runtime PROPERTIES C_VISIBILITY_PRESET hidden)
target_link_libraries(kiln_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(kiln_runtime PUBLIC include)

# Every program carries the GPU drivers, and their time goes on the calls that they make. The
# other files here do little or nothing on a launch.
set_source_files_properties(${gpu_sources} context.c costs.c message.c program.c
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-Os>)

configure_file(include/kiln/runtime.h ${PROJECT_BINARY_DIR}/include/kiln/runtime.h COPYONLY)
configure_file(include/kiln/ring.h ${PROJECT_BINARY_DIR}/include/kiln/ring.h COPYONLY)
configure_file(${KILN_DLPACK_HEADER} ${PROJECT_BINARY_DIR}/include/dlpack/dlpack.h COPYONLY)
