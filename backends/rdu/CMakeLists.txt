# The RDU mapper. The files of chips/ are compiled in, so that `kiln` needs nothing beside it.

# Sets `out` to a file's bytes as a C string literal, and configures again when the file changes.
function(kiln_file_literal path out)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  set(${out} "\"${escaped}\"" PARENT_SCOPE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endfunction()

file(GLOB chips CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/chips/*.json)
foreach(chip IN LISTS chips)
  cmake_path(GET chip STEM name)
  kiln_file_literal(${chip} text)
  string(APPEND rows "{\"${name}\", ${text}},\n")
endforeach()
file(GENERATE OUTPUT chips.inc CONTENT "${rows}")

kiln_folder_library(rdu kiln_ir m)
target_include_directories(kiln_rdu PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
