import assert from 'node:assert/strict';
import { test } from 'node:test';

import { contains, firstFrom, hasEveryWord, matchesInTime, stepped } from '../src/core/search';

// They are listed by row, as a saved output lists them, and not by time.
const SPANS = [
  { name: 'MatMulV2', left: 500 },
  { name: 'Relu', left: 300 },
  { name: 'aclnnMatmul', left: 100 },
  { name: 'BatchMatMul', left: 900 }
];

test('a search ignores letter case on both sides', () => {
  assert.ok(contains('aclnnMatmul', 'MATMUL'));
  assert.ok(!contains('Relu', 'gelu'));
});

test('what is typed is text, not a pattern', () => {
  assert.ok(contains('enumerate(DataLoader)', 'e(data'));
  assert.ok(!contains('aten::mm', 'aten.*'));
});

test('a filter needs all of its words, in any cell and any order', () => {
  const row = ['Conv2DBackpropFilter', 'AI_CORE'];
  assert.ok(hasEveryWord(row, ' ai_core  backprop '));
  assert.ok(hasEveryWord(row, ''));
  assert.ok(!hasEveryWord(row, 'backprop ai_cpu'));
  assert.ok(!hasEveryWord(row, 'filterai'));
});

test('matches come in order of time, and the spans keep their own order', () => {
  const starts = spans => spans.map(span => span.left);
  assert.deepEqual(starts(matchesInTime(SPANS, 'matmul')), [100, 500, 900]);
  assert.deepEqual(starts(SPANS), [500, 300, 100, 900]);
  assert.deepEqual(matchesInTime(SPANS, ''), []);
});

test('the first match visited is the next one from the view, or else the earliest', () => {
  const matches = matchesInTime(SPANS, 'matmul');
  assert.deepEqual(
    [0, 100, 101, 900, 901].map(start => firstFrom(matches, start)),
    [0, 0, 1, 2, 0]
  );
});

test('stepping goes round at both ends', () => {
  assert.deepEqual([stepped(0, 1, 3), stepped(2, 1, 3), stepped(0, -1, 3)], [1, 0, 2]);
  assert.equal(stepped(0, -1, 1), 0);
});
