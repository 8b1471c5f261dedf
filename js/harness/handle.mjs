/** As in the C ABI, a handle keeps alive those that it needs, and they may be released first. */
export class Handle {
  #holders = 1;
  #needed = [];
  #destroy;

  constructor(value, destroy = () => {}) {
    this.value = value;
    this.#destroy = destroy;
  }

  keep(...others) {
    for (const other of others) ++other.#holders;
    this.#needed.push(...others);
    return this;
  }

  releaseNeeded() {
    for (const other of this.#needed.splice(0)) other.release();
  }

  release() {
    if (--this.#holders > 0) return;
    this.#destroy(this.value);
    this.releaseNeeded();
  }
}
