// The parts that both matrix kernels are made of.
#include "attend.glsl"

#include "matrix.glsl"
#include "matrix_cache.glsl"
#include "matrix_epilogue.glsl"
#include "matrix_exchange.glsl"
#include "matrix_query.glsl"
#include "matrix_scores.glsl"
#include "matrix_softmax.glsl"

#include "matrix_products.glsl"
