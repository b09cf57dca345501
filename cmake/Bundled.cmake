# The folders that come with Kiln. `kiln` looks for them in ../share/kiln, so the build has links there.
set(kiln_bundled_folders library chips)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/kiln)
foreach(folder IN LISTS kiln_bundled_folders)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/kiln/${folder} SYMBOLIC)
endforeach()
