import { describeAdapter, requestAdapter } from "../harness/engine.mjs";
import { hasPromiseIntegration } from "../harness/needs.mjs";
import { setUpBench } from "./bench.mjs";
import { setUpCheck } from "./check.mjs";
import { drawPictures } from "./pictures.mjs";
import { setUpReport } from "./report.mjs";

function notify(text) {
  const notice = document.getElementById("notice");
  notice.hidden = false;
  notice.append(text, " ");
}

function whyNoGpu() {
  if (!isSecureContext) return "WebGPU is only for pages from HTTPS or from localhost.";
  if (!navigator.gpu) return "This browser has no WebGPU. Try a recent Chrome, Edge or Safari.";
  return "This browser has WebGPU, but offers no GPU. Check that hardware acceleration is on.";
}

const device = document.getElementById("device");
const adapter = await requestAdapter(navigator.gpu).catch(() => undefined);
if (adapter) {
  const { description, isSoftware } = describeAdapter(adapter);
  device.textContent = `Your GPU: ${description || "one that the browser does not name"}`;
  if (isSoftware)
    notify(
      "This GPU is emulated in software, so the benchmark is shrunk and its times say little.",
    );
  if (hasPromiseIntegration) {
    setUpCheck();
    setUpBench(isSoftware);
    setUpReport(isSoftware);
  } else {
    notify(
      "Foveal runs here, as the pictures show. The check and the benchmark also need WebAssembly's " +
        "JavaScript promise integration (JSPI), which this browser lacks. Try a recent Chrome, Edge, Firefox or Safari.",
    );
    for (const id of ["check", "bench", "report"]) document.getElementById(id).hidden = true;
  }
  document.querySelector("main").hidden = false;
  await drawPictures();
} else {
  device.hidden = true;
  notify(whyNoGpu());
}
