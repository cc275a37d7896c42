#include "base/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/folder.h"

typedef struct {
    const char *root, *controller;
    qn_cgroup_visitor *visit;
    void *context;
    qn_path groups[2]; /* the process's own in versions 1 and 2; empty where it has none */
} search;

static bool is_listed(const char *list, const char *word) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(word) && !strncmp(list, word, length)) return true;
    }
    return false;
}

/* "4:cpu,cpuacct:/a/b" in version 1, and "0::/a/b" in version 2. */
static void note_group(search *s, char *line) {
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    qn_error ignored;
    if (line && (!*controllers || is_listed(controllers, s->controller)))
        qn_path_format(&s->groups[!*controllers], &ignored, "%s", line);
}

/* The kernel writes a space in a mount's path as \040. */
static void unescape(char *path) {
    char *to = path;
    for (const char *from = path; *from; from++) {
        bool octal = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to++ = (char)(octal ? (from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0') : *from);
        if (octal) from += 3;
    }
    *to = '\0';
}

/* A container may have only a part of the hierarchy mounted: that from `top` down. */
static void visit_upwards(const search *s, const char *group, const char *top, const char *mount) {
    size_t skipped = strcmp(top, "/") ? strlen(top) : 0;
    if (strncmp(group, top, skipped) != 0) return;
    const char *below = strcmp(group, "/") ? group + skipped : "";
    if (*below && (*below != '/' || !qn_path_stays_inside(below + 1))) return;
    qn_path folder;
    qn_error ignored;
    if (qn_path_format(&folder, &ignored, "%s%s%s", s->root, mount, below)) return;
    char *tail = folder.text + strlen(folder.text) - strlen(below);
    for (;;) {
        s->visit(s->context, folder.text);
        char *slash = strrchr(tail, '/');
        if (!slash) return;
        *slash = '\0';
    }
}

/* "40 36 0:36 TOP MOUNT rw,relatime shared:9 - cgroup cgroup rw,memory" */
static void visit_mount(search *s, char *line) {
    char *rest = strstr(line, " - ");
    if (!rest) return;
    *rest = '\0';
    rest += strlen(" - ");
    const char *type = strsep(&rest, " ");
    strsep(&rest, " ");
    bool unified = !strcmp(type, "cgroup2");
    if (!unified && (strcmp(type, "cgroup") != 0 || !rest || !is_listed(rest, s->controller))) return;
    for (int field = 0; field < 3; field++) strsep(&line, " ");
    char *top = strsep(&line, " "), *mount = strsep(&line, " ");
    if (!mount || !*s->groups[unified].text) return;
    unescape(top);
    unescape(mount);
    visit_upwards(s, s->groups[unified].text, top, mount);
}

static void each_line(search *s, const char *name, void (*take)(search *s, char *line)) {
    qn_path path;
    qn_error ignored;
    FILE *file = qn_path_format(&path, &ignored, "%s/proc/self/%s", s->root, name) ? NULL : fopen(path.text, "re");
    if (!file) return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        take(s, line);
    }
    free(line);
    fclose(file);
}

void qn_cgroups_visit(const char *root, const char *controller, qn_cgroup_visitor *visit, void *context) {
    search s = {.root = root, .controller = controller, .visit = visit, .context = context};
    each_line(&s, "cgroup", note_group);
    each_line(&s, "mountinfo", visit_mount);
}
