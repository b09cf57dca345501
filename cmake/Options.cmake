# The choices of a build, and their defaults when Kiln is part of another project or of a wheel.
set(kiln_is_standalone ${PROJECT_IS_TOP_LEVEL})
if(DEFINED SKBUILD)
  set(kiln_is_standalone OFF)
endif()

option(KILN_RUNTIME_ONLY "Build only the runtime and kiln-run, with no LLVM" ${CMAKE_CROSSCOMPILING})
option(KILN_DEVELOP "Build the tests, and make warnings errors" ${kiln_is_standalone})
option(KILN_INSTALL "Add the rules for installing and packaging" ${PROJECT_IS_TOP_LEVEL})
option(KILN_BUNDLE_ALL "Install every library that kiln needs but the C library, LLVM included" OFF)

if(KILN_DEVELOP)
  add_compile_options(-Werror)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# The build type of an enclosing project is not ours to set.
add_compile_options($<$<CONFIG:>:-O2>)
