/* Parts: a data set's card, the paths of its files in lines, and the subset that is asked for. */
#include "checkpoint/hub/card.h"
#include "harness.h"

enum { MOST_FILES = 32 };

static void list_files(qn_strings *paths, qn_span lines) {
    char *rest = (char *)keep(lines);
    for (const char *path; paths->count < MOST_FILES && (path = strsep(&rest, "\n"));)
        if (qn_path_stays_inside(path)) REQUIRE(qn_strings_add(paths, path));
    qn_strings_sort(paths);
}

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    qn_path path = put_file("README.md", next_part(&input));
    qn_strings paths = {0};
    list_files(&paths, next_part(&input));
    qn_repo_file files[MOST_FILES];
    for (size_t i = 0; i < paths.count; i++) files[i] = (qn_repo_file){.path = paths.items[i], .size = 1};
    qn_repo repo = {.files = files, .file_count = paths.count};
    qn_card card = {0};
    qn_status rc = qn_card_read(&card, path.text, keep(input), "README.md", monitor, err);
    if (!rc && !card.splits.names.count) rc = qn_splits_infer(&card.splits, &repo, "set", err);
    for (size_t i = 0; !rc && i < card.splits.names.count; i++) {
        qn_split_files found = {0};
        rc = qn_splits_list(&found, &card.splits, i, &repo, "set", monitor, err);
        REQUIRE(rc || found.count);
        free(found.items);
    }
    qn_splits_free(&card.splits);
    qn_strings_free(&card.subsets);
    qn_strings_free(&paths);
    return rc;
}
