#include "checkpoint/hub/repo.h"

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

enum { MAX_ANSWER_BYTES = 32 << 20, MAX_PAGES = 200, MAX_FILES = 200000 };
enum { HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403, HTTP_NOT_FOUND = 404 };

static const char *noun(const qn_repo *repo) { return repo->name->is_dataset ? "data set" : "model"; }
static const char *api_folder(const qn_repo *repo) { return repo->name->is_dataset ? "datasets" : "models"; }
static const char *web_folder(const qn_repo *repo) { return repo->name->is_dataset ? "datasets/" : ""; }

static qn_status fail_gated(const qn_repo *repo, qn_error *err) {
    const char *id = repo->name->id;
    return qn_fail(err, QUERN_EINPUT, "%s: the %s is gated; accept its terms at https://%s/%s%s, and %s", id,
                   noun(repo), repo->settings->host.text, web_folder(repo), id,
                   repo->settings->token[0] ? "check that HF_TOKEN is a token of that account that may read it"
                                            : "set HF_TOKEN to a token of that account");
}

static qn_status fail_status(const qn_repo *repo, const char *place, const qn_http_reply *reply, qn_error *err) {
    return qn_fail(err, QUERN_ENETWORK, "%s: %s answered HTTP %ld; check HF_ENDPOINT and any proxy, or run again later",
                   place, reply->from_endpoint ? repo->settings->host.text : "the server that the hub points to",
                   reply->refusal);
}

static qn_status fail_answer(const qn_repo *repo, const char *fault, qn_error *err) {
    return qn_fail(err, QUERN_ENETWORK, "%s: the answer from %s %s; check HF_ENDPOINT and any proxy", repo->name->id,
                   repo->settings->host.text, fault);
}

/* To a stranger the hub says 401 for a private model and for one that does not exist. A mirror may give no code. */
static qn_status explain_refusal(const qn_repo *repo, const qn_http_reply *reply, qn_error *err) {
    const char *id = repo->name->id, *revision = repo->name->revision, *host = repo->settings->host.text;
    const char *kind = noun(repo), *local = repo->name->is_dataset ? "" : "no such folder, and ";
    long status = reply->refusal;
    if (!reply->from_endpoint || (status != HTTP_UNAUTHORIZED && status != HTTP_FORBIDDEN && status != HTTP_NOT_FOUND))
        return fail_status(repo, id, reply, err);
    if (!strcmp(reply->error_code, "GatedRepo")) return fail_gated(repo, err);
    if (!strcmp(reply->error_code, "RevisionNotFound"))
        return qn_fail(err, QUERN_EINPUT, "%s: the %s has no revision '%s'; name a branch, tag or commit of it", id,
                       kind, revision);
    if (status == HTTP_FORBIDDEN)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: %s%s denies access to a %s of that name; check the spelling, and if "
                       "it is gated, accept its terms on its page and set HF_TOKEN",
                       id, local, host, kind);
    if (status == HTTP_UNAUTHORIZED && repo->settings->token[0])
        return qn_fail(err, QUERN_EINPUT,
                       "%s: %s%s does not accept the token for a %s of that name; check the "
                       "spelling, and set HF_TOKEN to a valid token",
                       id, local, host, kind);
    bool maybe_revision = status == HTTP_NOT_FOUND && !reply->error_code[0] && strcmp(revision, "main") != 0;
    return qn_fail(err, QUERN_EINPUT,
                   "%s%s%s: %sno such %s%s on %s; check the spelling, and if the %s is private, "
                   "set HF_TOKEN to a token that may read it",
                   id, maybe_revision ? "@" : "", maybe_revision ? revision : "", local, kind,
                   maybe_revision ? " or revision" : "", host, kind);
}

static void append_escaped(qn_text *url, const char *text, size_t length) {
    char *escaped = curl_easy_escape(NULL, text, (int)length);
    if (escaped) qn_text_append(url, escaped, strlen(escaped));
    url->failed |= !escaped;
    curl_free(escaped);
}

static qn_status collect(void *context, size_t offset, const void *bytes, size_t length, qn_error *err) {
    qn_text *body = context;
    body->length = offset;
    qn_text_append(body, bytes, length);
    return body->failed ? qn_fail_memory(err) : QUERN_OK;
}

static qn_status get_json(qn_json **out, const qn_repo *repo, const qn_text *url, qn_http_request request,
                          qn_http_reply *reply, qn_error *err) {
    if (url->failed) return qn_fail_memory(err);
    qn_text body = {0};
    request.url = url->data;
    request.sink = collect;
    request.context = &body;
    qn_status rc = qn_http_get(repo->http, &request, reply, err);
    if (!rc && reply->refusal) rc = explain_refusal(repo, reply, err);
    if (!rc && (rc = qn_json_parse(out, body.data ? body.data : "", body.length, "", 1, err)) == QUERN_EINPUT)
        rc = fail_answer(repo, "is not JSON", err);
    qn_text_free(&body);
    return rc;
}

