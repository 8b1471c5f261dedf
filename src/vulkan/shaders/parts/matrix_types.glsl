// The three matrices of a product, and all that kernels do with them but index their elements.
//
// Kernels think of sums (rows x columns) as left (rows x depth) times right (depth x columns). On
// AMD and Intel a lane holds the same cells of a sum and of the second factor, not of the first.
// There every matrix is kept TRANSPOSED and the factors change places, so that scores still become
// the next left matrix where they lie.

#ifdef TRANSPOSED
#define LeftMatrix coopmat<Operand, gl_ScopeSubgroup, MATRIX_DEPTH, MATRIX_ROWS, gl_MatrixUseB>
#define RightMatrix coopmat<Operand, gl_ScopeSubgroup, MATRIX_COLUMNS, MATRIX_DEPTH, gl_MatrixUseA>
#define SumMatrix \
  coopmat<float, gl_ScopeSubgroup, MATRIX_COLUMNS, MATRIX_ROWS, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutColumnMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define multiply_add(left, right, sums) coopMatMulAdd(right, left, sums)
#else
#define LeftMatrix coopmat<Operand, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseA>
#define RightMatrix \
  coopmat<Operand, gl_ScopeSubgroup, MATRIX_COLUMNS, MATRIX_COLUMNS, gl_MatrixUseB>
#define SumMatrix \
  coopmat<float, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor
#define multiply_add(left, right, sums) coopMatMulAdd(left, right, sums)
#endif

#define ZERO_SUMS SumMatrix(0)
#define RIGHT_ONES RightMatrix(Operand(1))
#define elementwise_product(first, second) ((first) * (second))
#define elementwise_sum(first, second) ((first) + (second))

#define LOAD_LEFT(matrix, memory, start, pitch) coopMatLoad(matrix, memory, start, pitch, ROW_MAJOR)
#define LOAD_RIGHT(matrix, memory, start, pitch, order) \
  coopMatLoad(matrix, memory, start, pitch, order)
#define LOAD_SUMS(matrix, memory, start, pitch) coopMatLoad(matrix, memory, start, pitch, ROW_MAJOR)
#define STORE_SUMS(matrix, memory, start, pitch) \
  coopMatStore(matrix, memory, start, pitch, ROW_MAJOR)
