// Runs several plans as one, a block at a time, so that each reads from cache what the last wrote.
//
// A chain is made of links. A link is one plan, and any that then work in place on its output, such
// as an activation. The last link writes the real output. Each other link writes a buffer in the
// thread's scratch memory, which holds just the rows that the next link's windows need. A plan
// addresses that buffer as if it were the whole tensor, through a pointer to where the tensor's
// first element would be.
//
// A region is walked in strips of columns, and each strip in bands of rows. For a band, the last
// link asks the one before for the rows under its windows, and so on. Rows that two bands both need
// move to the top of their buffer, and are not computed again.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "src/operators/operator.h"

namespace tw {

inline constexpr size_t kMaxLinks = 6;

// `plans` were made for the stages' own tensors, and all compute boxes.
std::unique_ptr<Plan> chain(std::span<const Stage> stages,
                            std::vector<std::unique_ptr<Plan>> plans);

}  // namespace tw
