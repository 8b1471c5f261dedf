// Apart from the harness, which an older browser could not even parse.

/** The command line waits for the GPU, which takes JavaScript promise integration. */
export const hasPromiseIntegration = typeof WebAssembly.Suspending === "function";
