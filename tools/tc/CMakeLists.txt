# The Python package's extension modules. In a build tree, the package is
# imported with PYTHONPATH=build/python.
if(SKBUILD)
  set(default ON)
elseif(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING)
  set(default AUTO)
else()
  set(default OFF)
endif()
set(TC_BUILD_PYTHON ${default} CACHE STRING
    "Build the Python package: ON, OFF, or AUTO where Python's and NumPy's headers are")
if(NOT TC_BUILD_PYTHON)
  return()
endif()

if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_FOUND OR Python_NumPy_VERSION VERSION_LESS 2)
  set(needs "Python 3.11 or later with its headers (python3-dev on Debian), and NumPy 2")
  if(NOT TC_BUILD_PYTHON STREQUAL AUTO)
    message(FATAL_ERROR "The Python package needs ${needs}.")
  endif()
  message(STATUS "Not building the Python package, which needs ${needs}")
  return()
endif()

set(packages ${PROJECT_BINARY_DIR}/python)

# Makes tc._NAME over libtc_NAME.so. That is in tc/lib, since a wheel's prefix is the
# package's folder.
function(tc_add_extension name)
  set(target tc_python_${name})
  Python_add_library(${target} MODULE WITH_SOABI ${ARGN})
  target_link_libraries(${target} PRIVATE tc_${name} tc_tool_common)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _${name}
    LIBRARY_OUTPUT_DIRECTORY ${packages}/tc
    INSTALL_RPATH $ORIGIN/lib
    BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

tc_add_extension(
  runtime
  extension/arrays.c
  extension/async_call.c
  extension/buffer.c
  extension/call.c
  extension/capsules.c
  extension/device.c
  extension/errors.c
  extension/module_file.c
  extension/operand.c
  extension/prepare.c
  extension/runtime_module.c
  extension/session.c)
target_link_libraries(tc_python_runtime PRIVATE Python::NumPy)
if(TC_BUILD_COMPILER)
  tc_add_extension(compiler extension/compiler_module.c)
endif()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     *.py *.pyi py.typed */__init__.py)
list(TRANSFORM sources REPLACE "/.*" "")
list(TRANSFORM sources PREPEND tc/)
file(MAKE_DIRECTORY ${packages}/tc)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${packages}/tc/lib SYMBOLIC)
foreach(source IN LISTS sources ITEMS tc_export)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools/${source} ${packages}/${source} SYMBOLIC)
endforeach()

# torch.compile finds a back end by the metadata on Python's path, imported or not.
set(metadata ${packages}/tc_build_tree-0.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: tc-build-tree\nVersion: 0\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\ntc = tc._torch:backend\n")
