# What `cmake --install` copies. Its components are runtime, compiler, tools,
# development and docs. Installed files find each other by relative paths.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# It changes only if a program linked against an earlier release would break.
set(abi_version 0)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tc)
set(generated ${PROJECT_BINARY_DIR}/package)
set(templates ${CMAKE_CURRENT_LIST_DIR})

# The way from one of GNUInstallDirs' folders to another.
function(tc_path_between from to out)
  file(RELATIVE_PATH path "${CMAKE_INSTALL_FULL_${from}}" "${CMAKE_INSTALL_FULL_${to}}")
  set(${out} "${path}" PARENT_SCOPE)
endfunction()

# One path serves the build tree too. To leave room for a second, CMake would end
# the first with an empty entry, which stands for the current folder.
function(tc_set_library_path target)
  set(folders ${CMAKE_INSTALL_RPATH} ${ARGN})
  list(REMOVE_DUPLICATES folders)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${folders}"
                        INSTALL_RPATH_USE_LINK_PATH ON)
  # Otherwise bin/ and lib/ have a subfolder for each configuration.
  if(NOT CMAKE_CONFIGURATION_TYPES)
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  endif()
endfunction()

function(tc_set_version library)
  # A wheel cannot hold symbolic links.
  if(NOT SKBUILD)
    set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION}
                                                SOVERSION ${abi_version})
  endif()
endfunction()

# FIELDS are the file's last lines.
function(tc_install_pkg_config name description fields)
  tc_path_between(LIBDIR INCLUDEDIR libraries_to_headers)
  configure_file(${templates}/tc.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT development)
endfunction()

# Makes tc_NAME the target tc::NAME, in this build and once installed.
function(tc_install_library name headers description)
  add_library(tc::${name} ALIAS tc_${name})
  set_target_properties(tc_${name} PROPERTIES EXPORT_NAME ${name})
  # Once installed, a library brings only the one folder of headers with it.
  foreach(property INTERFACE_INCLUDE_DIRECTORIES INTERFACE_LINK_LIBRARIES)
    get_property(value TARGET tc_${name} PROPERTY ${property})
    set_property(TARGET tc_${name} PROPERTY ${property} "$<BUILD_INTERFACE:${value}>")
  endforeach()
  tc_set_version(tc_${name})
  # The unversioned link goes with the library, since programs that were linked
  # before there were versions ask for that name.
  install(TARGETS tc_${name} EXPORT tc-${name} LIBRARY COMPONENT ${name}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY ${headers}/tc TYPE INCLUDE COMPONENT development)
  install(EXPORT tc-${name} NAMESPACE tc:: FILE tc-${name}-targets.cmake
          DESTINATION ${package_folder} COMPONENT development)
  tc_install_pkg_config(tc-${name} "${description}"
                        "Cflags: -I\${includedir}\nLibs: -L\${libdir} -ltc_${name}")
endfunction()

# Makes each tc-NAME the target tc::tc-NAME too, for custom commands to run.
function(tc_install_tools)
  tc_path_between(BINDIR LIBDIR tools_to_libraries)
  foreach(tool IN LISTS ARGN)
    add_executable(tc::${tool} ALIAS ${tool})
    tc_set_library_path(${tool} $ORIGIN/${tools_to_libraries} $ORIGIN/../lib)
    install(TARGETS ${tool} EXPORT tc-tools RUNTIME COMPONENT tools)
  endforeach()
endfunction()

tc_install_library(runtime runtime/include "Loads and runs tc's modules")
# The runtime opens the simulator in its own folder.
if(TARGET tc_sim)
  add_dependencies(tc_runtime tc_sim)
  tc_set_version(tc_sim)
  install(TARGETS tc_sim LIBRARY COMPONENT runtime)
endif()
set(libraries tc-runtime)
set(tools tc-run tc-dump)

if(TC_BUILD_COMPILER)
  tc_install_library(compiler lib/include "Compiles tensor programs into tc's modules")
  tc_set_library_path(tc_compiler $ORIGIN ${TC_LLVM_ROOT}/lib)
  string(PREPEND libraries "tc-compiler, ")
  list(APPEND tools tc-bisect tc-compile tc-opt tc-tune)
endif()

if(TC_BUILD_TOOLS)
  tc_install_tools(${tools})
  install(EXPORT tc-tools NAMESPACE tc:: FILE tc-tools-targets.cmake
          DESTINATION ${package_folder} COMPONENT tools)
endif()

tc_install_pkg_config(tc "${PROJECT_DESCRIPTION}" "Requires: ${libraries}")
write_basic_package_version_file(${generated}/tc-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${templates}/tc-config.cmake ${generated}/tc-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)

# Not CMAKE_INSTALL_DOCDIR, which is named after an enclosing project.
set(docs_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/tc)
install(FILES README.md LICENSE DESTINATION ${docs_folder} COMPONENT docs)
install(DIRECTORY docs DESTINATION ${docs_folder} COMPONENT docs
        PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)
