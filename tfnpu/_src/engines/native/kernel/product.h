// The matrix product, which is nearly all of a GRU's time.
#pragma once

#include "vectors.h"
#include "work.h"

enum { PANEL = TILE_VECTORS * LANES };

// A product's right side, as panels of PANEL columns. Each row of a panel is whole vectors.
typedef struct {
  float *at;
  Index depth, width, row_stride, panel_stride;
} Panels;

// Room for a copy in which each panel is read front to back.
KERNEL Panels packed(float *at, Index depth, Index width) {
  return (Panels){at, depth, width, PANEL, depth * PANEL};
}

KERNEL Panels allocate_packed(Arena *arena, Index depth, Index width) {
  return packed(allocate(arena, depth * parts(width, PANEL) * PANEL, sizeof(float)), depth, width);
}

// The matrix where it lies. `width` must be a multiple of LANES.
KERNEL Panels unpacked(Rows matrix, Index depth, Index width) {
  return (Panels){matrix.at, depth, width, matrix.stride, PANEL};
}

KERNEL void pack(Panels target, Rows source) {
  for (Index k = 0; k < target.depth; k++) {
    const float *from = row(source, k);
    for (Index column = 0; column < target.width; column += LANES) {
      float *to = target.at + column / PANEL * target.panel_stride + k * PANEL + column % PANEL;
      store(to, LANES, load(from + column, target.width - column));
    }
  }
}

KERNEL void pack_transposed(Panels target, Rows source) {
  for (Index column = 0; column < target.width; column += LANES) {
    float *to = target.at + column / PANEL * target.panel_stride + column % PANEL;
    Index count = smaller(LANES, target.width - column);
    for (Index k = 0; k < target.depth; k++, to += PANEL) {
      store(to, LANES, (Vector){0});
      for (Index lane = 0; lane < count; lane++) to[lane] = row(source, column + lane)[k];
    }
  }
}

// Some rows of the result in one panel's columns, or one row in those of several panels.
typedef struct {
  float *results[TILE_ROWS];
  const float *left[TILE_ROWS];
  const float *panel;
  Index step, row_stride, panel_stride, depth, width;
  bool adds;
} Tile;

// All but `tile` are constants, so the inner loops unroll and the sums stay in registers.
INLINE void multiply_tile(const Tile *tile, int rows, int vectors, bool rows_are_panels) {
#define UNROLLED _Pragma("GCC unroll 8")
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
      float left = tile->left[rows_are_panels ? 0 : r][k * tile->step];
      UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] +=
          left * load(right + v * LANES, LANES);
    }
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      float *result = tile->results[r] + v * LANES;
      Index count = v + 1 < vectors ? LANES : tile->width - v * LANES;
      store(result, count, tile->adds ? load(result, count) + sums[r][v] : sums[r][v]);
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
KERNEL __attribute__((noinline)) Index multiply_row(Tile tile, float *result, Panels right) {
  _Static_assert(TILE_ROWS >= 4, "each panel takes one of a tile's rows");
  Index column = 0;
  for (Index panels; (panels = smaller((right.width - column) / PANEL, 4)) > 1;) {
    tile.panel = right.at + column / PANEL * right.panel_stride;
    for (Index n = 0; n < panels; n++, column += PANEL) tile.results[n] = result + column;
    if (panels == 2) multiply_tile(&tile, 2, TILE_VECTORS, true);
    if (panels == 3) multiply_tile(&tile, 3, TILE_VECTORS, true);
    if (panels == 4) multiply_tile(&tile, 4, TILE_VECTORS, true);
  }
  return column;
}

typedef enum { OVERWRITE, ADD } Mode;

// `count` rows of `left` times `right`. The values within a row of `left` are `step` apart.
KERNEL void multiply(Rows results, Mode mode, Rows left, Index step, Index count, Panels right) {
  Tile tile = {.step = step,
               .row_stride = right.row_stride,
               .panel_stride = right.panel_stride,
               .depth = right.depth,
               .width = PANEL,
               .adds = mode == ADD};
  Index column = 0;
  if (count == 1) {
    tile.left[0] = row(left, 0);
    column = multiply_row(tile, row(results, 0), right);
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
        tile.left[r] = row(left, first + r);
      }
      multiply_any_tile(&tile, rows);
    }
  }
}
