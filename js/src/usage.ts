// WebGPU's GPUBufferUsage, which is no global in Node.
export const usage = { mapRead: 1, copySource: 4, copyDestination: 8, uniform: 64, storage: 128 };
