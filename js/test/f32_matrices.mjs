// Imported first, this makes Dawn look as it does on an Apple chip: f32 matrices of 8x8, and
// subgroups of up to 32. No driver that the tests have offers those, so Dawn only validates each
// kernel as it is, and then runs it with arrays for matrices.
import "../tools/dawn.mjs";

const shape = { componentType: "f32", resultComponentType: "f32", M: 8, N: 8, K: 8 };
const info = {
  vendor: "apple",
  architecture: "",
  device: "",
  description: "emulated matrices",
  isFallbackAdapter: true,
  subgroupMaxSize: 32,
  subgroupMatrixConfigs: [shape],
};
for (const [type, method, member] of [
  [GPU, "requestAdapter", "info"],
  [GPUAdapter, "requestDevice", "adapterInfo"],
]) {
  const request = type.prototype[method];
  type.prototype[method] = async function (options) {
    return Object.defineProperty(await request.call(this, options), member, { value: info });
  };
}

// Every lane holds the whole matrix, row by row.
const loader = (memory, order) => `
  fn load_${memory}_${order}(start: u32, pitch: u32) -> array<f32, 64> {
    var matrix: array<f32, 64>;
    for (var i = 0u; i < kept_rolled(64); i++) {
      let cell = ${order === "row_major" ? "i" : "i % 8 * 8 + i / 8"};
      matrix[cell] = bitcast<f32>(${memory}[start + i / 8 * pitch + i % 8 / 4][i % 4]);
    }
    return matrix;
  }`;
const storeAndMultiply = `
  fn store_matrix(start: u32, given: array<f32, 64>, pitch: u32) {
    var matrix = given;
    for (var i = 0u; i < kept_rolled(16); i++) {
      let four = vec4f(matrix[4 * i], matrix[4 * i + 1], matrix[4 * i + 2], matrix[4 * i + 3]);
      exchange[start + i / 2 * pitch + i % 2] = bitcast<vec4u>(four);
    }
  }
  fn multiply(a: array<f32, 64>, b: array<f32, 64>, c: array<f32, 64>) -> array<f32, 64> {
    var left = a;
    var right = b;
    var sums = c;
    for (var i = 0u; i < kept_rolled(64); i++) {
      for (var k = 0u; k < 8; k++) { sums[i] += left[i / 8 * 8 + k] * right[k * 8 + i % 8]; }
    }
    return sums;
  }`;

function withArrays(code) {
  const loaders = new Set();
  const body = code
    .replace(/subgroup_matrix_\w+<[^>]*>/g, "array<f32, 64>")
    .replace(/subgroupMatrixLoad<\w+, (\w+)>\(&(\w+),/g, (_, order, memory) => {
      loaders.add(loader(memory, order));
      return `load_${memory}_${order}(`;
    })
    .replace("subgroupMatrixStore<row_major>(&exchange,", "store_matrix(")
    .replace("subgroupMatrixMultiplyAccumulate", "multiply");
  return [body, ...loaders, storeAndMultiply].join("\n");
}

const { createShaderModule } = GPUDevice.prototype;
GPUDevice.prototype.createShaderModule = function (descriptor) {
  const original = createShaderModule.call(this, descriptor);
  if (!descriptor.code.includes("subgroupMatrixLoad")) return original;
  return createShaderModule.call(this, { ...descriptor, code: withArrays(descriptor.code) });
};
