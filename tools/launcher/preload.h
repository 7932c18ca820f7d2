/* Finds the files that were installed with the launcher, and edits LD_PRELOAD. */
#ifndef TGSHIM_LAUNCHER_PRELOAD_H
#define TGSHIM_LAUNCHER_PRELOAD_H

/* An absolute path that the caller may free. These exit when the file is missing. */
char *library_path(void);
char *stats_path(void);

/* Other entries keep their order, and the shim is never listed twice. */
void preload_add(void);
void preload_remove(void);

#endif
