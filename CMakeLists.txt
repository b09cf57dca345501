cmake_minimum_required(VERSION 3.21)
project(Kiln VERSION 0.1.0 LANGUAGES C)

include(cmake/Options.cmake)
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})

option(KILN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
if(KILN_SANITIZE)
  set(KILN_SANITIZE_FLAGS -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${KILN_SANITIZE_FLAGS} -O1 -fno-omit-frame-pointer)
  add_link_options(${KILN_SANITIZE_FLAGS} ${PROJECT_SOURCE_DIR}/test/harness/keep_libraries.c)
endif()

option(KILN_FUZZ "Build test/readers with libFuzzer; it needs Clang, and KILN_SANITIZE" OFF)
if(KILN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

set(KILN_VULKAN_PREFIX "" CACHE PATH "A newer Vulkan stack than the system's: tools, headers, lavapipe")

# Makes the static library kiln_NAME of the C files in the current folder.
function(kiln_folder_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(kiln_${name} STATIC ${sources})
  target_link_libraries(kiln_${name} PUBLIC ${ARGN})
endfunction()

if(KILN_RUNTIME_ONLY)
  include(cmake/RuntimeOnly.cmake)
  return()
endif()

foreach(folder support ir frontend passes runtime backends/llvm backends/spirv backends/rdu tools test)
  # The prefix holds other libraries too, which must not replace those that LLVM was built with.
  list(REMOVE_ITEM CMAKE_PREFIX_PATH "${KILN_VULKAN_PREFIX}")
  if(KILN_VULKAN_PREFIX AND NOT folder STREQUAL "backends/llvm")
    list(PREPEND CMAKE_PREFIX_PATH "${KILN_VULKAN_PREFIX}")
  endif()
  add_subdirectory(${folder})
endforeach()
include(cmake/Products.cmake)
