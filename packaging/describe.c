/* Fills a template of this folder from the program's own tables: describe TEMPLATE OUTPUT.
 * A line that holds only a marker such as @MAN_OPTIONS@ is replaced, and all others are copied. */
#include <stdlib.h>
#include <string.h>

#include "cli/grammar.h"
#include "recipe/presets.h"

static const cli_grammar *const grammar = &CLI_GRAMMAR;

/* Pairs of a character and what stands for it. */
typedef const char *const escapes[][2];
static escapes ROFF = {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"\"", "\\(dq"}, {NULL}};
static escapes FISH = {{"\\", "\\\\"}, {"'", "\\'"}, {NULL}};
static escapes ZSH = {{"'", "'\\''"}, {"\\", "\\\\"}, {"[", "\\["}, {"]", "\\]"}, {":", "\\:"}, {NULL}};

static void put(const char *before, const char *text, escapes table, const char *after) {
    fputs(before, stdout);
    for (; *text; text++) {
        size_t i = 0;
        while (table[i][0] && *table[i][0] != *text) i++;
        table[i][0] ? fputs(table[i][1], stdout) : putchar(*text);
    }
    fputs(after, stdout);
}

static void put_commands(unsigned wanted, const char *between) {
    const char *before = "";
    for (const command *c = grammar->commands; c < grammar->commands + grammar->command_count; c++) {
        if (!(c->command & wanted)) continue;
        printf("%s%s", before, c->name);
        before = between;
    }
}

static bool takes(const flag *f, const char *value) { return f->value && !strcmp(f->value, value); }
static bool takes_preset(const flag *f) { return !strcmp(f->name, "--scheme"); }
static bool takes_word(const flag *f) { return takes_preset(f) || cli_choices(f); }

static void put_words(const flag *f) {
    for (const char *const *word = cli_choices(f); word && *word; word++) printf(" %s", *word);
    for (size_t i = 0; takes_preset(f) && qn_preset_at(i); i++)
        if (qn_preset_at(i)->weights.bits) printf(" %s", qn_preset_at(i)->name);
}

static void man_title(void) { printf(".TH QUERN 1 \"\" \"quern %s\" \"User Commands\"\n", QUERN_VERSION); }

static void man_usage(const command *c) {
    printf("\\fBquern %s\\fR", c->name);
    put(" ", c->usage, ROFF, " [OPTIONS]\n.br\n");
}

static void man_command(const command *c) {
    printf(".TP\n.B %s\n", c->name);
    put("\\&", c->purpose, ROFF, "\n");
}

static void man_option(const flag *f) {
    puts(".TP");
    if (f->alias) put("\\fB", f->alias, ROFF, "\\fR, ");
    put("\\fB", f->name, ROFF, "\\fR");
    if (f->value) put(" \\fI", f->value, ROFF, "\\fR");
    put("\n\\&", f->help, ROFF, "\n.br\n[");
    put_commands(f->commands, ", ");
    puts("]");
}

static void man_table(const char *help) { put(".nf", strchr(help + 1, '\n'), ROFF, ".fi\n"); }
static void man_presets(void) { man_table(grammar->presets); }
static void man_data(void) { man_table(grammar->data_forms); }

static void bash_command(const command *c) {
    printf("        [%s]='", c->name);
    for (const flag *f = grammar->flags; f < grammar->flags + grammar->flag_count; f++)
        if (f->commands & c->command) printf(" %s", f->name);
    puts("'");
}

static void bash_option(const flag *f) {
    if (!f->value) return;
    printf("    %s%s%s) ", f->name, f->alias ? " | " : "", f->alias ? f->alias : "");
    if (takes(f, "FILE")) fputs("_quern_paths -f ", stdout);
    if (takes(f, "DIR")) fputs("_quern_paths -d ", stdout);
    if (takes_word(f)) {
        fputs("_quern_words", stdout);
        put_words(f);
        putchar(' ');
    }
    puts(";;");
}

