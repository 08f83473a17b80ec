// Runs a pipeline in RxJS, on virtual time.
import * as rx from "rxjs";
import { holders, operators, mix } from "./operators.js";

const horizon = 10 * 60 * 1000;
const mostValues = 60; // Beyond 64, Rebound's Zip and Buffer would pause their sources.

// run returns the events and the subscriptions of a pipeline, or null if Rebound
// does not promise the same: two timers are due together, or a stage has too many values.
export function run(pipeline) {
  const clock = new rx.VirtualTimeScheduler();
  const events = [];
  const subscribed = [];
  let refused = false;
  const refuse = () => (refused = true);

  function cold(node, log) {
    const times = [];
    log.push(times);
    return new rx.Observable((subscriber) => {
      if (subscriber.closed && held.size > 0) {
        refuse(); // A replayed error has ended the stream, and only RxJS goes on subscribing.
      }
      const script = node.scripts[Math.min(times.length, node.scripts.length - 1)];
      if (times.push(clock.now()) > mostValues) {
        refuse();
      }
      const play = (what) => {
        if (typeof what === "number") {
          subscriber.next(what);
        } else if (what === "complete") {
          subscriber.complete();
        } else {
          subscriber.error(what);
        }
      };
      for (const [at, what] of script) {
        if (at === 0) {
          play(what);
        } else {
          subscriber.add(clock.schedule(() => play(what), at));
        }
      }
    });
  }

  const held = new Map();
  function connect(node) {
    if (node.op in holders) {
      held.set(node, holders[node.op](cold(node, []).pipe(rx.startWith(...node.values)), node.n));
    }
    [node.src, node.other, node.inner].filter(Boolean).forEach(connect);
  }

  function build(node, log) {
    if (held.has(node)) {
      return held.get(node);
    }
    if (node.op === "cold") {
      return cold(node, log);
    }
    const src = node.src && build(node.src, log);
    const other = node.other && build(node.other, log);
    const inner = (v) => build(node.inner, []).pipe(rx.map((w) => mix(v, w)));
    let values = 0;
    return operators[node.op]({ ...node, src, other, inner, clock, refuse })
      .pipe(rx.tap(() => ++values > mostValues && refuse()));
  }

  const note = (what) => events.push([clock.now(), what]);
  connect(pipeline);
  build(pipeline, subscribed).subscribe({ next: note, error: note, complete: () => note("complete") });
  while (!refused && clock.actions[0]?.delay <= horizon) {
    const [first, second] = clock.actions;
    if (first.delay === second?.delay) {
      return null;
    }
    clock.maxFrames = first.delay;
    clock.flush();
  }
  return refused || events.length > mostValues ? null : { events, subscribed };
}
