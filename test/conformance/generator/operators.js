// Each operator of a case, in RxJS. The functions on values are those of conformance_test.go.
import * as rx from "rxjs";

export const mix = (a, b) => (a * 31 + b) % 1000003;

const fold = rx.map((values) => values.reduce(mix, 1));

// Rebound's two departures from RxJS follow.

// A source's error waits behind what the stages hold, as its completion does.
const errorWaits = (...stages) => (src) =>
  rx.defer(() => {
    let end = rx.EMPTY;
    const putAside = rx.catchError((error) => {
      end = rx.throwError(() => error);
      return rx.EMPTY;
    });
    return src.pipe(putAside, ...stages, rx.concatWith(rx.defer(() => end)));
  });

// A signal also fires by completing.
const signal = (src) => src.pipe(rx.defaultIfEmpty(0));

const later = (ms, clock, src) => rx.timer(ms, clock).pipe(rx.concatMap(() => src));

// Rebound reaches some sources through another goroutine, so what they give as they are
// subscribed to has no fixed place among the other events of that instant.
const notAtOnce = (src, refuse) =>
  new rx.Observable((subscriber) => {
    let subscribing = true;
    const check = () => subscribing && refuse();
    src.pipe(rx.tap({ next: check, error: check, complete: check })).subscribe(subscriber);
    subscribing = false;
  });

