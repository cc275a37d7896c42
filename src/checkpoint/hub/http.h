/* GET on libcurl, with redirects, retries and resumption. Only the endpoint's own origin is sent the token. */
#ifndef QN_CHECKPOINT_HUB_HTTP_H
#define QN_CHECKPOINT_HUB_HTTP_H

#include "checkpoint/hub/meter.h"
#include "checkpoint/hub/settings.h"

typedef struct qn_http qn_http;

/* Takes the body in order, except that `offset` goes back to zero if the transfer has to start again. */
typedef qn_status qn_http_sink(void *context, size_t offset, const void *bytes, size_t length, qn_error *err);

typedef struct {
    const char *url;
    const char *place; /* for messages, which never show a URL: it may be signed */
    size_t limit;      /* of the body */
    bool is_file;      /* the body never changes and has exactly `limit` bytes, so it can be resumed */
    size_t held;       /* how much of a file the sink has already */
    size_t stop;       /* if not zero, only this much of a file is wanted, and the rest is never taken */
    bool hurried;      /* the caller can do without an answer, so give up early */
    qn_http_sink *sink;
    void *context;
    const qn_meter *meter;
} qn_http_request;

typedef struct {
    long refusal;        /* zero if the sink has the whole body, or else a status that no retry would change */
    bool from_endpoint;  /* whether the last answer came from there, and not from where it redirected to */
    bool resumed;        /* whether the body was put together from several answers */
    char error_code[64]; /* X-Error-Code */
    char link[4096];     /* Link */
} qn_http_reply;

/* `settings` must outlive the client. */
qn_status qn_http_open(qn_http **out, const qn_hub_settings *settings, qn_error *err);
/* A refusal is no failure here: the caller knows what it means. */
qn_status qn_http_get(qn_http *http, const qn_http_request *request, qn_http_reply *reply, qn_error *err);
void qn_http_close(qn_http *http);

#endif
