#include "checkpoint/hub/http.h"

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "checkpoint/hub/certificates.h"

enum { MAX_REDIRECTS = 10, MAX_DISCARDED = 1 << 20 };
enum { RETRIES = 5, HURRIED_RETRIES = 2, LONGEST_WAIT = 300, LONGEST_HURRIED_WAIT = 1 };
enum { HTTP_OK = 200, HTTP_PARTIAL = 206, HTTP_TIMEOUT = 408, HTTP_BAD_RANGE = 416, HTTP_TOO_MANY = 429 };
static const double FIRST_BACK_OFF = 0.1, BACK_OFF_GROWTH = 3;

struct qn_http {
    CURL *curl;
    const qn_hub_settings *settings;
    struct curl_slist *authorization;
    bool ever_answered;
    char fault[CURL_ERROR_SIZE]; /* why the last attempt failed */
};

/* One request, through all its attempts. */
typedef struct {
    qn_http *http;
    const qn_http_request *request;
    qn_http_reply *reply;
    qn_error *err;
    size_t offset; /* of the next byte of the body */
    size_t end;    /* of what is wanted */
    struct {
        qn_status failure; /* of a callback, which ends the request */
        double last_heard;
        long status;
        size_t range_start, discarded;
        bool has_body, names_wait, stalled;
    } answer;
} transfer;

qn_status qn_http_open(qn_http **out, const qn_hub_settings *settings, qn_error *err) {
    qn_http *http = qn_calloc(1, sizeof *http);
    if (!http) return qn_fail_memory(err);
    http->settings = settings;
    char header[sizeof settings->token + 32];
    snprintf(header, sizeof header, "Authorization: Bearer %s", settings->token);
    CURL *curl = http->curl = curl_easy_init();
    if (!curl || (settings->token[0] && !(http->authorization = curl_slist_append(NULL, header))) ||
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "quern/" QUERN_VERSION) ||
        (settings->ca_file ? curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file)
                           : qn_trust_host_certificates(curl))) {
        qn_http_close(http);
        return qn_fail_memory(err);
    }
    if (settings->ca_folder) curl_easy_setopt(curl, CURLOPT_CAPATH, settings->ca_folder);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->fault);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    *out = http;
    return QUERN_OK;
}

void qn_http_close(qn_http *http) {
    if (!http) return;
    curl_easy_cleanup(http->curl);
    curl_slist_free_all(http->authorization);
    free(http);
}

static const char *value_of(const char *line, const char *name) {
    size_t length = strlen(name);
    return strncasecmp(line, name, length) ? NULL : line + length + strspn(line + length, " \t");
}

/* Decides where in the file the body belongs. A server may ignore Range and send all of it. */
static void end_headers(transfer *t) {
    curl_easy_getinfo(t->http->curl, CURLINFO_RESPONSE_CODE, &t->answer.status);
    t->http->ever_answered = true;
    bool continues = t->answer.status == HTTP_PARTIAL && t->request->is_file && t->answer.range_start == t->offset;
    t->answer.has_body = continues || t->answer.status == HTTP_OK;
    if (t->answer.status != HTTP_OK && t->answer.status != HTTP_PARTIAL && t->answer.status != HTTP_BAD_RANGE) return;
    t->reply->resumed = continues;
    if (!continues) t->offset = 0;
}

static size_t on_header(char *bytes, size_t one, size_t length, void *context) {
    transfer *t = context;
    char line[sizeof t->reply->link];
    snprintf(line, sizeof line, "%.*s", (int)length, bytes);
    line[strcspn(line, "\r\n")] = '\0';
    const char *value;
    if ((value = value_of(line, "link:"))) snprintf(t->reply->link, sizeof t->reply->link, "%s", value);
    if ((value = value_of(line, "x-error-code:")))
        snprintf(t->reply->error_code, sizeof t->reply->error_code, "%s", value);
    if ((value = value_of(line, "content-range:")) && (value = value_of(value, "bytes")))
        t->answer.range_start = strtoull(value, NULL, 10);
    if (value_of(line, "retry-after:")) t->answer.names_wait = true;
    if (!line[0]) end_headers(t);
    t->answer.last_heard = qn_seconds();
    return one * length;
}

static size_t on_body(char *bytes, size_t one, size_t length, void *context) {
    transfer *t = context;
    const qn_http_request *request = t->request;
    /* libcurl names a redirect's target only after reading its page, but such a page could be endless. */
    if (!t->answer.has_body) return (t->answer.discarded += length) > MAX_DISCARDED ? 0 : length;
    size_t taken = qn_min(length, t->end - t->offset); /* taking less makes libcurl hang up */
    if (taken < length && !request->stop)
        t->answer.failure =
            qn_fail(t->err, QUERN_ENETWORK, "%s: the server sent more than %zu bytes; check HF_ENDPOINT and any proxy",
                    request->place, request->limit);
    else
        t->answer.failure = request->sink(request->context, t->offset, bytes, taken, t->err);
    t->offset += taken;
    t->answer.last_heard = qn_seconds();
    return t->answer.failure ? 0 : one * taken;
}

static int on_tick(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent) {
    (void)to_get, (void)got, (void)to_send, (void)sent;
    transfer *t = context;
    t->answer.stalled = qn_seconds() - t->answer.last_heard > t->http->settings->timeout;
    if (!t->answer.failure) t->answer.failure = qn_meter_report(t->request->meter, t->err);
    return t->answer.failure || t->answer.stalled;
}

