// Times the device, which says nothing of its size. src/webgpu/probe.cpp does the same natively.
import type { Gpu } from "./gpu.js";
import { usage } from "./usage.js";

const mostWorkgroups = 16384;

export async function probeWorkgroupsPerSecond(gpu: Gpu, code: string): Promise<number> {
  const { device } = gpu;
  const { sink, pipeline, group } = await gpu.watch("device", () => {
    const sink = gpu.createBuffer("the probe", usage.storage, 16);
    const compute = { module: device.createShaderModule({ code }), entryPoint: "main" };
    const pipeline = device.createComputePipeline({ layout: "auto", compute });
    const entries = [{ binding: 1, resource: { buffer: sink } }];
    const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    return { sink, pipeline, group };
  });
  const secondsOf = async (workgroups: number) => {
    const start = performance.now();
    gpu.submit((encoder) => {
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(workgroups);
      pass.end();
    });
    await device.queue.onSubmittedWorkDone();
    return (performance.now() - start) / 1000;
  };
  // The quicker of two, as a pause of the page would pass for a slow device.
  const bestOf = async (size: number) => Math.min(await secondsOf(size), await secondsOf(size));
  try {
    const latency = await bestOf(1);
    const enoughSeconds = Math.max(latency, 0.002);
    for (let workgroups = 4; ; workgroups *= 4) {
      const seconds = (await bestOf(workgroups)) - latency;
      if (seconds >= enoughSeconds || workgroups === mostWorkgroups)
        return workgroups / Math.max(seconds, enoughSeconds);
    }
  } finally {
    sink.destroy();
  }
}