static qn_status resolve(qn_repo *repo, qn_http_request request, qn_error *err) {
    const char *revision = repo->name->revision;
    qn_text url = {0};
    qn_text_printf(&url, "%s/api/%s/%s/revision/", repo->settings->endpoint.text, api_folder(repo), repo->name->id);
    append_escaped(&url, revision, strlen(revision));
    qn_json *info = NULL;
    qn_http_reply reply;
    qn_status rc = get_json(&info, repo, &url, request, &reply, err);
    if (!rc && !qn_commit_parse(&repo->commit, qn_json_string(qn_json_get(info, "sha"))))
        rc = fail_answer(repo, "names no commit", err);
    if (!rc && qn_is_hex(revision, QN_SHA1_DIGITS) && strcmp(revision, repo->commit.text) != 0)
        rc = fail_answer(repo, "names another commit", err);
    qn_json_free(info);
    qn_text_free(&url);
    return rc;
}

bool qn_repo_add(qn_repo *repo, const char *path, size_t size, const char *hash) {
    qn_repo_file file = {.size = size};
    snprintf(file.hash, sizeof file.hash, "%s", hash);
    if (!qn_reserve(&repo->files, &repo->file_capacity, repo->file_count + 1, sizeof file) ||
        !(file.path = qn_strdup(path)))
        return false;
    repo->files[repo->file_count++] = file;
    return true;
}

void qn_repo_clear(qn_repo *repo) {
    while (repo->file_count) free(repo->files[--repo->file_count].path);
}

static qn_status add_entry(qn_repo *repo, const qn_json *entry, qn_error *err) {
    const char *type = qn_json_string(qn_json_get(entry, "type")), *path = qn_json_string(qn_json_get(entry, "path"));
    if (type && strcmp(type, "file") != 0) return QUERN_OK;
    const qn_json *lfs = qn_json_get(entry, "lfs"), *content = lfs ? lfs : entry;
    const char *hash = qn_json_string(qn_json_get(content, "oid"));
    bool masked = lfs && hash && !hash[strspn(hash, "*")];
    size_t size;
    if (!path || !qn_path_stays_inside(path) || !qn_json_size(qn_json_get(content, "size"), &size) || !hash ||
        !(masked || qn_is_hex(hash, lfs ? QN_SHA256_DIGITS : QN_SHA1_DIGITS)))
        return fail_answer(repo, "lists a file without a proper path, size or hash", err);
    if (repo->file_count == MAX_FILES) return fail_answer(repo, "lists too many files", err);
    return qn_repo_add(repo, path, size, masked ? "" : hash) ? QUERN_OK : qn_fail_memory(err);
}

/* Sets `url` to the one in <url>; rel="next", or empties it. */
static void find_next_page(qn_text *url, const qn_hub_settings *settings, const char *link) {
    url->length = 0;
    const char *rel = strstr(link, "rel=\"next\"");
    if (!rel) rel = strstr(link, "rel=next");
    const char *start = rel ? memrchr(link, '<', (size_t)(rel - link)) : NULL;
    if (!start) return;
    size_t scheme_length = strcspn(settings->endpoint.text, "/");
    if (*++start == '/')
        qn_text_append(url, settings->endpoint.text, start[1] == '/' ? scheme_length : settings->origin_length);
    qn_text_append(url, start, strcspn(start, ">"));
}

static qn_status list_at(qn_repo *repo, const char *revision, qn_http_request request, qn_http_reply *reply,
                         qn_error *err) {
    qn_text url = {0};
    qn_text_printf(&url, "%s/api/%s/%s/tree/", repo->settings->endpoint.text, api_folder(repo), repo->name->id);
    append_escaped(&url, revision, strlen(revision));
    qn_text_printf(&url, "?recursive=true");
    qn_status rc = QUERN_OK;
    for (int pages = 0; !rc && (url.length || url.failed); pages++) {
        qn_json *page = NULL;
        rc = pages == MAX_PAGES ? fail_answer(repo, "has too many pages", err)
                                : get_json(&page, repo, &url, request, reply, err);
        if (!rc && !json_object_is_type(page, json_type_array)) rc = fail_answer(repo, "is not a list of files", err);
        for (size_t i = 0; !rc && i < qn_json_length(page); i++) rc = add_entry(repo, qn_json_at(page, i), err);
        if (!rc) find_next_page(&url, repo->settings, reply->link);
        qn_json_free(page);
    }
    qn_text_free(&url);
    return rc;
}