static CURLcode exchange(transfer *t, const char *url) {
    const qn_hub_settings *settings = t->http->settings;
    CURL *curl = t->http->curl;
    memset(&t->answer, 0, sizeof t->answer);
    t->answer.last_heard = qn_seconds();
    t->reply->link[0] = t->reply->error_code[0] = t->http->fault[0] = '\0';
    if (!qn_is_web_url(url)) return CURLE_UNSUPPORTED_PROTOCOL;
    t->reply->from_endpoint =
        !strncasecmp(url, settings->endpoint.text, settings->origin_length) && url[settings->origin_length] == '/';
    char range[48];
    if (t->request->stop)
        snprintf(range, sizeof range, "%zu-%zu", t->offset, t->end - 1);
    else
        snprintf(range, sizeof range, "%zu-", t->offset);
    CURLcode code;
    if ((code = curl_easy_setopt(curl, CURLOPT_PROXY, value_of(url, "http:") ? settings->plain_http_proxy : NULL)) ||
        (code = curl_easy_setopt(curl, CURLOPT_RANGE, t->offset || t->request->stop ? range : NULL)) ||
        (code = curl_easy_setopt(curl, CURLOPT_URL, url)))
        return code;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, t->reply->from_endpoint ? t->http->authorization : NULL);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, t);
    code = curl_easy_perform(curl);
    bool status_says_all = t->answer.status >= HTTP_OK && !t->answer.has_body && t->answer.status / 100 != 3;
    return status_says_all ? CURLE_OK : code;
}

/* Redirects are followed here, so that one rule says who gets the token, whatever libcurl's version. */
static CURLcode attempt(transfer *t) {
    if (!t->request->is_file) t->offset = 0;
    CURLcode code = exchange(t, t->request->url);
    for (int hops = 0; !code && !t->answer.failure && t->answer.status / 100 == 3; hops++) {
        const char *location = NULL;
        curl_easy_getinfo(t->http->curl, CURLINFO_REDIRECT_URL, &location);
        if (!location) break;
        if (hops == MAX_REDIRECTS) return CURLE_TOO_MANY_REDIRECTS;
        char *url = qn_strdup(location);
        code = url ? exchange(t, url) : CURLE_OUT_OF_MEMORY;
        free(url);
    }
    return code;
}

static bool is_passing_status(long status) {
    return status == HTTP_PARTIAL || status == HTTP_BAD_RANGE || status == HTTP_TIMEOUT || status == HTTP_TOO_MANY ||
           status >= 500;
}

/* NULL for a fault that may pass. */
static const char *lasting_remedy(CURLcode code) {
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE: return "set SSL_CERT_FILE to a file with the certificates to trust";
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_TOO_MANY_REDIRECTS: return "check HF_ENDPOINT and any proxy";
    default: return NULL;
    }
}

static qn_status give_up(const transfer *t, CURLcode code) {
    const char *remedy = lasting_remedy(code);
    char cause[CURL_ERROR_SIZE] = "the file ended early";
    if (t->answer.stalled) {
        snprintf(cause, sizeof cause, "silent for %g s", t->http->settings->timeout);
        remedy = "check the network, or raise HF_HUB_DOWNLOAD_TIMEOUT";
    } else if (code) {
        snprintf(cause, sizeof cause, "%s", t->http->fault[0] ? t->http->fault : curl_easy_strerror(code));
    } else if (!t->answer.has_body) {
        snprintf(cause, sizeof cause, "HTTP %ld", t->answer.status);
        remedy = t->answer.status == HTTP_TOO_MANY ? "it limits requests, so run again later, or set HF_TOKEN"
                                                   : "run again later";
    }
    return qn_fail(t->err, QUERN_ENETWORK, "%s: cannot get it from %s (%s); %s", t->request->place,
                   t->http->settings->host.text, cause, remedy ? remedy : "check the network and run again");
}

/* The seconds to wait after this many failures in a row, or a negative number to give up. */
static double back_off(const transfer *t, CURLcode code, int failures) {
    bool hurried = t->request->hurried;
    if (lasting_remedy(code) || (hurried && t->answer.stalled)) return -1;
    if (failures > (hurried || !t->http->ever_answered ? HURRIED_RETRIES : RETRIES)) return -1;
    double seconds = FIRST_BACK_OFF;
    while (--failures) seconds *= BACK_OFF_GROWTH;
    curl_off_t asked = 0;
    if (!t->answer.names_wait || curl_easy_getinfo(t->http->curl, CURLINFO_RETRY_AFTER, &asked)) return seconds;
    if (asked > (hurried ? LONGEST_HURRIED_WAIT : LONGEST_WAIT)) return -1;
    return asked > 0 ? (double)asked : 0;
}

qn_status qn_http_get(qn_http *http, const qn_http_request *request, qn_http_reply *reply, qn_error *err) {
    *reply = (qn_http_reply){0};
    transfer t = {.http = http, .request = request, .reply = reply, .err = err, .offset = request->held};
    t.end = request->stop ? request->stop : request->limit;
    size_t furthest = t.offset;
    for (int failures = 1;; failures++) {
        CURLcode code = attempt(&t);
        if (t.answer.failure) return t.answer.failure;
        if (code == CURLE_OUT_OF_MEMORY) return qn_fail_memory(err);
        if (t.answer.has_body && (request->is_file ? t.offset == t.end : !code)) return QUERN_OK;
        if (!code && !t.answer.has_body && t.answer.status && !is_passing_status(t.answer.status)) {
            reply->refusal = t.answer.status;
            return QUERN_OK;
        }
        /* A long download may break any number of times, as long as it gets further. */
        if (request->is_file && t.offset > furthest) {
            furthest = t.offset;
            failures = 1;
        }
        double seconds = back_off(&t, code, failures);
        if (seconds < 0) return give_up(&t, code);
        qn_status rc = qn_meter_wait(request->meter, seconds, err);
        if (rc) return rc;
    }
}
