/* Finds the host's certificates for a libcurl that was built on another distribution, as the one in a wheel is. */
#ifndef QN_CHECKPOINT_HUB_CERTIFICATES_H
#define QN_CHECKPOINT_HUB_CERTIFICATES_H

#include <curl/curl.h>

/* Leaves libcurl's own choice alone if that file exists. */
CURLcode qn_trust_host_certificates(CURL *curl);

#endif
