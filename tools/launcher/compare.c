/* `tgshim compare`: one run without the shim and one with it, on the same input. */
#include <ctype.h>
#include <fcntl.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "commands.h"
#include "preload.h"
#include "terminal.h"

enum { SHOWN_COLUMNS = 100, SHOWN_BEFORE_DIFFERENCE = 40 };

typedef struct {
    const char *label;
    Outcome outcome;
    FILE *output;
    char *line; /* the current line of the output, less the ignored text */
    size_t capacity;
    ssize_t length; /* -1 after the last line */
} Side;

static FILE *scratch_file(void) {
    const char *folder = getenv("TMPDIR");
    char *path = text("%s/tgshim-compare-XXXXXX", folder && *folder ? folder : "/tmp");
    int descriptor = mkostemp(path, O_CLOEXEC);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w+");
    if (!file)
        die(STATUS_OWN_FAILURE, "cannot create %s: %m", path);
    unlink(path);
    free(path);
    return file;
}

/* Only a file can be read twice. With a pipe or a terminal, both runs get no input. */
static void run_side(Side *side, char **command) {
    off_t input_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    int input = input_offset < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : INHERIT;
    side->output = scratch_file();
    side->outcome = child_run(command, input, fileno(side->output));
    if (side->outcome.interrupted)
        child_exit_like(side->outcome);
    fseek(side->output, 0, SEEK_SET);
    if (input == INHERIT)
        lseek(STDIN_FILENO, input_offset, SEEK_SET);
    else
        close(input);

    int status = side->outcome.wait_status;
    printf("%-17s %8.2f s", side->label, side->outcome.seconds);
    if (WIFSIGNALED(status))
        printf("   %s", strsignal(WTERMSIG(status)));
    else if (status != 0)
        printf("   exit status %d", WEXITSTATUS(status));
    putchar('\n');
}

static void read_line(Side *side, const regex_t *ignored) {
    side->length = getline(&side->line, &side->capacity, side->output);
    if (!ignored || side->length < 0)
        return;
    regoff_t kept = 0;
    regoff_t next = 0;
    while (next < side->length) {
        regmatch_t match = {.rm_so = next, .rm_eo = (regoff_t)side->length};
        if (regexec(ignored, side->line, 1, &match, REG_STARTEND) != 0)
            match.rm_so = match.rm_eo = (regoff_t)side->length;
        else if (match.rm_so == match.rm_eo && match.rm_eo < side->length)
            match.rm_so = ++match.rm_eo; /* an empty match drops nothing */
        memmove(side->line + kept, side->line + next, (size_t)(match.rm_so - next));
        kept += match.rm_so - next;
        next = match.rm_eo;
    }
    side->length = kept;
}

static void show_line(const Side *side, ssize_t column) {
    ssize_t from = column > SHOWN_COLUMNS ? column - SHOWN_BEFORE_DIFFERENCE : 0;
    printf("  %-17s %s", side->label, side->length < 0 ? "(no such line)" : from ? "..." : "");
    for (ssize_t at = from; at < side->length && at <= from + SHOWN_COLUMNS; at++)
        if (side->line[at] != '\n')
            putchar(isprint((unsigned char)side->line[at]) ? side->line[at] : '?');
    putchar('\n');
}

static bool outputs_match(Side *plain, Side *shimmed, const regex_t *ignored) {
    for (size_t lines = 0;; lines++) {
        read_line(plain, ignored);
        read_line(shimmed, ignored);
        if (plain->length < 0 && shimmed->length < 0) {
            printf("%soutput matches%s (%zu line%s)\n", colour(COLOUR_GOOD), colour(COLOUR_RESET),
                   lines, lines == 1 ? "" : "s");
            return true;
        }
        ssize_t column = 0;
        while (column < plain->length && column < shimmed->length &&
               plain->line[column] == shimmed->line[column])
            column++;
        if (column == plain->length && column == shimmed->length)
            continue;
        printf("%soutput differs%s at line %zu\n", colour(COLOUR_BAD), colour(COLOUR_RESET),
               lines + 1);
        show_line(plain, column);
        show_line(shimmed, column);
        if (!ignored)
            puts("If the program prints times, leave them out with --ignore REGEX.");
        return false;
    }
}

/* Returns the alternation of every --ignore, or NULL. */
static char *parse_options(char ***words) {
    char *pattern = NULL;
    for (const char *option; (option = next_option(words));) {
        const char *value = NULL;
        if (strncmp(option, "--ignore=", strlen("--ignore=")) == 0)
            value = strchr(option, '=') + 1;
        else if (strcmp(option, "--ignore") != 0)
            reject_option(option);
        else if (!(value = *(*words)++))
            die(STATUS_USAGE, "--ignore needs a regular expression");
        char *longer = pattern ? text("%s|%s", pattern, value) : text("%s", value);
        free(pattern);
        pattern = longer;
    }
    return pattern;
}

int command_compare(char **words) {
    char *pattern = parse_options(&words);
    regex_t ignored;
    if (pattern && regcomp(&ignored, pattern, REG_EXTENDED | REG_NEWLINE) != 0)
        die(STATUS_USAGE, "'%s' is not an extended regular expression", pattern);
    if (!*words)
        die(STATUS_USAGE, "compare needs a command");
    free(library_path()); /* fail now, not after a long first run */

    Side plain = {.label = "without the shim"};
    Side shimmed = {.label = "with the shim"};
    preload_remove();
    run_side(&plain, words);
    preload_add();
    run_side(&shimmed, words);
    printf("%-17s %8.2f times, start-up included\n", "ratio",
           plain.outcome.seconds / shimmed.outcome.seconds);

    bool same = outputs_match(&plain, &shimmed, pattern ? &ignored : NULL);
    bool failed = plain.outcome.wait_status != 0 || shimmed.outcome.wait_status != 0;
    if (failed)
        printf("%sthe command failed%s\n", colour(COLOUR_BAD), colour(COLOUR_RESET));
    return same && !failed ? STATUS_OK : STATUS_NO;
}
