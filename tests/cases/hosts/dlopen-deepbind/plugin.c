#include "check.h"

/* The program exports a function of the same name. */
int format_version(void) { return 2; }

int plugin_format_version(void) { return format_version(); }

char* plugin_make(void) {
  char* text = malloc(32);
  return text ? strcpy(text, "made in plugin") : NULL;
}

int plugin_consume(char* text) {
  int length = strlen(text);
  free(text);
  return length;
}

int plugin_copy_and_consume(const char* text) { return plugin_consume(strdup(text)); }

NOINLINE void leak_in_deep_plugin(void) { LEAK(4103); }
