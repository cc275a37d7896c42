/* The environment variables that huggingface_hub reads, with its meanings and defaults. */
#ifndef QN_CHECKPOINT_HUB_SETTINGS_H
#define QN_CHECKPOINT_HUB_SETTINGS_H

#include "base/folder.h"

enum { QN_HUB_MAX_TOKEN = 4096 };

typedef struct {
    qn_path cache;
    bool offline; /* if so, the fields below are not set */

    qn_path endpoint;                 /* without a slash at its end */
    size_t origin_length;             /* of its scheme://host:port */
    qn_path host;                     /* for messages, since the endpoint may hold a password */
    char token[QN_HUB_MAX_TOKEN + 1]; /* empty if there is none */
    double timeout;                   /* the seconds of silence that count as a stall */
    size_t stream_spare;              /* the most bytes that streaming may take beyond the least */
    const char *ca_file, *ca_folder;  /* NULL for the system's */
    const char *plain_http_proxy;     /* HTTP_PROXY, the one proxy variable that libcurl does not read */
} qn_hub_settings;

qn_status qn_hub_settings_read(qn_hub_settings *settings, qn_error *err);
bool qn_is_web_url(const char *url);

#endif
