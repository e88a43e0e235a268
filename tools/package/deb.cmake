# `cpack` makes one .deb of all that was built: tc, or without the compiler
# tc-runtime, which needs only the C library.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The tc authors")
set(CPACK_PACKAGE_DESCRIPTION
    "tc turns mps and linalg programs into one file that runs on a CPU or a GPU,
through a small C runtime.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

if(TC_BUILD_COMPILER)
  set(CPACK_PACKAGE_NAME tc)
  set(CPACK_DEBIAN_PACKAGE_PROVIDES "tc-runtime (= ${PROJECT_VERSION})")
  set(CPACK_DEBIAN_PACKAGE_CONFLICTS tc-runtime)
  set(CPACK_DEBIAN_PACKAGE_REPLACES tc-runtime)
else()
  set(CPACK_PACKAGE_NAME tc-runtime)
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runtime for the modules of the tc tensor compiler")
endif()

set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "/\\\\.venv" "/build/" "/gpu-bundle/")
include(CPack)
