# The CUDA module's own source on an emulated GPU, and a driver that shows one. emulation.h says how to use them.
add_library(emulated_module MODULE ${cuda_host_sources} launch.c libraries.c memory.c streams.c warps.c)
make_cuda_module(emulated_module)
target_include_directories(emulated_module BEFORE PRIVATE include)
target_link_libraries(emulated_module PRIVATE PkgConfig::DEPS)
target_link_options(emulated_module PRIVATE LINKER:--as-needed)
# Its jumps between stacks must stay unknown to the sanitizers and to a shadow stack.
set_source_files_properties(warps.c PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fcf-protection=none;-O2")
# The kernels are slow without optimization.
set_source_files_properties(launch.c PROPERTIES COMPILE_OPTIONS -O2)

add_library(emulated_driver SHARED driver.c)
target_include_directories(emulated_driver PRIVATE include ${PROJECT_SOURCE_DIR}/src)
set_target_properties(emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