/* Some mirrors list only branches and tags. Such a list is the commit's if the name still leads there afterwards. */
static qn_status list_files(qn_repo *repo, qn_http_request request, qn_error *err) {
    const qn_commit commit = repo->commit;
    qn_http_reply reply = {0};
    qn_status rc = list_at(repo, commit.text, request, &reply, err);
    if (!rc || reply.refusal != HTTP_NOT_FOUND || !strcmp(repo->name->revision, commit.text)) return rc;
    qn_repo_clear(repo);
    if ((rc = list_at(repo, repo->name->revision, request, &reply, err)) || (rc = resolve(repo, request, err)))
        return rc;
    if (!strcmp(repo->commit.text, commit.text)) return QUERN_OK;
    return qn_fail(err, QUERN_ENETWORK, "%s: revision '%s' changed while its files were listed; run again",
                   repo->name->id, repo->name->revision);
}

static qn_status ask(qn_status (*question)(qn_repo *, qn_http_request, qn_error *), qn_repo *repo, bool hurried,
                     qn_monitor *monitor, qn_error *err) {
    qn_meter meter = {.monitor = monitor, .task = "asking the hub"};
    qn_http_request request = {.place = repo->name->id, .limit = MAX_ANSWER_BYTES, .hurried = hurried, .meter = &meter};
    qn_status rc = repo->http ? QUERN_OK : qn_http_open(&repo->http, repo->settings, err);
    return rc ? rc : question(repo, request, err);
}

qn_status qn_repo_resolve(qn_repo *repo, bool hurried, qn_monitor *monitor, qn_error *err) {
    return ask(resolve, repo, hurried, monitor, err);
}

qn_status qn_repo_list_commit(qn_repo *repo, bool hurried, qn_monitor *monitor, qn_error *err) {
    return ask(list_files, repo, hurried, monitor, err);
}

qn_status qn_repo_list(qn_repo *repo, bool hurried, qn_monitor *monitor, qn_error *err) {
    qn_status rc = qn_repo_resolve(repo, hurried, monitor, err);
    return rc ? rc : qn_repo_list_commit(repo, hurried, monitor, err);
}

const qn_repo_file *qn_repo_find(const qn_repo *repo, const char *path) {
    for (size_t i = 0; i < repo->file_count; i++)
        if (!strcmp(repo->files[i].path, path)) return &repo->files[i];
    return NULL;
}

qn_status qn_repo_check_access(const qn_repo *repo, const qn_repo_file *file, qn_error *err) {
    return file->hash[0] ? QUERN_OK : fail_gated(repo, err);
}

qn_status qn_repo_get(const qn_repo *repo, const qn_repo_file *file, qn_http_request request, bool *resumed,
                      qn_error *err) {
    qn_path place;
    qn_status rc = qn_path_format(&place, err, "%s/%s", repo->name->id, file->path);
    if (rc) return rc;
    qn_text url = {0};
    qn_text_printf(&url, "%s/%s%s/resolve/%s", repo->settings->endpoint.text, web_folder(repo), repo->name->id,
                   repo->commit.text);
    for (const char *part = file->path; *part; part += *part == '/') {
        size_t length = strcspn(part, "/");
        qn_text_append(&url, "/", 1);
        append_escaped(&url, part, length);
        part += length;
    }
    request.url = url.data;
    request.place = place.text;
    request.limit = file->size;
    request.is_file = true;
    qn_http_reply reply;
    rc = url.failed ? qn_fail_memory(err) : qn_http_get(repo->http, &request, &reply, err);
    qn_text_free(&url);
    if (rc) return rc;
    *resumed = reply.resumed;
    if (reply.from_endpoint && (reply.refusal == HTTP_UNAUTHORIZED || reply.refusal == HTTP_FORBIDDEN))
        return fail_gated(repo, err);
    return reply.refusal ? fail_status(repo, place.text, &reply, err) : QUERN_OK;
}

qn_status qn_repo_get_start(qn_text *start, const qn_repo *repo, const qn_repo_file *file, size_t length,
                            const qn_meter *meter, qn_error *err) {
    qn_http_request request = {
        .held = start->length, .stop = qn_min(length, file->size), .sink = collect, .context = start, .meter = meter};
    bool resumed;
    return request.held < request.stop ? qn_repo_get(repo, file, request, &resumed, err) : QUERN_OK;
}

void qn_repo_free(qn_repo *repo) {
    qn_repo_clear(repo);
    free(repo->files);
    qn_http_close(repo->http);
    *repo = (qn_repo){0};
}
