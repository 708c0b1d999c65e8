/* The C interface of libinlane.so. Link to the library, or look inlane_api up with dlsym(RTLD_DEFAULT, ...)
 * to use it only when it is preloaded. */
#ifndef INLANE_H
#define INLANE_H

/* NOLINTBEGIN(modernize-*) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define INLANE_API_VERSION 2

/* Totals over the graphs that this process has instantiated. Lanes are predicted. */
typedef struct InlaneTotals {
  uint64_t seen;
  uint64_t rewritten;
  uint64_t passed_through;
  uint64_t lanes_before;
  uint64_t lanes_after;
} InlaneTotals;

/* Positions of a kernel's arguments, counted from 0. */
typedef struct InlaneArguments {
  const uint32_t* items;
  size_t count;
} InlaneArguments;

typedef struct InlaneKernel {
  const char* name; /* a shell-style pattern, for the symbol or the name with or without template arguments */
  InlaneArguments reads;
  InlaneArguments writes;
  InlaneArguments scratch;
  int all_scratch; /* nonzero if all that the kernel may write is scratch */
} InlaneKernel;

typedef struct InlaneBuffer {
  const void* address;
  size_t size;
} InlaneBuffer;

/* An argument or a result of one call of a framework's operator. */
typedef struct InlaneTensor {
  const void* address;
  size_t size; /* in bytes, or 0 unless its elements fill one range with no gap */
  int written; /* nonzero if the operator may write it */
} InlaneTensor;

typedef struct InlaneVerifyRequest {
  void* graph; /* a CUgraph or cudaGraph_t, of the current context */
  const InlaneBuffer* outputs;
  size_t output_count;
  const InlaneBuffer* state; /* restored before each replay; NULL for all that the graph may write */
  size_t state_count;
  const InlaneBuffer* scratch; /* zeroed before each replay */
  size_t scratch_count;
  uint32_t orders; /* the most to try */
  uint64_t seed;
} InlaneVerifyRequest;

#define INLANE_CLEAR 0
#define INLANE_RACE 1
#define INLANE_NONDETERMINISTIC 2

typedef struct InlaneVerifyResult {
  uint32_t verdict; /* one of the three above */
  uint32_t node_count;
  uint32_t nodes[2]; /* the racing pair, or the node that varies by itself, by creation order */
  uint32_t orders;
  uint32_t complete; /* nonzero if every unordered pair ran both ways round */
  const char* message;
} InlaneVerifyResult;

typedef struct InlaneReplacedNode {
  void* destroyed; /* a CUgraphNode or cudaGraphNode_t */
  void* created;
} InlaneReplacedNode;

typedef struct InlaneInspection {
  const char* recording; /* JSON */
  const InlaneReplacedNode* replaced;
  size_t replaced_count;
} InlaneInspection;

/* Later versions only add members at the end. */
typedef struct InlaneApi {
  uint32_t version;    /* the newest that the library has */
  const char* release; /* such as "0.1.0" */
  InlaneTotals (*totals)(void);
  /* Labels the graphs that this thread begins to capture, or instantiates unlabelled, from now on. The text
   * is copied. NULL or "" ends the labelling. The graphs that it begins to capture after one call are one
   * step, and are numbered as its segments. */
  void (*set_graph_label)(const char* label);
  /* This thread's label, valid until it sets another. */
  const char* (*graph_label)(void);

  /* These return NULL, or else say why they failed. Their texts last until this thread calls one of them
   * again. */

  /* Every use of the buffer by a graph needs the stray that last wrote it. This ends when it is freed. */
  const char* (*declare_scratch)(const void* address, size_t size);
  const char* (*declare_kernel)(const InlaneKernel* kernel);
  /* Replays the graph in different legal orders, and compares the outputs bit for bit. */
  const char* (*verify)(const InlaneVerifyRequest* request, InlaneVerifyResult* result);
  /* Reads and checks a graph. Unless `passes` is NULL it also rewrites the graph in place; "" means the
   * default. */
  const char* (*inspect)(void* graph, const char* passes, InlaneInspection* result);

  /* As for graphs, but for the nodes that this thread captures. They are only kept under --out or --strict.
   */
  void (*set_node_label)(const char* label);
  const char* (*node_label)(void);
  /* Names the process in findings and recordings, where no variable such as RANK does. */
  void (*set_rank)(uint32_t rank);

  /* From version 2. Counts the nodes that this thread has captured while the checks were on. */
  uint64_t (*captured_nodes)(void);
  /* Says which operator launched the nodes that this thread has captured since that count was `since`, and
   * what its schema says of its tensors. Call it before the capture ends. Repairs do not depend on it. */
  void (*explain_operator)(uint64_t since, const char* name, const InlaneTensor* tensors, size_t count);
} InlaneApi;

/* Pass INLANE_API_VERSION. Returns NULL if the library is older than that. */
__attribute__((visibility("default"))) const InlaneApi* inlane_api(uint32_t version);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