static void zsh_command(const command *c) {
    printf("    '%s", c->name);
    put(":", c->purpose, ZSH, "'\n");
}

static void zsh_spelling(const flag *f, const char *name, const char *joiner) {
    printf(" '*%s%s", name, f->value ? joiner : "");
    put("[", f->help, ZSH, "]");
    if (f->value) printf(":%s:", f->value);
    if (takes_word(f)) {
        putchar('(');
        put_words(f);
        putchar(')');
    } else if (f->value) {
        fputs(takes(f, "FILE") ? "_files" : takes(f, "DIR") ? "_files -/" : " ", stdout);
    }
    putchar('\'');
}

static void zsh_option(const flag *f) {
    fputs("[[ $words[1] == (", stdout);
    put_commands(f->commands, "|");
    fputs(") ]] && specs+=(", stdout);
    zsh_spelling(f, f->name, "=");
    if (f->alias) zsh_spelling(f, f->alias, "");
    puts(" )");
}

static void fish_command(const command *c) {
    printf("complete -c quern -n __fish_use_subcommand -a %s", c->name);
    put(" -d '", c->purpose, FISH, "'\n");
}

static void fish_option(const flag *f) {
    fputs("complete -c quern -n '__fish_seen_subcommand_from ", stdout);
    put_commands(f->commands, " ");
    printf("' -l %s", f->name + 2);
    if (f->alias) printf(" -o %s", f->alias + 1);
    if (f->value) fputs(takes(f, "FILE") ? " -r -F" : " -x", stdout);
    if (takes(f, "DIR")) fputs(" -a '(__fish_complete_directories)'", stdout);
    if (takes_word(f)) {
        fputs(" -a '", stdout);
        put_words(f);
        putchar('\'');
    }
    put(" -d '", f->help, FISH, "'\n");
}

typedef struct {
    const char *line;
    void (*once)(void);
    void (*each_command)(const command *c);
    void (*each_flag)(const flag *f);
} marker;

static const marker MARKERS[] = {
    {"@MAN_TITLE@\n", .once = man_title},
    {"@MAN_USAGE@\n", .each_command = man_usage},
    {"@MAN_COMMANDS@\n", .each_command = man_command},
    {"@MAN_OPTIONS@\n", .each_flag = man_option},
    {"@MAN_PRESETS@\n", .once = man_presets},
    {"@MAN_DATA@\n", .once = man_data},
    {"@BASH_COMMANDS@\n", .each_command = bash_command},
    {"@BASH_OPTIONS@\n", .each_flag = bash_option},
    {"@ZSH_COMMANDS@\n", .each_command = zsh_command},
    {"@ZSH_OPTIONS@\n", .each_flag = zsh_option},
    {"@FISH_COMMANDS@\n", .each_command = fish_command},
    {"@FISH_OPTIONS@\n", .each_flag = fish_option},
};

static bool expand(const char *line) {
    for (const marker *m = MARKERS; m < MARKERS + QN_COUNT(MARKERS); m++) {
        if (strcmp(line, m->line) != 0) continue;
        if (m->once) m->once();
        for (size_t i = 0; m->each_command && i < grammar->command_count; i++) m->each_command(&grammar->commands[i]);
        for (size_t i = 0; m->each_flag && i < grammar->flag_count; i++) m->each_flag(&grammar->flags[i]);
        return true;
    }
    fprintf(stderr, "describe: unknown marker %s", line);
    return false;
}

int main(int argc, char **argv) {
    if (argc != 3 || !freopen(argv[1], "r", stdin) || !freopen(argv[2], "w", stdout)) {
        perror("describe TEMPLATE OUTPUT");
        return EXIT_FAILURE;
    }
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    while (ok && getline(&line, &capacity, stdin) > 0) ok = *line == '@' ? expand(line) : fputs(line, stdout) >= 0;
    free(line);
    return ok && !ferror(stdin) && !ferror(stdout) && !fflush(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
