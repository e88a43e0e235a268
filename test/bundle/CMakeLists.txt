# The Python packages are those that tools/test.sh installs.
add_custom_target(gpu-bundle
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/test
          TC_BUILD_DIR=${PROJECT_BINARY_DIR}
          ${PROJECT_SOURCE_DIR}/.venv/bin/python
          ${CMAKE_CURRENT_SOURCE_DIR}/make_bundle.py
          ${PROJECT_SOURCE_DIR}/gpu-bundle
  USES_TERMINAL VERBATIM)
add_dependencies(gpu-bundle tc-compile tc-dump tc-run tc_sim)
