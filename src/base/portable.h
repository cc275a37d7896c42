/* Marks a function that a GPU's kernels share with the CPU. It is written in what C and CUDA C++ have in common. */
#ifndef QN_BASE_PORTABLE_H
#define QN_BASE_PORTABLE_H

#ifdef __CUDACC__
#define QN_PORTABLE static inline __host__ __device__
#else
#define QN_PORTABLE static inline
#endif

#endif
