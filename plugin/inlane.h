/* The C interface of libinlane.so. Link to the library, or look inlane_api up with dlsym(RTLD_DEFAULT, ...)
 * to use it only when it is preloaded. */
#ifndef INLANE_H
#define INLANE_H

/* NOLINTBEGIN(modernize-*) */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define INLANE_API_VERSION 1

/* Totals over the graphs that this process has instantiated. Lanes are predicted. */
typedef struct InlaneTotals {
  uint64_t seen;
  uint64_t rewritten;
  uint64_t passed_through;
  uint64_t lanes_before;
  uint64_t lanes_after;
} InlaneTotals;

/* Later versions only add members at the end. */
typedef struct InlaneApi {
  uint32_t version;    /* the newest that the library has */
  const char* release; /* such as "0.1.0" */
  InlaneTotals (*totals)(void);
  /* Labels the graphs that this thread begins to capture, or instantiates unlabelled, from now on. The text
   * is copied. NULL or "" ends the labelling. */
  void (*set_graph_label)(const char* label);
  /* This thread's label, valid until it sets another. */
  const char* (*graph_label)(void);
} InlaneApi;

/* Pass INLANE_API_VERSION. Returns NULL if the library is older than that. */
__attribute__((visibility("default"))) const InlaneApi* inlane_api(uint32_t version);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
