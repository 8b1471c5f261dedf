/** The base of Foveal's errors. By itself it is a bug, or a message from WebGPU's validation. */
export class FovealError extends Error {
  override name = "FovealError";
}

/** A bad argument, which the message names. */
export class ArgumentError extends FovealError {
  override name = "ArgumentError";
}

/** The call is valid, but this device or the forced kernel cannot run it. */
export class UnsupportedError extends FovealError {
  override name = "UnsupportedError";
}

/** There is no WebGPU, or it has no adapter. */
export class NoDeviceError extends FovealError {
  override name = "NoDeviceError";
}

/** The device or the host is out of memory, or a buffer would pass the device's limit. */
export class OutOfMemoryError extends FovealError {
  override name = "OutOfMemoryError";
}

/** The device has failed or was destroyed. Request a new one, and make a new `Foveal` for it. */
export class DeviceLostError extends FovealError {
  override name = "DeviceLostError";
}

/** @internal By the enumerators of foveal_status. */
export const errorsByStatus = {
  invalid_argument: ArgumentError,
  unsupported: UnsupportedError,
  no_device: NoDeviceError,
  out_of_memory: OutOfMemoryError,
  device_lost: DeviceLostError,
  internal: FovealError,
};