export const operators = {
  map: ({ src }) => src.pipe(rx.map((v) => mix(v, 7))),
  filter: ({ src }) => src.pipe(rx.filter((v) => v % 3 !== 0)),
  scan: ({ src }) => src.pipe(rx.scan(mix, 1)),
  reduce: ({ src }) => src.pipe(rx.reduce(mix, 1)),
  distinct: ({ src }) => src.pipe(rx.distinct((v) => v % 4)),
  distinctUntilChanged: ({ src }) => src.pipe(rx.distinctUntilChanged(undefined, (v) => v % 2)),
  defaultIfEmpty: ({ src }) => src.pipe(rx.defaultIfEmpty(42)),
  buffer: ({ src }) => src,
  defer: ({ src }) => src,
  just: ({ values }) => rx.from(values),
  batch: ({ src, n }) => src.pipe(errorWaits(rx.bufferCount(n)), fold),
  sliding: ({ src, n }) => src.pipe(rx.bufferCount(n, 1), rx.filter((values) => values.length === n), fold),

  take: ({ src, n }) => src.pipe(rx.take(n)),
  takeLast: ({ src, n }) => src.pipe(rx.takeLast(n)),
  takeWhile: ({ src }) => src.pipe(rx.takeWhile((v) => v % 5 !== 0)),
  takeThrough: ({ src }) => src.pipe(rx.takeWhile((v) => v % 5 !== 0, true)),
  takeUntil: ({ src, other }) => src.pipe(rx.takeUntil(signal(other))),
  skip: ({ src, n }) => src.pipe(rx.skip(n)),
  skipLast: ({ src, n }) => src.pipe(rx.skipLast(n)),
  skipWhile: ({ src }) => src.pipe(rx.skipWhile((v) => v % 2 !== 0)),
  skipUntil: ({ src, other }) => src.pipe(rx.skipUntil(signal(other))),

  delay: ({ src, ms, clock }) => src.pipe(errorWaits(rx.delay(ms, clock))),
  debounce: ({ src, ms, clock }) => src.pipe(rx.debounceTime(ms, clock)),
  throttle: ({ src, ms, clock }) => src.pipe(rx.throttleTime(ms, clock)),
  throttleLatest: ({ src, ms, clock }) => src.pipe(rx.throttleTime(ms, clock, { leading: true, trailing: true })),
  sample: ({ src, ms, clock }) => src.pipe(rx.sampleTime(ms, clock)),
  timeout: ({ src, ms, clock }) => src.pipe(rx.timeout({ each: ms, scheduler: clock, with: () => rx.throwError(() => "timeout") })),
  untilIdle: ({ src, ms, clock }) => src.pipe(rx.timeout({ each: ms, scheduler: clock, with: () => rx.EMPTY })),
  // RxJS counts windows from the subscription, and Rebound from the epoch.
  window: ({ src, ms, clock, refuse }) =>
    src.pipe(
      errorWaits(rx.bufferTime(ms, clock)),
      rx.filter((values) => values.length > 0),
      fold,
      rx.tap({ subscribe: () => clock.now() % ms !== 0 && refuse() }),
    ),

  concat: ({ src, other }) => rx.concat(src, other),
  merge: ({ src, other }) => rx.merge(src, other),
  race: ({ src, other }) => rx.race(src, other),
  zip: ({ src, other }) => rx.zip(src, other, mix),
  combineLatest: ({ src, other }) => rx.combineLatest([src, other], mix),
  combineLatestAll: ({ src, other }) => rx.combineLatest([src, other, src]).pipe(fold),
  withLatestFrom: ({ src, other }) => src.pipe(rx.withLatestFrom(other, mix)),
  // connect subscribes to src even if the first values end the stream, as StartWith does.
  startWith: ({ src }) => src.pipe(rx.connect(rx.startWith(11))),

  concatMap: ({ src, inner }) => src.pipe(errorWaits(rx.concatMap(inner))),
  mergeMap: ({ src, inner, n }) => src.pipe(errorWaits(rx.mergeMap(inner, n))),
  switchMap: ({ src, inner }) => src.pipe(rx.switchMap(inner)),
  exhaustMap: ({ src, inner }) => src.pipe(rx.exhaustMap(inner)),
  mapUnordered: ({ src, n, clock }) => {
    const call = (v) => later(1 + ((v * 37) % 1500), clock, v % 11 === 0 ? rx.throwError(() => "transient") : rx.of(mix(v, 3)));
    return src.pipe(errorWaits(rx.mergeMap(call, n)));
  },

  catch: ({ src, other }) => src.pipe(rx.catchError(() => other)),
  repeat: ({ src, n }) => src.pipe(rx.repeat(n)),
  repeatEvery: ({ src, n, ms, clock }) => src.pipe(rx.repeat({ delay: () => rx.timer(ms, clock) }), rx.take(3 * n)),
  retry: ({ src, max, initial, cap, onlyTransient, resetOnValue, clock }) => {
    const delay = (error, retry) =>
      onlyTransient && error !== "transient" ? rx.throwError(() => error) : rx.timer(Math.min(cap, initial * 2 ** (retry - 1)), clock);
    return src.pipe(rx.retry({ count: max, delay, resetOnSuccess: resetOnValue }));
  },

  // One subscriber comes at once, and another after ms. share resets when its connection closes.
  shareReplay: ({ src, n, ms, clock, refuse }) =>
    rx.defer(() => {
      const shared = notAtOnce(src, refuse).pipe(rx.share({ connector: () => new rx.ReplaySubject(n) }));
      return rx.merge(shared, later(ms, clock, shared));
    }),
  // src feeds a subject, whose one subscriber comes after ms.
  replaySubject: ({ src, n, ms, clock }) =>
    rx.defer(() => {
      const subject = new rx.ReplaySubject(n);
      const publish = rx.tap({ next: (v) => subject.next(v), error: (e) => subject.error(e), complete: () => subject.complete() });
      const feed = src.pipe(publish, rx.ignoreElements(), rx.catchError(() => rx.EMPTY));
      return rx.merge(feed, later(ms, clock, subject));
    }),
  using: ({ src, refuse }) => rx.using(() => new rx.Subscription(), () => notAtOnce(src, refuse)),
  unfold: ({ n, ms, clock }) => {
    const step = (page) => later(ms + page, clock, rx.of(page));
    return step(1).pipe(rx.expand((page) => (page < n ? step(page + 1) : rx.EMPTY)));
  },
};

// These are connected to their feed before the case begins.
export const holders = {
  heldBySubject: (feed, n) => {
    const subject = new rx.ReplaySubject(n);
    feed.subscribe(subject);
    return subject;
  },
  heldByShare: (feed, n) => {
    const shared = feed.pipe(rx.share({ connector: () => new rx.ReplaySubject(n) }));
    shared.subscribe();
    return shared;
  },
};
