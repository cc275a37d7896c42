cmake_minimum_required(VERSION 3.19)

# pip comes here without the Makefile, which would have named the missing packages.
if(SKBUILD)
  execute_process(COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/scripts/packages.sh check build RESULT_VARIABLE missing
                  ERROR_VARIABLE advice)
  if(missing)
    string(REPLACE "\n" "\n " advice " ${advice}") # CMake leaves indented lines as they are
    message(FATAL_ERROR "quern cannot be built from source here.\n${advice}")
  endif()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/quern.h)
file(STRINGS include/quern.h version_line REGEX "^#define QUERN_VERSION ")
string(REGEX MATCH "[0-9]+[.][0-9]+[.][0-9]+" version "${version_line}")
project(quern VERSION ${version} DESCRIPTION "Post-training quantizer for Hugging Face language models" LANGUAGES C)

option(QUERN_TESTS "Build the C tests, which need cmocka" OFF)
option(QUERN_WERROR "Treat warnings as errors" OFF)
option(QUERN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
# Contraction stays off because the format's arithmetic rounds after every operation.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wvla
                    -Wstrict-prototypes -Wmissing-prototypes)
if(QUERN_WERROR)
  add_compile_options(-Werror)
endif()
if(QUERN_SANITIZE)
  add_compile_definitions(QUERN_SANITIZED)
  add_compile_options(-g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(PkgConfig REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Threads REQUIRED)
set(QUERN_BLAS openblas CACHE STRING "The pkg-config name of a BLAS that has cblas.h")
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET ${QUERN_BLAS} json-c libcurl libpcre2-8 libutf8proc nettle yaml-0.1
                  libzstd snappy zlib libjpeg libpng libxxhash)

include(CheckFunctionExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::DEPS)
check_function_exists(spotrf_ QUERN_BLAS_HAS_LAPACK)
unset(CMAKE_REQUIRED_LIBRARIES)
if(NOT QUERN_BLAS_HAS_LAPACK)
  pkg_check_modules(LAPACK REQUIRED IMPORTED_TARGET lapack)
  target_link_libraries(PkgConfig::DEPS INTERFACE PkgConfig::LAPACK)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/(cli|compute/cuda)/[^/]*$")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Only these files may use instructions beyond the baseline; kernels.c checks the CPU before they run.
  set_source_files_properties(src/compute/cpu/kernels_avx2.c src/compute/cpu/fixed_point_avx2.c PROPERTIES
                              COMPILE_OPTIONS "-mavx2;-mfma")
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
  set_source_files_properties(src/compute/cpu/kernels_avx512.c PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(src/compute/cpu/fixed_point_avx512.c PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512vnni")
else()
  list(FILTER sources EXCLUDE REGEX "_avx[0-9]*[.]c$")
endif()
if(QUERN_SANITIZE)
  set(numeric ${sources})
  list(FILTER numeric INCLUDE REGEX "/src/(compute/cpu|scheme)/")
  # Unoptimized, every vector passes through checked memory. Without the second flag GCC omits vzeroupper, which slows
  # all scalar code that follows a kernel.
  set_property(SOURCE ${numeric} APPEND PROPERTY COMPILE_OPTIONS -Og $<$<C_COMPILER_ID:GNU>:-fexpensive-optimizations>)
endif()
set(libraries PkgConfig::DEPS OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)
add_library(objects OBJECT ${sources})
target_include_directories(objects PRIVATE include src)
target_link_libraries(objects PRIVATE ${libraries})
# They go into the shared library too, where nothing can replace a function, so calls are inlined as in a program.
set_target_properties(objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(objects PRIVATE -fno-semantic-interposition)

# The program and the tests link this archive. It shows the internals, so it is not installed.
add_library(quern STATIC $<TARGET_OBJECTS:objects>)
target_include_directories(quern PUBLIC include)
target_link_libraries(quern PRIVATE ${libraries})

function(embed name pattern)
  file(GLOB parts CONFIGURE_DEPENDS ${pattern})
  add_custom_command(OUTPUT ${name}.c DEPENDS ${parts} cmake/embed.cmake
                     COMMAND ${CMAKE_COMMAND} -DNAME=qn_${name} -DINPUT=${PROJECT_SOURCE_DIR}/${pattern}
                             -DOUTPUT=${name}.c -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM)
  target_sources(objects PRIVATE ${PROJECT_BINARY_DIR}/${name}.c)
endfunction()
embed(calibration_text src/data/text/calibration/*.txt)
embed(evaluation_text src/data/text/evaluation/*.txt)
embed(report_template src/job/report/page.html)

# The program gets no path into src, so it can include nothing of the library but quern.h.
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
set(all_but_main ${cli_sources})
list(FILTER all_but_main EXCLUDE REGEX "/main[.]c$")
add_library(cli_parts STATIC ${all_but_main})
target_link_libraries(cli_parts PUBLIC quern)
add_executable(cli src/cli/main.c)
target_link_libraries(cli cli_parts)
set_target_properties(cli PROPERTIES OUTPUT_NAME quern)

include(cmake/cuda.cmake)
if(NOT QUERN_SANITIZE)
  include(packaging/install.cmake)
endif()

if(QUERN_TESTS)
  enable_testing()
  add_subdirectory(tests/emulation)
  add_subdirectory(tests/c)
  add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
  add_subdirectory(tests/faults)
endif()
