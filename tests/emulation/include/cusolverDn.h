/* Stands in for the toolkit's header, with the part of cuSOLVER that the module uses. */
#ifndef EMULATED_CUSOLVER_DN_H
#define EMULATED_CUSOLVER_DN_H

#include <stdint.h>

#include "cublas_v2.h"

typedef struct emulated_handle *cusolverDnHandle_t, *cusolverDnParams_t;
typedef enum { CUSOLVER_STATUS_SUCCESS, CUSOLVER_STATUS_ALLOC_FAILED } cusolverStatus_t;

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *out);
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle);
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream);
cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t *out);
cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t params);
cusolverStatus_t cusolverDnXpotrf_bufferSize(cusolverDnHandle_t handle, cusolverDnParams_t params,
                                             cublasFillMode_t fill, int64_t n, cudaDataType type, const void *a,
                                             int64_t lda, cudaDataType compute, size_t *device_bytes,
                                             size_t *host_bytes);
cusolverStatus_t cusolverDnXpotrf(cusolverDnHandle_t handle, cusolverDnParams_t params, cublasFillMode_t fill,
                                  int64_t n, cudaDataType type, void *a, int64_t lda, cudaDataType compute,
                                  void *on_device, size_t device_bytes, void *on_host, size_t host_bytes, int *info);
cusolverStatus_t cusolverDnSpotrfBatched(cusolverDnHandle_t handle, cublasFillMode_t fill, int n, float *each[],
                                         int lda, int *infos, int count);

#endif
