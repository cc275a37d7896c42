#include "checkpoint/hub/settings.h"

#include <ctype.h>
#include <math.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"

enum { DEFAULT_TIMEOUT = 10, DEFAULT_STREAM_SPARE_MIB = 64 << 10 };

/* An empty variable counts as unset. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either(const char *name, const char *other_name) {
    const char *value = variable(name);
    return value ? value : variable(other_name);
}

static bool is_true(const char *value) {
    return value &&
           (!strcmp(value, "1") || !strcasecmp(value, "on") || !strcasecmp(value, "yes") || !strcasecmp(value, "true"));
}

static qn_status expand_tilde(qn_path *path, qn_error *err) {
    if (strcmp(path->text, "~") != 0 && !qn_starts_with(path->text, "~/")) return QUERN_OK;
    const char *home = variable("HOME");
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    if (user) home = user->pw_dir;
    if (!home) return qn_fail(err, QUERN_EINPUT, "%s: this user has no home folder; set HF_HOME", path->text);
    return qn_path_format(path, err, "%s%s", home, path->text + 1);
}

/* `chosen` if there is one, or else `name` in HF_HOME. */
static qn_status locate(qn_path *path, const char *chosen, const char *name, qn_error *err) {
    const char *home = variable("HF_HOME"), *caches = variable("XDG_CACHE_HOME");
    qn_status rc = chosen ? qn_path_format(path, err, "%s", chosen)
                   : home ? qn_path_format(path, err, "%s/%s", home, name)
                          : qn_path_format(path, err, "%s/huggingface/%s", caches ? caches : "~/.cache", name);
    return rc ? rc : expand_tilde(path, err);
}

bool qn_is_web_url(const char *url) { return !strncasecmp(url, "https://", 8) || !strncasecmp(url, "http://", 7); }

static qn_status read_endpoint(qn_hub_settings *settings, qn_error *err) {
    const char *url = variable("HF_ENDPOINT");
    if (!url) url = "https://huggingface.co";
    const char *host = qn_is_web_url(url) ? strchr(url, '/') + 2 : "";
    const char *host_end = host + strcspn(host, "/");
    if (host == host_end || strpbrk(url, "?# "))
        return qn_fail(err, QUERN_EINPUT, "HF_ENDPOINT: not the address of a hub; write it as https://host[/path]");
    settings->origin_length = (size_t)(host_end - url);
    const char *password_end = memrchr(host, '@', (size_t)(host_end - host));
    if (password_end) host = password_end + 1;
    size_t length = strlen(url);
    while (url[length - 1] == '/') length--;
    qn_status rc = qn_path_format(&settings->host, err, "%.*s", (int)(host_end - host), host);
    return rc ? rc : qn_path_format(&settings->endpoint, err, "%.*s", (int)length, url);
}

static qn_status keep_token(qn_hub_settings *settings, const char *text, size_t length, const char *place,
                            qn_error *err) {
    while (length && isspace((unsigned char)text[length - 1])) length--;
    for (; length && isspace((unsigned char)*text); length--) text++;
    bool valid = length <= QN_HUB_MAX_TOKEN;
    for (size_t i = 0; valid && i < length; i++) valid = text[i] > ' ' && text[i] <= '~';
    if (!valid)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: not a token, which is one short word without control characters; copy it again", place);
    memcpy(settings->token, text, length);
    return QUERN_OK;
}

static qn_status read_token(qn_hub_settings *settings, qn_error *err) {
    if (is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return QUERN_OK;
    const char *name = variable("HF_TOKEN") ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN", *token = variable(name);
    if (token) return keep_token(settings, token, strlen(token), name, err);
    qn_path path;
    qn_status rc = locate(&path, variable("HF_TOKEN_PATH"), "token", err);
    if (rc || !qn_is_file(path.text)) return rc;
    qn_text text = {0};
    rc = qn_read_whole(&text, path.text, QN_HUB_MAX_TOKEN, err);
    if (!rc) rc = keep_token(settings, text.data, text.length, path.text, err);
    qn_text_free(&text);
    return rc;
}

/* Leaves `number` as it is if the variable is unset. */
static qn_status read_number(double *number, const char *name, const char *unit, qn_error *err) {
    const char *value = variable(name);
    if (!value) return QUERN_OK;
    char *end;
    *number = strtod(value, &end);
    if (!*end && isfinite(*number) && *number >= 0) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: '%s' is not a number of %s; try 60", name, value, unit);
}

static qn_status read_numbers(qn_hub_settings *settings, qn_error *err) {
    double seconds = 0, mebibytes = DEFAULT_STREAM_SPARE_MIB;
    qn_status rc = read_number(&seconds, "HF_HUB_DOWNLOAD_TIMEOUT", "seconds", err);
    if (rc || (rc = read_number(&mebibytes, "QUERN_STREAM_SPARE", "MiB", err))) return rc;
    settings->timeout = seconds > 0 ? seconds : DEFAULT_TIMEOUT;
    settings->stream_spare = (size_t)fmin(mebibytes * 0x1p20, 0x1p62);
    return QUERN_OK;
}

qn_status qn_hub_settings_read(qn_hub_settings *settings, qn_error *err) {
    *settings = (qn_hub_settings){.offline = is_true(either("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"))};
    qn_status rc = locate(&settings->cache, either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", err);
    if (rc || settings->offline) return rc;
    settings->ca_file = variable("SSL_CERT_FILE");
    if (!settings->ca_file) settings->ca_file = either("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE");
    settings->ca_folder = variable("SSL_CERT_DIR");
    settings->plain_http_proxy = variable("http_proxy") ? NULL : variable("HTTP_PROXY");
    if ((rc = read_endpoint(settings, err)) || (rc = read_token(settings, err))) return rc;
    return read_numbers(settings, err);
}
