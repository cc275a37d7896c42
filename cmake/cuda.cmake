# The CUDA module, which is built if there is a toolkit. Its host side is C, and nvcc compiles only the kernels.
option(QUERN_CUDA "Build the CUDA module if the toolkit is found" ON)
set(QUERN_CUDA_ARCHITECTURES 80 90 100 110 120 CACHE STRING
    "The compute capabilities to compile for. Each serves its later minor ones, and PTX serves all others.")

include(GNUInstallDirs)
file(RELATIVE_PATH bin_to_modules ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/quern)
set_property(SOURCE src/compute/gpu.c APPEND PROPERTY COMPILE_DEFINITIONS QN_BIN_TO_MODULES="${bin_to_modules}")

# The module takes nothing from the program that loads it, so it has copies of these.
file(GLOB cuda_host_sources CONFIGURE_DEPENDS src/compute/cuda/*.c)
foreach(shared base/alloc compute/powers scheme/dtype scheme/number scheme/packed)
  list(APPEND cuda_host_sources ${PROJECT_SOURCE_DIR}/src/${shared}.c)
endforeach()

function(make_cuda_module target)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME quern-cuda PREFIX "" C_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE OpenMP::OpenMP_C Threads::Threads m)
endfunction()

if(QUERN_CUDA AND NOT QUERN_SANITIZE AND NOT SKBUILD)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT TARGET CUDA::cublas OR NOT TARGET CUDA::cusolver OR NOT TARGET CUDA::cudart_static OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "The CUDA module is left out: it needs the CUDA toolkit 12 or later, and QUERN_CUDA")
  return()
endif()

# A toolkit refuses a C++ compiler that is newer than itself, which must not stop the rest of the build.
set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -x cu -std=c++17)
execute_process(COMMAND ${nvcc} -E /dev/null RESULT_VARIABLE nvcc_fails OUTPUT_QUIET ERROR_VARIABLE complaint)
if(nvcc_fails)
  message(WARNING "The CUDA module is left out, since nvcc does not work here:\n${complaint}")
  return()
endif()

execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known_codes)
set(codes compute_80)
foreach(architecture ${QUERN_CUDA_ARCHITECTURES})
  if(known_codes MATCHES "sm_${architecture}\n")
    string(APPEND codes ,sm_${architecture})
  endif()
endforeach()
message(STATUS "The CUDA module is built with CUDA ${CUDAToolkit_VERSION}, for ${codes}")

# Contraction is off, as on the CPU. nvcc only warns of a call that it cannot make on the GPU, and then leaves it out.
file(GLOB kernel_headers CONFIGURE_DEPENDS src/compute/cuda/kernels/*.h src/compute/*.h src/scheme/*.h src/base/*.h)
add_custom_command(OUTPUT cuda_kernels.o DEPENDS ${kernel_headers} VERBATIM
                   COMMAND ${nvcc} -O2 -fmad=false -arch=compute_80 -code=${codes}
                           --Werror=$<IF:$<BOOL:${QUERN_WERROR}>,all-warnings,cross-execution-space-call>
                           -Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics
                           -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
                           -c ${PROJECT_SOURCE_DIR}/src/compute/cuda/kernels/all.h -o cuda_kernels.o)

add_library(cuda_module MODULE ${cuda_host_sources} ${PROJECT_BINARY_DIR}/cuda_kernels.o)
make_cuda_module(cuda_module)
target_link_libraries(cuda_module PRIVATE CUDA::cudart_static CUDA::cublas CUDA::cusolver)
target_link_options(cuda_module PRIVATE LINKER:--no-undefined LINKER:--as-needed)
set_target_properties(cuda_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                                             EXPORT_COMPILE_COMMANDS OFF) # clang-tidy takes the emulated build
install(TARGETS cuda_module DESTINATION ${CMAKE_INSTALL_LIBDIR}/quern COMPONENT cuda)
