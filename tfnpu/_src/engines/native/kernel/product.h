// The matrix product, which is nearly all of an RNN's time.
#pragma once

#include "vectors.h"

enum {
  PANEL = TILE_VECTORS * LANES,
  DEPTH_BLOCK = 256,  // A product takes this many rows of a panel at a time, to keep them in L1.
  PREFETCHES = PANEL > 32,  // Those rows of a wider panel do not fit there.
};

// A product's right side, as panels of PANEL columns. Each row of a panel is whole vectors.
typedef struct {
  float *at;
  Index depth, width, row_stride, panel_stride;
} Panels;

// Room for a copy in which each panel is read front to back.
KERNEL Panels allocate_packed(Arena *arena, Index depth, Index width) {
  const Index panel = times(depth, PANEL);
  float *at = allocate(arena, times(panel, parts(width, PANEL)), sizeof(float));
  return (Panels){at, depth, width, PANEL, panel};
}

// The matrix where it lies. `width` must be a multiple of LANES.
KERNEL Panels unpacked(float *matrix, Index depth, Index width) {
  return (Panels){matrix, depth, width, width, PANEL};
}

INLINE void pack_row(Panels target, Index k, const float *source) {
  float *to = target.at + k * PANEL;
  Index column = 0;
  for (; column + PANEL <= target.width; column += PANEL, to += target.panel_stride) {
    UNROLLED for (int v = 0; v < PANEL; v += LANES)
        store(to + v, LANES, load(source + column + v, LANES));
  }
  for (; column < target.width; column += LANES, to += LANES) {
    store(to, LANES, load(source + column, target.width - column));
  }
}

KERNEL void pack(Panels target, const float *source) {
  for (Index k = 0; k < target.depth; k++) pack_row(target, k, source + k * target.width);
}

KERNEL void pack_transposed(Panels target, const float *source) {
  for (Index column = 0; column < target.width; column += PANEL) {
    const Index count = smaller(PANEL, target.width - column);
    for (Index first = 0; first < target.depth; first += DEPTH_BLOCK) {
      const Index depth = smaller(DEPTH_BLOCK, target.depth - first);
      float *to = target.at + column / PANEL * target.panel_stride + first * PANEL;
      if (count < PANEL) memset(to, 0, depth * PANEL * sizeof(float));
      for (Index lane = 0; lane < count; lane++) {
        const float *from = source + (column + lane) * target.depth + first;
        UNROLLED for (Index k = 0; k < depth; k++) to[k * PANEL + lane] = from[k];
      }
    }
  }
}

// Some rows of the result in one panel's columns, or one row in those of several panels.
typedef struct {
  float *results[TILE_ROWS];
  const float *addends[TILE_ROWS], *left[TILE_ROWS];
  const float *panel;
  Index step, row_stride, panel_stride, depth, width;
  bool adds;
} Tile;

// All but `tile` are constants, so the inner loops unroll and the sums stay in registers.
INLINE void multiply_tile(const Tile *tile, int rows, int vectors, bool rows_are_panels) {
  Vector sums[TILE_ROWS][TILE_VECTORS];
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      sums[r][v] = (Vector){0};
      __builtin_prefetch(tile->results[r] + v * LANES, 1);
    }
  }
  for (Index k = 0; k < tile->depth; k++) {
    UNROLLED for (int r = 0; r < rows; r++) {
      const float *right =
          tile->panel + k * tile->row_stride + (rows_are_panels ? r * tile->panel_stride : 0);
      if (PREFETCHES && !rows_are_panels && r < vectors) {
        __builtin_prefetch(right + 8 * tile->row_stride + r * LANES);
      }
      float left = tile->left[rows_are_panels ? 0 : r][k * tile->step];
      UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] +=
          left * load(right + v * LANES, LANES);
    }
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      float *result = tile->results[r] + v * LANES;
      Index count = v + 1 < vectors ? LANES : tile->width - v * LANES;
      const Vector addend = tile->adds ? load(tile->addends[r] + v * LANES, count) : (Vector){0};
      store(result, count, addend + sums[r][v]);
    }
  }
}

