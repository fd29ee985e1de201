#include "src/operators/gemm/product.h"

#include <algorithm>

#include "src/operators/cost.h"

namespace tw {
namespace {

struct Matrices {
  const void *a, *b;
  void* out;
  const void* residual;  // optional
};

// A block of B stays in L2 while a strip of A's rows passes over it, a tile at a time, and the
// tiles prefetch the next block between them.
class ProductPlan final : public Plan {
 public:
  ProductPlan(const Tensors& layouts, const tw_plan_desc& desc, const Product& product,
              const Right& right)
      : Plan(layouts),
        p_(product),
        right_(right, p_.m, p_.n, p_.k, scratch_bytes),
        gemm_(right_.kernel()),
        tiles_(Split::at_most(p_.m, gemm_.max_rows)),
        narrowing_{p_.type, p_.clamp},
        transposes_(p_.a_depth != size_of(p_.type) && p_.k > 1),
        a_row_(transposes_ || halves() ? odd_lines(p_.k * sizeof(float)) : p_.rows.a),
        // Columns are shared out in whole blocks if those are copied.
        column_unit_(right_.is_copied() ? right_.block_columns() : gemm_.panel_columns) {
    kernel = gemm_.name;
    for (const Product::Batch& loop : p_.batch) matrices_ *= loop.length;
    multiply_adds = 1.0 * matrices_ * p_.m * p_.n * p_.k;
    const double arithmetic = p_.m * (row_slots(gemm_, 1, p_.k, p_.n) + 0.5 * p_.n + 10);
    use_threads(matrices_ * overlapped(arithmetic,
                                       weight_slots(1.0 * p_.k * p_.n * size_of(right.type), desc)),
                desc.max_threads);

    constexpr size_t kMaxStagedBytes = size_t{2} << 20;
    size_t strip_tiles = right_.is_copied() ? 96 : 32;
    if (transposes_ || halves())
      strip_tiles = std::clamp<size_t>(kMaxStagedBytes / gemm_.max_rows / a_row_, 1, strip_tiles);
    const size_t units = divide_up(p_.n, column_unit_);
    const TaskGrid grid =
        share_out({divide_up(tiles_.parts(), strip_tiles), 1}, {tiles_.parts(), units}, matrices_,
                  threads, std::min(p_.n, p_.k) > p_.m);
    strips_ = Split(tiles_.parts(), grid.pixel_parts);
    task_columns_ = Split(units, grid.channel_parts);

    const size_t strip_rows = strips_.largest() * tiles_.largest();
    const bool deep = right_.depths().parts() > 1;
    sums_row_ = round_up(right_.block_columns(), kMaxLanes);
    if (deep || halves())
      sums_ = reserve<float>(scratch_bytes, (deep ? strip_rows : tiles_.largest()) * sums_row_);
    if (halves()) {
      widener_.emplace(Type::f16, Type::f32);
      narrow_ = &narrowing_.kernel_from(Type::f32);
      widened_ = reserve<float>(scratch_bytes, strip_rows * a_row_ / sizeof(float) + kMaxLanes);
    }
    if (transposes_) plan_transposes(strip_rows);
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const size_t parts = strips_.parts() * task_columns_.parts();
    workers.for_each(matrices_ * parts, [&](size_t task, std::byte* scratch) {
      const size_t part = task == 0 ? 0 : task % parts;
      Matrices at = matrices(buffers, task == 0 ? 0 : task / parts);
      const Range strip = strips_[part == 0 ? 0 : part / task_columns_.parts()];
      const Range units = task_columns_[part == 0 ? 0 : part % task_columns_.parts()];
      at.a = strip_of_a(at.a, {tiles_[strip.begin].begin, tiles_[strip.end - 1].end}, scratch);
      const size_t end = std::min(units.end * column_unit_, p_.n);
      for (size_t column = units.begin * column_unit_; column < end;
           column += right_.block_columns()) {
        for (size_t block = 0; block < right_.depths().parts(); ++block) {
          run_block(at, strip, right_.depths()[block],
                    {column, std::min(column + right_.block_columns(), end)}, scratch);
        }
      }
    });
  }

 private:
  bool halves() const { return p_.type == Type::f16; }

  // Strips differ in height, so each is copied as one of the tallest that lies inside the matrix.
  void plan_transposes(size_t strip_rows) {
    const size_t element = size_of(p_.type);
    transposed_rows_ = std::min(strip_rows, p_.m);
    transposer_.emplace(Rearrangement{
        {}, {{element, {{p_.k, p_.a_depth, element}, {transposed_rows_, p_.rows.a, a_row_}}}}});
    transposed_ = reserve<std::byte>(scratch_bytes, transposed_rows_ * a_row_);
  }

  Matrices matrices(const tw_buffers& buffers, size_t index) const {
    Matrices at = {buffers.input, right_.first(buffers), buffers.output, buffers.residual};
    for (auto loop = p_.batch.begin(); index != 0; index /= loop->length, ++loop) {
      const size_t i = index % loop->length;
      at = {advance(at.a, i * loop->strides.a), advance(at.b, i * loop->strides.b),
            advance(at.out, i * loop->strides.out),
            at.residual != nullptr ? advance(at.residual, i * loop->strides.residual) : nullptr};
    }
    return at;
  }

