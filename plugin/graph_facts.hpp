// What is known of a graph of the program's, whether or not it was captured.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "plugin/driver.hpp"

namespace inlane {

struct GraphFacts {
  std::map<CUuserObject, unsigned> user_objects;  // with the number of references that the graph holds
  // The links that the driver would not take back. While it has any, the graph goes to the driver as it is.
  std::vector<driver::Arc> leftover_links;
};

using GraphFactsMap = std::unordered_map<CUgraph, GraphFacts>;

// Threads may instantiate, clone or update from one graph at once. None may see another's edit.
class GraphLocks {
 public:
  class Hold {
   public:
    Hold(GraphLocks& locks, CUgraph graph);
    ~Hold();
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

   private:
    GraphLocks& locks_;
    CUgraph graph_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::vector<CUgraph> held_;
};

}  // namespace inlane
