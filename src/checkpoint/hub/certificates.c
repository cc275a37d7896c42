#include "checkpoint/hub/certificates.h"

#include "base/folder.h"

static const char *const BUNDLES[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL */
    "/etc/ssl/ca-bundle.pem",                            /* openSUSE */
    "/etc/ssl/cert.pem",                                 /* Alpine */
};

CURLcode qn_trust_host_certificates(CURL *curl) {
#if CURL_AT_LEAST_VERSION(7, 84, 0) /* older ones cannot be asked */
    char *own = NULL;
    if (!curl_easy_getinfo(curl, CURLINFO_CAINFO, &own) && (!own || qn_is_file(own))) return CURLE_OK;
#endif
    for (size_t i = 0; i < QN_COUNT(BUNDLES); i++)
        if (qn_is_file(BUNDLES[i])) return curl_easy_setopt(curl, CURLOPT_CAINFO, BUNDLES[i]);
    return CURLE_OK;
}
