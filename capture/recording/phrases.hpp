// The phrases of which findings are made.
#pragma once

#include <string>

#include "capture/graph/graph.hpp"

namespace inlane {

// Such as "gemm_bf16" or "a memset".
std::string name_of(const Work& work);

// Such as "gemm_bf16 (node 41)".
std::string name_of(const Work& work, NodeIndex id);

// The work's part of a finding's key: no blank or comma, and the same in every run.
std::string key_of(const Work& work);

// Such as "6.3 MiB buffer at 0x7f0000000000".
std::string buffer_of(const Access& access);

// Such as "reads" or "may write".
std::string verb_of(const Access& access);

// Such as " (argument 2)", or nothing.
std::string argument_of(const Access& access);

// Such as "the default stream".
std::string name_of(StreamKind stream);

}  // namespace inlane
