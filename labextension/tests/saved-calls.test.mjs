import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Table } from '../src/core/columns';
import { callAt, countOf, Side } from '../src/core/saved-calls';

function sideOf(about, tables) {
  const entries = Object.entries(tables).map(([name, columns]) => [name, new Table(columns)]);
  return new Side({ on_host: true, has_every_line: true, ...about }, Object.fromEntries(entries));
}

const figures = (side, part, level = 'type') =>
  side.totals(part, level).map(({ name, count, total }) => [name, count, total]);
const stretch = (start, end) => ({ on: 'stretch', start, end, name: '' });
const lines = { file: ['a.py', 'a.py'], line: [1, 2] };

// `linear` runs from 0 to 100 around an `mm` from 20 to 80. After a pause, an `mm` runs from 150 to
// 180. The times of one `add` were lost.
const SMALL = sideOf(
  { is_complete: true },
  {
    kinds: {
      type: ['linear', 'mm', 'Pause', 'add'],
      shape: ['2,3', '2,3', '(no shapes)', '4'],
      lost: [0, 0, 0, 0],
      pause: [0, 0, 1, 0]
    },
    calls: {
      kind: [0, 1, 1, 3, 2],
      start: [0, 20, 150, NaN, 100],
      duration: [100, 60, 30, NaN, 50],
      time: [40, 60, 30, NaN, 50],
      parent: [-1, 0, -1, -1, -1],
      span: [7, 8, 9, -1, -1],
      whole: [0, 0, 0, 0, -1],
      line: [0, 0, 1, 1, -1],
      frame: [1, 2, 3, 0, -1]
    },
    lines,
    frames: { id: [0, 1, 2, 3], after: [5, 3, 3, 4] }
  }
);

test('a part is divided into groups only if its sums still tell them', () => {
  const sums = { count: [5, 2, 1], untimed: [0, 0, 0], total: [50, 20, 7], longest: [10, 10, 7] };
  const side = sideOf(
    { is_complete: false },
    {
      kinds: { type: ['mm', 'add'], category: ['matmul', 'other'], phase: ['', ''], lost: [0, 0] },
      layers: { name: ['layer 0', 'layer 1'] },
      by_whole: { ...sums, part: [0, 0, 0], kind: [0, 0, 1] },
      by_layer: { ...sums, part: [0, 1, 1], kind: [0, 0, 1] }
    }
  );
  const layers = side.divided(side.whole(), 'layer', true);
  assert.deepEqual(figures(side, side.inGroup(layers, 'layer', 'layer 1')), [
    ['mm', 2, 20],
    ['add', 1, 7]
  ]);
  assert.deepEqual(figures(side, side.divided(side.whole(), 'category', false), 'category'), [
    ['matmul', 7, 70],
    ['other', 1, 7]
  ]);
  assert.equal(side.divided(side.whole(), 'layer', false), null);
  assert.equal(side.divided(side.whole(), 'phase', true), null);
});

// Of 1,000 calls one was saved. Ten of `mm` lost their shapes, and 90 others their types.
const sums = { kind: [0, 1, 2], count: [900, 10, 90], untimed: [0, 0, 0], longest: [60, 5, 200] };
const LARGE = sideOf(
  { is_complete: false, has_every_line: false },
  {
    kinds: {
      type: ['mm', 'mm', '(other types)'],
      shape: ['2,3', '(other shapes)', '(other shapes)'],
      lost: [0, 2, 3],
      pause: [0, 0, 0]
    },
    calls: { kind: [0], start: [20], duration: [60], time: [60], whole: [0], line: [0] },
    lines,
    steps: { left: [0], right: [50], types: [12] },
    by_whole: { ...sums, part: [0, 0, 0], total: [9000, 50, 10000] },
    by_line: { ...sums, part: [0, 1, 1], total: [9000, 50, 10000] },
    by_step: { ...sums, part: [0, 1, 1], count: [3, 1, 1], total: [45, 1, 1] }
  }
);

test('the whole profile has no pauses, and a lost time is unknown and not zero', () => {
  assert.deepEqual(figures(SMALL, SMALL.whole()), [
    ['mm', 2, 90],
    ['linear', 1, 40],
    ['add', 1, NaN]
  ]);
});

test('a stretch counts the self time that lies inside it, and its pauses', () => {
  assert.deepEqual(figures(SMALL, SMALL.partOf(stretch(70, 155))), [
    ['Pause', 1, 50],
    ['linear', 1, 20],
    ['mm', 2, 15]
  ]);
  assert.deepEqual(figures(SMALL, SMALL.partOf(stretch(100, 150))), [['Pause', 1, 50]]);
});

test('a frame holds the frames under it, and not another path to the same name', () => {
  const frame = id => SMALL.partOf({ on: 'frame', on_host: true, frame: id });
  assert.deepEqual(figures(SMALL, frame(1)), [
    ['mm', 1, 60],
    ['linear', 1, 40]
  ]);
  assert.deepEqual(figures(SMALL, frame(3)), [['mm', 1, 30]]);
  assert.equal(frame(4), null);
  assert.equal(SMALL.partOf({ on: 'frame', on_host: false, frame: 1 }), null);
});

test('a line that is not listed has no calls only if every line is listed', () => {
  const focus = { on: 'line', file: 'a.py', line: 9 };
  assert.equal(countOf(SMALL.partOf(focus).sums), 0);
  assert.equal(LARGE.partOf(focus), null);
});

test('totals come from the saved sums, however few calls were saved', () => {
  assert.deepEqual(figures(LARGE, LARGE.whole()), [
    ['mm', 910, 9050],
    ['(other types)', 90, 10000]
  ]);
  const line = LARGE.partOf({ on: 'line', file: 'a.py', line: 1 });
  assert.deepEqual([figures(LARGE, line), line.calls.length], [[['mm', 900, 9000]], 1]);
});

test('without all calls a step is known, and any other stretch is not', () => {
  const step = LARGE.partOf(stretch(0, 50));
  assert.deepEqual([figures(LARGE, step), step.types, step.calls], [[['mm', 3, 45]], 12, []]);
  assert.equal(LARGE.partOf(stretch(0, 51)), null);
});

test('the filter counts the calls that it cannot judge, and does not match our labels', () => {
  assert.equal(countOf(LARGE.narrowed(LARGE.whole(), '2×3', []).sums), 900);
  assert.equal(LARGE.unsearchable(LARGE.whole(), '2×3'), 100);
  assert.equal(LARGE.unsearchable(LARGE.whole(), 'mm'), 90);
  assert.equal(countOf(LARGE.narrowed(LARGE.whole(), 'other', []).sums), 0);
});

test('a span leads to its call, if that was saved', () => {
  assert.deepEqual(callAt([LARGE, SMALL], 9), [SMALL, 2]);
  assert.equal(callAt([LARGE, SMALL], 3), undefined);
});
