#include "backends/cpu/programs/move.h"

#include <cstring>
#include <utility>

namespace treadle::cpu::programs {
namespace {

constexpr int64_t piece_bytes = 16;  // what every baseline moves in one instruction
constexpr int64_t long_row_bytes = 256;

std::byte* at(Grid grid, int64_t row, int64_t column) {
  return grid.data + row * grid.row_stride + column * grid.column_stride;
}

Grid transposed(Grid grid) {
  return {grid.data, grid.column_stride, grid.row_stride};
}

// Rows have `Piece` bytes or more. The last piece of each may overlap the one before.
template <int64_t Piece>
void copy_short_rows(Grid from, Grid to, int64_t rows, int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* source = at(from, row, 0);
    std::byte* target = at(to, row, 0);
    for (int64_t i = 0; i < bytes - Piece; i += Piece) std::memcpy(target + i, source + i, Piece);
    std::memcpy(target + bytes - Piece, source + bytes - Piece, Piece);
  }
}

void copy_rows(Grid from, Grid to, int64_t rows, int64_t bytes) {
  if (bytes < piece_bytes) return copy_short_rows<4>(from, to, rows, bytes);
  if (bytes < 2 * piece_bytes) return copy_short_rows<piece_bytes>(from, to, rows, bytes);
  if (bytes < long_row_bytes) return copy_short_rows<2 * piece_bytes>(from, to, rows, bytes);
  for (int64_t row = 0; row < rows; ++row) std::memcpy(at(to, row, 0), at(from, row, 0), bytes);
}

// Rows have a piece or more.
template <class T>
void fill_rows(Grid from, Grid to, int64_t rows, int64_t bytes) {
  using Piece [[gnu::vector_size(piece_bytes)]] = T;
  for (int64_t row = 0; row < rows; ++row) {
    T value;
    std::memcpy(&value, at(from, row, 0), sizeof value);
    const Piece piece = Piece{} + value;
    std::byte* target = at(to, row, 0);
#pragma GCC unroll 4
    for (int64_t i = 0; i < bytes - piece_bytes; i += piece_bytes) {
      std::memcpy(target + i, &piece, piece_bytes);
    }
    std::memcpy(target + bytes - piece_bytes, &piece, piece_bytes);
  }
}

template <class T>
void move_singly(Grid from, Grid to, int64_t rows, int64_t columns) {
  if (columns < 8 && rows > columns) {
    return move_singly<T>(transposed(from), transposed(to), columns, rows);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(at(to, row, column), at(from, row, column), sizeof(T));
    }
  }
}

// For 4-byte elements, where the columns of `from` and the rows of `to` are contiguous.
void transpose_words(Grid from, Grid to, int64_t rows, int64_t columns) {
  using Four [[gnu::vector_size(16)]] = uint32_t;
  const auto load = [&](int64_t row, int64_t column) {
    Four words;
    std::memcpy(&words, at(from, row, column), sizeof words);
    return words;
  };
  const auto store = [&](Four words, int64_t row, int64_t column) {
    std::memcpy(at(to, row, column), &words, sizeof words);
  };
  const auto low = [](Four x, Four y) { return __builtin_shufflevector(x, y, 0, 4, 1, 5); };
  const auto high = [](Four x, Four y) { return __builtin_shufflevector(x, y, 2, 6, 3, 7); };
  // The last square of each direction may overlap the one before.
  for (int64_t next_column = 0; next_column < columns; next_column += 4) {
    const int64_t column = next_column + 4 > columns ? columns - 4 : next_column;
    for (int64_t next_row = 0; next_row < rows; next_row += 4) {
      const int64_t row = next_row + 4 > rows ? rows - 4 : next_row;
      const Four a = load(row, column);
      const Four b = load(row, column + 1);
      const Four c = load(row, column + 2);
      const Four d = load(row, column + 3);
      store(low(low(a, c), low(b, d)), row, column);
      store(high(low(a, c), low(b, d)), row + 1, column);
      store(low(high(a, c), high(b, d)), row + 2, column);
      store(high(high(a, c), high(b, d)), row + 3, column);
    }
  }
}

template <class T>
void move_as(const Grid& from, const Grid& to, int64_t rows, int64_t columns) {
  constexpr int64_t size = sizeof(T);
  const int64_t bytes = columns * size;
  if (to.column_stride == size) {
    if (from.column_stride == size && bytes >= 4) return copy_rows(from, to, rows, bytes);
    if (from.column_stride == 0 && bytes >= piece_bytes) return fill_rows<T>(from, to, rows, bytes);
  }
  if (size == 4 && rows >= 4 && columns >= 4) {
    if (from.row_stride == size && to.column_stride == size) {
      return transpose_words(from, to, rows, columns);
    }
    if (from.column_stride == size && to.row_stride == size) {
      return transpose_words(transposed(from), transposed(to), columns, rows);
    }
  }
  move_singly<T>(from, to, rows, columns);
}

}  // namespace

void move_elements(const Grid& from, const Grid& to, int64_t rows, int64_t columns,
                   int64_t element_bytes) {
  if (from.row_stride == columns * from.column_stride &&
      to.row_stride == columns * to.column_stride) {
    columns *= std::exchange(rows, 1);
  }
  if (element_bytes == 4) return move_as<uint32_t>(from, to, rows, columns);
  if (element_bytes == 8) return move_as<uint64_t>(from, to, rows, columns);
  if (element_bytes == 2) return move_as<uint16_t>(from, to, rows, columns);
  move_as<uint8_t>(from, to, rows, columns);
}

}  // namespace treadle::cpu::programs
