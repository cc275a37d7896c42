pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Tests and probes see the library's internals.
add_library(internals INTERFACE)
target_include_directories(internals INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(internals INTERFACE quern PkgConfig::DEPS m)

add_library(support gpu.c mirror.c support.c wide_kernels.c)
add_dependencies(support emulated_driver emulated_module)
set_source_files_properties(gpu.c PROPERTIES COMPILE_DEFINITIONS
                            "EMULATED_DRIVER=\"$<TARGET_FILE:emulated_driver>\";EMULATED_MODULE=\"$<TARGET_FILE:emulated_module>\"")
# GCC remarks on how vectors wider than the CPU's are passed, though all such calls are inlined.
set_source_files_properties(wide_kernels.c PROPERTIES COMPILE_OPTIONS -Wno-psabi)
target_link_libraries(support PUBLIC internals PkgConfig::CMOCKA OpenMP::OpenMP_C)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# A probe shows the Python tests something that the command line does not.
file(GLOB probes CONFIGURE_DEPENDS probe_*.c)
foreach(source ${probes})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} internals)
endforeach()

# A shim is preloaded into the program, which a sanitizer would not allow.
if(NOT QUERN_SANITIZE)
  foreach(name shim_small_machine shim_sudden_death)
    add_library(${name} MODULE ${name}.c)
    target_link_libraries(${name} ${CMAKE_DL_LIBS})
  endforeach()
endif()
