#pragma once

// Each pass rewrites a graph's steps, and changes no value that outlives the run.

#include "compiler/graph.h"

namespace treadle::compiler {

// A step that repeats an earlier one gives way to it.
void merge_duplicates(Graph& graph);
// Programs take a constant in place of a load from a buffer that is filled with one.
void inline_constants(Graph& graph);
// Drops the steps, stores and instructions that nothing uses.
void drop_dead_code(Graph& graph);
// Joins programs of one shape that meet only position by position.
void fuse(Graph& graph);

// Drops the instructions and inputs of a program that its results don't need.
void prune(Step& program);

}  // namespace treadle::compiler
