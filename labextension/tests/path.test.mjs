import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Table } from '../src/core/columns';
import { wordsIn } from '../src/core/words';
import {
  headline,
  inferredText,
  isInView,
  kindText,
  neighbour,
  stepInView
} from '../src/timeline/path/course';
import { Store } from '../src/timeline/store';

const at = (left, right) => ({ left, right });
const ENGLISH = wordsIn('en');
const KINDS = [
  { name: 'Host', time: 250_000 },
  { name: 'Kernel', time: 750_000 }
];

test('a path is in view if half of it is, or if it fills half of the view', () => {
  assert.ok(isInView([100, 200], [0, 1000]));
  assert.ok(isInView([100, 200], [120, 121]));
  assert.ok(isInView([100, 200], [150, 1000]));
  assert.ok(!isInView([100, 200], [160, 1000]));
  assert.ok(!isInView([100, 200], [198, 208]));
  assert.ok(!isInView([100, 200], [300, 400]));
});

test('the step in view is the one that fills most of it', () => {
  const steps = [at(0, 100), at(100, 200), at(200, 300)];
  assert.equal(stepInView(steps, [90, 230]), steps[1]);
  assert.equal(stepInView(steps, [190, 230]), steps[2]);
  assert.equal(stepInView(steps, [300, 400]), undefined);
});

test('a walk goes through the pieces of all lanes by time, and stops at the ends', () => {
  const [first, third, second] = [at(0, 10), at(15, 40), at(10, 15)];
  const bars = [first, third, second];
  assert.equal(neighbour(bars, first, 1), second);
  assert.equal(neighbour(bars, third, -1), second);
  assert.equal(neighbour(bars, third, 1), undefined);
  assert.equal(neighbour(bars, first, -1), undefined);
  assert.equal(neighbour(bars, at(-Infinity, 0), 1), first);
  assert.equal(neighbour(bars, at(Infinity, 0), -1), third);
  // A merged bar leads to its own first part.
  assert.equal(neighbour(bars, at(0, 40), 1), first);
});

test('the summary names the step, its length and the share of each kind', () => {
  const path = { step: 0, kinds: KINDS };
  assert.equal(headline(ENGLISH, path), 'Critical path of step 0: 1.00 ms');
  assert.equal(headline(ENGLISH, { step: null, kinds: KINDS }), 'Critical path: 1.00 ms');
  assert.equal(headline(ENGLISH, { step: 3, kinds: [] }), 'Critical path of step 3');
  assert.equal(kindText(path, KINDS[0]), 'Host 250 µs (25%)');
  assert.equal(inferredText(ENGLISH, 0), '');
  assert.equal(inferredText(ENGLISH, 1), '1 link was inferred from times.');
});

test("the saved pieces are not shown beside another step's", async () => {
  const tables = left => ({ path: new Table({ row: [-1], left: [left] }) });
  const link = { ask: async (_, { path }) => ({ path, tables: tables(500) }) };
  const lefts = async step => {
    const store = new Store(tables(0), { step: 1 }, link, 'window', () => undefined);
    store.want({ start: 400, end: 600, rows: [], curves: [], pixels: 100, path: { step } });
    await Promise.resolve();
    return store.pieces('rows', -1).map(([layer]) => layer.bars.number('left', 0));
  };
  assert.deepEqual(await lefts(1), [0, 500, 0]);
  assert.deepEqual(await lefts(2), [500]);
});
