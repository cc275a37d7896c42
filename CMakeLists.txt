cmake_minimum_required(VERSION 3.18)
project(quern C)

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
list(FILTER sources EXCLUDE REGEX "/src/cli/[^/]*$")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Only these files may use instructions beyond the baseline; kernels.c checks the CPU before they run.
  set_source_files_properties(src/compute/cpu/kernels_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(src/compute/cpu/kernels_avx512.c PROPERTIES COMPILE_OPTIONS
                              "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mfma")
else()
  list(FILTER sources EXCLUDE REGEX "/kernels_avx[0-9]*[.]c$")
endif()
add_library(quern ${sources})
target_include_directories(quern PUBLIC include PRIVATE src)
target_link_libraries(quern PRIVATE PkgConfig::DEPS OpenMP::OpenMP_C Threads::Threads m)

function(embed name pattern)
  file(GLOB parts CONFIGURE_DEPENDS ${pattern})
  add_custom_command(OUTPUT ${name}.c DEPENDS ${parts} cmake/embed.cmake
                     COMMAND ${CMAKE_COMMAND} -DNAME=qn_${name} -DINPUT=${PROJECT_SOURCE_DIR}/${pattern}
                             -DOUTPUT=${name}.c -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM)
  target_sources(quern PRIVATE ${PROJECT_BINARY_DIR}/${name}.c)
endfunction()
embed(calibration_text src/data/text/calibration/*.txt)
embed(evaluation_text src/data/text/evaluation/*.txt)
embed(report_template src/job/report/page.html)

# The program gets no path into src, so it can include nothing of the library but quern.h.
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(cli ${cli_sources})
target_link_libraries(cli quern)
set_target_properties(cli PROPERTIES OUTPUT_NAME quern)

if(QUERN_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
