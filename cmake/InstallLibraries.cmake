# Runs while installing. Copies to lib/kiln the libraries that `program` loads from outside the
# system's folders, such as a newer SPIRV-Tools under the checkout; with `bundle_all`, all but glibc's.
execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=LD_LIBRARY_PATH --unset=LD_PRELOAD ldd ${program}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
if(listing MATCHES "([^\t]+) => not found")
  message(FATAL_ERROR "${program} needs ${CMAKE_MATCH_1}, which is missing")
endif()

set(folder "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/kiln")
string(REGEX MATCHALL "[^\t\n]+ => [^\n]+" lines "${listing}")
foreach(line IN LISTS lines)
  string(REGEX MATCH "^(.+) => (.+) \\(0x" matched "${line}")
  set(name ${CMAKE_MATCH_1})
  file(REAL_PATH ${CMAKE_MATCH_2} path)
  if(name MATCHES "^(lib(c|m|dl|rt|pthread)\\.so|.*ld-linux)" OR
     (NOT bundle_all AND path MATCHES "^(/usr)?/lib(64)?/([^/]+-linux-gnu/)?[^/]+$"))
    continue()
  endif()
  message(STATUS "Installing: ${folder}/${name}")
  file(MAKE_DIRECTORY ${folder})
  execute_process(COMMAND ${strip} --strip-debug -o ${folder}/${name} ${path} COMMAND_ERROR_IS_FATAL ANY)
  if(bundle_all)
    file(RPATH_REMOVE FILE ${folder}/${name}) # with a search path of its own, it ignores the program's
  endif()
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_PREFIX}/lib/kiln/${name})
endforeach()