// Turns a tile's size into constants, with one copy of the loop for each size.
KERNEL __attribute__((noinline)) void multiply_any_tile(const Tile *tile, Index rows) {
  Index vectors = parts(tile->width, LANES);
#define SIZE(r, v)                                                      \
  if (r <= TILE_ROWS && v <= TILE_VECTORS && rows == r && vectors == v) \
    multiply_tile(tile, r, v, false);
#define SIZES(r) SIZE(r, 1) SIZE(r, 2) SIZE(r, 3) SIZE(r, 4)
  _Static_assert(TILE_ROWS <= 6 && TILE_VECTORS <= 4, "list the larger sizes");
  SIZES(1) SIZES(2) SIZES(3) SIZES(4) SIZES(5) SIZES(6)
}

// One row in one panel has too few sums to hide the latency of adding, and skips through unpacked
// weights. So it takes several whole panels at once. Returns the first column that is left.
KERNEL __attribute__((noinline)) Index multiply_row(Tile tile, Panels right) {
  _Static_assert(TILE_ROWS >= 4, "each panel takes one of a tile's rows");
  float *result = tile.results[0];
  const float *addend = tile.addends[0];
  Index column = 0;
  for (Index panels; (panels = smaller((right.width - column) / PANEL, 4)) > 1;) {
    tile.panel = right.at + column / PANEL * right.panel_stride;
    for (Index n = 0; n < panels; n++, column += PANEL) {
      tile.results[n] = result + column;
      tile.addends[n] = addend + column;
    }
    if (panels == 2) multiply_tile(&tile, 2, TILE_VECTORS, true);
    if (panels == 3) multiply_tile(&tile, 3, TILE_VECTORS, true);
    if (panels == 4) multiply_tile(&tile, 4, TILE_VECTORS, true);
  }
  return column;
}

KERNEL void multiply_block(Rows results, Rows addends, Rows left, Index step, Index count,
                           Panels right) {
  Tile tile = {.step = step,
               .row_stride = right.row_stride,
               .panel_stride = right.panel_stride,
               .depth = right.depth,
               .width = PANEL,
               .adds = addends.at != NULL};
  if (!tile.adds) addends = results;
  Index column = 0;
  if (count == 1) {
    tile.results[0] = row(results, 0), tile.addends[0] = row(addends, 0);
    tile.left[0] = row(left, 0);
    column = multiply_row(tile, right);
  }
  for (; column < right.width; column += PANEL) {
    tile.panel = right.at + column / PANEL * right.panel_stride;
    tile.width = smaller(PANEL, right.width - column);
    for (Index first = 0, rows; first < count; first += rows) {
      // Even tiles, because one of few rows waits for memory.
      rows = count - first > 2 * TILE_ROWS ? TILE_ROWS : count - first;
      if (rows > TILE_ROWS) rows -= rows / 2;
      for (Index r = 0; r < rows; r++) {
        tile.results[r] = row(results, first + r) + column;
        tile.addends[r] = row(addends, first + r) + column;
        tile.left[r] = row(left, first + r);
      }
      multiply_any_tile(&tile, rows);
    }
  }
}

// `count` rows of `left` times `right`, plus `addends` if they are anywhere. The values within a
// row of `left` are `step` apart.
KERNEL void multiply(Rows results, Rows addends, Rows left, Index step, Index count, Panels right) {
  for (Index rest = right.depth;; addends = results) {
    right.depth = rest > DEPTH_BLOCK * 3 / 2 ? DEPTH_BLOCK : rest;
    multiply_block(results, addends, left, step, count, right);
    rest -= right.depth;
    if (!rest) return;
    left.at += right.depth * step;
    right.at += right.depth * right.row_stride;
  }
}
