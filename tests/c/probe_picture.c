/* probe_picture FILE: each line of FILE names a "picture", which is decoded and, if the line has a model's "folder",
 * fitted by its processor for "kind", "patch", "merge" and "most_pixels". The levels go to the file "out", if any.
 * Prints a line of JSON for each: "status", and a "message" or the sides, the "gain" and "shift", and "seconds". */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "data/pictures/processor.h"
#include "requests.h"

static size_t size_in(const qn_json *request, const char *key) {
    size_t size = 0;
    qn_json_size(qn_json_get(request, key), &size);
    return size;
}

/* From a buffer of the file's exact size, so that a sanitizer sees any read beyond it. */
static qn_status decode(qn_picture *picture, const char *path, qn_error *err) {
    static char whole[1 << 26];
    FILE *file = fopen(path, "rb");
    if (!file) return qn_fail_errno(err, path, "open it");
    size_t length = fread(whole, 1, sizeof whole, file);
    fclose(file);
    char *bytes = qn_calloc(length, 1);
    qn_status rc =
        bytes ? qn_picture_decode(picture, memcpy(bytes, whole, length), length, path, err) : qn_fail_memory(err);
    free(bytes);
    if (rc && picture->rgb) abort(); /* a failure must leave nothing behind */
    return rc;
}

static double seconds_since(clock_t start) { return (double)(clock() - start) / CLOCKS_PER_SEC; }

static qn_status show(const qn_json *request, qn_picture *picture, qn_error *err) {
    const char *path = qn_json_string(qn_json_get(request, "picture")),
               *out = qn_json_string(qn_json_get(request, "out"));
    const char *folder = qn_json_string(qn_json_get(request, "folder"));
    qn_sight sight = {(qn_sight_kind)size_in(request, "kind"), size_in(request, "patch"), size_in(request, "merge"),
                      .token = 0};
    qn_processor processor = {0};
    qn_status rc =
        folder ? qn_processor_read(&processor, folder, sight, size_in(request, "most_pixels"), err) : QUERN_OK;
    clock_t start = clock();
    if (rc || (rc = decode(picture, path, err))) return rc;
    double decoding = seconds_since(start);
    if (folder && (rc = qn_processor_fit(&processor, picture, path, err))) return rc;
    double fitting = seconds_since(start) - decoding;
    if (out && (rc = qn_write_whole(out, picture->rgb, picture->width * picture->height * 3, err))) return rc;
    const float *gain = processor.levels.gain, *shift = processor.levels.shift;
    printf("{\"status\": 0, \"width\": %zu, \"height\": %zu, ", picture->width, picture->height);
    printf("\"gain\": [%.9g, %.9g, %.9g], ", gain[0], gain[1], gain[2]);
    printf("\"shift\": [%.9g, %.9g, %.9g], \"seconds\": [%g, %g]}\n", shift[0], shift[1], shift[2], decoding, fitting);
    return QUERN_OK;
}

static void answer(const qn_json *request) {
    qn_picture picture = {0};
    qn_error err = {0};
    qn_status rc = show(request, &picture, &err);
    if (rc) {
        qn_json *message = json_object_new_string(err.message);
        printf("{\"status\": %d, \"message\": %s}\n", (int)rc, json_object_to_json_string(message));
        qn_json_free(message);
    }
    fflush(stdout); /* so that a crash shows which line caused it */
    qn_picture_free(&picture);
}

int main(int argc, char **argv) { return argc == 2 ? answer_requests(argv[1], answer) : 2; }
