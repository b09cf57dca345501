# kiln_add_library(name SPECS file... [TARGETS cpu|vulkan|cuda...] [CPUS name...] [GPUS name...]
#                  [DEFINES NAME=VALUE...] [OPTIONS word...] [SHARED_RUNTIME])
#
# Makes a static library of the specs' kernels. Whatever links it can include SPEC.h for each
# SPEC.kiln, and gets the runtime. docs/install.md describes the arguments.
cmake_policy(VERSION 3.21)

# A build of the runtime alone has no compiler, so it uses the one on the PATH.
function(kiln_find_compiler result)
  if(TARGET Kiln::kiln AND NOT KILN_EXECUTABLE)
    set(${result} $<TARGET_FILE:Kiln::kiln> PARENT_SCOPE)
  else()
    find_program(KILN_EXECUTABLE kiln NO_CMAKE_FIND_ROOT_PATH REQUIRED)
    set(${result} ${KILN_EXECUTABLE} PARENT_SCOPE)
  endif()
endfunction()

function(kiln_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED_RUNTIME" "" "SPECS;TARGETS;CPUS;GPUS;DEFINES;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT arg_SPECS)
    message(FATAL_ERROR "Write kiln_add_library(${name} SPECS file.kiln... [TARGETS cpu...])")
  endif()
  kiln_find_compiler(compiler)
  list(TRANSFORM arg_TARGETS PREPEND --target=)
  list(TRANSFORM arg_CPUS PREPEND --cpu=)
  list(TRANSFORM arg_GPUS PREPEND --gpu=)
  list(TRANSFORM arg_DEFINES PREPEND -D)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    list(PREPEND arg_OPTIONS --triple=aarch64-linux-gnu)
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/kiln-objects/${name})
  set(products "")
  foreach(spec IN LISTS arg_SPECS)
    cmake_path(ABSOLUTE_PATH spec NORMALIZE)
    cmake_path(GET spec STEM LAST_ONLY stem)
    set(out ${folder}/${stem})
    if(${out}.o IN_LIST products)
      message(FATAL_ERROR "Two specs of ${name} would both have the header ${stem}.h")
    endif()
    add_custom_command(OUTPUT ${out}.o ${out}.h
      COMMAND ${compiler} compile ${spec} -o ${out}.o --depfile ${out}.d
              ${arg_TARGETS} ${arg_CPUS} ${arg_GPUS} ${arg_DEFINES} ${arg_OPTIONS}
      DEPENDS ${spec} ${compiler}
      DEPFILE ${out}.d
      COMMENT "Compiling the kernels of ${stem}" VERBATIM)
    list(APPEND products ${out}.o ${out}.h)
  endforeach()

  add_library(${name} STATIC ${products})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${folder}>)
  # Under FetchContent C is enabled, but perhaps only for Kiln's own folder.
  if(CMAKE_C_COMPILER_LOADED)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  else()
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  if(arg_SHARED_RUNTIME)
    target_link_libraries(${name} PUBLIC Kiln::runtime_shared)
  else()
    target_link_libraries(${name} PUBLIC Kiln::runtime)
  endif()
endfunction()
