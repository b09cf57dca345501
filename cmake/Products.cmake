# What users get of a build: the same targets and `kiln_add_library` that `find_package(Kiln)` gives,
# the folders that come with the compiler, the manual page, the Python package, and the rules to
# install them.
include(cmake/KilnAddLibrary.cmake)
add_library(Kiln::runtime ALIAS kiln_runtime)

# It has a folder of its own, so that -lkiln_runtime in a build folder means the static library.
add_library(kiln_runtime_shared SHARED $<TARGET_OBJECTS:kiln_runtime>)
add_library(Kiln::runtime_shared ALIAS kiln_runtime_shared)
find_package(Threads REQUIRED)
target_link_libraries(kiln_runtime_shared PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(kiln_runtime_shared PUBLIC runtime/include)
set_target_properties(kiln_runtime_shared PROPERTIES
  OUTPUT_NAME kiln_runtime VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/shared)

if(TARGET kiln-run)
  add_executable(Kiln::kiln-run ALIAS kiln-run)
endif()

if(TARGET kiln)
  add_executable(Kiln::kiln ALIAS kiln)
  # `kiln` looks for the library in ../share/kiln. The expression keeps a configuration's name off
  # its path.
  set_target_properties(kiln PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/bin>)
  set(kiln_bundled_folders library chips)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/kiln)
  foreach(folder IN LISTS kiln_bundled_folders)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/kiln/${folder} SYMBOLIC)
  endforeach()

  if(KILN_INSTALL)
    set(kiln_help ${PROJECT_BINARY_DIR}/share/help)
    file(GLOB help_scripts CONFIGURE_DEPENDS cmake/help/*)
    add_custom_command(OUTPUT ${kiln_help}/kiln.1 ${kiln_help}/kiln.bash
      COMMAND sh ${PROJECT_SOURCE_DIR}/cmake/help/generate.sh
              $<TARGET_FILE:kiln> $<TARGET_FILE:kiln-run> ${kiln_help}
      DEPENDS kiln kiln-run ${help_scripts}
      COMMENT "Writing the manual page and the shell completion" VERBATIM)
    add_custom_target(kiln-help ALL DEPENDS ${kiln_help}/kiln.1)
  endif()
  if(KILN_DEVELOP OR DEFINED SKBUILD_PROJECT_NAME AND PROJECT_IS_TOP_LEVEL)
    add_subdirectory(python)
  endif()
endif()

if(KILN_INSTALL)
  include(cmake/Install.cmake)
endif()