  // The first of these rows, as floats a_row_ apart.
  const void* strip_of_a(const void* a, Range rows, std::byte* scratch) const {
    const void* first = advance(a, rows.begin * p_.rows.a);
    if (transposes_) {
      const size_t top = std::min(rows.begin, p_.m - transposed_rows_);
      transposer_->run(advance(a, top * p_.rows.a), transposed_.in(scratch));
      first = transposed_.in(scratch) + (rows.begin - top) * a_row_;
    }
    if (!halves()) return first;
    (*widener_)({first,
                 widened_.in(scratch),
                 p_.k,
                 {rows.size(), transposes_ ? a_row_ : p_.rows.a, a_row_}});
    return widened_.in(scratch);
  }

  void run_block(const Matrices& at, Range strip, Range depth, Range columns,
                 std::byte* scratch) const {
    const bool last = depth.end == p_.k, writes = last && !halves(), deep = depth.size() != p_.k;
    const float *a[kMaxTileRows], *residual[kMaxTileRows];
    float* out[kMaxTileRows];
    IgemmArgs args = {.rows = 0,
                      .columns = columns.size(),
                      .taps = 1,
                      .depth = depth.size(),
                      .a = a,
                      .b = right_.view(at.b, depth, columns, scratch),
                      .start = nullptr,
                      .start_stride = sums_row_,
                      .bias = last && p_.bias != nullptr ? p_.bias + columns.begin : nullptr,
                      .residual = writes && at.residual != nullptr ? residual : nullptr,
                      .out = out,
                      .clamp = writes ? p_.clamp : kNoClamp,
                      .prefetch = {},
                      .repeat = {}};
    const size_t next_block = right_.bytes_to_next(depth, columns);
    if (next_block != 0)
      args.prefetch.b_step =
          gemm_.panel_columns * size_of(gemm_.weights) / std::max<size_t>(strip.size(), 4);
    const bool streams_a =
        !deep && a_row_ == p_.k * sizeof(float) && p_.m * a_row_ > machine().l2_bytes / 2;
    if (streams_a)
      args.prefetch.a_step =
          16 * sizeof(float) * gemm_.max_rows / divide_up(columns.size(), gemm_.panel_columns);

    const size_t top = tiles_[strip.begin].begin, shift = columns.begin * size_of(p_.type);
    for (size_t tile = strip.begin; tile < strip.end; tile += args.repeat.tiles) {
      const Range rows = tiles_[tile];
      float* const sums = sums_.in(scratch) + (deep ? (rows.begin - top) * sums_row_ : 0);
      void* const first_out = advance(at.out, rows.begin * p_.rows.out + shift);
      const void* const first_residual =
          advance(at.residual, rows.begin * p_.rows.residual + shift);
      args.rows = rows.size();
      for (size_t i = 0; i < rows.size(); ++i) {
        a[i] = advance(static_cast<const float*>(at.a),
                       (rows.begin - top + i) * a_row_ + depth.begin * sizeof(float));
        out[i] = writes ? advance(static_cast<float*>(first_out), i * p_.rows.out)
                        : sums + i * sums_row_;
        residual[i] = advance(static_cast<const float*>(first_residual), i * p_.rows.residual);
      }
      args.start = depth.begin != 0 ? sums : nullptr;
      args.prefetch.a = advance(a[0], streams_a ? rows.size() * a_row_ : 0);
      args.prefetch.b_offset =
          next_block + (tile - strip.begin) * depth.size() * args.prefetch.b_step;
      if (writes) {
        const auto step = [&](size_t stride) { return rows.size() * stride / sizeof(float); };
        const size_t alike =
            deep || next_block != 0 ? 1 : std::min(strip.end, tiles_.end_of_equals(tile)) - tile;
        args.repeat = {alike, step(a_row_), 0, 0, step(p_.rows.residual), step(p_.rows.out)};
      }
      gemm_.run(args);
      if (last && halves()) {
        narrowing_.run(*narrow_, 0,
                       {.src = sums,
                        .dst = first_out,
                        .count = columns.size(),
                        .inner = {rows.size(), sums_row_ * sizeof(float), p_.rows.out},
                        .residual = at.residual != nullptr ? first_residual : nullptr,
                        .residual_inner = p_.rows.residual});
      }
    }
  }

  Product p_;
  RightBlocks right_;
  const IgemmKernel& gemm_;
  Split tiles_, strips_, task_columns_;
  Narrowing narrowing_;
  bool transposes_;
  size_t a_row_;  // in bytes, as the kernel sees them
  size_t column_unit_;
  size_t matrices_ = 1, sums_row_ = 0, transposed_rows_ = 0;
  const NarrowKernel* narrow_ = nullptr;
  std::optional<Widener> widener_;
  std::optional<Mover> transposer_;
  Slot<float> sums_, widened_;
  Slot<std::byte> transposed_;
};

}  // namespace

void Product::repeat(const Batch& loop) {
  const Strides& next = loop.strides;
  if (loop.length == 1) return;
  if (batch.empty() && next.b == 0 && a_depth == size_of(type) &&
      (m == 1 ||
       (next.a == m * rows.a && next.out == m * rows.out && next.residual == m * rows.residual))) {
    if (m == 1) rows = next;
    m *= loop.length;
  } else {
    batch.push_back(loop);
  }
}

std::unique_ptr<Plan> plan_product(const Tensors& tensors, const tw_plan_desc& desc,
                                   const Product& product, const Right& right) {
  require_direct(desc);
  return std::make_unique<ProductPlan>(tensors, desc, product, right);
}

}  // namespace tw
