// Which operations write and read each buffer, kept up to date while passes merge operations.
#pragma once

#include <optional>
#include <vector>

#include "src/graph/program.h"

namespace tw {

class Dataflow {
 public:
  explicit Dataflow(Program& program);

  // The one operation that writes this view's buffer.
  std::optional<size_t> source(const View& view) const;
  // The same, if the buffer is in the arena and has one reader.
  std::optional<size_t> private_source(const View& view) const;

  // Returns the index of a new buffer in the arena.
  size_t add_buffer(size_t bytes);

  // The later operation gets these parts, and the earlier one is left empty.
  void merge(size_t earlier, size_t later, std::vector<Part> parts);
  void replace(size_t index, Operation operation);

 private:
  struct Uses {
    int readers = 0, writers = 0;
    size_t writer = 0;
  };

  // Counts an operation's uses of buffers, or with -1 takes them back.
  void enter(size_t index, int count);

  Program& program_;
  std::vector<Uses> uses_;  // of each buffer
};

// Removes the operations that no output needs.
void drop_dead_operations(Program& program);

// Removes those that were merged into others.
void drop_empty_operations(Program& program);

}  // namespace tw
