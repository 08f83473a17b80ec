// Draws random pipelines, as the nodes that conformance_test.go reads.

// A pause moves none of these operators' values in time, except by holding them up.
const pausable = new Set(["map", "filter", "scan", "skip"]);

const has = (node, op) => JSON.stringify(node).includes(`"op":"${op}"`);

export class Drawer {
  constructor(seed) {
    this.state = seed;
  }

  // between returns a whole number from low to high, by the Lehmer generator.
  between(low, high) {
    this.state = (this.state * 48271) % 2147483647;
    return low + (this.state % (high - low + 1));
  }

  oneOf(...choices) {
    return choices[this.between(0, choices.length - 1)];
  }

  // cold has a script for each subscription. An end of null leaves it open.
  cold(ends = ["complete", "complete", "complete", "complete", "transient", "transient", "fatal", null]) {
    const script = () => {
      let at = 0;
      const event = (what) => [(at += this.between(1, 900)), what];
      const events = Array.from({ length: this.between(0, 5) }, () => event(this.between(1, 99)));
      const end = this.oneOf(...ends);
      return end ? [...events, event(end)] : events;
    };
    return { op: "cold", scripts: Array.from({ length: this.between(1, 4) }, script) };
  }

  retry(src) {
    const initial = this.between(1, 1500);
    return {
      op: "retry", src, max: this.between(0, 5), initial, cap: initial * this.oneOf(1, 3, 8),
      onlyTransient: this.oneOf(true, false), resetOnValue: this.oneOf(true, false, false),
    };
  }

  // retried is a retry around a source that mostly fails, or around a merge of inner retries.
  retried() {
    const flaky = () => this.cold(["transient", "transient", "transient", "fatal", "complete"]);
    if (this.between(0, 2) > 0) {
      return this.retry(flaky());
    }
    return this.retry({ op: "mergeMap", src: flaky(), n: 1000, inner: this.retry(flaky()) });
  }

  // ahead lets src run on as it does in RxJS, under an operator that would pause it.
  ahead(src) {
    let node = src;
    while (pausable.has(node.op)) {
      node = node.src;
    }
    return node.op === "cold" ? src : { op: "buffer", src };
  }

  // replaying is a source that remembers values from before the case began, and may get more.
  replaying() {
    const values = Array.from({ length: this.between(0, 4) }, () => this.between(1, 99));
    const n = this.between(1, 3);
    return this.oneOf(
      () => ({ op: "heldBySubject", values, n, scripts: [this.cold().scripts[0]] }),
      () => ({ op: "heldBySubject", values, n, scripts: [[[0, this.oneOf("complete", "complete", "fatal")]]] }),
      () => ({ op: "heldByShare", values, n, scripts: [this.cold([null]).scripts[0]] }),
    )();
  }

  // combined has a replaying source in some position of an operator on two streams.
  combined(depth) {
    const just = () => ({ op: "just", values: Array.from({ length: this.between(0, 3) }, () => this.between(1, 99)) });
    // StartWith pauses what it subscribes to, so a timed source could start that RxJS never reaches.
    const stage = (src) => this.oneOf("map", "filter", "defer", has(src, "cold") ? "map" : "startWith");
    const staged = (src) => this.oneOf(src, src, src, { op: stage(src), src });
    let replaying = depth > 1 ? this.combined(depth - 1) : this.replaying();
    if (replaying.op === "takeUntil" && has(replaying.src, "heldByShare")) {
      replaying = replaying.src; // It asks the Share's goroutine, so its end has no fixed place in an instant.
    }
    const partner = this.oneOf(just, just, () => this.replaying(), () => this.cold())();
    const [src, second] = this.oneOf([replaying, partner], [partner, replaying]).map(staged);
    const each = (names, fields) => names.split(" ").map((op) => ({ op, src, ...fields }));
    return this.oneOf(
      ...each("concat merge race zip combineLatest combineLatestAll withLatestFrom", { other: second }),
      ...each("takeUntil skipUntil catch", { other: second }),
      ...each("switchMap exhaustMap", { inner: second }),
      ...each("concatMap", { src: this.ahead(src), inner: second }),
      ...each("mergeMap", { inner: second, n: 1000 }),
    );
  }

  pipeline(depth) {
    const ms = () => this.between(50, 1200);
    if (depth === 0) {
      return this.between(0, 19) > 0 ? this.cold() : { op: "unfold", n: this.between(1, 4), ms: ms() };
    }
    const src = this.pipeline(depth - 1);
    const side = () => this.pipeline(this.between(0, Math.min(depth - 1, 1)));
    const each = (names, fields) => names.split(" ").map((op) => () => ({ op, src, ...fields() }));
    return this.oneOf(
      ...each("map filter scan reduce distinct distinctUntilChanged defaultIfEmpty", () => ({})),
      ...each("takeWhile takeThrough skipWhile startWith using", () => ({})),
      ...each("take takeLast skip skipLast repeat", () => ({ n: this.between(0, 3) })),
      ...each("batch sliding", () => ({ n: this.between(1, 3) })),
      ...each("delay debounce throttle throttleLatest sample timeout untilIdle", () => ({ ms: ms() })),
      ...each("repeatEvery shareReplay replaySubject", () => ({ n: this.between(1, 4), ms: 2 * ms() })),
      ...each("window", () => ({ ms: this.oneOf(400, 750, 1200) })), // These divide the clock's start.
      ...each("concat merge race zip combineLatest combineLatestAll withLatestFrom", () => ({ other: side() })),
      ...each("takeUntil skipUntil catch", () => ({ other: side() })),
      ...each("switchMap exhaustMap", () => ({ inner: side() })),
      ...each("concatMap", () => ({ src: this.ahead(src), inner: side() })),
      ...each("mergeMap", () => ({ src: this.ahead(src), inner: side(), n: this.between(1, 3) })),
      ...each("mergeMap", () => ({ inner: side(), n: 1000 })),
      ...each("mapUnordered", () => ({ src: this.ahead(src), n: this.between(1, 3) })),
      ...Array(4).fill(() => this.retry(src)),
    )();
  }
}
