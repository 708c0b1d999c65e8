// Turns the table of entry points into wrappers, and hands them out.
#pragma once

#include <cstddef>
#include <optional>

namespace inlane {

// The position in the table of the entry with exactly this symbol.
std::optional<std::size_t> find_entry(const char* symbol) noexcept;

// Whether `address` is what libinlane.so exports for the entry.
bool is_own_export(std::size_t entry, const void* address) noexcept;

// The entry's wrapper around `real`, or `real` itself if it is to stay unwrapped.
void* wrap(std::size_t entry, void* real) noexcept;

// Whether the symbol is a version of an intercepted function that came after all those in the table.
bool is_unknown_version(const char* symbol) noexcept;

// The program holds an unwrapped function that might name a node of a rewritten graph, so stop rewriting.
void lose_sight_of(const char* symbol) noexcept;

}  // namespace inlane
