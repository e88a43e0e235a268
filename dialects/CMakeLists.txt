find_package(ZLIB REQUIRED)
find_library(TC_ZSTD zstd REQUIRED)

add_library(tc_mlir INTERFACE)
target_include_directories(tc_mlir SYSTEM INTERFACE ${TC_LLVM_ROOT}/include)
target_link_directories(tc_mlir INTERFACE ${TC_LLVM_ROOT}/lib)
target_link_libraries(tc_mlir INTERFACE
  "$<LINK_GROUP:RESCAN,MLIRCAPIRegisterEverything,MLIRCAPITarget,MLIRCAPILinalg,MLIRCAPILLVM,MLIRCAPITransforms,MLIRCAPITransformDialectTransforms,MLIRCAPIIR>"
  lldELF lldCommon MLIR LLVM ZLIB::ZLIB ${TC_ZSTD} Threads::Threads)

add_library(tc_dialects STATIC
  bridge/ir.cpp
  bridge/passes.cpp
  bridge/toolchain.cpp)
target_include_directories(tc_dialects PUBLIC .)
target_include_directories(tc_dialects SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# Nothing here is hot, and optimizing MLIR's templates takes most of a build.
# Hidden inlines keep these slow copies from replacing libMLIR's own.
target_compile_options(tc_dialects PRIVATE -O0 -fvisibility-inlines-hidden)
target_link_libraries(tc_dialects PUBLIC tc_mlir)
# See keep_options in bridge/toolchain.cpp.
target_link_options(tc_dialects INTERFACE
                    LINKER:--wrap=_ZN4llvm2cl25ResetAllOptionOccurrencesEv)

# Generates FOLDER/NAME_{dialect,ops}.{h,cpp}.inc from FOLDER/NAME.td.
function(tc_generate_dialect folder name)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/${name}.td)
  set(generators dialect-decls dialect-defs op-decls op-defs)
  set(suffixes dialect.h dialect.cpp ops.h ops.cpp)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  foreach(generator suffix IN ZIP_LISTS generators suffixes)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${folder}/${name}_${suffix}.inc)
    add_custom_command(OUTPUT ${output} DEPENDS ${source} VERBATIM
      DEPFILE ${output}.d
      COMMAND ${TC_LLVM_ROOT}/bin/mlir-tblgen -gen-${generator}
              -I ${TC_LLVM_ROOT}/include -I ${CMAKE_CURRENT_SOURCE_DIR}
              ${source} -o ${output} -d ${output}.d)
    target_sources(tc_dialects PRIVATE ${output})
  endforeach()
endfunction()

tc_generate_dialect(tc tc)
tc_generate_dialect(tc spec)
target_sources(tc_dialects PRIVATE tc/dialect.cpp tc/spec_ops.cpp)
# Otherwise it calls a check that only a debug build of MLIR has.
set_source_files_properties(tc/spec_ops.cpp PROPERTIES COMPILE_DEFINITIONS NDEBUG)

tc_generate_dialect(mps mps)
tc_generate_dialect(mps mpsx)
tc_generate_dialect(iree check)
tc_generate_dialect(iree util)
target_sources(tc_dialects PRIVATE mps/dialect.cpp iree/dialects.cpp)
