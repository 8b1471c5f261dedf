// The parts that every attention kernel is made of.
#include "work.glsl"

#include "walk_range.glsl"
#include "cache.glsl"
#include "score.glsl"
#include "epilogue.glsl"
