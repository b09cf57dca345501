# A user's project: a spec, a program that calls it, and lit tests. See README.md.
cmake_minimum_required(VERSION 3.21)
project(Example C)

set(KILN_GIT_URL "" CACHE STRING "Build Kiln from this repository, instead of finding it installed")
if(KILN_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Kiln GIT_REPOSITORY ${KILN_GIT_URL} GIT_TAG HEAD)
  FetchContent_MakeAvailable(Kiln)
else()
  find_package(Kiln REQUIRED)
endif()

kiln_add_library(kernels SPECS specs/normalize.kiln TARGETS cpu vulkan)

add_executable(app main.c)
target_link_libraries(app PRIVATE kernels)

enable_testing()
find_program(LIT lit HINTS /usr/lib/llvm-22/bin)
if(LIT AND TARGET Kiln::kiln)
  add_test(NAME specs COMMAND ${LIT} --verbose --path $<TARGET_FILE_DIR:Kiln::kiln>
                              --param output=${PROJECT_BINARY_DIR}/lit ${PROJECT_SOURCE_DIR}/specs)
endif()
